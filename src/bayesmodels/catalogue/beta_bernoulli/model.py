"""Grouped chances as PyMC models: the definition, and one that is easier to sample."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import betaln

from bayesmodels import priors
from bayesmodels.catalogue.beta_bernoulli.population import (
    CONCENTRATION,
    MEAN,
    Population,
    rough_logit,
)
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.special import log_rising
from bayesmodels.symbolic.summed_likelihood import observe_total


def chances(fixed: Pair | None, prior: Mapping[str, Any]) -> TensorVariable:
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
            log_rising(mean * concentration, wins)
            + log_rising(rest * concentration, tries - wins)
            - log_rising(concentration, tries)
        )
        observe_total(as_input(log_base) + terms.sum())
    return model


def _hyper(name: str, prior: Mapping[str, Any]) -> TensorVariable:
    if isinstance(prior[name], priors.ScalarPrior):
        return variable(name, prior[name], positive=True)
    return as_input(prior[name])


def _standard_logit(*parameters: TensorVariable) -> TensorVariable:
    """(logit(mean) - centre) / sd, where mean ~ Beta(a, b). SMC starts from its draws."""
    return pm.CustomDist(
        "standard_logit",
        *parameters,
        dist=_draw_logit,
        logp=_log_logit_density,
        support_point=_zero,
        class_name="StandardLogit",
    )


def _draw_logit(
    centre: TensorVariable,
    sd: TensorVariable,
    a: TensorVariable,
    b: TensorVariable,
    constant: TensorVariable,
    size: TensorVariable,
) -> TensorVariable:
    odds = pm.Gamma.dist(a, 1.0, size=size) / pm.Gamma.dist(b, 1.0, size=size)
    return (pt.log(odds) - centre) / sd


def _log_logit_density(
    value: TensorVariable,
    centre: TensorVariable,
    sd: TensorVariable,
    a: TensorVariable,
    b: TensorVariable,
    constant: TensorVariable,
) -> TensorVariable:
    logit = centre + sd * value
    return pt.log(sd) - a * pt.softplus(-logit) - b * pt.softplus(logit) - constant


def _zero(
    variable: TensorVariable, size: TensorVariable, centre: TensorVariable, *rest: TensorVariable
) -> TensorVariable:
    return pt.zeros_like(centre)
