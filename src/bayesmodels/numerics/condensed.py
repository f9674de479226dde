"""Figures of many rows from a few draws that stand for all, under a checked error.

A row's prediction is an average, over the draws, of a smooth function of its linear predictors. A few
draws that have exactly the mean and covariance of all give that average to second order, as the nodes
of a quadrature do. What is left grows with the spread of the row's predictors. So the rows are ranked
by that spread, some along the ranking are also worked out from all the draws, and each row gets the
fewest draws that were within the Monte Carlo error at every probe up to and beyond it.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import BLOCK_CELLS, Array, Draws, blocks, count_draws, take, thin
from bayesmodels.numerics.marginals import Marginals

type Figure = Callable[[Draws, Array], Array]
"""A summary over some draws, for the rows at some positions. The rows are its first axis."""

COUNTS = (16, 64, 256, 1024)
"""The numbers of draws that are tried. Each halves the error that is left from the one before."""
JOINT_SHARE = 0.75
"""The most numbers whose whole covariance is matched, as a share of the draws that must span them."""
EVEN_PROBES = 24
"""The probes that are evenly spaced along the ranking of the rows."""
TAIL_PROBES = 8
"""The further probes that close in on the widest row, so that a few wide rows slow only themselves."""
LEAST_PROBES = 4
"""Fewer probes than this may have passed by chance."""
BATCHES = 16
"""The Monte Carlo error is measured on so many batches, each of `COUNTS[0]` draws."""
QUARTILES_APART = 1.349
"""The distance between the quartiles of a standard normal."""
ROUNDING = 1e-12
"""Figures that differ by less than this share of their size are equal."""
CACHED_COST = 4
"""Blocks this many times smaller than usual keep the temporaries in the processor's cache."""


def condensed(
    draws: Draws, count: int, linear: Collection[str], positive: Collection[str]
) -> dict[str, Array]:
    """Choose `count` draws, and move them so that they have the mean and covariance of all.

    The `linear` variables are moved as they are, the `positive` ones as logs, and others not at all.
    If they hold too many numbers, those of the largest variables keep their variances and their
    covariances with the smaller ones, but not those with each other.
    """
    few, total = thin(draws, count), count_draws(draws)
    names = sorted((*positive, *linear), key=lambda name: draws[name].size)
    ends = np.cumsum([draws[name][0].size for name in names])
    joint = ends[ends <= JOINT_SHARE * count].max(initial=0)
    table = np.hstack(
        [(np.log(draws[n]) if n in positive else draws[n]).reshape(total, -1) for n in names]
    )
    mean = table.mean(axis=0)
    table -= mean
    # Each column is a regression on orthonormal scores that span the joint ones, plus a residual.
    scores = np.linalg.qr(table[:, :joint])[0]
    loadings = scores.T @ table
    residuals = table - scores @ loadings
    chosen = thin({"scores": scores, "residuals": residuals}, count)
    basis = np.linalg.qr(np.c_[np.ones(count), chosen["scores"]])[0]
    left_over = chosen["residuals"] - basis @ (basis.T @ chosen["residuals"])
    left_over *= np.linalg.norm(residuals, axis=0) / (np.linalg.norm(left_over, axis=0) + 1e-300)
    # The nearest scores to the chosen ones that are centred and orthonormal again.
    left, _, right = np.linalg.svd(basis[:, 1:].T @ chosen["scores"])
    moved = mean + np.sqrt(count / total) * (basis[:, 1:] @ left @ right @ loadings + left_over)
    for name, values in zip(names, np.hsplit(moved, ends[:-1]), strict=True):
        few[name] = (np.exp(values) if name in positive else values).reshape(few[name].shape)
    return few


