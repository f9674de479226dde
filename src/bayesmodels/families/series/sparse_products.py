"""The sparse products and small matrix loops that the filter and the smoother share."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.kernels import compiled_kernel

SETTLED = 1e-13
"""A covariance that changes by less than this share in a step is steady, but for rounding."""

# NaN marks a gap, so the compiler may not assume that numbers are finite.
compiled = compiled_kernel(fastmath={"contract"})
inlined = compiled_kernel(cache=False, inline="always", fastmath={"contract"})


class SparseRows(NamedTuple):
    """A matrix in compressed sparse rows. Unsigned indexes spare the test for a negative one.

    Row i has the entries from `starts[i]` up to `starts[i + 1]`, and always at least one.
    """

    starts: Array
    columns: Array
    values: Array


@compiled
def sparse(matrix: Array) -> SparseRows:
    """Compress a dense matrix. An empty row keeps one zero, so that products need no special case."""
    rows, width = matrix.shape
    starts = np.zeros(rows + 1, np.uint32)
    columns = np.empty(rows * width, np.uint32)
    values, count = np.empty(rows * width), 0
    for i in range(rows):
        for j in range(width):
            if matrix[i, j] != 0 or (j == width - 1 and count == starts[i]):
                columns[count], values[count] = j, matrix[i, j]
                count += 1
        starts[i + 1] = count
    return SparseRows(starts, columns, values)


@inlined
def row_dot(matrix: SparseRows, row: int, vector: Array) -> float:
    """Return the product of one row of the matrix with a vector."""
    (starts, columns, values), total = matrix, 0.0
    for e in range(starts[row], starts[row + 1]):
        total += values[e] * vector[columns[e]]
    return total


@inlined
def left_product(matrix: SparseRows, dense: Array, out: Array) -> None:
    """Set `out` to the product of the sparse matrix and a dense one."""
    starts, columns, values = matrix
    for i in range(len(out)):
        k, value = columns[starts[i]], values[starts[i]]
        for j in range(out.shape[1]):
            out[i, j] = value * dense[k, j]
        for e in range(np.uint32(starts[i] + 1), starts[i + 1]):
            k, value = columns[e], values[e]
            for j in range(out.shape[1]):
                out[i, j] += value * dense[k, j]


@inlined
def sandwich(matrix: SparseRows, cov: Array, half: Array) -> None:
    """Set `half` to matrix @ cov, and then `cov` to matrix @ cov @ matrix', exactly symmetric."""
    left_product(matrix, cov, half)
    starts, columns, values = matrix
    for i in range(len(cov)):
        first, end = starts[i], starts[i + 1]
        k, value = columns[first], values[first]
        for j in range(i + 1):
            total = value * half[j, k]
            for e in range(np.uint32(first + 1), end):
                total += values[e] * half[j, columns[e]]
            cov[i, j] = cov[j, i] = total


@inlined
def settled(cov: Array, before: Array) -> bool:
    """Return whether no entry has changed by over `SETTLED` times the product of its two sds."""
    same = True
    for i in range(len(cov)):
        for j in range(i + 1):
            same &= (cov[i, j] - before[i, j]) ** 2 <= SETTLED**2 * cov[i, i] * cov[j, j]
    return same


@inlined
def copy_into(source: Array, out: Array) -> None:
    """Copy a matrix by plain loops, which compile much faster than a slice assignment."""
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]
