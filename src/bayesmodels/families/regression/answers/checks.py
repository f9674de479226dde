"""Whether a regression's residuals look like those of data from the model.

Residuals are taken at each of a few posterior draws, where on such data they are distributed just
as the replicates' are. They are quantile residuals for a continuous response, whose replicates are
plain normal noise, and Pearson's for a discrete one, which need no jitter.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws, take
from bayesmodels.errors import DataError
from bayesmodels.families.regression.answers import advice
from bayesmodels.families.regression.answers.directions import CheckedInputs, Directions
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.neighbours import Neighbours, neighbours
from bayesmodels.families.regression.answers.residuals import expectations, normal_scores, outcomes
from bayesmodels.families.regression.problem import Regression
from bayesmodels.results.checks import (
    MOST_ROWS,
    REPLICATES,
    Statistic,
    column_moments,
    replicate_draws,
)

DRAWS = 25
"""The posterior draws at which residuals are taken. The data's statistic is the median over them,
which needs few."""
MOST_CATEGORIES = 4
"""The commonest categories of an unordered response that are checked. Each adds as much work again."""
LEAST_ROWS = 8
"""Fewer rows than this show no pattern."""
LEAST_SPARE_SHARE = 0.6
"""A point fit with a smaller share of spare rows bends its residuals too much to show a pattern."""
EXACT_FIT = 1e-10
"""Residuals below this share of the response's sd are rounding error."""
LEAST_SD = 1e-8
"""It keeps a Pearson residual finite where a fitted chance is 0 or 1."""
ROWS_FOR_A_CURVE = 10
"""At most one curve is projected out for so many rows, which leaves the other checks most of them."""
SERIAL_CLIP = 3
"""Residuals are clipped at so many times their mean size, or two wild rows side by side would be
taken for serial correlation."""
FIXED_SPREAD = ("bernoulli", "binomial", "poisson", "categorical")
"""The families in which, under the usual link, a row's information on its linear
predictor is its variance."""


def statistics(problem: Regression, draws: Draws, rng: np.random.Generator) -> Iterator[Statistic]:
    """Give the checks that suit the family, in the order in which failures are best mended."""
    rows, orders = _chosen_rows(problem, rng)
    sample = problem.with_data(problem.data.take(rows))
    residuals, y = ReplicatedResiduals.of(sample, draws, rng), sample.data.y
    if not sample.response.discrete and np.std(y - residuals.fitted) < EXACT_FIT * y.std():
        return
    skew = np.median(np.mean(residuals.values[:DRAWS] ** 3, axis=(1, 2)))
    cures = advice.for_family(problem, float(skew))
    # An optimum sits closer to the data than a draw does, by its share of the degrees of freedom.
    spare_share = 1.0
    if count_draws(draws) == 1:
        spare_share -= problem.description.n_parameters / problem.data.n_cases
    if "dispersion" in cures and spare_share > 0:
        observed, simulated = _observed_and_simulated(np.mean(residuals.values**2, axis=(1, 2)))
        yield Statistic("dispersion", observed / spare_share, simulated, *cures["dispersion"])
    if "zeros" in cures:
        yield Statistic("zeros", np.mean(y == 0), residuals.zeros, *cures["zeros"])
    if len(rows) >= LEAST_ROWS and spare_share > LEAST_SPARE_SHARE:
        yield from _patterns(sample, residuals, orders, cures)
    yield _level(sample, residuals, draws, cures, rng)


