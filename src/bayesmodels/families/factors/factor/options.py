"""Checking the data and the options of `factor.fit` and `factor.build`."""

from typing import Any, Literal

import numpy as np

from bayesmodels.core import limits
from bayesmodels.data.streams.table import read_any_table, without_columns
from bayesmodels.data.tables.lazy import collected, is_lazy
from bayesmodels.data.tables.redundancy import redundant_columns, refuse_collinear_columns
from bayesmodels.data.tables.table import Table, require_width
from bayesmodels.errors import DataError, suggest
from bayesmodels.families.factors.factor.ordinal.items import (
    MOST_ANSWERS,
    Ratings,
    find_items,
    read_answers,
)
from bayesmodels.families.factors.factor.ordinal.problem import OrdinalFactorProblem
from bayesmodels.families.factors.factor.prior import CommonFactors, default_prior
from bayesmodels.families.factors.factor.problem import FactorProblem, most_factors
from bayesmodels.families.factors.factor.rotation import Rotation
from bayesmodels.families.factors.gaussian.degeneracy import no_noise_error
from bayesmodels.families.factors.gaussian.measurements import Measurements, measurements
from bayesmodels.priors.base import unusable_prior

MOST_COLUMNS = 1000
"""Each step of the search for a start costs up to the cube of the columns."""
MOST_LOADINGS = 10_000
"""Bridge sampling holds tens of thousands of draws of every loading."""
MOST_COLLECTED_CELLS = 2_000_000
"""A larger lazy table is not read into memory unasked, since its items would take minutes to sample."""
ITEMS = ("auto", "ordinal", "normal")

type Items = Literal["auto", "ordinal", "normal"]


def checked_data(x: Any, items: object, has_own_prior: bool) -> Measurements:
    """Read the table, as `Ratings` if it has items. A user's own prior needs all of its columns."""
    if not (isinstance(items, str) and items in ITEMS):
        raise DataError(f"items cannot be {items!r}. {suggest(items, ITEMS)}")
    table, takes_items = _read(x, items)
    require_width(len(table.columns), MOST_COLUMNS)
    if has_own_prior:
        refuse_collinear_columns(table, "factor")
    elif len(table.columns) > 1:
        table = without_columns(table, x, redundant_columns(table, "factor"))
    data = measurements(table, True, "factor")
    found = find_items(table, items == "ordinal") if takes_items else ()
    if any(found):
        is_item = [item is not None for item in found]
        return Ratings.of(
            table, found, np.where(is_item, 0.0, data.origin), np.where(is_item, 1.0, data.scale)
        )
    if items == "ordinal":
        raise DataError(
            "items='ordinal' needs ratings or yes-or-no answers, and every column of x has too many "
            "values for those. Use items='normal'."
        )
    return data


def _read(x: Any, items: str) -> tuple[Table, bool]:
    """Read the table, and say whether to look for items in it, which needs its rows in memory."""
    if items == "normal":
        return read_any_table(x), False
    if items == "auto" and is_lazy(x):
        summary = read_any_table(x)
        low, high = summary.ends
        may_be_items = (low % 1 == 0) & (high % 1 == 0) & (high - low < MOST_ANSWERS)
        if not may_be_items.any() or summary.counts.sum() > MOST_COLLECTED_CELLS:
            return summary, False
    return read_answers(collected(x, "x")), True


def checked_prior(prior: object, data: Measurements) -> CommonFactors:
    if prior is None:
        return default_prior(data)
    if not isinstance(prior, CommonFactors):
        raise unusable_prior(prior, "factor", "None or factor.CommonFactors")
    return prior.for_columns(data)


def checked_problem(
    data: Measurements, prior: CommonFactors, rotation: Rotation, k: int
) -> FactorProblem:
    width, most = data.shape[1], most_factors(data)
    if k > most:
        if most == data.most_components < width - 1:  # the rows set the limit, not the columns
            raise no_noise_error(data, k)
        raise DataError(
            f"k={k} is too many for {width} columns: the factors and the noise would have more "
            f"parameters than there are covariances. Use k={most} or fewer, or pca.fit."
        )
    limits.require_at_most("The number of loadings", width * k, MOST_LOADINGS, "Use a smaller k.")
    if isinstance(data, Ratings):
        return OrdinalFactorProblem(data, k, prior, rotation)
    return FactorProblem(data, k, prior, rotation)
