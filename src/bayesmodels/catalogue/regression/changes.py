"""The few contrasts that best sum up what an input does to the mean response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.effects import Averages, quantiles
from bayesmodels.core.arrays import Array, count_draws, thin
from bayesmodels.reports.findings import Span, figure, round_step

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
    clear: bool
    """Whether its interval leaves out zero and, among several levels, that is more than chance."""
    turns: bool = False
    """Whether the response both rises and falls along this input."""

    @property
    def clarity(self) -> tuple[bool, float]:
        return self.clear, abs(self.span.middle) / (self.span.upper - self.span.lower or 1.0)


def changes(models: Sequence[Averages]) -> list[Change]:
    """In each group of rows. The `models` are those that are plausible."""
    first = models[0]
    values = first.values() if first.has_levels else _telling_values(models)
    means, scale = np.concatenate([_anchored_means(each, values) for each in models]), 1.0
    texts = [value_text(value) for value in values]
    if straight := not first.has_levels and _has_line(first):
        scale = (unit := round_step(values[1] - values[0])) / (values[1] - values[0])
    data, found = first.response.problem.data, []
    is_chance = bool(data.levels) or data.coding is not None or data.trials is not None
    for group, keys in enumerate(first.labels.to_dict("records") or [{}]):
        own = means[:, :, group] * scale * (100 if is_chance else 1)
        among = "".join(f" (for {key} {value_text(value)})" for key, value in keys.items())
        differ = len(values) == 2 or not first.has_levels or _levels_differ(own)
        for a, b in _pairs(own, first.has_levels):
            if np.any(gaps := own[:, b] - own[:, a]):  # an input may bear on the noise alone
                step = f"is {texts[b]} rather than {texts[a]}"
                step = f"is higher by {value_text(unit)}" if straight else step
                moved = int(np.argmax(np.abs(gaps.mean(axis=0))))
                span = Span.of(gaps[:, moved], " points" * is_chance)
                turns = len(values) > 2 and not first.has_levels
                found.append(
                    Change(first.name, step + among, moved, span, span.clear and differ, turns)
                )
    return found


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
    return f"{value:.12g}" if value == float(f"{value:.4g}") else figure(value, abs(value) / 100)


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


def _levels_differ(means: Array) -> bool:
    """All at once, so that neither their order nor their number decides it."""
    gaps, categories = means[:, 1:] - means[:, :1], means.shape[2]
    return min(chance_of_zero(gaps[..., c]) for c in range(categories)) < 0.05 / categories


def _telling_values(models: Sequence[Averages]) -> list[Any]:
    """The quartiles; or the ends, if only they show a change, with any turns between them."""
    first, data = models[0], models[0].response.problem.data
    column = data.held_inputs[first.name]
    grid = quantiles(column, data.frequencies, PARTS)
    middle = np.quantile(column, [0.25, 0.75], weights=data.frequencies, method="inverted_cdf")
    if len(grid) < 3:
        return list(grid)
    total = sum(count_draws(each.draws) for each in models)
    fewer = [
        replace(m, draws=thin(m.draws, 1 + SHAPE_DRAWS * count_draws(m.draws) // total))
        for m in models
    ]
    means = np.concatenate([each.sampled(SHAPE_ROWS).means([*grid, *middle]) for each in fewer])
    curve, inner = means[:, :-2, 0, 0], means[:, -1] - means[:, -2]
    turns = [
        i
        for i in sorted({int(curve.mean(0).argmin()), int(curve.mean(0).argmax())})
        if all(_is_real(curve[:, i] - curve[:, end]) for end in (0, -1))
    ]
    if turns and not data.levels and len(first.labels) == 1:
        return list(grid[[0, *turns, -1]])
    outer = means[:, -3] - means[:, 0]
    if middle[0] == middle[1] or not inner.any() or (_is_real(outer) and not _is_real(inner)):
        return list(grid[[0, -1]])
    return list(middle)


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
    return means + (replace(averages, draws=thin(averages.draws, 1)).means(values) - means[:1])
