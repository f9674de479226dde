"""A generalised linear model in a file."""

from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.glm.families import read_family
from bayesmodels.catalogue.glm.offsets import checked_rows
from bayesmodels.catalogue.glm.problem import GlmProblem
from bayesmodels.catalogue.glm.structure import completed
from bayesmodels.catalogue.regression.result import RegressionFit
from bayesmodels.catalogue.regression.saving import SavedDefaults
from bayesmodels.files.data import Regression, restore_regression, store_regression
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import named


class Options(Part):
    family: str
    offset: str | None
    """The column that it came from, if that was named."""
    ridge_defaults: Any
    """The prior of whatever a `Ridge` is silent about."""


def store(problem: GlmProblem) -> tuple[Options, Regression, Any]:
    options = Options(problem.family, problem.offset_name, named(problem.anchor))
    return options, store_regression(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> GlmProblem:
    options = read(options, Options)
    family = read_family(options.family)
    rows = checked_rows(restore_regression(read(data, Regression)), family)
    require(family.name != "bernoulli" or np.isin(rows.y, (0, 1)).all(), "outcomes are 0 or 1")
    defaults = SavedDefaults(rows, options.ridge_defaults)
    prior = completed(prior, family, defaults)
    anchor = defaults.shrinkage if isinstance(prior["coef"], priors.Ridge) else None
    return GlmProblem(rows, family.name, prior, anchor, options.offset)


register(Entry("glm", (GlmProblem,), RegressionFit, store, restore))
