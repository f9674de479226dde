"""A linear regression in a file."""

from typing import Any

from bayesmodels.catalogue.linear.problem import LinearProblem
from bayesmodels.catalogue.linear.result import LinearFit
from bayesmodels.catalogue.regression.saving import SavedDefaults
from bayesmodels.files.data import Regression, restore_regression, store_regression
from bayesmodels.files.document import Part, read
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import named


class Options(Part):
    hyper: Any
    ridge_defaults: Any
    """The prior of whatever a `Ridge` is silent about."""


def store(problem: LinearProblem) -> tuple[Options, Regression, Any]:
    options = Options(problem.hyper, named(problem.anchor))
    return options, store_regression(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> LinearProblem:
    options, rows = read(options, Options), restore_regression(read(data, Regression))
    defaults = SavedDefaults(rows, options.ridge_defaults)
    return LinearProblem.checked(rows, prior, options.hyper, defaults)


register(Entry("linear", (LinearProblem,), LinearFit, store, restore))
