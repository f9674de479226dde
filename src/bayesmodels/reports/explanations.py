"""The report's explanations: why the winner wins, and whether its prior is the reason."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesmodels.errors import counted, listing
from bayesmodels.problem import Observed
from bayesmodels.reports.numbers import percent
from bayesmodels.reports.report import Cell, ReportTable
from bayesmodels.reports.verdict import SMALL_ELPD
from bayesmodels.scores.criteria import Occam
from bayesmodels.scores.ranking import WEAK_NATS, Ranking

MOST_ROWS = 6
"""The rows that are listed as telling two models apart: enough to see a pattern in."""
WIDTHS = ("narrower", "as given", "wider")
"""The words for the three default factors of a sensitivity table."""
AS_GIVEN = "Its prior cannot be rescaled, so it is as given."
"""The note that marks such a model in a sensitivity table. Saved tables hold it and no other mark,
so it cannot be reworded."""
NEGLIGIBLE = 0.1
"""A smaller difference in logs is near its Monte Carlo error, and is called level."""


def occam(splits: Mapping[str, Occam], evidence: Ranking) -> ReportTable | None:
    """Tabulate each leading model's evidence against the first's, split into best fit and Occam factor."""
    parts = {
        n: np.array([split.log_likelihood, split.log_factor, split.log_evidence])
        for n, split in splits.items()
    }
    names = [name for name in parts if np.isfinite(parts[name]).all()]
    if len(names) < 2:
        return None
    gaps = {name: parts[name] - parts[names[0]] for name in names}
    sizes = [np.abs(gaps[name]).max() for name in names[1:]]
    # One hopeless model must not squash the bars of those that matter.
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
    return ReportTable("Model", columns, [(name, cells(name)) for name in names], story=story)


def _occam_story(first: str, second: str, fit: float, factor: float) -> str:
    """Put in words the first model's lead in best `fit` and in log Occam `factor`.

    The factor is spoken of as a price, since it is not a count of parameters.
    """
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
    total, conjunction = fit + factor, "but" if fit * factor < -(NEGLIGIBLE**2) else "and"
    lead = f"{first if total > 0 else second!r} by {abs(total):,.1f}"
    outcome = f"favours {lead}" if abs(total) >= NEGLIGIBLE else "favours neither"
    return f"At best, {better}, {conjunction} {pays}. In all, the evidence {outcome}."


def rows(ranked: Sequence[str], loo: Ranking, observed: Observed) -> ReportTable | None:
    """Tabulate the rows on which the two leaders' leave-one-out predictions differ most."""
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
            Cell(f"{values}, …" if len(observed.columns) > 4 else values),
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
    return ReportTable("Row", columns, lines, story=story)


def sensitivity(table: pd.DataFrame, names: Sequence[str]) -> ReportTable:
    """Tabulate the leading models' standing under narrower and wider priors."""

    def cell(row: pd.Series) -> Cell:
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
    return ReportTable("Model", columns, cells, story=_sensitivity_story(table, names))


def overturned(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Return a caveat if other priors put another model clearly first."""
    leads = _new_leaders(table, names, WEAK_NATS if "probability" in table else SMALL_ELPD)
    return [f"The choice of model depends on the priors: {leads}."] if leads else []


def _sensitivity_story(table: pd.DataFrame, names: Sequence[str]) -> str:
    """Say whether the first of `names` stays first under other priors."""
    others = table.drop(1.0)
    fixed = [name for name in names if (others.xs(name, level="model").note == AS_GIVEN).all()]
    if len(fixed) == len(names):
        return "These models' priors cannot be rescaled for you. To check, refit with other priors."
    whose = listing(name for name in names if name not in fixed)
    untested = ""
    if fixed:
        untested = f" The prior of {listing(fixed)} cannot be rescaled, so its part is not tested."
    if leads := _new_leaders(table, names, 0.0):
        return f"The order depends on the priors: {leads}.{untested}"
    if not others.reliable.all():
        return f"No other model was seen to lead, but some figures are rough or missing.{untested}"
    priors = f"the prior of {whose} is" if fixed else "the priors are"
    return f"{names[0]!r} stays first whether {priors} made narrower or wider.{untested}"


def _new_leaders(table: pd.DataFrame, names: Sequence[str], margin: float) -> str:
    """Say, for each width of prior, which model passes the first by more than `margin` nats, if any does."""
    clauses = []
    for word, factor in zip(WIDTHS, table.index.unique("factor"), strict=True):
        at_width = table.loc[factor]
        with np.errstate(divide="ignore"):
            merit = (
                np.log(at_width.probability) if "probability" in at_width else at_width.iloc[:, 1]
            )
        if merit.max() - merit[names[0]] > margin:
            clauses.append(f"with {word} ones, {merit.idxmax()!r} leads")
    return "; ".join(clauses)
