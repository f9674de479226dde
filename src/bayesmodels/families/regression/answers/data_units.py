"""Undoing the transform of a response, such as log(y), to give answers in the data's units."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.expressions import function_of
from bayesmodels.data.formulas.response_transform import Transform, transform_of
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.families.regression.problem import Regression
from bayesmodels.numerics.fences import fences
from bayesmodels.numerics.marginals import Marginals, Mixture

type Scale = Literal["model", "data"]

NODES = 20
"""The number of Gauss-Hermite nodes. They reach 7.6 sds, about as far as a distribution function
can be inverted in double precision."""
QUARTILE_SCORES = (-0.6745, 0.0, 0.6745)
"""The quartiles of a standard normal."""
TAIL_SHARE_OF_MEAN = 1e-3
"""An integral has converged if its outermost terms leave three digits of the mean unchanged."""
TAIL_SHARE_OF_SD = 1e-4
"""The same allowance as a share of the spread, for a mean that is close to the median."""


def transform_to_undo(
    problem: Regression, scale: str
) -> Callable[[pd.DataFrame], Transform] | None:
    """Return the function that gives the response's transform at some inputs.

    It is None if this `scale` has nothing to undo.
    """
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
    """Return the scale on which a ratio means something: the data's, for a response like log(y).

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


def data_moments(distribution: Mixture, transform: Transform) -> tuple[Array, Array]:
    """Return each component's mean and variance in the data's units. Shape (components, rows) each.

    The exponential of a normal has the lognormal's moments, and the rest take a quadrature. Where
    the noise leaves no mean, as Student's t does for a log, the moments are fenced.
    """
    with np.errstate(all="ignore"):
        if distribution.family == "norm" and (rate := transform.log_rate):  # a lognormal
            mean, sd = np.broadcast_arrays(*distribution.arguments)
            centre = mean + rate * sd**2 / 2
            lognormal_mean = transform.inverse(centre)
            distance_from_limit = lognormal_mean - transform.inverse(np.full_like(centre, -np.inf))
            return lognormal_mean, distance_from_limit**2 * np.expm1((rate * sd) ** 2)
        mean, variance, diverges = np.array(np.nan), np.array(np.nan), np.array(True)
        if not (distribution.family == "t" and transform.log_rate):
            mean, variance, diverges = _by_quadrature(distribution, transform, (-np.inf, np.inf))
        if not diverges.any():
            return mean, variance
        quartiles = np.array([transform.inverse(distribution.at_score(z)) for z in QUARTILE_SCORES])
        fenced_mean, fenced_variance, _ = _by_quadrature(distribution, transform, fences(quartiles))
        return np.where(diverges, fenced_mean, mean), np.where(diverges, fenced_variance, variance)


def _by_quadrature(
    distribution: Mixture, transform: Transform, limits: tuple[Array | float, Array | float]
) -> tuple[Array, Array, Array]:
    """Return the mean and variance of y, clipped to `limits`, and whether the integrals diverge."""
    scores, weights = np.polynomial.hermite_e.hermegauss(NODES)
    median = transform.inverse(distribution.at_score(0.0))
    first_moment, second_moment, outermost_terms = np.zeros((3, *median.shape))
    for score, weight in zip(scores, weights / weights.sum(), strict=True):
        deviation = np.clip(transform.inverse(distribution.at_score(score)), *limits) - median
        first_moment, second_moment = (
            first_moment + weight * deviation,
            second_moment + weight * deviation**2,
        )
        if abs(score) == abs(scores[0]):
            outermost_terms = outermost_terms + weight * np.abs(deviation)
    # Terms that have not died away by the last node belong to an integral that diverges.
    negligible = TAIL_SHARE_OF_MEAN * np.abs(first_moment) + TAIL_SHARE_OF_SD * np.sqrt(
        second_moment
    )
    diverges = ~(outermost_terms <= negligible) | np.isinf(second_moment)
    return median + first_moment, np.maximum(second_moment - first_moment**2, 0), diverges


@dataclass(frozen=True, eq=False)
class InDataUnits:
    """The marginal distributions of y, from those of the transform of y that was modelled."""

    modelled: Marginals
    transform: Transform
    moments: Callable[[], tuple[Array, Array]]
    """The function that gives the means and sds of y, which do not follow from `modelled`."""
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
        """Return P(y <= x) for the rows at the positions `which`."""
        transform = self.transform.rows(which)
        z = transform.forward(x)
        # A value that does not survive the round trip is outside the support, on one side of it.
        possible = np.isclose(
            transform.inverse(z), x, rtol=1e-6, atol=1e-9 * np.abs(self._median[which])
        )
        below = self.modelled.cdf(np.where(possible, z, 0.0), which)
        return np.where(
            possible, np.where(transform.rises, below, 1 - below), x > self._median[which]
        )

    def quantile(self, q: float) -> Array:
        """Return each row's quantile. A decreasing transform, such as 1 / y, swaps the tails."""
        rises = self.transform.rises
        z = self.modelled.quantile(q if np.all(rises) else 1 - q)
        if np.any(rises) and not np.all(rises):
            z = np.where(rises, self.modelled.quantile(q), z)
        return self.transform.inverse(z)
