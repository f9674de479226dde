"""Plots of time series and their hidden states."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    add_legend,
    new_figure,
    new_panels,
    plain_label,
    say_omitted,
    some_rows,
)

type Band = tuple[pd.DataFrame, ...]
"""The middle, and the lower and upper ends: each time x column."""

MOST_SERIES = 3
"""The observed columns that get a tall panel each."""
RECENT_HORIZONS = 4
"""Beside a forecast, so many times its length of the past is drawn."""
FEWEST_RECENT = 36
MOST_TIMES = 250
"""More times than this run together into a block, beside which a forecast is lost."""
RECENT_TIMES = 120
"""What such a series shows, at least: ten years of months, or five days of hours."""
MOST_STATES = 8
"""The components that get a short panel each. With the series, they fill a long page."""


def series_figure(
    data: pd.DataFrame,
    fitted: Band,
    forecast: Band | None,
    components: Band,
    log: bool = False,
    breaks: pd.DataFrame | None = None,
) -> Figure:
    """Draw each series with its 95% bands, above a panel for each component and one for any breaks.

    With `log`, the components are those of the series' logarithm. `breaks` has the probability of
    each kind of break at each time. Beside a forecast, a long series shows only its recent past.
    """
    total = len(data)
    if forecast is not None and total > MOST_TIMES:
        data = data.iloc[-max(RECENT_HORIZONS * len(forecast[0]), RECENT_TIMES) :]
        fitted, components = (
            tuple(table[table.index.isin(data.index)] for table in band)
            for band in (fitted, components)
        )
        breaks = None if breaks is None else breaks.iloc[-len(data) :]
    columns, states = data.columns[:MOST_SERIES], components[0].columns[:MOST_STATES]
    heights = [2.4] * len(columns) + [1.1] * (len(states) + (breaks is not None))
    figure, panels = new_figure(
        len(heights), height=0.6 + sum(heights), sharex=True, height_ratios=heights
    )
    labels = data.index if forecast is None else data.index.append(forecast[0].index)
    times = plotted_times(labels)
    past, future = times[: len(data)], times[len(data) :]
    # Some times have no fitted value, since their regressors are not known.
    known = past if len(fitted[0]) == len(data) else past[data.index.isin(fitted[0].index)]
    rows = some_rows(len(data))
    for axes, name in zip(panels, columns, strict=False):
        _draw_band(axes, known, fitted, name, BLUE, "smoothed, with 95%")
        if forecast is not None:
            _draw_band(axes, future, forecast, name, ORANGE, "forecast, with 95%")
        size = 3 if len(rows) < 300 else 1.5
        axes.plot(past[rows], data[name].iloc[rows], "o", color=INK, ms=size, mew=0, label="data")
        axes.set_ylabel(plain_label(name))
    for axes, name in zip(panels[len(columns) :], states, strict=False):
        _draw_band(axes, past, components, name, GREEN, None)
        axes.set_ylabel(f"{plain_label(name, 16)}\n(of the log)" if log else plain_label(name, 16))
    if breaks is not None:
        for (name, probabilities), colour in zip(breaks.items(), (GREEN, INK), strict=True):
            panels[-1].vlines(past, 0, probabilities, colour, label=str(name).replace("_", " "))
        panels[-1].set(ylim=(0, 1), ylabel="chance of\na break")
        panels[-1].legend(frameon=False, fontsize="small", loc="upper right")
    label_time_axis(panels[-1], times, data.index.name or "time")
    add_legend(figure, 3)
    totals = len(data.columns), len(components[0].columns)
    say_omitted(
        figure,
        series=(len(columns), totals[0]),
        states=(len(states), totals[1]),
        times=(len(data), total),
    )
    figure.align_ylabels()
    return figure


def label_time_axis(axes: Axes, times: Array, name: object, most_ticks: int | None = None) -> None:
    """Name the horizontal axis and, if it has dates, write them without repeating the year."""
    axes.set_xlabel(plain_label(name))
    if times.dtype.kind == "M":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        if most_ticks:
            axes.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=most_ticks))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


def plotted_times(index: pd.Index) -> Array:
    """Return the labels as dates or numbers that Matplotlib can place or, if they are neither, positions."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    return index.to_numpy() if index.dtype.kind in "iuf" else np.arange(len(index))


def _draw_band(
    axes: Axes, times: Array, band: Band, name: str, colour: str, label: str | None
) -> None:
    """Draw one column's middle line inside its band."""
    middle, lower, upper = (table[name].to_numpy() for table in band)
    axes.fill_between(times, lower, upper, color=colour, alpha=0.25, lw=0)
    axes.plot(times, middle, color=colour, linewidth=1.3, label=label)
    if len(times) == 1:  # a band needs two times
        axes.vlines(times, lower, upper, colour)
        axes.plot(times, middle, "o", color=colour, ms=3)


def forecasts_figure(panels: Mapping[Hashable, tuple[pd.DataFrame, Band]], total: int) -> Figure:
    """Draw the recent past and the forecast of some of a `total` number of series, a panel for each."""
    figure, axes_of = new_panels(len(panels), min(len(panels), 2), lambda rows: 0.7 + 1.7 * rows)
    for axes, (name, (data, forecast)) in zip(axes_of, panels.items(), strict=True):
        recent = data.iloc[-max(RECENT_HORIZONS * len(forecast[0]), FEWEST_RECENT) :]
        times = plotted_times(recent.index.append(forecast[0].index))
        axes.plot(times[: len(recent)], recent, ".-", color=INK, ms=3, lw=0.7, label="data")
        _draw_band(
            axes, times[len(recent) :], forecast, data.columns[0], ORANGE, "forecast, with 95%"
        )
        axes.set_title(plain_label(name, 36), loc="left")
        label_time_axis(axes, times, "", most_ticks=5)
    add_legend(figure, 2)
    say_omitted(figure, series=(len(panels), total))
    return figure


def impact_figure(data: pd.DataFrame, counterfactual: Band, sums: Array) -> Figure:
    """Draw a series over the forecast of its last times, and the (3, times) band of summed differences."""
    figure, (upper, lower) = new_figure(2, height=4.8, sharex=True, height_ratios=[2, 1])
    later, name = len(counterfactual[0]), data.columns[0]
    recent = data.iloc[-later - int(np.clip(RECENT_HORIZONS * later, FEWEST_RECENT, MOST_TIMES)) :]
    times = plotted_times(recent.index)
    upper.plot(times, recent, ".-", color=INK, ms=3, lw=0.7, label="data")
    _draw_band(upper, times[-later:], counterfactual, name, ORANGE, "expected without it, with 95%")
    summed = tuple(pd.DataFrame({name: row}) for row in sums)
    _draw_band(lower, times[-later:], summed, name, BLUE, None)
    lower.axhline(0, color=INK, lw=0.7)
    for axes, label in ((upper, plain_label(name, 24)), (lower, "cumulative effect")):
        axes.axvline(times[-later], color=INK, lw=0.7, linestyle="--")
        axes.set_ylabel(label)
    label_time_axis(lower, times, data.index.name or "time")
    add_legend(figure, 2)
    figure.align_ylabels()
    return figure
