"""Compiled moves between models. The current model is held as a QR factor, which they update."""

from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.linear.selection import weighing
from bayesmodels.catalogue.linear.selection.submodels import ALIASED
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, dot, inlined, inner, kernel

_log_factor = inlined(weighing.log_factor)


class Given(NamedTuple):
    columns: Array
    """A row for each column, and a last one for the response."""
    starts: Array
    """Where each term's columns start, and where the last one's end."""
    needs: Array
    needed_by: Array
    related: Array
    """Whether a term needs or is needed by any."""
    free: Array
    partners: Array
    """For each free term, some that could stand in for it."""
    log_weights: Array
    rows: float
    rate: float
    floor: float


class State(NamedTuple):
    model: Array
    basis: Array
    """Orthonormal rows."""
    factor: Array
    """Row j has pivot j's coordinates in the basis."""
    scores: Array
    residual: Array
    pivots: Array
    aliased: Array
    """The columns of the model that add nothing to the pivots."""
    counts: Array
    """Of pivots, and of aliased columns."""
    flips: Array


def new_state(given: Given, model: Array) -> State:
    (columns, rows), terms = given.columns.shape, len(model)
    basis, factor = np.zeros((rows + 1, rows)), np.zeros((rows + 1, rows + 1))
    pivots, aliased, counts, flips = (
        np.zeros(n, np.int64) for n in (rows + 1, columns, 2, terms + 2)
    )
    return State(
        model.copy(),
        basis,
        factor,
        np.zeros(rows + 1),
        np.zeros(rows),
        pivots,
        aliased,
        counts,
        flips,
    )


@inner
def _add(given: Given, state: State, column: int) -> None:
    rank = state.counts[0]
    new, own = state.basis[rank], state.factor[rank]
    for i in range(len(new)):
        new[i] = given.columns[column, i]
    for i in range(rank + 1):
        own[i] = 0.0
    squares = dot(new, new)
    for _ in range(2):
        before = squares
        for i in range(rank):
            along = dot(state.basis[i], new)
            own[i] += along
            add_multiple(new, -along, state.basis[i])
        squares = dot(new, new)
        if squares > 1e-3 * before:  # otherwise rounding matters, and a second pass removes it
            break
    if squares <= ALIASED**2 or rank == len(new):
        state.aliased[state.counts[1]] = column
        state.counts[1] += 1
        return
    own[rank] = length = np.sqrt(squares)
    for i in range(len(new)):
        new[i] /= length
    state.scores[rank], state.pivots[rank] = dot(new, state.residual), column
    add_multiple(state.residual, -state.scores[rank], new)
    state.counts[0] += 1


@inner
def _drop(given: Given, state: State, column: int) -> None:
    rank, count = state.counts[0] - 1, state.counts[1]
    for i in range(count):
        if state.aliased[i] == column:
            state.aliased[i], state.counts[1] = state.aliased[count - 1], count - 1
            return
    place, factor, basis, scores = rank, state.factor, state.basis, state.scores
    while state.pivots[place] != column:
        place -= 1
    for j in range(place, rank):  # rotate what only this column spans into the last row
        length = np.sqrt(factor[j + 1, j] ** 2 + factor[j + 1, j + 1] ** 2)
        c, s = factor[j + 1, j] / length, factor[j + 1, j + 1] / length
        for i in range(j + 1, rank + 1):
            a, b = factor[i, j], factor[i, j + 1]
            factor[i, j], factor[i, j + 1] = c * a + s * b, c * b - s * a
        upper, lower = basis[j], basis[j + 1]
        for i in range(len(upper)):
            upper[i], lower[i] = c * upper[i] + s * lower[i], c * lower[i] - s * upper[i]
        scores[j], scores[j + 1] = (
            c * scores[j] + s * scores[j + 1],
            c * scores[j + 1] - s * scores[j],
        )
        for i in range(j + 1):
            factor[j, i] = factor[j + 1, i]
        state.pivots[j] = state.pivots[j + 1]
    add_multiple(state.residual, scores[rank], basis[rank])
    state.counts[0], state.counts[1] = rank, 0
    for i in range(count):  # one of them may now add something
        _add(given, state, state.aliased[i])


