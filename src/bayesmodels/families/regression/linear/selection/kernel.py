"""Compiled moves between models. The current model is held as a QR factor, which they update."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.linear.selection import bayes_factors
from bayesmodels.families.regression.linear.selection.submodels import ALIASED
from bayesmodels.numerics.compiled import add_multiple, dot, inlined, inner, kernel

_log_factor = inlined(bayes_factors.log_factor)
LEAST_REMAINDER = 1e-3
"""If Gram-Schmidt leaves less of a column's squared length, a second pass removes its rounding."""
G_MOVES = 8
"""The Metropolis moves of g in a sweep. They need no factorisation, and so cost next to nothing."""
G_STEP = 6
"""The largest step in log g, times sqrt(rank + 1). That is about four of its posterior sds."""
JOINT_FLIP_CHANCE = 0.2
"""How often two partners that are both in or both out flip together, a rarer need than a swap."""
PART_FLIP_CHANCE = 0.7
"""The chance that each part flips with its interaction. It is high, so that often all of them do."""


class SweepInputs(NamedTuple):
    """The data and the prior, as arrays that a compiled sweep can read."""

    columns: Array
    """A row for each compressed column of unit length, and a last one for the response."""
    starts: Array
    """Where each term's columns start, and where the last one's end."""
    needs: Array
    needed_by: Array
    """The transpose of `needs`, which is as in `ModelSpace`, like `free` and `log_weights`."""
    related: Array
    """Whether each term needs another, or is needed by one."""
    free: Array
    partners: Array
    """For each free term, the few that are most correlated with it."""
    log_weights: Array
    rows: float
    g_rate: float
    """The rate of the Gamma(1/2) prior of 1 / g, or zero if g is fixed."""
    least_unexplained: float


class ModelQR(NamedTuple):
    """The current model, and the QR factorisation of its columns. The kernels change it in place."""

    model: Array
    basis: Array
    """Orthonormal rows that span the model's columns."""
    factor: Array
    """The triangular factor, whose row j has the coordinates of pivot j in the basis."""
    scores: Array
    """The response's coordinates in the basis."""
    residual: Array
    pivots: Array
    """The linearly independent columns of the model, in the order of the basis."""
    aliased: Array
    """The columns of the model that add nothing to the pivots."""
    counts: Array
    """The number of pivots, which is the rank, and the number of aliased columns."""
    flips: Array
    """Room for the terms that a proposal flips."""


def empty_factorisation(inputs: SweepInputs, model: Array) -> ModelQR:
    """Allocate the state of a chain that starts at `model`. The kernels factor it before each use."""
    columns, rows = inputs.columns.shape
    return ModelQR(
        model=model.copy(),
        basis=np.zeros((rows + 1, rows)),
        factor=np.zeros((rows + 1, rows + 1)),
        scores=np.zeros(rows + 1),
        residual=np.zeros(rows),
        pivots=np.zeros(rows + 1, np.int64),
        aliased=np.zeros(columns, np.int64),
        counts=np.zeros(2, np.int64),
        flips=np.zeros(len(model) + 2, np.int64),
    )


@inner
def _add(inputs: SweepInputs, qr: ModelQR, column: int) -> None:
    """Add a column by Gram-Schmidt, or list it as aliased if the basis already spans it."""
    rank = qr.counts[0]
    direction, coordinates = qr.basis[rank], qr.factor[rank]
    for i in range(len(direction)):
        direction[i] = inputs.columns[column, i]
    for i in range(rank + 1):
        coordinates[i] = 0.0
    squares = dot(direction, direction)
    for _ in range(2):
        before = squares
        for i in range(rank):
            along = dot(qr.basis[i], direction)
            coordinates[i] += along
            add_multiple(direction, -along, qr.basis[i])
        squares = dot(direction, direction)
        if squares > LEAST_REMAINDER * before:
            break
    if squares <= ALIASED**2 or rank == len(direction):
        qr.aliased[qr.counts[1]] = column
        qr.counts[1] += 1
        return
    coordinates[rank] = length = np.sqrt(squares)
    for i in range(len(direction)):
        direction[i] /= length
    qr.scores[rank], qr.pivots[rank] = dot(direction, qr.residual), column
    add_multiple(qr.residual, -qr.scores[rank], direction)
    qr.counts[0] += 1


