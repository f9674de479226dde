"""Whether a regression's residuals look like those of data from the model.

Residuals are taken at each of a few posterior draws, where on such data they are distributed just
as the replicates' are. They are quantile residuals for a continuous response, whose replicates are
plain normal noise, and Pearson's for a discrete one, which need no jitter.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression import advice
from bayesmodels.catalogue.regression.order import sequence
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.residuals import expectations, normal_scores, outcomes
from bayesmodels.core.arrays import Array, Draws, count_draws, take
from bayesmodels.results.checks import MOST_ROWS, REPLICATES, Statistic, replicate_draws, shape_of

DRAWS = 25
MOST_INPUTS, MOST_LEVELS, MOST_CATEGORIES, MOST_TERMS = 50, 20, 4, 300
LEAST_ROWS, EXACT = 8, 1e-10
FIXED_SPREAD = ("bernoulli", "binomial", "poisson", "categorical")
"""Under their usual links, what a row says of the linear predictor is in proportion to its sd."""


def statistics(problem: Regression, draws: Draws, rng: np.random.Generator) -> Iterator[Statistic]:
    """The checks that suit the family, with what is best mended first at the top."""
    rows, follows = _chosen_rows(problem, rng)
    some, cures = problem.with_data(problem.data.take(rows)), advice.for_family(problem)
    found = Residuals.of(some, draws, rng)
    if (
        not some.response.discrete
        and np.std(some.data.y - found.fitted) < EXACT * some.data.y.std()
    ):
        return  # the residuals are rounding error
    # An optimum sits closer to the data than a draw does, which only spare rows make harmless.
    spare = 1 - problem.description.n_parameters / problem.data.n_cases * (count_draws(draws) == 1)
    if "dispersion" in cures and spare > 0:
        observed, simulated = found.both(lambda r: np.mean(r**2, axis=(1, 2)))
        yield Statistic("dispersion", observed / spare, simulated, *cures["dispersion"])
    if "zeros" in cures:
        yield Statistic("zeros", np.mean(some.data.y == 0), found.zeros, *cures["zeros"])
    if len(rows) >= LEAST_ROWS and spare > 0.6:
        yield from _patterns(some, found, follows, cures)
    scores = found.both(lambda r: _t_values(r, found.sd[:, None]))
    yield Statistic("level", *scores, *cures["level"])


@dataclass(frozen=True, eq=False)
class Residuals:
    values: Array
    """(DRAWS + REPLICATES, outcomes, rows): those of the data at each draw, then the replicates'."""
    zeros: Array
    """The share of zeros in each replicate of a discrete response."""
    fitted: Array
    sd: Array

    @classmethod
    def of(cls, problem: Regression, draws: Draws, rng: np.random.Generator) -> "Residuals":
        data, draws, each = problem.data, replicate_draws(draws, DRAWS), REPLICATES // DRAWS
        means, y = expectations(problem, draws, data), outcomes(problem, data).T
        common = np.argsort(-y.sum(axis=1), kind="stable")[:MOST_CATEGORIES]
        own, copies, zeros, sds, uniform = [], [], [], [], rng.random(len(data.y))
        for i in range(DRAWS):
            given = problem.distribution(take(draws, slice(i, i + 1)), data)
            if not given.discrete:
                own.append(normal_scores(given, data.y, uniform)[None])
                copies.append(rng.standard_normal((each, 1, len(data.y))))
                continue
            drawn = problem.distribution(take(draws, np.full(each, i)), data).sample(rng)[:, None]
            zeros.append(np.mean(drawn == 0, axis=(1, 2)))
            seen, mean, sd = data.y[None], given.mean, given.sd[None]
            if problem.family == "categorical":
                drawn, seen, mean = drawn == common[:, None], y[common], means[i].T[common]
                sd = np.sqrt(mean * (1 - mean))
            sds.append(np.maximum(sd, 1e-8))
            own.append((seen - mean) / sds[-1])
            copies.append((drawn - mean) / sds[-1])
        sd = np.median(sds, axis=0)[0] if problem.family in FIXED_SPREAD else np.ones(len(data.y))
        fitted = np.median(means[..., common[0]], axis=0)
        return cls(np.concatenate([own, *copies]), np.ravel(zeros), fitted, sd)

    def both(
        self, measure: Callable[[Array], Array], values: Array | None = None
    ) -> tuple[Array, Array]:
        """A statistic of the data, at a typical draw, and of each replicate."""
        with np.errstate(all="ignore"):
            found = measure(self.values if values is None else values)
        found = found.reshape(len(found), -1)
        return np.median(found[:DRAWS], axis=0), found[DRAWS:]


