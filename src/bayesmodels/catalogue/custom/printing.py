"""A user's distributions as text. PyMC's own shows arrays and derived numbers as `<constant>`."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type import TensorType

from bayesmodels.symbolic.compiling import interpreted

RATES = {"Exponential": 0, "Gamma": 1}
"""The place of a rate that PyTensor holds as a scale."""
MOST_NUMBERS = 4


def distribution(rv: Any, model: pm.Model) -> str:
    """Such as `Normal([0, 1], 2.5)`. What depends on other variables is `f(their names)`."""
    op = rv.owner.op
    name = getattr(op, "_print_name", (type(op).__name__,))[0]
    arguments = _parameters(rv.owner)
    if isinstance(op, TruncatedRV):
        base = op.base_rv_op.make_node(*rv.owner.inputs[:-2]).default_output()
        name, arguments = "Truncated", [base, *rv.owner.inputs[-2:]]
    if name in RATES:
        arguments[RATES[name]] = 1 / arguments[RATES[name]]
    return f"{name}({', '.join(_argument(each, model) for each in arguments)})"


def _parameters(node: Any) -> list[Any]:
    if isinstance(node.op, RandomVariable) or getattr(node.op, "extended_signature", None):
        return list(node.op.dist_params(node))
    # Without a signature, nothing tells a size from a parameter.
    return [each for each in node.inputs if isinstance(each.type, TensorType)]


def _argument(variable: Any, model: pm.Model) -> str:
    named = set(model.named_vars.values())
    while variable not in named and variable.owner and _only_reshapes(variable.owner.op):
        variable = variable.owner.inputs[0]
    if variable in named:
        return variable.name
    if _is_random(variable):
        return distribution(variable, model)
    sources = list(ancestors([variable], blockers=named))
    if names := [each.name for each in sources if each in named]:
        return f"f({', '.join(names)})"
    if any(map(_is_random, sources)) or type(variable.type) is not TensorType:
        return "..."
    return _numbers(np.asarray(interpreted([], [variable])()[0], float))


def _numbers(values: np.ndarray) -> str:
    flat = values.ravel()
    if len(np.unique(flat)) == 1:
        return f"{flat[0]:.4g}"
    if values.squeeze().ndim > 1 and values.size > MOST_NUMBERS:
        return f"a {' x '.join(map(str, values.squeeze().shape))} array"
    shown = [f"{value:.4g}" for value in flat[:MOST_NUMBERS]] + ["..."] * (len(flat) > MOST_NUMBERS)
    return f"[{', '.join(shown)}]"


def _is_random(variable: Any) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, MeasurableOp)


def _only_reshapes(op: Any) -> bool:
    return type(op).__name__ in ("DimShuffle", "Alloc", "SpecifyShape")
