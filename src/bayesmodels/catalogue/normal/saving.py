"""A normal distribution in a file."""

from typing import Any

import numpy as np

from bayesmodels.catalogue.normal.prior import completed
from bayesmodels.catalogue.normal.problem import NormalProblem
from bayesmodels.catalogue.normal.result import NormalFit
from bayesmodels.core import limits
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.streamed import restore_any_table, store_any_table
from bayesmodels.priors.base import require_positive_definite


class Options(Part):
    mean: np.ndarray | None
    cov: np.ndarray | None


def store(problem: NormalProblem) -> tuple[Options, Any, Any]:
    return Options(problem.mean, problem.cov), store_any_table(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> NormalProblem:
    known, table = read(options, Options), restore_any_table(data, limits.MIXTURE_COLUMNS)
    d = len(table.columns)
    mean = None if known.mean is None else numbers(known.mean, (d,), "the mean")
    cov = None if known.cov is None else numbers(known.cov, (d, d), "cov")
    if cov is not None:
        require_positive_definite(cov, "cov")
    require(prior is not None or not (mean is None or cov is None), "the unknowns have a prior")
    return NormalProblem(table, completed(prior, table.without_empty_rows(), mean, cov), mean, cov)


register(Entry("normal", (NormalProblem,), NormalFit, store, restore))
