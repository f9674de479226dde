"""From the arguments of `dirichlet_categorical.fit` to a checked problem."""

from collections.abc import Hashable

from bayesmodels import priors
from bayesmodels.families.conjugate.dirichlet_categorical.problem import CategoricalProblem
from bayesmodels.families.conjugate.dirichlet_categorical.reading import read_cases
from bayesmodels.families.conjugate.problem import only_prior
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

MOST_PRIOR_CASES = 6
"""The default prior is uniform until it would count as more cases than this. Beyond that, many rare
categories would drain the common ones."""


def categorical_problem(
    y: object, categories: object, prior: object, counts: object
) -> CategoricalProblem:
    """Read the cases and their categories, and bind the model to them."""
    data, levels = read_cases(y, categories, counts)
    return CategoricalProblem(data, _checked_prior(prior, levels), levels)


def _checked_prior(prior: object, levels: tuple[Hashable, ...]) -> priors.Dirichlet | str:
    """Return the Dirichlet that a user's prior means, in the order of `levels`, or "reference"."""
    prior = only_prior(prior, "p")
    if prior is None:
        return priors.Dirichlet(min(1, MOST_PRIOR_CASES / len(levels)))
    if isinstance(prior, priors.Dirichlet):
        matched = prior.matched(levels)
        matched.require_shape((len(levels),), "p")
        return matched
    if isinstance(prior, priors.Flat):
        return priors.Dirichlet(1)
    if is_objective(prior):
        dirichlets = {"flat": priors.Dirichlet(1), "jeffreys": priors.Dirichlet(0.5)}
        return dirichlets.get(str(prior), "reference")
    takes = "Dirichlet, 'flat', 'jeffreys' or 'reference'"
    raise unusable_prior(prior, "dirichlet_categorical", takes, OBJECTIVE)
