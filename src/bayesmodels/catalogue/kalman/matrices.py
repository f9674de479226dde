"""`Matrices` from a vector of parameters, and the sparse products that the kernels share.

All the parts lie end to end in one vector. `parameters` holds the learned entries and then that
vector; `sizes` holds the counts of states, series, regressors and AR lags, and then the place of
each learned entry. The AR states come last, and their row of the transition is given as partial
autocorrelations.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman.layout import Matrices
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.kernels import compiled_kernel

COUNTS = 4
SETTLED = 1e-13
"""A covariance that changes by less than this share in a step has reached its steady state."""

# NaN marks a gap, so the compiler may not assume that numbers are finite.
compiled = compiled_kernel(fastmath={"contract"})
inlined = compiled_kernel(cache=False, inline="always", fastmath={"contract"})


@compiled
def unpack(flat: Array, sizes: Array) -> Matrices:
    """The parts, as views of `flat`."""
    m, p = sizes[0], sizes[1]
    square = m * m
    vectors = flat[3 * square + p * m :]
    return Matrices(
        flat[:square].reshape(m, m),
        flat[square : 2 * square].reshape(m, m),
        flat[2 * square : 3 * square].reshape(m, m),
        flat[3 * square : 3 * square + p * m].reshape(p, m),
        vectors[:m],
        vectors[m : 2 * m],
        vectors[2 * m : 2 * m + p],
        vectors[2 * m + p : 2 * m + 2 * p],
        vectors[2 * m + 2 * p :],
    )


@compiled
def filled(parameters: Array, sizes: Array) -> Array:
    """The vector of all the parts, with the learned entries in their places."""
    learned = len(sizes) - COUNTS
    flat = parameters[learned:].copy()
    for entry in range(learned):
        flat[sizes[COUNTS + entry]] = parameters[entry]
    return flat


@compiled
def assemble(parameters: Array, sizes: Array) -> Matrices:
    """The system at these parameters, with any AR states started from their stationary law."""
    system = unpack(filled(parameters, sizes), sizes)
    first, order = sizes[0] - sizes[3], sizes[3]
    if order:
        coefficients, root = autoregression(system.transition[first, first:], -1)
        for i in range(order):
            system.transition[first, first + i] = coefficients[i].real
            for j in range(order):
                system.start_root[first + i, first + j] = (
                    system.process_root[first, first] * root[i, j].real
                )
    return system


COMPLEX_STEP = 1e-30


@compiled
def autoregression(partials: Array, varied: int) -> tuple[Array, Array]:
    """AR coefficients by Durbin and Levinson, and a root of the covariance of as many values.

    The innovations have unit variance. Imaginary parts are `COMPLEX_STEP` times the derivatives
    with respect to partial number `varied`.
    """
    order = len(partials)
    coefficients, root = np.zeros(order, np.complex128), np.zeros((order, order), np.complex128)
    sd = 1.0 + 0j
    for k in range(order):
        root[k, k] = sd
        for lag in range(k):
            for j in range(k):
                root[k, j] += coefficients[lag] * root[k - 1 - lag, j]
        partial = complex(partials[k], COMPLEX_STEP if k == varied else 0.0)
        shorter = coefficients.copy()
        for lag in range(k):
            coefficients[lag] -= partial * shorter[k - 1 - lag]
        coefficients[k] = partial
        sd *= np.sqrt((1 - partial) * (1 + partial))
    for k in range(order):
        for j in range(order):
            root[k, j] *= 1 / sd if sd != 0 else np.nan
    return coefficients, root


class Sparse(NamedTuple):
    """Compressed rows, none empty. Unsigned indexes spare the test for a negative one."""

    starts: Array
    columns: Array
    values: Array


@compiled
def sparse(matrix: Array) -> Sparse:
    rows, width = matrix.shape
    starts, columns = np.zeros(rows + 1, np.uint32), np.empty(rows * width, np.uint32)
    values, count = np.empty(rows * width), 0
    for i in range(rows):
        for j in range(width):
            if matrix[i, j] != 0 or (j == width - 1 and count == starts[i]):
                columns[count], values[count] = j, matrix[i, j]
                count += 1
        starts[i + 1] = count
    return Sparse(starts, columns, values)


@inlined
def row_dot(matrix: Sparse, row: int, vector: Array) -> float:
    (starts, columns, values), total = matrix, 0.0
    for e in range(starts[row], starts[row + 1]):
        total += values[e] * vector[columns[e]]
    return total


@inlined
def left_product(matrix: Sparse, dense: Array, out: Array) -> None:
    """out = matrix dense."""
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
def sandwich(matrix: Sparse, cov: Array, half: Array) -> None:
    """half = matrix cov, and then cov = matrix cov matrix', exactly symmetric."""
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
    same = True
    for i in range(len(cov)):
        for j in range(i + 1):
            same &= (cov[i, j] - before[i, j]) ** 2 <= SETTLED**2 * cov[i, i] * cov[j, j]
    return same


@inlined
def copy_into(source: Array, out: Array) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]
