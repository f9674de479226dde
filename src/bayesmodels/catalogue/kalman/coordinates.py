"""Unconstrained coordinates in which the posteriors of standard deviations are easy to sample."""

from types import ModuleType
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesmodels.symbolic.transforms import FittedTransform


class Softened(FittedTransform):
    """value = scale * log(1 + exp(free)) where `positive`, and centre + scale * free elsewhere.

    The posterior of an sd often reaches zero. On the log scale it then ends in a cliff, where
    NUTS diverges; this is the log scale below `scale`, and the sd's own above.
    """

    name = "softened"
    ndim_supp = 0

    def __init__(self, centre: Any, scale: Any, positive: Any) -> None:
        self.centre, self.scale, self.positive = np.broadcast_arrays(centre, scale, positive)

    def forward(self, value: Any, *inputs: Any) -> Any:
        unit = (value - self.tensor(self.centre)) / self.tensor(self.scale)
        return self._where(_unsoftened(unit), unit)

    def backward(self, value: Any, *inputs: Any) -> Any:
        unit = self._where(pt.softplus(value), value)
        return self.tensor(self.centre) + self.tensor(self.scale) * unit

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.tensor(np.log(self.scale)) + self._where(-pt.softplus(-value), 0 * value)

    def _where(self, soft: Any, plain: Any) -> Any:
        return soft if self.positive.all() else pt.switch(self.tensor(self.positive), soft, plain)


class Spherical(FittedTransform):
    """Three sds, in their `units`, as a radius r and two turns a and b, all softened:

        r tanh(a),    r tanh(b) / cosh(a),    r / (cosh(a) cosh(b))

    Where the data tell only a sum of variances, the posterior is a thin shell, which this
    flattens. The sds should be in increasing order at `mode`.
    """

    name = "spherical"
    ndim_supp = 1

    def __init__(self, mode: Any, units: Any) -> None:
        self.units = np.asarray(units)
        self.scale = _radius_and_turns(mode / self.units, np) / 2

    def forward(self, value: Any, *inputs: Any) -> Any:
        found = _radius_and_turns(value / self.tensor(self.units), pt)
        return _unsoftened(found / self.tensor(self.scale))

    def backward(self, value: Any, *inputs: Any) -> Any:
        radius, a, b = self._softened(value)
        rest = radius / pt.cosh(a)
        sds = [radius * pt.tanh(a), rest * pt.tanh(b), rest / pt.cosh(b)]
        return pt.stack(sds, axis=-1) * self.tensor(self.units)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        radius, a, b = self._softened(value)
        linear = self.tensor(np.log(self.scale * self.units)) - pt.softplus(-value)
        return linear.sum(axis=-1) + 2 * pt.log(radius / pt.cosh(a)) - pt.log(pt.cosh(b))

    def _softened(self, value: Any) -> list[Any]:
        found = self.tensor(self.scale) * pt.softplus(value)
        return [found[..., i] for i in range(3)]


def _radius_and_turns(sds: Any, xp: ModuleType) -> Any:
    first, second, third = (sds[..., i] for i in range(3))
    rest = xp.sqrt(second**2 + third**2)
    radius = xp.sqrt(first**2 + rest**2)
    return xp.stack([radius, xp.arcsinh(first / rest), xp.arcsinh(second / third)], axis=-1)


def _unsoftened(value: Any) -> Any:
    return value + pt.log1mexp(-value)
