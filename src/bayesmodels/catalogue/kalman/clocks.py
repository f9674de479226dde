"""Seasons of whole days that follow the local clock, in a series of hours or less.

The states move on evenly, and so keep the clock of the first row. After the clocks change, a row
sees the seasonal effect of some steps before or after its own. The filter's matrices are the same
at every time, so each shift gets a series of its own, which is a gap while another is in force.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman.averaging import Passes
from bayesmodels.catalogue.kalman.layout import Entries, Layout
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.problem import Predictive


@dataclass(frozen=True, eq=False)
class Clock:
    """The times of a series."""

    times: pd.Index
    step: pd.Timedelta

    def lags(self, times: pd.Index) -> Array:
        """By how many steps the local clock is behind that of the first row."""
        both = pd.DatetimeIndex(self.times[:1].append(times))
        offsets = both.tz_localize(None) - both.tz_convert(None)
        return np.asarray((offsets[0] - offsets[1:]) / self.step)


@dataclass(frozen=True, eq=False)
class LocalPasses(Passes):
    """`layout` and `data` have a series for each shift."""

    single: Passes
    clock: Clock
    shifts: Array

    @classmethod
    def spread(cls, single: Passes, clock: Clock, later: pd.Index | None = None) -> "LocalPasses":
        """With a series for each shift in the data, or at the `later` times."""
        lags = clock.lags(clock.times if later is None else clock.times.append(later))
        shifts, y = np.unique(lags), single.data[:, :1]
        columns = np.where(lags[: len(y), None] == shifts, y, np.nan)
        data = np.ascontiguousarray(np.hstack([columns, single.data[:, 1:]]))
        return cls(_spread(single.layout, shifts), data, single, clock, shifts)

    def as_observed(self, values: Array, index: pd.Index) -> Array:
        """Each time's own series."""
        in_force = np.searchsorted(self.shifts, self.clock.lags(index))
        return values[..., np.arange(len(index)), in_force, None]

    def components(self, draws: Draws, smoothed: bool) -> tuple[Array, Array]:
        names, seasons = list(self.layout.components), self.layout.local_seasons
        views = {f"{name} {lag}": seasons[name](lag) for name in seasons for lag in self.shifts}
        layout = replace(self.layout, components={**self.layout.components, **views})
        extra = slice(len(names), len(names) + len(views))
        mean, sd = Passes(layout, self.data).components(draws, smoothed)
        for each in (mean, sd):
            by_shift = each[:, extra].reshape(len(each), len(seasons), -1).swapaxes(0, 1)
            own = self.as_observed(by_shift, self.clock.times)[..., 0].T
            each[:, [names.index(name) for name in seasons]] = own
        return np.delete(mean, extra, axis=1), np.delete(sd, extra, axis=1)

    def forecast(
        self, draws: Draws, inputs: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        wider = self.spread(self.single, self.clock, index)
        return Passes.forecast(wider, draws, inputs, index, columns)


def _spread(layout: Layout, shifts: Array) -> Layout:
    row, views, count = layout.known.observation[0], layout.local_seasons.values(), len(shifts)
    known = layout.known._replace(
        observation=np.array([row + sum(view(lag) - view(0) for view in views) for lag in shifts]),
        offset=np.repeat(layout.known.offset, count),
        noise_sd=np.zeros(count),
    )
    noise = [Entries("noise_sd", i, "sigma_obs") for i in range(1, count)]
    return replace(layout, known=known, declared=[*layout.declared, *noise])
