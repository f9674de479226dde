"""Filtering one model at many values of its parameters: the inputs and outputs of `batched_filter`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.threads import in_threads
from bayesmodels.families.series.batched_filter import (
    LaneState,
    SystemPattern,
    filter_all,
    new_lane_state,
)
from bayesmodels.families.series.layout import Matrices, SystemLayout

THREAD_NANOSECONDS = 5e6
"""The least work that repays handing a task to a thread."""


MOST_LANES = 128
"""More systems side by side spread the cost of each loop, for as long as they fit in the cache."""
MANY_STATES = 45
"""With more states than this, only half as many lanes fit."""
LANE_MULTIPLE = 32
"""Lanes come in multiples of this, so that the vectorised loops leave no remainder."""
FEWEST_PADDED = 8
"""Fewer systems than this get one lane each, since padding would waste most of the work."""


class BatchFiltered(NamedTuple):
    """What the filter gives for each system, from its innovations v and their variances F.

    The columns are y, less the regression at the system's coefficients, and then any regressors
    that were filtered too.
    """

    log_scale: Array
    """The sum of -log(2 pi F) / 2, which is the log likelihood if every v is zero: (systems,)."""
    squares: Array
    """The sum of v v' / F over time: (systems, columns, columns)."""
    mean: Array
    """The forecast of each cell at the last times, from the cells before: (systems, times, series)."""
    variance: Array
    """The variance of each of those forecasts."""

    @property
    def log_likelihood(self) -> Array:
        return self.log_scale - self.squares[:, 0, 0] / 2


