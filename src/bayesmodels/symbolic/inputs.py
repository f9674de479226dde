"""Values that enter a graph as inputs, so that changing them compiles nothing."""

from typing import Any

import numpy as np
import pytensor


def as_input(value: Any, dtype: str = "float64") -> Any:
    """A number or an array as an input of the graph, of any length."""
    return pytensor.shared(np.array(value, dtype=dtype, order="C"))
