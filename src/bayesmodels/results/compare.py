"""Making a comparison from a user's fits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.errors import ComparisonError, listing, suggest, warn_of
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.entry import entry
from bayesmodels.results.fit import Fit
from bayesmodels.results.ties import spike_doubts
from bayesmodels.scores.ranking import NAMES

type By = Literal["evidence", "loo", "waic", "bic", "aic", "mdl"]
NATS_PER_UNIT = {"bic": 0.5, "aic": 0.5, "mdl": float(np.log(2))}
"""The nats in one unit of each score that is not in nats."""


@entry
def compare(
    fits: Mapping[Any, Fit] | Iterable[Fit],
    by: By = "evidence",
    prior: Mapping[Any, float] | Sequence[float] | None = None,
) -> Comparison[Fit]:
    """Rank fits to the same observations.

    Parameters
    ----------
    fits
        A mapping from name to fit, or a sequence. An exception in place of a fit is shown as a
        candidate that failed.
    by
        "evidence", "loo", "waic", "bic", "aic" or "mdl".
    prior
        Prior odds of the models, by name or in order. They are equal by default.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> fits = {a: bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(a, 1)) for a in (1, 2)}
    >>> bm.compare(fits).probabilities.round(2).to_dict()  # evidences of 1/3 and 1/9
    {'1': 0.75, '2': 0.25}
    """
    if isinstance(by, Fit):
        raise ComparisonError("Give compare its fits in one list, as in compare([a, b]).")
    if by not in NAMES:
        raise ComparisonError(f"Models cannot be compared by {by!r}. {suggest(by, NAMES)}")
    named = _named(fits)
    failures = {
        name: str(fit) or repr(fit) for name, fit in named.items() if isinstance(fit, Exception)
    }
    fitted = {name: fit for name, fit in named.items() if isinstance(fit, Fit)}
    if not fitted:
        raise ComparisonError("There are no fits to compare.")
    if by in ("loo", "waic") and not all(fit.problem.observed.held for fit in fitted.values()):
        raise RowsNotHeld(what=f"Comparing by {by!r}")
    comparison = Comparison(fitted, by, _prior_weights(prior, list(named)), failures)
    ranking = comparison.scores(by)  # it refuses different data before any costly work
    _ = ranking.ranked  # which raises an error if no model has the score
    nats = (
        ranking.columns.log_evidence
        if by == "evidence"
        else ranking.merit * NATS_PER_UNIT.get(by, 1.0)
    )
    scorecards = {name: fit.scores for name, fit in fitted.items()}
    if doubts := spike_doubts(scorecards, comparison.pairing, nats):
        comparison = replace(comparison, doubts=doubts)
    if shaky := ranking.shaky:
        why = ranking.remarks[shaky[0]]
        warn_of([f"The {NAMES[by]} of {listing(shaky)} is not reliable. {why}"])
    return comparison


def _named(fits: object) -> dict[str, Fit | Exception]:
    """Key the fits by name. A name that is taken gets a number, as in "linear (2)"."""
    if isinstance(fits, str) or not isinstance(fits, Iterable):
        raise ComparisonError("Give compare a mapping from name to fit, or a list of fits.")
    pairs = (
        fits.items()
        if isinstance(fits, Mapping)
        else [(getattr(fit, "name", "failed"), fit) for fit in fits]
    )
    named: dict[str, Fit | Exception] = {}
    for key, fit in pairs:
        if not isinstance(fit, Fit | Exception):
            raise ComparisonError(
                f"compare takes fits, not a {type(fit).__name__}. For a PyMC model, use "
                "bm.fit(model) or bm.from_pymc(model, idata)."
            )
        names = (f"{key} ({copy})" if copy > 1 else str(key) for copy in range(1, len(named) + 2))
        named[next(name for name in names if name not in named)] = fit
    return named


def _prior_weights(prior: Any, names: list[str]) -> dict[str, float] | None:
    """Check a user's prior odds, by name or in order, and key them by the models' names."""
    if prior is None:
        return None
    if isinstance(prior, Mapping | pd.Series):
        by_name = {str(name): weight for name, weight in prior.items()}
        for name in by_name.keys() - set(names):
            raise ComparisonError(
                f"The prior names {name!r}, not a model here. {suggest(name, names)}"
            )
        prior = [by_name.get(name) for name in names]
    weights = pd.to_numeric(pd.Series(prior, dtype=object), errors="coerce").to_numpy(float)
    if (
        len(weights) != len(names)
        or not np.all(np.isfinite(weights) & (weights >= 0))
        or not weights.any()
    ):
        raise ComparisonError(
            f"prior must give each of {listing(names)} a weight from zero up, and not all zero."
        )
    return dict(zip(names, weights.tolist(), strict=True))
