"""The report's ranking table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.reports.numbers import percent
from bayesmodels.reports.report import Cell, Grid
from bayesmodels.reports.verdict import Outcome
from bayesmodels.scores.ranking import NAMES, BayesFactor, Ranking, odds

BY_EVIDENCE = ["Probability", "Bayes factor against it"]
BY_LOO = ["LOO difference", "Stacking weight"]


def standings(names: Sequence[str], outcome: Outcome) -> Grid:
    """These models' rows. A doubt is stressed only where it could change the outcome."""
    evidence = outcome.scores("evidence")
    loo = outcome.scores("loo") if outcome.with_loo else None
    own = outcome.by not in ("evidence", "loo")
    columns = [NAMES[outcome.by]] * own + BY_EVIDENCE + BY_LOO * outcome.with_loo

    def cells(name: str) -> list[Cell]:
        if name in outcome.failures:
            return [Cell(doubt=f"It could not be fitted. {outcome.failures[name]}")] * len(columns)
        parts = {outcome.by: [_own_score(outcome.scores(outcome.by), name)]} if own else {}
        parts["evidence"] = _by_evidence(evidence, name)
        if loo:
            parts["loo"] = _by_loo(loo, name, _reach(loo.columns.reindex(names)))
        return [
            cell if outcome.stresses(kind, name) else cell.unstressed()
            for kind, part in parts.items()
            for cell in part
        ]

    story = _about_priors(evidence.columns.prior_probability, outcome.note)
    rows = [(name, cells(name)) for name in names]
    return Grid("Model", columns, rows, 2 + own if loo else None, story)


def _about_priors(chances: pd.Series, note: str) -> str:
    if np.ptp(chances) < 1e-12:
        return f"All models were equally probable beforehand. {note}".strip()
    listed = ", ".join(f"{percent(chance)} for {name}" for name, chance in chances.items())
    return note or f"Their probabilities beforehand were {listed}."


def _by_evidence(evidence: Ranking, name: str) -> list[Cell]:
    doubt, row = evidence.remarks.get(name, ""), evidence.columns.loc[name]
    if np.isnan(row.log_evidence):
        return [Cell(doubt=doubt)] * 2
    first = evidence.ranked[0]
    factor = _factor(evidence.bayes_factor(first, name), doubt or evidence.remarks.get(first, ""))
    return [_probability(row, doubt), factor]


def _probability(row: Any, doubt: str) -> Cell:
    chance, error = row.probability, row.probability_se
    whisker = max(0, chance - 2 * error), min(1, chance + 2 * error)
    detail = f"± {100 * error:.1f}" if error >= 0.0005 else ""
    return Cell(
        percent(chance), detail, doubt, (0, chance), whisker if detail else None, strong=True
    )


def _factor(factor: BayesFactor, doubt: str) -> Cell:
    if factor.a == factor.b:
        return Cell("–")
    error = f" ± {factor.se:.2f}" if factor.se >= 0.005 else ""
    detail = f"{factor.strength}{', in its favour' * (factor.log < 0)}; log {factor.log:z,.2f}"
    return Cell(f"{odds(abs(factor.log))} to 1", detail + error, doubt)


def _reach(loo: pd.DataFrame) -> float:
    """The width of the scale. One hopeless model must not squash the bars of those that matter."""
    low = -loo.elpd_diff + 2 * loo.elpd_diff_se
    reach = min(low.max(), 4 * low[low > 0].median(), 6 * low[low > 0].min() + 10)
    return float(np.nan_to_num(reach, nan=1.0)) or 1.0


def _by_loo(loo: Ranking, name: str, reach: float) -> list[Cell]:
    doubt, row = loo.remarks.get(name, ""), loo.columns.loc[name]
    gap, error = row.elpd_diff, row.elpd_diff_se
    if np.isnan(gap):
        return [Cell(doubt=doubt)] * 2

    def place(value: float) -> float:
        return float(np.clip(0.75 + 0.72 * value / reach, 0, 1))

    whisker = place(gap - 2 * error), place(gap + 2 * error)
    text, detail = f"{gap:,.1f}", f"± {error:,.1f}" * bool(error >= 0.05)
    if gap > -0.05:
        text = "best" if gap == 0 else "as good"
    return [
        Cell(text, detail, doubt, None, whisker, place(gap), place(0)),
        Cell(f"{row.stacking_weight:.2f}", doubt=doubt),
    ]


def _own_score(ranking: Ranking, name: str) -> Cell:
    value, doubt = ranking.columns.loc[name].iloc[0], ranking.remarks.get(name, "")
    return Cell("" if np.isnan(value) else f"{value:,.1f}", doubt=doubt, strong=True)
