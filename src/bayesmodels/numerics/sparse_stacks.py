"""A stack of sparse matrices of one shape, held as one block-diagonal matrix.

One call into SciPy then serves the whole stack. Dense operands have shape (stack, vectors, length),
so that each matrix of the stack may multiply several vectors.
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
    count: int = 1

    @classmethod
    def of_levels(cls, blocks: Array) -> "SparseStack":
        """Make the matrices that multiply each level's terms by a small matrix of its own.

        `blocks` has shape (terms, terms, stack, levels). Rows and columns run over the levels of the
        first term, then those of the second, and so on.
        """
        from scipy.sparse import csr_array

        width, _, count, levels = blocks.shape
        places = np.arange(count * width * levels).reshape(count, 1, width, levels)
        columns = np.broadcast_to(places.mT, (count, width, levels, width)).ravel()
        starts = np.arange(0, blocks.size + 1, width)
        values = blocks.transpose(2, 0, 3, 1).ravel()
        return cls(csr_array((values, columns, starts), (places.size,) * 2), count)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of each matrix."""
        rows, columns = self.matrix.shape
        return rows // self.count, columns // self.count

    @property
    def transposed(self) -> "SparseStack":
        return SparseStack(self.matrix.T, self.count)

    def __matmul__(self, other: "SparseStack") -> "SparseStack":
        return SparseStack(self.matrix.tocsr() @ other.matrix.tocsr(), self.count)

    def __sub__(self, other: "SparseStack") -> "SparseStack":
        return SparseStack(self.matrix - other.matrix, self.count)

    def scaled(self, factors: Array) -> "SparseStack":
        """Multiply each matrix by its own factor. A single matrix is repeated for every factor."""
        from scipy.sparse import csr_array

        matrix, count = self.matrix.tocsr(), len(factors)
        if count == self.count:
            return self.with_rows_scaled(np.repeat(factors[:, None], self.shape[0], axis=1))
        rows, columns = matrix.shape
        copies = np.arange(count)[:, None]
        starts = np.append(0, matrix.indptr[1:] + copies * matrix.nnz)
        cells = np.outer(factors, matrix.data).ravel(), (matrix.indices + copies * columns).ravel()
        return SparseStack(csr_array((*cells, starts), (count * rows, count * columns)), count)

    def with_rows_scaled(self, factors: Array) -> "SparseStack":
        """Multiply each row by its own element of (stack, rows) factors."""
        matrix = self.matrix.tocsr(copy=True)
        matrix.data *= np.repeat(factors.ravel(), np.diff(matrix.indptr))
        return SparseStack(matrix, self.count)

    def part(self, rows: slice, columns: slice) -> "SparseStack":
        """Return the same rows and columns of every matrix."""
        row_places, column_places = (
            np.arange(size).reshape(self.count, -1)[:, chosen].ravel()
            for size, chosen in zip(self.matrix.shape, (rows, columns), strict=True)
        )
        return SparseStack(self.matrix.tocsr()[row_places][:, column_places], self.count)

    def times(self, vectors: Array) -> Array:
        """Multiply (stack, vectors, columns) vectors. Shape (stack, vectors, rows)."""
        products = self.matrix @ vectors.mT.reshape(-1, vectors.shape[1])
        return products.reshape(self.count, self.shape[0], vectors.shape[1]).mT

    def level_blocks(self, width: int, levels: int) -> Array:
        """Read the leading rows and columns of symmetric matrices, as the inverse of `of_levels`."""
        blocks = np.empty((width, width, self.count, levels))
        for gap in range(width):
            band = np.pad(self.matrix.diagonal(gap * levels), (0, gap * levels))
            band = band.reshape(self.count, -1)
            for term in range(width - gap):
                cells = band[:, term * levels : (term + 1) * levels]
                blocks[term, term + gap] = blocks[term + gap, term] = cells
        return blocks

    def dense(self) -> Array:
        """Return the matrices in full. Shape (stack, rows, columns)."""
        from scipy.sparse import csr_array

        matrix, (rows, columns) = self.matrix.tocsr(), self.shape
        first_columns = np.repeat(np.arange(self.count) * columns, np.diff(matrix.indptr[::rows]))
        cells = matrix.data, matrix.indices - first_columns, matrix.indptr
        stacked = csr_array(cells, (self.count * rows, columns))
        return stacked.toarray().reshape(self.count, rows, columns)
