"""The report's section on one model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels.core.arrays import count_draws, take
from bayesmodels.errors import BayesModelsError
from bayesmodels.reports.canvas import data_uri
from bayesmodels.reports.distributions import check_figure
from bayesmodels.reports.report import Cell, Grid, ModelSection
from bayesmodels.results.fit import Fit
from bayesmodels.results.inference_data import replicates

REPLICATED_CELLS = 4e6
MOST_PRIORS = 30


def model_section(name: str, fit: Fit, scores: bool = False) -> ModelSection:
    description, found = fit.problem.description, fit.diagnostics
    pictures = {}
    # A loaded fit of a user's own model cannot simulate, nor can every model be simulated.
    with suppress(BayesModelsError):
        pictures["What the model has learned from the data."] = data_uri(fit.plot())
    with suppress(BayesModelsError):
        if len(fit.problem.observed):
            caption = "A check: where the data (line) leave the band, the model misses something."
            pictures[caption] = data_uri(_check(fit))
    chains, draws = fit.posterior.shape
    size = f", {chains} × {draws:,} draws" if fit.posterior.kind == "sample" else ""
    checks = repr(replace(found, problems=())).removeprefix("No problems found." * (not found.ok))
    return ModelSection(
        name,
        description.equation,
        _priors(fit.prior),
        [fact for fact in (description.caption, *description.notes) if fact],
        found.problems,
        f"Method: {fit.method}{size}. {checks}",
        fit.summary().drop(columns="ess_tail", errors="ignore"),
        _scores(fit) if scores and len(fit.problem.observed) else None,
        pictures,
    )


def _priors(prior: Any) -> list[str]:
    if not isinstance(prior, Mapping):
        return [] if prior is None else str(prior).splitlines()
    return [f"{name} ~ {value}" for name, value in list(prior.items())[:MOST_PRIORS]]


def _check(fit: Fit) -> Any:
    observed, draws = fit.problem.observed, fit.posterior.draws
    count = int(np.clip(REPLICATED_CELLS / observed.values.size, 20, 200))
    chosen = take(draws, np.linspace(0, count_draws(draws) - 1, count).astype(int))
    copies = replicates(fit.problem, chosen, fit.sampling.rng("check"))
    return check_figure(observed.as_modelled, copies, observed.columns)


def _scores(fit: Fit) -> Grid:
    def cell(score: Callable[[], Any], member: str) -> Cell:
        try:
            found = score()
        except BayesModelsError as error:
            return Cell(doubt=str(error))
        return Cell(
            f"{getattr(found, member):,.2f}",
            f"± {found.se:.2f}",
            "" if found.reliable else found.note,
        )

    cells = [
        cell(fit.scores.evidence, "log"),
        cell(fit.scores.loo, "elpd"),
        cell(fit.scores.waic, "elpd"),
    ]
    return Grid("", ["Log evidence", "LOO log score", "WAIC log score"], [("Scores", cells)])
