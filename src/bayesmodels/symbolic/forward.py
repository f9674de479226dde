"""Simulating from a PyMC model, in NumPy, so that nothing is compiled."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.replace import clone_replace

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.errors import MethodError
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.quiet import quiet


def forward_draws(
    source: pm.Model | Mapping[str, Any], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Draws from the prior: of every variable of a model, or of these graphs."""
    if isinstance(source, pm.Model):
        source = {v.name: v for v in (*source.basic_RVs, *source.deterministics)}
    return _repeat(interpreted([], list(source.values()), rng), list(source), [()] * count)


def starting_values(
    model: pm.Model,
    transformed: bool,
    strategy: str | None = None,
    rng: np.random.Generator | None = None,
) -> Callable[[], dict[str, Array]]:
    """Gives the free variables' initial values: the model's own, or all by a `strategy` of PyMC's."""
    own, names = model.rvs_to_initial_values, [rv.name for rv in model.free_RVs]
    with quiet():
        graphs = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms if transformed else {},
            initval_strategies=dict.fromkeys(own) if strategy else own,
            default_strategy=strategy or "support_point",
            return_transformed=transformed,
        )
    function = interpreted([], graphs, rng)
    return lambda: dict(zip(names, function(), strict=True))


def initial_point(model: pm.Model, transformed: bool = False) -> dict[str, Array]:
    return starting_values(model, transformed)()


def observed_draws(
    model: pm.Model, variables: Sequence[Any], draws: Draws, rng: np.random.Generator
) -> dict[str, Array]:
    """For each draw of the free variables, one draw of these observed ones."""
    with quiet():
        inputs = {rv: rv.type() for rv in model.free_RVs}
        outputs = clone_replace(list(variables), inputs)
    columns = [np.asarray(draws[rv.name], dtype=rv.dtype) for rv in inputs]
    points = [tuple(column[i] for column in columns) for i in range(count_draws(draws))]
    return _repeat(
        interpreted(list(inputs.values()), outputs, rng), [v.name for v in variables], points
    )


def _repeat(function: Any, names: Sequence[str], points: list[Any]) -> dict[str, Array]:
    try:
        results = [[np.array(value) for value in function(*point)] for point in points]
    except (NotImplementedError, ValueError, AssertionError) as error:
        raise MethodError(f"The model cannot be simulated: {str(error).splitlines()[0]}") from None
    return dict(zip(names, map(np.stack, zip(*results, strict=True)), strict=True))
