"""Grouped chances as PyMC models: the definition, and one that is easier to sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln

from bayesmodels import priors
from bayesmodels.catalogue.beta_bernoulli.population import (
    CONCENTRATION,
    MEAN,
    Population,
    rough_logit,
)
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.total import observe_total
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable


def chances(fixed: Pair | None, prior: Mapping[str, Any]) -> pt.TensorVariable:
    """`p`, under a fixed Beta prior or else under the hyperparameters of `prior`."""
    if fixed is not None:
        return pm.Beta("p", *map(as_input, fixed.eta.T), dims="group")
    mean, concentration = _hyper(MEAN, prior), _hyper(CONCENTRATION, prior)
    return pm.Beta("p", mean * concentration, (1 - mean) * concentration, dims="group")


def marginal_model(population: Population, log_base: float) -> pm.Model:
    """The model of the groups' totals, with `p` integrated out."""
    prior = population.prior
    wins, tries = as_input(population.successes), as_input(population.trials)
    with pm.Model(model=None) as model:
        concentration = _hyper(CONCENTRATION, prior)
        if MEAN in population.learned:
            a, b = as_input(prior[MEAN].alpha), as_input(prior[MEAN].beta)
            centre, sd = rough_logit(concentration, wins, tries, a, b, pt)
            constant = as_input(betaln(prior[MEAN].alpha, prior[MEAN].beta))
            logit = centre + sd * _standard_logit(centre, sd, a, b, constant)
            mean, rest = pm.Deterministic(MEAN, pt.sigmoid(logit)), pt.sigmoid(-logit)
        else:
            mean, rest = as_input(prior[MEAN]), as_input(1 - prior[MEAN])
        terms = (
            _log_rising(mean * concentration, wins)
            + _log_rising(rest * concentration, tries - wins)
            - _log_rising(concentration, tries)
        )
        observe_total(as_input(log_base) + terms.sum())
    return model


def _hyper(name: str, prior: Mapping[str, Any]) -> pt.TensorVariable:
    if isinstance(prior[name], priors.ScalarPrior):
        return variable(name, prior[name], positive=True)
    return as_input(prior[name])


def _standard_logit(*parameters: Any) -> Any:
    """(logit(mean) - centre) / sd, where mean ~ Beta(a, b). SMC starts from its draws."""
    return pm.CustomDist(
        "standard_logit",
        *parameters,
        dist=_draw_logit,
        logp=_log_logit_density,
        support_point=_zero,
        class_name="StandardLogit",
    )


def _draw_logit(centre: Any, sd: Any, a: Any, b: Any, constant: Any, size: Any) -> Any:
    odds = pm.Gamma.dist(a, 1.0, size=size) / pm.Gamma.dist(b, 1.0, size=size)
    return (pt.log(odds) - centre) / sd


def _log_logit_density(value: Any, centre: Any, sd: Any, a: Any, b: Any, constant: Any) -> Any:
    logit = centre + sd * value
    return pt.log(sd) - a * pt.softplus(-logit) - b * pt.softplus(logit) - constant


def _zero(variable: Any, size: Any, centre: Any, *rest: Any) -> Any:
    return pt.zeros_like(centre)


def _log_rising(start: Any, steps: Any) -> Any:
    """Past 1e8 the log gammas cancel to noise, which an optimiser would climb."""
    small, large = pt.minimum(start, 1e8), pt.maximum(start, 1e8)
    stirling = steps * (pt.log(large + steps) - 1) + (large - 0.5) * pt.log1p(steps / large)
    return pt.switch(
        start > np.float64(1e8), stirling, pt.gammaln(small + steps) - pt.gammaln(small)
    )
