"""The report's ranking table."""

from typing import Any

import numpy as np

from bayesmodels.reports.report import Cell, Grid
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.ranking import odds, percent
from bayesmodels.results.verdict import NAMES


def ranking(comparison: Comparison) -> Grid:
    table = comparison.table
    evidence, loo = comparison.scores("evidence"), comparison.scores("loo")
    known = table.index[table.log_evidence.notna()]
    own = comparison.by not in ("evidence", "loo")
    # One hopeless model must not squash the error bars of those that matter.
    low = -table.elpd_diff + 2 * table.elpd_diff_se
    reach = (
        float(
            np.nan_to_num(
                min(low.max(), 4 * low[low > 0].median(), 6 * low[low > 0].min() + 10), nan=1.0
            )
        )
        or 1.0
    )
    rows = []
    for name, row in table.iterrows():
        name = str(name)
        if name in comparison.failures:
            rows.append((name, [Cell(doubt=f"It could not be fitted. {row.note}")] * (4 + own)))
            continue
        doubt, loo_doubt = evidence.remarks.get(name, ""), loo.remarks.get(name, "")
        cells = [Cell(doubt=doubt)] * 2
        if name in known:
            cells = [
                _probability(row, doubt),
                _factor(comparison, known[0], name, doubt or evidence.remarks.get(known[0], "")),
            ]
        cells += _predictive(row, loo_doubt, reach)
        rows.append((name, [_own_score(comparison, name), *cells] if own else cells))
    columns = ["Probability", "Bayes factor against it", "LOO difference", "Stacking weight"]
    return Grid("Model", [NAMES[comparison.by]] * own + columns, rows, apart=2 + own)


def prior_note(comparison: Comparison) -> str:
    """What the models' prior probabilities were."""
    chances = comparison.scores("evidence").columns.prior_probability
    if np.ptp(chances) < 1e-12:
        return f"All models were equally probable beforehand. {comparison.note}".strip()
    listed = ", ".join(f"{percent(chance)} for {name}" for name, chance in chances.items())
    return comparison.note or f"Their probabilities beforehand were {listed}."


def _probability(row: Any, doubt: str) -> Cell:
    chance, error = row.probability, row.probability_se
    whisker = max(0, chance - 2 * error), min(1, chance + 2 * error)
    detail = f"± {100 * error:.1f}" if error >= 0.0005 else ""
    return Cell(
        percent(chance), detail, doubt, (0, chance), whisker if detail else None, strong=True
    )


def _factor(comparison: Comparison, first: str, name: str, doubt: str) -> Cell:
    if name == first:
        return Cell("–")
    factor = comparison.bayes_factor(first, name)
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


def _own_score(comparison: Comparison, name: str) -> Cell:
    scores = comparison.scores(comparison.by)
    value = scores.columns.loc[name].iloc[0]
    return Cell(
        "" if np.isnan(value) else f"{value:,.1f}", doubt=scores.remarks.get(name, ""), strong=True
    )
