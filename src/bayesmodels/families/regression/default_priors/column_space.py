"""Coordinates for a regression's coefficients that do not depend on how its columns are coded.

A *root* is a matrix R for which |R coef|^2 is the mean square of the surface X coef. Any two codings
of a model have roots that agree on every surface, so a prior that is round in R coef is one prior.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression.compressed import (
    RANK_TOLERANCE,
    compress,
    compress_rows,
    equivalent_rows,
)
from bayesmodels.families.regression.default_priors.crossed_design import crossed_root
from bayesmodels.families.regression.default_priors.reference_rows import ReferenceRows
from bayesmodels.numerics.factors import r_factor

CROWDED_RANK = 0.9
"""Columns whose rank is this share of the distinct rows can fit nearly any response."""
SUSPECT_SPREAD = 1e-11
"""A column whose sd is under this share of its mean may be constant, so its range is checked."""
CONSTANT_RANGE = 1e-14
"""A range under this share of the mean is a few dozen rounding errors, and counts as none."""


@dataclass(frozen=True, eq=False)
class ColumnSpace:
    """A regression's whitened coordinates, in which its wide prior is round."""

    terms: tuple[str, ...]
    center: Array
    scale: Array
    """The whitening matrix of a `priors.Whitened`, or the diagonal of a `priors.Standardized`."""
    has_level: bool
    """Whether the columns span a constant. The first coordinate is then the mean of X coef."""
    slopes: int
    """The number of other coordinates that the rows determine; or of all of them, if `crowded`."""
    crowded: bool
    """Whether there are so many columns that they could fit any response, and so must be shrunk."""

    @classmethod
    def of(cls, data: RegressionData, reference: ReferenceRows | None = None) -> Self:
        """Whiten the columns over the rows, which count alike unless a `reference` weighs them.

        Directions that the rows do not see, as with an empty cell, are measured on the fully
        crossed design, and failing that by the columns' own sizes.
        """
        rows = compress(data)
        terms = len(data.terms)
        crowded = is_crowded(data)
        center, scale = column_moments(data)
        rank = terms if crowded else rows.rank
        is_full_rank = data.has_intercept and rank == terms and not crowded
        crossed = None if is_full_rank else crossed_root(data)
        constant = _constant(data, crossed)
        start = int(constant is not None)
        if crowded and crossed is None and start == data.has_intercept:
            return cls(data.terms, center, scale, bool(start), terms - start, crowded)
        # One column makes way for the constant. The others, less their means, are whitened.
        others = np.eye(terms)
        level = np.empty((0, terms))
        columns = np.arange(terms)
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
        column_sds = rows.yardsticks[start:] / np.sqrt(rows.rows)
        root = np.eye(len(column_sds))
        if crossed is not None:
            root = _completed(crossed / column_sds, root)
        if not crowded:
            fitted = rows.design[start:, start:] / rows.yardsticks[start:]
            if weighted:
                spread = weighted.about(weighted.mean * start)[:, columns]
                fitted = r_factor([spread / np.sqrt(weighted.count) / column_sds])
            root = _completed(fitted, root, rank - start)
        scale = np.vstack([level, (root * column_sds) @ others])
        return cls(data.terms, center, scale, bool(start), rank - start, crowded)

    def bounding(self, effects: Array) -> Self:
        """Narrow the prior in just the directions in which `effects @ coef` would have an sd above one.

        `effects` has shape (effects, terms). The precision R'R becomes the larger of itself and
        effects'effects, along their common axes.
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
        """Return the prior in which the whitened slopes are Student's t(nu, 0, effect), or normal."""
        shared = level if self.has_level else None, effect, sigma, self.center, self.scale, nu
        if self.scale.ndim == 1:
            return priors.Standardized(*shared)
        return priors.Whitened(*shared, self.terms)


def is_crowded(data: RegressionData) -> bool:
    """Tell whether the columns are as many as the rows, and can fit nearly any distinct rows."""
    if len(data.terms) < data.n_cases:
        return False
    return compress(data).rank >= CROWDED_RANK * len(np.unique(equivalent_rows(data)[0], axis=0))


def column_moments(data: RegressionData) -> tuple[Array, Array]:
    """Return each column's mean (zero without an intercept), and its root mean square about that."""
    rows = compress(data)
    scale = np.linalg.norm(rows.design, axis=0) / np.sqrt(rows.rows)
    # A constant column's mean has a rounding error, which would pass for a spread.
    flat = scale <= SUSPECT_SPREAD * np.abs(rows.center)
    flat[flat] = np.ptp(data.matrix[:, flat], axis=0) <= CONSTANT_RANGE * np.abs(rows.center[flat])
    if (confounded := flat & (rows.center != 0)).any():
        raise DataError(
            f"The columns {listing(np.array(data.terms)[confounded])} are constant, so they cannot "
            "be told from the intercept. Leave them out."
        )
    return rows.center, np.where(flat, 1.0, scale)  # a column of zeros has no effect


def _constant(data: RegressionData, crossed: Array | None) -> Array | None:
    """Return the combination of columns that is one in every row, as in `y ~ 0 + group`, or None."""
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
    """Complete `root` to a square one of full rank, using `fallback` along its null space."""
    count = root.shape[1]
    if rank == count:
        return root[:count]
    _, singular_values, axes = np.linalg.svd(root)
    rank = (
        int(np.sum(singular_values > RANK_TOLERANCE * singular_values.max(initial=0)))
        if rank is None
        else rank
    )
    unseen = np.linalg.qr(fallback @ axes[rank:].T)[0].T @ fallback
    return np.vstack([singular_values[:rank, None] * axes[:rank], unseen])
