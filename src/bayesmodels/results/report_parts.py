"""What a report shows of one fit: its answer, whether it suits the data, and its details."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.core.progress import progress
from bayesmodels.engines.base import Budget
from bayesmodels.errors import BayesModelsError, counted
from bayesmodels.problem import Evidence
from bayesmodels.reports.audiences import for_reader
from bayesmodels.reports.canvas import data_uris
from bayesmodels.reports.distributions import check_figure
from bayesmodels.reports.findings import Finding
from bayesmodels.reports.report import Cell, ModelSection, Passage, Picture, ReportTable
from bayesmodels.results import checks
from bayesmodels.results.base import BaseFit
from bayesmodels.scores.pointwise import PredictiveScore
from bayesmodels.scores.scorecard import DEFAULT_EVIDENCE, DEFAULT_LOO, Key, score_key

MOST_PRIORS = 30
"""The priors that are listed: as many as the parameters that a section shows."""
FEWEST_PICTURED = 10
"""A histogram of fewer rows than this shows nothing."""
REPLICATED_CELLS = 4e6
"""The simulated numbers, or 32 MB, behind the picture of the data. Large data get fewer replicates."""
SCORE_BUDGET = Budget(1.0)
"""The most work that a report spends on each of the evidence, LOO and WAIC. They serve only to compare
models, so a slower one is left off the page."""
SLOW_EVIDENCE = "The evidence is slow for this model. Call evidence() first to have it here."
SLOW_POINTWISE = (
    "LOO and WAIC are slow for this model. Call loo() or waic() first to have them here."
)
CHECK_CAPTION = (
    "How often each value occurs in the data (line), and in data simulated from the model (band). If the "
    "model is right, the line seldom leaves the band, and not by much."
)


def answer(finding: Finding, notes: Sequence[str]) -> Passage:
    """Make the passage that a report leads with, from a family's own finding."""
    tables = [*finding.overviews, *([finding.table] if finding.table else [])]
    pictures = drawn(finding.pictures)
    return Passage(
        finding.title,
        finding.sentence,
        tables,
        pictures,
        notes,
        finding.recommendation,
        tables_first=finding.tables_first,
    )


def suitability(fit: BaseFit) -> Passage:
    """Make the passage on whether the computation can be trusted, and then whether the model can."""
    observed, results = fit.problem.observed, checks.table(())
    with suppress(BayesModelsError):
        results = fit.check()
    failed = list(results.index[~results.ok])
    if not observed.held:
        sentence = "The rows were streamed and not kept, so the model was not checked against them."
    elif failed:
        sentence = (
            f"The model does not suit the data in every way, so its intervals may mislead: it failed "
            f"{len(failed)} of {counted(len(results), 'check')}, as told below."
        )
    elif len(results):
        count = {1: "its one check", 2: "both checks"}.get(
            len(results), f"all {len(results)} checks"
        )
        sentence = f"The model passed {count} against the data."
    else:
        sentence = "No check of this model against the data was possible."
    if not fit.posterior.diagnostics.ok:
        sentence = f"The computation has problems, so treat it with care. {sentence}"
    can_picture = len(observed) >= FEWEST_PICTURED and observed.held and not _is_yes_or_no(fit)
    pictures = {CHECK_CAPTION: partial(_against_replicates, fit)} if can_picture else {}
    tables = [_check_grid(results, len(observed))] if len(results) else []
    return Passage(
        "", sentence, tables, drawn(pictures), checks.failures(results), symptoms=symptoms(results)
    )


def symptoms(results: pd.DataFrame) -> list[str]:
    """Say what is wrong, without what to do about it, for each failed check in the table of `Fit.check`."""
    advice = results.advice[~results.ok]
    told = (for_reader(text) or f"The check of {name} failed." for name, text in advice.items())
    return list(dict.fromkeys(told))


def details(name: str, fit: BaseFit, scores: bool = False, pictured: bool = False) -> ModelSection:
    """Make one model's own section, with its `scores` and, if `pictured`, its plot and failed checks."""
    description, diagnostics = fit.problem.description, fit.posterior.diagnostics
    chains, draws = fit.posterior.shape
    size = f", {chains} × {draws:,} draws" if fit.posterior.kind == "sample" else ""
    health = (
        repr(diagnostics) if diagnostics.ok else " ".join(diagnostics.details)
    )  # problems are listed apart
    caption = [f"In the table: {description.caption}."] if description.caption else []
    misfits: tuple[str, ...] = ()
    with suppress(BayesModelsError):
        misfits = checks.failures(fit.check()) if pictured else ()
    return ModelSection(
        name,
        description.equation,
        _priors(fit.prior),
        [*caption, *description.notes, *misfits],
        diagnostics.problems,
        f"Method: {fit.method}{size}. {health}",
        fit.summary().drop(columns="ess_tail", errors="ignore"),
        _scores(fit) if scores and len(fit.problem.observed) else None,
        drawn({"What this model has learned from the data.": fit.plot} if pictured else {}),
    )


