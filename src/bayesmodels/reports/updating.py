"""Plots of what the data taught: a prior against its posterior, and groups side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SKY,
    add_legend,
    draw_interval,
    new_figure,
    new_panels,
    plain_label,
)

MOST_GROUPS = 30
"""The groups whose labels fit on a page. Those with the highest estimates are kept."""
TALLEST_PRIOR = 1.6
"""The prior is drawn up to so many times the height of the posterior."""


@dataclass(frozen=True, eq=False)
class Panel:
    """One parameter: its draws and, where they are known, its log densities."""

    label: str
    draws: Array
    log_prior: Callable[[Array], Array] | None = None
    log_posterior: Callable[[Array], Array] | None = None


def updating_figure(panels: Sequence[Panel], title: str = "", columns: int = 1) -> Figure:
    """Draw each parameter's posterior, with its median and 95% interval, over its prior."""
    figure, axes = new_panels(
        len(panels), columns, lambda rows: 3.2 if rows == 1 else 0.6 + 1.6 * rows
    )
    for panel_axes, panel in zip(axes, panels, strict=True):
        _draw_panel(panel_axes, panel)
    _add_legend_and_title(figure, title)
    return figure


def groups_figure(
    labels: Sequence[object],
    spans: Array,
    seen: Array,
    title: str = "",
    best: Array | None = None,
    prior: Array | None = None,
    lowest: bool = False,
) -> Figure:
    """Draw each group's chance of success, beside its observed share.

    `spans` is (3, groups): the 2.5%, 50% and 97.5% points. `seen` are the observed shares, `best`
    the probability that each group is the highest (or the `lowest`), and `prior` their prior means.
    """
    order = np.argsort(-spans[1], kind="stable")[:MOST_GROUPS]
    if len(labels) > MOST_GROUPS:
        title = f"{title}: the top {MOST_GROUPS} of {len(labels):,}"
    widths = [1] if best is None else [3, 1]
    figure, axes = new_figure(
        1, len(widths), height=1.7 + 0.25 * len(order), sharey=True, width_ratios=widths
    )
    (low, middle, high), places = spans[:, order], np.arange(len(order))
    if np.any(high > low):
        axes[0].hlines(places, low, high, color=SKY, linewidth=5, label="95% interval")
    axes[0].plot(middle, places, "o", color=BLUE, label="estimate")
    axes[0].plot(seen[order], places, "|", color=INK, markersize=12, label="observed share")
    if prior is not None:
        axes[0].plot(prior[order], places, "x", color=GREY, label="prior mean")
    axes[0].set_yticks(places, [plain_label(labels[group], 24) for group in order])
    axes[0].set(xlabel="chance", ylim=(len(order) - 0.4, -0.6))
    axes[0].xaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    if best is not None:
        bars = axes[1].barh(places, best[order], height=0.6, color=ORANGE)
        axes[1].bar_label(bars, [_percent(share) for share in best[order]], padding=3, fontsize=9)
        axes[1].set(
            xlabel=f"chance of being {'lowest' if lowest else 'highest'}", xlim=(0, 1.6), xticks=[]
        )
        axes[1].spines["bottom"].set_visible(False)
    _add_legend_and_title(figure, title)
    return figure


def _draw_panel(axes: Axes, panel: Panel) -> None:
    """Draw one posterior, as its exact density if that is known and otherwise as a histogram."""
    draws = panel.draws
    first, low, middle, high, last = np.quantile(draws, [0.001, 0.025, 0.5, 0.975, 0.999])
    reach = 1.5 * (high - low) or abs(middle) or 1.0
    start, end = max(first, low - reach), min(last, high + reach)
    margin = 0.25 * (end - start) or reach
    x = np.linspace(start - margin, end + margin, 600)
    with np.errstate(all="ignore"):
        prior, posterior = (
            np.zeros(len(x)) if log is None else np.nan_to_num(np.exp(log(x)), posinf=0)
            for log in (panel.log_prior, panel.log_posterior)
        )
    if end == start:
        axes.axvline(middle, color=BLUE, label="estimate")
    else:
        if panel.log_posterior is None:
            edges = np.linspace(start, end, 41)
            density = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
            axes.stairs(density, edges, fill=True, color=SKY, label="posterior")
        else:
            axes.fill_between(x, posterior, where=posterior > 0, color=SKY, label="posterior")
        draw_interval(axes, low, middle, high, "median and 95% interval")
    top = axes.get_ylim()[1]
    if prior.any():
        axes.plot(x[prior > 0], prior[prior > 0], "--", color=GREY, label="prior")
    axes.set(xlabel=plain_label(panel.label), yticks=[])
    # A prior with a spike must not flatten the posterior.
    axes.set_ylim(0, min(axes.get_ylim()[1], TALLEST_PRIOR * top) if end > start else None)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)


def _add_legend_and_title(figure: Figure, title: str) -> None:
    add_legend(figure, 4, "lower")
    if title:
        figure.suptitle(plain_label(title, 80), fontsize=11)


def _percent(share: float) -> str:
    """Write a probability briefly, and never as certain or impossible."""
    return ">99%" if share > 0.995 else "<1%" if share < 0.005 else f"{share:.0%}"
