"""Plots of mixtures."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    COLOURS,
    INK,
    MARKERS,
    add_legend,
    new_figure,
    plain_label,
    say_omitted,
)

MOST_IN_LEGEND = 24
"""A longer legend would leave too little room for the plot."""
MOST_LEVELS = 24
"""The rows of a heat map, which then about fills a page."""
MOST_WRITTEN = 12
"""With more clusters, its cells are too narrow for their figures."""


def density_figure(
    values: Array, weights: Array, means: Array, sds: Array, df: Array, name: str
) -> Figure:
    """Draw a histogram under the mixture's density and its components', from (draws, k) parameters.

    Each draw has one `df`, which is infinite for normal components.
    """
    from scipy.stats import t

    figure, (axes,) = new_figure()
    margin = 0.08 * np.ptp(values) or 1.0
    grid = np.linspace(values.min() - margin, values.max() + margin, 300)
    # Narrow clusters far apart would fall between the points of an even grid.
    near = np.median(means, axis=0) + np.median(sds, axis=0) * np.linspace(-4, 4, 41)[:, None]
    grid = np.union1d(grid, np.clip(near, grid[0], grid[-1]))
    densities = weights[..., None] * t.pdf(
        grid, df[:, None, None], means[..., None], sds[..., None]
    )
    bins = int(np.clip(2.5 * np.sqrt(len(values)), 10, 80))
    axes.hist(values, bins, density=True, color="#D9D9D9", label="data")
    axes.fill_between(
        grid,
        *np.quantile(densities.sum(axis=1), [0.025, 0.975], axis=0),
        color=INK,
        alpha=0.15,
        lw=0,
    )
    axes.plot(
        grid, densities.sum(axis=1).mean(axis=0), color=INK, linewidth=2, label="mixture (95%)"
    )
    for cluster, curve in enumerate(densities.mean(axis=0) if weights.shape[1] > 1 else []):
        colour, label = COLOURS[cluster % len(COLOURS)], _label(cluster)
        axes.plot(grid, curve, "--", color=colour, linewidth=1.5, label=label)
    axes.set(xlabel=plain_label(name), ylabel="density")
    add_legend(figure, 5)
    return figure


def scatter_figure(
    values: Array,
    labels: Array,
    weights: Array,
    means: Array,
    covariances: Array,
    df: float,
    columns: Sequence[str],
    separation: Array,
) -> Figure:
    """Draw the rows by cluster, with 95% ellipses, on the three columns of greatest `separation`.

    `values` are (rows, columns) and `labels` their clusters. The mixture is one typical value: (k,)
    `weights`, (k, columns) `means`, (k, columns, columns) scale matrices, and `df`.
    """
    pairs = list(combinations(np.sort(np.argsort(-separation, kind="stable")[:3]), 2))
    figure, panels = new_figure(
        1, len(pairs), height=(4.0 if len(pairs) == 1 else 3.0) + len(weights) / 20
    )
    angles = np.linspace(0, 2 * np.pi, 80)
    # The squared radius is the 95% point of chi-squared with 2 degrees of freedom, or of 2 F(2, df).
    chi_squared = -2 * np.log(0.05)
    radius = np.sqrt(chi_squared if np.isinf(df) else df * np.expm1(chi_squared / df))
    circle = radius * np.array([np.cos(angles), np.sin(angles)])
    size = 4 if len(values) <= 500 and len(pairs) == 1 else 2.8
    colours = [COLOURS[cluster % len(COLOURS)] for cluster in range(len(weights))]
    dots = {"ls": "", "ms": size, "mew": 0, "alpha": 0.7}
    for axes, pair in zip(panels, map(list, pairs), strict=True):
        for cluster, colour in enumerate(colours):
            style = {"color": colour, "marker": MARKERS[cluster % len(MARKERS)], **dots}
            axes.plot(
                *values[labels == cluster][:, pair].T,
                label=_label(cluster),
                **style,
            )
        axes.margins(0.1)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # a wide ellipse must not move them
        axes.set(xlabel=plain_label(columns[pair[0]]), ylabel=plain_label(columns[pair[1]]))
        for cluster, colour in enumerate(colours):
            variances, directions = np.linalg.eigh(covariances[cluster][np.ix_(pair, pair)])
            outline = (
                means[cluster, pair, None] + directions * np.sqrt(np.maximum(variances, 0)) @ circle
            )
            axes.plot(
                *outline, color=colour, linewidth=1.3, ls="-" if np.any(labels == cluster) else ":"
            )
    add_legend(figure, 5, markerscale=1.8, handletextpad=0.1)
    say_omitted(figure, columns=(min(3, len(columns)), len(columns)))
    return figure


def levels_figure(weights: Array, probabilities: Array, names: Sequence[str] | Array) -> Figure:
    """Draw a heat map of (k, levels) probabilities, for the levels in which the clusters differ most."""
    differences = weights @ np.abs(probabilities - weights @ probabilities)
    shown = np.sort(np.argsort(-differences, kind="stable")[:MOST_LEVELS])
    shares, k = probabilities[:, shown].T, len(weights)
    figure, (axes,) = new_figure(height=1.1 + 0.26 * len(shown))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, cluster), share in np.ndenumerate(shares if k <= MOST_WRITTEN else shares[:0]):
        ink = "white" if share > 0.6 else INK
        axes.text(cluster, row, f"{share:.0%}", ha="center", va="center", color=ink, fontsize=9)
    axes.set_yticks(range(len(shown)), [plain_label(names[level], 32) for level in shown])
    axes.set_xticks(range(k))
    axes.set(xlabel="cluster")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    say_omitted(figure, levels=(len(shown), len(names)))
    return figure


def _label(component: int) -> str | None:
    """Return a cluster's entry in the legend, or None if there is no room for it."""
    return f"cluster {component}" if component < MOST_IN_LEGEND else None
