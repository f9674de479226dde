"""Linear algebra on very many tiny matrices, where LAPACK would spend its time on the calls.

The matrix's axes come first, so each step is one NumPy operation over the whole stack. Matrices
have shape (k, k, ...), and vectors (k, ...).
"""

import numpy as np

from bayesmodels.core.arrays import Array


def cholesky(matrices: Array) -> Array:
    """Return the lower Cholesky factors, with NaN where a matrix is not positive definite."""
    factors = np.zeros_like(matrices)
    for i in range(len(matrices)):
        for j in range(i + 1):
            rest = matrices[i, j] - sum(factors[i, m] * factors[j, m] for m in range(j))
            factors[i, j] = np.sqrt(rest) if i == j else rest / factors[j, j]
    return factors


def forward(factors: Array, vectors: Array) -> Array:
    """Solve factors @ x = vectors for lower triangular factors, by forward substitution."""
    solved: list[Array] = []
    for i in range(len(factors)):
        solved.append(
            (vectors[i] - sum(factors[i, j] * solved[j] for j in range(i))) / factors[i, i]
        )
    return np.array(solved)


def backward(factors: Array, vectors: Array) -> Array:
    """Solve factors' @ x = vectors for lower triangular factors, by back substitution."""
    return forward(factors.swapaxes(0, 1)[::-1, ::-1], vectors[::-1])[::-1]


def log_det(factors: Array) -> Array:
    """Return the log determinant of each factor, which is half that of its matrix. Shape (...)."""
    return sum((np.log(factors[i, i]) for i in range(1, len(factors))), np.log(factors[0, 0]))