@inner
def _drop(inputs: SweepInputs, qr: ModelQR, column: int) -> None:
    """Remove a column, and restore the triangular factor by Givens rotations."""
    rank, n_aliased = qr.counts[0] - 1, qr.counts[1]
    for i in range(n_aliased):
        if qr.aliased[i] == column:
            qr.aliased[i], qr.counts[1] = qr.aliased[n_aliased - 1], n_aliased - 1
            return
    position, factor, basis, scores = rank, qr.factor, qr.basis, qr.scores
    while qr.pivots[position] != column:
        position -= 1
    for j in range(position, rank):  # rotate what only this column spans into the last row
        length = np.sqrt(factor[j + 1, j] ** 2 + factor[j + 1, j + 1] ** 2)
        cosine, sine = factor[j + 1, j] / length, factor[j + 1, j + 1] / length
        for i in range(j + 1, rank + 1):
            a, b = factor[i, j], factor[i, j + 1]
            factor[i, j], factor[i, j + 1] = cosine * a + sine * b, cosine * b - sine * a
        upper, lower = basis[j], basis[j + 1]
        for i in range(len(upper)):
            upper[i], lower[i] = (
                cosine * upper[i] + sine * lower[i],
                cosine * lower[i] - sine * upper[i],
            )
        scores[j], scores[j + 1] = (
            cosine * scores[j] + sine * scores[j + 1],
            cosine * scores[j + 1] - sine * scores[j],
        )
        for i in range(j + 1):
            factor[j, i] = factor[j + 1, i]
        qr.pivots[j] = qr.pivots[j + 1]
    add_multiple(qr.residual, scores[rank], basis[rank])
    qr.counts[0], qr.counts[1] = rank, 0
    for i in range(n_aliased):  # one of them may now add something
        _add(inputs, qr, qr.aliased[i])


@inner
def _flip(inputs: SweepInputs, qr: ModelQR, term: int) -> None:
    """Put a term's columns in if it is out, or take them out if it is in."""
    qr.model[term] = not qr.model[term]
    for column in range(inputs.starts[term], inputs.starts[term + 1]):
        if qr.model[term]:
            _add(inputs, qr, column)
        else:
            _drop(inputs, qr, column)


@inner
def _refresh(inputs: SweepInputs, qr: ModelQR) -> None:
    """Factor the current model afresh, so that the rounding of updates does not build up."""
    qr.counts[0] = qr.counts[1] = 0
    for i in range(len(qr.residual)):
        qr.residual[i] = inputs.columns[-1, i]
    for term in range(len(qr.model)):
        if qr.model[term]:
            for column in range(inputs.starts[term], inputs.starts[term + 1]):
                _add(inputs, qr, column)


@inlined
def _unexplained(inputs: SweepInputs, qr: ModelQR) -> float:
    """Return the current model's 1 - R^2."""
    return max(dot(qr.residual, qr.residual), inputs.least_unexplained)


