"""Kernels between covariances and the roots of their inverses, for the thousands in a fit's draws.

NumPy's general inverse takes several times as long, and fails on a cluster that is all but flat.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, dot, kernel, whiten


@kernel
def inverse_factors(covariances: Array) -> Array:
    """Return the inverse of each matrix's Cholesky factor: (count, d, d)."""
    roots = np.zeros(covariances.shape)
    for s in range(len(roots)):
        for i in range(roots.shape[1]):
            add_multiple(roots[s, i, : i + 1], 1.0, covariances[s, i])
        whiten(roots[s], roots.shape[1])
    return roots


@kernel
def inverse_squares(roots: Array) -> Array:
    """Return (root' root)^-1 for each of these lower triangular matrices: (count, d, d)."""
    d = roots.shape[1]
    covariances, factor = np.empty(roots.shape), np.zeros((d, d))
    for s in range(len(roots)):
        for i in range(d):  # row i of the root's inverse follows from the rows above it
            for j in range(i + 1):
                factor[i, j] = (i == j) / roots[s, i, i]
            for j in range(i):
                add_multiple(factor[i, : j + 1], -roots[s, i, j] / roots[s, i, i], factor[j])
            for j in range(i + 1):
                covariances[s, i, j] = covariances[s, j, i] = dot(factor[j, : j + 1], factor[i])
    return covariances
