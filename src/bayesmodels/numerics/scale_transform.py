"""The one transform of an sd, or any other positive parameter, to an unbounded coordinate.

The posterior of an sd often reaches zero with a density that is flat there. On the log scale that
is a long exponential tail, which importance weights miss and where NUTS diverges. Instead,

    value / typical = -log Phi(x0 - x),    with x0 such that x = 0 gives the typical value.

This carries a standard normal x to an exponential value, so a density that is flat at zero has a
normal tail in x. Near the typical value, x is close to log(value / typical).
"""

import numpy as np

from bayesmodels.core.arrays import Array, normal_log_density

ORIGIN = -0.33747496376420244
"""x0, the solution of -log Phi(x0) = 1."""


def ratio_at(x: Array) -> tuple[Array, Array]:
    """Return value / typical at each coordinate, and the log of its derivative there."""
    from scipy.special import log_ndtr

    log_tail = log_ndtr(ORIGIN - x)
    return -log_tail, normal_log_density(x, ORIGIN, 1.0) - log_tail


def coordinate_of(ratio: Array) -> Array:
    """Invert `ratio_at`."""
    from scipy.special import ndtri_exp

    return ORIGIN - ndtri_exp(-np.asarray(ratio))
