"""Simulating from a PyMC model, in NumPy, so that nothing is compiled."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.replace import clone_replace
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.errors import MethodError
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.quiet import quiet


def forward_draws(
    source: pm.Model | Mapping[str, TensorVariable], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Draw from the prior: every variable of a model, or these named graphs. Shapes (count, ...)."""
    if isinstance(source, pm.Model):
        source = {v.name: v for v in (*source.basic_RVs, *source.deterministics)}
    return _repeat(interpreted([], list(source.values()), rng), list(source), [()] * count)


def starting_values(
    model: pm.Model,
    transformed: bool,
    strategy: str | None = None,
    rng: np.random.Generator | None = None,
) -> Callable[[], dict[str, Array]]:
    """Return a function that gives initial values of the free variables, by name.

    They are the model's own, unless `strategy` names one of PyMC's, "prior" or
    "support_point", for all.
    """
    declared, names = model.rvs_to_initial_values, [rv.name for rv in model.free_RVs]
    with quiet():
        graphs = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms if transformed else {},
            initval_strategies=dict.fromkeys(declared) if strategy else declared,
            default_strategy=strategy or "support_point",
            return_transformed=transformed,
        )
    function = interpreted([], graphs, rng)
    return lambda: dict(zip(names, function(), strict=True))


def initial_point(model: pm.Model, transformed: bool = False) -> dict[str, Array]:
    """Return the model's initial value of each free variable, on its transformed scale if asked."""
    return starting_values(model, transformed)()


def observed_draws(
    model: pm.Model, variables: Sequence[TensorVariable], draws: Draws, rng: np.random.Generator
) -> dict[str, Array]:
    """Simulate these observed variables once for each draw of the free ones. Shapes (draws, ...)."""
    with quiet():
        inputs = {rv: rv.type() for rv in model.free_RVs}
        outputs = clone_replace(list(variables), inputs)
    columns = [np.asarray(draws[rv.name], dtype=rv.dtype) for rv in inputs]
    points = [tuple(column[i] for column in columns) for i in range(count_draws(draws))]
    return _repeat(
        interpreted(list(inputs.values()), outputs, rng), [v.name for v in variables], points
    )


def _repeat(
    function: Callable[..., list[Array]], names: Sequence[str], points: Sequence[tuple[Array, ...]]
) -> dict[str, Array]:
    """Call a simulating function on each tuple of arguments, and stack its outputs by name."""
    try:
        results = [[np.array(value) for value in function(*point)] for point in points]
    except (NotImplementedError, ValueError, AssertionError) as error:
        raise MethodError(f"The model cannot be simulated: {str(error).splitlines()[0]}") from None
    return dict(zip(names, map(np.stack, zip(*results, strict=True)), strict=True))
