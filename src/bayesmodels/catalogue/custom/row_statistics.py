"""Statistics that a model takes of its own rows, such as `x.mean()`, and new rows must not change.

They are found by running the graph on the fitted rows, and again with more rows appended. What
keeps its shape, yet feeds something that grows, is a statistic.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import Shape, Shape_i

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.forward import initial_point

type Values = dict[Any, Any]


def read_by_value(outputs: Collection[Any], model: pm.Model) -> set[Any]:
    """What the outputs are computed from, after the free variables and apart from mere shapes."""
    free = set(model.free_RVs)

    def behind(variable: Any) -> list[Any]:
        node = variable.owner
        stops = node is None or variable in free or isinstance(node.op, Shape | Shape_i)
        return [] if stops else node.inputs

    return set(walk(outputs, behind))


def ripple(values: Array) -> Array:
    """A fixed, irregular offset for each continuous value."""
    return np.sin(1 + np.arange(values.size)).reshape(values.shape) * (values.dtype.kind == "f")


def resized_dims(model: pm.Model, name: str, values: Array) -> dict[str, int]:
    """The lengths that new values give a `pm.Data`'s dims. One without coords follows by itself."""
    lengths = zip(model.named_vars_to_dims.get(name, ()), values.shape, strict=False)
    return {
        dim: length
        for dim, length in lengths
        if isinstance(size := model.dim_lengths.get(dim), SharedVariable)
        and size.get_value() != length
    }


def hold_statistics(model: pm.Model, new: Mapping[str, Array]) -> bool:
    """Tie every statistic of these data to their present values. It changes the model.

    Returns whether the fitted rows are then unaffected by rows that come after them.
    """
    more = _with_more_rows(model, new)
    # Off the start, where a coefficient of zero would hide its predictor.
    point = {
        model[name]: x + 0.01 * ripple(x) * (x + 1) if x.dtype.kind == "f" else x
        for name, x in initial_point(model).items()
    }
    before, after = _evaluate(model, point), _evaluate(model, point | more)

    def grows(v: Any) -> bool:
        return v in before and v in after and np.shape(before[v]) != np.shape(after[v])

    fitted = _on_present_data(model, more)
    by_value = set(more)
    for node in _nodes(model):
        if by_value & set(node.inputs) and not isinstance(node.op, Shape | Shape_i):
            by_value.update(node.outputs)
        rows = [model.rvs_to_values.get(v, v) for v in node.outputs]
        prior = not set(model.free_RVs).isdisjoint(node.outputs)
        if not (prior or any(map(grows, [*rows, *node.inputs] if _is_random(node) else rows))):
            continue
        in_arithmetic = isinstance(node.op, Elemwise) and node.outputs[0].dtype.startswith("float")
        for place, v in enumerate(node.inputs):
            steady = v in fitted and v in after and not grows(v)
            size = prior and steady and not v.dtype.startswith("float")
            if steady and not size and (v in by_value or in_arithmetic):
                node.inputs[place] = fitted[v]

    after, nodes = _evaluate(model, point | more), _nodes(model)
    if any(isinstance(n.op, Join) and sum(map(grows, n.inputs)) > 1 for n in nodes):
        return True  # the fitted rows may no longer come first
    parameters = [v for node in nodes if _is_random(node) for v in node.inputs if grows(v)]
    return all(_begins_with(after[v], before[v]) for v in parameters)


def _nodes(model: pm.Model) -> list[Any]:
    """In order, with each observation before the variable that it belongs to."""
    observations = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    rest = [*model.basic_RVs, *model.potentials, *model.deterministics]
    return list(dict.fromkeys([*toposort(observations), *toposort(rest)]))


def _is_random(node: Any) -> bool:
    return isinstance(node.op, RNGConsumerOp)


def _with_more_rows(model: pm.Model, new: Mapping[str, Array]) -> Values:
    """The data, and the lengths of their dims, with the new rows appended."""
    counts = [np.shape(x) for x in _observations(model)]
    more, added = {}, dict[int, int]()
    for name, values in new.items():
        old = model[name].get_value()
        axes = [axis for axis in range(old.ndim) if old.shape[axis] != values.shape[axis]]
        axes = axes or [a for a, n in enumerate(old.shape) if any(c[:1] == (n,) for c in counts)]
        axis = axes[0] if axes else 0
        with suppress(ValueError):  # more than one axis has changed
            more[model[name]] = np.concatenate([old, values], axis=axis)
            added[old.shape[axis]] = values.shape[axis]
    for data in model.data_vars:  # those with a value for each row must keep in step
        old = data.get_value()
        if data not in more and old.ndim and len(old) in added:
            more[data] = old[np.arange(len(old) + added[len(old)]) % len(old)]
    for data, values in list(more.items()):
        for dim, length in resized_dims(model, data.name, values).items():
            size = model.dim_lengths[dim]
            more[size] = np.array(length, dtype=size.dtype)
    return more


def _observations(model: pm.Model) -> Iterator[Array]:
    for leaf in ancestors(model.rvs_to_values[rv] for rv in model.observed_RVs):
        if isinstance(leaf, Constant | SharedVariable):
            yield value_of(leaf)


def value_of(leaf: Any) -> Any:
    return leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)


def _evaluate(model: pm.Model, inputs: Values) -> Values:
    """The value of every variable that is not random, and can be computed."""
    values = dict(inputs)
    for node in _nodes(model):
        for v in node.inputs:
            if v not in values and isinstance(v, Constant | SharedVariable):
                values[v] = value_of(v)
        if _is_random(node) or not all(v in values for v in node.inputs):
            continue
        cells = {v: [values.get(v)] for v in (*node.inputs, *node.outputs)}
        done = {v: [v in values] for v in cells}
        with suppress(ValueError, IndexError, AssertionError, TypeError):
            with pytensor.config.change_flags(mode="FAST_COMPILE"):
                node.op.make_thunk(node, cells, done, [], impl="py")()
            values |= {v: cells[v][0] for v in node.outputs}
    return values


def _on_present_data(model: pm.Model, data: Collection[Any]) -> Values:
    """For each variable that depends on the data, a twin that keeps them as they are now."""
    twins = {v: pytensor.shared(v.get_value(), shape=v.type.shape) for v in data}
    for node in _nodes(model):
        if not _is_random(node) and any(v in twins for v in node.inputs):
            twin = node.clone_with_new_inputs([twins.get(v, v) for v in node.inputs])
            twins.update(zip(node.outputs, twin.outputs, strict=True))
    return twins


def _begins_with(longer: Array, shorter: Array) -> bool:
    start = longer[tuple(slice(length) for length in shorter.shape)]
    size = np.abs(shorter[np.isfinite(shorter)]).max(initial=0)
    return start.shape == shorter.shape and np.allclose(
        start, shorter, rtol=1e-6, atol=1e-9 * size, equal_nan=True
    )
