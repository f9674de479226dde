"""A selection in a file."""

from typing import Any

from bayesmodels.catalogue.linear.selection.problem import SelectProblem
from bayesmodels.catalogue.linear.selection.result import SelectFit
from bayesmodels.catalogue.regression.responses import NORMAL
from bayesmodels.catalogue.regression.saving import require_options
from bayesmodels.catalogue.regression.structure import has_closed_form
from bayesmodels.files import data as stored
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register


class Options(Part):
    model_prior: str
    keep: Texts
    omit: Texts


def store(problem: SelectProblem) -> tuple[Options, stored.Regression, Any]:
    options = Options(problem.model_prior, problem.keep, problem.omit)
    return options, stored.store_regression(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> SelectProblem:
    options, rows = read(options, Options), stored.restore_regression(read(data, stored.Regression))
    require(prior is not None and has_closed_form(rows, NORMAL), "it has a prior and no offset")
    require_options(rows, NORMAL)
    problem = SelectProblem.among(rows, prior, options.model_prior, options.keep, options.omit)
    others = set(problem.space.names) - set(problem.keep)
    require(set(options.omit) in (set(), others), "it is of all the models or of one")
    return problem


register(Entry("linear.select", (SelectProblem,), SelectFit, store, restore))