@dataclass(frozen=True, eq=False)
class ReplicatedResiduals:
    """The residuals of the data at a few draws, and those of data simulated from the same draws."""

    values: Array
    """The data's at each draw, and then the replicates'. Shape (DRAWS + REPLICATES, outcomes, rows)."""
    zeros: Array
    """The share of zeros in each replicate of a discrete response."""
    fitted: Array
    """Each row's median fitted value."""
    row_weights: Array
    """The root of each row's information on its linear predictor, up to a common factor."""

    @classmethod
    def of(cls, problem: Regression, draws: Draws, rng: np.random.Generator) -> Self:
        """Simulate the replicates, and take the residuals of them and of the data."""
        data, draws, per_draw = problem.data, replicate_draws(draws, DRAWS), REPLICATES // DRAWS
        means, y = expectations(problem, draws, data), outcomes(problem, data).T
        common = np.argsort(-y.sum(axis=1), kind="stable")[:MOST_CATEGORIES]
        uniform = rng.random(len(data.y))
        of_data, of_replicates, zeros, sds = [], [], [], []
        for i in range(DRAWS):
            distribution = problem.for_residuals(take(draws, slice(i, i + 1)))
            if not distribution.discrete:
                of_data.append(normal_scores(problem.response, distribution, data, uniform)[None])
                of_replicates.append(rng.standard_normal((per_draw, 1, len(data.y))))
                continue
            repeated = take(draws, np.full(per_draw, i))
            simulated = problem.distribution(repeated, data).sample(rng)[:, None]
            zeros.append(np.mean(simulated == 0, axis=(1, 2)))
            observed, mean, sd = data.y[None], distribution.mean, distribution.sd[None]
            if problem.family == "categorical":  # each common category is a yes-or-no outcome
                simulated, observed = simulated == common[:, None], y[common]
                mean = means[i].T[common]
                sd = np.sqrt(mean * (1 - mean))
            sds.append(np.maximum(sd, LEAST_SD))
            of_data.append((observed - mean) / sds[-1])
            of_replicates.append((simulated - mean) / sds[-1])
        is_weighted = problem.family in FIXED_SPREAD
        return cls(
            np.concatenate([of_data, *of_replicates]),
            np.ravel(zeros),
            fitted=np.median(means[..., common[0]], axis=0),
            row_weights=np.median(sds, axis=0)[0] if is_weighted else np.ones(len(data.y)),
        )


