"""The report's explanations: why the winner wins, and whether its prior is the reason."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.errors import counted, listing
from bayesmodels.problem import Observed
from bayesmodels.reports.numbers import percent
from bayesmodels.reports.report import Cell, Grid
from bayesmodels.scores.criteria import Occam
from bayesmodels.scores.ranking import Ranking

MOST_ROWS = 6
WIDTHS = ("narrower", "as given", "wider")
AS_GIVEN = "Its prior cannot be rescaled, so it is as given."
NEGLIGIBLE = 0.1
"""A difference in logs."""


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
        doubt = "" if splits[name].reliable else splits[name].note
        doubts = [doubt, doubt, evidence.remarks.get(name, "")]
        return [
            Cell(
                f"{gap:+z,.1f}" if name != names[0] else "0",
                f"({value:,.1f})",
                doubt,
                (min(end, 0.5), max(end, 0.5)),
                zero=0.5,
                harmless=True,
            )
            for gap, value, end, doubt in zip(gaps[name], parts[name], ends, doubts, strict=True)
        ]

    doubtful = [n for n in names[:2] if not (splits[n].reliable and evidence.reliable[n])]
    story = _occam_story(names[0], names[1], *-gaps[names[1]][:2])
    if doubtful:
        story = f"The figures for {listing(doubtful)} are rough, so they explain nothing for sure."
    columns = ["Best fit", "Occam factor", "Evidence"]
    return Grid("Model", columns, [(name, cells(name)) for name in names], story=story)


def _occam_story(first: str, second: str, fit: float, factor: float) -> str:
    """From the first model's lead in each part. A factor is a price, not a count of parameters."""
    how = "better" if fit > 0 else "worse"
    better = f"{first!r} fits these data {how} than {second!r}, by {abs(fit):,.1f}"
    if abs(fit) < NEGLIGIBLE:
        better = f"{first!r} and {second!r} fit these data about equally well"
    subject = "it" if abs(fit) >= NEGLIGIBLE else "the first"
    pays = (
        f"{subject} pays {abs(factor):,.1f} {'less' if factor > 0 else 'more'} for its parameters"
    )
    if abs(factor) < NEGLIGIBLE:
        pays = "both pay about the same for their parameters"
    total, joint = fit + factor, "but" if fit * factor < -(NEGLIGIBLE**2) else "and"
    lead = f"{first if total > 0 else second!r} by {abs(total):,.1f}"
    outcome = f"favours {lead}" if abs(total) >= NEGLIGIBLE else "favours neither"
    return f"At best, {better}, {joint} {pays}. In all, the evidence {outcome}."


def rows(ranked: Sequence[str], loo: Ranking, observed: Observed) -> Grid | None:
    """The rows on which the two leaders' leave-one-out predictions differ most."""
    names = [name for name in ranked if name in loo.pointwise][:2]
    if len(names) < 2 or not loo.reliable[names].all():
        return None
    if np.abs(gaps := loo.pointwise[names[0]] - loo.pointwise[names[1]]).max() < NEGLIGIBLE:
        return None
    largest = np.argsort(-np.abs(gaps), kind="stable")[:MOST_ROWS]

    def cells(row: int) -> list[Cell]:
        values = ", ".join(
            "missing" if np.isnan(v) else f"{v:.6g}" for v in observed.values[row, :4]
        )
        share = abs(gaps[row] / gaps[largest[0]])
        return [
            Cell(values + ", …" * (len(observed.columns) > 4)),
            Cell(names[int(gaps[row] < 0)]),
            Cell(f"{abs(gaps[row]):.2f}", bar=(0, share)),
        ]

    total = f"{names[int(gaps.sum() < 0)]!r} is ahead by {abs(gaps.sum()):,.1f}"
    story = (
        f"Predicting each row from all the others, {names[0]!r} does better than {names[1]!r} on "
        f"{np.mean(gaps > 0):.0%} of the rows. Over them all, "
        f"{total if abs(gaps.sum()) >= NEGLIGIBLE else 'the two are level'}. "
        f"They differ most on these {counted(len(largest), 'row')}."
    )
    columns = [", ".join(observed.columns[:4]), "Better predicted by", "Log score gained"]
    lines = [(str(observed.index[row]), cells(row)) for row in largest]
    return Grid("Row", columns, lines, story=story)


def sensitivity(table: pd.DataFrame, names: Sequence[str]) -> Grid:
    """The leading models' standing under narrower and wider priors."""

    def cell(row: Any) -> Cell:
        doubt, aside = ("", row.note) if row.reliable else (row.note, "")
        score, first = row.iloc[1], row["rank"] == 1
        if np.isnan(score):
            return Cell(doubt=doubt, harmless=True)
        if "probability" not in table:
            return Cell(f"{score:,.1f}", aside, doubt, strong=first, harmless=True)
        detail, bar = aside or f"log evidence {score:,.1f}", (0, row.probability)
        return Cell(percent(row.probability), detail, doubt, bar, strong=first, harmless=True)

    factors = table.index.unique("factor")
    cells = [(name, [cell(table.loc[factor, name]) for factor in factors]) for name in names]
    columns = [f"Priors {word}" for word in WIDTHS]
    return Grid("Model", columns, cells, story=_sensitivity_story(table, names))


def overturned(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """A caveat, if other priors put another model clearly first."""
    leads = _new_leaders(table, names, np.log(3) if "probability" in table else 4.0)
    return [f"The choice of model depends on the priors: {leads}."] * bool(leads)


def _sensitivity_story(table: pd.DataFrame, names: Sequence[str]) -> str:
    others = table.drop(1.0)
    fixed = [name for name in names if (others.xs(name, level="model").note == AS_GIVEN).all()]
    if len(fixed) == len(names):
        return "These models' priors cannot be rescaled for you. To check, refit with other priors."
    whose = listing(name for name in names if name not in fixed)
    kept = f" The prior of {listing(fixed)} cannot be rescaled, so its part is not tested." * bool(
        fixed
    )
    if leads := _new_leaders(table, names, 0.0):
        return f"The order depends on the priors: {leads}.{kept}"
    if not others.reliable.all():
        return f"No other model was seen to lead, but some figures are rough or missing.{kept}"
    priors = f"the prior of {whose} is" if fixed else "the priors are"
    return f"{names[0]!r} stays first whether {priors} made narrower or wider.{kept}"


def _new_leaders(table: pd.DataFrame, names: Sequence[str], margin: float) -> str:
    """Those that pass the first model by more than this, in logs."""
    found = []
    for word, factor in zip(WIDTHS, table.index.unique("factor"), strict=True):
        own = table.loc[factor]
        with np.errstate(divide="ignore"):
            merit = np.log(own.probability) if "probability" in own else own.iloc[:, 1]
        if merit.max() - merit[names[0]] > margin:
            found.append(f"with {word} ones, {merit.idxmax()!r} leads")
    return "; ".join(found)
