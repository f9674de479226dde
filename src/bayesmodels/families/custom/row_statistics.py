"""Statistics that a model takes of its own rows, such as `x.mean()`, and new rows must not change.

They are found by running the graph on the fitted rows, and again with more rows appended. What
keeps its shape, yet feeds something that grows, is a statistic.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import Shape, Shape_i

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.forward import initial_point

type Values = dict[Variable, Array]
"""The value of each variable of a graph."""
OFFSET = 0.01
"""The graph is run this far from its starting point, which is too little to leave most supports."""
RELATIVE_TOLERANCE = 1e-6
"""A fitted row counts as unchanged to within this share of its value, which allows for rounding."""
ABSOLUTE_TOLERANCE = 1e-9
"""For a value near zero, the allowance is this share of the largest value."""


def read_by_value(outputs: Collection[Variable], model: pm.Model) -> set[Variable]:
    """Return the variables whose values the outputs read, given the free variables.

    A variable of which only the shape is read is left out.
    """
    free = set(model.free_RVs)

    def inputs_read(variable: Variable) -> list[Variable]:
        node = variable.owner
        stops = node is None or variable in free or isinstance(node.op, Shape | Shape_i)
        return [] if stops else node.inputs

    return set(walk(outputs, inputs_read))


def irregular_offsets(values: Array) -> Array:
    """Return a fixed, irregular number in [-1, 1] for each float value, or zeros for integers."""
    return np.sin(1 + np.arange(values.size)).reshape(values.shape) * (values.dtype.kind == "f")


def resized_dims(model: pm.Model, name: str, values: Array) -> dict[str, int]:
    """Return the new length of each dim of a `pm.Data` that these values would resize.

    A dim without coords is left out, since it follows its data by itself.
    """
    lengths = zip(model.named_vars_to_dims.get(name, ()), values.shape, strict=False)
    return {
        dim: length
        for dim, length in lengths
        if isinstance(size := model.dim_lengths.get(dim), SharedVariable)
        and size.get_value() != length
    }


def hold_statistics(model: pm.Model, new: Mapping[str, Array]) -> bool:
    """Tie every statistic of these data to its present value. This changes the model.

    Return whether the fitted rows' parameters are then unaffected by the rows that come after them.
    """
    extended = _with_more_rows(model, new)
    # Off the start, where a coefficient of zero would hide its predictor.
    point = {
        model[name]: x + OFFSET * irregular_offsets(x) * (x + 1) if x.dtype.kind == "f" else x
        for name, x in initial_point(model).items()
    }
    before, after = _evaluate(model, point), _evaluate(model, point | extended)

    def grows(v: Variable) -> bool:
        return v in before and v in after and np.shape(before[v]) != np.shape(after[v])

    frozen = _frozen_copies(model, extended)
    by_value = set(extended)
    # Where a prior, or a node that grows with the rows, reads a statistic, give it the frozen copy.
    # One that depends only on the data's shape, such as n, is frozen in arithmetic but not as a size.
    for node in _ordered_nodes(model):
        if by_value & set(node.inputs) and not isinstance(node.op, Shape | Shape_i):
            by_value.update(node.outputs)
        outputs = [model.rvs_to_values.get(v, v) for v in node.outputs]
        is_prior = not set(model.free_RVs).isdisjoint(node.outputs)
        if not (
            is_prior or any(map(grows, [*outputs, *node.inputs] if _is_random(node) else outputs))
        ):
            continue
        in_arithmetic = isinstance(node.op, Elemwise) and node.outputs[0].dtype.startswith("float")
        for place, v in enumerate(node.inputs):
            keeps_shape = v in frozen and v in after and not grows(v)
            is_size = is_prior and keeps_shape and not v.dtype.startswith("float")
            if keeps_shape and not is_size and (v in by_value or in_arithmetic):
                node.inputs[place] = frozen[v]

    after, nodes = _evaluate(model, point | extended), _ordered_nodes(model)
    if any(isinstance(n.op, Join) and sum(map(grows, n.inputs)) > 1 for n in nodes):
        return True  # the fitted rows may no longer come first
    parameters = [v for node in nodes if _is_random(node) for v in node.inputs if grows(v)]
    return all(_begins_with(after[v], before[v]) for v in parameters)


def _ordered_nodes(model: pm.Model) -> list[Apply]:
    """Return the model's nodes in an order that can be run, with the observations' nodes first."""
    observations = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    rest = [*model.basic_RVs, *model.potentials, *model.deterministics]
    return list(dict.fromkeys([*toposort(observations), *toposort(rest)]))


def _is_random(node: Apply) -> bool:
    return isinstance(node.op, RNGConsumerOp)


def _with_more_rows(model: pm.Model, new: Mapping[str, Array]) -> Values:
    """Return the values of the data, and of their dims' lengths, with the new rows appended.

    Rows lie along the axis whose length differs, or else along one as long as the observations.
    """
    observed_shapes = [np.shape(x) for x in _observations(model)]
    extended, added = {}, dict[int, int]()
    for name, values in new.items():
        old = model[name].get_value()
        axes = [axis for axis in range(old.ndim) if old.shape[axis] != values.shape[axis]]
        axes = axes or [
            a
            for a, n in enumerate(old.shape)
            if any(shape[:1] == (n,) for shape in observed_shapes)
        ]
        axis = axes[0] if axes else 0
        with suppress(ValueError):  # more than one axis has changed
            extended[model[name]] = np.concatenate([old, values], axis=axis)
            added[old.shape[axis]] = values.shape[axis]
    for data in model.data_vars:  # those with a value for each row must keep in step
        old = data.get_value()
        if data not in extended and old.ndim and len(old) in added:
            extended[data] = old[np.arange(len(old) + added[len(old)]) % len(old)]
    for data, values in list(extended.items()):
        for dim, length in resized_dims(model, data.name, values).items():
            size = model.dim_lengths[dim]
            extended[size] = np.array(length, dtype=size.dtype)
    return extended


def _observations(model: pm.Model) -> Iterator[Array]:
    """Yield the arrays that the model's observed values are computed from."""
    for leaf in ancestors(model.rvs_to_values[rv] for rv in model.observed_RVs):
        if isinstance(leaf, Constant | SharedVariable):
            yield value_of(leaf)


