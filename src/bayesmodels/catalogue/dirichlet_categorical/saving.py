"""The shares of categories in a file."""

from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.saving import restore_outcomes, store_outcomes
from bayesmodels.catalogue.dirichlet_categorical.pairs import DirichletCategorical
from bayesmodels.catalogue.dirichlet_categorical.problem import CategoricalProblem
from bayesmodels.catalogue.dirichlet_categorical.result import CategoricalFit
from bayesmodels.files.data import labels
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register


class Options(Part):
    categories: list[Any]
    """In the order of `p` and of the prior. Each row holds the number of its category."""


def store(problem: CategoricalProblem) -> tuple[Options, Any, Any]:
    return Options(list(problem.categories)), store_outcomes(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> CategoricalProblem:
    categories = labels(read(options, Options).categories)
    outcomes = restore_outcomes(data, DirichletCategorical(np.ones(len(categories))))
    require(max(outcomes.tally[0].values.max(), 1) < len(categories), "each row has a category")
    if isinstance(prior, priors.Dirichlet):
        prior.require_shape((len(categories),), "p")
    else:
        require(prior == "reference", "the shares have a prior")
    return CategoricalProblem(outcomes, prior, categories)


register(Entry("dirichlet_categorical", (CategoricalProblem,), CategoricalFit, store, restore))
