"""The few contrasts that best sum up what an input does to the mean response.

A `Span` is an estimate with its 95% interval. Its *doubt* is twice the posterior probability that
the sign is the other one, so it is 0.05 where the interval ends at zero. Draws are *fenced* by
moving the far-out ones in, so that a few cannot decide a mean or a covariance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, thin
from bayesmodels.families.regression.answers.averages import DECILES, Averages, thinned_together
from bayesmodels.families.regression.answers.row_groups import quantiles
from bayesmodels.numerics.fences import fenced
from bayesmodels.reports.findings import (
    Clarity,
    Span,
    capitalised,
    clarity,
    each_increase,
    round_step,
    rounded_text,
)

SHAPE_ROWS = 200
"""The rows for a rough curve, which only chooses the values to compare and so can be cheap."""
SHAPE_DRAWS = 400
"""The draws for that curve. They leave ten beyond each end of a 95% interval."""
FEW_LEVELS = 4
"""Up to this many levels, all pairs are reported, which takes six rows of the table."""
LINE_POINTS = 7
"""The evenly spaced values at which a mean must be collinear to count as a line."""
LINE_TOLERANCE = 1e-7
"""Second differences below this share of the whole rise are taken for rounding."""
LEAST_EIGENVALUE = 1e-12
"""A direction of a correlation matrix with less variance than this is an exact dependence."""


@dataclass(frozen=True, eq=False)
class MeanChange:
    """The change in the mean response when one input is changed in every row."""

    name: str
    step: float | tuple[str, str]
    """The step along a straight line, or else the two values that are compared, the earlier first."""
    among: str
    """The words for the rows that it is confined to, such as "sex is f", or else empty."""
    category: int
    """The position of the response's category that moves most, or 0 for a number."""
    span: Span
    doubt: float
    """The span's doubt or, if it is larger, the doubt that any of several levels differ."""
    turns: bool = False
    """Whether the response both rises and falls along this input."""

    @property
    def label(self) -> str:
        """Its name in a table, such as "arm: b vs a"."""
        if isinstance(self.step, tuple):
            text = f"{self.name}: {self.step[1]} vs {self.step[0]}"
        else:
            text = capitalised(each_increase(self.name, self.step))
        return f"{text}, where {self.among}" if self.among else text

    def statement(self, outcome: str) -> str:
        """Say it in words that start in lower case and lack a full stop. `outcome` follows "the"."""
        if isinstance(self.step, tuple):
            when = f"when {self.name} is {self.step[1]} than when it is {self.step[0]}"
        else:
            when = f"for {each_increase(self.name, self.step)}"
        text = f"the {outcome} is {self.span.as_change(when)}"
        return f"where {self.among}, {text}" if self.among else text

    @property
    def verdict(self) -> Clarity:
        """Whether the change is "clear", "borderline" or "unclear"."""
        return clarity(self.doubt)

    @property
    def prominence(self) -> tuple[bool, bool, float]:
        """The key by which changes are sorted, the clearest last."""
        size = abs(self.span.middle) / (self.span.upper - self.span.lower or 1.0)
        return self.verdict == "clear", self.verdict == "borderline", size


def changes(models: Sequence[Averages]) -> list[MeanChange]:
    """Return the changes to report for one input, in each group of rows.

    A factor gets contrasts of its levels, a straight line its rise over a round step, and a curve
    the differences between a few values. The draws of all the `models` together are the posterior.
    """
    first, response = models[0], models[0].response
    scale, unit = (100.0, " points") if response.is_probability else (1.0, "")
    if first.has_levels:
        values, line_step = first.values(), None
    elif _is_straight(first):
        values = _quartiles_or_ends(first)
        line_step = round_step(values[1] - values[0])
        scale *= line_step / (values[1] - values[0])
    else:
        values, line_step = _round_values(_telling_values(models), first.column), None

    if first.closed_form:
        weights = scale * first.by_coefficient.means(values)
        means = np.tensordot(first.draws["coef"], weights, 1)
    else:
        means = scale * np.concatenate(
            [model.evaluated(lambda rows: rows.means(values)) for model in models]
        )

    reported, turns = [], len(values) > 2 and not first.has_levels
    for group, keys in enumerate(first.labels.to_dict("records") or [{}]):
        in_group = means[:, :, group]
        among = " and ".join(f"{key} is {value_text(value)}" for key, value in keys.items())
        overall_doubt = _doubt_of_levels(in_group) if len(values) > 2 and first.has_levels else 0.0
        for before, after in _pairs(in_group, first.has_levels):
            if not np.any(differences := in_group[:, after] - in_group[:, before]):
                continue  # the input bears on the noise alone
            category = int(np.argmax(np.abs(differences.mean(axis=0))))
            if first.closed_form:
                difference = first.closed_form(
                    (weights[:, after, group] - weights[:, before, group]).T
                )
            else:
                difference = response.summarised(differences[:, category])
            step = line_step or (value_text(values[before]), value_text(values[after]))
            span = Span.of(difference, unit)
            doubt = max(span.doubt, overall_doubt)
            reported.append(MeanChange(first.name, step, among, category, span, doubt, turns))
    return reported


