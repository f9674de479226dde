"""Small dense linear algebra and random draws, for kernels to call. All of it works in place."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.kernels import compiled_kernel

# NaN marks a missing cell, so the compiler may not assume that numbers are finite.
_OPTIONS = {"no_cfunc_wrapper": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
kernel = compiled_kernel(cache=True, **_OPTIONS)
# For what only other kernels call, and allocates nothing. Counting references to array views
# would take longer than its arithmetic, and wrappers for Python longer to compile than its code.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, **_OPTIONS}
inner = compiled_kernel(cache=False, **_INNER)
inlined = compiled_kernel(cache=False, forceinline=True, **_INNER)


@inlined
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def add_multiple(total: Array, factor: float, vector: Array) -> None:
    """total += factor * vector."""
    for i in range(len(total)):
        total[i] += factor * vector[i]


@inlined
def add_outer(total: Array, factor: float, vector: Array) -> None:
    """total += factor * vector vector', in the lower triangle."""
    for i in range(len(vector)):
        for j in range(i + 1):
            total[i, j] += factor * vector[i] * vector[j]


@inner
def cholesky(matrix: Array, size: int) -> None:
    """Factor the lower triangle of the leading block."""
    for i in range(size):
        for j in range(i + 1):
            value = matrix[i, j]
            for m in range(j):
                value -= matrix[i, m] * matrix[j, m]
            # Rounding can leave nothing of a pivot, when a distribution is all but flat.
            matrix[i, j] = (
                np.sqrt(max(value, 1e-15 * matrix[i, i])) if i == j else value / matrix[j, j]
            )


@inner
def whiten(matrix: Array, size: int) -> float:
    """Replace that triangle by the inverse of its Cholesky factor, and give its log determinant."""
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
    """Update a Cholesky factor for adding weight * z z' to its matrix. It spoils `z`."""
    for j in range(len(z)):
        pivot = factor[j, j]
        grown = np.sqrt(pivot * pivot + weight * z[j] * z[j])
        ratio, gain = grown / pivot, weight * z[j] / grown
        for i in range(j + 1, len(z)):
            z[i] -= z[j] / pivot * factor[i, j]
            factor[i, j] = ratio * factor[i, j] + gain * z[i]
        factor[j, j], weight = grown, weight / (ratio * ratio)


@inner
def fast_exp(x: float) -> float:
    """exp(x) for x <= 0, to 12 digits, and zero below -40. Unlike libm's, it vectorises."""
    t = max(x, -40.0) / 128
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t / 3628800)))))))))  # fmt: skip  # noqa: E501
    for _ in range(7):
        y *= y
    return y if x > -40.0 else 0.0


@inner
def draw_gamma(shape: float, rng: np.random.Generator) -> float:
    """A standard gamma draw that has a log."""
    return max(rng.standard_gamma(shape), 1e-300)


@inner
def draw_gamma_above(shape: float, floor: float, rng: np.random.Generator) -> float:
    """A standard gamma draw, given that it is above `floor`."""
    for _ in range(10_000):  # bounded, so that a NaN cannot hang the process
        if floor < shape + np.sqrt(shape):
            value = draw_gamma(shape, rng)
            if value > floor:
                return value
        else:  # far in the tail, an exponential tangent to the log density is close
            slope = 1 - max(shape - 1, 0.0) / floor
            value = floor - np.log(rng.random()) / slope
            gap = (shape - 1) * np.log(value / floor) - (1 - slope) * (value - floor)
            if np.log(rng.random()) < gap:
                return value
    return floor
