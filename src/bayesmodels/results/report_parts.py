"""What a report shows of one fit: its answer, whether it suits the data, and its details."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.errors import BayesModelsError, counted
from bayesmodels.reports.canvas import data_uri
from bayesmodels.reports.distributions import check_figure
from bayesmodels.reports.report import Cell, Grid, ModelSection, Passage
from bayesmodels.results import checks
from bayesmodels.results.base import BaseFit

MOST_PRIORS, FEWEST_PICTURED = 30, 10
REPLICATED_CELLS = 4e6
CHECK_CAPTION = (
    "The data (line) over data simulated from the model (band). If the model is right, the line "
    "leaves the band in about one bin in ten, and not by much."
)


def answer(fit: BaseFit) -> Passage:
    found = fit._finding()
    return Passage(found.title, found.sentence, found.table, _drawn(found.pictures), fit.notes)


def suitability(fit: BaseFit) -> Passage:
    """Whether the computation can be trusted, and then whether the model can."""
    observed, tested = fit.problem.observed, checks.table(())
    with suppress(BayesModelsError):
        tested = fit.check()
    failed = list(tested.index[~tested.ok])
    if not observed.held:
        suits = "The rows were streamed and not kept, so the model was not checked against them."
    elif failed:
        suits = (
            f"The model does not suit the data in every way, so its intervals may mislead: it failed "
            f"{len(failed)} of {counted(len(tested), 'check')} ({', '.join(failed)})."
        )
    elif len(tested):
        count = {1: "its one check", 2: "both checks"}.get(len(tested), f"all {len(tested)} checks")
        suits = f"The model passed {count} against the data."
    else:
        suits = "No check of this model against the data was possible."
    if not fit.posterior.diagnostics.ok:
        suits = f"The computation has problems, so treat it with care. {suits}"
    enough = len(observed) >= FEWEST_PICTURED and observed.held
    pictures = {CHECK_CAPTION: partial(_against_replicates, fit)} if enough else {}
    table = _check_grid(tested) if len(tested) else None
    return Passage("", suits, table, _drawn(pictures), checks.failures(tested))


def details(name: str, fit: BaseFit, scores: bool = False, pictured: bool = False) -> ModelSection:
    description, found = fit.problem.description, fit.posterior.diagnostics
    chains, draws = fit.posterior.shape
    size = f", {chains} × {draws:,} draws" if fit.posterior.kind == "sample" else ""
    health = repr(replace(found, problems=())).removeprefix("No problems found." * (not found.ok))
    misfits: tuple[str, ...] = ()
    with suppress(BayesModelsError):
        misfits = checks.failures(fit.check()) if pictured else ()
    return ModelSection(
        name,
        description.equation,
        _priors(fit.prior),
        [
            *[f"In the table: {description.caption}."] * bool(description.caption),
            *description.notes,
            *misfits,
        ],
        found.problems,
        f"Method: {fit.method}{size}. {health}",
        fit.summary().drop(columns="ess_tail", errors="ignore"),
        _scores(fit) if scores and len(fit.problem.observed) else None,
        _drawn({"What this model has learned from the data.": fit.plot} if pictured else {}),
    )


def _drawn(pictures: Mapping[str, Callable[[], Figure]]) -> dict[str, str]:
    found = {}
    for caption, draw in pictures.items():
        # A loaded fit of a user's own model cannot simulate, nor can every model be simulated.
        with suppress(BayesModelsError):
            found[caption] = data_uri(draw())
    return found


def _against_replicates(fit: BaseFit) -> Figure:
    observed = fit.problem.observed
    count = int(np.clip(REPLICATED_CELLS / observed.values.size, 20, 200))
    copies = fit.scores.replicates(count, "check")
    return check_figure(observed.as_modelled, copies, *fit._as_modelled)


def _check_grid(tested: pd.DataFrame) -> Grid:
    def cells(row: pd.Series) -> list[Cell]:
        outcome = Cell("passed" if row.ok else "failed", strong=not row.ok)
        return [*map(Cell, checks.texts(row)), outcome]

    rows = [(str(name), cells(row)) for name, row in tested.iterrows()]
    story = (
        "Each check measures one feature of the data, and asks whether the model could give it. "
        "Of several columns or inputs, it shows the one that is furthest out."
    )
    return Grid("Check", ["In the data", "The model expects", "Outcome"], rows, story=story)


def _priors(prior: Any) -> list[str]:
    if not isinstance(prior, Mapping):
        return [] if prior is None else str(prior).splitlines()
    lines = [f"{name} ~ {value}" for name, value in list(prior.items())[:MOST_PRIORS]]
    return lines + [f"and {len(prior) - MOST_PRIORS:,} more"] * (len(prior) > MOST_PRIORS)


def _scores(fit: BaseFit) -> Grid:
    """For a reader who has another model to compare. The page's own answer does not rest on them."""

    def cell(score: Callable[[], Any], member: str) -> Cell:
        try:
            found = score()
        except BayesModelsError as error:
            return Cell(doubt=str(error), harmless=True)
        text, error_bar = (
            f"{getattr(found, member):,.2f}",
            f"± {found.se:.2f}" * bool(found.se >= 0.005),
        )
        return Cell(text, error_bar, "" if found.reliable else found.note, harmless=True)

    card = fit.scores
    cells = [cell(card.evidence, "log"), cell(card.loo, "elpd"), cell(card.waic, "elpd")]
    return Grid(
        "",
        ["Log evidence", "LOO log score", "WAIC log score"],
        [("Scores", cells)],
        story=fit.problem.evidence_remark,
    )
