"""A probabilistic PCA in a file."""

from typing import Any

import numpy as np

from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.prior import LowRank
from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.catalogue.pca.result import PCAFit
from bayesmodels.core import limits
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.streamed import restore_any_table, store_any_table


class Options(Part):
    k: int
    standardize: bool


class Data(Part):
    """The model sees (table - origin) / scale. An update keeps those units."""

    table: Any
    origin: np.ndarray
    scale: np.ndarray


def store_measurements(data: Measurements) -> Data:
    return Data(store_any_table(data.table), data.origin, data.scale)


def restore_measurements(saved: Any, standardized: bool) -> Measurements:
    data = read(saved, Data)
    table = restore_any_table(data.table)
    width = len(table.columns)
    origin, scale = (numbers(each, (width,), "the units") for each in (data.origin, data.scale))
    require(scale.min() > 0, "the scales are above zero")
    return Measurements(table, origin, scale, standardized)


def store(problem: PCAProblem) -> tuple[Options, Data, Any]:
    data = problem.data
    return Options(problem.k, data.standardized), store_measurements(data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> PCAProblem:
    options = read(options, Options)
    data = restore_measurements(data, options.standardize)
    width = len(data.origin)
    k = limits.whole_number("k", options.k, 0, min(width - 1, limits.COMPONENTS))
    require(isinstance(prior, LowRank), "the prior is a LowRank")
    prior.require_shapes(width)
    return PCAProblem(data, k, prior)


register(Entry("pca", (PCAProblem,), PCAFit, store, restore))
