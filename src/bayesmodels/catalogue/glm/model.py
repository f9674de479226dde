"""A generalised linear model as a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln, xlogy

from bayesmodels.catalogue.glm.surface import Surface
from bayesmodels.catalogue.regression.model import coefficients, scale_variable, whitening
from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.inputs import given

RESPONSES = {
    "bernoulli": lambda eta, **rest: pm.Bernoulli("y", logit_p=eta, **rest),
    "poisson": lambda eta, **rest: pm.Poisson("y", mu=pt.exp(eta), **rest),
    "negative_binomial": lambda eta, **rest: pm.NegativeBinomial("y", mu=pt.exp(eta), **rest),
    "student_t": lambda eta, **rest: pm.StudentT("y", mu=eta, **rest),
}


def build(surface: Surface, guess: Array, root: Array) -> pm.Model:
    """A `guess` at `coef` and a `root` of its precision set only the sampler's coordinates."""
    data, family, structure = surface.data, surface.family, surface.structure
    with pm.Model(coords={"term": data.terms}, model=None) as model:
        model.add_coord("row", length=len(data.y))
        design = pm.Data("X", data.matrix, dims=("row", "term"))
        offset = pm.Data("offset", surface.offset, dims="row")
        response = pm.Data("y_data", data.y.astype(int if family.discrete else float), dims="row")
        own = {name: scale_variable(scale) for name, scale in structure.own.items()}
        for name in own.keys() - model.named_vars.keys():
            own[name] = pm.Deterministic(name, own[name])
        whitened = whitening(guess, surface.compressed.center, root)
        eta = design @ coefficients(structure.coef, guess, whitened) + offset
        RESPONSES[family.name](eta, **own, observed=response, shape=design.shape[0], dims="row")
    return model


def summed_log_likelihood(model: pm.Model, surface: Surface) -> Any:
    """The likelihood on centred columns, with whatever depends on the data alone done once."""
    coef = model["coef"]
    centred = pt.inc_subtensor(coef[0], (given(surface.compressed.center) * coef).sum())
    eta = given(surface.matrix) @ centred + given(surface.offset)
    own = {name: model[name] for name in surface.structure.own}
    return SUMS[surface.family.name](surface.data.y, eta, **own)


def _bernoulli(y: Array, eta: Any) -> Any:
    return -pt.softplus(given(1 - 2 * y) * eta).sum()


def _poisson(y: Array, eta: Any) -> Any:
    # Each row is measured from its own best fit, so that large counts lose no digits in the sum.
    best = xlogy(y, y) - y
    return (given(y) * eta - pt.exp(eta) - given(best)).sum() + given(np.sum(best - gammaln(y + 1)))


def _negative_binomial(y: Array, eta: Any, alpha: Any) -> Any:
    values, repeats = np.unique(y, return_counts=True)
    ways = (given(repeats) * (pt.gammaln(given(values) + alpha) - pt.gammaln(alpha))).sum()
    counts, log_odds = given(y), eta - pt.log(alpha)
    rows = counts * log_odds - (alpha + counts) * pt.softplus(log_odds)
    total = ways + rows.sum() - given(gammaln(y + 1).sum())
    # Past this, `ways` is all rounding error, in which a search could find false modes.
    return total - pt.maximum(alpha - 1e11, 0) * 1e-9


def _student_t(y: Array, eta: Any, sigma: Any, nu: Any) -> Any:
    constant = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - pt.log(nu * np.pi * sigma**2) / 2
    tails = pt.log1p((given(y) - eta) ** 2 / (nu * sigma**2)).sum()
    return given(len(y)) * constant - (nu + 1) / 2 * tails


SUMS: dict[str, Any] = {
    "bernoulli": _bernoulli,
    "poisson": _poisson,
    "negative_binomial": _negative_binomial,
    "student_t": _student_t,
}
