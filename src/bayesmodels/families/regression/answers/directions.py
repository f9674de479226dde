"""The patterns along the inputs that a regression's checks look for in its residuals.

Each pattern is a direction: a vector with a number for each row, against which residuals are summed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.problem import Regression

MOST_INPUTS = 50
"""The inputs that are looked along. Each further one costs time, and some of the check's power."""
MOST_LEVELS = 20
"""The levels of a factor, commonest first, whose spread is compared with the rest."""
MOST_COLUMNS = 300
"""The columns of the design that are projected out of a curve, at a cost that grows as their square."""
CURVE_DEGREE = 4
"""Polynomials up to this degree can follow a hump, an S, or two humps."""
TREND_DEGREE = 2
"""A spread may rise along an input, or be largest at both its ends."""
LEAST_REMAINDER = 1e-5
"""The model's own terms follow a curve if they leave less than this share of its length."""
LEAST_VARIATION = 1e-10
"""Fitted values whose range is below this share of their size differ only by rounding."""
ROUNDING = 1e-9
"""A relative size below which a direction is taken to be empty."""


class Directions(NamedTuple):
    """Some patterns among the rows, each with the input that it lies along."""

    vectors: Array
    """Shape (rows, directions)."""
    inputs: list[str | None]
    """The name of each one's input, or None for the fitted value."""


@dataclass(frozen=True, eq=False)
class CheckedInputs:
    """A regression's inputs and its (rows,) fitted values, along which misfit is sought."""

    problem: Regression
    fitted: Array

    def curves(self, row_weights: Array) -> Directions:
        """Return smooth functions of each numeric input, less what the model's terms can follow.

        Both are first multiplied by the (rows,) `row_weights`, as in weighted least squares.
        """
        named_curves = [
            (name, curve)
            for name, column in self._columns.items()
            if column.dtype != "category" and column.nunique() > 2
            for curve in (
                *_rank_polynomials(column, CURVE_DEGREE)[1:],
                _standardised(column.to_numpy()) ** 2,
            )
        ]
        if not named_curves:
            return Directions(np.empty((len(row_weights), 0)), [])
        data = self.problem.data
        design = np.column_stack([np.ones(len(row_weights)), data.matrix[:, :MOST_COLUMNS]])
        if data.has_intercept or self.problem.family == "ordinal":
            design[:, 1:] -= design[:, 1:].mean(axis=0)
        else:  # a missing intercept is a misfit too
            design = design[:, 1:]
        design = row_weights[:, None] * design
        design /= np.maximum(np.linalg.norm(design, axis=0), np.finfo(float).tiny)
        curves = row_weights[:, None] * np.array([curve for _, curve in named_curves]).T
        remainders = curves - design @ np.linalg.lstsq(design, curves, rcond=ROUNDING)[0]
        is_new = np.linalg.norm(remainders, axis=0) > LEAST_REMAINDER * np.linalg.norm(
            curves, axis=0
        )
        names = [name for (name, _), kept in zip(named_curves, is_new, strict=True) if kept]
        return Directions(remainders[:, is_new], names)

    def trends(self) -> Directions:
        """Return a rise and a dip along each number, and each common level, all of unit length."""
        trends: list[tuple[str | None, Array]] = []
        for name, column in self._columns.items():
            if column.dtype == "category":
                counts = column.value_counts()
                # Of two levels, the second would only repeat the first.
                common = counts.index[counts > 2][: MOST_LEVELS if len(counts) > 2 else 1]
                trends += [(name, (column == level).to_numpy(float)) for level in common]
            else:
                polynomials = _rank_polynomials(column, TREND_DEGREE)[: column.nunique() - 1]
                trends += [(name, polynomial) for polynomial in polynomials]
        trends = [
            (name, _standardised(trend)) for name, trend in trends if np.ptp(trend) > ROUNDING
        ]
        vectors = np.array([trend for _, trend in trends]).T / np.sqrt(len(self.fitted))
        return Directions(vectors, [name for name, _ in trends])

    @cached_property
    def _columns(self) -> dict[str | None, pd.Series]:
        """The inputs by name, and the fitted value under None."""
        inputs = self.problem.data.inputs
        named = {} if inputs is None else dict(inputs.iloc[:, :MOST_INPUTS].items())
        varies = np.ptp(self.fitted) > LEAST_VARIATION * np.abs(self.fitted).max()
        # With a single input, the fitted value would only repeat it, with vaguer advice.
        return named | ({None: pd.Series(self.fitted)} if varies and len(named) != 1 else {})


def _rank_polynomials(column: pd.Series, degree: int) -> list[Array]:
    """Return the Legendre polynomials of degree 1 and up in the ranks, which no outlier dominates."""
    ranks = (2 * column.rank().to_numpy() - 1) / len(column) - 1
    return list(np.polynomial.legendre.legvander(ranks, degree).T[1:])


def _standardised(values: Array) -> Array:
    return (values - values.mean()) / values.std()
