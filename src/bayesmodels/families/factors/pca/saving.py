"""How a probabilistic PCA is written to a saved file, and checked when it is read back."""

from bayesmodels.families.factors.gaussian.saving import (
    SavedMeasurements,
    restore_k,
    restore_measurements,
    store_measurements,
)
from bayesmodels.families.factors.pca.prior import LowRank
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.families.factors.pca.result import PCAFit
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register


class PCAOptions(Part):
    """The arguments of `pca.fit` that define the model."""

    k: int
    standardize: bool


def store(problem: PCAProblem) -> tuple[PCAOptions, SavedMeasurements, LowRank]:
    data = problem.data
    return PCAOptions(problem.k, data.standardized), store_measurements(data), problem.prior


def restore(saved_options: object, saved_data: object, prior: object) -> PCAProblem:
    options = read(saved_options, PCAOptions)
    data = restore_measurements(saved_data, options.standardize)
    k = restore_k(options.k, data)
    require(isinstance(prior, LowRank), "the prior is a LowRank")
    assert isinstance(prior, LowRank)
    prior.require_shapes(len(data.origin))
    return PCAProblem(data, k, prior)


register(Entry("pca", (PCAProblem,), PCAFit, store, restore))
