"""A user's PyMC model as the engines need it: normalised, well transformed, and without held-out rows."""

from collections.abc import Collection

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import CircularTransform
from pytensor.graph.replace import graph_replace

from bayesmodels.core.arrays import Array
from bayesmodels.families.custom.gaps import gaps_of, has_gaps
from bayesmodels.families.custom.reading import joined, likelihood_terms, observed_variables
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.covariance import CholeskyRatios
from bayesmodels.symbolic.forward import initial_point
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.pymc_internals import usual_transform


def prepare_for_engines(
    model: pm.Model, reported: Collection[str], log_correction: float, dropped: Array | None
) -> pm.Model:
    """Change a copy of the user's model in place, and return it.

    Only the `reported` deterministics stay. `log_correction` is added to the log prior. `dropped`
    marks the rows whose likelihood is taken out, as for a refit, and has shape (rows,).
    """
    _replace_transforms(model)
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


def _replace_transforms(model: pm.Model) -> None:
    """Give each bounded variable a transform, and replace two of PyMC's that would mislead us."""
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


def _anchor_gaps(model: pm.Model, dropped: Array) -> None:
    """Give a normal density to the missing cells of the dropped rows, which have lost their own.

    Nothing else depends on those cells, so any proper density would do.
    """
    start, point = 0, initial_point(model)
    inputs, terms = likelihood_terms(model)
    sizes = [term.size for term in interpreted(inputs, terms)(*point.values())]
    for rv, size in zip(observed_variables(model), sizes, strict=True):
        if has_gaps(rv):
            gaps = gaps_of(model, rv)
            anchor = pm.logp(pm.Normal.dist(np.nanmean(gaps.values), gaps.scale), gaps.imputed)
            is_dropped = as_input(dropped[start + gaps.rows], "bool")
            pm.Potential(f"{gaps.name}_anchor", pt.where(is_dropped, anchor, 0.0).sum())
        start += size
