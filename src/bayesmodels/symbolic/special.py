"""The PyTensor form of `numerics.special.log_rising`."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.numerics.special import STIRLING_START

LARGE = np.float64(STIRLING_START)
"""Stirling's series takes over here. PyTensor would store a plain float in single precision."""


def log_rising(start: TensorVariable, steps: TensorVariable) -> TensorVariable:
    """Return log Gamma(start + steps) - log Gamma(start), accurate however large the start.

    The rounding errors of the plain difference would look like modes to an optimiser.
    """
    # Each branch gets a value in its own range, or the unused one would spoil the gradient.
    small, large = pt.minimum(start, LARGE), pt.maximum(start, LARGE)
    rest = pt.log(large + steps) - 1 - 1 / (12 * large * (large + steps))
    stirling = (large - 0.5) * pt.log1p(steps / large) + steps * rest
    return pt.switch(start > LARGE, stirling, pt.gammaln(small + steps) - pt.gammaln(small))
