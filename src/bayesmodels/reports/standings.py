"""The report's ranking table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesmodels.reports.numbers import percent
from bayesmodels.reports.report import Cell, ReportTable
from bayesmodels.reports.verdict import ComparisonOutcome
from bayesmodels.scores.ranking import NAMES, BayesFactor, Ranking, odds

BY_EVIDENCE = ["Probability", "Bayes factor against it"]
BY_LOO = ["LOO difference", "Stacking weight"]


def standings(names: Sequence[str], outcome: ComparisonOutcome) -> ReportTable:
    """Tabulate these models' scores. A doubt is stressed only where it could change the outcome."""
    evidence = outcome.scores("evidence")
    loo = outcome.scores("loo") if outcome.with_loo else None
    by_other_score = outcome.by not in ("evidence", "loo")
    first_columns = [NAMES[outcome.by], *BY_EVIDENCE] if by_other_score else BY_EVIDENCE
    columns = first_columns + (BY_LOO if loo else [])

    def cells(name: str) -> list[Cell]:
        if name in outcome.failures:
            return [Cell(doubt=f"It could not be fitted. {outcome.failures[name]}")] * len(columns)
        parts = (
            {outcome.by: [_criterion_cell(outcome.scores(outcome.by), name)]}
            if by_other_score
            else {}
        )
        parts["evidence"] = _evidence_cells(evidence, name)
        if loo:
            parts["loo"] = _loo_cells(loo, name, _loo_scale(loo.columns.reindex(names)))
        return [
            cell if outcome.stresses(kind, name) else cell.unstressed()
            for kind, part in parts.items()
            for cell in part
        ]

    story = _about_priors(evidence.columns.prior_probability, outcome.note)
    rows = [(name, cells(name)) for name in names]
    return ReportTable("Model", columns, rows, len(first_columns) if loo else None, story)


def _about_priors(probabilities: pd.Series, note: str) -> str:
    """Say how probable the models were before the data."""
    if np.ptp(probabilities) < 1e-12:
        return f"All models were equally probable beforehand. {note}".strip()
    if note:
        return (
            f"They were not equally probable beforehand, which the probabilities allow for. {note}"
        )
    listed = ", ".join(
        f"{percent(probability)} for {name}" for name, probability in probabilities.items()
    )
    return f"Their probabilities beforehand were {listed}."


def _evidence_cells(evidence: Ranking, name: str) -> list[Cell]:
    """Make one model's cells for its probability, and for the Bayes factor of the leader against it."""
    doubt, row = evidence.remarks.get(name, ""), evidence.columns.loc[name]
    if np.isnan(row.log_evidence):
        return [Cell(doubt=doubt)] * len(BY_EVIDENCE)
    first = evidence.ranked[0]
    factor = _factor_cell(
        evidence.bayes_factor(first, name), doubt or evidence.remarks.get(first, "")
    )
    return [_probability_cell(row, doubt), factor]


def _probability_cell(row: pd.Series, doubt: str) -> Cell:
    probability, error = row.probability, row.probability_se
    whisker = max(0, probability - 2 * error), min(1, probability + 2 * error)
    detail = f"± {100 * error:.1f}" if error >= 0.0005 else ""
    return Cell(
        percent(probability),
        detail,
        doubt,
        (0, probability),
        whisker if detail else None,
        strong=True,
    )


def _factor_cell(factor: BayesFactor, doubt: str) -> Cell:
    if factor.a == factor.b:
        return Cell("–")
    error = f" ± {factor.se:.2f}" if factor.se >= 0.005 else ""
    direction = ", in its favour" if factor.log < 0 else ""
    detail = f"{factor.strength}{direction}; log {factor.log:z,.2f}"
    return Cell(f"{odds(abs(factor.log))} to 1", detail + error, doubt)


def _loo_scale(loo: pd.DataFrame) -> float:
    """Return the nats that the LOO whiskers span. One hopeless model must not squash those that matter."""
    low = -loo.elpd_diff + 2 * loo.elpd_diff_se
    reach = min(low.max(), 4 * low[low > 0].median(), 6 * low[low > 0].min() + 10)
    return float(np.nan_to_num(reach, nan=1.0)) or 1.0


def _loo_cells(loo: Ranking, name: str, scale: float) -> list[Cell]:
    """Make one model's cells for its LOO difference from the best, and for its stacking weight."""
    doubt, row = loo.remarks.get(name, ""), loo.columns.loc[name]
    gap, error = row.elpd_diff, row.elpd_diff_se
    if np.isnan(gap):
        return [Cell(doubt=doubt)] * len(BY_LOO)

    def place(value: float) -> float:
        return float(np.clip(0.75 + 0.72 * value / scale, 0, 1))

    whisker = place(gap - 2 * error), place(gap + 2 * error)
    text, detail = f"{gap:,.1f}", f"± {error:,.1f}" if error >= 0.05 else ""
    if gap > -0.05:
        text = "best" if gap == 0 else "as good"
    return [
        Cell(text, detail, doubt, whisker=whisker, dot=place(gap), zero=place(0)),
        Cell(f"{row.stacking_weight:.2f}", doubt=doubt),
    ]


def _criterion_cell(ranking: Ranking, name: str) -> Cell:
    """Make one model's cell for the ranking score, where that is neither the evidence nor LOO."""
    value, doubt = ranking.columns.loc[name].iloc[0], ranking.remarks.get(name, "")
    return Cell("" if np.isnan(value) else f"{value:,.1f}", doubt=doubt, strong=True)
