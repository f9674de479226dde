"""Grouped chances as PyMC models: the definition, and one that is easier to sample."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import betaln

from bayesmodels import priors
from bayesmodels.families.conjugate.beta_bernoulli.population import Population, rough_logit
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN, Hyperpriors
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.special import log_rising
from bayesmodels.symbolic.summed_likelihood import observe_total


def chance_variable(fixed: Pair | None, prior: Hyperpriors) -> TensorVariable:
    """Add each group's `p` to the model: under a `fixed` Beta if given, or else a learned one."""
    if fixed is not None:
        return pm.Beta("p", *map(as_input, fixed.eta.T), dims="group")
    mean, concentration = _hyperparameter(MEAN, prior), _hyperparameter(CONCENTRATION, prior)
    return pm.Beta("p", mean * concentration, (1 - mean) * concentration, dims="group")


def marginal_model(population: Population, log_base: float) -> pm.Model:
    """Build the beta-binomial model of the groups' totals, in which `p` is integrated out.

    `log_base` is the sum of the rows' log binomial coefficients, which keeps the evidence whole.
    The mean is sampled as its standardised logit: see `rough_logit`.
    """
    prior = population.prior
    successes, trials = as_input(population.successes), as_input(population.trials)
    with pm.Model(model=None) as model:
        concentration = _hyperparameter(CONCENTRATION, prior)
        if MEAN in population.learned:
            mean_prior = population.mean_prior
            a, b = as_input(mean_prior.alpha), as_input(mean_prior.beta)
            centre, sd = rough_logit(concentration, successes, trials, a, b, pt)
            log_normaliser = as_input(betaln(mean_prior.alpha, mean_prior.beta))
            logit = centre + sd * _standard_logit(centre, sd, a, b, log_normaliser)
            mean, complement = pm.Deterministic(MEAN, pt.sigmoid(logit)), pt.sigmoid(-logit)
        else:
            mean, complement = (
                as_input(population.fixed(MEAN)),
                as_input(1 - population.fixed(MEAN)),
            )
        terms = (
            log_rising(mean * concentration, successes)
            + log_rising(complement * concentration, trials - successes)
            - log_rising(concentration, trials)
        )
        observe_total(as_input(log_base) + terms.sum())
    return model


def _hyperparameter(name: str, hyperpriors: Hyperpriors) -> TensorVariable:
    """Return a variable with its prior if it is learned, or else its fixed value."""
    if isinstance(prior := hyperpriors[name], priors.ScalarPrior):
        return variable(name, prior, positive=True)
    return as_input(prior)


def _standard_logit(*parameters: TensorVariable) -> TensorVariable:
    """Add (logit(mean) - centre) / sd to the model, where mean ~ Beta(a, b).

    The parameters are centre, sd, a, b and log B(a, b). It can be drawn from, as SMC requires.
    """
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
    log_normaliser: TensorVariable,
    size: TensorVariable,
) -> TensorVariable:
    """Draw the odds of a Beta variable as a ratio of Gammas, which never rounds to 0 or 1."""
    odds = pm.Gamma.dist(a, 1.0, size=size) / pm.Gamma.dist(b, 1.0, size=size)
    return (pt.log(odds) - centre) / sd


def _log_logit_density(
    value: TensorVariable,
    centre: TensorVariable,
    sd: TensorVariable,
    a: TensorVariable,
    b: TensorVariable,
    log_normaliser: TensorVariable,
) -> TensorVariable:
    """Return log(sd mean^a (1 - mean)^b / B(a, b)): the Beta density with its Jacobian."""
    logit = centre + sd * value
    return pt.log(sd) - a * pt.softplus(-logit) - b * pt.softplus(logit) - log_normaliser


def _zero(
    variable: TensorVariable, size: TensorVariable, centre: TensorVariable, *others: TensorVariable
) -> TensorVariable:
    """Start sampling at the centre."""
    return pt.zeros_like(centre)
