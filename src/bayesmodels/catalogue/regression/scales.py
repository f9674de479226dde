"""Undoing the transform of a response, such as log(y), to speak in the data's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.inverse import Transform, transform_of
from bayesmodels.data.rows import RegressionData
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.numerics.marginals import Marginals, Mixture, pooled_moments
from bayesmodels.problem import Predictive

type Scale = Literal["model", "data"]

NODES = 20
"""Gauss-Hermite nodes. They reach 7.6 sds, as far as a distribution function can be inverted."""


def undoing(problem: Regression, scale: str) -> Callable[[pd.DataFrame], Transform] | None:
    """If there is a transform to undo on this scale: how to get it at some inputs."""
    if scale not in (scales := ("model", "data")):
        raise MethodError(f"There is no scale {scale!r}. {suggest(scale, scales)}")
    data, design = problem.data, problem.data.design
    if scale == "model" or not isinstance(design, FormulaDesign) or design.response_column:
        return None
    if data.coding is not None:  # an event, such as I(y > 0), has no other units
        return None
    if problem.response.discrete or problem.response.has_zeros:
        raise DataError(
            f"family={problem.family!r} cannot undo {data.response!r}. Use scale='model'."
        )
    return transform_of(design)


def in_data_units(
    modelled: Predictive,
    problem: Regression,
    draws: Draws,
    rows: RegressionData,
    transform: Transform,
) -> Predictive:
    """The predictive of y at these rows, from that of its transform."""

    def marginals(part: slice) -> InDataUnits:
        given = problem.distribution(draws, rows.take(part))
        return InDataUnits(modelled.marginals(part), given, transform.rows(part))

    def simulate(rng: np.random.Generator) -> Array:
        return transform.inverse(modelled.simulate(rng))

    return replace(modelled, columns=(transform.name,), marginals=marginals, simulate=simulate)


def data_moments(given: Mixture, transform: Transform) -> tuple[Array, Array]:
    """The mean and variance of each component in the data's units. They may be infinite."""
    with np.errstate(all="ignore"):
        if given.family == "norm" and (rate := transform.log_rate):  # a lognormal
            mean, sd = np.broadcast_arrays(*given.arguments)
            centre = mean + rate * sd**2 / 2
            first = transform.inverse(centre)
            size = first - transform.inverse(np.full_like(centre, -np.inf))
            return first, size**2 * np.expm1((rate * sd) ** 2)
        scores, weights = np.polynomial.hermite_e.hermegauss(NODES)
        origin = transform.inverse(given.at_score(0.0))
        first, second, edge = np.zeros((3, *origin.shape))
        for score, weight in zip(scores, weights / weights.sum(), strict=True):
            gap = transform.inverse(given.at_score(score)) - origin
            first, second = first + weight * gap, second + weight * gap**2
            if abs(score) == abs(scores[0]):
                edge = edge + weight * np.abs(gap)
        # Terms that have not died away by the last node belong to an integral that diverges.
        endless = ~(edge <= 1e-3 * np.abs(first) + 1e-4 * np.sqrt(second)) | np.isinf(second)
        if given.family == "t" and transform.log_rate:
            endless[:] = True
        mean = np.where(endless, np.copysign(np.inf, first), origin + first)
        return mean, np.where(endless, np.inf, np.maximum(second - first**2, 0))


@dataclass(frozen=True, eq=False)
class InDataUnits:
    """The marginals of y, from those of its transform."""

    modelled: Marginals
    given: Mixture
    """The same with a component for each draw, from which the moments come."""
    transform: Transform
    discrete = False

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        means, variances = data_moments(self.given, self.transform)
        return pooled_moments(np.full(len(means), 1 / len(means)), means, variances)

    @cached_property
    def _median(self) -> Array:
        return self.transform.inverse(self.modelled.mean)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    def cdf(self, x: Array, which: Array) -> Array:
        own = self.transform.rows(which)
        z = own.forward(x)
        possible = np.isclose(own.inverse(z), x, rtol=1e-6, atol=1e-9 * np.abs(self._median[which]))
        below = self.modelled.cdf(np.where(possible, z, 0.0), which)
        return np.where(possible, np.where(own.rises, below, 1 - below), x > self._median[which])

    def quantile(self, q: float) -> Array:
        rises = self.transform.rises
        z = self.modelled.quantile(q if np.all(rises) else 1 - q)
        if np.any(rises) and not np.all(rises):
            z = np.where(rises, self.modelled.quantile(q), z)
        return self.transform.inverse(z)
