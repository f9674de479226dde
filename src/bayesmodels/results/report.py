"""Gathering what the HTML report shows, and writing it."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmodels.core.progress import progress
from bayesmodels.errors import BayesModelsError, counted, listing
from bayesmodels.files.container import FilePath, replacing
from bayesmodels.reports import explanations
from bayesmodels.reports.findings import Finding, joined
from bayesmodels.reports.report import ChoiceSection, Passage, Report
from bayesmodels.reports.standings import standings
from bayesmodels.reports.verdict import ComparisonOutcome
from bayesmodels.results import report_parts as parts
from bayesmodels.results.base import BaseFit
from bayesmodels.results.same_data import fingerprint
from bayesmodels.scores.ranking import Ranking

MOST_SECTIONS = 20
"""The models that get a section of their own. The rest are only ranked, to keep the page light."""
MOST_LEADERS = 4
"""The models that are explained and refitted under other priors, at two more fits each."""
CONTENDER_NATS = 4.6
"""About 100 to 1. Beyond the first two, a model further behind is not among the leaders."""
LIBRARIES = ("bayesmodels", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")
"""Those whose versions could change a result, and are recorded on the page."""

type Sensitivity = Callable[..., pd.DataFrame]


def write(path: FilePath, gather: Callable[[], Report]) -> Path:
    """Gather a report and write it. The file is opened first, so that a bad path fails before the work."""
    with replacing(path) as temporary:
        temporary.write_text(gather().html(), encoding="utf-8")
    return Path(path)


def about_fit(
    fit: BaseFit, outcome: ComparisonOutcome | None = None, finding: Finding | None = None
) -> Report:
    """Gather the report on one fit, which leads with its own finding unless another is given.

    `outcome` is that of the choice that led to it, if there was one.
    """
    answer = parts.answer(finding or fit._finding(), fit.notes)
    return Report(
        title=answer.title,
        subtitle=f"From the model {fit.name!r}, fitted to {_data_in_words(fit)}.",
        answer=answer,
        suitability=parts.suitability(fit),
        caveats=(*fit.posterior.diagnostics.problems, *(outcome.caveats if outcome else ())),
        choice=_choice(outcome) if outcome else None,
        models=[parts.details(fit.name, fit, scores=True)],
        record=_provenance({fit.name: fit}),
    )


def about_series(
    fits: Mapping[str, BaseFit], finding: Finding, count: int, caveats: Sequence[str]
) -> Report:
    """Gather the report on `count` separate series, of which it shows these."""
    failed = {name: list((table := fit.check()).index[~table.ok]) for name, fit in fits.items()}
    misfits = [f"{name} ({joined(names)})" for name, names in failed.items() if names]
    sentence = "None of the models shown failed a check against its data."
    if misfits:
        sentence = f"Some models failed a check, so their intervals may mislead: {joined(misfits)}."
    shown = f" The {len(fits)} largest are shown." if count > len(fits) else ""
    return Report(
        title=finding.title,
        subtitle=f"Each series has a model of its own.{shown}",
        answer=parts.answer(finding, ()),
        suitability=Passage("", sentence, None, {}, ()),
        caveats=caveats,
        choice=None,
        models=[parts.details(f"{name}: {fit.name}", fit) for name, fit in fits.items()],
        record={
            key: text for key, text in _provenance(fits).items() if key in ("Seeds", "Versions")
        },
    )


def about_comparison(
    fits: Mapping[str, BaseFit],
    best: BaseFit,
    outcome: ComparisonOutcome,
    sensitivity: Sensitivity | None,
) -> Report:
    """Gather the report on a comparison.

    `best` gives the answer: it is the first in the ranking, or the choice that a family
    made among these.
    """
    ranking, show = (
        outcome.scores(outcome.by),
        all(fit.sampling.progressbar for fit in fits.values()),
    )
    leaders, names = _leaders(ranking), [name for name in outcome.order if name in fits]
    with progress("Writing the report", 2, show) as advance:
        choice, doubts = _explained(_choice(outcome), fits, leaders, outcome), list[str]()
        if sensitivity and outcome.by in ("evidence", "loo", "waic") and len(leaders) > 1:
            table = sensitivity(models=leaders)
            choice = replace(choice, sensitivity=explanations.sensitivity(table, leaders))
            doubts = explanations.overturned(table, leaders) if outcome.has_winner else []
        advance(1)
        answer, rivals = (
            parts.answer(best._finding(), best.notes),
            () if outcome.swept else leaders[1:],
        )
        models = [
            replace(
                parts.details(name, fits[name], pictured=name in rivals),
                outsider=outcome.swept and name != names[0],
            )
            for name in names[:MOST_SECTIONS]
        ]
        count = counted(len(outcome.order), "model")
        return Report(
            title=answer.title,
            subtitle=f"From {names[0]!r}, which leads among {count} of {_data_in_words(best)}.",
            answer=answer,
            suitability=parts.suitability(best),
            caveats=(*best.posterior.diagnostics.problems, *outcome.caveats, *doubts),
            choice=choice,
            models=models,
            omitted=len(names) - len(models),
            record=_provenance(fits),
        )


def _choice(outcome: ComparisonOutcome) -> ChoiceSection:
    """Make the section on the choice of model.

    A family chooses by evidence, so its LOO and its improbable candidates are kept out of
    the first table.
    """
    whole = standings(outcome.order, outcome)
    if not outcome.swept:
        return ChoiceSection(" ".join([outcome.headline, *outcome.remarks]), whole, None)
    brief = standings(outcome.probable, replace(outcome, with_loo=False))
    return ChoiceSection(outcome.headline, brief, None if brief == whole else whole)


def _explained(
    choice: ChoiceSection,
    fits: Mapping[str, BaseFit],
    leaders: list[str],
    outcome: ComparisonOutcome,
) -> ChoiceSection:
    """Add why the leaders rank as they do: their Occam factors, and the rows on which they differ."""
    evidence, splits = outcome.scores("evidence"), {}
    for name in leaders:
        if np.isfinite(evidence.merit[name]):
            with suppress(BayesModelsError):
                splits[name] = fits[name].scores.occam()
    paired = next(iter(fits.values())).problem.observed  # its order is that of the pointwise terms
    rows = explanations.rows(leaders, outcome.scores("loo"), paired)
    return replace(choice, occam=explanations.occam(splits, evidence), rows=rows)


def _leaders(ranking: Ranking) -> list[str]:
    """Name the first two models, and the next few if they are within `CONTENDER_NATS` of the first."""
    merit = ranking.merit[ranking.ranked[:MOST_LEADERS]]
    return list(merit.index[(merit > merit.max() - CONTENDER_NATS) | (np.arange(len(merit)) < 2)])


def _data_in_words(fit: BaseFit) -> str:
    """Count the rows, and name the columns if they are few."""
    observed = fit.problem.observed
    rows = counted(len(observed), "row")
    return f"{rows} of {listing(observed.columns)}" if len(observed.columns) <= 4 else rows


def _provenance(fits: Mapping[str, BaseFit]) -> dict[str, str]:
    """Gather what a reader needs to repeat the work: the data's digest, the seeds and the versions."""
    observed = (first_fit := next(iter(fits.values()))).problem.observed
    seeds = {name: str(fit.sampling.seed) for name, fit in fits.items()}
    first, *others = set(seeds.values())
    versions = (f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Data": _data_in_words(first_fit),
        "Fingerprint": f"{fingerprint(observed)} (a digest of the observed values)",
        "Seeds": "; ".join(f"{name}: {seed}" for name, seed in seeds.items()) if others else first,
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
