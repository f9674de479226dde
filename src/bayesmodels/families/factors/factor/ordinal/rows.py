"""What a row's answers say of its scores, and so of its other cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.families.factors.factor.ordinal.items import Ratings
from bayesmodels.families.factors.factor.ordinal.posterior import propagated
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.multivariate.cell_marginals import WithAtoms, by_column, level_indicators
from bayesmodels.numerics.marginals import Marginals, Mixture

AVERAGED_CELLS = 4e6
"""An average over the posterior takes as many draws as cover so many cells, which is about a second."""
AVERAGED_DRAWS = (50, 1000)
"""The fewest and the most. Fifty give a score to well under a tenth of its own sd."""


class Given(NamedTuple):
    """Some draws, and under each the normal distribution of every row's scores given its answers."""

    parameters: FactorParameters
    scores: Array
    """(draws, rows, k)"""
    covariances: Array
    """(draws, rows, k, k)"""

    @property
    def means(self) -> Array:
        """The mean of each variable, if it were drawn afresh: (draws, rows, columns)."""
        return self.parameters.mean[:, None] + self.scores @ self.parameters.loadings.mT

    @property
    def sds(self) -> Array:
        """Its standard deviation: (draws, rows, columns)."""
        loadings = self.parameters.loadings[:, None]
        return np.sqrt(
            np.vecdot(loadings @ self.covariances, loadings) + self.parameters.noise_variances
        )


def draws_to_average(values: Array) -> int:
    """Say how many draws an average over these rows can afford."""
    return int(np.clip(AVERAGED_CELLS / values.size, *AVERAGED_DRAWS))


def given_rows(
    data: Ratings, parameters: FactorParameters, values: Array
) -> Iterator[tuple[slice, Given]]:
    """Yield blocks of the draws, each with what it says of the user's (rows, columns) values."""
    lower, upper = data.intervals(values)
    for draws in blocks(len(parameters), values.size * (parameters.k + 8)):
        yield (
            draws,
            Given(parameters[draws], *propagated(lower, upper, parameters[draws], True)[1:]),
        )


def expected_scores(
    data: Ratings, parameters: FactorParameters, values: Array, transform: Array | None
) -> Array:
    """Average E[T z | row] over the draws, where T is (draws, k, k) or the identity: (rows, k)."""
    total = np.zeros((len(values), parameters.k))
    for draws, given in given_rows(data, parameters, values):
        total += np.sum(
            given.scores if transform is None else given.scores @ transform[draws].mT, axis=0
        )
    return total / len(parameters)


def expected_rows(data: Ratings, parameters: FactorParameters, values: Array) -> Array:
    """Average, over the draws, the answers that each row would be expected to give again: (rows, columns)."""
    total = np.zeros(values.shape)
    for _, given in given_rows(data, parameters, values):
        expected, sds = data.unscale(given.means), given.sds
        for j, item in enumerate(data.items):
            if item:
                expected[..., j] = item.chances(expected[..., j], sds[..., j]) @ item.answers
        total += expected.sum(axis=0)
    return total / len(parameters)


def gap_marginals(data: Ratings, parameters: FactorParameters, values: Array) -> Marginals:
    """Return the distribution of each missing cell given the rest of its row, in row-major order."""
    is_gap = np.isnan(values)
    moments = [
        (given.means[:, is_gap], given.sds[:, is_gap])
        for _, given in given_rows(data, parameters, values)
    ]
    means, sds = map(np.vstack, zip(*moments, strict=True))
    columns = np.nonzero(is_gap)[1]

    def of_column(j: int) -> Marginals:
        mean, sd = means[:, columns == j], sds[:, columns == j]
        if not (item := data.items[j]):
            return Mixture("norm", (data.origin[j] + data.scale[j] * mean, data.scale[j] * sd))
        chances = item.chances(mean, sd).mean(axis=0).T
        if levels := data.given.levels.get(data.given.columns[j]):
            return level_indicators(np.equal.outer(np.arange(len(levels)), item.answers) @ chances)
        return WithAtoms(item.answers, chances, None)

    return by_column(data.given, values, of_column)


def draw_gaps(
    data: Ratings, parameters: FactorParameters, values: Array, rng: np.random.Generator
) -> Array:
    """Draw each row's scores, and then its missing cells: (draws, rows, columns)."""
    variables = np.empty((len(parameters), *values.shape))
    for draws, given in given_rows(data, parameters, values):
        shocks = np.linalg.cholesky(given.covariances) @ rng.standard_normal(
            (*given.scores.shape, 1)
        )
        variables[draws] = given._replace(scores=given.scores + shocks[..., 0]).means
    variables += rng.standard_normal(variables.shape) * np.sqrt(parameters.noise_variances)
    return np.where(np.isnan(values), data.answers(variables), values)
