"""The few contrasts that best sum up what an input does to the mean response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.answers.averages import Averages, quantiles
from bayesmodels.core.arrays import Array, count_draws, thin
from bayesmodels.numerics.fences import fenced
from bayesmodels.reports.findings import Clarity, Span, clarity, round_step, rounded_text

ROWS, SHAPE_ROWS, SHAPE_DRAWS, PARTS = 2000, 200, 400, 10
FEW_LEVELS = 4


@dataclass(frozen=True, eq=False)
class Change:
    """In the mean response, when one input is changed in every row."""

    name: str
    step: str
    """Such as "is b rather than a", to follow the name."""
    category: int
    """Of the response: the one that moves most."""
    span: Span
    doubt: float
    """That of the span or, if it is larger, that any of several levels differ."""
    turns: bool = False
    """Whether the response both rises and falls along this input."""

    @property
    def verdict(self) -> Clarity:
        return clarity(self.doubt)

    @property
    def prominence(self) -> tuple[bool, bool, float]:
        """The key by which changes are sorted, the clearest last."""
        size = abs(self.span.middle) / (self.span.upper - self.span.lower or 1.0)
        return self.verdict == "clear", self.verdict == "borderline", size


def changes(models: Sequence[Averages]) -> list[Change]:
    """In each group of rows. The `models` are those that are plausible."""
    first, response = models[0], models[0].response
    scale, unit = (100.0, " points") if response.is_probability else (1.0, "")
    if first.has_levels:
        values, line_step = first.values(), None
    elif _has_line(first):
        values = _quartiles_or_ends(first)
        line_step = round_step(values[1] - values[0])
        scale *= line_step / (values[1] - values[0])
    else:
        values, line_step = _telling_values(models), None

    if first.closed_form:
        weights = scale * first.by_coefficient.means(values)
        means = np.tensordot(first.draws["coef"], weights, 1)
    else:
        means = scale * np.concatenate([_anchored_means(model, values) for model in models])

    result, turns = [], len(values) > 2 and not first.has_levels
    for group, keys in enumerate(first.labels.to_dict("records") or [{}]):
        in_group = means[:, :, group]
        among = "".join(f" (for {key} {value_text(value)})" for key, value in keys.items())
        overall_doubt = _doubt_of_levels(in_group) if len(values) > 2 and first.has_levels else 0.0
        for a, b in _pairs(in_group, first.has_levels):
            if not np.any(gaps := in_group[:, b] - in_group[:, a]):
                continue  # the input bears on the noise alone
            moved = int(np.argmax(np.abs(gaps.mean(axis=0))))
            if first.closed_form:
                gap = first.closed_form((weights[:, b, group] - weights[:, a, group]).T)
            else:
                gap = response.summarised(gaps[:, moved])
            step = f"is {value_text(values[b])} rather than {value_text(values[a])}"
            step = f"is higher by {value_text(line_step)}" if line_step else step
            span = Span.of(gap, unit)
            doubt = max(span.doubt, overall_doubt)
            result.append(Change(first.name, step + among, moved, span, doubt, turns))
    return result


def chance_of_zero(draws: Array) -> float:
    """Roughly the posterior mass that is further out than zero, for (draws, quantities)."""
    from scipy.special import chdtrc

    draws = draws[:, draws.std(axis=0) > 0]
    if len(draws) <= 2 * draws.shape[1] or not draws.size:
        return 1.0
    z = draws / draws.std(axis=0)
    sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T)))
    kept = sizes > 1e-12
    return float(chdtrc(kept.sum(), np.sum((z.mean(axis=0) @ axes[:, kept]) ** 2 / sizes[kept])))


def value_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return (
        f"{value:.12g}" if value == float(f"{value:.4g}") else rounded_text(value, abs(value) / 100)
    )


def _pairs(means: Array, are_levels: bool) -> list[tuple[int, int]]:
    """Of many levels, the two that are furthest apart."""
    count = means.shape[1]
    if not are_levels:
        return list(pairwise(range(count)))
    if count <= FEW_LEVELS:
        return list(combinations(range(count), 2))
    centres = means.mean(axis=0)
    widest = centres[:, np.argmax(np.ptp(centres, axis=0))]
    return [(int(widest.argmin()), int(widest.argmax()))]


def _doubt_of_levels(means: Array) -> float:
    """That any levels differ, so that neither their order nor their number decides it."""
    gaps, categories = means[:, 1:] - means[:, :1], means.shape[2]
    return categories * min(chance_of_zero(fenced(gaps[..., c])) for c in range(categories))


def _quartiles_or_ends(averages: Averages) -> list[Any]:
    """Two different values of the input: its quartiles or, if those are equal, its extremes."""
    data = averages.response.problem.data
    column = data.held_inputs[averages.name]
    lower, upper = np.quantile(
        column, [0.25, 0.75], weights=data.frequencies, method="inverted_cdf"
    )
    return [lower, upper] if lower < upper else [column.min(), column.max()]


def _telling_values(models: Sequence[Averages]) -> list[Any]:
    """The quartiles; or the ends, if only they show a change, with any turns between them."""
    first, data = models[0], models[0].response.problem.data
    grid = quantiles(data.held_inputs[first.name], data.frequencies, PARTS)
    middle = _quartiles_or_ends(first)
    if len(grid) < 3:
        return list(grid)
    total = sum(count_draws(each.draws) for each in models)
    fewer = [
        replace(m, draws=thin(m.draws, 1 + SHAPE_DRAWS * count_draws(m.draws) // total))
        for m in models
    ]
    means = np.concatenate([each.sampled(SHAPE_ROWS).means([*grid, *middle]) for each in fewer])
    curve, inner = fenced(means[:, :-2, 0, 0]), means[:, -1] - means[:, -2]
    turns = [
        i
        for i in sorted({int(curve.mean(0).argmin()), int(curve.mean(0).argmax())})
        if all(_is_real(curve[:, i] - curve[:, end]) for end in (0, -1))
    ]
    if turns and not data.levels and len(first.labels) == 1:
        return list(grid[[0, *turns, -1]])
    outer = means[:, -3] - means[:, 0]
    if not inner.any() or (_is_real(outer) and not _is_real(inner)):
        return list(grid[[0, -1]])
    return middle


def _is_real(gaps: Array) -> bool:
    """Whether any of these differences is clear or, in a point fit, is there at all."""
    flat = gaps.reshape(len(gaps), -1)
    return bool(flat.any()) if len(flat) < 3 else any(Span.of(each).clear for each in flat.T)


def _has_line(averages: Averages) -> bool:
    """Whether the mean response is a straight line in this input, so that a slope says it all."""
    if averages.column.nunique() < 2:
        return False
    grid = np.linspace(averages.column.min(), averages.column.max(), 7)
    few = replace(averages, draws=thin(averages.draws, 3)).sampled(5 * len(averages.labels))
    curve = few.means(list(grid))
    return bool(np.abs(np.diff(curve, 2, axis=1)).max() <= 1e-7 * np.ptp(curve, axis=1).max())


def _anchored_means(averages: Averages, values: Sequence[Any]) -> Array:
    """(draws, values, groups, categories), from a sample of the rows.

    With many rows, the sample's error would exceed the posterior's sd. It is nearly the same at
    every draw, so one draw on all the rows measures it.
    """
    means = (sample := averages.sampled(ROWS)).means(values)
    if sample is averages:
        return means
    whole, part = (replace(each, draws=thin(each.draws, 1)) for each in (averages, sample))
    return means + (whole.means(values) - part.means(values))
