"""Walking the operations of a PyTensor graph, and telling a user's own operations apart."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import ancestors


def all_nodes(outputs: Iterable[Variable]) -> Iterator[Apply]:
    """Yield every node that these outputs depend on, including those of inner graphs."""
    for node in dict.fromkeys(v.owner for v in ancestors(outputs) if v.owner):
        yield node
        if isinstance(op := core_op(node.op), HasInnerGraph):
            yield from all_nodes(op.inner_outputs)


def core_op(op: Op) -> Op:
    """Return the operation that an `Elemwise` or `Blockwise` repeats, or any other as it is."""
    return getattr(op, "core_op", getattr(op, "scalar_op", op))


def is_foreign(op: Op) -> bool:
    """Tell whether an operation is the user's own, and not PyTensor's, PyMC's or ours."""
    return type(op).__module__.partition(".")[0] not in ("pytensor", "pymc", "bayesmodels")


def state_digest(op: Op) -> bytes:
    """Hash all that an operation holds, since its `__props__` may leave data out.

    An operation that cannot be pickled is known by its identity.
    """
    try:
        return hashlib.sha256(cloudpickle.dumps(op)).digest()
    except (TypeError, pickle.PicklingError):
        return str(id(op)).encode()


def foreign_states(outputs: Iterable[Variable]) -> list[bytes]:
    """Return the `state_digest` of each of the user's own operations in a graph."""
    return [
        state_digest(core_op(node.op))
        for node in all_nodes(outputs)
        if is_foreign(core_op(node.op))
    ]


class PortableFunctionOp(FromFunctionOp):
    """What `wrap_py` makes, but pickled with its function. The original pickles only by name."""

    def __reduce__(self) -> Any:
        return reduce_with_function(self)


def reduce_with_function(op: FromFunctionOp) -> tuple[Any, ...]:
    """Tell pickle to rebuild a wrapped Python function as a `PortableFunctionOp`."""
    return object.__new__, (PortableFunctionOp,), vars(op)
