"""The graph of a function that `numerics.special` has for arrays."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

LARGE = np.float64(1e5)


def log_rising(start: TensorVariable, steps: TensorVariable) -> TensorVariable:
    """log Gamma(start + steps) - log Gamma(start), without rounding errors that pass for modes."""
    # Each branch gets a value that it can bear, or the unused one would spoil the gradient.
    small, large = pt.minimum(start, LARGE), pt.maximum(start, LARGE)
    rest = pt.log(large + steps) - 1 - 1 / (12 * large * (large + steps))
    stirling = (large - 0.5) * pt.log1p(steps / large) + steps * rest
    return pt.switch(start > LARGE, stirling, pt.gammaln(small + steps) - pt.gammaln(small))
