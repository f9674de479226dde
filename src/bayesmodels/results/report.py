"""Gathering what the HTML report shows, and writing it."""

import platform
from collections.abc import Callable, Mapping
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
from bayesmodels.reports.report import Choice, Report
from bayesmodels.reports.standings import standings
from bayesmodels.reports.verdict import Outcome
from bayesmodels.results import report_parts as parts
from bayesmodels.results.base import BaseFit
from bayesmodels.results.same_data import fingerprint
from bayesmodels.scores.ranking import Ranking

MOST_SECTIONS, MOST_LEADERS = 20, 4
CONTENDER_NATS = 4.6
LIBRARIES = ("bayesmodels", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")

type Sensitivity = Callable[..., pd.DataFrame]


def write(path: FilePath, gather: Callable[[], Report]) -> Path:
    """The file is opened first, so that a bad path fails before the work and not after it."""
    with replacing(path) as temporary:
        temporary.write_text(gather().html(), encoding="utf-8")
    return Path(path)


def about_fit(fit: BaseFit, outcome: Outcome | None = None) -> Report:
    """`outcome` is that of the choice that led to it, if there was one."""
    answer = parts.answer(fit)
    return Report(
        title=answer.title,
        subtitle=f"From the model {fit.name!r}, fitted to {_data(fit)}.",
        answer=answer,
        suitability=parts.suitability(fit),
        caveats=(*fit.posterior.diagnostics.problems, *(outcome.caveats if outcome else ())),
        choice=_choice(outcome) if outcome else None,
        models=[parts.details(fit.name, fit, scores=True)],
        record=_record({fit.name: fit}),
    )


def about_comparison(
    fits: Mapping[str, BaseFit], best: BaseFit, outcome: Outcome, sensitivity: Sensitivity | None
) -> Report:
    """`best` gives the answer. It is the first in the ranking, or the choice made among these."""
    ranking, show = outcome.scores(outcome.by), all(f.sampling.progressbar for f in fits.values())
    leaders, names = _leaders(ranking), [name for name in outcome.order if name in fits]
    with progress("Writing the report", 2, show) as advance:
        choice, doubts = _explained(_choice(outcome), fits, leaders, outcome), list[str]()
        if sensitivity and outcome.by in ("evidence", "loo", "waic") and len(leaders) > 1:
            table = sensitivity(models=leaders)
            choice = replace(choice, sensitivity=explanations.sensitivity(table, leaders))
            doubts = explanations.overturned(table, leaders) * outcome.has_winner
        advance(1)
        answer, rivals = parts.answer(best), () if outcome.swept else leaders[1:]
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
            subtitle=f"From {names[0]!r}, which leads among {count} of {_data(best)}.",
            answer=answer,
            suitability=parts.suitability(best),
            caveats=(*best.posterior.diagnostics.problems, *outcome.caveats, *doubts),
            choice=choice,
            models=models,
            omitted=len(names) - len(models),
            record=_record(fits),
        )


def _choice(outcome: Outcome) -> Choice:
    """A family chooses by evidence, so its LOO and its improbable candidates are details."""
    whole = standings(outcome.order, outcome)
    if not outcome.swept:
        return Choice(" ".join([outcome.headline, *outcome.remarks]), whole, None)
    brief = standings(outcome.probable, replace(outcome, with_loo=False))
    return Choice(outcome.headline, brief, None if brief == whole else whole)


def _explained(
    choice: Choice, fits: Mapping[str, BaseFit], leaders: list[str], outcome: Outcome
) -> Choice:
    evidence, splits = outcome.scores("evidence"), {}
    for name in leaders:
        if np.isfinite(evidence.merit[name]):
            with suppress(BayesModelsError):
                splits[name] = fits[name].scores.occam()
    paired = next(iter(fits.values())).problem.observed  # its order is that of the pointwise terms
    rows = explanations.rows(leaders, outcome.scores("loo"), paired)
    return replace(choice, occam=explanations.occam(splits, evidence), rows=rows)


def _leaders(ranking: Ranking) -> list[str]:
    merit = ranking.merit[ranking.ranked[:MOST_LEADERS]]
    return list(merit.index[(merit > merit.max() - CONTENDER_NATS) | (np.arange(len(merit)) < 2)])


def _data(fit: BaseFit) -> str:
    observed = fit.problem.observed
    few = len(observed.columns) <= 4
    return counted(len(observed), "row") + f" of {listing(observed.columns)}" * few


def _record(fits: Mapping[str, BaseFit]) -> dict[str, str]:
    observed = (first_fit := next(iter(fits.values()))).problem.observed
    seeds = {name: str(fit.sampling.seed) for name, fit in fits.items()}
    first, *others = set(seeds.values())
    versions = (f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Data": _data(first_fit),
        "Fingerprint": f"{fingerprint(observed)} (a digest of the observed values)",
        "Seeds": "; ".join(f"{n}: {seed}" for n, seed in seeds.items()) if others else first,
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
