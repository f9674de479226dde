"""Choose the order in which effects are integrated out, so that their precision stays sparse.

Two levels are *linked* if they share a row. A *stage* is a set of levels of one grouping factor that
are not linked to each other, so that all can be eliminated at once. Doing so links their neighbours.
The first stage is the whole of the largest factor. Later ones take the levels with the fewest links,
as in multiple minimum degree (Liu 1985), so a nested factor is one more stage. What is left when
that no longer pays is one dense block.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_WIDTH = 20
"""A factor with more effects in each level is too slow to eliminate level by level."""
FEW_EFFECTS = 24
"""A term with no more effects than this costs less as dense columns than the calls to SciPy would."""
DENSE_SHARE = 0.1
"""A factor that is linked to this share of the largest factor's levels is quicker as dense columns."""
MOST_CROSSED_CELLS = 3e7
"""It stays sparse all the same if those columns would exceed 240 MB."""
SPARSE_PRODUCT_NS = 4.0
"""Roughly the nanoseconds that each multiplication takes in a product of sparse matrices."""
SPARSE_CELL_NS = 25.0
"""Roughly the nanoseconds that a stage spends on copying each nonzero cell."""
DENSE_PRODUCT_NS = 0.04
"""Roughly the nanoseconds that each operation takes in LAPACK."""
DENSE_CELL_NS = 10.0
"""Roughly the nanoseconds that are spent on filling and scaling each cell of the dense block."""


@dataclass(frozen=True, eq=False)
class LevelSet:
    """Some levels of one term. Its effects run over the levels for each of `width` columns in turn."""

    term: int
    """The term's position among those that were ordered, or -1 for a stage that has no levels."""
    levels: Array
    width: int

    @property
    def size(self) -> int:
        """The number of effects."""
        return len(self.levels) * self.width


@dataclass(frozen=True, eq=False)
class EliminationOrder:
    """The order of all effects: those of each stage, and then those of the dense block."""

    stages: Sequence[LevelSet]
    dense: Sequence[LevelSet]
    sparse_size: int
    """So many effects, from the first, start out in a sparse matrix. The rest are dense columns."""
    sparse_cost: float
    """Roughly the nanoseconds that one factorisation spends on sparse matrices."""

    @cached_property
    def slices(self) -> list[slice]:
        """The positions of the effects of each stage, and then of each part of the dense block."""
        ends = accumulate((part.size for part in (*self.stages, *self.dense)), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def size(self) -> int:
        """The number of effects."""
        return self.slices[-1].stop

    @property
    def dense_size(self) -> int:
        """The number of effects in the dense block."""
        return sum(part.size for part in self.dense)


def elimination_order(
    members: "csr_array", terms: Sequence[LevelSet], factors: int, has_largest: bool
) -> EliminationOrder:
    """Order the effects of `terms`, of which the first so many are grouping `factors`.

    `members` marks the levels of those that each row belongs to, and has shape (rows, levels). If
    the model `has_largest` factor, that is the first term. Smooths come last, in their own order.
    """
    first = terms[0] if has_largest else LevelSet(-1, np.arange(0), 1)
    owners = np.repeat(np.arange(factors), [len(term.levels) for term in terms[:factors]])
    labels = np.concatenate([np.arange(0), *(term.levels for term in terms[:factors])])
    widths = np.array([term.width for term in terms])
    links = (members.T @ members).tocsr() if factors > has_largest else None
    others = terms[has_largest:factors]
    sparse = [term.term for term in others if _stays_sparse(term, first, links, owners)]
    stages, cost, left = [first], 0.0, np.flatnonzero(np.isin(owners, [first.term, *sparse]))
    if links is not None and sparse:
        links, chosen = links[left][:, left], owners[left] == first.term
        while True:
            onward = links[chosen][:, ~chosen]
            degrees = onward @ widths[owners[left[~chosen]]]
            cost += SPARSE_PRODUCT_NS * stages[-1].width * float(degrees @ degrees)
            links, left = links[~chosen][:, ~chosen] + onward.T @ onward, left[~chosen]
            cost += SPARSE_CELL_NS * (links.nnz + onward.nnz)
            chosen = _next_stage(links.tocsr(), owners[left], widths)
            if not chosen.any():
                break
            term = int(owners[left[chosen][0]])
            stages.append(LevelSet(term, labels[left[chosen]], int(widths[term])))
    unstaged = [LevelSet(t, labels[left[owners[left] == t]], int(widths[t])) for t in sparse]
    columns = [term for term in terms[has_largest:] if term.term not in sparse]
    order = EliminationOrder(
        stages,
        [part for part in (*unstaged, *columns) if part.size],
        first.size + sum(terms[term].size for term in sparse),
        cost,
    )
    limits.require_memory("The crossed effects' precision", order.dense_size**2, copies=4)
    return order


def _stays_sparse(
    term: LevelSet, first: LevelSet, links: "csr_array | None", owners: Array
) -> bool:
    """Tell whether a factor is better held as a sparse matrix than as dense columns."""
    if links is None or term.size <= FEW_EFFECTS or term.width > MOST_WIDTH:
        return False
    linked = links[: len(first.levels)][:, owners == term.term].nnz
    is_thin = linked <= DENSE_SHARE * len(first.levels) * len(term.levels)
    return is_thin or first.size * term.size > MOST_CROSSED_CELLS


def _next_stage(links: "csr_array", owners: Array, widths: Array) -> Array:
    """Return a mask of the levels to eliminate next, with none if the dense block would be quicker.

    A level is a candidate if eliminating it costs less than its place in the dense block. It is taken
    if it has fewer links than each candidate of its own factor to which it is linked.
    """
    if not len(owners):
        return np.zeros(0, bool)
    size, degrees = widths[owners].sum(), (links @ widths[owners]).astype(float)
    saved = DENSE_PRODUCT_NS * size**2 + 2 * DENSE_CELL_NS * size
    gains = widths[owners] * (saved - SPARSE_PRODUCT_NS * degrees**2)
    # Ties are broken at random. Along a chain, their own order would give stages of one level.
    ranks = degrees + np.random.default_rng(0).random(len(owners))
    level, other = links.nonzero()
    yields = (owners[level] == owners[other]) & (ranks[other] < ranks[level])
    is_free = (gains > 0) & ~np.isin(np.arange(len(owners)), level[yields])
    by_term = np.bincount(owners, gains * is_free)
    is_worth_a_stage = by_term.max() > SPARSE_CELL_NS * links.nnz
    return is_free & (owners == by_term.argmax()) & is_worth_a_stage
