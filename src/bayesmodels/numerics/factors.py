"""QR and Cholesky factors in NumPy. `compiled.py` has those that Numba kernels call.

A "root" is a triangular factor of a symmetric matrix. Functions of matrices take (..., d, d) stacks.
"""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array

BLOCK_ROWS = 1024
"""The rows that are factored at once: enough to outweigh the call, and few enough for the cache."""
NARROW_CELLS = 7168
"""The cells in a block of a narrow matrix. With its factor, the block stays below the size at which
OpenBLAS wakes threads that only cost time.
"""
NARROW_COLUMNS = range(8, 32)
"""The widths that get such blocks. With fewer columns, `BLOCK_ROWS` is already small enough; with
more, the block would have too few rows to outweigh its factor.
"""
MOST_STACKED = 16
"""Up to this size, NumPy's general solver of a whole stack beats one triangular solve at a time."""
LAPACK_BLOCK = 64
"""The workspace for each column, with which LAPACK can use its blocked algorithm."""


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Cut a tall matrix into slices of rows whose QR decomposition stays in the cache."""
    # Each block is stacked on a factor of `columns` rows, which should be the lesser part.
    step = max(BLOCK_ROWS, 4 * columns)
    if columns in NARROW_COLUMNS:
        step = NARROW_CELLS // (columns + 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def r_factor(blocks: Iterable[Array]) -> Array:
    """The R of a QR decomposition of one or more blocks of rows, stacked: R'R = the sum of B'B.

    It has no more rows than columns, and does not square the condition number as B'B would.
    Blocks are read one at a time. A factor is a block too, so `r_factor([r, s])` merges two.
    """
    from scipy.linalg.lapack import dgeqrf

    factor = np.empty((0, 0))
    for block in blocks:
        columns = block.shape[1]
        factor = factor.reshape(len(factor), columns)
        for rows in row_blocks(*block.shape):
            stack = np.empty((len(factor) + len(block[rows]), columns), order="F")
            np.concatenate([factor, block[rows]], out=stack)
            factor = np.triu(dgeqrf(stack, LAPACK_BLOCK * columns, overwrite_a=True)[0][:columns])
    return factor


def diagonal(matrices: Array) -> Array:
    """Return a writable view of each matrix's diagonal. Shape (..., d)."""
    return np.einsum("...ii->...i", matrices)


def log_diagonal(root: Array) -> Array:
    """Return half the log determinant of each matrix, from its Cholesky factor. Shape (...)."""
    return np.log(diagonal(root)).sum(axis=-1)


def solve_lower(factors: Array, vectors: Array, transposed: bool = False) -> Array:
    """Solve L x = v, or L' x = v, for (stack, d, d) lower triangles and (stack, vectors, d) vectors."""
    from scipy.linalg.blas import dtrsm

    if factors.shape[-1] <= MOST_STACKED:
        return np.linalg.solve(factors.mT if transposed else factors, vectors.mT).mT
    pairs = zip(factors, vectors, strict=True)
    return np.array([dtrsm(1.0, lower.T, v.T, trans_a=not transposed).T for lower, v in pairs])


def whitener(cov: Array) -> Array:
    """Return the inverse of each Cholesky factor: the lower triangular W with W'W = cov^-1."""
    return np.tril(np.linalg.inv(np.linalg.cholesky(cov)))


def outer(vectors: Array) -> Array:
    """Return v v' for each vector v along the last axis. Shape (..., d, d)."""
    return vectors[..., :, None] * vectors[..., None, :]


def is_definite(matrices: Array, least: float = 1e-15) -> bool:
    """Tell whether symmetric matrices are all positive definite beyond rounding, in any units.

    `least` is the bound that every eigenvalue of their correlation matrices must exceed.
    """
    if not np.all(diagonal(matrices) > 0):
        return False
    correlations = matrices / outer(np.sqrt(diagonal(matrices)))
    return bool(np.linalg.eigvalsh(correlations).min() > least)


def pack_lower(root: Array) -> Array:
    """Flatten each Cholesky factor to an unconstrained vector. Shape (..., d (d + 1) / 2).

    The lower triangle is read row by row, with the log of each diagonal element.
    """
    rows, columns = np.tril_indices(root.shape[-1])
    packed = root[..., rows, columns]
    return np.log(packed, out=packed, where=rows == columns)


def unpack_lower(packed: Array, size: int) -> Array:
    """Rebuild the (..., size, size) Cholesky factors that `pack_lower` flattened."""
    root, (rows, columns) = np.zeros((*packed.shape[:-1], size, size)), np.tril_indices(size)
    root[..., rows, columns] = np.exp(packed, out=packed.copy(), where=rows == columns)
    return root


def correlation_root(partials: Any, size: int, xp: ModuleType = np) -> Any:
    """Return the Cholesky factor of a correlation matrix, from its partial correlations.

    `partials` are (..., pairs), in the order of `np.tril_indices(size, -1)`, and each is given the
    variables before the earlier of its pair. `xp` is NumPy or `pytensor.tensor`.
    """
    below = np.tri(size, k=-1)
    matrix = partials[..., (np.cumsum(below) - 1).astype(int).reshape(size, size)] * below
    logs = xp.log1p(-(matrix**2)) / 2
    return (matrix + np.eye(size)) * xp.exp(xp.cumsum(logs, axis=-1) - logs)


def lkj_beta_shapes(size: int, eta: float) -> Array:
    """Return each pair's a for which (1 + partial) / 2 ~ Beta(a, a) makes the matrix LKJ(eta).

    The rule is from Lewandowski, Kurowicka and Joe (2009), for their C-vine.
    """
    return eta + (size - 2 - np.tril_indices(size, -1)[1]) / 2
