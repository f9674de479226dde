"""A user's distributions as text, with their numbers, which PyMC would print as `<constant>`."""

import numpy as np
import pymc as pm
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type import TensorType

from bayesmodels.symbolic.compiling import interpreted

RATES = {"Exponential": 0, "Gamma": 1}
"""For these distributions, the position of a rate that PyTensor holds as a scale."""
MOST_NUMBERS = 4
"""A longer array is abridged, so that a distribution fits on a line."""


def distribution(rv: Variable, model: pm.Model) -> str:
    """Write a variable's distribution, such as `Normal([0, 1], 2.5)`.

    An argument that is computed from other named variables is written `f(their names)`.
    """
    op = rv.owner.op
    name = getattr(op, "_print_name", (type(op).__name__,))[0]
    arguments = _parameters(rv.owner)
    if isinstance(op, TruncatedRV):
        base = op.base_rv_op.make_node(*rv.owner.inputs[:-2]).default_output()
        name, arguments = "Truncated", [base, *rv.owner.inputs[-2:]]
    if name in RATES:
        arguments[RATES[name]] = 1 / arguments[RATES[name]]
    return f"{name}({', '.join(_argument(argument, model) for argument in arguments)})"


def _parameters(node: Apply) -> list[Variable]:
    """Return the inputs of a random node that are parameters of its distribution."""
    if isinstance(node.op, RandomVariable) or getattr(node.op, "extended_signature", None):
        return list(node.op.dist_params(node))
    # Without a signature, nothing tells a size from a parameter.
    return [variable for variable in node.inputs if isinstance(variable.type, TensorType)]


def _argument(variable: Variable, model: pm.Model) -> str:
    """Write one argument: as a name, a nested distribution, a function of names, or numbers."""
    named = set(model.named_vars.values())
    while variable not in named and variable.owner and _only_reshapes(variable.owner.op):
        variable = variable.owner.inputs[0]
    if variable in named:
        return variable.name
    if _is_random(variable):
        return distribution(variable, model)
    sources = list(ancestors([variable], blockers=named))
    if names := [source.name for source in sources if source in named]:
        return f"f({', '.join(names)})"
    if any(map(_is_random, sources)) or type(variable.type) is not TensorType:
        return "..."
    return _numbers(np.asarray(interpreted([], [variable])()[0], float))


def _numbers(values: np.ndarray) -> str:
    """Write an array as one number if it is constant, as its shape if it is a matrix, or as a list."""
    flat = values.ravel()
    if len(np.unique(flat)) == 1:
        return f"{flat[0]:.4g}"
    if values.squeeze().ndim > 1 and values.size > MOST_NUMBERS:
        return f"a {' x '.join(map(str, values.squeeze().shape))} array"
    shown = [f"{value:.4g}" for value in flat[:MOST_NUMBERS]]
    if len(flat) > MOST_NUMBERS:
        shown.append("...")
    return f"[{', '.join(shown)}]"


def _is_random(variable: Variable) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, MeasurableOp)


def _only_reshapes(op: Op) -> bool:
    return type(op).__name__ in ("DimShuffle", "Alloc", "SpecifyShape")
