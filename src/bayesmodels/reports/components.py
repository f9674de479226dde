"""Plots of principal components and factors: explained variance, loadings and uniqueness."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesmodels.core.arrays import Array
from bayesmodels.errors import counted
from bayesmodels.reports.canvas import BLUE, COLOURS, GREY, INK, new_figure, plain_label
from bayesmodels.reports.figure_layout import WIDE_ONLY

PANELS_ACROSS = 5
"""Narrower panels would have no room for their tick labels."""
MOST_PANELS = 3 * PANELS_ACROSS
"""Three rows of loadings about fill a page."""
MOST_FEATURES = 25
"""The columns in each panel of loadings, which keeps a row of panels to about five inches."""
MOST_ROWS = 50
"""The columns of the data in the heat map, which has the page to itself."""
MOST_FACTORS = 10
"""With more factors, an interval would not fit in its cell of the heat map."""
TAILS = (0.025, 0.975)
"""The ends of a 95% interval."""


def components_figure(
    shares: Array, sample_shares: Array, loadings: Array, features: Sequence[str], units: str
) -> Figure:
    """Draw the components' shares of the variance, above a panel of loadings for each.

    `shares` are (draws, k), and `loadings` are (draws, features, leading), in `units`, for the first
    so many. `sample_shares` are those of the sample covariance's eigenvalues.
    """
    panels = min(leading := loadings.shape[2], MOST_PANELS)
    if not panels:
        figure, (axes,) = new_figure(height=2.8)
        _draw_shares(axes, shares, sample_shares, leading)
        return figure
    sizes = np.sum(loadings[:, :, :panels].mean(axis=0) ** 2, axis=1)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_FEATURES])
    across, lines = min(panels, PANELS_ACROSS), -(-panels // PANELS_ACROSS)
    heights = [2.0] + [0.6 + 0.19 * len(shown)] * lines
    figure, grid = new_figure(1 + lines, across, sum(heights) + 1.4, height_ratios=heights)
    grid[0].set_subplotspec(grid[0].get_gridspec()[0, :])
    for spare in (*grid[1:across], *grid[across + panels :]):
        spare.remove()
    _draw_shares(grid[0], shares, sample_shares, leading)
    for j, axes in enumerate(grid[across : across + panels]):
        _draw_loadings(axes, loadings[:, shown, j], COLOURS[j % len(COLOURS)])
        axes.set_title(f"PC{j + 1}", fontsize=10)
        axes.set_yticks(np.arange(len(shown)), [plain_label(features[i], 30) for i in shown])
        axes.tick_params(labelleft=j % across == 0)
    label = f"Loadings, in {units}"
    if len(shares) > 1:
        label += ", with 95% intervals"
    if len(shown) < len(features):
        label += f" (the {len(shown)} largest of {len(features):,} columns)"
    if panels < shares.shape[1]:
        label += f"\nThis shows {panels} of {shares.shape[1]} components."
    figure.supxlabel(label, fontsize=10)
    return figure


def factors_figure(
    loadings: Array, uniqueness: Array, features: Sequence[str], title: str
) -> Figure:
    """Draw a heat map of the loadings, beside each column's uniqueness.

    The standardised `loadings` are (draws, features, k), and `uniqueness` is (draws, features).
    """
    kept = np.argsort(uniqueness.mean(axis=0), kind="stable")[:MOST_ROWS]
    k = min(loadings.shape[2], MOST_FACTORS)
    if k:  # the columns of one factor go together
        sizes = np.abs(loadings[:, kept].mean(axis=0))
        kept = kept[np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))]
    widths = [5, 1] if k else [1]
    figure, grid = new_figure(
        1, len(widths), 1.5 + 0.34 * len(kept), sharey=True, width_ratios=widths
    )
    _draw_loadings(grid[-1], uniqueness[:, kept], INK)
    grid[-1].set(xlim=(0, 1.05), xticks=[0, 1], xlabel="Uniqueness")
    grid[0].set_yticks(np.arange(len(kept)), [plain_label(features[i], 24) for i in kept])
    if k:
        _draw_heat_map(grid[0], loadings[:, kept, :k])
    title = title if k else "No factors: the columns are independent"
    if len(kept) < len(features) or k < loadings.shape[2]:
        title += f"\n({len(kept)} of {len(features):,} columns, {k} of {loadings.shape[2]} factors)"
    figure.suptitle(title, fontsize=11)
    return figure


def _draw_heat_map(axes: Axes, draws: Array) -> None:
    """Colour each of the (draws, features, k) loadings by its mean, and write that and its interval on it."""
    means, (lower, upper) = draws.mean(axis=0), np.quantile(draws, TAILS, axis=0)
    axes.imshow(means, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    axes.set_xticks(range(means.shape[1]), [f"F{j + 1}" for j in range(means.shape[1])])
    axes.tick_params(labeltop=True)
    for (i, j), mean in np.ndenumerate(means):
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "color": "white" if abs(mean) > 0.6 else INK,
        }
        axes.text(
            j,
            i - 0.17 * (len(draws) > 1),
            f"{mean:z.2f}",
            size=9 if means.shape[1] <= 4 else 8,
            **style,
        )
        if len(draws) > 1:
            ends = f"{lower[i, j]:z.2f}, {upper[i, j]:z.2f}"
            axes.text(
                j, i + 0.25, ends, size=7 if means.shape[1] <= 6 else 6, gid=WIDE_ONLY, **style
            )


def _draw_shares(axes: Axes, shares: Array, sample_shares: Array, leading: int) -> None:
    """Draw the components' (draws, k) shares of the variance as bars, under the sample's own."""
    k = shares.shape[1]
    sample_shares = sample_shares[: max(k + 5, 15)]
    places = np.arange(1, len(sample_shares) + 1)
    means = shares.mean(axis=0)
    if leading:
        axes.bar(places[:leading], means[:leading], color=BLUE, alpha=0.75, label="components")
    if k > leading:
        axes.bar(
            places[leading:k], means[leading:], color=GREY, alpha=0.4, label="not above chance"
        )
    if k and len(shares) > 1:
        lower, upper = np.quantile(shares, TAILS, axis=0)
        axes.vlines(places[:k], lower, upper, INK, label="95% interval")
    axes.plot(places, sample_shares, "o", color=GREY, mfc="white", ms=4, label="sample eigenvalues")
    title = "No components: all the variance is taken as noise"
    if k:
        noun = "component" if leading == k else "leading component"
        title = f"{counted(leading, noun)}: {means[:leading].sum():.0%} of the variance"
    axes.set(title=title, xlabel="Principal axis", ylabel="Share of the variance")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, fontsize=9)


def _draw_loadings(axes: Axes, draws: Array, colour: str) -> None:
    """Draw the mean and 95% interval of each of the (draws, features) values, from the top down."""
    places = np.arange(draws.shape[1])
    axes.axvline(0, color=GREY, linewidth=0.8)
    lower, upper = np.quantile(draws, TAILS, axis=0)
    axes.hlines(places, lower, upper, colour, linewidth=1.6)
    axes.plot(draws.mean(axis=0), places, "o", color=colour, ms=4)
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y", color=GREY, alpha=0.15)
