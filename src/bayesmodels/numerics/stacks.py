"""Very many tiny matrices, with the matrix's axes first. LAPACK would spend its time on the calls."""

import numpy as np

from bayesmodels.core.arrays import Array


def cholesky(matrices: Array) -> Array:
    """(k, k, ...) lower factors, with NaN where there is none."""
    factors = np.zeros_like(matrices)
    for i in range(len(matrices)):
        for j in range(i + 1):
            rest = matrices[i, j] - sum(factors[i, m] * factors[j, m] for m in range(j))
            factors[i, j] = np.sqrt(rest) if i == j else rest / factors[j, j]
    return factors


def forward(factors: Array, vectors: Array) -> Array:
    """factors^-1 @ vectors, for (k, ...) vectors."""
    found: list[Array] = []
    for i in range(len(factors)):
        found.append((vectors[i] - sum(factors[i, j] * found[j] for j in range(i))) / factors[i, i])
    return np.array(found)


def backward(factors: Array, vectors: Array) -> Array:
    """The same for the transposed factors."""
    return forward(factors.swapaxes(0, 1)[::-1, ::-1], vectors[::-1])[::-1]


def log_det(factors: Array) -> Array:
    return sum((np.log(factors[i, i]) for i in range(1, len(factors))), np.log(factors[0, 0]))
