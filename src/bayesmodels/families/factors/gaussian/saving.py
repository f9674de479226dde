"""The data of a factor model in a saved file."""

from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.streamed import restore_any_table, store_any_table


class SavedMeasurements(Part):
    """The model sees (table - origin) / scale. An update keeps those units, so they are saved."""

    table: Any
    """The rows, or the statistics of a streamed table. `restore_any_table` checks which."""
    origin: np.ndarray
    scale: np.ndarray


def store_measurements(data: Measurements) -> SavedMeasurements:
    return SavedMeasurements(store_any_table(data.table), data.origin, data.scale)


def restore_measurements(document: object, standardized: bool) -> Measurements:
    """Check and rebuild what `store_measurements` wrote."""
    saved = read(document, SavedMeasurements)
    table = restore_any_table(saved.table)
    shape = (len(table.columns),)
    origin = numbers(saved.origin, shape, "the units")
    scale = numbers(saved.scale, shape, "the units")
    require(scale.min() > 0, "the scales are above zero")
    return Measurements(table, origin, scale, standardized)


def restore_k(k: int, data: Measurements) -> int:
    """Check that a saved k leaves at least one direction for the noise."""
    return limits.whole_number("k", k, 0, min(len(data.origin) - 1, limits.COMPONENTS))
