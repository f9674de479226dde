"""Seasons of whole days that follow the local clock, in a series of hours or less.

The states move on evenly, and so keep the clock of the first row. After the clocks change, a row
sees the seasonal effect of some steps before or after its own. The filter's matrices are the same
at every time, so each shift gets a series of its own, which is a gap while another is in force.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman.averaging import Passes
from bayesmodels.catalogue.kalman.layout import Layout
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive


@dataclass(frozen=True, eq=False)
class Clock:
    """The times of a series, and the place of the seasonal effects among its states."""

    times: pd.Index
    step: pd.Timedelta
    first_state: int
    seasonal: int

    def lags(self, times: pd.Index) -> Array:
        """By how many steps the local clock is behind that of the first row."""
        both = pd.DatetimeIndex(self.times[:1].append(times))
        offsets = both.tz_localize(None) - both.tz_convert(None)
        return np.asarray((offsets[0] - offsets[1:]) / self.step) % self.seasonal

    def view(self, lag: float, states: int) -> Array:
        """The effect `lag` steps back, between two if need be. The one ahead completes the cycle."""
        effects = np.vstack([np.eye(self.seasonal - 1), -np.ones(self.seasonal - 1)])
        whole, share = int(lag), lag % 1
        own = (1 - share) * effects[whole] + share * effects[(whole + 1) % self.seasonal]
        return np.pad(own, (self.first_state, states - self.first_state - len(own)))


@dataclass(frozen=True, eq=False)
class LocalPasses(Passes):
    """`layout` and `data` have a series for each shift. Every answer is for the one series."""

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
        return cls(_spread(single.layout, clock, shifts), data, single, clock, shifts)

    def components(self, draws: Draws, smooth: bool, uncentre: bool) -> tuple[Array, Array]:
        names, states = list(self.layout.components), int(self.layout.sizes[0])
        seasons = {str(lag): self.clock.view(lag, states) for lag in self.shifts}
        layout = replace(self.layout, components={**self.layout.components, **seasons})
        extra = slice(len(names), len(names) + len(seasons))
        mean, sd = Passes(layout, self.data).components(draws, smooth, uncentre)
        for each in (mean, sd):
            each[:, names.index("seasonal")] = _pick(each[:, extra], self._in_force)
        return np.delete(mean, extra, axis=1), np.delete(sd, extra, axis=1)

    def forecast(
        self, draws: Draws, inputs: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        wider = self.spread(self.single, self.clock, index)
        which = np.searchsorted(wider.shifts, self.clock.lags(index))
        return wider._as_one(wider._plain.forecast(draws, inputs, index, columns), which)

    def repeated(
        self, draws: Draws, times: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        every = self._plain.repeated(draws, times, index, columns)
        return self._as_one(every, self._in_force[times])

    def replicate(self, draws: Draws, times: Array, rng: np.random.Generator, count: int) -> Array:
        every = self._plain.replicate(draws, times, rng, count)
        return _pick(every, self._in_force[times])[..., None]

    @cached_property
    def _plain(self) -> Passes:
        return Passes(self.layout, self.data)

    @cached_property
    def _in_force(self) -> Array:
        return np.searchsorted(self.shifts, self.clock.lags(self.clock.times))

    def _as_one(self, every: Predictive, which: Array) -> Predictive:
        if self.series == 1:
            return every

        def marginals(rows: slice) -> Mixture:
            found = every.marginals(rows)
            assert isinstance(found, Mixture)
            cells = self.series * np.arange(len(which[rows])) + which[rows]
            return Mixture("norm", tuple(np.asarray(each)[:, cells] for each in found.arguments))

        def simulate(rng: np.random.Generator) -> Array:
            return _pick(every.simulate(rng), which)

        return replace(every, marginals=marginals, simulate=simulate, vector=False)


def _spread(layout: Layout, clock: Clock, shifts: Array) -> Layout:
    row, count = layout.known["observation"][0], len(shifts)
    others = row - clock.view(0, len(row))
    known = {name: np.repeat(layout.known[name], count) for name in ("offset", "noise_sd")}
    known["observation"] = np.array([others + clock.view(lag, len(row)) for lag in shifts])
    (noise,) = (each for each in layout.entries if each.part == "noise_sd")
    entries = [*layout.entries, *(replace(noise, cells=i) for i in range(1, count))]
    return replace(layout, known={**layout.known, **known}, entries=entries)


def _pick(values: Array, which: Array) -> Array:
    """Of (..., times, series), each time's own."""
    return values[..., np.arange(len(which)), which]
