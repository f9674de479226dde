"""Plots of distributions: posteriors, and data against their replicates."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    INK,
    SKY,
    add_legend,
    draw_interval,
    new_panels,
    plain_label,
    say_omitted,
)

MOST_CHECKED = 6
"""The columns that are drawn against their replicates: two rows of three panels."""


def posterior_figure(draws: Mapping[str, Array], total: int) -> Figure:
    """Draw a histogram of each labelled parameter, with its median and 95% interval.

    `total` is how many parameters there are, of which these may be only some.
    """
    columns = min(3 if len(draws) <= 12 else 4, max(1, len(draws)))
    figure, axes = new_panels(len(draws), columns, lambda rows: 0.5 + 4.5 * rows / max(3, columns))
    for panel, (label, values) in zip(axes, draws.items(), strict=True):
        values = values.astype(float)
        low, middle, high = np.quantile(values, [0.025, 0.5, 0.975])
        if np.ptp(values) > 1e-12 * abs(middle):
            panel.hist(values, _bin_edges(values, 40), color=SKY, density=True)
        draw_interval(panel, low, middle, high)
        panel.set_title(
            plain_label(label, 28 if columns < 4 else 24), fontsize=10 if columns < 4 else 8
        )
        panel.set_yticks([])
        panel.spines["left"].set_visible(False)
        panel.locator_params(axis="x", nbins=4 if columns < 4 else 3)
    say_omitted(figure, parameters=(len(draws), total))
    return figure


def check_figure(
    observed: Array,
    replicated: Array,
    columns: Sequence[str],
    levels: Mapping[str, Sequence[object]],
) -> Figure:
    """Draw a histogram of each column of (rows, columns) data, over those of
    (draws, rows, columns) replicates.

    `levels` has, for each column of codes, the labels that its values 0, 1, ... stand for.
    """
    count = min(MOST_CHECKED, len(columns))
    figure, axes = new_panels(
        count, 2 if count == 4 else min(3, count), lambda rows: 0.8 + 1.8 * rows
    )
    for column, panel in enumerate(axes):
        present = ~np.isnan(observed[:, column])
        data, replicates = observed[present, column], replicated[:, present, column].astype(float)
        edges = _bin_edges(data, int(np.clip(np.sqrt(len(data)), 6, 30)), replicates)
        places, ticks = edges, (labels := levels.get(columns[column]))
        if labels is not None:
            places = edges = np.arange(len(labels) + 1) - 0.5
        elif _hides_zeros(data, replicates, edges):
            edges, ticks = _bins_from_zero(data, edges[-1])
            places = np.arange(len(edges)) - 0.5
        counts = np.array([np.histogram(replicate, edges)[0] for replicate in replicates])
        low, high = np.quantile(counts, [0.05, 0.95], axis=0)
        label = "simulated by the model (90%)"
        panel.stairs(high, places, baseline=low, fill=True, color=SKY, alpha=0.6, label=label)
        panel.stairs(np.histogram(data, edges)[0], places, color=INK, linewidth=1.6, label="data")
        panel.locator_params(axis="y", integer=True)
        has_ylabel = column % 3 == 0 or count == 4
        panel.set(xlabel=plain_label(columns[column]), ylabel="rows" if has_ylabel else "")
        if ticks is None:
            panel.locator_params(axis="x", nbins=5, integer=bool(np.all(data % 1 == 0)))
        else:
            stride = 1 + len(ticks) * min(count, 3) // 15
            panel.set_xticks(
                range(len(ticks))[::stride], [plain_label(tick, 14) for tick in ticks[::stride]]
            )
            crowded = len("".join(map(str, ticks))) > (36 if count == 1 else 18)
            panel.tick_params("x", labelrotation=45 if crowded else 0)
            for label in panel.get_xticklabels() if crowded else ():
                label.set(ha="right", rotation_mode="anchor")
    add_legend(figure, 2)
    say_omitted(figure, columns=(count, len(columns)))
    return figure


def _hides_zeros(data: Array, replicates: Array, edges: Array) -> bool:
    """Whether zeros, in the data or in the model, would share a bin with other values."""
    common = (
        max(np.mean(data == 0), np.mean(replicates == 0)) > 0.02 and data.min() >= 0 < data.max()
    )
    return bool(common and (np.any(data % 1) or edges[1] - edges[0] > 1))


def _bins_from_zero(data: Array, top: float) -> tuple[Array, list[str]]:
    """Return the edges and labels of a bin for zero alone, and then of bins that end at 1, 2, 5, 10
    and so on."""
    steps = [step * 10.0**power for power in range(-12, 16) for step in (1, 2, 5)]
    is_integer, least = not np.any(data % 1), np.quantile(data[data > 0], 0.05)
    ends = [end for end in steps if (1 if is_integer else least) <= end < top][-9:]
    edges = np.nextafter([-1e-300, 0.0, *ends, np.inf], np.inf)
    starts = [end + is_integer for end in (0.0, *ends)]
    spans = [f"{b:g}" if a == b else f"{a:g}–{b:g}" for a, b in zip(starts, ends, strict=False)]
    return edges, ["0", *spans, f">{max([0, *ends]):g}"]


def _bin_edges(values: Array, bins: int, others: Array | None = None) -> Array:
    """Return about `bins` bins over nearly all the values, stretched a little to cover the `others`.

    For whole numbers, each bin holds equally many possible values.
    """
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    if others is not None and np.isfinite(others).any():
        wider, reach = np.quantile(others[np.isfinite(others)], [0.01, 0.99]), high - low or 1.0
        low, high = np.clip(wider[0], low - reach, low), np.clip(wider[1], high, high + reach)
    if np.all(values % 1 == 0) and high - low < 1e6:
        step = max(1, int(np.ceil((high - low + 1) / bins)))
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + step, step)
    return np.histogram_bin_edges([], bins, (low, high))
