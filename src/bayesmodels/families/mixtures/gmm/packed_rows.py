"""A mixture's rows in standard units, laid out as its kernels take them."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array


class PackedRows(NamedTuple):
    """Rows with d measured columns and m categorical ones, sorted by their patterns of gaps.

    The rows are the last axis, so that the kernels' inner loops run along them.
    """

    cells: Array
    """The measurements: (d, rows). What a gap holds is never read as data."""
    codes: Array
    """The place of each row's level among the levels of all the columns, or -1: (m, rows)."""
    patterns: Array
    """Each row's pattern of gaps, as a place in `absent`: (rows,), in rising order."""
    absent: Array
    """Which measurements each pattern lacks: (patterns, d). The first lacks none."""
    order: Array
    """The position of each row before it was sorted: (rows,)."""

    @classmethod
    def of(cls, cells: Array, codes: Array) -> "PackedRows":
        """Pack (rows, d) measurements, which have NaN in their gaps, and (rows, m) codes."""
        is_absent = np.vstack([np.zeros(cells.shape[1], bool), np.isnan(cells)])
        absent, patterns = is_absent[:1], np.zeros(len(is_absent), np.int64)
        if is_absent.any():
            keys = np.packbits(is_absent, axis=1)
            _, first, patterns = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            absent = is_absent[first]
        patterns = patterns.ravel()[1:]
        unsorted = cls(
            np.nan_to_num(cells).T,
            codes.T,
            patterns,
            np.array(absent, order="C"),
            np.arange(len(cells)),
        )
        return unsorted.take(np.argsort(patterns, kind="stable"))

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.patterns)

    @property
    def has_gaps(self) -> bool:
        """Whether any measurement is missing."""
        return bool(self.patterns.any())

    @property
    def is_absent(self) -> Array:
        """Marks the gaps in `cells`: (d, rows)."""
        return self.absent[self.patterns].T

    def take(self, which: Array) -> "PackedRows":
        """Copy the rows at these positions, which must keep the patterns in rising order."""
        cells, codes = (np.ascontiguousarray(part[:, which]) for part in (self.cells, self.codes))
        return PackedRows(cells, codes, self.patterns[which], self.absent, self.order[which])

    def fillable(self) -> "PackedRows":
        """Return the same rows, with cells of their own if there are gaps for a kernel to fill."""
        return self._replace(cells=self.cells.copy()) if self.has_gaps else self

    def pass_cost(self, k: int) -> float:
        """Estimate the nanoseconds that the likelihood of one mixture of k components takes."""
        d, sizes = len(self.cells), np.bincount(self.patterns, minlength=len(self.absent))
        missing = self.absent.sum(axis=1)
        # Each pattern is factorised once, and long runs of it vectorise.
        by_row = missing * (d + missing) * (np.minimum(sizes, 8) + 0.15 * sizes)
        of_gaps = np.sum(by_row + (sizes > 0) * (30 * missing + 0.7 * missing**3))
        return float(k * (self.size * (2 + 0.07 * d * (d + 8) + 1.2 * len(self.codes)) + of_gaps))
