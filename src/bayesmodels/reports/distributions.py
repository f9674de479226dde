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
    new_figure,
    new_panels,
    plain,
)


def posterior_figure(draws: Mapping[str, Array]) -> Figure:
    """A histogram for each labelled parameter, with its median and 95% interval."""
    columns = min(3, max(1, len(draws)))
    figure, axes = new_panels(len(draws), columns, lambda rows: 0.5 + 1.5 * rows)
    for each, (label, values) in zip(axes, draws.items(), strict=True):
        values = values.astype(float)
        low, middle, high = np.quantile(values, [0.025, 0.5, 0.975])
        if np.ptp(values) > 1e-12 * abs(middle):
            each.hist(values, _edges(values, 40), color=SKY, density=True)
        draw_interval(each, low, middle, high)
        each.set_title(plain(label, 28), fontsize=10)
        each.set_yticks([])
        each.spines["left"].set_visible(False)
        each.locator_params(axis="x", nbins=4)
    return figure


def check_figure(observed: Array, replicated: Array, columns: Sequence[str]) -> Figure:
    """The spread of (rows, columns) data, over that of (draws, rows, columns) replicates."""
    shown = range(min(3, len(columns)))
    figure, axes = new_figure(1, len(shown), height=2.6)
    for each, column in zip(axes, shown, strict=True):
        present = ~np.isnan(observed[:, column])
        data, copies = observed[present, column], replicated[:, present, column].astype(float)
        edges = _edges(data, int(np.clip(np.sqrt(len(data)), 6, 30)), copies)
        counts = np.array([np.histogram(copy, edges)[0] for copy in copies])
        low, high = np.quantile(counts, [0.05, 0.95], axis=0)
        label = "simulated by the model (90%)"
        each.stairs(high, edges, baseline=low, fill=True, color=SKY, alpha=0.6, label=label)
        each.stairs(np.histogram(data, edges)[0], edges, color=INK, linewidth=1.6, label="data")
        each.set_xlabel(plain(columns[column], 28))
        each.locator_params(axis="x", nbins=5)
    axes[0].set_ylabel("rows")
    add_legend(figure, 2)
    return figure


def _edges(values: Array, bins: int, others: Array | None = None) -> Array:
    """Bins over nearly all the values; for whole numbers, bins that hold equally many of them."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    if others is not None and np.isfinite(others).any():
        wider, reach = np.quantile(others[np.isfinite(others)], [0.01, 0.99]), high - low or 1.0
        low, high = np.clip(wider[0], low - reach, low), np.clip(wider[1], high, high + reach)
    if np.all(values % 1 == 0) and high - low < 1e6:
        step = max(1, int(np.ceil((high - low + 1) / bins)))
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + step, step)
    return np.histogram_bin_edges([], bins, (low, high))