def value_of(leaf: Constant | SharedVariable) -> Array:
    """Return the value that a constant or a shared variable holds, without a copy."""
    return leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)


def _evaluate(model: pm.Model, inputs: Values) -> Values:
    """Compute every variable that is not random, node by node, and skip any node that fails."""
    values = dict(inputs)
    for node in _ordered_nodes(model):
        for v in node.inputs:
            if v not in values and isinstance(v, Constant | SharedVariable):
                values[v] = value_of(v)
        if _is_random(node) or not all(v in values for v in node.inputs):
            continue
        storage = {v: [values.get(v)] for v in (*node.inputs, *node.outputs)}
        computed = {v: [v in values] for v in storage}
        with suppress(ValueError, IndexError, AssertionError, TypeError):
            with pytensor.config.change_flags(mode="FAST_COMPILE"):
                node.op.make_thunk(node, storage, computed, [], impl="py")()
            values |= {v: storage[v][0] for v in node.outputs}
    return values


def _frozen_copies(model: pm.Model, data: Collection[Variable]) -> dict[Variable, Variable]:
    """Copy each variable that depends on the data, so that the copy keeps the data's present values."""
    copies = {v: pytensor.shared(v.get_value(), shape=v.type.shape) for v in data}
    for node in _ordered_nodes(model):
        if not _is_random(node) and any(v in copies for v in node.inputs):
            copy = node.clone_with_new_inputs([copies.get(v, v) for v in node.inputs])
            copies.update(zip(node.outputs, copy.outputs, strict=True))
    return copies


def _begins_with(longer: Array, shorter: Array) -> bool:
    """Tell whether `longer` starts with `shorter` along every axis, to within rounding."""
    start = longer[tuple(slice(length) for length in shorter.shape)]
    size = np.abs(shorter[np.isfinite(shorter)]).max(initial=0)
    return start.shape == shorter.shape and np.allclose(
        start, shorter, rtol=RELATIVE_TOLERANCE, atol=ABSOLUTE_TOLERANCE * size, equal_nan=True
    )
