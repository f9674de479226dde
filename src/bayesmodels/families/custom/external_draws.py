"""Draws from another sampler, checked before they are trusted."""

from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, merge_chains, stream
from bayesmodels.engines.base import Posterior
from bayesmodels.engines.diagnostics import FEWEST_DRAWS, check_chains, effective_size
from bayesmodels.engines.target import Target
from bayesmodels.errors import DataError, Refusal, listing

if TYPE_CHECKING:
    import xarray as xr

MOST_Z = 6.0
"""An identity fails if it is this many standard errors out. Even among thousands of identities,
sound draws almost never are."""
CHECKED_DRAWS = 2000
"""The draws are thinned to about this many for the check, since each costs a gradient."""
CHECKED_IDENTITIES = 200
"""Only so many of the worst identities have their effective sample size computed."""
SAMPLER_STATISTICS = ("diverging", "energy", "n_steps", "lp")
"""The statistics that the package's own NUTS keeps, and that its diagnostics and plots read."""


def checked_posterior(target: Target, idata: object) -> Posterior:
    """Return the draws as a `Posterior`, with any doubts that they converged or are this model's.

    `idata` is what `pm.sample` returns, or its posterior group.
    """
    groups, variables = getattr(idata, "children", {}), target.problem.description.variables
    posterior = groups.get("posterior", idata)
    if not hasattr(posterior, "data_vars") or not {"chain", "draw"} <= set(posterior.dims):
        raise DataError("idata must be what pm.sample returns: a DataTree with a posterior group.")
    free = [rv.name for rv in target.model.free_RVs]
    if lacking := [name for name in free if name not in posterior.data_vars]:
        raise DataError(f"idata has no draws of {listing(lacking)}. Is it from this model?")
    chains = {
        name: _in_model_order(posterior[name], dims, target)
        for name, dims in variables.items()
        if name in posterior.data_vars
    }
    stats = groups.get("sample_stats", {})
    stats = {
        name: np.array(stats[name].transpose("chain", "draw"))
        for name in SAMPLER_STATISTICS
        if name in stats and stats[name].ndim == 2
    }
    points, doubts = None, list[str]()
    try:
        points = _unconstrained(target, merge_chains(chains))
        points = points.reshape(posterior.sizes["chain"], posterior.sizes["draw"], points.shape[1])
        doubts = _stein_doubts(target, points) or list(target.modes.missed_by(points))
        if not target.discrete:  # those would be drawn afresh, and so would what depends on them
            derived = target.chains_at(points, stream(target.seed, "given"))
            chains = derived | {name: chains[name] for name in free}
    except Refusal:  # many discrete unknowns, or no gradient: the draws still serve LOO and WAIC
        pass
    diagnostics = check_chains(chains, int(np.sum(stats.get("diverging", 0)))).adding(*doubts)
    return Posterior("given", "sample", chains, diagnostics, points, stats=stats)


def _in_model_order(draws: "xr.DataArray", dims: tuple[str, ...], target: Target) -> Array:
    """Copy one variable's draws, with axes and labels in the model's order. Shape (chain, draw, ...)."""
    named = [dim for dim in dims if dim in draws.dims]
    # Axes that the model lacks are kept, so that they get the message about shapes.
    draws = draws.transpose("chain", "draw", *(named if len(named) == len(dims) else []), ...)
    for dim in named:
        labels = list(target.problem.description.coords.get(dim, ()))
        given = draws.indexes.get(dim)
        if labels and given is not None and given.is_unique and set(labels) == set(given):
            draws = draws.sel({dim: labels})
    return np.array(draws, dtype=float if draws.dtype.kind == "f" else None)


def _unconstrained(target: Target, draws: dict[str, Array]) -> Array:
    """Return the draws as (draws, size) points, or refuse them if the model cannot have made them."""
    density = target.density
    expected = density.constrain(density.initial[None])
    for name in density.shapes:
        if draws[name].shape[1:] != expected[name].shape[1:]:
            raise DataError(
                f"The draws of {name!r} have shape {draws[name].shape[1:]}, but the model has "
                f"{expected[name].shape[1:]}. Is idata from this model?"
            )
    points = density.unconstrain(draws)
    if not np.isfinite(points).all():
        names = dict.fromkeys(density.owners[~np.isfinite(points).all(axis=0)].tolist())
        raise DataError(f"Some draws of {listing(names)} are not possible under this model.")
    return points


def _stein_doubts(target: Target, points: Array) -> list[str]:
    """Return a warning if (chains, draws, size) points break Stein's identities for this model.

    Under the posterior, each coordinate x has E[gradient] = 0 and E[(x - mean) gradient] = -1. The
    identities are screened as if the draws were independent, and suspects are then judged by their
    effective sample size.
    """
    if points.shape[1] < FEWEST_DRAWS or not points.size:
        return []
    points = points[:, :: max(1, points.shape[1] * len(points) // CHECKED_DRAWS)]
    function = target.density.function()
    results = [function(x.copy()) for x in points.reshape(-1, points.shape[2])]
    gradients = np.array([gradient for _, gradient in results]).reshape(points.shape)
    terms = np.concatenate([gradients, 1 + (points - points.mean(axis=(0, 1))) * gradients], axis=2)
    with np.errstate(all="ignore"):
        z_per_draw = np.nan_to_num(np.abs(terms.mean(axis=(0, 1))) / terms.std(axis=(0, 1)))
    suspects = np.argsort(-z_per_draw)[:CHECKED_IDENTITIES]
    suspects = suspects[z_per_draw[suspects] * np.sqrt(len(results)) > MOST_Z]
    wrong = [i for i in suspects if z_per_draw[i] * np.sqrt(effective_size(terms[..., i])) > MOST_Z]
    if not wrong and all(np.isfinite(value) for value, _ in results):
        return []
    names = dict.fromkeys(np.tile(target.density.owners, 2)[wrong or slice(None)].tolist())
    return [
        f"The draws of {listing(names)} do not follow this model's posterior. They may be from "
        "another model, other data or an approximation. Use bm.fit(model)."
    ]
