"""The transforms by which a skewed column of amounts is made more nearly normal."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Power:
    """The transform x^exponent of positive values, or log x for an exponent of zero.

    Its methods take arrays or, with `xp` as `pytensor.tensor`, graphs.
    """

    exponent: float
    words: str
    """What it makes of a column, as in "the log of income"."""

    def forward(self, x: Any, xp: ModuleType = np) -> Any:
        return x**self.exponent if self.exponent else xp.log(x)

    def log_slope(self, x: Any, xp: ModuleType = np) -> Any:
        """Return the log Jacobian, which takes a density of the transformed value to one of x."""
        return (self.exponent - 1) * xp.log(x) + np.log(self.exponent or 1.0)

    def backward(self, value: Any, xp: ModuleType = np) -> Any:
        """Undo the transform. A root below zero, which a normal tail may reach, gives zero."""
        if self.exponent:
            return xp.maximum(value, 0.0) ** (1 / self.exponent)
        return xp.exp(xp.minimum(value, LARGEST_LOG))


LARGEST_LOG = 230.0
"""About the log of 1e100, so that the square of a draw from an empty component stays finite."""
POWERS = {
    "log": Power(0.0, "log"),
    "cbrt": Power(1 / 3, "cube root"),
    "sqrt": Power(1 / 2, "square root"),
}
"""By their names in `transform=`. They suit log-normal, gamma and Poisson amounts, in that order."""
