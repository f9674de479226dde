"""Values that enter a graph as inputs, so that changing them compiles nothing."""

import numpy as np
import pytensor
from pytensor.tensor import TensorVariable


def as_input(value: object, dtype: str = "float64") -> TensorVariable:
    """Wrap a number or an array as a shared variable, whose value and lengths are not compiled in."""
    return pytensor.shared(np.array(value, dtype=dtype, order="C"))
