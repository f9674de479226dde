"""The fit of every model, by deciding one term at a time for all the models so far.

What remains of the undecided columns and the response is a triangular factor. Taking its first
column into the model drops a row; leaving it out takes a few rotations. Half of the models are
settled only at the last term, where the factor is tiny, so a model costs a few dozen operations.
"""

from collections.abc import Iterator

import numpy as np

from bayesmodels.catalogue.linear.selection.space import Space
from bayesmodels.catalogue.linear.selection.submodels import ALIASED, Submodels
from bayesmodels.core.arrays import Array

MOST_TERMS, MOST_WORK, MOST_CELLS = 22, 5e8, 2**19


def too_many(space: Space) -> str:
    """Why the models cannot all be listed, if they cannot."""
    widths = np.sort(space.widths[space.free])[::-1][: MOST_TERMS + 1]
    remaining = 1 + np.cumsum(widths[::-1])[::-1]
    work = np.sum((2.0 ** np.arange(len(widths)) - 1) * widths * remaining**2)
    if len(widths) > MOST_TERMS or (work > MOST_WORK and len(widths) > 8):
        return (
            f"{len(space.free)} terms of {space.widths.sum()} columns make too many models to list"
        )
    return ""


def every_model(submodels: Submodels) -> tuple[Array, Array, Array]:
    """Each allowed model's code, whose bits are the free terms; its rank; and its 1 - R^2."""
    space = submodels.space
    order = np.argsort(-space.widths[space.free], kind="stable")
    terms = [*np.flatnonzero(space.kept), *space.free[order]]
    columns = [int(column) for term in terms for column in np.flatnonzero(space.owners == term)]
    factor = np.linalg.qr(submodels.unit[:, [*columns, -1]], mode="r")
    factor = np.pad(factor, ((0, len(columns) + 1 - len(factor)), (0, 0)))[:, :, None]
    factor, ranks = _take(factor, np.zeros(1, np.int32), space.widths[space.kept].sum())
    widths = space.widths[space.free]
    pieces = _decide(factor, np.zeros(1, np.int32), ranks, [(i, widths[i]) for i in order])
    codes, ranks, left = map(np.concatenate, zip(*pieces, strict=True))
    allowed = np.bitwise_count(codes) <= space.most
    for bit, needs in enumerate(space.needs[np.ix_(space.free, space.free)]):
        if parts := sum(1 << int(part) for part in np.flatnonzero(needs)):
            allowed &= (codes >> bit & 1 == 0) | (codes & parts == parts)
    return codes[allowed], ranks[allowed], np.maximum(left[allowed], submodels.floor)


def decoded(space: Space, codes: Array) -> Array:
    models = np.tile(space.kept, (len(codes), 1))
    models[:, space.free] = codes[:, None] >> np.arange(len(space.free)) & 1
    return models


def _decide(
    factors: Array, codes: Array, ranks: Array, terms: list[tuple[int, int]]
) -> Iterator[tuple[Array, Array, Array]]:
    """`factors` is (size, size, models), and `terms` has the bit and the width of each."""
    if not terms:
        yield codes, ranks, factors[0, 0] ** 2
        return
    (bit, width), without = terms[0], factors
    for _ in range(width):
        without = _leave(without)
    within, grown = _take(factors, ranks, width)
    halves = [(without, codes, ranks), (within, codes | 1 << int(bit), grown)]
    if 2 * without.size <= MOST_CELLS:
        halves = [tuple(np.concatenate(pair, axis=-1) for pair in zip(*halves, strict=True))]  # type: ignore[list-item]
    for half in halves:
        yield from _decide(*half, terms[1:])


def _take(factors: Array, ranks: Array, width: int) -> tuple[Array, Array]:
    for _ in range(width):
        new = np.abs(factors[0, 0]) > ALIASED
        factors = factors[1:, 1:] if new.all() else np.where(new, factors[1:, 1:], _leave(factors))
        ranks = ranks + new
    return factors, ranks


def _leave(factors: Array) -> Array:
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
