"""The Kalman filter for many systems of one pattern, side by side in the lanes of vector registers.

For a cell y with loadings h, and a state N(a, P), the innovation v, its variance F and the gain K are

    v = y - h'a      F = h'Ph + noise      K = Ph / F      a += K v      P -= K K' F

There are m states and p series. Every array of numbers has a last axis over the lanes, one for each
system, which the shapes below leave out. The transition T is applied in three ways:

- a row that copies a state, as most of a season's or an autoregression's do, only renames it;
- a pair of states that rotates stands still, and its loadings turn instead;
- the other rows, which are few, are multiplied out.

P is held as cov + W'W. The diffuse rows W start as the root of the first state's covariance, and
each cell that sees them absorbs one. So a vague start is never subtracted from itself.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.series.layout import ROUNDING_SHARE, Matrices
from bayesmodels.numerics.compiled import inlined, inner, kernel

CELLS_TO_A_LOG = 6
"""Logs are the dearest part of a small system, so this many variances are multiplied before each.
They are relative to the first, and six can each differ from it by 1e50 without overflow."""


class SystemPattern(NamedTuple):
    """The structure that all the systems share. These arrays have no lanes."""

    places: Matrices
    """Each cell's row in the table of numbers. Row zero holds zero."""
    moving: Array
    """The rows of the transition that are multiplied out."""
    source: Array
    """For each state, the one whose storage it takes over at a step."""
    rotating: Array
    """The first state of each pair that rotates."""
    seen: Array
    """Whether a loading can be other than zero: (series, states)."""
    shocked: Array
    """The cells of the process covariance's lower half that can be other than zero: (cells, 2)."""


class LaneState(NamedTuple):
    """The filter's state and scratch space, for one block of systems."""

    table: Array
    """The numbers that `SystemPattern.places` points to: (numbers,)."""
    cov: Array
    """The lower half of P without its diffuse part, indexed by `packed`."""
    mean: Array
    """A mean for each column of data, and then the diffuse rows: (vectors, states)."""
    counts: Array
    """The number of columns, and of vectors in use. The lanes share these."""
    slot: Array
    """Where each state is stored, with a spare row. The lanes share this too."""
    loadings: Array
    """The observation matrix, as the rotations have turned it so far: (series, states)."""
    noise: Array
    """The process covariance, at `shocked`."""
    cov_h: Array
    """The product cov h for the present cell: (states,)."""
    variance: Array
    """F without its diffuse part, which is the square of `diffuse_loading`."""
    diffuse_loading: Array
    """The present cell's loading on the last diffuse row, the only one that it sees."""
    innovation: Array
    """The innovation of each column of data, and then minus the loading on each diffuse row."""
    half: Array
    """Room for the moving rows of T cov and of T mean."""
    spare: Array
    """Three scratch vectors."""