@inner
def _flip(given: Given, state: State, term: int) -> None:
    state.model[term] = not state.model[term]
    for column in range(given.starts[term], given.starts[term + 1]):
        if state.model[term]:
            _add(given, state, column)
        else:
            _drop(given, state, column)


@inner
def _refresh(given: Given, state: State) -> None:
    state.counts[0] = state.counts[1] = 0
    for i in range(len(state.residual)):
        state.residual[i] = given.columns[-1, i]
    for term in range(len(state.model)):
        if state.model[term]:
            for column in range(given.starts[term], given.starts[term + 1]):
                _add(given, state, column)


@inlined
def _left(given: Given, state: State) -> float:
    return max(dot(state.residual, state.residual), given.floor)


@inner
def _offer(given: Given, state: State, count: int, size: int, g: float, hurdle: float) -> int:
    """Flip the first `count` terms in `flips` if the log odds pass `hurdle`. It gives the new size."""
    model, flips, grown, allowed = state.model, state.flips, size, True
    for i in range(count):
        model[flips[i]] = not model[flips[i]]
        grown += 1 if model[flips[i]] else -1
    for i in range(count):
        term = flips[i]
        if given.related[term]:
            ties = given.needs if model[term] else given.needed_by
            for other in range(len(model)):
                if ties[term, other] and model[other] != model[term]:
                    allowed = False
    for i in range(count):
        model[flips[i]] = not model[flips[i]]
    if not allowed or given.log_weights[grown] == -np.inf:
        return size
    before = given.log_weights[size] + _log_factor(
        given.rows, state.counts[0], _left(given, state), g
    )
    for i in range(count):
        _flip(given, state, flips[i])
    after = given.log_weights[grown] + _log_factor(
        given.rows, state.counts[0], _left(given, state), g
    )
    if after - before > hurdle:
        return grown
    for i in range(count):
        _flip(given, state, flips[count - 1 - i])
    return size


@inner
def _next_g(given: Given, state: State, g: float, rng: np.random.Generator) -> float:
    rank, left = state.counts[0], _left(given, state)
    for _ in range(8):
        step = 3 / np.sqrt(rank + 1) * (4 * rng.random() - 2)
        new = g * np.exp(step)
        odds = _log_factor(given.rows, rank, left, new) - _log_factor(given.rows, rank, left, g)
        if np.log(rng.random()) < odds - step / 2 - given.rate * (1 / new - 1 / g):
            g = new
    return g


@kernel
def advance(
    given: Given,
    state: State,
    g: float,
    thin: int,
    models: Array,
    gs: Array,
    rng: np.random.Generator,
) -> None:
    """Fill `models` and `gs`. Each move flips a set that is chosen blind, so it is symmetric.

    A sweep offers each term alone; with a partner, so that proxies can swap; and with some of its
    parts, so that an interaction can enter though its parts alone explain nothing.
    """
    size, flips = 0, state.flips
    for term in given.free:
        size += state.model[term]
    for sweep in range(len(gs) * thin):
        _refresh(given, state)
        for place in range(len(given.free)):
            term = given.free[place]
            flips[0] = term
            for move in range(3):
                count = 1
                if move == 1:
                    flips[1] = given.partners[place, int(rng.random() * given.partners.shape[1])]
                    alike = state.model[term] == state.model[flips[1]]
                    # Both in or both out is a rarer need than a swap. A flip keeps `alike`.
                    count += flips[1] != term and (not alike or rng.random() < 0.2)
                elif move == 2 and given.related[term]:
                    for part in given.free:
                        if given.needs[term, part] and rng.random() < 0.7:
                            flips[count], count = part, count + 1
                if move == 0 or count > 1:
                    chance = rng.random()
                    size = _offer(given, state, count, size, g, np.log(chance / (1 - chance)))
        if given.rate:
            g = _next_g(given, state, g, rng)
        gs[sweep // thin] = g
        for term in range(len(state.model)):
            models[sweep // thin, term] = state.model[term]


@kernel
def measure(given: Given, state: State, models: Array, ranks: Array, left: Array) -> None:
    """Fill in each model's rank and 1 - R^2."""
    for place in range(len(models)):
        for term in range(len(state.model)):
            state.model[term] = models[place, term]
        _refresh(given, state)
        ranks[place], left[place] = state.counts[0], _left(given, state)