def chance_of_zero(draws: Array) -> float:
    """Return roughly the posterior mass that is further from the mean than zero is.

    `draws` has shape (draws, quantities). It is the chi-squared tail of the Mahalanobis distance,
    as in a Wald test, and is 1 if the draws are too few to give a covariance.
    """
    from scipy.special import chdtrc

    draws = draws[:, draws.std(axis=0) > 0]
    if len(draws) <= 2 * draws.shape[1] or not draws.size:
        return 1.0
    z = draws / draws.std(axis=0)
    eigenvalues, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T)))
    kept = eigenvalues > LEAST_EIGENVALUE
    return float(
        chdtrc(kept.sum(), np.sum((z.mean(axis=0) @ axes[:, kept]) ** 2 / eigenvalues[kept]))
    )


def value_text(value: object) -> str:
    """Write an input's value: in full if it is short, and otherwise to about 1% of its size."""
    if not isinstance(value, float):
        return str(value)
    if value == float(f"{value:.4g}"):
        return f"{value:,.12g}" if abs(value) >= 1e4 else f"{value:.12g}"
    text = rounded_text(value, abs(value) / 100)
    return text if abs(value) >= 1e4 else text.replace(",", "")  # four digits may be a year


def _pairs(means: Array, are_levels: bool) -> list[tuple[int, int]]:
    """Choose the pairs of values to compare, given (draws, values, categories) means.

    They are successive values of a number, all pairs of a few levels, or the two of many levels
    that are furthest apart.
    """
    count = means.shape[1]
    if not are_levels:
        return list(pairwise(range(count)))
    if count <= FEW_LEVELS:
        return list(combinations(range(count), 2))
    centres = means.mean(axis=0)
    widest = centres[:, np.argmax(np.ptp(centres, axis=0))]
    return [(int(widest.argmin()), int(widest.argmax()))]


def _doubt_of_levels(means: Array) -> float:
    """Return the doubt that any levels differ, given (draws, levels, categories) means.

    One joint test keeps the levels' order and number from deciding it. The categories of the
    response are allowed for by Bonferroni's bound.
    """
    differences, categories = means[:, 1:] - means[:, :1], means.shape[2]
    return categories * min(chance_of_zero(fenced(differences[..., c])) for c in range(categories))


def _quartiles_or_ends(averages: Averages) -> list[float]:
    """Return the input's lower and upper quartiles or, if those are equal, its extremes."""
    data = averages.response.problem.data
    column = data.held_inputs[averages.name]
    lower, upper = np.quantile(
        column, [0.25, 0.75], weights=data.frequencies, method="inverted_cdf"
    )
    return [lower, upper] if lower < upper else [column.min(), column.max()]


def _telling_values(models: Sequence[Averages]) -> list[float]:
    """Choose the values of a numeric input between which to report a curved mean's changes.

    They are the extremes with the turns between them, if the mean clearly turns; the extremes alone,
    if only they show a change; and otherwise the quartiles.
    """
    first, data = models[0], models[0].response.problem.data
    deciles = quantiles(data.held_inputs[first.name], data.frequencies, DECILES)
    quartiles = _quartiles_or_ends(first)
    if len(deciles) < 3:
        return list(deciles)
    means = np.concatenate(
        [
            model.sampled(SHAPE_ROWS).means([*deciles, *quartiles])
            for model in thinned_together(models, SHAPE_DRAWS)
        ]
    )
    at_deciles, at_quartiles = means[:, :-2], means[:, -2:]
    curve = fenced(at_deciles[:, :, 0, 0])
    turns = [
        i
        for i in sorted({int(curve.mean(0).argmin()), int(curve.mean(0).argmax())})
        if all(_any_is_clear(curve[:, i] - curve[:, end]) for end in (0, -1))
    ]
    if turns and not data.levels and len(first.labels) == 1:
        return list(deciles[[0, *turns, -1]])
    inner, outer = at_quartiles[:, 1] - at_quartiles[:, 0], at_deciles[:, -1] - at_deciles[:, 0]
    if not inner.any() or (_any_is_clear(outer) and not _any_is_clear(inner)):
        return list(deciles[[0, -1]])
    return quartiles


def _round_values(values: Sequence[float], column: pd.Series) -> list[float]:
    """Round the values to compare to two digits of their gaps, unless that leaves the column's range."""
    gap = min(np.diff(values), default=0.0)

    def rounded(value: float) -> float:
        if not (size := min(gap, abs(value))) > 0:
            return value
        near = float(round(value, 1 - int(np.floor(np.log10(size)))))
        return near if column.min() <= near <= column.max() else value

    return list(map(rounded, values))


def _any_is_clear(differences: Array) -> bool:
    """Return whether any of these (draws, ...) differences is clear or, in a point fit, not zero."""
    flat = differences.reshape(len(differences), -1)
    return bool(flat.any()) if len(flat) < 3 else any(Span.of(draws).clear for draws in flat.T)


def _is_straight(averages: Averages) -> bool:
    """Return whether the mean response is a straight line in the input, so that a slope says it all."""
    if averages.column.nunique() < 2:
        return False
    grid = np.linspace(averages.column.min(), averages.column.max(), LINE_POINTS)
    # A line is straight at every draw and in every row, so a handful of each will do.
    few = replace(averages, draws=thin(averages.draws, 3)).sampled(5 * len(averages.labels))
    curve = few.means(list(grid))
    return bool(
        np.abs(np.diff(curve, 2, axis=1)).max() <= LINE_TOLERANCE * np.ptp(curve, axis=1).max()
    )
