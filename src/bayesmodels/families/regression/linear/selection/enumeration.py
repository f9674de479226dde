"""The fit of every model, by deciding one term at a time for all the models so far.

What remains of the undecided columns and the response is a triangular factor. Taking its first
column into the model drops a row; leaving it out takes a few rotations. Half of the models are
settled only at the last term, where the factor is tiny, so a model costs a few dozen operations.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.linear.selection.space import ModelSpace
from bayesmodels.families.regression.linear.selection.submodels import ALIASED, Submodels
from bayesmodels.problem import Unavailable

MOST_TERMS = 22
"""The most free terms whose models are all listed. They make four million, and each more doubles it."""
MOST_WORK = 5e8
"""The most arithmetic for a listing, which terms with many columns reach before `MOST_TERMS`."""
FEW_TERMS = 8
"""So few terms make 256 models, which a sampler could not fit more cheaply however wide they are."""
MOST_CELLS = 2**19
"""The numbers in one batch of factors, 4 MB. Larger batches are decided one half after the other."""


class ListedModels(NamedTuple):
    """Every allowed model with its fit. Shape (models,) each."""

    codes: Array
    """Integers whose bit i says whether the i-th free term is in."""
    ranks: Array
    unexplained: Array
    """Each model's 1 - R^2."""


def too_many(space: ModelSpace) -> Unavailable | None:
    """Say why the models cannot all be listed, or return None if they can."""
    widths = np.sort(space.widths[space.free])[::-1][: MOST_TERMS + 1]
    remaining = 1 + np.cumsum(widths[::-1])[::-1]
    work = np.sum((2.0 ** np.arange(len(widths)) - 1) * widths * remaining**2)
    if len(widths) > MOST_TERMS or (work > MOST_WORK and len(widths) > FEW_TERMS):
        return Unavailable(
            f"{len(space.free)} terms of {space.widths.sum()} columns make too many models to list"
        )
    return None


def every_model(submodels: Submodels) -> ListedModels:
    """Fit every model that respects the size limit and the parts of interactions."""
    space = submodels.space
    order = np.argsort(-space.widths[space.free], kind="stable")
    terms = [*np.flatnonzero(space.kept), *space.free[order]]
    columns = [
        int(column) for term in terms for column in np.flatnonzero(space.term_of_column == term)
    ]
    factor = np.linalg.qr(submodels.unit_columns[:, [*columns, -1]], mode="r")
    factor = np.pad(factor, ((0, len(columns) + 1 - len(factor)), (0, 0)))[:, :, None]
    factor, ranks = _take_columns(factor, np.zeros(1, np.int32), space.widths[space.kept].sum())
    widths = space.widths[space.free]
    pieces = _decide(factor, np.zeros(1, np.int32), ranks, [(i, widths[i]) for i in order])
    codes, ranks, unexplained = map(np.concatenate, zip(*pieces, strict=True))
    allowed = np.bitwise_count(codes) <= space.max_size
    for bit, needs in enumerate(space.needs[np.ix_(space.free, space.free)]):
        if parts := sum(1 << int(part) for part in np.flatnonzero(needs)):
            allowed &= (codes >> bit & 1 == 0) | (codes & parts == parts)
    unexplained = np.maximum(unexplained[allowed], submodels.least_unexplained)
    return ListedModels(codes[allowed], ranks[allowed], unexplained)


def decoded(space: ModelSpace, codes: Array) -> Array:
    """Turn codes into rows of booleans. Shape (models, terms)."""
    models = np.tile(space.kept, (len(codes), 1))
    models[:, space.free] = codes[:, None] >> np.arange(len(space.free)) & 1
    return models


def _decide(
    factors: Array, codes: Array, ranks: Array, terms: list[tuple[int, int]]
) -> Iterator[tuple[Array, Array, Array]]:
    """Split each model into those with and without each of `terms`, and give them in batches.

    `factors` has shape (size, size, models), and `terms` has each undecided term's bit and number
    of columns. A batch holds codes, ranks and 1 - R^2.
    """
    if not terms:
        yield codes, ranks, factors[0, 0] ** 2
        return
    (bit, width), without = terms[0], factors
    for _ in range(width):
        without = _leave_column(without)
    within, ranks_within = _take_columns(factors, ranks, width)
    halves = [(without, codes, ranks), (within, codes | 1 << int(bit), ranks_within)]
    if 2 * without.size <= MOST_CELLS:
        halves = [tuple(np.concatenate(pair, axis=-1) for pair in zip(*halves, strict=True))]  # type: ignore[list-item]
    for half in halves:
        yield from _decide(*half, terms[1:])


def _take_columns(factors: Array, ranks: Array, width: int) -> tuple[Array, Array]:
    """Put the first `width` columns into each model, and return the remaining factors and new ranks."""
    for _ in range(width):
        adds_rank = np.abs(factors[0, 0]) > ALIASED
        factors = (
            factors[1:, 1:]
            if adds_rank.all()
            else np.where(adds_rank, factors[1:, 1:], _leave_column(factors))
        )
        ranks = ranks + adds_rank
    return factors, ranks


def _leave_column(factors: Array) -> Array:
    """Delete each factor's first column, and make it triangular again by Givens rotations."""
    rest = np.zeros_like(factors[1:, 1:])
    upper = factors[0, 1:]
    for i in range(len(rest)):
        lower = factors[i + 1, i + 1 :]
        length = np.hypot(upper[0], lower[0])
        empty = length == 0
        cosine, sine = (upper[0] + empty) / (length + empty), lower[0] / (length + empty)
        rest[i, i:] = cosine * upper + sine * lower
        upper = cosine * lower[1:] - sine * upper[1:]
    return rest
