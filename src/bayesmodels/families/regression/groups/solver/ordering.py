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
from bayesmodels.families.regression.groups.solver.pattern import StagePattern

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_WIDTH = 20
"""A factor with more effects in each level is too slow to eliminate level by level."""
FEW_EFFECTS = 40
"""A term with no more effects than this costs little as dense columns, which need nothing compiled."""
DENSE_SHARE = 0.25
"""A factor that is linked to this share of the largest factor's levels is quicker as dense columns."""
MOST_CROSSED_CELLS = 3e7
"""It stays sparse all the same if those columns would exceed 240 MB."""
LEAST_SAVING = 0.01
"""A stage must save this share of the dense block's cost, which bounds the number of stages."""
STAGE_NS = 50.0
"""Roughly the nanoseconds that a stage's calls add to a point, for each effect of the whole model.
The more effects there are, the fewer points share those calls."""
SPARSE_PRODUCT_NS = 1.0
"""Roughly the nanoseconds that each product of two links takes."""
DENSE_PRODUCT_NS = 0.04
"""Roughly the nanoseconds that each operation takes in LAPACK."""
DENSE_CELL_NS = 5.0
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
    terms: Sequence[LevelSet]
    """All the levels of each term. Levels are also numbered through these, one term after another."""
    neighbours: Sequence["csr_array"]
    """For each stage, the later levels to which its own are linked. Shape (its levels, all levels)."""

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

    @cached_property
    def positions(self) -> list[Array]:
        """For each term, where its effects are in the order. Shape (levels, terms)."""
        positions = [np.empty((len(term.levels), term.width), int) for term in self.terms]
        for part, place in zip((*self.stages, *self.dense), self.slices, strict=True):
            if part.size:
                places = np.arange(place.start, place.stop).reshape(part.width, -1)
                positions[part.term][part.levels] = places.T
        return positions

    @cached_property
    def patterns(self) -> list[StagePattern]:
        """The pattern of each stage's rows."""
        from scipy.sparse import csr_array

        if not self.terms:
            return [StagePattern(1, np.zeros(1, int), np.zeros(0, int))]
        widths = np.concatenate([np.full(len(term.levels), term.width) for term in self.terms])
        places = np.concatenate([by_level.ravel() for by_level in self.positions])
        effects = csr_array((np.ones(len(places), bool), places, np.append(0, np.cumsum(widths))))
        firsts = np.cumsum([0, *(len(term.levels) for term in self.terms)])
        patterns = []
        for stage, neighbours in zip(self.stages, self.neighbours, strict=True):
            rows = (
                effects[firsts[stage.term] + stage.levels] + neighbours @ effects
            ).sorted_indices()
            patterns.append(
                StagePattern(stage.width, rows.indptr.astype(int), rows.indices.astype(int))
            )
        return patterns

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        """The starts and the columns of the rows of all the staged effects, as compressed rows."""
        lengths = [np.tile(np.diff(pattern.starts), pattern.width) for pattern in self.patterns]
        columns = [np.tile(pattern.columns, pattern.width) for pattern in self.patterns]
        return np.append(0, np.cumsum(np.concatenate(lengths))), np.concatenate(columns)

    @cached_property
    def sparse_products(self) -> float:
        """The products of two links that one factorisation takes."""
        return float(sum(p.width * np.sum(np.diff(p.link_starts) ** 2.0) for p in self.patterns))


def elimination_order(
    members: "csr_array", terms: Sequence[LevelSet], factors: int, has_largest: bool
) -> EliminationOrder:
    """Order the effects of `terms`, of which the first so many are grouping `factors`.

    `members` marks the levels of those that each row belongs to, and has shape (rows, levels). If
    the model `has_largest` factor, that is the first term. Smooths come last, in their own order.
    """
    from scipy.sparse import eye_array

    first = terms[0] if has_largest else LevelSet(-1, np.arange(0), 1)
    if not terms:  # as when a model has only serial errors
        return EliminationOrder([first], [], 0, terms, [members[:0]])
    owners = np.repeat(np.arange(len(terms)), [len(term.levels) for term in terms])
    labels = np.concatenate([term.levels for term in terms])
    widths = np.array([term.width for term in terms])
    links = (members.T @ members).tocsr()
    others = terms[has_largest:factors]
    sparse = [term.term for term in others if _stays_sparse(term, first, links, owners)]
    every_level = eye_array(len(owners), dtype=bool, format="csr")
    left = np.flatnonzero(np.isin(owners, [first.term, *sparse]))
    stages, neighbours = [first], []
    overhead = STAGE_NS * sum(term.size for term in terms)
    links, chosen = links[left][:, left], owners[left] == first.term
    while True:
        onward, left = links[chosen][:, ~chosen], left[~chosen]
        neighbours.append(onward @ every_level[left])
        links = (links[~chosen][:, ~chosen] + onward.T @ onward).tocsr()
        if not (chosen := _next_stage(links, owners[left], widths, overhead)).any():
            break
        term = int(owners[left[chosen][0]])
        stages.append(LevelSet(term, labels[left[chosen]], int(widths[term])))
    unstaged = [LevelSet(t, labels[left[owners[left] == t]], int(widths[t])) for t in sparse]
    columns = [term for term in terms[has_largest:] if term.term not in sparse]
    dense = [part for part in (*unstaged, *columns) if part.size]
    sparse_size = first.size + sum(terms[term].size for term in sparse)
    order = EliminationOrder(stages, dense, sparse_size, terms, neighbours)
    limits.require_memory("The crossed effects' precision", order.dense_size**2, copies=5)
    return order


def _stays_sparse(term: LevelSet, first: LevelSet, links: "csr_array", owners: Array) -> bool:
    """Tell whether a factor is better held as a sparse matrix than as dense columns."""
    if term.size <= FEW_EFFECTS or term.width > MOST_WIDTH:
        return False
    linked = links[: len(first.levels)][:, np.flatnonzero(owners == term.term)].nnz
    is_thin = linked <= DENSE_SHARE * len(first.levels) * len(term.levels)
    return is_thin or first.size * term.size > MOST_CROSSED_CELLS


def _next_stage(links: "csr_array", owners: Array, widths: Array, overhead: float) -> Array:
    """Return a mask of the levels to eliminate next, with none if the dense block would be quicker.

    A level is a candidate if eliminating it costs less than its place in the dense block. It is taken
    if it has fewer links than each other level of its own factor to which it is linked.
    """
    size = float(widths[owners].sum())
    if size <= FEW_EFFECTS:
        return np.zeros(len(owners), bool)
    degrees = (links @ widths[owners]).astype(float)
    saved = DENSE_PRODUCT_NS * size**2 + 2 * DENSE_CELL_NS * size
    gains = widths[owners] * (saved - SPARSE_PRODUCT_NS * degrees**2)
    # Ties are broken at random. Along a chain, their own order would give stages of one level.
    ranks = degrees + np.random.default_rng(0).random(len(owners))
    level, other = links.nonzero()
    is_free = gains > 0
    is_free[level[(owners[level] == owners[other]) & (ranks[other] < ranks[level])]] = False
    by_term = np.bincount(owners, gains * is_free)
    return (
        is_free
        & (owners == by_term.argmax())
        & (by_term.max() > overhead + LEAST_SAVING * saved * size)
    )
