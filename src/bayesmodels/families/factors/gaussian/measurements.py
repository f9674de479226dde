"""A table as a factor model sees it: centred, perhaps standardised, and summarised once for all k."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.core.unheld import is_held
from bayesmodels.data.tables.redundancy import refuse_constant_columns
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, listing
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.numerics.factors import r_factor, row_blocks
from bayesmodels.numerics.gap_patterns import CompressedRows
from bayesmodels.numerics.scatter import Scatter

LEAST_SD_RATIO = 2e-7
"""A direction with less than this share of the largest sd counts as rounding error, not as noise.

Its square is about 200 machine epsilons, below which a covariance's eigenvalues mean little.
"""


@record()
class Measurements:
    """The model works on (table - origin) / scale, so that large offsets cost no digits."""

    table: Table
    """The user's rows, with any that are wholly empty."""
    origin: Array
    """Shape (columns,)."""
    scale: Array
    """The columns' sds if they are `standardized`, and otherwise ones. Shape (columns,)."""
    standardized: bool

    @cached_property
    def nonempty(self) -> Table:
        """The rows that have at least one cell. Only these enter the likelihood."""
        return self.table.without_empty_rows()

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of nonempty rows and of columns."""
        return len(self.nonempty.values), len(self.origin)

    @cached_property
    def cells(self) -> int:
        """How many cells are present."""
        return int(self.nonempty.counts.sum())

    @property
    def share_present(self) -> float:
        """The share of the nonempty rows' cells that are present."""
        return self.cells / self.nonempty.values.size

    @property
    def complete(self) -> bool:
        return self.cells == self.nonempty.values.size

    @cached_property
    def log_jacobian(self) -> float:
        """What to add to a log density of all the scaled cells to put it in the user's units."""
        return -float(self.nonempty.counts @ np.log(self.scale))

    def scaled(self, values: Array) -> Array:
        """Convert (..., columns) values from the user's units to the model's."""
        return (values - self.origin) / self.scale

    def unscale(self, values: Array) -> Array:
        """Convert (..., columns) values to the user's units in place, and return them."""
        values *= self.scale
        values += self.origin
        return values

    def scaled_rows(self, rows: Rows) -> Array:
        """Give these of the nonempty rows, in the model's units."""
        return self.scaled(self.nonempty.values[rows])

    def weighted_rows(self, filled: bool = False) -> tuple[Array, Array]:
        """Give scaled rows and their weights, as `Table.weighted` does. A streamed table has few."""
        values, weights = self.nonempty.weighted(self.origin, filled)
        values /= self.scale
        return values, weights

    def subset(self, rows: Array) -> "Measurements":
        """Keep these of the nonempty rows, in the same units."""
        return replace(self, table=self.nonempty.take(rows))

    def followed_by(self, other: "Measurements") -> "Measurements":
        """Append other rows, in the units of these."""
        return replace(self, table=self.table.followed_by(other.table))

    @cached_property
    def spectrum(self) -> Spectrum:
        """The spectrum of the scaled rows, with any missing cell put at its column's mean."""
        count, width = self.shape
        mean = self.nonempty.column_means(self.origin) / self.scale
        centred: Iterable[Array]
        if is_held(self.nonempty.values):
            centred = (self.scaled_rows(part) - mean for part in row_blocks(count, width))
        else:
            values, weights = self.weighted_rows(filled=True)
            centred = [(values - mean) * np.sqrt(weights[:, None])]
        filled = centred if self.complete else map(np.nan_to_num, centred)
        return Spectrum.from_root(mean, r_factor(filled), count)

    @cached_property
    def compressed(self) -> CompressedRows:
        """The scaled rows, compressed by their patterns of gaps."""
        if not self.complete:
            return self.nonempty.compressed(self.origin).rescaled(unit=self.scale)
        # The spectrum already holds the statistics of the one pattern, which saves a pass.
        spectrum, (low, high) = self.spectrum, map(self.scaled, self.nonempty.ends)
        scatter = Scatter(spectrum.rows, spectrum.mean, spectrum.scatter_root, low, high)
        return CompressedRows.of([(np.ones(len(low), bool), scatter)])

    @cached_property
    def sign_tie_break(self) -> Array:
        """A number for each column, to settle an axis's sign when its largest elements tie.

        It is the column's highest value, which depends on neither the rows' order nor the columns'.
        """
        highest = self.scaled(self.nonempty.ends[1])
        return np.nan_to_num(highest) / np.sqrt(self.spectrum.sums_of_squares[0] / self.shape[0])

    @cached_property
    def least_variance(self) -> float:
        """The variance that floating point alone can put into a direction."""
        # A stored value, and each step that made it, is off by an epsilon of the column's offset.
        rounding = 4 * np.finfo(float).eps * np.abs(self.origin / self.scale).max()
        largest_variance = self.spectrum.sums_of_squares[0] / self.shape[0]
        return float(max(LEAST_SD_RATIO**2 * largest_variance, rounding**2))

    @cached_property
    def rank(self) -> int:
        """The number of directions in which the rows vary by more than rounding error."""
        return int(np.sum(self.spectrum.sums_of_squares / self.shape[0] > self.least_variance))

    @cached_property
    def most_components(self) -> int:
        """The largest k that leaves some equations over from which to measure the noise.

        A row spends k of its cells on its scores, and the subspace takes (k + 1)(columns - k).
        """
        if self.complete:
            return self.rank - 1
        values, weights = self.nonempty.weighted()
        rows_by_length = np.bincount((~np.isnan(values)).sum(axis=1), weights).round()
        lengths, k = np.arange(len(rows_by_length)), np.arange(1, self.rank)
        equations = np.maximum(lengths - k[:, None], 0) @ rows_by_length
        return int(np.cumprod(equations > (k + 1) * (self.shape[1] - k)).sum())


def measurements(table: Table, standardize: bool, entry: str) -> Measurements:
    """Check a table and choose its units. `entry` names the model in any error."""
    width = len(table.columns)
    if width < 2:
        raise DataError(
            f"{entry} needs at least two columns, and x has only {listing(table.columns)}. Give a "
            "table with a row for each observation."
        )
    low, high = table.ends
    if standardize or np.array_equal(low, high):
        option = " with standardize=True" if standardize and entry == "pca" else ""
        refuse_constant_columns(table, entry + option)
    origin = low + table.column_means(low)  # exact for a constant column
    scale = np.sqrt(table.column_means(origin, power=2)) if standardize else np.ones(width)
    data = Measurements(table, origin, scale, standardize)
    if data.rank == 0:
        raise DataError(
            f"The columns {listing(table.columns)} vary by no more than rounding error. Subtract "
            "their offsets before they are stored as floating-point numbers."
        )
    return data
