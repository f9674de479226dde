"""A stack of sparse matrices of one shape, held as one block-diagonal matrix.

One call into SciPy then serves the whole stack.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import sparray


@dataclass(frozen=True, eq=False)
class SparseStack:
    """`count` sparse matrices, along the diagonal of `matrix`."""

    matrix: "sparray"
    count: int

    @classmethod
    def of(cls, values: Array, starts: Array, columns: Array, width: int) -> "SparseStack":
        """Make matrices of so many columns from (stack, cells) values, in one compressed-row pattern."""
        from scipy.sparse import csr_array

        count, copies = len(values), np.arange(len(values))[:, None]
        all_starts = np.append(0, starts[1:] + copies * len(columns))
        cells = values.ravel(), (columns + copies * width).ravel(), all_starts
        return cls(csr_array(cells, (len(all_starts) - 1, count * width)), count)

    @property
    def transposed(self) -> "SparseStack":
        return SparseStack(self.matrix.T, self.count)

    def __matmul__(self, other: "SparseStack") -> "SparseStack":
        return SparseStack(self.matrix.tocsr() @ other.matrix, self.count)

    def times(self, vectors: Array) -> Array:
        """Multiply (stack, vectors, columns) vectors. Shape (stack, vectors, rows)."""
        products = self.matrix @ vectors.mT.reshape(-1, vectors.shape[1])
        return products.reshape(self.count, -1, vectors.shape[1]).mT

    def cells(self, rows: Array, columns: Array) -> Array:
        """Return the cell at each pair of a row and a column. Shape (stack, pairs)."""
        if not len(rows):
            return np.empty((self.count, 0))
        self.matrix.sum_duplicates()  # which sorts each row, so that it is searched by bisection
        return self.matrix[self._in_all(rows, 0), self._in_all(columns, 1)].reshape(self.count, -1)

    def dense_rows(self, rows: Array) -> Array:
        """Return some rows in full. Shape (stack, rows, columns)."""
        from scipy.sparse import csr_array

        chosen, width = self.matrix[self._in_all(rows, 0)], self.matrix.shape[1] // self.count
        stacked = csr_array(
            (chosen.data, chosen.indices % width, chosen.indptr), (chosen.shape[0], width)
        )
        return stacked.toarray().reshape(self.count, len(rows), width)

    def _in_all(self, places: Array, axis: int) -> Array:
        """Return the positions in `matrix` of these rows or columns of every matrix."""
        return (
            places + np.arange(self.count)[:, None] * (self.matrix.shape[axis] // self.count)
        ).ravel()