def new_lane_state(pattern: SystemPattern, numbers: int, columns: int, lanes: int) -> LaneState:
    """Allocate the state for a table of so many `numbers`, and so many `columns` of data."""
    (p, m), moving = pattern.seen.shape, len(pattern.moving)

    def aligned_zeros(*shape: int) -> Array:
        """Start the array on a 64-byte cache line, so that no vector straddles two."""
        buffer = np.zeros((size := prod(shape) * lanes) + 8)
        start = -buffer.__array_interface__["data"][0] // 8 % 8
        return buffer[start : start + size].reshape(*shape, lanes)

    return LaneState(
        aligned_zeros(numbers),
        aligned_zeros(m * (m + 1) // 2),
        aligned_zeros(columns + m, m),
        np.array([columns, columns]),
        np.zeros((2, m), np.int64),
        aligned_zeros(p, m),
        aligned_zeros(len(pattern.shocked)),
        aligned_zeros(m),
        aligned_zeros(),
        aligned_zeros(),
        aligned_zeros(columns + m),
        aligned_zeros(moving, 2 * m + columns),
        aligned_zeros(3),
    )


@kernel
def filter_all(
    pattern: SystemPattern,
    state: LaneState,
    learned: Array,
    data: Array,
    scales: Array,
    squares: Array,
    ahead: Array,
) -> None:
    """Filter the data under each row of `learned`, (systems, entries), the table's varying numbers.

    The last three arguments are outputs. `scales`, (systems,), gets the sum of -log(2 pi F) / 2.
    `squares`, (systems, columns, columns), gets that of v v' / F, where the columns are y and then
    any regressors. `ahead`, (2, systems, last times, series), gets the mean and variance of each
    cell, given those before it.
    """
    p = len(pattern.seen)
    columns = state.counts[0]
    lanes = len(state.variance)
    innovation = state.innovation
    first_kept = len(data) - ahead.shape[2]
    summed, total_variance = np.empty((columns, columns, lanes)), np.empty(lanes)
    product, logs, first_variance = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for block in range(0, len(learned), lanes):
        used, cells = min(lanes, len(learned) - block), 0
        for entry in range(learned.shape[1]):
            for lane in range(lanes):
                state.table[1 + entry, lane] = learned[block + min(lane, used - 1), entry]
        initialise(pattern, state)
        for a in range(columns):
            for b in range(columns):
                fill(summed[a, b], 0.0)
        fill(product, 1.0), fill(logs, 0.0), fill(first_variance, 1.0)
        for t in range(len(data)):
            for i in range(p):
                is_gap = np.isnan(data[t, i])
                if is_gap and t < first_kept:
                    continue
                predict_cell(pattern, state, data[t], i)
                copy(total_variance, state.variance)
                _add_product(total_variance, state.diffuse_loading, state.diffuse_loading)
                for lane in range(used if t >= first_kept else 0):
                    known = 0.0 if is_gap else data[t, i]
                    ahead[0, block + lane, t - first_kept, i] = known - innovation[0, lane]
                    ahead[1, block + lane, t - first_kept, i] = total_variance[lane]
                if is_gap:
                    continue
                if cells == 0:
                    copy(first_variance, total_variance)
                for lane in range(lanes):
                    product[lane] *= (
                        total_variance[lane] / first_variance[lane]
                        if total_variance[lane] > 0
                        else np.nan
                    )
                cells += 1
                if cells % CELLS_TO_A_LOG == 0:
                    for lane in range(lanes):
                        logs[lane] += np.log(product[lane])
                        product[lane] = 1.0
                for a in range(columns):
                    for b in range(a + 1):
                        total, left, right = summed[a, b], innovation[a], innovation[b]
                        for lane in range(lanes):
                            total[lane] += left[lane] * right[lane] / total_variance[lane]
                update(state)
            step_forward(pattern, state)
        for lane in range(used):
            logs[lane] += np.log(product[lane]) + cells * (np.log(first_variance[lane]) + LOG_2PI)
            scales[block + lane] = -logs[lane] / 2
            for a in range(columns):
                for b in range(columns):
                    squares[block + lane, a, b] = summed[max(a, b), min(a, b), lane]


@inner
def initialise(pattern: SystemPattern, state: LaneState) -> None:
    """Set the first state, the loadings and the process covariance from the numbers in the table."""
    places = pattern.places
    table = state.table
    columns = state.counts[0]
    m = len(pattern.source)
    state.counts[1] = columns + m
    for cell in range(len(state.cov)):
        fill(state.cov[cell], 0.0)
    for i in range(m):
        state.slot[0, i] = i
        for vector in range(columns + m):
            place = places.start_root[i, vector - columns] if vector >= columns else 0
            copy(state.mean[vector, i], table[place if vector else places.start[i]])
        for series in range(len(places.offset)):
            copy(state.loadings[series, i], table[places.observation[series, i]])
    for cell in range(len(state.noise)):
        fill(state.noise[cell], 0.0)
        left, right = pattern.shocked[cell, 0], pattern.shocked[cell, 1]
        for k in range(m):
            a, b = places.process_root[left, k], places.process_root[right, k]
            _add_product(state.noise[cell], table[a], table[b])


@inner
def predict_cell(pattern: SystemPattern, state: LaneState, row: Array, series: int) -> None:
    """Set `cov_h`, `variance`, `diffuse_loading` and `innovation` for a row's cell. A gap counts as zero."""
    places, table, slot = pattern.places, state.table, state.slot[0]
    (p, m), cov_h, innovation = pattern.seen.shape, state.cov_h, state.innovation
    columns, vectors = state.counts[0], state.counts[1]
    fill(innovation[0], 0.0 if np.isnan(row[series]) else row[series])
    _add_multiple(innovation[0], -1.0, table[places.offset[series]])
    for k in range(len(places.coef)):
        _add_multiple(innovation[0], -row[p + k], table[places.coef[k]])
    for vector in range(1, vectors):
        fill(innovation[vector], row[p + vector - 1] if vector < columns else 0.0)
    for j in range(m):
        fill(cov_h[j], 0.0)
    for k in range(m):
        if pattern.seen[series, k]:
            loading = state.loadings[series, k]
            for j in range(m):
                cell = state.cov[packed(slot[j], slot[k])]
                if j == k or not pattern.seen[series, j]:
                    _add_product(cov_h[j], loading, cell)
                elif j < k:  # one reading of the cell serves both halves
                    _add_two_products(cov_h[j], loading, cov_h[k], state.loadings[series, j], cell)
            for vector in range(vectors):
                _subtract_product(innovation[vector], loading, state.mean[vector, slot[k]])
    sd = table[places.noise_sd[series]]
    fill(state.variance, 0.0), fill(state.diffuse_loading, 0.0)
    _add_product(state.variance, sd, sd)
    for k in range(m):
        if pattern.seen[series, k]:
            _add_product(state.variance, state.loadings[series, k], cov_h[k])
    if vectors > columns:
        _rotate_diffuse(state, series)


@inner
def _rotate_diffuse(state: LaneState, series: int) -> None:
    """Apply Givens rotations to the diffuse rows, until the cell sees only the last of them."""
    last = state.counts[1] - 1
    last_loading = state.diffuse_loading
    slot = state.slot[0]
    cosine, sine, magnitude = state.spare[0], state.spare[1], state.spare[2]
    for row in range(last, state.counts[0] - 1, -1):
        fill(magnitude, 0.0)
        for k in range(len(slot)):
            loading, value = state.loadings[series, k], state.mean[row, slot[k]]
            for lane in range(len(magnitude)):
                magnitude[lane] += abs(loading[lane] * value[lane])
        for lane in range(len(magnitude)):
            row_loading = -state.innovation[row, lane]
            row_loading = (
                row_loading if abs(row_loading) > ROUNDING_SHARE * magnitude[lane] else 0.0
            )
            length = np.sqrt(last_loading[lane] ** 2 + row_loading**2)
            cosine[lane] = last_loading[lane] / length if length else 1.0
            sine[lane] = -row_loading / length if length else 0.0
            last_loading[lane] = row_loading if row == last else length
        for k in range(len(slot) if row < last else 0):
            _rotate(state.mean[last, k], state.mean[row, k], cosine, sine)


@inner
def update(state: LaneState) -> None:
    """Condition on the cell that `predict_cell` prepared. If it sees a diffuse row, that is absorbed.

    With w that row and s the loading on it, K = (cov h + s w) / F, and cov gains
    (w (F - s^2) - s cov h) w' / F - K (cov h)', in which the large terms have already cancelled.
    """
    slot = state.slot[0]
    cov_h = state.cov_h
    diffuse_loading = state.diffuse_loading
    row = state.mean[state.counts[1] - 1]
    inverse = state.spare[0]
    gain = state.spare[1]
    row_multiplier = state.spare[2]
    absorbing = False
    for lane in range(len(gain)):
        inverse[lane] = 1 / (state.variance[lane] + diffuse_loading[lane] ** 2)
        absorbing |= abs(diffuse_loading[lane]) > 0
    for i in range(len(slot)):
        fill(gain, 0.0)
        _add_product(gain, cov_h[i], inverse)
        if absorbing:
            for lane in range(len(gain)):
                scaled_row = row[slot[i], lane] * inverse[lane]
                row_multiplier[lane] = (
                    scaled_row * state.variance[lane] - gain[lane] * diffuse_loading[lane]
                )
                gain[lane] += scaled_row * diffuse_loading[lane]
            for j in range(i + 1):
                _add_product(state.cov[packed(slot[i], slot[j])], row_multiplier, row[slot[j]])
        for column in range(state.counts[0]):
            _add_product(state.mean[column, slot[i]], gain, state.innovation[column])
        for j in range(i + 1):
            _subtract_product(state.cov[packed(slot[i], slot[j])], gain, cov_h[j])
    state.counts[1] -= absorbing


@inner
def step_forward(pattern: SystemPattern, state: LaneState) -> None:
    """Move on a step: a = T a + drift, and P = T P T' + the process covariance."""
    transition, table, cov, half = pattern.places.transition, state.table, state.cov, state.half
    slot = state.slot[0]
    old_slot = state.slot[1]
    moving = pattern.moving
    m = len(transition)
    for i in range(m):
        old_slot[i] = slot[i]
    for i in range(m):
        slot[i] = old_slot[pattern.source[i]]
    for r in range(len(moving)):
        for j in range(m + state.counts[1]):
            fill(half[r, j], 0.0)
        for k in range(m):
            place = transition[moving[r], k]
            if place:
                for j in range(m):
                    _add_product(half[r, j], table[place], cov[packed(old_slot[k], old_slot[j])])
                for vector in range(state.counts[1]):
                    _add_product(half[r, m + vector], table[place], state.mean[vector, old_slot[k]])
    for r in range(len(moving)):
        target = slot[moving[r]]
        for j in range(m):
            copy(cov[packed(target, slot[j])], half[r, pattern.source[j]])
        for vector in range(state.counts[1]):
            copy(state.mean[vector, target], half[r, m + vector])
        for s in range(r + 1):  # where both states move, that copy is not the answer
            both = cov[packed(target, slot[moving[s]])]
            fill(both, 0.0)
            for k in range(m):
                place = transition[moving[s], k]
                if place:
                    _add_product(both, table[place], half[r, k])
    for cell in range(len(state.noise)):
        i, j = pattern.shocked[cell, 0], pattern.shocked[cell, 1]
        _add_multiple(cov[packed(slot[i], slot[j])], 1.0, state.noise[cell])
    for i in range(m):
        place = pattern.places.drift[i]
        if place:
            _add_multiple(state.mean[0, slot[i]], 1.0, table[place])
    for i in pattern.rotating:
        cosine, sine = table[transition[i, i]], table[transition[i, i + 1]]
        for series in range(len(state.loadings)):
            _rotate(state.loadings[series, i], state.loadings[series, i + 1], cosine, sine)


@inlined
def _rotate(a: Array, b: Array, cosine: Array, sine: Array) -> None:
    """Rotate the pair (a, b) in place."""
    for lane in range(len(a)):
        c, s = cosine[lane], sine[lane]
        a[lane], b[lane] = c * a[lane] - s * b[lane], s * a[lane] + c * b[lane]


@inlined
def packed(i: int, j: int) -> int:
    """Return where entry (i, j) of a symmetric matrix is, with its lower half stored row by row."""
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)


@inlined
def fill(out: Array, value: float) -> None:
    for lane in range(len(out)):
        out[lane] = value


@inlined
def copy(out: Array, source: Array) -> None:
    for lane in range(len(out)):
        out[lane] = source[lane]


@inlined
def _add_product(out: Array, a: Array, b: Array) -> None:
    """Add a * b to `out`."""
    for lane in range(len(out)):
        out[lane] += a[lane] * b[lane]


@inlined
def _add_two_products(out: Array, a: Array, other: Array, b: Array, shared: Array) -> None:
    """Add a * shared to `out` and b * shared to `other`, reading `shared` once."""
    for lane in range(len(out)):
        value = shared[lane]
        out[lane] += a[lane] * value
        other[lane] += b[lane] * value


@inlined
def _subtract_product(out: Array, a: Array, b: Array) -> None:
    """Subtract a * b from `out`."""
    for lane in range(len(out)):
        out[lane] -= a[lane] * b[lane]


@inlined
def _add_multiple(out: Array, factor: float, source: Array) -> None:
    for lane in range(len(out)):
        out[lane] += factor * source[lane]
