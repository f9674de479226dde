"""Assembling a system's `Matrices` from a vector of parameters, inside a kernel.

All the matrices lie end to end in one flat vector. `parameters` holds the learned entries and
then that vector. `sizes` holds the counts of states, series, regressors and AR lags, and then
the place of each learned entry. The AR states come last, and their row of the transition is
given as partial autocorrelations.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.series.layout import COUNTS, LAGS, SERIES, STATES, Matrices
from bayesmodels.families.series.sparse_products import compiled

COMPLEX_STEP = 1e-30
"""Im f(x + ih) / h is f'(x) with no subtraction, so h can be far below the rounding error."""


@compiled
def unpack(flat: Array, sizes: Array) -> Matrices:
    """Return the matrices as views of `flat`, so that writing to them changes it."""
    m, p = sizes[STATES], sizes[SERIES]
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
    """Return the flat vector of all the matrices, with the learned entries in their places."""
    learned = len(sizes) - COUNTS
    flat = parameters[learned:].copy()
    for entry in range(learned):
        flat[sizes[COUNTS + entry]] = parameters[entry]
    return flat


@compiled
def assemble(parameters: Array, sizes: Array) -> Matrices:
    """Return the system at these parameters, with any AR states started from their stationary law."""
    system = unpack(filled(parameters, sizes), sizes)
    first, order = sizes[STATES] - sizes[LAGS], sizes[LAGS]
    if order:
        coefficients, root = autoregression(system.transition[first, first:], -1)
        for i in range(order):
            system.transition[first, first + i] = coefficients[i].real
            for j in range(order):
                system.start_root[first + i, first + j] = (
                    system.process_root[first, first] * root[i, j].real
                )
    return system


@compiled
def autoregression(partials: Array, varied: int) -> tuple[Array, Array]:
    """Run the Durbin-Levinson recursion on (order,) partial autocorrelations.

    It returns the AR coefficients and, for innovations of unit variance, the Cholesky factor of the
    stationary covariance of `order` successive values. Their imaginary parts are `COMPLEX_STEP`
    times their derivatives in partial number `varied`, or zero if that is -1.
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
