"""Plots of time series and their hidden states."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.reports.canvas import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    add_legend,
    new_figure,
    plain,
    some_rows,
)

type Band = tuple[pd.DataFrame, pd.DataFrame]
"""Means and sds, time x column."""

MOST_SERIES = 3
MOST_STATES = 5


def series_figure(
    data: pd.DataFrame, fitted: Band, forecast: Band | None, mean: pd.DataFrame, sd: pd.DataFrame
) -> Figure:
    """Each series with its bands, above a panel for each state. Bands reach two sds."""
    columns, states = data.columns[:MOST_SERIES], mean.columns[:MOST_STATES]
    heights = [2.4] * len(columns) + [1.1] * len(states)
    figure, panels = new_figure(
        len(heights), height=0.6 + sum(heights), sharex=True, height_ratios=heights
    )
    labels = data.index if forecast is None else data.index.append(forecast[0].index)
    times = _times(labels)
    past, future = times[: len(data)], times[len(data) :]
    # Some times have no fitted value, since their regressors are not known.
    known = past if len(fitted[0]) == len(data) else past[data.index.isin(fitted[0].index)]
    rows = some_rows(len(data))
    for axes, name in zip(panels, columns, strict=False):
        _draw_band(axes, known, fitted[0][name], fitted[1][name], BLUE, "smoothed ± 2 sd")
        if forecast is not None:
            _draw_band(
                axes, future, forecast[0][name], forecast[1][name], ORANGE, "forecast ± 2 sd"
            )
        size = 3 if len(rows) < 300 else 1.5
        axes.plot(past[rows], data[name].iloc[rows], "o", color=INK, ms=size, mew=0, label="data")
        axes.set_ylabel(plain(name, 24))
    for axes, name in zip(panels[len(columns) :], states, strict=True):
        _draw_band(axes, past, mean[name], sd[name], GREEN, None)
        axes.set_ylabel(plain(name, 14))
    panels[-1].set_xlabel(plain(data.index.name or "time"))
    if times.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        axis = panels[-1].xaxis
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    add_legend(figure, 3)
    figure.align_ylabels()
    return figure


def _times(index: Any) -> Any:
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    return index.to_numpy() if index.dtype.kind in "iuf" else np.arange(len(index))


def _draw_band(axes: Any, times: Any, mean: Any, sd: Any, colour: str, label: str | None) -> None:
    axes.fill_between(times, mean - 2 * sd, mean + 2 * sd, color=colour, alpha=0.25, lw=0)
    axes.plot(times, mean, color=colour, linewidth=1.3, label=label)
    if len(times) == 1:  # a band needs two times
        axes.errorbar(times, mean, 2 * sd, fmt="o", color=colour, ms=3)
