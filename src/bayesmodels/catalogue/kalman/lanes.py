"""The Kalman filter for many systems of one pattern, side by side in the lanes of vector registers.

The last axis of every array runs over the systems. The transition is applied in three ways:

- a row that copies a state, as most of a season's or an autoregression's do, only renames it;
- a pair of states that rotates stands still, and its loadings turn instead;
- the other rows, which are few, are multiplied out.

As in `filtering`, P is cov + wide' wide, so that a vague start is never subtracted from itself.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman.layout import Matrices
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import inlined, inner, kernel


class Pattern(NamedTuple):
    """What the systems share."""

    places: Matrices
    """Each cell's row in the table of numbers. Row zero holds zero."""
    moving: Array
    """The rows of the transition that are multiplied out."""
    source: Array
    """For each state, the one whose storage it takes over at a step."""
    turning: Array
    """The first state of each pair that rotates."""
    seen: Array
    """Whether a loading can be other than zero: (series, states)."""
    shocked: Array
    """The cells of the process covariance's lower half that can be other than zero: (cells, 2)."""


class Work(NamedTuple):
    """The filter's state."""

    table: Array
    cov: Array
    """Its lower half, by `packed`."""
    mean: Array
    """(vectors, states): a mean for each column of data, and then the rows of `wide`."""
    counts: Array
    """The number of columns, and of vectors in use. The lanes share these."""
    slot: Array
    """Where each state is stored, with a spare row. The lanes share this too."""
    loadings: Array
    noise: Array
    """The process covariance, at `shocked`."""
    reach: Array
    """cov h."""
    variance: Array
    """F is this, plus the square of `wide`."""
    wide: Array
    surprise: Array
    """(vectors,)."""
    half: Array
    """Room for the moving rows of T cov and of T mean."""
    spare: Array


