"""Simulating from a PyMC model, in NumPy, so that nothing is compiled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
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
