"""Products, solves and random draws on small matrices, for the factor model's Numba kernels.

At these sizes plain loops beat calls into BLAS, and they compile far sooner than NumPy's functions.
Of a symmetric matrix, only the lower triangle is written or read.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, cholesky, dot, inner, kernel, whiten


@kernel
def transposed(matrix: Array) -> Array:
    """Copy the transpose into a new, contiguous matrix."""
    result = np.empty((matrix.shape[1], len(matrix)))
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@kernel
def matmul(left: Array, right: Array) -> Array:
    """Multiply two matrices, skipping the zeros of the left one, which is often triangular."""
    result = np.zeros((len(left), right.shape[1]))
    for i in range(len(left)):
        for j in range(len(right)):
            if left[i, j]:
                add_multiple(result[i], left[i, j], right[j])
    return result


@kernel
def matvec(matrix: Array, vector: Array) -> Array:
    """Multiply a matrix by a vector."""
    result = np.empty(len(matrix))
    for i in range(len(matrix)):
        result[i] = dot(matrix[i], vector)
    return result


@kernel
def gram(rows: Array, ridge: float) -> Array:
    """Give the lower triangle of rows rows' + ridge I."""
    result = np.zeros((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            result[i, j] = dot(rows[i], rows[j])
        result[i, i] += ridge
    return result


@kernel
def identity(size: int) -> Array:
    """Make an identity matrix."""
    return gram(np.zeros((size, 0)), 1.0)


@inner
def squared_norm(vector: Array) -> float:
    """Give the sum of squares."""
    return dot(vector, vector)


@kernel
def bartlett_row(size: int, place: int, df: float, rng: Generator) -> Array:
    """Draw a row of Bartlett's factor: zeros, a chi variable at `place`, then standard normals.

    If `df` is zero, the element at `place` is standard normal too.
    """
    row = np.zeros(size)
    for i in range(place, size):
        row[i] = rng.standard_normal()
    if df and place < size:
        row[place] = np.sqrt(2 * rng.standard_gamma(df / 2))
    return row


@kernel
def standard_normals(size: int, rng: Generator) -> Array:
    """Draw a vector of independent standard normals."""
    return bartlett_row(size, 0, 0.0, rng)


@kernel
def draw_wishart(inverse_scale: Array, df: float, rng: Generator) -> Array:
    """Draw a Wishart matrix by Bartlett's decomposition. It overwrites `inverse_scale`."""
    size = len(inverse_scale)
    whiten(inverse_scale, size)
    bartlett = np.zeros((size, size))
    for i in range(size):
        add_multiple(bartlett[i], 1.0, bartlett_row(size, i, df - i, rng))
    return gram(transposed(matmul(bartlett, inverse_scale)), 0.0)


@inner
def solve_with_noise(precision: Array, vector: Array, noise: Array) -> None:
    """Replace the `precision` P by its Cholesky factor L, and `vector` by P^-1 vector + L'^-1 noise.

    With standard normal `noise`, that is a draw from N(P^-1 vector, P^-1).
    """
    size = len(vector)
    cholesky(precision, size)
    for i in range(size):
        vector[i] = (vector[i] - dot(vector[:i], precision[i])) / precision[i, i]
    add_multiple(vector, 1.0, noise)
    for i in range(size - 1, -1, -1):
        vector[i] /= precision[i, i]
        add_multiple(vector[:i], -vector[i], precision[i])
