"""The operations in a graph, and what tells a user's own operations apart."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors


def nodes(outputs: Iterable[Any], blockers: Iterable[Any] = ()) -> Iterator[Any]:
    """The nodes behind these outputs and after the blockers, those of inner graphs included."""
    blockers = set(blockers)
    found = (v.owner for v in ancestors(outputs, blockers) if v.owner and v not in blockers)
    for node in dict.fromkeys(found):
        yield node
        if isinstance(op := core(node.op), HasInnerGraph):
            yield from nodes(op.inner_outputs)


def core(op: Any) -> Any:
    """The operation that a vectorising one repeats."""
    return getattr(op, "core_op", getattr(op, "scalar_op", op))


def is_foreign(op: Any) -> bool:
    return type(op).__module__.partition(".")[0] not in ("pytensor", "pymc", "bayesmodels")


def state(op: Any) -> bytes:
    """A digest of all that an operation holds. Its `__props__` may leave data out."""
    try:
        return hashlib.sha256(cloudpickle.dumps(op)).digest()
    except (TypeError, pickle.PicklingError):
        return str(id(op)).encode()


def foreign_states(outputs: Iterable[Any]) -> list[bytes]:
    return [state(core(node.op)) for node in nodes(outputs) if is_foreign(core(node.op))]


class PortableFunctionOp(FromFunctionOp):
    """What `wrap_py` makes, but pickled with its function. The original pickles only by name."""

    def __reduce__(self) -> Any:
        return portable(self)


def portable(op: Any) -> Any:
    return object.__new__, (PortableFunctionOp,), vars(op)
