"""Whether a model's density jumps as a continuous unknown moves, as it does at a change point.

A gradient does not show a jump, so NUTS meets each one as an error in its energy and shrinks its
steps to nothing. The graph shows where a jump could be: at a comparison, a rounding or an index that
is computed from an unknown. Many of those, as in a broken stick, leave the density continuous, so
it is then evaluated on both sides of such a place.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pymc as pm
from pytensor import scalar
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.shape import Shape, Shape_i

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.density import CompiledDensity
from bayesmodels.symbolic.operations import core_op
from bayesmodels.symbolic.quiet import quiet

ROUNDINGS = (
    scalar.Floor,
    scalar.Ceil,
    scalar.Trunc,
    scalar.RoundHalfToEven,
    scalar.RoundHalfAwayFromZero,
    scalar.Sign,
    scalar.IntDiv,
)
"""The operations whose results move in steps although they are floats."""
HALVINGS = 40
"""They narrow a step to 1e-12 of the way between two points, over which no smooth density changes."""
LEAST_JUMP = 0.05
"""In nats. NUTS tunes its steps to errors in the energy that are several times this."""
ROUNDING_SHARE = 1e-8
"""Far from the data a log density is huge, and a change of this share of it may be rounding error."""


def has_jumps(density: CompiledDensity, points: Array) -> bool:
    """Look for a finite jump on the lines between successive (count, size) unconstrained points."""
    model = density.model
    if not (stepped := _stepped_variables(model)):
        return False
    with quiet():
        outputs = model.replace_rvs_by_values(stepped)
    inputs = [model.rvs_to_values[rv] for rv in model.free_RVs]
    function = interpreted(inputs, outputs)

    def steps_at(x: Array) -> bytes:
        pieces = zip(density.split(x[None]).values(), inputs, strict=True)
        values = function(*(np.asarray(piece[0], value.dtype) for piece, value in pieces))
        return b"".join(value.tobytes() for value in values)

    for start, end in pairwise(points[np.isfinite(density.values(points))]):
        if steps_at(start) != steps_at(end):
            before, after = density.values(_either_side(steps_at, start, end))
            if LEAST_JUMP + ROUNDING_SHARE * abs(before) < abs(after - before) < np.inf:
                return True
    return False


def _stepped_variables(model: pm.Model) -> list[TensorVariable]:
    """Return the results of the comparisons, roundings and casts that read a continuous unknown."""
    free, random = set(model.free_RVs), set(model.basic_RVs)
    return [
        variable
        for variable in ancestors([*model.basic_RVs, *model.potentials])
        if isinstance(variable, TensorVariable) and variable.owner and variable not in random
        if not isinstance(op := core_op(variable.owner.op), Shape | Shape_i)
        if isinstance(op, ROUNDINGS) or not variable.dtype.startswith("float")
        if any(getattr(v, "dtype", "").startswith("float") for v in variable.owner.inputs)
        if free.intersection(ancestors([variable], blockers=random))
    ]


def _either_side(steps_at: Callable[[Array], bytes], start: Array, end: Array) -> Array:
    """Bisect the line between two points whose steps differ, down to the two sides of one step."""
    at_start = steps_at(start)
    for _ in range(HALVINGS):
        middle = (start + end) / 2
        start, end = (middle, end) if steps_at(middle) == at_start else (start, middle)
    return np.array([start, end])
