"""The report's explanations: why the winner wins, and whether its prior is the reason."""

from typing import Any

import numpy as np

from bayesmodels.errors import BayesModelsError, counted
from bayesmodels.reports.report import Cell, Grid
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.ranking import percent

MOST_EXPLAINED = 6
MOST_REFITTED = 4
MOST_ROWS = 6
CONTENDER_NATS = 4.6


def occam(comparison: Comparison) -> dict[str, Any]:
    """Each leading model's evidence, split into best fit and Occam factor."""
    evidence, splits = comparison.scores("evidence"), {}
    for name in [n for n in comparison.ranked if np.isfinite(evidence.merit[n])][:MOST_EXPLAINED]:
        try:
            splits[name] = comparison.fits[name].scores.occam()
        except BayesModelsError:
            continue
    parts = {
        n: np.array([s.log_likelihood, s.log_factor, s.log_evidence]) for n, s in splits.items()
    }
    names = [name for name in parts if np.isfinite(parts[name]).all()]
    if len(names) < 2:
        return {}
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
    grid = Grid(
        "Model", ["Best fit", "Occam factor", "Evidence"], [(name, cells(name)) for name in names]
    )
    return {"occam": grid, "occam_story": story}


def rows(comparison: Comparison) -> dict[str, Any]:
    """The rows on which the two leaders' leave-one-out predictions differ most."""
    loo = comparison.scores("loo")
    names = [name for name in comparison.ranked if name in loo.pointwise][:2]
    if len(names) < 2 or not np.any(gaps := loo.pointwise[names[0]] - loo.pointwise[names[1]]):
        return {}
    observed = next(iter(comparison.fits.values())).problem.observed  # its order pairs the rows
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
    return {
        "rows": Grid("Row", columns, [(str(observed.index[r]), cells(r)) for r in largest]),
        "rows_story": story,
    }


def sensitivity(comparison: Comparison) -> dict[str, Any]:
    """The leading models' standing under narrower and wider priors."""
    if comparison.by not in ("evidence", "loo", "waic") or len(comparison.ranked) < 2:
        return {}
    merit = comparison.scores(comparison.by).merit[comparison.ranked[:MOST_REFITTED]]
    names = list(merit.index[(merit > merit.max() - CONTENDER_NATS) | (np.arange(len(merit)) < 2)])
    table = comparison.sensitivity(models=names)
    factors = table.index.unique("factor")

    def cell(row: Any) -> Cell:
        doubt, aside, score = (
            "" if row.reliable else row.note,
            row.note if row.reliable else "",
            row.iloc[1],
        )
        if np.isnan(score):
            return Cell(doubt=doubt)
        if comparison.by != "evidence":
            return Cell(f"{score:,.1f}", aside, doubt, strong=row["rank"] == 1)
        return Cell(
            percent(row.probability),
            aside or f"log evidence {score:,.1f}",
            doubt,
            (0, row.probability),
            strong=row["rank"] == 1,
        )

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
    return {
        "sensitivity": Grid("Model", [f"Priors {word}" for word in words], cells),
        "sensitivity_story": story,
    }
