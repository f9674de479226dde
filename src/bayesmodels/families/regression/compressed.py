"""Compress any number of rows to a QR factor that has the same sums of squares."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import listing
from bayesmodels.numerics.factors import r_factor, row_blocks

RANK_TOLERANCE = 1e-13
"""A singular value under this share of the largest counts as zero. It is about 500 rounding errors."""
COLLINEAR_LOADING = 1e-6
"""A column takes part in a dependence if its loading in the null space is well above rounding."""


@dataclass(frozen=True, eq=False)
class Compressed:
    """|y - X coef|^2 = |response - design @ centred(coef)|^2, from the QR factor of [X y].

    With an intercept, X and y are centred first, so that large offsets cost no digits.
    """

    design: Array
    """The factor's columns for X: upper triangular, with at most one more row than columns."""
    response: Array
    """The factor's column for y."""
    center: Array
    """The means that were taken from X, with zero for the intercept. Shape (terms,)."""
    level: float
    """The mean that was taken from y."""
    rows: int
    """The number of cases that were compressed."""

    def centred(self, coef: Array) -> Array:
        """Convert (..., terms) coefficients to those of the centred columns and response."""
        values = np.array(coef, dtype=float)
        values[..., 0] += coef @ self.center - self.level
        return values

    def uncentred(self, values: Array) -> Array:
        """Convert coefficients of the centred columns back to the user's."""
        coef = values.copy()
        coef[..., 0] += self.level - values @ self.center
        return coef

    def squares(self, centred: Array) -> Array:
        """Return the residual sum of squares at (..., terms) centred coefficients."""
        return np.sum((self.response - centred @ self.design.T) ** 2, axis=-1)

    @cached_property
    def norms(self) -> Array:
        """The length of each centred column, or one for a column of zeros."""
        norms = np.linalg.norm(self.design, axis=0)
        return np.where(norms > 0, norms, 1.0)

    @cached_property
    def yardsticks(self) -> Array:
        """The lengths by which columns are divided before their rank is judged.

        They are the norms, raised where a large mean has left a column fewer digits than the rest.
        """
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
        """A mask of the columns that take part in an exact linear dependence."""
        return np.abs(self.null_space).max(axis=0, initial=0) > COLLINEAR_LOADING

    @cached_property
    def least_squares(self) -> Array:
        """The centred least-squares coefficients; if not unique, the shortest on unit-length columns."""
        from scipy.linalg import solve_triangular

        terms = len(self.center)
        if self.rank == terms:
            return solve_triangular(self.design[:terms], self.response[:terms])
        unit = self.design / self.yardsticks
        return np.linalg.lstsq(unit, self.response, RANK_TOLERANCE)[0] / self.yardsticks


def null_space(unit: Array) -> Array:
    """Return orthonormal rows that span the null space of columns of about unit length."""
    _, singular_values, axes = np.linalg.svd(unit)
    return axes[np.sum(singular_values > RANK_TOLERANCE * singular_values.max(initial=0)) :]


def rounding_error(y: Array) -> float:
    """Return the size of the noise that floating point alone puts into a residual of `y`."""
    return 4 * float(np.finfo(float).eps * max(y.max(), -y.min()))


def not_unique(data: Compressed, terms: tuple[str, ...]) -> tuple[str, ...]:
    """Return a warning for a maximum likelihood fit if the columns are collinear, or else nothing."""
    if not data.collinear.any():
        return ()
    return (
        f"The coefficients of {listing(np.array(terms)[data.collinear])} are not unique, as those "
        "columns are collinear or outnumber the rows. Leave some out, or use method='auto'.",
    )


def compress(data: RegressionData) -> Compressed:
    """Compress held or streamed rows. Priors and solvers all need this, so it is cached."""
    if data not in _CACHE and isinstance(data, StreamedRows):
        origin = data.scatter.mean * data.has_intercept
        origin[0] = 0.0
        factor = r_factor([data.scatter.about(origin)])
        _CACHE[data] = _from_factor(factor, origin[:-1], float(origin[-1]), data.n_cases, data.y)
    elif data not in _CACHE:
        _CACHE[data] = compress_rows(data.matrix, data.y, data.has_intercept, data.weights)
    return _CACHE[data]


_CACHE: WeakKeyDictionary[RegressionData, Compressed] = WeakKeyDictionary()


def compress_rows(
    matrix: Array, y: Array, has_intercept: bool, weights: Array | None = None
) -> Compressed:
    """Compress a (rows, terms) matrix and a response, in which each row counts `weights` times."""
    counts = np.ones(len(y)) if weights is None else weights
    rows, terms = round(counts.sum()), matrix.shape[1]
    center = counts @ matrix / rows * has_intercept
    center[0] = 0.0
    level = float(np.average(y, weights=weights)) * has_intercept

    def block(part: slice) -> Array:
        centred = np.column_stack([matrix[part] - center, y[part] - level])
        return centred if weights is None else centred * np.sqrt(weights[part, None])

    factor = r_factor(map(block, row_blocks(len(y), terms)))
    return _from_factor(factor, center, level, rows, y)


def equivalent_rows(data: RegressionData) -> tuple[Array, Array, Array | None]:
    """Return a matrix, a response and weights with the data's sums of products.

    Held rows are returned as they are. For streamed rows, a few artificial ones are made.
    """
    if not isinstance(data, StreamedRows):
        return data.matrix, data.y, data.weights
    rows = data.scatter.equivalent_rows(size := len(data.scatter.root) + 1)
    return rows[:, :-1], rows[:, -1], np.full(size, data.n_cases / size)


def _from_factor(factor: Array, center: Array, level: float, rows: int, y: Array) -> Compressed:
    """Wrap the R factor of [X y]. Weighted rows get as many rows of it as repeated ones would."""
    terms = len(center)
    factor = np.pad(factor, ((0, min(rows, terms + 1) - len(factor)), (0, 0)))  # as if repeated
    if rows > terms:
        # An exact fit would send sigma to zero and the evidence to infinity.
        factor[terms, terms] = np.hypot(
            factor[terms, terms], np.sqrt(rows - terms) * rounding_error(y)
        )
    return Compressed(factor[:, :terms].copy(), factor[:, terms].copy(), center, level, rows)
