"""The count, mean, range and sums of squares of rows, in a form that merges without loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.factors import outer, r_factor

CACHED_CELLS = 2**17
"""Rows are summarised in blocks of this many cells: a megabyte, which stays in the cache."""
LEAST_EIGENVALUE = 1e-4
"""If the correlations' least eigenvalue is above this, sums of products keep twelve digits. They
are far quicker than QR.
"""
ORIGIN_ROWS = 256
"""The mean of so many evenly spread rows is near enough to that of all to measure from."""
LEAST_NORM = 1e-140
"""The products of smaller columns are near underflow, where they lose digits."""


@dataclass(frozen=True, eq=False)
class Scatter:
    """The sufficient statistics of complete rows. `a + b` gives those of both sets of rows.

    `mean` and the extremes `low` and `high` have shape (columns,).
    """

    count: float
    mean: Array
    root: Array
    """R, such that R'R is the sums of products about the mean. It has fewer rows than were seen."""
    low: Array
    high: Array

    @classmethod
    def of(cls, columns: Sequence[Array] | Array, weights: Array | None = None) -> "Scatter":
        """Summarise columns, or (columns, rows) groups of them, that have at least one row.

        Weights are frequencies above zero. With a column of ones put first, the R of a QR
        decomposition has the means in its first row and the root of the scatter below.
        """
        groups = [columns] if isinstance(columns, np.ndarray) else list(map(np.atleast_2d, columns))
        width, rows = sum(map(len, groups)), groups[0].shape[1]
        subsample = np.vstack([group[:, :: 1 + rows // ORIGIN_ROWS] for group in groups])
        low, high = subsample.min(axis=1), subsample.max(axis=1)
        # Near the mean, so that an offset costs no digits; and exact for a constant column.
        origin = subsample.mean(axis=1).clip(low, high)
        step = max(CACHED_CELLS // width, 4 * width)
        buffer = np.ones((width + 1, min(step, rows)))

        def block(start: int) -> Array:
            cells, part = buffer[:, : rows - start], slice(start, start + step)
            np.concatenate([group[:, part] for group in groups], out=cells[1:])
            np.minimum(low, cells[1:].min(axis=1), out=low)
            np.maximum(high, cells[1:].max(axis=1), out=high)
            cells[1:] -= origin[:, None]
            return cells.T if weights is None else cells.T * np.sqrt(weights[part, None])

        starts, factor = range(0, rows, step), None
        if rows > 4 * width:  # with fewer rows, QR costs no more than checking the products
            factor = _by_products(sum(cells.T @ cells for cells in map(block, starts)))
        if factor is None:
            factor = r_factor(map(block, starts))
        count = rows if weights is None else float(weights.sum())
        return cls(count, origin + factor[0, 1:] / factor[0, 0], factor[1:, 1:], low, high)

    def __add__(self, other: "Scatter") -> "Scatter":
        count, shift = self.count + other.count, other.mean - self.mean
        between = np.sqrt(self.count * other.count / count) * shift
        return Scatter(
            count,
            self.mean + other.count / count * shift,
            r_factor([np.vstack([self.root, other.root, between])]),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def __getitem__(self, columns: slice | Array | list[int]) -> "Scatter":
        low, high = self.low[columns], self.high[columns]
        return Scatter(self.count, self.mean[columns], self.root[:, columns], low, high)

    @property
    def margins(self) -> Array:
        """Each column's count, mean, variance, minimum and maximum. Shape (5, columns)."""
        variances = np.sum(self.root**2, axis=0) / self.count
        return np.array(np.broadcast_arrays(self.count, self.mean, variances, self.low, self.high))

    def about(self, origin: Array | float) -> Array:
        """Return a matrix A for which A'A is the sums of products of the rows less `origin`."""
        return np.vstack([np.sqrt(self.count) * (self.mean - origin), self.root])

    def equivalent_rows(self, size: int, origin: Array | float = 0.0) -> Array:
        """Make `size` rows that have this mean and scatter, if each counts for count / size rows.

        Any quadratic function of a row has the same total over them as over the real rows. They are
        returned less `origin`, with shape (size, columns).
        """
        rows = np.zeros((size, len(self.mean)))
        rows[1 : len(self.root) + 1] = self.root * np.sqrt(size / self.count)
        if size > 1:  # a Householder reflection that takes the first axis to the constant
            mirror = np.eye(1, size)[0] - size**-0.5
            rows -= np.outer(mirror, 2 / (mirror @ mirror) * (mirror @ rows))
        return rows + (self.mean - origin)


def _by_products(products: Any) -> Array | None:
    """Return the R of a QR decomposition from sums of products, or None if that would lose digits."""
    norms = np.sqrt(np.diag(products))
    used = np.flatnonzero(norms > 0)  # a level that these rows lack has a column of zeros
    if norms[used].min() < LEAST_NORM:
        return None
    correlations = products[np.ix_(used, used)] / outer(norms[used])
    if (
        not np.isfinite(correlations).all()
        or np.linalg.eigvalsh(correlations)[0] < LEAST_EIGENVALUE
    ):
        return None
    factor = np.zeros_like(products)
    factor[np.ix_(used, used)] = np.linalg.cholesky(correlations).T * norms[used]
    return factor
