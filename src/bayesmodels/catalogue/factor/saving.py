"""A factor analysis in a file."""

from typing import Any, Literal

from bayesmodels.catalogue.factor.prior import CommonFactors
from bayesmodels.catalogue.factor.problem import FactorProblem
from bayesmodels.catalogue.factor.result import FactorFit
from bayesmodels.catalogue.pca.saving import Data, restore_measurements, store_measurements
from bayesmodels.core import limits
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register


class Options(Part):
    k: int
    rotation: Literal["varimax", "promax"] | None


def store(problem: FactorProblem) -> tuple[Options, Data, Any]:
    rotation: Any = problem.rotation
    return Options(problem.k, rotation), store_measurements(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> FactorProblem:
    options, data = read(options, Options), restore_measurements(data, True)
    k = limits.whole_number("k", options.k, 0, min(len(data.origin) - 1, limits.COMPONENTS))
    require(isinstance(prior, CommonFactors), "the prior is a CommonFactors")
    prior.require_shapes(len(data.origin))
    return FactorProblem(data, k, prior, options.rotation)


register(Entry("factor", (FactorProblem,), FactorFit, store, restore))
