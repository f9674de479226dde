"""Running a user's PyMC model: for its samplers, its rows' likelihoods and its simulations."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import CircularTransform
from pytensor.graph.replace import graph_replace

from bayesmodels.catalogue.custom.gaps import gaps_of, has_gaps, whole
from bayesmodels.catalogue.custom.reading import joined, likelihood_terms, observed_variables
from bayesmodels.catalogue.custom.row_statistics import ripple
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.covariance import CholeskyRatios
from bayesmodels.symbolic.forward import initial_point, observed_draws, starting_values
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.pymc_internals import usual_transform
from bayesmodels.symbolic.quiet import quiet


def prepared(
    model: pm.Model, reported: Collection[str], log_correction: float, dropped: Array | None
) -> pm.Model:
    """Change a copy of the model for the engines: normalised, and without the `dropped` rows."""
    for rv in model.free_RVs:
        old = model.rvs_to_transforms[rv]
        new = old or usual_transform(rv)
        if isinstance(new, CircularTransform):
            # It wraps, so its integral over the line is infinite.
            new = pm.distributions.transforms.Interval(-np.pi, np.pi)
        elif isinstance(new, pm.distributions.transforms.CholeskyCovPacked):
            new = CholeskyRatios(len(interpreted([], [pt.as_tensor(new.diag_idxs)])()[0]))
        if new is not old and rv.dtype.startswith("float"):
            del model.values_to_rvs[model.rvs_to_values[rv]]
            model.create_value_var(rv, transform=pm.util.UNSET, default_transform=new)
    for variable in [v for v in model.deterministics if v.name not in reported]:
        model.deterministics.remove(variable)
    with model:
        if log_correction:
            pm.Potential("renormalisation", as_input(log_correction))
        if dropped is not None:
            inputs, terms = likelihood_terms(model)
            free = dict(zip(inputs, model.free_RVs, strict=True))
            rows = graph_replace(joined(terms), free, strict=False)
            pm.Potential("rows_left_out", -pt.where(as_input(dropped, "bool"), rows, 0.0).sum())
            if any(map(has_gaps, model.observed_RVs)):
                _anchor_gaps(model, dropped)
    return model


def _anchor_gaps(model: pm.Model, dropped: Array) -> None:
    """The missing cells of a row that is left out have lost their density. Any other will do."""
    start, point = 0, initial_point(model)
    inputs, terms = likelihood_terms(model)
    sizes = [term.size for term in interpreted(inputs, terms)(*point.values())]
    for rv, size in zip(observed_variables(model), sizes, strict=True):
        if has_gaps(rv):
            gaps = gaps_of(model, rv)
            anchor = pm.logp(pm.Normal.dist(np.nanmean(gaps.values), gaps.scale), gaps.imputed)
            loose = as_input(dropped[start + gaps.rows], "bool")
            pm.Potential(f"{gaps.name}_anchor", pt.where(loose, anchor, 0.0).sum())
        start += size


def simulate(
    model: pm.Model, draws: Draws, rng: np.random.Generator, resized: bool
) -> dict[str, Array]:
    """The observed variables. If `resized`, their lengths follow their inputs, not the old data."""
    with quiet():
        declared = [whole(rv) for rv in observed_variables(model)]
        variables = [_unsized(rv) if resized else rv for rv in declared]
    return observed_draws(model, variables, draws, rng)


def digest(model: pm.Model) -> float:
    """The log density a little way from the default start: a number that other models lack."""
    # Off the start, where a coefficient of zero would hide its predictor.
    point = [
        (np.nan_to_num(x, posinf=0, neginf=0) + 0.1 * ripple(x)).astype(x.dtype)
        for x in starting_values(model, True, "support_point")().values()
    ]
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    return float(interpreted(values, [model.logp()])(*point)[0])


def _unsized(rv: Any) -> Any:
    op = rv.owner.op
    try:
        free = getattr(op, "rv_op", op)(*op.dist_params(rv.owner), size=None)
    except (AttributeError, TypeError, ValueError):
        return rv
    if free.ndim != rv.ndim or any(free.type.broadcastable):
        return rv
    free.name = rv.name
    return free
