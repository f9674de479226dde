"""How a factor analysis is written to a saved file, and checked when it is read back."""

import numpy as np

from bayesmodels.core.unheld import is_held
from bayesmodels.families.factors.factor.ordinal.items import Item, Ratings
from bayesmodels.families.factors.factor.ordinal.problem import OrdinalFactorProblem
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.factor.problem import FactorProblem
from bayesmodels.families.factors.factor.result import FactorFit
from bayesmodels.families.factors.factor.rotation import Rotation
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.saving import (
    SavedMeasurements,
    restore_k,
    restore_measurements,
    store_measurements,
)
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, read, require, translated
from bayesmodels.files.entries import Entry, register


class SavedItem(Part):
    answers: np.ndarray
    thresholds: np.ndarray


class FactorOptions(Part):
    """The arguments of `factor.fit` that define the model and its description."""

    k: int
    rotation: Rotation
    items: list[SavedItem | None] = []
    """For each column, how it is cut from its variable, if any column is."""


def store(problem: FactorProblem) -> tuple[FactorOptions, SavedMeasurements, CommonFactors]:
    data, items = problem.data, []
    if isinstance(data, Ratings):
        items = [translated(item, SavedItem, SavedItem) for item in data.items]
        data = Measurements(data.given, data.origin, data.scale, True)
    return (
        FactorOptions(problem.k, problem.rotation, items),
        store_measurements(data),
        problem.prior,
    )


def restore(saved_options: object, saved_data: object, prior: object) -> FactorProblem:
    options = read(saved_options, FactorOptions)
    data = restore_measurements(saved_data, standardized=True)
    k = restore_k(options.k, data)
    require(isinstance(prior, CommonFactors), "the prior is a CommonFactors")
    assert isinstance(prior, CommonFactors)
    prior.require_shapes(len(data.origin))
    if not options.items:
        require(not data.table.levels, "labels are items")
        return FactorProblem(data, k, prior, options.rotation)
    require(len(options.items) == len(data.origin) and any(options.items), "there are items")
    require(is_held(data.table.values), "the answers are held")
    items = tuple(_restore_item(item) if item else None for item in options.items)
    ratings = Ratings.of(data.table, items, data.origin, data.scale)
    return OrdinalFactorProblem(ratings, k, prior, options.rotation)


def _restore_item(saved: SavedItem) -> Item:
    answers = numbers(saved.answers, (saved.answers.size,), "an item's answers")
    thresholds = numbers(saved.thresholds, (len(answers) - 1,), "its thresholds")
    is_rising = np.all(np.diff(answers) > 0) and np.all(np.diff(thresholds) > 0)
    require(len(thresholds) and is_rising, "an item's answers and thresholds rise")
    return Item(answers, thresholds)


register(Entry("factor", (FactorProblem, OrdinalFactorProblem), FactorFit, store, restore))
