"""Coordinates for a regression's coefficients that do not depend on how its columns are coded.

A *root* is a matrix R for which |R coef|^2 is the mean square of the surface X coef. Any two codings
of a model have roots that agree on every surface, so a prior that is round in R coef is one prior.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import (
    RANK_TOLERANCE,
    Compressed,
    compress,
    compress_rows,
    null_space,
)
from bayesmodels.catalogue.regression.crossing import independent_root
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class ColumnSpace:
    terms: tuple[str, ...]
    center: Array
    scale: Array
    """With `center`, as in `priors.Whitened`; or a diagonal, as in `priors.Standardized`."""
    has_level: bool
    """Whether the columns span a constant. The first coordinate is then the mean of X coef."""
    slopes: int
    """How many other coordinates there are or, unless `crowded`, how many the rows determine."""
    crowded: bool
    """Whether there are so many columns that they could fit any response, and so must be shrunk."""

    @classmethod
    def of(cls, data: RegressionData) -> Self:
        rows, terms = compress(data), len(data.terms)
        crowded = is_crowded(data)
        center, scale = _moments(data, rows)
        constant = np.eye(1, terms)[0] if data.has_intercept else _constant(data, rows)
        rank = terms if crowded else rows.rank
        independent = independent_root(data) if crowded or rank < terms else None
        if crowded and independent is None and (constant is None or data.has_intercept):
            return cls(
                data.terms, center, scale, data.has_intercept, terms - data.has_intercept, True
            )
        # One column makes way for the constant. The rest, less their means, are whitened.
        rest, first = np.eye(terms), np.empty((0, terms))
        if constant is not None:
            pivot = int(np.argmax(np.abs(constant) * rows.norms))
            rest = np.delete(rest - np.outer(constant / constant[pivot], rest[pivot]), pivot, 0)
            first = constant[None] if data.has_intercept else data.matrix.mean(axis=0)[None]
            kept = np.delete(np.arange(terms), pivot)
            if not data.has_intercept:
                ones = np.ones((len(data.y), 1))
                rows = compress_rows(np.hstack([ones, data.matrix[:, kept]]), data.y, True)
            independent = None if independent is None else independent[1:, kept]
        start = int(constant is not None)
        sizes = rows.yardsticks[start:] / np.sqrt(rows.rows)
        root = np.eye(len(sizes))
        if independent is not None:
            root = _completed(independent / sizes, root)
        if not crowded:
            fitted = rows.design[start:, start:] / rows.yardsticks[start:]
            root = _completed(fitted, root, rank - start)
        scale = np.vstack([first, (root * sizes) @ rest])
        return cls(data.terms, center, scale, bool(start), rank - start, crowded)

    def prior(
        self,
        level: priors.Normal,
        effect: float,
        sigma: priors.ScalarPrior | None,
        nu: float | None,
    ) -> priors.Standardized:
        shared = level if self.has_level else None, effect, sigma, self.center, self.scale, nu
        if self.scale.ndim == 1:
            return priors.Standardized(*shared)
        return priors.Whitened(*shared, self.terms)


def is_crowded(data: RegressionData) -> bool:
    """Whether the columns are as many as the rows, and can fit every distinct row as they please."""
    if len(data.terms) < len(data.y):
        return False
    return compress(data).rank >= len(np.unique(data.matrix, axis=0))


def column_moments(data: RegressionData) -> tuple[Array, Array]:
    """Each column's mean, or zero without an intercept, and its root mean square about that."""
    return _moments(data, compress(data))


def _moments(data: RegressionData, rows: Compressed) -> tuple[Array, Array]:
    scale = np.linalg.norm(rows.design, axis=0) / np.sqrt(rows.rows)
    # A constant column's mean has a rounding error, which would pass for a spread.
    flat = scale <= 1e-11 * np.abs(rows.center)
    flat[flat] = np.ptp(data.matrix[:, flat], axis=0) <= 1e-14 * np.abs(rows.center[flat])
    if (confounded := flat & (rows.center != 0)).any():
        raise DataError(
            f"The columns {listing(np.array(data.terms)[confounded])} are constant, so they cannot "
            "be told from the intercept. Leave them out."
        )
    return rows.center, np.where(flat, 1.0, scale)  # a column of zeros has no effect


def _constant(data: RegressionData, rows: Compressed) -> Array | None:
    """The combination of columns that is all ones, as in `y ~ 0 + group`, if there is one."""
    ones = compress_rows(data.matrix, np.ones(len(data.y)), False)
    exact = ones.squares(ones.least_squares) <= RANK_TOLERANCE**2 * len(data.y) * 1e4
    # Columns that could fit anything fit a constant too, but no model is meant by that.
    return ones.least_squares if exact and rows.rank < rows.rows else None


def _completed(root: Array, fallback: Array, rank: int | None = None) -> Array:
    """A square root of full rank: `root`, and `fallback` in the directions that it does not see."""
    count = root.shape[1]
    if rank == count:
        return root[:count]
    _, sizes, axes = np.linalg.svd(root)
    rank = count - len(null_space(root)) if rank is None else rank
    unseen = np.linalg.qr(fallback @ axes[rank:].T)[0].T @ fallback
    return np.vstack([sizes[:rank, None] * axes[:rank], unseen])
