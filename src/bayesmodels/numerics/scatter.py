"""The count, mean, range and sums of squares of rows, in a form that merges without loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.factors import outer, r_factor

CACHED_CELLS = 2**17
LEAST_EIGENVALUE = 1e-4
"""Of the correlations. Above it, sums of products keep twelve digits, and are far quicker than QR."""


@dataclass(frozen=True, eq=False)
class Scatter:
    """Of complete rows. `a + b` is that of both sets."""

    count: float
    mean: Array
    root: Array
    """R'R is the scatter about the mean. It has fewer rows than were seen."""
    low: Array
    high: Array

    @classmethod
    def of(cls, columns: Sequence[Array] | Array, weights: Array | None = None) -> "Scatter":
        """From columns, or (columns, rows) groups of them, with at least one row.

        Weights are frequencies above zero.
        """
        groups = [columns] if isinstance(columns, np.ndarray) else list(map(np.atleast_2d, columns))
        width, rows = sum(map(len, groups)), groups[0].shape[1]
        some = np.vstack([group[:, :: 1 + rows // 256] for group in groups])
        low, high = some.min(axis=1), some.max(axis=1)
        # Near the mean, so that an offset costs no digits; and exact for a constant column.
        origin = some.mean(axis=1).clip(low, high)
        step = max(CACHED_CELLS // width, 4 * width)
        space = np.ones((width + 1, min(step, rows)))

        def block(start: int) -> Array:
            cells, part = space[:, : rows - start], slice(start, start + step)
            np.concatenate([group[:, part] for group in groups], out=cells[1:])
            np.minimum(low, cells[1:].min(axis=1), out=low)
            np.maximum(high, cells[1:].max(axis=1), out=high)
            cells[1:] -= origin[:, None]
            return cells.T if weights is None else cells.T * np.sqrt(weights[part, None])

        starts, factor = range(0, rows, step), None
        if rows > 4 * width:
            factor = _by_products(sum(cells.T @ cells for cells in map(block, starts)))
        if factor is None:
            factor = r_factor(map(block, starts))
        count = rows if weights is None else float(weights.sum())
        return cls(count, origin + factor[0, 1:] / factor[0, 0], factor[1:, 1:], low, high)

    def __add__(self, other: "Scatter") -> "Scatter":
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.sqrt(self.count * other.count / count) * gap
        return Scatter(
            count,
            self.mean + other.count / count * gap,
            r_factor([np.vstack([self.root, other.root, between])]),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def __getitem__(self, columns: Any) -> "Scatter":
        low, high = self.low[columns], self.high[columns]
        return Scatter(self.count, self.mean[columns], self.root[:, columns], low, high)

    @property
    def margins(self) -> Array:
        """As in `Unheld`."""
        variances = np.sum(self.root**2, axis=0) / self.count
        return np.array(np.broadcast_arrays(self.count, self.mean, variances, self.low, self.high))

    def about(self, origin: Array | float) -> Array:
        """A root of the sums of products of the rows less `origin`."""
        return np.vstack([np.sqrt(self.count) * (self.mean - origin), self.root])

    def stand_ins(self, size: int, origin: Array | float = 0.0) -> Array:
        """Rows, less `origin`, that have this mean and scatter if each counts for count / size.

        Whatever is a quadratic function of each row has the same total over them.
        """
        rows = np.zeros((size, len(self.mean)))
        rows[1 : len(self.root) + 1] = self.root * np.sqrt(size / self.count)
        if size > 1:  # a reflection that takes the first axis to the constant
            mirror = np.eye(1, size)[0] - size**-0.5
            rows -= np.outer(mirror, 2 / (mirror @ mirror) * (mirror @ rows))
        return rows + (self.mean - origin)


def _by_products(products: Any) -> Array | None:
    """The R of a QR decomposition, from sums of products, unless that would lose digits."""
    sizes = np.sqrt(np.diag(products))
    used = np.flatnonzero(sizes > 0)  # a level that these rows lack has a column of zeros
    if sizes[used].min() < 1e-140:
        return None
    unit = products[np.ix_(used, used)] / outer(sizes[used])
    if not np.isfinite(unit).all() or np.linalg.eigvalsh(unit)[0] < LEAST_EIGENVALUE:
        return None
    factor = np.zeros_like(products)
    factor[np.ix_(used, used)] = np.linalg.cholesky(unit).T * sizes[used]
    return factor
