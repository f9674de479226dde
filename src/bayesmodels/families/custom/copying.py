"""Copying a user's model as bytes, which their later changes to it cannot reach."""

import io
import pickle
from itertools import combinations

import cloudpickle
import pymc as pm
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import equal_computations

from bayesmodels.errors import DataError
from bayesmodels.symbolic.operations import (
    all_nodes,
    core_op,
    is_foreign,
    reduce_with_function,
    state_digest,
)


class _Pickler(cloudpickle.Pickler):
    """A pickler that also takes the local functions inside `pytensor.wrap_py` operations."""

    def reducer_override(self, value: object) -> object:
        if type(value) is FromFunctionOp:
            return reduce_with_function(value)
        return super().reducer_override(value)


def pickled(model: pm.Model) -> bytes:
    """Return the model as bytes, or refuse it if it holds something that cannot be copied."""
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(model)
    except (TypeError, AttributeError, NotImplementedError, pickle.PicklingError) as error:
        raise DataError(
            f"The model is copied by pickling, which failed: {error}. Keep such objects out of "
            "its operations and of the functions that they call."
        ) from None
    return buffer.getvalue()


def refuse_confused_operations(model: pm.Model) -> None:
    """Refuse two of the user's operations that compare equal but hold different data.

    PyTensor merges equal operations on equal inputs, and so would run one in place of both.
    """
    graph = all_nodes([*model.basic_RVs, *model.potentials, *model.deterministics])
    foreign = [node for node in graph if is_foreign(core_op(node.op))]
    for a, b in combinations(foreign, 2):
        if a.op is b.op or a.op != b.op or not equal_computations(a.inputs, b.inputs):
            continue
        if state_digest(a.op) != state_digest(b.op):
            raise DataError(
                f"Two {type(core_op(a.op)).__name__} operations hold different data but count as "
                "equal, so PyTensor would run one in place of both. Remove the class's "
                "__props__, or pass the data as an input."
            )
