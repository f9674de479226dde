"""Triangular factors in NumPy. `compiled.py` has those that kernels call."""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array

BLOCK_ROWS = 1024
NARROW_CELLS = 7168
"""With its factor, this stays below the size at which OpenBLAS wakes threads that only cost time."""


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of a tall matrix, each small enough for its QR decomposition to stay in the cache."""
    step = NARROW_CELLS // (columns + 1) if 7 < columns < 32 else max(BLOCK_ROWS, 4 * columns)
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
            factor = np.triu(dgeqrf(stack, 64 * columns, overwrite_a=True)[0][:columns])
    return factor


def diagonal(matrices: Array) -> Array:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def log_diagonal(root: Array) -> Array:
    """Half the log determinant of each matrix, from its Cholesky factor."""
    return np.log(diagonal(root)).sum(axis=-1)


def whitener(cov: Array) -> Array:
    """The inverse of each Cholesky factor: the lower triangular W with W'W = cov^-1."""
    return np.tril(np.linalg.inv(np.linalg.cholesky(cov)))


def outer(vectors: Array) -> Array:
    """v v' for each vector along the last axis."""
    return vectors[..., :, None] * vectors[..., None, :]


def is_definite(matrices: Array, least: float = 1e-15) -> bool:
    """Whether symmetric matrices are all positive definite beyond rounding, in any units."""
    if not np.all(diagonal(matrices) > 0):
        return False
    correlations = matrices / outer(np.sqrt(diagonal(matrices)))
    return bool(np.linalg.eigvalsh(correlations).min() > least)


def pack_lower(root: Array) -> Array:
    """Each lower triangle, row by row and with a log diagonal, as an unconstrained vector."""
    rows, columns = np.tril_indices(root.shape[-1])
    packed = root[..., rows, columns]
    return np.log(packed, out=packed, where=rows == columns)


def unpack_lower(packed: Array, size: int) -> Array:
    """The inverse of `pack_lower`."""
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