def drawn(pictures: Mapping[str, Callable[[], Figure]]) -> dict[str, Picture]:
    """Draw each picture that can be drawn, and return them by caption."""
    images = {}
    with progress("Drawing", len(pictures), False) as advance:
        for caption, draw in pictures.items():
            # A loaded fit of a user's own model cannot simulate, nor can every model be simulated.
            with suppress(BayesModelsError):
                images[caption] = Picture(*data_uris(draw()))
            advance(1)
    return images


def _is_yes_or_no(fit: BaseFit) -> bool:
    """Say whether the data are one column of two values, whose histogram any model would match."""
    values = fit.problem.observed.values
    return values.shape[1] == 1 and len(np.unique(values)) <= 2


def _against_replicates(fit: BaseFit) -> Figure:
    """Draw the data over data sets that the model simulates."""
    observed = fit.problem.observed
    count = int(np.clip(REPLICATED_CELLS / observed.values.size, 20, 200))
    replicates = fit.scores.replicates(count, "check")
    return check_figure(observed.as_modelled, replicates, *fit._as_modelled)


def _check_grid(results: pd.DataFrame, row_count: int) -> ReportTable:
    """Lay out the table of `Fit.check` for the page."""

    def cells(row: pd.Series) -> list[Cell]:
        outcome = Cell("passed" if row.ok else "failed", strong=not row.ok)
        return [*map(Cell, checks.texts(row)), outcome]

    rows = [(str(name), cells(row)) for name, row in results.iterrows()]
    story = (
        "Each check measures one feature of the data, and asks whether the model could give it. "
        "Of several columns or inputs, it shows the one that is furthest out."
    )
    if row_count > checks.MOST_ROWS:
        story += " With so many rows, a figure may be that of a random sample of them."
    return ReportTable("Check", ["In the data", "The model expects", "Outcome"], rows, story=story)


def _priors(prior: object) -> list[str]:
    """Write the priors in force, one to a line."""
    if not isinstance(prior, Mapping):
        return [] if prior is None else str(prior).splitlines()
    lines = [f"{name} ~ {value}" for name, value in list(prior.items())[:MOST_PRIORS]]
    if len(prior) > MOST_PRIORS:
        lines.append(f"and {len(prior) - MOST_PRIORS:,} more")
    return lines


def _scores(fit: BaseFit) -> ReportTable:
    """Lay out one fit's scores, for a reader who has another model to compare.

    The page's own answer does not rest on them, so their doubts are not stressed.
    """

    def cell(compute: Callable[[], Evidence | PredictiveScore]) -> Cell:
        try:
            score = compute()
        except BayesModelsError as error:
            return Cell(doubt=str(error), harmless=True)
        value = score.log if isinstance(score, Evidence) else score.elpd
        error_bar = f"± {score.se:.2f}" if score.se >= 0.005 else ""
        return Cell(f"{value:,.2f}", error_bar, "" if score.reliable else score.note, harmless=True)

    def cell_if_quick(
        compute: Callable[[], Evidence | PredictiveScore], key: Key, is_quick: bool, otherwise: str
    ) -> Cell:
        if key in fit.scores.cache or is_quick:
            return cell(compute)
        return Cell(doubt=otherwise, harmless=True)

    scores, draws = fit.scores, int(np.prod(fit.posterior.shape))
    rows_are_quick = SCORE_BUDGET.allows(draws, fit._pointwise_cost)
    cells = [
        cell_if_quick(scores.evidence, DEFAULT_EVIDENCE, _evidence_is_quick(fit), SLOW_EVIDENCE),
        cell_if_quick(scores.quick_loo, DEFAULT_LOO, rows_are_quick, SLOW_POINTWISE),
        cell_if_quick(scores.waic, score_key("waic"), rows_are_quick, SLOW_POINTWISE),
    ]
    columns = ["Log evidence", "LOO log score", "WAIC log score"]
    return ReportTable("", columns, [("Scores", cells)], story=fit.problem.evidence_remark)


def _evidence_is_quick(fit: BaseFit) -> bool:
    """Say whether the evidence comes from the fit itself, or from a second fit that will be quick.

    A second fit is needed where the evidence is taken under a prior of its own.
    """
    scores = fit.scores
    if fit.problem.for_evidence is fit.problem:
        return True
    if scores.by_importance:
        return SCORE_BUDGET.allows(int(np.prod(fit.posterior.shape)), scores.space.cost)
    return fit.posterior.method != "nuts"