@dataclass(frozen=True, eq=False)
class FewestDraws:
    """Works out figures of `rows` rows, each from the fewest draws that are accurate enough."""

    draws: Draws
    linear: Collection[str]
    positive: Collection[str]
    """The variables that `condensed` moves."""
    rows: int
    spread: Figure
    """Gives the sd of each row's linear predictor, or any figure that ranks the rows as that does."""
    width: int = 1
    """The values that each row predicts."""
    _sets: dict[int, Draws] = field(default_factory=dict)

    @property
    def is_worthwhile(self) -> bool:
        """Whether all the draws would take more than one block of work."""
        total = count_draws(self.draws)
        return total >= BATCHES * COUNTS[0] and total * self.rows * self.width > BLOCK_CELLS

    def each_row(self, figure: Figure, test: Figure | None = None) -> Array:
        """Return the figure of every row. It is checked itself, or else by a `test` of the `probes`."""
        if not self.is_worthwhile:
            return self.in_blocks(figure, self.draws, np.arange(self.rows))
        parts = [
            self.in_blocks(figure, draws, self._ranking[ranks])
            for draws, ranks in self._tiers(test or figure)
            if ranks.stop > ranks.start
        ]
        ranked = np.concatenate(parts)
        figures = np.empty_like(ranked)
        figures[self._ranking] = ranked
        return figures

    def in_blocks(self, figure: Figure, draws: Draws, rows: Array) -> Array:
        """Return the figure of these rows from these draws, holding few rows at a time."""
        count = count_draws(draws)
        cost = self.width * count * CACHED_COST
        return np.concatenate([figure(draws, rows[part]) for part in blocks(len(rows), cost)])

    def few(self, count: int) -> Draws:
        """Return the draws condensed to `count`."""
        if count not in self._sets:
            self._sets[count] = condensed(self.draws, count, self.linear, self.positive)
        return self._sets[count]

    @property
    def probes(self) -> Array:
        """The positions of the rows at which figures are checked, the narrowest first."""
        return self._ranking[self._probe_ranks]

    @cached_property
    def _ranking(self) -> Array:
        return np.argsort(self.in_blocks(self.spread, self.few(COUNTS[0]), np.arange(self.rows)))

    @cached_property
    def _probe_ranks(self) -> Array:
        from_the_end = np.geomspace(1, 1 + self.rows / EVEN_PROBES, TAIL_PROBES, endpoint=False)
        ranks = np.r_[np.linspace(0, self.rows - 1, EVEN_PROBES), self.rows - from_the_end]
        return np.unique(ranks.astype(int))

    def _tiers(self, test: Figure) -> list[tuple[Draws, slice]]:
        """Pair each set of draws with the stretch of the ranking for which it is the fewest that pass."""
        probes, total, size = self.probes, count_draws(self.draws), COUNTS[0]
        spaced = thin(self.draws, BATCHES * size)
        tiers, done = [], 0
        with np.errstate(all="ignore"):
            exact = test(self.draws, probes)
            batches = [test(take(spaced, slice(i, None, BATCHES)), probes) for i in range(BATCHES)]
            lower, upper = np.quantile(batches, [0.25, 0.75], axis=0)
            error = (upper - lower) / QUARTILES_APART * np.sqrt(size / total)
            allowed = np.nan_to_num(error + ROUNDING * np.abs(exact), posinf=0.0)
            for count in COUNTS:
                if self.rows - done < count or 2 * count > total:  # it would not repay condensing
                    break
                rough = test(self.few(count), probes)
                is_close = (rough == exact) | (np.abs(rough - exact) <= allowed)
                passed = np.cumprod(is_close.reshape(len(probes), -1).all(axis=1)).sum()
                if passed >= LEAST_PROBES and (end := self._probe_ranks[passed - 1] + 1) > done:
                    tiers.append((self.few(count), slice(done, end)))
                    done = end
        return [*tiers, (self.draws, slice(done, self.rows))]


@dataclass(frozen=True, eq=False)
class CondensedMarginals:
    """The `Marginals` of many rows, cell by cell in row-major order, each from the fewest draws."""

    fewest: FewestDraws
    given: Callable[[Draws, Array], Marginals]
    """Gives the marginals of the rows at some positions, under some draws."""
    has_noise: bool = True
    """Whether each draw is a distribution. If it is a point, quantiles need all the draws."""
    _quantiles: dict[float, Array] = field(default_factory=dict)

    @cached_property
    def mean(self) -> Array:
        return self.fewest.each_row(self._figure(lambda cells: cells.mean)).ravel()

    @cached_property
    def sd(self) -> Array:
        return self.fewest.each_row(self._figure(lambda cells: cells.sd)).ravel()

    @cached_property
    def discrete(self) -> bool:
        return self.given(thin(self.fewest.draws, 1), np.arange(1)).discrete

    def cdf(self, x: Array, which: Array) -> Array:
        width, draws = self.fewest.width, self.fewest.draws

        def at_places(draws: Draws, places: Array) -> Array:
            rows, columns = np.divmod(which[places], width)
            return self.given(draws, rows).cdf(x[places], width * np.arange(len(rows)) + columns)

        return self.fewest.in_blocks(at_places, draws, np.arange(len(which)))

    def quantile(self, q: float) -> Array:
        fewest, figure = self.fewest, self._figure(lambda cells: cells.quantile(q))
        if not self.has_noise:
            if q not in self._quantiles:  # one sort serves the other end of an interval too
                ends = self._figure(
                    lambda cells: np.column_stack([cells.quantile(q), cells.quantile(1 - q)])
                )
                both = fewest.in_blocks(ends, fewest.draws, np.arange(fewest.rows)).reshape(-1, 2)
                self._quantiles.update({1 - q: both[:, 1], q: both[:, 0]})
            return self._quantiles[q]
        # It is the cdf at the quantile that is checked, as that is cheaper and has no jumps.
        with np.errstate(all="ignore"):
            x = figure(fewest.few(COUNTS[0]), fewest.probes).ravel()
        sides = (x, x - 1) if self.discrete else (x,)
        test = self._figure(
            lambda cells: np.column_stack([cells.cdf(side, np.arange(len(x))) for side in sides])
        )
        return fewest.each_row(figure, test).ravel()

    def _figure(self, measure: Callable[[Marginals], Array]) -> Figure:
        return lambda draws, rows: measure(self.given(draws, rows)).reshape(len(rows), -1)
