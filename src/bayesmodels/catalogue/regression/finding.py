"""A regression's answer: how far the mean response moves with each input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.regression.effects import Averages, MeanResponse, inputs_of, quantiles
from bayesmodels.catalogue.regression.terms import partners
from bayesmodels.core.arrays import Array, count_draws, thin
from bayesmodels.data.rows import RegressionData
from bayesmodels.reports.findings import Finding, Span, figure, joined, span_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_INPUTS = 40
ROWS, SHAPE_ROWS, PARTS = 1000, 200, 10
MOST_LINES = 6
STORY = (
    "Each change is the average over the fitted rows{held}. {bold}These are associations: they "
    "show cause only for an input that was assigned at random."
)
BOLD = "Bold marks those whose interval leaves out zero. "


@dataclass(frozen=True, eq=False)
class Change:
    """In the mean response, when one input is changed in every row."""

    name: str
    step: str
    """Such as "is b rather than a", to follow the name."""
    outcome: str
    span: Span
    turns: bool = False
    """Whether the response both rises and falls along this input."""

    @property
    def clarity(self) -> float:
        return abs(self.span.middle) / (self.span.upper - self.span.lower or 1.0)

    def __str__(self) -> str:
        direction, size = "higher" if self.span.middle > 0 else "lower", self.span.size
        ends = f" (95% interval {size._replace(unit='').ends()})" * bool(size.ends())
        shape = f"Along {self.name}, the {self.outcome} both rises and falls. " * self.turns
        return (
            f"{shape}Where {self.name} {self.step}, the {self.outcome} is "
            f"{size.text(size.middle)} {direction}{ends}."
        )


def finding(
    data: RegressionData,
    names: Sequence[str],
    averages: Callable[[str], list[Averages]],
    plot: Callable[..., "Figure"],
) -> Finding:
    """`averages` are for each plausible model, and `plot` takes a name and `by`."""
    models = {name: averages(name) for name in names}
    response = models[names[0]][0].response
    changes = [each for own in models.values() for each in _changes(own, _has_line(data, own[0]))]
    changes.sort(key=lambda change: -change.clarity)
    ranked = list(dict.fromkeys([*(change.name for change in changes), *names]))
    mixed = {name: others for name in ranked if (others := partners(data, name))}
    story = STORY.format(
        held=", with the other inputs as they were" * (len(names) > 1),
        bold=BOLD * any(change.span.clear for change in changes),
    )
    if mixed:
        story += f" The effects of {joined(mixed)} depend on each other's values in this model."
    spans = {
        f"{each.name} {each.step}" + f": {each.outcome}" * bool(data.levels): each.span
        for each in changes
    }
    column = "Change" if data.levels else f"Change in the {outcome(response)}"
    first = ranked[0]
    few = [n for n in mixed.get(first, ()) if inputs_of(data)[n].nunique() <= MOST_LINES]
    caption = f"The expected {response.name} along {first}, with its 95% interval."
    return Finding(
        f"What goes with {response.name}?",
        _sentence(changes, names, response.name),
        span_grid("Where", column, spans, story, "+") if spans else None,
        {caption: partial(plot, first, few[0] if few else None)},
    )


def outcome(response: MeanResponse, category: int = 0) -> str:
    """What is averaged, as words that follow "the"."""
    data = response.problem.data
    if data.levels:
        return f"chance that {response.name} is {data.levels[category]}"
    if data.coding is not None:
        success = 1 if data.coding.success is None else data.coding.success
        return f"chance that {response.name} is {success}"
    return f"{'average' if data.trials is None else 'chance of'} {response.name}"


def _sentence(changes: Sequence[Change], names: Sequence[str], response: str) -> str:
    if not changes:
        return f"No input changes the average {response} in this model."
    if not changes[0].span.ends():
        return f"{changes[0]} This is a point estimate, with no measure of its uncertainty."
    clear = list(dict.fromkeys(change.name for change in changes if change.span.clear))
    if not clear:
        subject = f"{names[0]} has no" if len(names) == 1 else "No input has a"
        return (
            f"{subject} clear link with {response}: the table shows how large a change the data "
            "still allow, either way."
        )
    others, unclear = clear[1:], [name for name in names if name not in clear]
    also = f" There {'is a clear link' if len(others) == 1 else 'are clear links'} with {joined(others)} too."
    rest = f" For {joined(unclear)}, the direction is not clear."
    return (
        str(next(c for c in changes if c.span.clear)) + also * bool(others) + rest * bool(unclear)
    )


def _changes(models: Sequence[Averages], straight: bool) -> Iterator[Change]:
    first = models[0]
    if first.has_levels:
        values = first.values()
        pairs = [(0, i) for i in range(1, len(values))]
        steps = [f"is {_text(value)} rather than {_text(values[0])}" for value in values[1:]]
    else:
        values = _turning_points(models)
        pairs = [(i, i + 1) for i in range(len(values) - 1)]
        steps = [f"is {_text(values[b])} rather than {_text(values[a])}" for a, b in pairs]
    means, scale = _means(models, values, ROWS), 1.0
    if straight and len(values) == 2 and not first.has_levels:
        unit = 10.0 ** np.floor(np.log10(values[1] - values[0]))
        scale, steps = unit / (values[1] - values[0]), [f"is higher by {_text(unit)}"]
    data, turns = first.response.problem.data, len(values) > 2 and not first.has_levels
    is_chance = bool(data.levels) or data.coding is not None or data.trials is not None
    for (a, b), step in zip(pairs, steps, strict=True):
        gaps = scale * (means[:, b] - means[:, a]) * (100 if is_chance else 1)
        if np.any(gaps):  # an input may bear on the noise alone
            moved = int(np.argmax(np.abs(gaps.mean(axis=0))))
            span = Span.of(gaps[:, moved], " points" * is_chance)
            yield Change(first.name, step, outcome(first.response, moved), span, turns)


def _turning_points(models: Sequence[Averages]) -> list[Any]:
    """The input's quartiles or, if the response surely rises and falls, its ends and its turns."""
    first, data = models[0], models[0].response.problem.data
    column = inputs_of(data)[first.name]
    grid = quantiles(column, data.frequencies, PARTS)
    if len(grid) > 2 and not data.levels:
        fewer = [replace(m, draws=thin(m.draws, 1 + count_draws(m.draws) // 20)) for m in models]
        means = _means(fewer, list(grid), SHAPE_ROWS)[..., 0]
        curve = means.mean(axis=0)
        turns = [
            i
            for i in sorted({int(curve.argmin()), int(curve.argmax())} - {0, len(grid) - 1})
            if all(Span.of(means[:, i] - means[:, end]).clear for end in (0, -1))
        ]
        if turns:
            return list(grid[[0, *turns, -1]])
    middle = np.unique(
        np.quantile(column, [0.25, 0.75], weights=data.frequencies, method="inverted_cdf")
    )
    return list(middle if len(middle) == 2 else grid[[0, -1]] if len(grid) > 1 else grid)


def _has_line(data: RegressionData, averages: Averages) -> bool:
    """Whether the mean response is a straight line in this input, so that a slope says it all."""
    if averages.has_levels or averages.column.nunique() < 2:
        return False
    grid = np.linspace(averages.column.min(), averages.column.max(), 7)
    curve = replace(averages, draws=thin(averages.draws, 3)).sampled(5).means(list(grid))
    return bool(np.abs(np.diff(curve, 2, axis=1)).max() <= 1e-7 * np.ptp(curve, axis=1).max())


def _means(models: Sequence[Averages], values: Sequence[Any], rows: int) -> Array:
    """(draws, values, categories)."""
    return np.concatenate([each.sampled(rows).means(values)[:, :, 0] for each in models])


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.12g}" if value == round(value, 3) else figure(value, abs(value) / 100)
