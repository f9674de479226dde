"""Whether a regression's residuals look like those of data from the model.

Residuals are taken at each of a few posterior draws, where on such data they are distributed just
as the replicates' are. They are quantile residuals for a continuous response, whose replicates are
plain normal noise, and Pearson's for a discrete one, which need no jitter.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.answers import advice
from bayesmodels.catalogue.regression.answers.mean_response import MeanResponse
from bayesmodels.catalogue.regression.answers.neighbours import Neighbours, neighbours
from bayesmodels.catalogue.regression.answers.residuals import expectations, normal_scores, outcomes
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, Draws, count_draws, take
from bayesmodels.errors import DataError
from bayesmodels.results.checks import (
    MOST_ROWS,
    REPLICATES,
    Statistic,
    column_moments,
    replicate_draws,
)

DRAWS = 25
MOST_INPUTS, MOST_LEVELS, MOST_CATEGORIES, MOST_TERMS = 50, 20, 4, 300
LEAST_ROWS, EXACT = 8, 1e-10
FIXED_SPREAD = ("bernoulli", "binomial", "poisson", "categorical")
"""Under their usual links, what a row says of the linear predictor is in proportion to its sd."""


def statistics(problem: Regression, draws: Draws, rng: np.random.Generator) -> Iterator[Statistic]:
    """The checks that suit the family, with what is best mended first at the top."""
    rows, orders = _chosen_rows(problem, rng)
    some = problem.with_data(problem.data.take(rows))
    found = Residuals.of(some, draws, rng)
    skew = np.median(np.mean(found.values[:DRAWS] ** 3, axis=(1, 2)))
    cures = advice.for_family(problem, float(skew))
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
        yield from _patterns(some, found, orders, cures)
    yield _level(some, found, draws, cures, rng)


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
    problem: Regression, found: Residuals, orders: list[Neighbours], cures: advice.Cures
) -> Iterator[Statistic]:
    r, inputs = found.values, Inputs(problem, found.fitted)
    bends, names = inputs.bends(found.sd)
    axes = bends[:, :0]
    if names:
        scores = found.both(lambda r: _t_values(r, bends))
        by_name = {name: advice.bend(problem, name) for name in set(names)}
        texts = [by_name[name] for name in names] * r.shape[1]
        yield Statistic("curvature", *scores, texts, texts)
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
        by_name = {name: advice.unequal(problem, name) for name in set(trends[1])}
        texts = [by_name[name] for name in trends[1]]
        yield Statistic("unequal noise", *scores, texts, texts)
    if "tails" in cures:
        shapes = column_moments(r.mT)
        for name in ("skew", "tails"):
            yield Statistic(name, *found.both(np.asarray, shapes[name]), *cures[name])
    if orders:
        r = found.values[:, 0]  # clipped, or two wild rows side by side would be enough
        reach = 3 * np.abs(r).mean(axis=1, keepdims=True)
        r = np.clip(r, -reach, reach)
        r -= r @ axes @ axes.T + r.mean(axis=1, keepdims=True)
        lagged = np.array([np.mean(r[:, o.earlier] * r[:, o.later], axis=1) for o in orders])
        scores = found.both(lambda r: (lagged / np.mean(r**2, axis=1)).T, r)
        texts = [advice.serial(problem, order) for order in orders]
        yield Statistic("serial correlation", *scores, too_high=texts)


def _level(
    problem: Regression,
    found: Residuals,
    draws: Draws,
    cures: advice.Cures,
    rng: np.random.Generator,
) -> Statistic:
    """The t value of the mean residual and, for amounts, that of their mean in the data's units.

    A model of the log can have the first right and the second far off, if the log is not normal.
    """
    observed, simulated = found.both(lambda r: _t_values(r, found.sd[:, None]))
    low, high = ([text] * len(observed) for text in cures["level"])
    with suppress(DataError):  # the response's transform cannot be undone
        response = MeanResponse.on(problem, "data")
        if response.may_lack_mean and not problem.response.discrete:
            gaps = _gaps_in_data_units(response, replicate_draws(draws, DRAWS), rng)
            overall = found.both(lambda r: _t_values(r, np.ones((r.shape[1], 1))), gaps)
            observed, simulated = np.append(observed, overall[0]), np.c_[simulated, overall[1]]
            too_high, too_low = advice.overall_mean(problem, response.name)
            low, high = [*low, too_high], [*high, too_low]
    return Statistic("level", observed, simulated, low, high)


def _gaps_in_data_units(response: MeanResponse, draws: Draws, rng: np.random.Generator) -> Array:
    """y - E[y] of the data at each draw, and then of the replicates: (DRAWS + REPLICATES, rows)."""
    problem, data = response.problem, response.problem.data
    which = np.repeat(np.arange(DRAWS), REPLICATES // DRAWS)
    y, copies = data.y, problem.distribution(take(draws, which), data).sample(rng)
    if response.transform_at is not None:
        y, copies = map(response.transform_at(data.held_inputs).inverse, (y, copies))
    means = response.at(draws, data)[..., 0]
    return np.concatenate([y - means, copies - means[which]])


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


def _chosen_rows(problem: Regression, rng: np.random.Generator) -> tuple[Array, list[Neighbours]]:
    """A few thousand observations at most, and the neighbours among them in each plausible order."""
    data, orders = problem.data, neighbours(problem.data)
    if data.n_cases > MOST_ROWS and orders:  # rows are drawn in pairs, or few would be neighbours
        count, picked = MOST_ROWS // (2 * len(orders)), []
        for order in orders:
            pairs = rng.choice(len(order.earlier), min(count, len(order.earlier)), replace=False)
            picked += [order.earlier[pairs], order.later[pairs]]
        rows = np.unique(np.concatenate(picked))
        others = rng.permutation(np.delete(np.arange(data.n_cases), rows))
        rows = np.union1d(rows, others[: MOST_ROWS - len(rows)])
    else:
        rows = np.sort(rng.choice(data.n_cases, min(data.n_cases, MOST_ROWS), replace=False))
    if data.weights is not None:
        rows = np.searchsorted(np.cumsum(data.weights), rows, side="right")
    return np.minimum(rows, len(data.y) - 1), [order.among(rows) for order in orders]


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
