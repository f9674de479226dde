"""Undoing the transform of a response, such as log(y), to speak in the data's units."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.expressions import function_of
from bayesmodels.data.inverse import Transform, transform_of
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.numerics.fences import fences
from bayesmodels.numerics.marginals import Marginals, Mixture

type Scale = Literal["model", "data"]

NODES = 20
"""Gauss-Hermite nodes. They reach 7.6 sds, as far as a distribution function can be inverted."""
QUARTILE_SCORES = (-0.6745, 0.0, 0.6745)
"""The quartiles of a standard normal."""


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


def scale_of_ratios(problem: Regression) -> Scale:
    """The scale on which a ratio means something: the data's, if the response is such as log(y).

    A ratio of mean logs would change with the units. Plain arithmetic, as in I(cost / visits) or
    I(after - before), makes a quantity in its own right, and so does a magnitude or a count.
    """
    design = problem.data.design
    if not isinstance(design, FormulaDesign) or problem.response.discrete:
        return "model"
    is_rescaled = any(
        isinstance(node, ast.Pow)
        or (isinstance(node, ast.Call) and function_of(node) not in ("I", "abs"))
        for node in ast.walk(design.parsed.response.tree)
    )
    return "data" if is_rescaled else "model"


def data_moments(given: Mixture, transform: Transform) -> tuple[Array, Array]:
    """The mean and variance of each component in the data's units: (components, m) each.

    Where the noise itself leaves no mean, as Student's t does for a log, they are fenced.
    """
    with np.errstate(all="ignore"):
        if given.family == "norm" and (rate := transform.log_rate):  # a lognormal
            mean, sd = np.broadcast_arrays(*given.arguments)
            centre = mean + rate * sd**2 / 2
            first = transform.inverse(centre)
            size = first - transform.inverse(np.full_like(centre, -np.inf))
            return first, size**2 * np.expm1((rate * sd) ** 2)
        mean, variance, diverges = np.array(np.nan), np.array(np.nan), np.array(True)
        if not (given.family == "t" and transform.log_rate):
            mean, variance, diverges = _by_quadrature(given, transform, (-np.inf, np.inf))
        if not diverges.any():
            return mean, variance
        quartiles = np.array([transform.inverse(given.at_score(z)) for z in QUARTILE_SCORES])
        fenced_mean, fenced_variance, _ = _by_quadrature(given, transform, fences(quartiles))
        return np.where(diverges, fenced_mean, mean), np.where(diverges, fenced_variance, variance)


def _by_quadrature(
    given: Mixture, transform: Transform, ends: tuple[Array | float, Array | float]
) -> tuple[Array, Array, Array]:
    """The mean and variance of values that are held within these ends, and whether they diverge."""
    scores, weights = np.polynomial.hermite_e.hermegauss(NODES)
    origin = transform.inverse(given.at_score(0.0))
    first, second, edge = np.zeros((3, *origin.shape))
    for score, weight in zip(scores, weights / weights.sum(), strict=True):
        gap = np.clip(transform.inverse(given.at_score(score)), *ends) - origin
        first, second = first + weight * gap, second + weight * gap**2
        if abs(score) == abs(scores[0]):
            edge = edge + weight * np.abs(gap)
    # Terms that have not died away by the last node belong to an integral that diverges.
    diverges = ~(edge <= 1e-3 * np.abs(first) + 1e-4 * np.sqrt(second)) | np.isinf(second)
    return origin + first, np.maximum(second - first**2, 0), diverges


@dataclass(frozen=True, eq=False)
class InDataUnits:
    """The marginals of y, from those of its transform."""

    modelled: Marginals
    transform: Transform
    moments: Callable[[], tuple[Array, Array]]
    """It gives the means and sds of y, which do not follow from `modelled`."""
    discrete = False

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return self.moments()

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
