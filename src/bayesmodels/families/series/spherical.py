"""Coordinates for NUTS in which three sds that can replace each other are easy to sample."""

from types import ModuleType
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.transforms import FittedTransform, coordinate_of, ratio_at


class Spherical(FittedTransform):
    """Three sds, in their `units`, as a radius r and two angles a and b, each above zero:

        r tanh(a),    r tanh(b) / cosh(a),    r / (cosh(a) cosh(b))

    Where the data tell only a sum of variances, the posterior is a thin shell, which this
    flattens. The sds should be in increasing order at `mode`.
    """

    name = "spherical"
    ndim_supp = 1

    def __init__(self, mode: Array, units: Array) -> None:
        self.units = units
        self.typical = _radius_and_angles(mode / units, np)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        polar = _radius_and_angles(value / self.tensor(self.units), pt)
        return coordinate_of(polar / self.tensor(self.typical))

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        radius, a, b = self._polar(value)
        rest = radius / pt.cosh(a)
        sds = [radius * pt.tanh(a), rest * pt.tanh(b), rest / pt.cosh(b)]
        return pt.stack(sds, axis=-1) * self.tensor(self.units)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        """Return log |d sds / d value|: that of each polar coordinate, and r^2 / (cosh(a)^2 cosh(b))."""
        radius, a, b = self._polar(value)
        slopes = self.tensor(np.log(self.typical * self.units)) + ratio_at(value)[1]
        return slopes.sum(axis=-1) + 2 * pt.log(radius / pt.cosh(a)) - pt.log(pt.cosh(b))

    def _polar(self, value: TensorVariable) -> list[TensorVariable]:
        """Return r, a and b. Each is a positive multiple of its value at the mode."""
        polar = self.tensor(self.typical) * ratio_at(value)[0]
        return [polar[..., i] for i in range(3)]


def _radius_and_angles(sds: Any, xp: ModuleType) -> Any:
    """Turn (..., 3) sds into r, a and b. They are an array or a graph of the library `xp`."""
    first, second, third = (sds[..., i] for i in range(3))
    rest = xp.sqrt(second**2 + third**2)
    radius = xp.sqrt(first**2 + rest**2)
    return xp.stack([radius, xp.arcsinh(first / rest), xp.arcsinh(second / third)], axis=-1)
