"""Survival curves."""

from collections.abc import Mapping
from typing import NamedTuple

from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import COLOURS, add_legend, new_figure, plain_label


class Curve(NamedTuple):
    """One group's fitted curve, and its Kaplan-Meier estimate."""

    band: Array
    """The low, middle and high values at the figure's times. Shape (3, times)."""
    step_times: Array
    steps: Array
    """The estimate from each of `step_times` until the next."""


def survival_figure(
    times: Array, curves: Mapping[str, Curve], time_name: str, title: str
) -> Figure:
    """Draw each labelled curve with its band, over its steps. `title` is that of the legend."""
    figure, (axes,) = new_figure(height=4.0)
    for place, (label, curve) in enumerate(curves.items()):
        colour, dashes = COLOURS[place % len(COLOURS)], ("-", "--")[place // len(COLOURS)]
        low, middle, high = curve.band
        axes.fill_between(times, low, high, color=colour, alpha=0.18, lw=0)
        axes.step(curve.step_times, curve.steps, where="post", color=colour, linewidth=0.9)
        axes.plot(times, middle, dashes, color=colour, linewidth=2, label=plain_label(label))
    axes.set(ylim=(0, 1.02), xlim=(times[0], times[-1]), ylabel="share without the event")
    axes.set_xlabel(plain_label(time_name))
    axes.set_title(
        "Fitted curves with 95% bands, over the Kaplan-Meier steps", fontsize=9, loc="left"
    )
    if len(curves) > 1:
        add_legend(figure, min(len(curves), 4), title=plain_label(title))
    return figure
