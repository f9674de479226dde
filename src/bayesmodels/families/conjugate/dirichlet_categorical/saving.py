"""Saving and loading fits of `dirichlet_categorical`."""

from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.families.conjugate.dirichlet_categorical.pairs import DirichletCategorical
from bayesmodels.families.conjugate.dirichlet_categorical.problem import CategoricalProblem
from bayesmodels.families.conjugate.dirichlet_categorical.result import CategoricalFit
from bayesmodels.families.conjugate.saving import restore_outcomes, store_outcomes
from bayesmodels.files.data import labels
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register


class CategoricalOptions(Part):
    categories: list[Any]
    """The labels, in the order of `p` and of the prior. Each row holds a position in this list."""


def store(problem: CategoricalProblem) -> tuple[CategoricalOptions, Part, object]:
    return CategoricalOptions(list(problem.categories)), store_outcomes(problem.data), problem.prior


def restore(options: object, data: dict[str, object], prior: object) -> CategoricalProblem:
    categories = labels(read(options, CategoricalOptions).categories)
    outcomes = restore_outcomes(data, DirichletCategorical(np.ones(len(categories))))
    require(
        max(outcomes.tally.distinct.values.max(), 1) < len(categories), "each row has a category"
    )
    if isinstance(prior, priors.Dirichlet):
        prior.require_shape((len(categories),), "p")
    else:
        require(prior == "reference", "the shares have a prior")
    return CategoricalProblem(outcomes, prior, categories)


register(Entry("dirichlet_categorical", (CategoricalProblem,), CategoricalFit, store, restore))
