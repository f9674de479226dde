"""The report's explanations: why the winner wins, and whether its prior is the reason."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.errors import counted
from bayesmodels.problem import Observed
from bayesmodels.reports.numbers import percent
from bayesmodels.reports.report import Cell, Grid
from bayesmodels.scores.criteria import Occam
from bayesmodels.scores.ranking import Ranking

MOST_ROWS = 6


def occam(splits: Mapping[str, Occam], evidence: Ranking) -> Grid | None:
    """Each leading model's evidence, split into best fit and Occam factor."""
    parts = {
        n: np.array([s.log_likelihood, s.log_factor, s.log_evidence]) for n, s in splits.items()
    }
    names = [name for name in parts if np.isfinite(parts[name]).all()]
    if len(names) < 2:
        return None
    gaps = {name: parts[name] - parts[names[0]] for name in names}
    sizes = [np.abs(gaps[name]).max() for name in names[1:]]
    reach = min(max(sizes), 3 * float(np.median(sizes))) or 1.0

    def cells(name: str) -> list[Cell]:
        ends = np.clip(0.5 + 0.5 * gaps[name] / reach, 0, 1)
        doubts = [splits[name].note] * 2 + [evidence.remarks.get(name, "")]
        return [
            Cell(
                f"{gap:+,.1f}" if name != names[0] else "0",
                f"({value:,.1f})",
                doubt,
                (min(end, 0.5), max(end, 0.5)),
                zero=0.5,
            )
            for gap, value, end, doubt in zip(gaps[name], parts[name], ends, doubts, strict=True)
        ]

    (first, second), (fit, price, total) = names[:2], gaps[names[1]]
    better = f"{first!r} fits these data better than {second!r}, by {-fit:.1f}"
    if total > 0:
        story = f"The evidence by itself prefers {second!r} to {first!r}, by {total:.1f}."
    elif fit > 0:
        story = (
            f"{second!r} fits these data better than {first!r}, by {fit:.1f}, but pays "
            f"{-price:.1f} more for its flexibility."
        )
    elif price > 0:
        story = f"{better}, which outweighs the {price:.1f} that it pays for its extra flexibility."
    else:
        story = f"{better}, and is no more flexible."
    if not (splits[first].reliable and splits[second].reliable):
        story += " These figures are not reliable: see the note below."
    columns = ["Best fit", "Occam factor", "Evidence"]
    return Grid("Model", columns, [(name, cells(name)) for name in names], story=story)


def rows(ranked: Sequence[str], loo: Ranking, observed: Observed) -> Grid | None:
    """The rows on which the two leaders' leave-one-out predictions differ most."""
    names = [name for name in ranked if name in loo.pointwise][:2]
    if len(names) < 2 or not np.any(gaps := loo.pointwise[names[0]] - loo.pointwise[names[1]]):
        return None
    doubt = next((loo.remarks[name] for name in names if name in loo.remarks), "")
    largest = np.argsort(-np.abs(gaps), kind="stable")[:MOST_ROWS]

    def cells(row: int) -> list[Cell]:
        values = ", ".join(
            "missing" if np.isnan(v) else f"{v:.6g}" for v in observed.values[row, :4]
        )
        share = abs(gaps[row] / gaps[largest[0]])
        return [
            Cell(values + ", …" * (len(observed.columns) > 4)),
            Cell(names[int(gaps[row] < 0)]),
            Cell(f"{abs(gaps[row]):.2f}", doubt=doubt, bar=(0, share)),
        ]

    story = (
        f"Predicting each row from all the others, {names[0]!r} does better than {names[1]!r} on "
        f"{np.mean(gaps > 0):.0%} of the rows, and by {gaps.sum():+,.1f} in all. "
        f"These {counted(len(largest), 'row')} give {gaps[largest].sum():+,.1f} of that."
    )
    columns = [", ".join(observed.columns[:4]), "Better predicted by", "Log score gained"]
    lines = [(str(observed.index[row]), cells(row)) for row in largest]
    return Grid("Row", columns, lines, story=story)


def sensitivity(table: pd.DataFrame, names: Sequence[str]) -> Grid:
    """The leading models' standing under narrower and wider priors."""
    factors = table.index.unique("factor")

    def cell(row: Any) -> Cell:
        doubt, aside = ("", row.note) if row.reliable else (row.note, "")
        score, first = row.iloc[1], row["rank"] == 1
        if np.isnan(score):
            return Cell(doubt=doubt)
        if "probability" not in table:
            return Cell(f"{score:,.1f}", aside, doubt, strong=first)
        detail = aside or f"log evidence {score:,.1f}"
        return Cell(percent(row.probability), detail, doubt, (0, row.probability), strong=first)

    words = ["narrower", "as given", "wider"]
    winners = {
        word: table.loc[factor, "rank"].fillna(np.inf).idxmin()
        for word, factor in zip(words, factors, strict=True)
    }
    changes = [
        f"with {word} priors, {name!r} leads" for word, name in winners.items() if name != names[0]
    ]
    story = f"{names[0]!r} stays first whether the priors are made narrower or wider."
    if changes:
        story = f"The winner depends on the priors: {'; '.join(changes)}."
    if all(table.drop(1.0).note.str.contains("cannot be rescaled")):
        story = (
            "These models' priors cannot be rescaled for you. To check, refit with other priors."
        )
    cells = [(name, [cell(table.loc[factor, name]) for factor in factors]) for name in names]
    return Grid("Model", [f"Priors {word}" for word in words], cells, story=story)
