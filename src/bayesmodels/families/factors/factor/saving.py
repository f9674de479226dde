"""How a factor analysis is written to a saved file, and checked when it is read back."""

from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.factor.problem import FactorProblem
from bayesmodels.families.factors.factor.result import FactorFit
from bayesmodels.families.factors.factor.rotation import Rotation
from bayesmodels.families.factors.gaussian.saving import (
    SavedMeasurements,
    restore_k,
    restore_measurements,
    store_measurements,
)
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register


class FactorOptions(Part):
    """The arguments of `factor.fit` that define the model and its description."""

    k: int
    rotation: Rotation


def store(problem: FactorProblem) -> tuple[FactorOptions, SavedMeasurements, CommonFactors]:
    options = FactorOptions(problem.k, problem.rotation)
    return options, store_measurements(problem.data), problem.prior


def restore(saved_options: object, saved_data: object, prior: object) -> FactorProblem:
    options = read(saved_options, FactorOptions)
    data = restore_measurements(saved_data, standardized=True)
    k = restore_k(options.k, data)
    require(isinstance(prior, CommonFactors), "the prior is a CommonFactors")
    assert isinstance(prior, CommonFactors)
    prior.require_shapes(len(data.origin))
    return FactorProblem(data, k, prior, options.rotation)


register(Entry("factor", (FactorProblem,), FactorFit, store, restore))
