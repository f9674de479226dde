"""Gathering what the HTML report shows, and writing it."""

import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.progress import progress
from bayesmodels.errors import BayesModelsError, counted, listing
from bayesmodels.files.container import FilePath, replacing
from bayesmodels.reports import explanations
from bayesmodels.reports.canvas import data_uri
from bayesmodels.reports.distributions import check_figure
from bayesmodels.reports.report import Cell, Grid, ModelSection, Report
from bayesmodels.reports.standings import standings
from bayesmodels.reports.verdict import Outcome
from bayesmodels.results import checks
from bayesmodels.results.base import BaseFit
from bayesmodels.results.same_data import fingerprint
from bayesmodels.scores.ranking import NAMES, Ranking

MOST_SECTIONS, MOST_EXPLAINED, MOST_REFITTED, MOST_PRIORS = 20, 6, 4, 30
CONTENDER_NATS = 4.6
REPLICATED_CELLS = 4e6
LIBRARIES = ("bayesmodels", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")


def write(path: FilePath, gather: Callable[[], Report]) -> Path:
    """The file is opened first, so that a bad path fails before the work and not after it."""
    with replacing(path) as temporary:
        temporary.write_text(gather().html(), encoding="utf-8")
    return Path(path)


def about_fit(fit: BaseFit) -> Report:
    ok = fit.diagnostics.ok
    section = _section(fit.name, fit, scores=True)
    outcome = "passed its own checks" if ok else "has problems, so treat it with care"
    suits = "The pictures below show whether the model suits the data."
    if not fit.problem.observed.held:
        suits = "The rows were streamed and not kept, so the model was not checked against them."
    elif section.misfits:
        suits = "The model does not suit the data in every way, so its intervals may mislead."
    elif section.checks:
        suits = f"The model passed {counted(len(section.checks.rows), 'check')} against the data."
    return Report(
        title=fit.name,
        subtitle=f"A model of {_data(fit)}.",
        verdict=f"The computation {outcome}. {suits}",
        caveats=(*fit.diagnostics.problems, *section.misfits),
        models=[section],
        record=_record({fit.name: fit}),
    )


def about_comparison(
    fits: Mapping[str, BaseFit],
    table: pd.DataFrame,
    outcome: Outcome,
    sensitivity: Callable[..., pd.DataFrame] | None,
) -> Report:
    ranking, evidence, loo = map(outcome.scores, (outcome.by, "evidence", "loo"))
    paired = next(iter(fits.values())).problem.observed  # its order is that of the pointwise terms
    fits, ranked = {name: fits[name] for name in table.index if name in fits}, ranking.ranked
    show = all(fit.sampling.progressbar for fit in fits.values())
    with progress("Writing the report", 2, show) as advance:
        splits, under_other_priors = {}, None
        for name in [name for name in ranked if np.isfinite(evidence.merit[name])][:MOST_EXPLAINED]:
            with suppress(BayesModelsError):
                splits[name] = fits[name].scores.occam()
        if sensitivity and outcome.by in ("evidence", "loo", "waic") and len(ranked) > 1:
            leaders = _leaders(ranking)
            under_other_priors = explanations.sensitivity(sensitivity(models=leaders), leaders)
        advance(1)
        sections = [_section(name, fit) for name, fit in list(fits.items())[:MOST_SECTIONS]]
        misfits = [f"The best model may not suit the data. {each}" for each in sections[0].misfits]
        return Report(
            title="Which model do the data support?",
            subtitle=(
                f"{counted(len(table), 'model')} of {_data(fits[ranked[0]])}, "
                f"ranked by {NAMES[outcome.by]}."
            ),
            verdict=outcome.headline,
            caveats=(*outcome.caveats, *misfits[:1]),
            ranking=standings(table, outcome),
            occam=explanations.occam(splits, evidence),
            rows=explanations.rows(ranked, loo, paired),
            sensitivity=under_other_priors,
            models=sections,
            omitted=max(0, len(fits) - MOST_SECTIONS),
            record=_record(fits),
        )


def _leaders(ranking: Ranking) -> list[str]:
    merit = ranking.merit[ranking.ranked[:MOST_REFITTED]]
    return list(merit.index[(merit > merit.max() - CONTENDER_NATS) | (np.arange(len(merit)) < 2)])


def _section(name: str, fit: BaseFit, scores: bool = False) -> ModelSection:
    description, observed, found = fit.problem.description, fit.problem.observed, fit.diagnostics
    pictures = {}
    # A loaded fit of a user's own model cannot simulate, nor can every model be simulated.
    with suppress(BayesModelsError):
        pictures["What the model has learned from the data."] = data_uri(fit.plot())
    with suppress(BayesModelsError):
        if len(observed):
            count = int(np.clip(REPLICATED_CELLS / observed.values.size, 20, 200))
            copies = fit.scores.replicates(count, "check")
            caption = "A check: where the data (line) leave the band, the model misses something."
            pictures[caption] = data_uri(
                check_figure(observed.as_modelled, copies, observed.columns)
            )
    tested = checks.table(())
    with suppress(BayesModelsError):
        tested = fit.check()
    chains, draws = fit.posterior.shape
    size = f", {chains} × {draws:,} draws" if fit.posterior.kind == "sample" else ""
    health = repr(replace(found, problems=())).removeprefix("No problems found." * (not found.ok))
    return ModelSection(
        name,
        description.equation,
        _priors(fit.prior),
        [fact for fact in (description.caption, *fit.notes) if fact],
        found.problems,
        f"Method: {fit.method}{size}. {health}",
        fit.summary().drop(columns="ess_tail", errors="ignore"),
        _scores(fit) if scores and len(observed) else None,
        pictures,
        _check_grid(tested) if len(tested) else None,
        checks.failures(tested),
    )


def _check_grid(tested: pd.DataFrame) -> Grid:
    def cells(row: pd.Series) -> list[Cell]:
        outcome = Cell("passed" if row.ok else "failed", strong=not row.ok)
        return [*map(Cell, checks.texts(row)), outcome]

    rows = [(str(name), cells(row)) for name, row in tested.iterrows()]
    return Grid("Check", ["In the data", "The model expects", "Outcome"], rows)


def _priors(prior: Any) -> list[str]:
    if not isinstance(prior, Mapping):
        return [] if prior is None else str(prior).splitlines()
    return [f"{name} ~ {value}" for name, value in list(prior.items())[:MOST_PRIORS]]


def _scores(fit: BaseFit) -> Grid:
    def cell(score: Callable[[], Any], member: str) -> Cell:
        try:
            found = score()
        except BayesModelsError as error:
            return Cell(doubt=str(error))
        doubt = "" if found.reliable else found.note
        return Cell(f"{getattr(found, member):,.2f}", f"± {found.se:.2f}", doubt)

    card = fit.scores
    cells = [cell(card.evidence, "log"), cell(card.loo, "elpd"), cell(card.waic, "elpd")]
    return Grid("", ["Log evidence", "LOO log score", "WAIC log score"], [("Scores", cells)])


def _data(fit: BaseFit) -> str:
    observed = fit.problem.observed
    return f"{counted(len(observed), 'row')} of {listing(observed.columns, most=4)}"


def _record(fits: Mapping[str, BaseFit]) -> dict[str, str]:
    observed = next(iter(fits.values())).problem.observed
    seeds = {name: str(fit.sampling.seed) for name, fit in fits.items()}
    first, *others = set(seeds.values())
    versions = (f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Data": f"{counted(len(observed), 'row')}, {counted(len(observed.columns), 'column')}",
        "Fingerprint": f"{fingerprint(observed)} (a digest of the observed values)",
        "Seeds": "; ".join(f"{n}: {seed}" for n, seed in seeds.items()) if others else first,
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
