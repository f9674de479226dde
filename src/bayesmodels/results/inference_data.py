"""Fits as ArviZ `DataTree`s."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, count_draws, split_chains
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.errors import MethodError
from bayesmodels.results.layout import ObservedLayout
from bayesmodels.scores.fitted import Fitted

if TYPE_CHECKING:
    import pymc as pm

PRIOR_DRAWS = 500
"""The draws in the prior groups, as in PyMC."""
MOST_COLUMNS = 200
"""A wider table is not split into a variable for each column, since xarray is slow with many."""

type Dims = Mapping[str, tuple[str, ...]]


def basic_tree(fitted: Fitted, layout: ObservedLayout) -> xr.DataTree:
    """Copy the posterior, the sampler's statistics and the data into a tree."""
    description, posterior = fitted.problem.description, fitted.posterior
    groups = {"posterior": _group(posterior.chains, description.variables, description.coords)}
    groups["posterior"].attrs = {"inference_library": "bayesmodels", "method": posterior.method}
    if posterior.stats:
        groups["sample_stats"] = _group(posterior.stats, {}, {})
    tree = xr.DataTree.from_dict(groups)
    if layout.parts:
        values = layout.variables(fitted.problem.observed.as_modelled[None].copy())
        data = {part.name: (part.dims, values[part.name][0]) for part in layout.parts}
        tree["observed_data"] = xr.Dataset(
            data, {dim: _labels(labels) for dim, labels in layout.coords.items()}
        )
    return tree


def full_tree(
    fitted: Fitted,
    layout: ObservedLayout,
    model: Callable[[], "pm.Model"],
    draw_prior: Callable[[int], Draws],
) -> xr.DataTree:
    """Add to `basic_tree` the log likelihood, the prior and the predictives, which hold draws x rows."""
    from bayesmodels.symbolic.log_prior import log_priors

    problem, count = fitted.problem, count_draws(fitted.draws)
    observed, description = problem.observed, problem.description
    if not observed.held:
        raise RowsNotHeld(what="to_arviz(), unlike idata,")
    cells = count * len(observed) + (count + PRIOR_DRAWS) * observed.values.size
    cure = "Use fit.idata with fit.loo() and fit.predict(), which go in blocks, or fit fewer draws."
    limits.require_memory("The log likelihood and predictive draws", cells, cure, copies=2.5)
    tree, chains = basic_tree(fitted, layout), fitted.posterior.shape[0]
    dims = {part.name: part.dims for part in layout.parts}

    def add(group: str, draws: Draws, chains: int, dims: Dims) -> None:
        coords = description.coords if group == "prior" else {**description.coords, **layout.coords}
        if draws:
            tree[group] = _group(split_chains(draws, chains), dims, coords)

    if layout.parts:
        terms = problem.log_likelihood(fitted.draws, slice(None)) + observed.jacobian()
        row_dims = {part.name: part.dims[: part.batch] for part in layout.parts}
        add("log_likelihood", layout.terms(terms), chains, row_dims)
        replicates = layout.variables(fitted.replicates(count, "replicates"))
        add("posterior_predictive", replicates, chains, dims)
    with suppress(MethodError):  # a prior that cannot be drawn from is left out
        prior, variables = draw_prior(PRIOR_DRAWS), description.variables
        add("prior", {name: prior[name] for name in variables if name in prior}, 1, variables)
        data = {
            part.name: prior[part.name].reshape(-1, *part.shape)
            for part in layout.parts
            if part.name in prior and prior[part.name][0].size == part.rows * part.width
        }
        add("prior_predictive", data, 1, dims)
    with suppress(MethodError):
        # A point has no spread for the prior to act on, and a selection lacks its model's white noise.
        if (
            count > 1
            and (built := model()).free_RVs
            and all(rv.name in fitted.draws for rv in built.free_RVs)
        ):
            # ArviZ fails on the ties of a flat prior, where it should find no sensitivity.
            untied = np.linspace(0, 1e-10, count)
            densities = {
                name: terms + untied for name, terms in log_priors(built, fitted.draws).items()
            }
            add("log_prior", densities, chains, {})
    for part in layout.parts:
        if len(part.dims) == part.batch + 1 and 1 < part.width <= MOST_COLUMNS:
            _split_columns(tree, part.name, part.dims[-1])
    # ArviZ's sensitivity table keeps this name for itself.
    return tree.map_over_datasets(
        lambda group: group.rename({"component": "components"} if "component" in group.dims else {})
    )


def _split_columns(tree: xr.DataTree, name: str, dim: str) -> None:
    """Give each column of an observed table a variable of its own, such as `x[age]`.

    ArviZ wants a likelihood term for each observed number, but a table has one for each row. So the
    row's terms go under each column's name too. Those and the observed table are coordinates: they
    can be asked for, but are not counted again.
    """
    # A slash would name a subgroup.
    labels = [
        f"{name}[{label}]".replace("/", "∕")
        for label in tree["posterior_predictive"].to_dataset()[dim].values
    ]
    for group in {"observed_data", "posterior_predictive", "prior_predictive"} & set(tree.children):
        if name in (data := tree[group].to_dataset()):
            columns = {label: data[name].variable.isel({dim: j}) for j, label in enumerate(labels)}
            whole = [] if group == "posterior_predictive" else [name]  # which LOO's means look up
            tree[group] = data.assign(columns).set_coords(whole)
    terms = tree["log_likelihood"].to_dataset()
    tree["log_likelihood"] = terms.assign_coords(dict.fromkeys(labels, terms[name].variable))


def _group(chains: Draws, dims: Dims, coords: Mapping[Any, Any]) -> xr.Dataset:
    """Copy (chain, draw, ...) arrays into a labelled data set."""
    data = xr.Dataset(
        {
            name: (("chain", "draw", *dims.get(name, ())), values.copy())
            for name, values in chains.items()
        }
    )
    sizes = data.sizes.items()
    return data.assign_coords(
        {dim: _labels(coords[dim]) if dim in coords else np.arange(size) for dim, size in sizes}
    )


def _labels(values: Sequence[object]) -> Array:
    """Return labels as netCDF can hold them: numbers, dates or text, but not a mixture."""
    array = np.asarray(pd.Index(list(values), tupleize_cols=False))
    return array if array.dtype.kind in "iufbM" else np.array([str(value) for value in values])
