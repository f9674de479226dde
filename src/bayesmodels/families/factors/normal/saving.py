"""How a fitted normal is written to a saved file, and checked when it is read back."""

import numpy as np

from bayesmodels.core import limits
from bayesmodels.families.factors.normal.canonical_prior import StatedPrior
from bayesmodels.families.factors.normal.prior import completed_prior
from bayesmodels.families.factors.normal.problem import NormalProblem
from bayesmodels.families.factors.normal.result import NormalFit
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.streamed import restore_any_table, store_any_table
from bayesmodels.priors.base import require_positive_definite


class NormalOptions(Part):
    """The mean and the covariance, where the user gave them."""

    mean: np.ndarray | None
    cov: np.ndarray | None


def store(problem: NormalProblem) -> tuple[NormalOptions, Part, StatedPrior]:
    return NormalOptions(problem.mean, problem.cov), store_any_table(problem.data), problem.prior


def restore(saved_options: object, saved_data: object, prior: object) -> NormalProblem:
    known = read(saved_options, NormalOptions)
    table = restore_any_table(saved_data, limits.MIXTURE_COLUMNS)
    d = len(table.columns)
    mean = None if known.mean is None else numbers(known.mean, (d,), "the mean")
    cov = None if known.cov is None else numbers(known.cov, (d, d), "cov")
    if cov is not None:
        require_positive_definite(cov, "cov")
    # Otherwise today's default would silently take the place of the prior that was used.
    require(prior is not None or not (mean is None or cov is None), "the unknowns have a prior")
    return NormalProblem(table, completed_prior(prior, table, mean, cov), mean, cov)


register(Entry("normal", (NormalProblem,), NormalFit, store, restore))
