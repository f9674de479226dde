"""Seasons of whole days that follow the local clock, in a series of hours or less.

The states move on evenly, and so keep the clock of the first row. After the clocks change, a row
sees the seasonal effect of some steps before or after its own. The filter's matrices are the same
at every time, so each shift gets a series of its own, which is a gap while another is in force.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.series.averaging import StateSpace
from bayesmodels.families.series.layout import MatrixCells, SystemLayout
from bayesmodels.problem import Predictive


@dataclass(frozen=True, eq=False)
class LocalClock:
    """The zoned times of a series, and the step between them."""

    times: pd.Index
    step: pd.Timedelta

    def lags(self, times: pd.Index) -> Array:
        """Return by how many steps the local clock at each time is behind that of the first row."""
        both = pd.DatetimeIndex(self.times[:1].append(times))
        offsets = both.tz_localize(None) - both.tz_convert(None)
        return np.asarray((offsets[0] - offsets[1:]) / self.step)


@dataclass(frozen=True, eq=False)
class LocalClockStateSpace(StateSpace):
    """A model whose `layout` and `data` have a series for each of the clock's `shifts`.

    `single` is the same model as the user stated it, with one series.
    """

    single: StateSpace
    clock: LocalClock
    shifts: Array

    @classmethod
    def spread(
        cls, single: StateSpace, clock: LocalClock, later: pd.Index | None = None
    ) -> "LocalClockStateSpace":
        """Give the model a series for each shift that occurs in the data or at the `later` times."""
        lags = clock.lags(clock.times if later is None else clock.times.append(later))
        shifts, y = np.unique(lags), single.data[:, :1]
        columns = np.where(lags[: len(y), None] == shifts, y, np.nan)
        data = np.ascontiguousarray(np.hstack([columns, single.data[:, 1:]]))
        return cls(_spread(single.layout, shifts), data, single, clock, shifts)

    def as_observed(self, values: Array, index: pd.Index) -> Array:
        """Pick at each time the series whose shift is in force: (..., times, 1)."""
        in_force = np.searchsorted(self.shifts, self.clock.lags(index))
        return values[..., np.arange(len(index)), in_force, None]

    def components(self, draws: Draws, smoothed: bool) -> tuple[Array, Array]:
        """Estimate each season under every shift, and report at each time the one in force."""
        names = list(self.layout.components)
        seasons = self.layout.local_seasons
        views = {f"{name} {lag}": seasons[name](lag) for name in seasons for lag in self.shifts}
        layout = replace(self.layout, components={**self.layout.components, **views})
        extra = slice(len(names), len(names) + len(views))
        mean, sd = StateSpace(layout, self.data).components(draws, smoothed)
        for moment in (mean, sd):
            by_shift = moment[:, extra].reshape(len(moment), len(seasons), -1).swapaxes(0, 1)
            in_force = self.as_observed(by_shift, self.clock.times)[..., 0].T
            moment[:, [names.index(name) for name in seasons]] = in_force
        return np.delete(mean, extra, axis=1), np.delete(sd, extra, axis=1)

    def forecast(
        self, draws: Draws, inputs: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        wider = self.spread(self.single, self.clock, index)
        return StateSpace.forecast(wider, draws, inputs, index, columns)


def _spread(layout: SystemLayout, shifts: Array) -> SystemLayout:
    """Return the layout with a row of loadings for each shift. The rows share one offset and noise."""
    row = layout.known.observation[0]
    views = layout.local_seasons.values()
    count = len(shifts)
    known = layout.known._replace(
        observation=np.array([row + sum(view(lag) - view(0) for view in views) for lag in shifts]),
        offset=np.repeat(layout.known.offset, count),
        noise_sd=np.zeros(count),
    )
    noise = [MatrixCells("noise_sd", i, "sigma_obs") for i in range(1, count)]
    return replace(layout, known=known, declared=[*layout.declared, *noise])