@dataclass(frozen=True, eq=False)
class BatchedSystem:
    """A model, prepared for the batched filter.

    That filter reads every entry of the matrices from a table with a column for each
    lane. Row 0 holds zero, the next rows the entries that vary between systems, and the
    rest the distinct constants.
    """

    layout: SystemLayout

    def run(self, draws: Draws, data: Array, last: int = 0, regress: bool = False) -> BatchFiltered:
        """Filter (times, series + regressors) data under each draw.

        It keeps the forecasts of the `last` times. With `regress` the regressors are filtered as
        further columns, which gives the normal equations of their coefficients.
        """
        learned = self.completed(self.layout.learned(draws))
        series = len(self.layout.known.offset)
        count = len(learned)
        columns = 1 + regress * len(self.layout.known.coef)
        lanes = self._lanes(count)
        task_size = lanes * int(1 + THREAD_NANOSECONDS / (lanes * self.step_cost * len(data)))

        def filter_task(start: int) -> tuple[Array, ...]:
            task_rows = learned[start : start + task_size]
            scales, squares = np.empty(len(task_rows)), np.empty((len(task_rows), columns, columns))
            ahead = np.empty((2, len(task_rows), last, series))
            filter_all(
                self.pattern,
                self.new_state(columns, lanes),
                task_rows,
                data,
                scales,
                squares,
                ahead,
            )
            return scales, squares, *ahead

        parts = in_threads(filter_task, range(0, count, task_size))
        return BatchFiltered._make(map(np.concatenate, zip(*parts, strict=True)))

    def _lanes(self, count: int) -> int:
        """Return how many of `count` systems to filter side by side."""
        if count < FEWEST_PADDED:
            return count
        most = MOST_LANES if len(self.pattern.source) <= MANY_STATES else MOST_LANES // 2
        return min(most, LANE_MULTIPLE * -(-count // LANE_MULTIPLE))

    def completed(self, learned: Array) -> Array:
        """Return the table's varying rows, (draws, entries), from the layout's learned entries.

        An autoregression's partial autocorrelations become its coefficients, and the root of its
        stationary covariance is appended.
        """
        entries, lags = learned.copy(), self.layout.lags
        if not lags:
            return entries
        places = self.pattern.places
        cells = places.transition[-lags, -lags:] - 1
        entries[:, cells], root = _autoregression(entries[:, cells])
        root *= entries[:, places.process_root[-lags, -lags] - 1, None, None]
        return np.ascontiguousarray(np.hstack([entries, root[:, np.tri(lags, dtype=bool)]]))

    def new_state(self, columns: int, lanes: int) -> LaneState:
        """Allocate the filter's state, with the constants already in its table."""
        constants = self._constants[0]
        state = new_lane_state(self.pattern, 1 + self._varying + len(constants), columns, lanes)
        state.table[1 + self._varying :] = constants[:, None]
        return state

    @cached_property
    def step_cost(self) -> float:
        """Roughly the nanoseconds that one time takes, for each system."""
        pattern, m = self.pattern, len(self.pattern.source)
        moved = np.count_nonzero(pattern.places.transition[pattern.moving])
        return 4 + 0.15 * m * (m * len(pattern.seen) / 2 + pattern.seen.sum() + 1.5 * moved)

    @cached_property
    def pattern(self) -> SystemPattern:
        """Where each entry is in the table, and which rows of the transition need multiplying."""
        layout, (constants, labels) = self.layout, self._constants
        flat = np.where(layout.constants == 0, 0, 1 + self._varying + labels)
        slots = layout.learned_places
        flat[slots] = 1 + np.arange(len(slots))
        parts = np.split(flat, np.cumsum([part.size for part in layout.known])[:-1])
        places = Matrices._make(
            a.reshape(known.shape) for a, known in zip(parts, layout.known, strict=True)
        )
        if lags := layout.lags:
            root_rows = np.arange(1 + len(slots), 1 + self._varying)
            places.start_root[-lags:, -lags:][np.tril_indices(lags)] = root_rows
        transition = places.transition
        rotating = np.array(layout.rotating, np.int64)
        source = np.full(len(transition), -1)
        source[rotating], source[rotating + 1] = rotating, rotating + 1
        # A row whose only entry is a constant one copies a state, and can take over its storage.
        for i, row in enumerate(transition):
            (cells,) = np.nonzero(row)
            if len(cells) == 1 and source[i] < 0 and cells[0] not in source:
                constant = row[cells[0]] - 1 - self._varying
                source[i] = cells[0] if constant >= 0 and constants[constant] == 1 else -1
        moving = np.flatnonzero(source < 0)
        source[moving] = np.setdiff1d(np.arange(len(source)), source)
        seen = places.observation != 0
        shocks = (places.process_root != 0).astype(float)
        seen[:, rotating] = seen[:, rotating + 1] = True
        shocked = np.ascontiguousarray(np.argwhere(np.tril(shocks @ shocks.T)))
        return SystemPattern(places, moving, source, rotating, seen, shocked)

    @cached_property
    def _constants(self) -> tuple[Array, Array]:
        """The distinct constants of the matrices, and which of them each entry is."""
        return np.unique(self.layout.constants, return_inverse=True)

    @property
    def _varying(self) -> int:
        """The number of the table's rows that differ between systems."""
        return len(self.layout.learned_places) + self.layout.lags * (self.layout.lags + 1) // 2


def _autoregression(partials: Array) -> tuple[Array, Array]:
    """Run the Durbin-Levinson recursion on (systems, order) partial autocorrelations.

    It returns the coefficients and, for innovations of unit variance, the Cholesky factor of the
    stationary covariance of `order` successive values: (systems, order, order).
    """
    count, order = partials.shape
    coefficients = 0 * partials
    root = np.zeros((count, order, order))
    sd = np.ones(count)
    for k in range(order):
        root[:, k] = np.einsum("cl,clj->cj", coefficients[:, :k], root[:, :k][:, ::-1])
        root[:, k, k] = sd
        coefficients[:, :k] -= partials[:, k, None] * coefficients[:, :k][:, ::-1]
        coefficients[:, k] = partials[:, k]
        sd = sd * np.sqrt((1 - partials[:, k]) * (1 + partials[:, k]))
    return coefficients, root / sd[:, None, None]
