"""Logs of gamma functions, in forms that stay accurate at extreme arguments."""

import numpy as np

from bayesmodels.core.arrays import Array, normal_log_density

FARTHEST_SCORE = 38.0
"""A bound is taken to be at most so many sds from a mean, beyond which a normal has no mass."""
STIRLING_START = 1e5
"""Above this, a difference of log gammas loses about six digits, so Stirling's series is used."""
UNDERFLOW_NATS = 600
"""exp(-600) is near the smallest float, so a tail probability below it cannot be relied on."""


def log_rising(start: Array, steps: Array) -> Array:
    """Return the log rising factorial, log Gamma(start + steps) - log Gamma(start), broadcast."""
    from scipy.special import gammaln

    result = np.asarray(gammaln(start + steps) - gammaln(start))
    if np.any(
        large := start > STIRLING_START
    ):  # Stirling's series, with the cancellation done by hand
        large, start, steps = np.broadcast_arrays(large, start, steps)
        a, n = start[large], steps[large]
        result[large] = n * np.log(a + n) + (a - 0.5) * np.log1p(n / a) - n - n / (12 * a * (a + n))
    return result


def log_multigamma(a: float, k: int) -> float:
    """Return the log of the multivariate gamma function Gamma_k(a), which is zero for k = 0."""
    from scipy.special import multigammaln

    return float(multigammaln(a, k)) if k else 0.0


def log_gamma_integral(shape: Array, rate: Array, floor: Array) -> Array:
    """Return the log of the integral of x^(shape - 1) exp(-rate x) over x > floor, broadcast."""
    from scipy.special import gammaincc, gammaln

    edge = rate * floor
    with np.errstate(divide="ignore", invalid="ignore"):
        near = gammaln(shape) + np.log(gammaincc(shape, edge))
        # Where that underflows, two terms of the continued fraction are ample.
        fraction = edge + 1 - shape + (shape - 1) / (edge + 3 - shape)
        far = shape * np.log(edge) - edge - np.log(fraction)
    return np.where(near > gammaln(shape) - UNDERFLOW_NATS, near, far) - shape * np.log(rate)


def censored_moments(mean: Array, sd: Array, bounds: tuple[float, float]) -> tuple[Array, Array]:
    """Return the mean and the variance of normal values that are moved to a bound if beyond it."""
    from scipy.special import ndtr

    first, second = np.zeros(mean.shape), np.ones(mean.shape)  # of the censored standard score
    for bound, sign in zip(bounds, (1, -1), strict=True):
        if np.isfinite(bound):
            z = np.maximum(sign * (bound - mean) / sd, -FARTHEST_SCORE)
            beyond, height = ndtr(z), np.exp(normal_log_density(z, 0, 1))
            first += sign * (z * beyond + height)
            second += (z**2 - 1) * beyond + z * height
    variance = np.where(
        (mean < bounds[0] - FARTHEST_SCORE * sd) | (mean > bounds[1] + FARTHEST_SCORE * sd),
        0,
        second - first**2,
    )
    return np.clip(mean + sd * first, *bounds), sd**2 * np.maximum(variance, 0)
