"""The report's ranking table."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.reports.numbers import percent
from bayesmodels.reports.report import Cell, Grid
from bayesmodels.reports.verdict import Outcome
from bayesmodels.scores.ranking import NAMES, BayesFactor, Ranking, odds

COLUMNS = ["Probability", "Bayes factor against it", "LOO difference", "Stacking weight"]


def standings(table: pd.DataFrame, outcome: Outcome) -> Grid:
    ranking, evidence, loo = map(outcome.scores, (outcome.by, "evidence", "loo"))
    known = table.index[table.log_evidence.notna()]
    own = outcome.by not in ("evidence", "loo")
    # One hopeless model must not squash the error bars of those that matter.
    low = -table.elpd_diff + 2 * table.elpd_diff_se
    reach = min(low.max(), 4 * low[low > 0].median(), 6 * low[low > 0].min() + 10)
    reach = float(np.nan_to_num(reach, nan=1.0)) or 1.0

    def cells(name: str, row: Any) -> list[Cell]:
        if name in outcome.failures:
            return [Cell(doubt=f"It could not be fitted. {row.note}")] * (len(COLUMNS) + own)
        doubt = evidence.remarks.get(name, "")
        found = [Cell(doubt=doubt)] * 2
        if name in known:
            factor = evidence.bayes_factor(known[0], name)
            either = doubt or evidence.remarks.get(known[0], "")
            found = [_probability(row, doubt), _factor(factor, either)]
        found += _predictive(row, loo.remarks.get(name, ""), reach)
        return [_own_score(ranking, name), *found] if own else found

    rows = [(str(name), cells(str(name), row)) for name, row in table.iterrows()]
    story = _about_priors(evidence.columns.prior_probability, outcome.note)
    return Grid("Model", [NAMES[outcome.by]] * own + COLUMNS, rows, 2 + own, story)


def _about_priors(chances: pd.Series, note: str) -> str:
    if np.ptp(chances) < 1e-12:
        return f"All models were equally probable beforehand. {note}".strip()
    listed = ", ".join(f"{percent(chance)} for {name}" for name, chance in chances.items())
    return note or f"Their probabilities beforehand were {listed}."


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
    ratio = f"{odds(factor.log)} to 1" if factor.log >= 0 else f"1 to {odds(-factor.log)}"
    error = f" ± {factor.se:.2f}" if factor.se >= 0.005 else ""
    return Cell(
        ratio,
        f"{factor.strength}{', in its favour' * (factor.log < 0)}; log {factor.log:.2f}{error}",
        doubt,
    )


def _predictive(row: Any, doubt: str, reach: float) -> list[Cell]:
    gap, error = row.elpd_diff, row.elpd_diff_se
    if np.isnan(gap):
        return [Cell(doubt=doubt)] * 2

    def place(value: float) -> float:
        return float(np.clip(0.75 + 0.72 * value / reach, 0, 1))

    whisker = place(gap - 2 * error), place(gap + 2 * error)
    text, detail = ("best", "") if gap == 0 else (f"{gap:,.1f}", f"± {error:,.1f}")
    return [
        Cell(text, detail, doubt, None, whisker, place(gap), place(0)),
        Cell(f"{row.stacking_weight:.2f}", doubt=doubt),
    ]


def _own_score(ranking: Ranking, name: str) -> Cell:
    value, doubt = ranking.columns.loc[name].iloc[0], ranking.remarks.get(name, "")
    return Cell("" if np.isnan(value) else f"{value:,.1f}", doubt=doubt, strong=True)