def _patterns(
    problem: Regression, found: Residuals, follows: Array, cures: advice.Cures
) -> Iterator[Statistic]:
    r, inputs = found.values, Inputs(problem, found.fitted)
    bends, names = inputs.bends(found.sd)
    axes = bends[:, :0]
    if names:
        scores = found.both(lambda r: _t_values(r, bends))
        things = [advice.bend(problem, name) for name in names] * r.shape[1]
        yield Statistic("curvature", *scores, "{}", "{}", things)
        # Nor is a bend taken for anything below, as it would be in rows sorted by its input.
        clearest = np.argsort(-np.abs(scores[0][: len(names)]))[0]
        own = bends[:, [name == names[clearest] for name in names]]
        axes = np.linalg.qr(own[:, : max(1, r.shape[2] // 10)])[0]
    r = r - _times(_times(r, axes), axes.T)
    if "unequal noise" in cures and (trends := inputs.trends())[1]:
        sizes = np.abs(r)
        sizes -= sizes[DRAWS:].mean(axis=0)
        sizes -= sizes.mean(axis=2, keepdims=True)
        scores = found.both(
            lambda s: _times(s, trends[0]) / np.linalg.norm(s, axis=2)[..., None], sizes
        )
        things = [advice.unequal(problem, name) for name in trends[1]]
        yield Statistic("unequal noise", *scores, "{}", "{}", things)
    if "tails" in cures:
        shapes = shape_of(r.mT)
        for name in ("skew", "tails"):
            yield Statistic(name, *found.both(np.asarray, shapes[name]), *cures[name])
    if follows.sum() >= LEAST_ROWS:
        r = found.values[:, 0]  # clipped, or two wild rows side by side would be enough
        reach = 3 * np.abs(r).mean(axis=1, keepdims=True)
        r = np.clip(r, -reach, reach)
        r -= r @ axes @ axes.T + r.mean(axis=1, keepdims=True)
        lagged = (r[:, 1:] * r[:, :-1]) @ follows / follows.sum()
        scores = found.both(lambda r: lagged / np.mean(r**2, axis=1), r)
        yield Statistic("serial correlation", *scores, too_high=advice.SERIAL)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Directions among the rows in which to look. The name None is for the fitted value."""

    problem: Regression
    fitted: Array

    @cached_property
    def columns(self) -> dict[str | None, pd.Series]:
        inputs = self.problem.data.inputs
        named = {} if inputs is None else dict(inputs.iloc[:, :MOST_INPUTS].items())
        varies = np.ptp(self.fitted) > 1e-10 * np.abs(self.fitted).max()
        # With a single input, the fitted value would only repeat it, with vaguer advice.
        return named | ({None: pd.Series(self.fitted)} if varies and len(named) != 1 else {})

    def bends(self, sd: Array) -> tuple[Array, list[str | None]]:
        """Smooth functions of each number, less what the model's own terms can follow."""
        found = [
            (name, curve)
            for name, column in self.columns.items()
            if column.dtype != "category" and column.nunique() > 2
            for curve in (*_smooth(column, 4)[1:], _standard(column.to_numpy()) ** 2)
        ]
        if not found:
            return np.empty((len(sd), 0)), []
        matrix, curves = self.problem.data.matrix, np.array([each for _, each in found]).T
        matrix = np.column_stack([np.ones(len(sd)), matrix[:, :MOST_TERMS]])
        if self.problem.data.has_intercept or self.problem.family == "ordinal":
            matrix[:, 1:] -= matrix[:, 1:].mean(axis=0)
        else:  # a missing intercept is a misfit too
            matrix = matrix[:, 1:]
        matrix, curves = sd[:, None] * matrix, sd[:, None] * curves
        matrix /= np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
        left = curves - matrix @ np.linalg.lstsq(matrix, curves, rcond=1e-9)[0]
        new = np.linalg.norm(left, axis=0) > 1e-5 * np.linalg.norm(curves, axis=0)
        return left[:, new], [name for (name, _), keep in zip(found, new, strict=True) if keep]

    def trends(self) -> tuple[Array, list[str | None]]:
        """Of unit length: a rise and a dip along each number, and each common level."""
        found: list[tuple[str | None, Array]] = []
        for name, column in self.columns.items():
            if column.dtype == "category":
                counts = column.value_counts()
                common = counts.index[counts > 2][: MOST_LEVELS if len(counts) > 2 else 1]
                found += [(name, (column == level).to_numpy(float)) for level in common]
            else:
                found += [(name, each) for each in _smooth(column, 2)[: column.nunique() - 1]]
        found = [(name, _standard(each)) for name, each in found if np.ptp(each) > 1e-9]
        directions = np.array([each for _, each in found]).T / np.sqrt(len(self.fitted))
        return directions, [name for name, _ in found]


def _chosen_rows(problem: Regression, rng: np.random.Generator) -> tuple[Array, Array]:
    """A few thousand observations at most; and whether each is the next in time after the last."""
    data, order = problem.data, sequence(problem.data)
    total = problem.data.n_cases
    if order is None:
        places = np.sort(rng.choice(total, min(total, MOST_ROWS), replace=False))
        if data.weights is not None:
            places = np.searchsorted(np.cumsum(data.weights), places, side="right")
        return np.minimum(places, len(data.y) - 1), np.zeros(len(places) - 1)
    places = np.arange(total)
    if total > MOST_ROWS:
        firsts = 2 * np.sort(rng.choice(total // 2, MOST_ROWS // 2, replace=False))
        places = np.column_stack([firsts, firsts + 1]).ravel()
    return order[places], 1.0 * (np.diff(places) == 1)


def _smooth(column: pd.Series, degree: int) -> list[Array]:
    """Legendre polynomials in the ranks, which no outlying input can dominate."""
    ranks = (2 * column.rank().to_numpy() - 1) / len(column) - 1
    return list(np.polynomial.legendre.legvander(ranks, degree).T[1:])


def _standard(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def _t_values(residuals: Array, directions: Array) -> Array:
    """Each row's own square stands for its variance, so that other misfits do not count here."""
    return _times(residuals, directions) / np.sqrt(_times(residuals**2, directions**2))


def _times(residuals: Array, directions: Array) -> Array:
    """As `@`, in one product rather than one for each replicate."""
    return np.tensordot(residuals, directions, 1)
