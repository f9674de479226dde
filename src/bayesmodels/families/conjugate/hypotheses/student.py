"""Student's t, far enough into its tail for a one-sided test that the data contradict."""

import numpy as np

from bayesmodels.core.arrays import Array

FAR_TAIL = 30.0
"""Nearer to zero than this, a tail probability cannot underflow. Beyond it a series is used."""
SERIES_TERMS = 8
"""Beyond `FAR_TAIL` each term is under 2% of the one before, so eight are ample."""


def log_cdf(x: Array, nu: Array | float) -> Array:
    """Return log P(T < x) for T with `nu` degrees of freedom, broadcast."""
    from scipy.special import betaln, stdtr

    x, nu = np.broadcast_arrays(x, nu)
    logs = np.log(stdtr(nu, np.maximum(x, -FAR_TAIL)))
    far = x < -FAR_TAIL
    a, nu = -x[far], nu[far]
    # The tail is the density times (nu + a^2) / (nu a) times 2F1(1/2, 1; nu/2 + 1; -nu / a^2).
    series = np.ones(len(a))
    for j in reversed(range(SERIES_TERMS)):
        series = 1 - series * (j + 0.5) / (nu / 2 + 1 + j) * nu / a**2
    constant = -betaln(nu / 2, 0.5) - np.log(nu) / 2
    logs[far] = constant - (nu - 1) / 2 * np.log1p(a**2 / nu) + np.log(series / a)
    return logs


def draw_above(floor: Array, nu: float, rng: np.random.Generator) -> Array:
    """Draw T, with `nu` degrees of freedom, given that it is above each `floor`. Shape (floors,).

    Within `FAR_TAIL` this inverts the cdf. Beyond it, proposals come from the density times t,
    whose tail can be inverted, and are accepted with the probability floor / t.
    """
    from scipy.special import stdtr, stdtrit

    tail = stdtr(nu, -np.minimum(floor, FAR_TAIL))
    values = -stdtrit(nu, tail * (1 - rng.random(len(floor))))
    pending = np.flatnonzero(floor > FAR_TAIL)
    while len(pending):
        a = floor[pending]
        growth = np.expm1(2 * rng.exponential(size=len(a)) / (nu - 1))
        values[pending] = np.sqrt(a**2 + (nu + a**2) * growth)
        pending = pending[rng.random(len(a)) * values[pending] > a]
    return values
