"""When a linear regression fits its response exactly, so that only rounding error is left."""

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.compressed import rounding_error

ROUNDING_MARGIN = 100
"""Noise within this factor of the rounding of y is no noise, as a fit adds rounding of its own."""
EXACT_FIT_NOTE = "The fit is exact but for rounding, which alone keeps the evidence finite."


def is_rounding(sigma: float | Array, y: Array) -> bool:
    """Return whether a noise sd is so small that rounding error in the response explains it."""
    return bool(sigma <= ROUNDING_MARGIN * rounding_error(y))
