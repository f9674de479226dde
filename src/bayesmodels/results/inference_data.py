"""Fits as ArviZ `DataTree`s."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, split_chains, stream
from bayesmodels.engines.base import Posterior
from bayesmodels.errors import MethodError
from bayesmodels.problem import Observed, Problem
from bayesmodels.scores.fitted import Fitted

PRIOR_DRAWS = 500


def posterior_tree(problem: Problem, posterior: Posterior) -> xr.DataTree:
    """Copies of the posterior and the sampler's statistics."""
    description = problem.description
    groups = {"posterior": sampled(posterior.chains, description.variables, description.coords)}
    groups["posterior"].attrs = {"inference_library": "bayesmodels", "method": posterior.method}
    if posterior.stats:
        groups["sample_stats"] = sampled(posterior.stats, {}, {})
    return xr.DataTree.from_dict(groups)


def basic_tree(problem: Problem, posterior: Posterior) -> xr.DataTree:
    """`posterior_tree`, and a copy of the data."""
    tree, observed = posterior_tree(problem, posterior), problem.observed
    if len(observed):
        dims, coords = _observed_axes(observed)
        values = observed.as_modelled.reshape([len(coords[dim]) for dim in dims])
        whole = observed.discrete and not np.isnan(values).any()
        data = {observed.variable: (dims, values.astype(int if whole else float))}
        tree["observed_data"] = xr.Dataset(data, coords)
    return tree


def full_tree(fitted: Fitted) -> xr.DataTree:
    """`basic_tree`, and the groups of size draws x rows."""
    problem, posterior = fitted.problem, fitted.posterior
    require_room(problem, posterior)
    tree, observed, description = (
        basic_tree(problem, posterior),
        problem.observed,
        problem.description,
    )
    name, chains = observed.variable, posterior.shape[0]
    dims, coords = _observed_axes(observed)
    shape = [len(coords[dim]) for dim in dims]

    def by_row(values: Array, chains: int, dims: tuple[str, ...]) -> xr.Dataset:
        values = values.reshape(len(values), *shape[: len(dims)])
        return sampled(split_chains({name: values}, chains), {name: dims}, coords)

    if len(observed):
        terms = problem.log_likelihood(fitted.draws, slice(None)) + observed.jacobian()
        tree["log_likelihood"] = by_row(terms, chains, dims[:1])
        replicated = replicates(problem, fitted.draws, fitted.sampling.rng("replicates"))
        tree["posterior_predictive"] = by_row(replicated, chains, dims)
    if not description.no_evidence:
        prior = prior_draws(problem, PRIOR_DRAWS, fitted.sampling.key)
        unknowns = {key: prior[key] for key in description.variables if key in prior}
        tree["prior"] = sampled(
            split_chains(unknowns, 1), description.variables, description.coords
        )
        if name in prior and prior[name][0].size == observed.values.size:
            tree["prior_predictive"] = by_row(prior[name], 1, dims)
    return tree


def require_room(problem: Problem, posterior: Posterior) -> None:
    """Refuse at once an export that cannot fit in memory."""
    observed, draws = problem.observed, float(np.prod(posterior.shape))
    cells = draws * len(observed) + (draws + PRIOR_DRAWS) * observed.values.size
    cure = "Use fit.idata with fit.loo() and fit.predict(), which go in blocks, or fit fewer draws."
    limits.require_memory("The log likelihood and predictive draws", cells, cure, copies=2.5)


def replicates(problem: Problem, draws: Draws, rng: np.random.Generator) -> Array:
    """Data sets like the observed one, one for each draw: (draws, rows, columns)."""
    values = problem.replicate(draws, rng)
    return values.reshape(len(values), *problem.observed.values.shape)


def prior_draws(problem: Problem, count: int, seed: int) -> dict[str, Array]:
    """Forward draws of all the variables of the problem's PyMC model."""
    from bayesmodels.symbolic.forward import forward_draws
    from bayesmodels.symbolic.quiet import quiet

    if reason := problem.description.no_evidence:
        raise MethodError(f"The prior cannot be drawn from: {reason}.")
    count = limits.whole_number("draws", count, 1, limits.DRAWS)
    with quiet():
        model = problem.build()
    return forward_draws(model, count, stream(seed, "prior"))


def _observed_axes(observed: Observed) -> tuple[tuple[str, ...], dict[str, Any]]:
    index = observed.index
    plain = index.is_unique and (
        index.inferred_type == "string"
        or (isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM")
    )
    coords = {"row": np.asarray(index) if plain else np.arange(len(index))}
    if len(observed.columns) > 1 or observed.vector:
        coords["feature"] = np.array(observed.columns)
    return tuple(coords), coords


def sampled(
    chains: Draws, dims: Mapping[str, tuple[str, ...]], coords: Mapping[str, Sequence[Any]]
) -> xr.Dataset:
    """A copy of (chain, draw, ...) arrays, labelled."""
    data = xr.Dataset(
        {n: (("chain", "draw", *dims.get(n, ())), v.copy()) for n, v in chains.items()}
    )
    return data.assign_coords(
        {
            dim: _labels(coords[str(dim)]) if dim in coords else np.arange(size)
            for dim, size in data.sizes.items()
        }
    )


def _labels(values: Sequence[Any]) -> Array:
    """Labels as netCDF can hold them: numbers, dates or text, but not a mixture."""
    array = np.asarray(pd.Index(list(values), tupleize_cols=False))
    return array if array.dtype.kind in "iufbM" else np.array([str(value) for value in values])
