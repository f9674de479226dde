"""The alternative hypotheses of the t-test and the contingency test, as PyMC models."""

import numpy as np
import pymc as pm

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.families.conjugate.hypotheses.ttest_solution import TTestSolution
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.transforms import Rescaled


def ttest(test: TTestSolution, guess: Point) -> pm.Model:
    """Build the t-test's model. `guess` only sets the coordinates in which `midpoint` is sampled."""
    data, scale = test.data, as_input(test.scale)
    with pm.Model(model=None) as model:
        model.add_coord("row", length=len(data.values))
        y = pm.Data("y_data", data.values, dims="row")
        contrast = pm.Data("contrast", data.contrast, dims="row")
        sigma = variable("sigma", priors.PowerLaw(-1), positive=True)
        if test.side:
            bound = {"lower" if test.side > 0 else "upper": 0.0}
            effect = pm.Truncated("effect", pm.Cauchy.dist(0, scale), **bound)
        else:
            effect = pm.Cauchy("effect", 0, scale)
        mean = contrast * pm.Deterministic("difference", as_input(test.mu) + effect * sigma)
        if data.two:
            transform = Rescaled(guess["midpoint"], guess["sigma"] / np.sqrt(len(data.values)))
            mean += pm.Flat("midpoint", default_transform=transform)
        pm.Normal("y", mean, sigma, observed=y, shape=contrast.shape[0], dims="row")
    return model


def contingency(
    counts: Array, concentration: float, groups: tuple[str, ...], outcomes: tuple[str, ...]
) -> pm.Model:
    """Build the model of (groups, outcomes) counts: a multinomial with Dirichlet shares for each group."""
    coords = {"group": groups, "outcome": outcomes, "row": groups, "feature": outcomes}
    with pm.Model(coords=coords, model=None) as model:
        y = pm.Data("y_data", counts.astype(np.int64), dims=("row", "feature"))
        weights = as_input(np.full(counts.shape, concentration))
        p = pm.Dirichlet("p", weights, dims=("group", "outcome"))
        totals = pm.Data("totals", counts.sum(axis=1).astype(np.int64), dims="row")
        pm.Multinomial("y", totals, p, observed=y, dims=("row", "feature"))
    return model
