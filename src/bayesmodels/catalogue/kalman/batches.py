"""A layout at many values of its unknowns at once: what `lanes` takes, and what it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman.lanes import Pattern, Work, filter_all, new_work
from bayesmodels.catalogue.kalman.layout import Layout, Matrices
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.threads import in_threads

THREAD_NANOSECONDS = 5e6
"""The work that is worth a task of its own."""


class Passed(NamedTuple):
    """For each system. With columns for the regressors, y is less the regression already."""

    log_scale: Array
    """The log likelihood, were all the innovations zero."""
    squares: Array
    """The sum of v v' / F over time: (systems, columns, columns)."""
    mean: Array
    """Of each cell at the last times, given those before it: (systems, times, series)."""
    variance: Array

    @property
    def log_likelihood(self) -> Array:
        return self.log_scale - self.squares[:, 0, 0] / 2


@dataclass(frozen=True, eq=False)
class Batch:
    layout: Layout

    def run(self, draws: Draws, data: Array, last: int = 0, regress: bool = False) -> Passed:
        """Keep the forecasts of the `last` times. To `regress` is to filter the regressors too."""
        learned, series = self.completed(self.layout.learned(draws)), len(self.layout.known.offset)
        count, columns = len(learned), 1 + regress * len(self.layout.known.coef)
        # More lanes spread the cost of each loop, for as long as they fit in the cache.
        lanes = min(128 if len(self.pattern.source) <= 45 else 64, 32 * -(-count // 32))
        lanes = count if count < 8 else lanes
        size = lanes * int(1 + THREAD_NANOSECONDS / (lanes * self.step_cost * len(data)))

        def work(start: int) -> tuple[Array, ...]:
            own = learned[start : start + size]
            scales, squares = np.empty(len(own)), np.empty((len(own), columns, columns))
            ahead = np.empty((2, len(own), last, series))
            filter_all(self.pattern, self.work(columns, lanes), own, data, scales, squares, ahead)
            return scales, squares, *ahead

        parts = in_threads(work, range(0, count, size))
        return Passed._make(map(np.concatenate, zip(*parts, strict=True)))

    def completed(self, learned: Array) -> Array:
        """The rows of the table that differ between systems, from the layout's: (draws, entries)."""
        found, lags = learned.copy(), self.layout.lags
        if not lags:
            return found
        places = self.pattern.places
        cells = places.transition[-lags, -lags:] - 1
        found[:, cells], root = _autoregression(found[:, cells])
        root *= found[:, places.process_root[-lags, -lags] - 1, None, None]
        return np.ascontiguousarray(np.hstack([found, root[:, np.tri(lags, dtype=bool)]]))

    def work(self, columns: int, lanes: int) -> Work:
        """With the constants at the end of its table."""
        constants = self._constants[0]
        work = new_work(self.pattern, 1 + self._varying + len(constants), columns, lanes)
        work.table[1 + self._varying :] = constants[:, None]
        return work

    @cached_property
    def step_cost(self) -> float:
        """Roughly the nanoseconds that a time takes, for each system."""
        pattern, m = self.pattern, len(self.pattern.source)
        moved = np.count_nonzero(pattern.places.transition[pattern.moving])
        return 4 + 0.15 * m * (m * len(pattern.seen) / 2 + pattern.seen.sum() + 1.5 * moved)

    @cached_property
    def pattern(self) -> Pattern:
        layout, (constants, labels) = self.layout, self._constants
        flat = np.where(layout.constants == 0, 0, 1 + self._varying + labels)
        slots = layout.sizes[4:]
        flat[slots] = 1 + np.arange(len(slots))
        parts = np.split(flat, np.cumsum([part.size for part in layout.known])[:-1])
        places = Matrices._make(
            a.reshape(b.shape) for a, b in zip(parts, layout.known, strict=True)
        )
        if lags := layout.lags:
            own = np.arange(1 + len(slots), 1 + self._varying)
            places.start_root[-lags:, -lags:][np.tril_indices(lags)] = own
        transition, turning = places.transition, np.array(layout.turning, np.int64)
        source = np.full(len(transition), -1)
        source[turning], source[turning + 1] = turning, turning + 1
        for i, row in enumerate(transition):
            (cells,) = np.nonzero(row)
            if len(cells) == 1 and source[i] < 0 and cells[0] not in source:
                constant = row[cells[0]] - 1 - self._varying
                source[i] = cells[0] if constant >= 0 and constants[constant] == 1 else -1
        moving = np.flatnonzero(source < 0)
        source[moving] = np.setdiff1d(np.arange(len(source)), source)
        seen, shocks = places.observation != 0, (places.process_root != 0).astype(float)
        seen[:, turning] = seen[:, turning + 1] = True
        shocked = np.ascontiguousarray(np.argwhere(np.tril(shocks @ shocks.T)))
        return Pattern(places, moving, source, turning, seen, shocked)

    @cached_property
    def _constants(self) -> tuple[Array, Array]:
        return np.unique(self.layout.constants, return_inverse=True)

    @property
    def _varying(self) -> int:
        return len(self.layout.sizes[4:]) + self.layout.lags * (self.layout.lags + 1) // 2


def _autoregression(partials: Array) -> tuple[Array, Array]:
    """As `matrices.autoregression`, for rows of partial autocorrelations."""
    count, order = partials.shape
    coefficients, root, sd = 0 * partials, np.zeros((count, order, order)), np.ones(count)
    for k in range(order):
        root[:, k] = np.einsum("cl,clj->cj", coefficients[:, :k], root[:, :k][:, ::-1])
        root[:, k, k] = sd
        coefficients[:, :k] -= partials[:, k, None] * coefficients[:, :k][:, ::-1]
        coefficients[:, k] = partials[:, k]
        sd = sd * np.sqrt((1 - partials[:, k]) * (1 + partials[:, k]))
    return coefficients, root / sd[:, None, None]
