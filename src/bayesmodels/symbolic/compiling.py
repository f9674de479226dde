"""Turning graphs into functions: by Numba for inner loops, or by NumPy for a single batch.

Data are lifted out of a graph before it is compiled. Graphs that differ only in their data then
share one function in the process, and one entry in PyTensor's cache on disk.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable, equal_computations
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.type import RandomGeneratorType

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError
from bayesmodels.numerics.numba_internals import cause_of
from bayesmodels.symbolic.operations import foreign_states
from bayesmodels.symbolic.pytensor_internals import bare_function
from bayesmodels.symbolic.quiet import quiet

type Variables = Sequence[Variable]
type Derive = Callable[[Variables, Variables], Variables]
"""Makes the final outputs, such as a gradient, from (inputs, outputs). It runs only if the graph
has not been compiled before.
"""

SMALLEST_LIFTED_CONSTANT = 8
"""A constant with this many elements is taken for data. Smaller ones, such as a prior's arguments,
stay in the graph, where rewrites can fold them.
"""
MOST_CACHED_GRAPHS = 64
"""Enough for the models of a long session, and a bound on the memory that their code holds."""


@dataclass(frozen=True, eq=False)
class _CachedGraph:
    """A graph that has been compiled, kept so that an equal one can use the same function."""

    inputs: Variables
    outputs: Variables
    signature: tuple[object, ...]
    """What two graphs must share, beyond what `equal_computations` compares."""
    function: Callable[..., Any]


_COMPILED: deque[_CachedGraph] = deque(maxlen=MOST_CACHED_GRAPHS)


@dataclass(frozen=True, eq=False)
class Compiled:
    """A Numba function with its data. It checks nothing, and releases the GIL."""

    function: Callable[..., Any]
    data: tuple[Array, ...]

    def __call__(self, *arguments: Array) -> Any:
        try:
            return self.function(*arguments, *self.data)
        except SystemError as error:
            raise cause_of(error) from None


def compile_graph(
    inputs: Variables, outputs: Variables, example: Sequence[Array], derive: Derive | None = None
) -> Compiled:
    """Compile a graph, or find it compiled. Later arguments must be laid out like `example`."""
    with quiet():
        if any(isinstance(v.type, RandomGeneratorType) for v in graph_inputs(outputs)):
            raise DataError(
                "The model's density has a random draw in it, such as a minibatch or a bare "
                ".dist(). Make it a named variable, or use the whole data."
            )
        lifted = _data_in(outputs)
        placeholders = [_placeholder(variable) for variable in lifted]
        outputs = clone_replace(
            list(outputs),
            {
                old: old.type.filter_variable(new)
                for old, new in zip(lifted, placeholders, strict=True)
            },
        )
        inputs = [*inputs, *placeholders]
        data = tuple(_value(variable) for variable in lifted)
        sizes = len(outputs), len(list(ancestors(outputs)))
        signature = derive, [v.type for v in inputs], sizes, foreign_states(outputs)
        for entry in _COMPILED:
            if entry.signature == signature and equal_computations(
                list(entry.outputs), outputs, list(entry.inputs), inputs
            ):
                return Compiled(entry.function, data)
        # Rewrites work in place, and `outputs` must stay as it is to be recognised next time.
        final = derive(inputs, clone_replace(outputs)) if derive else outputs
        function = bare_function(inputs, final)
        compiled = Compiled(function, data)
        with suppress(np.linalg.LinAlgError):
            compiled(*example)  # Numba compiles on the first call
        _COMPILED.append(_CachedGraph(inputs, outputs, signature, function))
        return compiled


def interpreted(
    inputs: Variables, outputs: Variables, rng: np.random.Generator | None = None
) -> Callable[..., list[Array]]:
    """Return a function that runs a graph in NumPy, and so costs no compiling.

    `rng` seeds any random variables in the graph.
    """
    seed = 0 if rng is None else int(rng.integers(2**31))
    with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE"):
        function = pm.compile(
            inputs, outputs, random_seed=seed, mode="FAST_COMPILE", on_unused_input="ignore"
        )

    def call(*arguments: Any) -> list[Array]:
        # Some operations build their inner functions on first use, in the mode of that moment.
        with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE"):
            return function(*arguments)

    return call


def batched(
    inputs: Mapping[str, Variable], outputs: Mapping[str, Variable]
) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """Return a function that runs a graph in NumPy for many values of its inputs at once.

    It takes and returns arrays by name, each with the batch along a new first axis.
    """
    with quiet():
        batch_inputs = {
            v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs.values()
        }
        results = vectorize_graph(list(outputs.values()), batch_inputs)
    function = interpreted(list(batch_inputs.values()), results)

    def call(values: Mapping[str, Array]) -> dict[str, Array]:
        arguments = [np.asarray(values[name], dtype=v.dtype) for name, v in inputs.items()]
        count = len(arguments[0])
        return {
            name: np.array(np.broadcast_to(value, (count, *value.shape[value.ndim - v.ndim :])))
            for (name, v), value in zip(outputs.items(), function(*arguments), strict=True)
        }

    return call


def _data_in(outputs: Variables) -> list[Variable]:
    """Return the leaves of a graph that hold data: shared tensors, and large float constants."""

    def is_data(leaf: Variable) -> bool:
        if not isinstance(leaf, Constant):
            return isinstance(leaf, SharedVariable)
        # Integer constants are often shapes or indices, which rewrites need to see.
        return leaf.dtype.startswith("float") and leaf.data.size >= SMALLEST_LIFTED_CONSTANT

    tensors = (leaf for leaf in graph_inputs(outputs) if isinstance(leaf.type, pt.TensorType))
    return list(filter(is_data, tensors))


def _placeholder(variable: Variable) -> Variable:
    """Make a free input of the same type as a leaf that holds data."""
    return pt.tensor(dtype=variable.dtype, shape=variable.type.shape)


def _value(variable: Variable) -> Array:
    """Return a leaf's data, laid out as Numba's compiled signature expects."""
    value = variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
    return np.require(value, dtype=variable.dtype, requirements=["C", "W", "A"])
