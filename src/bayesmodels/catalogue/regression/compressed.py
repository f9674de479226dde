"""Any number of rows, as a few with the same sums of squares."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.data.streamed_rows import StreamedRows
from bayesmodels.errors import listing
from bayesmodels.numerics.factors import r_factor, row_blocks

RANK_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class Compressed:
    """|y - X coef|^2 = |response - design @ centred(coef)|^2, from the QR factor of [X y].

    With an intercept, X and y are centred first, so that large offsets cost no digits.
    """

    design: Array
    """Upper triangular, with at most one row more than columns."""
    response: Array
    center: Array
    level: float
    rows: int

    def centred(self, coef: Array) -> Array:
        values = np.array(coef, dtype=float)
        values[..., 0] += coef @ self.center - self.level
        return values

    def uncentred(self, values: Array) -> Array:
        coef = values.copy()
        coef[..., 0] += self.level - values @ self.center
        return coef

    def squares(self, centred: Array) -> Array:
        """The residual sum of squares."""
        return np.sum((self.response - centred @ self.design.T) ** 2, axis=-1)

    @cached_property
    def norms(self) -> Array:
        norms = np.linalg.norm(self.design, axis=0)
        return np.where(norms > 0, norms, 1.0)

    @cached_property
    def yardsticks(self) -> Array:
        """The norms, raised where a large offset leaves a column fewer digits than the rest."""
        rounding = 2 * np.finfo(float).eps * np.abs(self.center) * np.sqrt(self.rows)
        return np.maximum(self.norms, rounding / RANK_TOLERANCE)

    @cached_property
    def null_space(self) -> Array:
        """Rows that span the combinations of unit-length columns that are zero."""
        return null_space(self.design / self.yardsticks)

    @property
    def rank(self) -> int:
        return len(self.center) - len(self.null_space)

    @property
    def collinear(self) -> Array:
        """Which columns take part in an exact dependence."""
        return np.abs(self.null_space).max(axis=0, initial=0) > 1e-6

    @cached_property
    def least_squares(self) -> Array:
        """Centred coefficients. If they are not unique, the shortest on unit-length columns."""
        from scipy.linalg import solve_triangular

        terms = len(self.center)
        if self.rank == terms:
            return solve_triangular(self.design[:terms], self.response[:terms])
        unit = self.design / self.yardsticks
        return np.linalg.lstsq(unit, self.response, RANK_TOLERANCE)[0] / self.yardsticks


def null_space(unit: Array) -> Array:
    """Orthonormal rows that span the zero combinations of columns that are about one long."""
    _, sizes, axes = np.linalg.svd(unit)
    return axes[np.sum(sizes > RANK_TOLERANCE * sizes.max(initial=0)) :]


def rounding_error(y: Array) -> float:
    """The noise that floating point alone puts into a residual."""
    return 4 * float(np.finfo(float).eps * max(y.max(), -y.min()))


def not_unique(data: Compressed, terms: tuple[str, ...]) -> tuple[str, ...]:
    """The doubt about a maximum likelihood fit to collinear columns, if they are."""
    if not data.collinear.any():
        return ()
    return (
        f"The coefficients of {listing(np.array(terms)[data.collinear])} are not unique, as those "
        "columns are collinear or outnumber the rows. Leave some out, or use method='auto'.",
    )


def compress(data: RegressionData) -> Compressed:
    """The default prior and the posterior both start from this, so it is done once."""
    if data not in _DONE and isinstance(data, StreamedRows):
        origin = data.scatter.mean * data.has_intercept
        origin[0] = 0.0
        factor = r_factor([data.scatter.about(origin)])
        _DONE[data] = _from_factor(factor, origin[:-1], float(origin[-1]), data.n_cases, data.y)
    elif data not in _DONE:
        _DONE[data] = compress_rows(data.matrix, data.y, data.has_intercept, data.weights)
    return _DONE[data]


_DONE: WeakKeyDictionary[RegressionData, Compressed] = WeakKeyDictionary()


def compress_rows(
    matrix: Array, y: Array, has_intercept: bool, weights: Array | None = None
) -> Compressed:
    counts = np.ones(len(y)) if weights is None else weights
    rows, terms = round(counts.sum()), matrix.shape[1]
    center = counts @ matrix / rows * has_intercept
    center[0], level = 0.0, float(np.average(y, weights=weights)) * has_intercept

    def block(part: slice) -> Array:
        centred = np.column_stack([matrix[part] - center, y[part] - level])
        return centred if weights is None else centred * np.sqrt(weights[part, None])

    factor = r_factor(map(block, row_blocks(len(y), terms)))
    return _from_factor(factor, center, level, rows, y)


def equivalent_rows(data: RegressionData) -> tuple[Array, Array, Array | None]:
    """A matrix, a response and weights that have the sums of products of the data."""
    if not isinstance(data, StreamedRows):
        return data.matrix, data.y, data.weights
    rows = data.scatter.equivalent_rows(size := len(data.scatter.root) + 1)
    return rows[:, :-1], rows[:, -1], np.full(size, data.n_cases / size)


def _from_factor(factor: Array, center: Array, level: float, rows: int, y: Array) -> Compressed:
    terms = len(center)
    factor = np.pad(factor, ((0, min(rows, terms + 1) - len(factor)), (0, 0)))  # as if repeated
    if rows > terms:
        # An exact fit would send sigma to zero and the evidence to infinity.
        factor[terms, terms] = np.hypot(
            factor[terms, terms], np.sqrt(rows - terms) * rounding_error(y)
        )
    return Compressed(factor[:, :terms].copy(), factor[:, terms].copy(), center, level, rows)
