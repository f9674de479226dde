"""Reading a saved fit or comparison, and rebuilding it from the catalogue."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bayesmodels import catalogue
from bayesmodels.core.allowance import spend
from bayesmodels.engines.choice import Engine
from bayesmodels.errors import ComparisonError, StorageError
from bayesmodels.files import container, document, format_1, inference
from bayesmodels.files.document import require
from bayesmodels.files.entries import COLLECTIONS, ENTRIES, EXTEND, restored
from bayesmodels.files.public import built
from bayesmodels.files.values import allowance_for, decode
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.fit import Fit

CANDIDATE_COST = 5_000
"""The work of checking one model of a comparison, in cells (see `core.allowance`)."""
ROW_COST = 0.1
"""The further work for each of its rows. It is low, since real sweeps share long tables."""


def load(path: container.FilePath, model: Any = None) -> Any:
    """Read a saved `Fit` or `Comparison`. No code from the file is run.

    Parameters
    ----------
    path
        What `save` wrote.
    model
        A fit of your own PyMC model keeps its draws and the scores computed before it was saved.
        For anything more, pass the model again; for a comparison, a mapping from name to model.

    Returns
    -------
    Fit or Comparison
        Or whatever else was saved: many series' fits, or an impact.

    Examples
    --------
    >>> path = bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1)).save("fit.nc")
    >>> bm.load(path).point()
    {'rate': 2.5}
    """
    version, arrays = container.read(path)
    try:
        with np.errstate(all="ignore"), allowance_for(arrays):
            content = decode(arrays, format_1=version == 1)
            content = format_1.migrate(content) if version == 1 else content
            result = _restore_result(document.read(content, document.Document))
    except StorageError:
        raise
    except Exception as error:  # whatever refuses the contents, the cause is the file
        reason = repr(error) if isinstance(error, LookupError) else str(error)
        raise StorageError(f"{str(path)!r} is damaged: {reason:.500}") from error
    if model is None:
        return result
    if isinstance(result, Fit):
        return _with_model(result, model)
    if not isinstance(result, Comparison):
        raise StorageError("These are catalogue models, and rebuild themselves: omit model=.")
    if not isinstance(model, Mapping) or not set(model) <= set(result.fits):
        raise StorageError(f"For a comparison, model= maps some of {list(result.fits)} to models.")
    attached = {name: _with_model(result.fits[name], given) for name, given in model.items()}
    return replace(result, fits={**result.fits, **attached})


def _restore_result(content: document.Document) -> Any:
    """Restore a document's results in order, and return the last, which is the one that was saved."""
    results: list[Fit | Comparison] = []

    def earlier[T](place: int, kind: type[T]) -> T:
        require(isinstance(results[place], kind), f"result {place} is a {kind.__name__}")
        return cast(T, results[place])

    for saved in content.results:
        if isinstance(saved, document.SavedFit):
            results.append(_restore_fit(saved))
        elif isinstance(saved, document.SavedComparison):
            results.append(
                _restore_comparison(
                    saved, {name: earlier(position, Fit) for name, position in saved.fits.items()}
                )
            )
        elif isinstance(saved, document.SavedCollection):
            _import_entry(saved.entry)
            require(
                saved is content.results[-1] and saved.fits, "a collection has fits, and is last"
            )
            return COLLECTIONS[saved.entry]([earlier(i, Fit) for i in saved.fits], saved.data)
        else:
            candidates = earlier(saved.candidates, Comparison)
            spend(CANDIDATE_COST * (1 + len(candidates.fits)), "its choices")
            require(
                candidates.scores(candidates.by).merit.notna().any(), "a choice has a best model"
            )
            results.append(replace(earlier(saved.fit, Fit), candidates=candidates))
    result = results[-1]
    # Closed forms are worked out anew, and a user's record has no checks of ours. Their faults
    # would show only in use, so they are used once here, where an error is blamed on the file.
    for fit in [result] if isinstance(result, Fit) else result.fits.values():
        if fit.posterior.kind == "exact":
            require(fit.scores.closed_form is not None, "the fit is exact")
        if fit.posterior.kind == "exact" or type(fit) is Fit:
            repr(fit)
    return result


def _restore_fit(saved: document.SavedFit) -> Fit:
    kind = _fit_class(saved.model.entry)
    problem, engine = restored(saved.model), built(saved.method)
    if (entry := ENTRIES.get(saved.model.entry)) and entry.fit_for:
        kind = entry.fit_for(problem)
    require(isinstance(engine, Engine | None), "it names a method")
    posterior = inference.restore_posterior(saved.posterior, problem.description)
    cache = inference.restore_scores(saved.scores)
    return kind(problem, posterior, inference.restore_sampling(saved.sampling), engine, cache)


def _fit_class(entry: str) -> type[Fit]:
    """Return the class of an entry's fits, importing the entry if need be."""
    if entry == EXTEND:
        return Fit
    _import_entry(entry)
    if entry not in ENTRIES:
        raise StorageError(
            f"There is no model {entry!r:.100} here. It may be from a later release."
        )
    return ENTRIES[entry].fit


def _import_entry(entry: str) -> None:
    if (package := {"pymc": "custom"}.get(entry, entry.partition(".")[0])) in catalogue.__all__:
        getattr(catalogue, package)  # an entry is imported on first use, and registers then


def _restore_comparison(saved: document.SavedComparison, fits: dict[str, Fit]) -> Comparison:
    require(fits and not fits.keys() & saved.failures.keys(), "a comparison has fits")
    rows = sum(len(fit.problem.observed) for fit in fits.values() if fit.problem.observed.held)
    spend(CANDIDATE_COST * len(fits) + ROW_COST * rows, "its comparisons")
    if saved.prior is not None:
        weights = np.array([saved.prior[name] for name in fits])
        require(np.all(weights >= 0) and weights.sum() < np.inf, "the models have prior weights")
    comparison = Comparison(
        fits=fits,
        by=saved.by,
        prior=saved.prior,
        failures=saved.failures,
        doubts=saved.doubts,
        note=saved.note,
        cache=inference.restore_sensitivity(saved.sensitivity),
        swept=saved.swept,
    )
    try:
        _ = comparison.pairing
    except ComparisonError:  # the fits open even if this release would not compare their rows
        first, *rest = (np.sort(fit.problem.observed.values, None) for fit in fits.values())
        same = all(np.array_equal(first, other, equal_nan=True) for other in rest)
        require(same, "the fits are to the same data")
    return comparison


def _with_model(fit: Fit, model: Any) -> Fit:
    """Attach the user's PyMC model to a loaded fit of it."""
    from bayesmodels.families.custom.problem import CustomProblem

    if not isinstance(fit.problem, CustomProblem):
        raise StorageError(f"{fit.name} is a catalogue model, and rebuilds itself: omit model=.")
    return replace(fit, problem=fit.problem.with_model(model))
