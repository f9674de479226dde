"""The priors of `beta_bernoulli`: a fixed Beta, or priors on the Beta that groups share."""

import numbers
from collections.abc import Mapping

import numpy as np

from bayesmodels import priors
from bayesmodels.errors import DataError, suggest
from bayesmodels.families.conjugate.problem import only_prior
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

MEAN = "population_mean"
CONCENTRATION = "concentration"

type Hyperpriors = Mapping[str, priors.ScalarPrior | float]
"""For `MEAN` and for `CONCENTRATION`: a prior if it is learned, or else its fixed value."""

DEFAULT_HYPERPRIORS: Hyperpriors = {
    MEAN: priors.Beta(1, 1),
    CONCENTRATION: priors.LogNormal(3, 2.5),
}
"""The concentration counts as a number of trials. Its 95% range is from 0.15, which pools almost
nothing, to 2,700."""


def beta_prior(
    prior: object, takes: str = "Beta, 'flat', 'jeffreys' or 'reference'"
) -> priors.Beta:
    """Return the Beta that a user's prior means. `takes` lists the choices, for the error."""
    prior = only_prior(prior, "p")
    if isinstance(prior, priors.Beta):
        return prior
    if is_objective(prior):
        return priors.Beta(1, 1) if prior == "flat" else priors.Beta(0.5, 0.5)
    if prior is None or isinstance(prior, priors.Flat):
        return priors.Beta(1, 1)
    raise unusable_prior(prior, "beta_bernoulli", takes, OBJECTIVE)


def grouped_prior(prior: object) -> priors.Beta | Hyperpriors:
    """Check a user's prior for groups, and fill in defaults. It is a Beta if nothing is learned."""
    if prior is None:
        return dict(DEFAULT_HYPERPRIORS)
    if not isinstance(prior, Mapping) or set(prior) == {"p"}:
        mapping = f"{{{MEAN!r}: ..., {CONCENTRATION!r}: ...}}"
        return beta_prior(prior, f"Beta, {mapping}, 'flat', 'jeffreys' or 'reference'")
    stated = {name: _checked_hyperprior(name, value) for name, value in prior.items()}
    hyperpriors = {**DEFAULT_HYPERPRIORS, **stated}
    mean, concentration = hyperpriors[MEAN], hyperpriors[CONCENTRATION]
    if isinstance(mean, float) and isinstance(concentration, float):
        return priors.Beta(mean * concentration, (1 - mean) * concentration)
    return hyperpriors


def _checked_hyperprior(name: str, value: object) -> priors.ScalarPrior | float:
    if name not in DEFAULT_HYPERPRIORS:
        raise DataError(
            f"The prior names {name!r}, not a hyperparameter. {suggest(name, DEFAULT_HYPERPRIORS)}"
        )
    kind: type[priors.ScalarPrior]
    if name == MEAN:
        kind, highest, takes = priors.Beta, 1.0, "a Beta, or a number between 0 and 1"
    else:
        kind, highest, takes = priors.ScalarPrior, np.inf, "a proper prior, or a number above zero"
    if isinstance(value, kind) and value.proper:
        value.require_shape((), name)
        return value
    if isinstance(value, numbers.Real) and 0 < float(value) < highest:
        return float(value)
    raise DataError(f"The prior for {name!r} must be {takes}, not {value!r}.")
