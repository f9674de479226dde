"""Coordinates for a regression's coefficients that do not depend on how its columns are coded.

A *root* is a matrix R for which |R coef|^2 is the mean square of the surface X coef. Any two codings
of a model have roots that agree on every surface, so a prior that is round in R coef is one prior.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import (
    RANK_TOLERANCE,
    compress,
    compress_rows,
    equivalent_rows,
)
from bayesmodels.catalogue.regression.default_priors.crossed_design import crossed_root
from bayesmodels.catalogue.regression.default_priors.reference_rows import ReferenceRows
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.numerics.factors import r_factor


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
    def of(cls, data: RegressionData, reference: ReferenceRows | None = None) -> Self:
        """Whiten the columns over the rows, which count alike unless a `reference` weighs them."""
        rows, terms, crowded = compress(data), len(data.terms), is_crowded(data)
        center, scale = column_moments(data)
        rank = terms if crowded else rows.rank
        whole = data.has_intercept and rank == terms and not crowded
        crossed = None if whole else crossed_root(data)
        constant = _constant(data, crossed)
        start = int(constant is not None)
        if crowded and crossed is None and start == data.has_intercept:
            return cls(data.terms, center, scale, bool(start), terms - start, crowded)
        # One column makes way for the constant. The others, less their means, are whitened.
        others, level, columns = np.eye(terms), np.empty((0, terms)), np.arange(terms)
        weighted = None if crowded or reference is None else reference.weighted
        if constant is not None:
            pivot = int(np.argmax(np.abs(constant) * np.linalg.norm(rows.design, axis=0)))
            columns = np.delete(np.arange(terms), pivot)
            others = (others - np.outer(constant / constant[pivot], others[pivot]))[columns]
            mean = weighted.mean if weighted else np.average(data.matrix, 0, data.weights)
            level = constant[None] if data.has_intercept else mean[None]
            if weighted and data.has_intercept:
                center = np.append(0.0, mean[1:])
            crossed = None if crossed is None else crossed[1:, columns]
            if not data.has_intercept:
                matrix, y, weights = equivalent_rows(data)
                rows = compress_rows(np.c_[np.ones(len(y)), matrix[:, columns]], y, True, weights)
        sizes = rows.yardsticks[start:] / np.sqrt(rows.rows)
        root = np.eye(len(sizes))
        if crossed is not None:
            root = _completed(crossed / sizes, root)
        if not crowded:
            fitted = rows.design[start:, start:] / rows.yardsticks[start:]
            if weighted:
                spread = weighted.about(weighted.mean * start)[:, columns]
                fitted = r_factor([spread / np.sqrt(weighted.count) / sizes])
            root = _completed(fitted, root, rank - start)
        scale = np.vstack([level, (root * sizes) @ others])
        return cls(data.terms, center, scale, bool(start), rank - start, crowded)

    def bounding(self, effects: Array) -> Self:
        """Narrow the prior in just the directions in which `effects @ coef` is wider than white.

        The precision R'R becomes the larger of itself and effects'effects, along their common axes.
        """
        start = int(self.has_level)
        if self.crowded or not len(effects):
            return self
        whitened = np.linalg.solve(self.scale.T, effects.T).T[:, start:]
        _, widths, axes = np.linalg.svd(whitened, full_matrices=False)
        scale = self.scale.copy()
        scale[start:] += (axes.T * np.maximum(widths - 1, 0)) @ (axes @ scale[start:])
        return replace(self, scale=scale)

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
    """Whether the columns are as many as the rows, and can fit nearly any distinct rows."""
    if len(data.terms) < data.n_cases:
        return False
    return compress(data).rank >= 0.9 * len(np.unique(equivalent_rows(data)[0], axis=0))


def column_moments(data: RegressionData) -> tuple[Array, Array]:
    """Each column's mean, or zero without an intercept, and its root mean square about that."""
    rows = compress(data)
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


def _constant(data: RegressionData, crossed: Array | None) -> Array | None:
    """The combination of columns that is one everywhere, as in `y ~ 0 + group`, if there is one."""
    terms, rows = len(data.terms), compress(data)
    if data.has_intercept:
        return np.eye(1, terms)[0]
    low, high = data.matrix.min(axis=0), data.matrix.max(axis=0)
    if (flat := (low == high) & (low != 0)).any():
        return np.eye(1, terms, flat.argmax())[0] / low[flat.argmax()]
    designs = [] if crossed is None else [(crossed, np.eye(1, len(crossed))[0])]
    if rows.rank < rows.rows:  # otherwise the columns fit a constant as they would anything
        matrix = equivalent_rows(data)[0]
        designs.append((matrix, np.ones(len(matrix))))
    for matrix, ones in designs:
        fit = compress_rows(matrix, ones, False)
        if fit.squares(fit.least_squares) <= (100 * RANK_TOLERANCE) ** 2 * (ones @ ones):
            return fit.least_squares
    return None


def _completed(root: Array, fallback: Array, rank: int | None = None) -> Array:
    """A square root of full rank: `root`, and `fallback` in the directions that it does not see."""
    count = root.shape[1]
    if rank == count:
        return root[:count]
    _, sizes, axes = np.linalg.svd(root)
    rank = int(np.sum(sizes > RANK_TOLERANCE * sizes.max(initial=0))) if rank is None else rank
    unseen = np.linalg.qr(fallback @ axes[rank:].T)[0].T @ fallback
    return np.vstack([sizes[:rank, None] * axes[:rank], unseen])