@inner
def _propose_flips(
    inputs: SweepInputs, qr: ModelQR, count: int, size: int, g: float, threshold: float
) -> int:
    """Flip the first `count` terms of `flips` if the log posterior ratio exceeds `threshold`.

    `size` is the number of free terms that are in, and the new number is returned. A move that
    would leave an interaction without a part is rejected.
    """
    model, flips, new_size, allowed = qr.model, qr.flips, size, True
    for i in range(count):
        model[flips[i]] = not model[flips[i]]
        new_size += 1 if model[flips[i]] else -1
    for i in range(count):
        term = flips[i]
        if inputs.related[term]:
            ties = inputs.needs if model[term] else inputs.needed_by
            for other in range(len(model)):
                if ties[term, other] and model[other] != model[term]:
                    allowed = False
    for i in range(count):
        model[flips[i]] = not model[flips[i]]
    if not allowed or inputs.log_weights[new_size] == -np.inf:
        return size
    before = inputs.log_weights[size] + _log_factor(
        inputs.rows, qr.counts[0], _unexplained(inputs, qr), g
    )
    for i in range(count):
        _flip(inputs, qr, flips[i])
    after = inputs.log_weights[new_size] + _log_factor(
        inputs.rows, qr.counts[0], _unexplained(inputs, qr), g
    )
    if after - before > threshold:
        return new_size
    for i in range(count):
        _flip(inputs, qr, flips[count - 1 - i])
    return size


@inner
def _next_g(inputs: SweepInputs, qr: ModelQR, g: float, rng: np.random.Generator) -> float:
    """Update g given the model, by random-walk Metropolis on its log."""
    rank, unexplained = qr.counts[0], _unexplained(inputs, qr)
    for _ in range(G_MOVES):
        step = G_STEP / np.sqrt(rank + 1) * (2 * rng.random() - 1)
        proposed = g * np.exp(step)
        log_ratio = _log_factor(inputs.rows, rank, unexplained, proposed) - _log_factor(
            inputs.rows, rank, unexplained, g
        )
        if np.log(rng.random()) < log_ratio - step / 2 - inputs.g_rate * (1 / proposed - 1 / g):
            g = proposed
    return g


@kernel
def advance(
    inputs: SweepInputs,
    qr: ModelQR,
    g: float,
    thin: int,
    models: Array,
    g_draws: Array,
    rng: np.random.Generator,
) -> None:
    """Fill the (draws, terms) `models` and the (draws,) `g_draws`, with `thin` sweeps for each draw.

    A sweep proposes to flip each term alone; with a partner, so that proxies can swap; and with
    some of its parts, so that an interaction can enter though its parts alone explain nothing.
    Every proposal is symmetric, and is accepted by Barker's rule, with probability ratio / (1 + ratio).
    """
    size, flips = 0, qr.flips
    for term in inputs.free:
        size += qr.model[term]
    for sweep in range(len(g_draws) * thin):
        _refresh(inputs, qr)
        for position in range(len(inputs.free)):
            term = inputs.free[position]
            flips[0] = term
            for move in range(3):
                count = 1
                if move == 1:
                    flips[1] = inputs.partners[
                        position, int(rng.random() * inputs.partners.shape[1])
                    ]
                    alike = qr.model[term] == qr.model[flips[1]]
                    # Flipping both leaves `alike` as it was, so the proposal stays symmetric.
                    count += flips[1] != term and (not alike or rng.random() < JOINT_FLIP_CHANCE)
                elif move == 2 and inputs.related[term]:
                    for part in inputs.free:
                        if inputs.needs[term, part] and rng.random() < PART_FLIP_CHANCE:
                            flips[count], count = part, count + 1
                if move == 0 or count > 1:
                    chance = rng.random()
                    size = _propose_flips(inputs, qr, count, size, g, np.log(chance / (1 - chance)))
        if inputs.g_rate:
            g = _next_g(inputs, qr, g, rng)
        g_draws[sweep // thin] = g
        for term in range(len(qr.model)):
            models[sweep // thin, term] = qr.model[term]


@kernel
def fit_models(
    inputs: SweepInputs, qr: ModelQR, models: Array, ranks: Array, unexplained: Array
) -> None:
    """Fill in the rank and 1 - R^2 of each of the (models, terms) `models`."""
    for position in range(len(models)):
        for term in range(len(qr.model)):
            qr.model[term] = models[position, term]
        _refresh(inputs, qr)
        ranks[position], unexplained[position] = qr.counts[0], _unexplained(inputs, qr)
