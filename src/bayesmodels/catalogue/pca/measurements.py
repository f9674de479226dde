"""A table as `pca` and `factor` see it: centred, perhaps standardised, and summarised once for every k."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.catalogue.multivariate.problem import missing_note
from bayesmodels.catalogue.pca.spectrum import Spectrum, from_root
from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.core.unheld import is_held
from bayesmodels.data.streamed_table import read_any_table
from bayesmodels.data.table import Table, refuse_constant_columns, refuse_dominant_row
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.numerics.factors import r_factor, row_blocks

# A direction with less than this share of the largest sd is rounding error, not noise.
LEAST_SPREAD = 2e-7
DOMINANT_SHARE = 0.99


@record()
class Measurements:
    """The model works on (table - origin) / scale, so that large offsets cost no digits."""

    table: Table
    origin: Array
    scale: Array
    standardized: bool

    @cached_property
    def present(self) -> Table:
        """The rows that have any cell."""
        return self.table.without_empty_rows()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.present.values), len(self.origin)

    @cached_property
    def cells(self) -> int:
        return int(self.present.counts.sum())

    @property
    def complete(self) -> bool:
        return self.cells == self.present.values.size

    def scaled(self, values: Array) -> Array:
        return (values - self.origin) / self.scale

    def unscaled(self, values: Array) -> Array:
        """The inverse of `scaled`, in place."""
        values *= self.scale
        values += self.origin
        return values

    def rows(self, which: Rows) -> Array:
        return self.scaled(self.present.values[which])

    def weighted(self, filled: bool = False) -> tuple[Array, Array]:
        """As `Table.weighted`, scaled."""
        values, weights = self.present.weighted(self.origin, filled)
        values /= self.scale
        return values, weights

    def subset(self, rows: Array) -> "Measurements":
        return self.seeing(self.present.take(rows))

    def followed_by(self, other: "Measurements") -> "Measurements":
        return self.seeing(self.table.followed_by(other.table))

    def seeing(self, table: Table) -> "Measurements":
        """Other rows, in the same units."""
        return replace(self, table=table)

    @cached_property
    def log_jacobian(self) -> float:
        """What takes a density of all the scaled cells to the user's units."""
        return -float(self.present.counts @ np.log(self.scale))

    @cached_property
    def spectrum(self) -> Spectrum:
        """That of the scaled rows, with any missing cell at its column's mean."""
        count, width = self.shape
        mean = self.present.column_means(self.origin) / self.scale
        centred: Iterable[Array] = (self.rows(part) - mean for part in row_blocks(count, width))
        if not is_held(self.present.values):
            values, weights = self.weighted(filled=True)
            centred = [(values - mean) * np.sqrt(weights[:, None])]
        filled = centred if self.complete else map(np.nan_to_num, centred)
        return from_root(mean, r_factor(filled), count)

    @cached_property
    def reach(self) -> Array:
        """A number for each column that depends on neither the rows' order nor the columns'."""
        highest = self.scaled(self.present.ends[1])
        return np.nan_to_num(highest) / np.sqrt(self.spectrum.sums[0] / self.shape[0])

    @cached_property
    def least_variance(self) -> float:
        """The variance that floating point alone can put into a direction."""
        rounding = 4 * np.finfo(float).eps * np.abs(self.origin / self.scale).max()
        return float(max(LEAST_SPREAD**2 * self.spectrum.sums[0] / self.shape[0], rounding**2))

    @cached_property
    def rank(self) -> int:
        """In how many directions the rows vary."""
        return int(np.sum(self.spectrum.sums / self.shape[0] > self.least_variance))

    @cached_property
    def most_components(self) -> int:
        """The largest k that leaves some equations over from which to measure the noise.

        A row spends k of its cells on its scores, and the subspace takes (k + 1)(columns - k).
        """
        if self.complete:
            return self.rank - 1
        values, weights = self.present.weighted()
        counts = np.bincount((~np.isnan(values)).sum(axis=1), weights).round()
        lengths = np.arange(len(counts))
        k = np.arange(1, self.rank)
        spare = np.maximum(lengths - k[:, None], 0) @ counts - (k + 1) * (self.shape[1] - k)
        return int(np.cumprod(spare > 0).sum())

    @cached_property
    def noise_free(self) -> bool:
        """Whether the rows vary in fewer directions than their number and length allow."""
        count, width = self.shape
        if self.rank >= min(width, count - 1):
            return False
        if not is_held(self.present.values):
            return True
        leading = np.nan_to_num(self.present.values[: 50 * (self.rank + 2)])
        tied = len(np.unique(leading, axis=0)) <= self.rank + 1
        return not (tied and len(np.unique(self.present.values, axis=0)) <= self.rank + 1)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = list(missing_note(self.present))
        variances = self.spectrum.sums[: self.rank] @ self.spectrum.axes[: self.rank] ** 2
        if not self.standardized and variances.max() > DOMINANT_SHARE * variances.sum():
            notes.append(
                f"Column {self.table.columns[np.argmax(variances)]!r} has over "
                f"{DOMINANT_SHARE:.0%} of the variance. If the units differ, use standardize=True."
            )
        return tuple(notes)

    def no_noise(self, k: int) -> DataError:
        """The error for a k that leaves nothing over for the noise."""
        count, width = self.shape
        fewer = f"Use k={min(k - 1, self.most_components)} or fewer"
        if k >= width:
            return DataError(
                f"k={k} needs more than {counted(k, 'column')}, since one direction must be left "
                f"for the noise, and there are {width}. {fewer}."
            )
        if k <= self.most_components:
            return DataError(
                f"k={k} fits the cells that are present exactly, so there is no noise to measure: "
                f"the data are noise-free, or some columns are duplicated or collinear. {fewer}."
            )
        if k < self.rank:
            return DataError(
                f"Too many cells are missing for k={k}: it could fit the others exactly, and leave "
                f"no noise to measure. {fewer}, or give fuller rows."
            )
        if not self.noise_free:
            return DataError(
                f"k={k} fits these {count:,} rows exactly and leaves no noise to measure: it needs "
                f"at least {k + 2} different rows. {fewer}, or give more rows."
            )
        refuse_dominant_row(self.present, "pca")
        return DataError(
            f"{self._degeneracy()} The rows vary in only {counted(self.rank, 'direction')} of "
            f"{width}, so k={self.rank} fits them without any noise, and its evidence is infinite. "
            f"Leave out such columns, or give k={self.rank - 1} or fewer."
        )

    def _degeneracy(self) -> str:
        names, values = np.array(self.table.columns), self.present.values
        constant = np.nanmin(values, axis=0) == np.nanmax(values, axis=0)
        outside = 1 - np.sum(self.spectrum.axes[: self.rank] ** 2, axis=0)
        causes = [f"The columns {listing(names[constant])} are constant."] * bool(constant.any())
        if (dependent := (outside > 1e-10) & ~constant).any():
            units = ", or in far smaller units (use standardize=True)" * (not self.standardized)
            causes.append(
                f"The columns {listing(names[dependent])} are duplicated, collinear or "
                f"noise-free{units}."
            )
        return " ".join(causes)


def read_measurements(x: Any, standardize: Any, entry: str = "pca") -> Measurements:
    """Check a user's table."""
    if not isinstance(standardize, bool | np.bool_):
        raise DataError(f"standardize must be True or False, not {standardize!r}.")
    table = read_any_table(x)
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
    origin = low + table.column_means(low)
    scale = np.sqrt(table.column_means(origin, power=2)) if standardize else np.ones(width)
    data = Measurements(table, origin, scale, bool(standardize))
    if data.rank == 0:
        raise DataError(
            f"The columns {listing(table.columns)} vary by no more than rounding error. Subtract "
            "their offsets before they are stored as floating-point numbers."
        )
    return data
