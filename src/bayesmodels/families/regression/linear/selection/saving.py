"""Saving a selection."""

from typing import Any

from bayesmodels.families.regression.linear.saved_rows import restore_rows, store_rows
from bayesmodels.families.regression.linear.selection.problem import SelectProblem
from bayesmodels.families.regression.linear.selection.result import SelectFit
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register


class SavedSelectOptions(Part):
    """The options of a saved selection, as `SelectProblem` has them."""

    model_prior: str
    keep: Texts
    omit: Texts


def store(problem: SelectProblem) -> tuple[SavedSelectOptions, Part, object]:
    """Return the options, data and prior of a saved file."""
    options = SavedSelectOptions(problem.model_prior, problem.keep, problem.omit)
    return options, store_rows(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> SelectProblem:
    """Rebuild the problem from what `store` gave."""
    options, rows = read(options, SavedSelectOptions), restore_rows(data)
    require(prior is not None, "it has a prior")
    problem = SelectProblem.among(rows, prior, options.model_prior, options.keep, options.omit)
    others = set(problem.space.names) - set(problem.keep)
    require(set(options.omit) in (set(), others), "it is of all the models or of one")
    return problem


register(Entry("linear.select", (SelectProblem,), SelectFit, store, restore))
