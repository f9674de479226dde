"""Grouped chances as PyMC models: the definition, and one that is easier to sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln

from bayesmodels import priors
from bayesmodels.catalogue.beta_bernoulli.population import CONCENTRATION, MEAN, rough_logit
from bayesmodels.catalogue.beta_bernoulli.single import UNIFORM, observe_successes
from bayesmodels.catalogue.beta_bernoulli.solution import GroupedSolution
from bayesmodels.catalogue.conjugate.total import observe_total
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable


def build(solution: GroupedSolution, levels: Sequence[Any]) -> pm.Model:
    data, prior = solution.data, solution.population.prior
    with pm.Model(coords={"group": levels}, model=None) as model:
        model.add_coord("row", length=len(data.values))
        if solution.fixed:
            alpha, beta = map(as_input, solution.fixed)
        else:
            mean, concentration = _hyper(MEAN, prior), _hyper(CONCENTRATION, prior)
            alpha, beta = mean * concentration, (1 - mean) * concentration
        chances = pm.Beta("p", alpha, beta, dims="group")
        observe_successes(data, chances[pm.Data("group_of", data.groups, dims="row")])
    return model


def sampler_model(solution: GroupedSolution, levels: Sequence[Any]) -> pm.Model:
    """The model of the groups' totals, with `p` integrated out if its prior is learned."""
    population = solution.population
    prior, successes, trials = population.prior, population.successes, population.trials
    wins, tries = as_input(successes), as_input(trials)
    with pm.Model(coords={"group": levels}, model=None) as model:
        base = as_input(UNIFORM.total_log_base(solution.data))
        if solution.fixed:
            chances = pm.Beta("p", *map(as_input, solution.fixed), dims="group")
            terms = wins * pt.log(chances) + (tries - wins) * pt.log1p(-chances)
            observe_total(base + terms.sum())
            return model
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
        observe_total(base + terms.sum())
    return model


def _hyper(name: str, prior: Any) -> Any:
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
