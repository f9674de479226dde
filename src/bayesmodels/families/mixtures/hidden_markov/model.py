"""The rows of a hidden Markov model in PyMC, as one observation with the states summed out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.hidden_markov.chain import HiddenChain, draw_paths
from bayesmodels.families.mixtures.hidden_markov.recursions import value_and_gradient
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel


def observe(chain: HiddenChain, variables: Mapping[str, TensorVariable]) -> None:
    """Add `y`, the times that have data, to the open model."""
    component, transitions = chain.component, variables["transitions"]
    initial = variables.get("initial", pt.ones_like(transitions[0]) / transitions.shape[0])
    arguments = [transitions, initial, *(variables[name] for name in component.arguments)]

    distribution = _Distribution(chain, np.flatnonzero(~np.isnan(chain.values).all(axis=1)))
    cells = np.nan_to_num(chain.values[distribution.times])  # PyMC would impute a NaN
    cells = cells.astype(int) if component.discrete else cells
    dims = ("row", "feature")[: 1 + (cells.shape[1] > 1)]
    y = pm.Data("y_data", cells if len(dims) > 1 else cells[:, 0], dims=dims)
    arguments.append(pt.zeros_like(y))  # which gives the draws their shape
    cores = [f"({','.join(f'n{i}_{j}' for j in range(a.ndim))})" for i, a in enumerate(arguments)]
    pm.CustomDist(
        "y",
        *arguments,
        logp=distribution.logp,
        random=distribution.random,
        signature=f"{','.join(cores)}->{cores[-1]}",
        dtype=y.dtype,
        class_name="HiddenMarkov",
        observed=y,
        dims=dims,
    )


@dataclass(frozen=True, eq=False)
class _Distribution:
    """Its arguments are the transitions, the initial probabilities, the component's, and the shape."""

    chain: HiddenChain
    times: Array

    def logp(self, value: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        (transitions, initial, *emissions, _), chain = arguments, self.chain
        present = as_input(~np.isnan(chain.values[self.times]))
        variables = dict(zip(chain.component.arguments, emissions, strict=True))
        logs = chain.component.log_density_graph(
            variables, value[:, None] if value.ndim == 1 else value, present
        )
        starts, k = as_input(chain.is_first[None]), transitions.shape[0]
        with_gaps = pt.zeros((starts.shape[1], k))[as_input(self.times, "int64")].set(logs)
        return apply_kernel(
            value_and_gradient, [with_gaps, transitions, initial], starts, pt.stack([k])
        )

    def random(
        self, *arguments: Array, rng: np.random.Generator, size: tuple[int, ...] | None = None
    ) -> Array:
        batch = arguments[0].shape[:-2] if size is None else tuple(size)
        axes = arguments[0].ndim - 2  # PyMC gives every argument the same number of batch axes

        def as_draws(argument: Array) -> Array:
            core = np.shape(argument)[axes:]
            return np.broadcast_to(argument, (*batch, *core)).reshape(-1, *core)

        transitions, initial, *emissions = map(as_draws, arguments[:-1])
        draws = dict(zip(self.chain.component.arguments, emissions, strict=True))
        paths = draw_paths(transitions, initial, self.chain.is_first, rng)[:, self.times]
        blank = np.full_like(self.chain.values[self.times], np.nan)
        values = self.chain.component.draw_gaps(draws, blank, paths, rng)
        return values.reshape(*batch, *arguments[-1].shape[axes:]).astype(arguments[-1].dtype)
