"""Small dense linear algebra and random draws, for Numba kernels to call. All of it works in place.

It also has the three decorators for kernels: `kernel` for those that Python calls, and `inner` and
`inlined` for those that only other kernels call.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.kernels import compiled_kernel

# NaN marks a missing cell, so the compiler may not assume that numbers are finite.
_OPTIONS = {"no_cfunc_wrapper": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
kernel = compiled_kernel(cache=True, **_OPTIONS)
# An inner kernel may not allocate. Counting references to array views would take longer than its
# arithmetic, and a wrapper for Python would take longer to compile than its own code.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, **_OPTIONS}
inner = compiled_kernel(cache=False, **_INNER)
inlined = compiled_kernel(cache=False, forceinline=True, **_INNER)
LEAST_PIVOT = 1e-15
"""A squared pivot below this share of its diagonal element is rounding error, and is raised to it."""
LEAST_EXPONENT = -40.0
"""exp(-40) is 4e-18, which is lost when added to a term of size one."""
SQUARINGS = 7
EXPONENT_DIVISOR = 2**SQUARINGS
"""`fast_exp` divides x by 2^7. That brings it within 0.32 of zero, where ten Taylor terms suffice."""
LEAST_GAMMA_DRAW = 1e-300
"""With a tiny shape a gamma draw underflows to zero, whose log would be infinite."""
MOST_REJECTIONS = 10_000
"""Rejection sampling accepts within a few tries. The bound keeps a NaN from hanging the process."""


@inlined
def dot(a: Array, b: Array) -> float:
    """Return the inner product of two vectors."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def add_multiple(total: Array, factor: float, vector: Array) -> None:
    """Add factor * vector to `total`."""
    for i in range(len(total)):
        total[i] += factor * vector[i]


@inlined
def add_outer(total: Array, factor: float, vector: Array) -> None:
    """Add factor * vector vector' to the lower triangle of `total`."""
    for i in range(len(vector)):
        for j in range(i + 1):
            total[i, j] += factor * vector[i] * vector[j]


@inner
def cholesky(matrix: Array, size: int) -> None:
    """Replace the lower triangle of the leading (size, size) block by its Cholesky factor."""
    for i in range(size):
        for j in range(i + 1):
            value = matrix[i, j]
            for m in range(j):
                value -= matrix[i, m] * matrix[j, m]
            # Rounding can leave nothing of a pivot, when a distribution is all but flat.
            matrix[i, j] = (
                np.sqrt(max(value, LEAST_PIVOT * matrix[i, i])) if i == j else value / matrix[j, j]
            )


@inner
def whiten(matrix: Array, size: int) -> float:
    """Replace the lower triangle of the leading (size, size) block by its inverse Cholesky factor.

    Return the log determinant of that inverse factor, which is -log|block| / 2.
    """
    cholesky(matrix, size)
    log_det = 0.0
    for i in range(size):
        for j in range(i + 1):
            value = 1.0 if i == j else 0.0
            for m in range(j, i):
                value -= matrix[i, m] * matrix[m, j]
            matrix[i, j] = value / matrix[i, i]
        log_det += np.log(matrix[i, i])
    return log_det


@inlined
def update_cholesky(factor: Array, weight: float, z: Array) -> None:
    """Turn the lower Cholesky factor of A into that of A + weight * z z'. This overwrites `z`."""
    for j in range(len(z)):
        pivot = factor[j, j]
        new_pivot = np.sqrt(pivot * pivot + weight * z[j] * z[j])
        ratio, gain = new_pivot / pivot, weight * z[j] / new_pivot
        for i in range(j + 1, len(z)):
            z[i] -= z[j] / pivot * factor[i, j]
            factor[i, j] = ratio * factor[i, j] + gain * z[i]
        factor[j, j], weight = new_pivot, weight / (ratio * ratio)


@inner
def fast_exp(x: float) -> float:
    """Return exp(x) for x <= 0, to 12 digits, or zero below -40. Unlike libm's, it vectorises."""
    t = max(x, LEAST_EXPONENT) / EXPONENT_DIVISOR
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t / 3628800)))))))))  # fmt: skip  # noqa: E501
    for _ in range(SQUARINGS):
        y *= y
    return y if x > LEAST_EXPONENT else 0.0


@inner
def draw_gamma(shape: float, rng: np.random.Generator) -> float:
    """Draw from Gamma(shape, 1), and never return exactly zero."""
    return max(rng.standard_gamma(shape), LEAST_GAMMA_DRAW)


@inner
def draw_gamma_above(shape: float, floor: float, rng: np.random.Generator) -> float:
    """Draw from Gamma(shape, 1) truncated below at `floor`, by rejection."""
    for _ in range(MOST_REJECTIONS):
        if floor < shape + np.sqrt(shape):
            value = draw_gamma(shape, rng)
            if value > floor:
                return value
        else:  # far in the tail, an exponential tangent to the log density is close
            slope = 1 - max(shape - 1, 0.0) / floor
            value = floor - np.log(rng.random()) / slope
            log_acceptance = (shape - 1) * np.log(value / floor) - (1 - slope) * (value - floor)
            if np.log(rng.random()) < log_acceptance:
                return value
    return floor
