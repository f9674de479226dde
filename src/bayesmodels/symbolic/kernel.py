"""A Numba kernel that gives a value and its gradient, as a differentiable PyTensor operation."""

import hashlib
import importlib
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.numba_internals import by_symbol

type Kernel = Callable[[Array, Array, Array], tuple[float, Array]]
"""A module-level compiled kernel: (parameters, data, sizes) -> (value, gradient).

`parameters` and the gradient are float vectors, `data` is a float matrix, and `sizes` is an
integer vector. At a bad parameter point it returns minus infinity, and never raises.
"""


def apply_kernel(
    kernel: Kernel,
    parameters: Sequence[TensorVariable],
    data: TensorVariable,
    sizes: TensorVariable,
) -> TensorVariable:
    """Return the kernel's value as a differentiable graph of `parameters`.

    The kernel sees them flattened and joined into one vector.
    """
    flat = pt.concatenate([pt.as_tensor(part).ravel() for part in parameters])
    return KernelOp(kernel.__module__, kernel.__name__)(flat, data, sizes)[0]


class KernelOp(Op):
    """The operation (parameters, data, sizes) -> (value, gradient) of a `Kernel`.

    It holds the kernel's name and not the kernel, so that models pickle.
    """

    __props__ = ("module", "function")

    def __init__(self, module: str, function: str) -> None:
        self.module, self.function = module, function

    @property
    def kernel(self) -> Kernel:
        return getattr(importlib.import_module(self.module), self.function)

    def make_node(
        self, parameters: TensorVariable, data: TensorVariable, sizes: TensorVariable
    ) -> Apply:
        inputs = [pt.cast(parameters, "float64"), pt.cast(data, "float64"), pt.cast(sizes, "int64")]
        return Apply(self, inputs, [pt.dscalar(), pt.dvector()])

    def perform(
        self, node: Apply, inputs: Sequence[Array], outputs: list[list[Array | None]]
    ) -> None:
        value, gradient = self.kernel(*(np.require(x, requirements=["C", "W"]) for x in inputs))
        outputs[0][0], outputs[1][0] = np.asarray(value), gradient

    def infer_shape(
        self, node: Apply, shapes: list[tuple[TensorVariable, ...]]
    ) -> list[tuple[TensorVariable, ...]]:
        return [(), shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [False, False], [False, False]]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[TensorVariable],
    ) -> Sequence[TensorVariable]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("A kernel has no second derivatives.")
        return [cotangents[0] * outputs[1], DisconnectedType()(), DisconnectedType()()]


@register_funcify_and_cache_key(KernelOp)
def _in_numba(
    op: KernelOp, node: Apply | None = None, **_: object
) -> tuple[Callable[..., tuple[Array, Array]], str]:
    """Give PyTensor's Numba backend the operation's code, and a key for its cache on disk."""
    symbol = f"bayesmodels_kernel.{op.module}.{op.function}"
    kernel, signature = by_symbol(op.kernel, symbol)

    @numba_njit
    def call(parameters: Array, data: Array, sizes: Array) -> tuple[Array, Array]:
        value, gradient = kernel(parameters.copy(), np.ascontiguousarray(data), sizes.copy())
        return np.asarray(value), gradient

    return call, hashlib.sha256(f"{symbol} {signature}".encode()).hexdigest()
