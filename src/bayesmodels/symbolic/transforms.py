"""Transforms that put a variable on a scale where samplers and optimisers work well."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.scale_transform import ORIGIN
from bayesmodels.symbolic.inputs import as_input


class FittedTransform(Transform):
    """A transform with numbers that come from the data.

    PyMC takes only constants in a transform. The compiled density uses `lifted()` instead, so
    that other data compile nothing. Subclasses pass each of their numbers through `self.tensor`.
    A `name` must have no underscore, since PyMC finds a variable's own name by splitting at them.
    """

    tensor: Callable[..., TensorVariable] = staticmethod(
        lambda value: pt.constant(np.asarray(value, float))
    )

    reads_inputs = False
    """Whether it also reads the parameters of the variable's distribution."""

    def lifted(self) -> Self:
        """Return a copy whose numbers are inputs of the graph, and not constants."""
        twin = copy(self)
        twin.tensor = as_input
        return twin


class Whitening(FittedTransform):
    """vector = centre + root @ free, where `root` is roughly a square root of its covariance."""

    name = "whitened"
    ndim_supp = 1

    def __init__(self, centre: Array, root: Array, inverse: Array, log_det: float) -> None:
        self.centre, self.root, self.inverse, self.log_det = centre, root, inverse, log_det

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return (value - self.tensor(self.centre)) @ self.tensor(self.inverse.T)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return self.tensor(self.centre) + value @ self.tensor(self.root.T)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.zeros_like(value.sum(axis=-1)) + self.tensor(self.log_det)


class Rescaled(FittedTransform):
    """value = centre + scale * free, element by element. Give both the variable's whole shape.

    `axes` is 1 or 2 for a distribution whose density has one term for each vector or matrix.
    """

    name = "rescaled"

    def __init__(self, centre: Array | float, scale: Array | float, axes: int = 0) -> None:
        self.centre, self.scale = np.broadcast_arrays(centre, scale)
        self.ndim_supp = axes

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return (value - self.tensor(self.centre)) / self.tensor(self.scale)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return self.tensor(self.centre) + value * self.tensor(self.scale)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        terms = pt.zeros_like(value) + self.tensor(np.log(self.scale))
        return terms.sum(axis=tuple(range(-self.ndim_supp, 0))) if self.ndim_supp else terms


class AboveZero(FittedTransform):
    """The transform of `numerics.scale_transform`, for a variable whose typical value is `scale`.

    Elements for which `is_positive` is false are centre + scale * free instead.
    """

    name = "positive"
    ndim_supp = 0

    def __init__(
        self, scale: Array, is_positive: Array | bool = True, centre: Array | float = 0.0
    ) -> None:
        self.scale, self.is_positive, self.centre = np.broadcast_arrays(scale, is_positive, centre)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        ratio = (value - self.tensor(self.centre)) / self.tensor(self.scale)
        return self._where(coordinate_of(ratio), ratio)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        ratio = self._where(ratio_at(value)[0], value)
        return self.tensor(self.centre) + self.tensor(self.scale) * ratio

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return self.tensor(np.log(self.scale)) + self._where(ratio_at(value)[1], 0 * value)

    def _where(self, positive: TensorVariable, real: TensorVariable) -> TensorVariable:
        """Choose `positive` for the elements that are bounded by zero, and `real` for the others."""
        if self.is_positive.all():
            return positive
        return pt.switch(self.tensor(self.is_positive), positive, real)


def ratio_at(x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """The graph of `numerics.scale_transform.ratio_at`, with the digits of both tails kept."""
    z = x - ORIGIN
    far, near = (pt.erfc(side / np.sqrt(2)) / 2 for side in (pt.maximum(z, 0), pt.maximum(-z, 0)))
    log_tail = pt.switch(z > 0, pt.log(far), pt.log1p(-near))
    return -log_tail, -(z**2 + LOG_2PI) / 2 - log_tail


def coordinate_of(ratio: TensorVariable) -> TensorVariable:
    """The graph of `numerics.scale_transform.coordinate_of`, which inverts `ratio_at`."""
    above, below = pt.erfcinv(2 * pt.exp(-ratio)), -pt.erfcinv(-2 * pt.expm1(-ratio))
    return ORIGIN + np.sqrt(2) * pt.switch(ratio > 1, above, below)