def _patterns(
    problem: Regression,
    residuals: ReplicatedResiduals,
    orders: list[Neighbours],
    cures: advice.Cures,
) -> Iterator[Statistic]:
    """Give the checks of curvature, unequal noise, skew, tails and serial correlation."""
    values, inputs = residuals.values, CheckedInputs(problem, residuals.fitted)
    _, n_outcomes, n_rows = values.shape
    curves = inputs.curves(residuals.row_weights)
    bend = np.empty((n_rows, 0))
    if curves.inputs:
        observed, simulated = _observed_and_simulated(_t_values(values, curves.vectors))
        texts = _advice_by_input(advice.bend, problem, curves) * n_outcomes
        yield Statistic("curvature", observed, simulated, texts, texts)
        # The clearest bend is taken out of the later checks. In rows that are sorted by its input,
        # it would otherwise pass for serial correlation.
        clearest = curves.inputs[np.argsort(-np.abs(observed[: len(curves.inputs)]))[0]]
        along_it = curves.vectors[:, [name == clearest for name in curves.inputs]]
        bend = np.linalg.qr(along_it[:, : max(1, n_rows // ROWS_FOR_A_CURVE)])[0]
    straightened = values - _project(_project(values, bend), bend.T)
    if "unequal noise" in cures and (trends := inputs.trends()).inputs:
        yield _unequal_noise(problem, straightened, trends)
    if "tails" in cures:
        shapes = column_moments(straightened.mT)
        for name in ("skew", "tails"):
            yield Statistic(name, *_observed_and_simulated(shapes[name]), *cures[name])
    if orders:
        yield _serial_correlation(problem, values[:, 0], bend, orders)


def _unequal_noise(problem: Regression, residuals: Array, trends: Directions) -> Statistic:
    """Correlate the residuals' sizes, less those that the model expects, with each trend."""
    sizes = np.abs(residuals)
    sizes -= sizes[DRAWS:].mean(axis=0)
    sizes -= sizes.mean(axis=2, keepdims=True)
    with np.errstate(all="ignore"):
        correlations = _project(sizes, trends.vectors) / np.linalg.norm(sizes, axis=2)[..., None]
    if_falling = _advice_by_input(partial(advice.unequal, rises=False), problem, trends)
    if_rising = _advice_by_input(advice.unequal, problem, trends)
    return Statistic("unequal noise", *_observed_and_simulated(correlations), if_falling, if_rising)


def _serial_correlation(
    problem: Regression, residuals: Array, bend: Array, orders: list[Neighbours]
) -> Statistic:
    """Correlate neighbours' residuals in each order, without the orthonormal columns of `bend`."""
    limit = SERIAL_CLIP * np.abs(residuals).mean(axis=1, keepdims=True)
    clipped = np.clip(residuals, -limit, limit)
    clipped -= clipped @ bend @ bend.T + clipped.mean(axis=1, keepdims=True)
    covariances = np.array(
        [np.mean(clipped[:, order.earlier] * clipped[:, order.later], axis=1) for order in orders]
    )
    with np.errstate(all="ignore"):
        correlations = (covariances / np.mean(clipped**2, axis=1)).T
    texts = [advice.serial(problem, order) for order in orders]
    return Statistic("serial correlation", *_observed_and_simulated(correlations), too_high=texts)


def _level(
    problem: Regression,
    residuals: ReplicatedResiduals,
    draws: Draws,
    cures: advice.Cures,
    rng: np.random.Generator,
) -> Statistic:
    """Check the t value of the mean residual and, for amounts, that in the data's units too.

    A model of the log can have the first right and the second far off, if the log is not normal.
    """
    t_values = _t_values(residuals.values, residuals.row_weights[:, None])[..., 0]
    if_low, if_high = ([text] * t_values.shape[1] for text in cures["level"])
    with suppress(DataError):  # the response's transform cannot be undone
        response = MeanResponse.on(problem, "data")
        if response.may_lack_mean and problem.independent and not problem.response.discrete:
            errors = _errors_in_data_units(response, replicate_draws(draws, DRAWS), rng)
            t_values = np.c_[t_values, _t_values(errors, np.ones((errors.shape[1], 1)))]
            mean_too_high, mean_too_low = advice.overall_mean(problem, response.name)
            if_low, if_high = [*if_low, mean_too_high], [*if_high, mean_too_low]
    return Statistic("level", *_observed_and_simulated(t_values), if_low, if_high)


def _errors_in_data_units(response: MeanResponse, draws: Draws, rng: np.random.Generator) -> Array:
    """Return y - E[y] for the data and then the replicates. Shape (DRAWS + REPLICATES, rows)."""
    problem, data = response.problem, response.problem.data
    which = np.repeat(np.arange(DRAWS), REPLICATES // DRAWS)
    y, replicates = data.y, problem.distribution(take(draws, which), data).sample(rng)
    if response.transform_at is not None:
        y, replicates = map(response.transform_at(data.held_inputs).inverse, (y, replicates))
    means = response.at(draws, data)[..., 0]
    return np.concatenate([y - means, replicates - means[which]])


def _chosen_rows(problem: Regression, rng: np.random.Generator) -> tuple[Array, list[Neighbours]]:
    """Choose at most `MOST_ROWS` observations, and find their neighbours in each plausible order."""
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
    rows = data.rows_of(rows)
    return np.minimum(rows, len(data.y) - 1), [order.among(rows) for order in orders]


def _observed_and_simulated(values: Array) -> tuple[Array, Array]:
    """Split (DRAWS + REPLICATES, ...) statistics into the data's medians and the replicates' values."""
    values = values.reshape(len(values), -1)
    return np.median(values[:DRAWS], axis=0), values[DRAWS:]


def _advice_by_input(
    write: Callable[[Regression, str | None], str], problem: Regression, directions: Directions
) -> list[str]:
    """Return the advice for each direction, writing it once for each input."""
    by_input = {name: write(problem, name) for name in set(directions.inputs)}
    return [by_input[name] for name in directions.inputs]


def _t_values(residuals: Array, directions: Array) -> Array:
    """Return sum(r d) / sqrt(sum(r^2 d^2)) for (..., rows) residuals and (rows, k) directions.

    Each row's own square stands for its variance, so that unequal noise does not count here.
    """
    with np.errstate(all="ignore"):
        return _project(residuals, directions) / np.sqrt(_project(residuals**2, directions**2))


def _project(residuals: Array, directions: Array) -> Array:
    """Return `residuals @ directions`, in one matrix product rather than one for each replicate."""
    return np.tensordot(residuals, directions, 1)
