"""The columns of a curve: a constant, a line, and the bends of one basis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import INTERCEPT, ArrayDesign
from bayesmodels.data.regression.reading import RegressionData, read_regression
from bayesmodels.data.tables.frames import as_column
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError
from bayesmodels.families.regression.curve.bases import Basis, Polynomials, Splines
from bayesmodels.families.regression.default_priors.defaults import INTERCEPT_WIDTH, Defaults
from bayesmodels.families.regression.default_priors.gross_outliers import (
    response_unit,
    typical_response,
)

EVEN_NODES = 256
"""The Gauss-Legendre nodes over the range of x. They integrate any allowed polynomial's square exactly."""
PEAK_KNOTS = 30
"""A far value that a spline with this many knots follows is a peak of the curve, and no outlier."""
LEAST_BEND = 1e-6
"""The least prior size of the bends, as a share of the response's sd. It keeps the prior proper for
points on an exact line."""
SAME_VALUE = 1e-12
"""Values of x that are closer than this share of their range differ only by rounding."""
CONSTANT_RANGE = 1e-14
"""An x whose range is below this share of its size, a few dozen roundings, is constant."""


@record()
class CurveDesign:
    """The columns [1, z, gain * (basis(z) - [1, z] @ lines)], with z = (x - center) / scale."""

    layout: Table
    center: float
    scale: float
    basis: Basis
    lines: Array
    """The intercept and slope of the line that fits each function best. Shape (2, functions)."""
    gain: float

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the columns. A polynomial of degree 0 has only the intercept."""
        return (INTERCEPT, "slope", *self.basis.labels) if self.basis.size else (INTERCEPT,)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.layout.columns

    def inputs(self, new: Any) -> pd.DataFrame:
        """Check new values of x, and return them as a table of one column."""
        return self.layout.matching(new).to_frame()

    def matrix(self, inputs: pd.DataFrame) -> Array:
        """Build the design matrix. Shape (rows, terms)."""
        z = (inputs.to_numpy()[:, 0] - self.center) / self.scale
        line = np.column_stack([np.ones_like(z), z])
        bends = self.gain * (self.basis.columns(z) - line @ self.lines)
        return np.ascontiguousarray(np.hstack([line, bends])[:, : len(self.terms)])

    def powers(self) -> Array:
        """Return the coefficients of 1, x, x^2, ... in each polynomial column. Shape (terms, powers)."""
        assert isinstance(self.basis, Polynomials)
        polynomial, count = np.polynomial.Polynomial, len(self.terms)
        z, one = polynomial([-self.center, 1.0]) / self.scale, polynomial([1.0])
        columns = [one, z, *self.basis.recur(z, one)[2:]][:count]
        return np.array([np.pad(column.coef, (0, count - len(column.coef))) for column in columns])


@dataclass(frozen=True, eq=False)
class CurvePoints(Defaults):
    """Checked (x, y) pairs, from which the design of any basis and size can be made.

    Averages over x count each row once, and one more row spread evenly over the range. So there
    are orthogonal polynomials of every degree, and they stay tame between the rows.
    """

    layout: Table
    x: Array

    @cached_property
    def distinct(self) -> Array:
        """The sorted values of x, without those that differ only by rounding."""
        values = np.unique(self.x)
        return values[np.append(True, np.diff(values) > SAME_VALUE * np.ptp(values))]

    @cached_property
    def _measure(self) -> tuple[Array, Array]:
        """The points and weights of an average over x: the rows, and the one evenly spread row."""
        nodes, weights = np.polynomial.legendre.leggauss(EVEN_NODES)
        even = self.distinct[0] + np.ptp(self.distinct) * (nodes + 1) / 2
        weights = np.append(np.ones(len(self.x)), weights / 2)
        return np.append(self.x, even), weights / weights.sum()

    def expanded(self, kind: type[Basis], size: int, natural: bool = False) -> RegressionData:
        """Return the regression of y on one basis.

        The columns are scaled so that weights with an sd of one bend the curve by about one. If
        `natural`, the weights are in the basis's own units instead.
        """
        x, weights = self._measure
        center = float(x[0] + weights @ (x - x[0]))
        scale = float(np.sqrt(weights @ (x - center) ** 2))
        z = (x - center) / scale
        basis = kind.over(z, weights, (self.distinct - center) / scale, size)
        lines, gain = np.zeros((2, len(basis.labels))), scale**kind.unit_power
        if kind is not Polynomials:
            line, columns = np.column_stack([np.ones_like(z), z]), basis.columns(z)
            lines = (weights * line.T) @ columns
            if not natural:
                gain = float(np.sum(weights @ (columns - line @ lines) ** 2) ** -0.5)
        design = CurveDesign(self.layout, center, scale, basis, lines, gain)
        return replace(self.data, design=design, matrix=design.matrix(pd.DataFrame(self.x)))

    @property
    def default(self) -> priors.Standardized:
        """The default prior of a curve, which is `shrinkage`."""
        return self.shrinkage

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        """The one prior for every basis and size, with bends scaled to what a line leaves over."""
        knots = max(min(PEAK_KNOTS, len(self.distinct) // 3), 3)
        typical = typical_response(self.expanded(Splines, knots) if knots > 3 else self.data)
        unit, level = response_unit(typical, self.data.response), float(typical.mean[0])
        kept = (typical.low <= self.data.y) & (self.data.y <= typical.high)
        x, y = self.x[kept] - self.x[kept].mean(), self.data.y[kept] - level
        bend_sd = max(float(np.std(y - x * (x @ y) / (x @ x or 1.0))), LEAST_BEND * unit)
        line_prior = priors.Normal([level, 0.0], INTERCEPT_WIDTH * unit)
        return priors.Standardized(line_prior, bend_sd, priors.HalfCauchy(unit), 0.0, 1.0)


def read_points(x: object, y: object) -> CurvePoints:
    """Check and pair x and y, leaving out the rows in which either is missing."""
    as_column(x, "x")
    as_column(y, "y")
    data = read_regression(x, y)
    assert isinstance(data.design, ArrayDesign) and data.x is not None
    if np.ptp(data.x) <= CONSTANT_RANGE * np.abs(data.x).max():
        what = "has only one row" if len(data.y) == 1 else "is constant"
        raise DataError(
            f"{data.design.input_names[0]!r} {what}. A curve needs at least two different values."
        )
    return CurvePoints(data, data.design.layout, data.x)