def new_work(pattern: Pattern, numbers: int, columns: int, lanes: int) -> Work:
    (p, m), moving = pattern.seen.shape, len(pattern.moving)

    def rows(*shape: int) -> Array:
        """Starting on a cache line, so that no vector straddles two."""
        room = np.zeros((size := prod(shape) * lanes) + 8)
        start = -room.__array_interface__["data"][0] // 8 % 8
        return room[start : start + size].reshape(*shape, lanes)

    return Work(
        rows(numbers),
        rows(m * (m + 1) // 2),
        rows(columns + m, m),
        np.array([columns, columns]),
        np.zeros((2, m), np.int64),
        rows(p, m),
        rows(len(pattern.shocked)),
        rows(m),
        rows(),
        rows(),
        rows(columns + m),
        rows(moving, 2 * m + columns),
        rows(3),
    )


@kernel
def filter_all(
    pattern: Pattern,
    work: Work,
    learned: Array,
    data: Array,
    scales: Array,
    squares: Array,
    ahead: Array,
) -> None:
    """Filter each row of `learned`, which goes in the table after its zero. The rest is output.

    `scales` gets the sum of -log(2 pi F) / 2. `squares`, (systems, columns, columns), gets that of
    v v' / F, where the columns are y and then any regressors. `ahead`, (2, systems, last times,
    series), gets the mean and variance of each cell, given those before it.
    """
    p, columns, lanes = len(pattern.seen), work.counts[0], len(work.variance)
    surprise, first = work.surprise, len(data) - ahead.shape[2]
    summed, whole = np.empty((columns, columns, lanes)), np.empty(lanes)
    product, logs, unit = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for block in range(0, len(learned), lanes):
        used, cells = min(lanes, len(learned) - block), 0
        for entry in range(learned.shape[1]):
            for lane in range(lanes):
                work.table[1 + entry, lane] = learned[block + min(lane, used - 1), entry]
        begin(pattern, work)
        for a in range(columns):
            for b in range(columns):
                fill(summed[a, b], 0.0)
        fill(product, 1.0), fill(logs, 0.0), fill(unit, 1.0)
        for t in range(len(data)):
            for i in range(p):
                gap = np.isnan(data[t, i])
                if gap and t < first:
                    continue
                foresee(pattern, work, data[t], i)
                copy(whole, work.variance)
                _add(whole, work.wide, work.wide)
                for lane in range(used if t >= first else 0):
                    known = 0.0 if gap else data[t, i]
                    ahead[0, block + lane, t - first, i] = known - surprise[0, lane]
                    ahead[1, block + lane, t - first, i] = whole[lane]
                if gap:
                    continue
                if cells == 0:
                    copy(unit, whole)
                for lane in range(lanes):
                    product[lane] *= whole[lane] / unit[lane] if whole[lane] > 0 else np.nan
                cells += 1
                if cells % 6 == 0:  # logs are the dearest part of a small system
                    for lane in range(lanes):
                        logs[lane] += np.log(product[lane])
                        product[lane] = 1.0
                for a in range(columns):
                    for b in range(a + 1):
                        total, left, right = summed[a, b], surprise[a], surprise[b]
                        for lane in range(lanes):
                            total[lane] += left[lane] * right[lane] / whole[lane]
                learn(work)
            advance(pattern, work)
        for lane in range(used):
            logs[lane] += np.log(product[lane]) + cells * (np.log(unit[lane]) + LOG_2PI)
            scales[block + lane] = -logs[lane] / 2
            for a in range(columns):
                for b in range(columns):
                    squares[block + lane, a, b] = summed[max(a, b), min(a, b), lane]


@inner
def begin(pattern: Pattern, work: Work) -> None:
    """The first state, from the numbers in the table."""
    places, table, columns, m = pattern.places, work.table, work.counts[0], len(pattern.source)
    work.counts[1] = columns + m
    for cell in range(len(work.cov)):
        fill(work.cov[cell], 0.0)
    for i in range(m):
        work.slot[0, i] = i
        for vector in range(columns + m):
            place = places.start_root[i, vector - columns] if vector >= columns else 0
            copy(work.mean[vector, i], table[place if vector else places.start[i]])
        for series in range(len(places.offset)):
            copy(work.loadings[series, i], table[places.observation[series, i]])
    for cell in range(len(work.noise)):
        fill(work.noise[cell], 0.0)
        left, right = pattern.shocked[cell, 0], pattern.shocked[cell, 1]
        for k in range(m):
            a, b = places.process_root[left, k], places.process_root[right, k]
            _add(work.noise[cell], table[a], table[b])


@inner
def foresee(pattern: Pattern, work: Work, row: Array, series: int) -> None:
    """Set `reach`, `variance`, `wide` and `surprise` for a cell of a row. A gap counts as zero."""
    places, table, slot = pattern.places, work.table, work.slot[0]
    (p, m), reach, surprise = pattern.seen.shape, work.reach, work.surprise
    columns, vectors = work.counts[0], work.counts[1]
    fill(surprise[0], 0.0 if np.isnan(row[series]) else row[series])
    _add_multiple(surprise[0], -1.0, table[places.offset[series]])
    for k in range(len(places.coef)):
        _add_multiple(surprise[0], -row[p + k], table[places.coef[k]])
    for vector in range(1, vectors):
        fill(surprise[vector], row[p + vector - 1] if vector < columns else 0.0)
    for j in range(m):
        fill(reach[j], 0.0)
    for k in range(m):
        if pattern.seen[series, k]:
            loading = work.loadings[series, k]
            for j in range(m):
                cell = work.cov[packed(slot[j], slot[k])]
                if j == k or not pattern.seen[series, j]:
                    _add(reach[j], loading, cell)
                elif j < k:  # one reading of the cell serves both halves
                    _add_twice(reach[j], loading, reach[k], work.loadings[series, j], cell)
            for vector in range(vectors):
                _subtract(surprise[vector], loading, work.mean[vector, slot[k]])
    sd = table[places.noise_sd[series]]
    fill(work.variance, 0.0), fill(work.wide, 0.0)
    _add(work.variance, sd, sd)
    for k in range(m):
        if pattern.seen[series, k]:
            _add(work.variance, work.loadings[series, k], reach[k])
    if vectors > columns:
        _turn_towards(work, series)


@inner
def _turn_towards(work: Work, series: int) -> None:
    """Rotate the wide rows until only the last is seen. Its loading goes in `work.wide`."""
    last, seen, slot = work.counts[1] - 1, work.wide, work.slot[0]
    cosine, sine, size = work.spare[0], work.spare[1], work.spare[2]
    for row in range(last, work.counts[0] - 1, -1):
        fill(size, 0.0)
        for k in range(len(slot)):
            loading, value = work.loadings[series, k], work.mean[row, slot[k]]
            for lane in range(len(size)):
                size[lane] += abs(loading[lane] * value[lane])
        for lane in range(len(size)):
            own = -work.surprise[row, lane]
            own = own if abs(own) > 1e-13 * size[lane] else 0.0  # else nothing but rounding
            length = np.sqrt(seen[lane] ** 2 + own**2)
            cosine[lane] = seen[lane] / length if length else 1.0
            sine[lane] = -own / length if length else 0.0
            seen[lane] = own if row == last else length
        for k in range(len(slot) if row < last else 0):
            _turn(work.mean[last, k], work.mean[row, k], cosine, sine)


@inner
def learn(work: Work) -> None:
    """Update by the cell that was foreseen. If it sees a wide row, that is absorbed."""
    slot, reach, seen, row = work.slot[0], work.reach, work.wide, work.mean[work.counts[1] - 1]
    inverse, gain, rest, absorbing = work.spare[0], work.spare[1], work.spare[2], False
    for lane in range(len(gain)):
        inverse[lane] = 1 / (work.variance[lane] + seen[lane] ** 2)
        absorbing |= abs(seen[lane]) > 0
    for i in range(len(slot)):
        fill(gain, 0.0)
        _add(gain, reach[i], inverse)
        if absorbing:
            for lane in range(len(gain)):
                own = row[slot[i], lane] * inverse[lane]
                rest[lane] = own * work.variance[lane] - gain[lane] * seen[lane]
                gain[lane] += own * seen[lane]
            for j in range(i + 1):
                _add(work.cov[packed(slot[i], slot[j])], rest, row[slot[j]])
        for column in range(work.counts[0]):
            _add(work.mean[column, slot[i]], gain, work.surprise[column])
        for j in range(i + 1):
            _subtract(work.cov[packed(slot[i], slot[j])], gain, reach[j])
    work.counts[1] -= absorbing


@inner
def advance(pattern: Pattern, work: Work) -> None:
    """Move on a step."""
    transition, table, cov, half = pattern.places.transition, work.table, work.cov, work.half
    slot, old, moving, m = work.slot[0], work.slot[1], pattern.moving, len(transition)
    for i in range(m):
        old[i] = slot[i]
    for i in range(m):
        slot[i] = old[pattern.source[i]]
    for r in range(len(moving)):
        for j in range(m + work.counts[1]):
            fill(half[r, j], 0.0)
        for k in range(m):
            place = transition[moving[r], k]
            if place:
                for j in range(m):
                    _add(half[r, j], table[place], cov[packed(old[k], old[j])])
                for vector in range(work.counts[1]):
                    _add(half[r, m + vector], table[place], work.mean[vector, old[k]])
    for r in range(len(moving)):
        own = slot[moving[r]]
        for j in range(m):
            copy(cov[packed(own, slot[j])], half[r, pattern.source[j]])
        for vector in range(work.counts[1]):
            copy(work.mean[vector, own], half[r, m + vector])
        for s in range(r + 1):  # where both states move, that copy is not the answer
            both = cov[packed(own, slot[moving[s]])]
            fill(both, 0.0)
            for k in range(m):
                place = transition[moving[s], k]
                if place:
                    _add(both, table[place], half[r, k])
    for cell in range(len(work.noise)):
        i, j = pattern.shocked[cell, 0], pattern.shocked[cell, 1]
        _add_multiple(cov[packed(slot[i], slot[j])], 1.0, work.noise[cell])
    for i in range(m):
        place = pattern.places.drift[i]
        if place:
            _add_multiple(work.mean[0, slot[i]], 1.0, table[place])
    for i in pattern.turning:
        cosine, sine = table[transition[i, i]], table[transition[i, i + 1]]
        for series in range(len(work.loadings)):
            _turn(work.loadings[series, i], work.loadings[series, i + 1], cosine, sine)


@inlined
def _turn(a: Array, b: Array, cosine: Array, sine: Array) -> None:
    for lane in range(len(a)):
        c, s = cosine[lane], sine[lane]
        a[lane], b[lane] = c * a[lane] - s * b[lane], s * a[lane] + c * b[lane]


@inlined
def packed(i: int, j: int) -> int:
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
def _add(out: Array, a: Array, b: Array) -> None:
    for lane in range(len(out)):
        out[lane] += a[lane] * b[lane]


@inlined
def _add_twice(out: Array, a: Array, other: Array, b: Array, shared: Array) -> None:
    for lane in range(len(out)):
        value = shared[lane]
        out[lane] += a[lane] * value
        other[lane] += b[lane] * value


@inlined
def _subtract(out: Array, a: Array, b: Array) -> None:
    for lane in range(len(out)):
        out[lane] -= a[lane] * b[lane]


@inlined
def _add_multiple(out: Array, factor: float, source: Array) -> None:
    for lane in range(len(out)):
        out[lane] += factor * source[lane]
