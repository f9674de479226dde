"""Checking the data and the options of `pca.fit` and `pca.build`."""

from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.unheld import is_held
from bayesmodels.data.streams.table import read_any_table, without_columns
from bayesmodels.data.tables.redundancy import redundant_columns
from bayesmodels.errors import DataError
from bayesmodels.families.factors.gaussian.degeneracy import is_noise_free, no_noise_error
from bayesmodels.families.factors.gaussian.measurements import Measurements, measurements
from bayesmodels.families.factors.pca.prior import LowRank, default_prior
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.priors.base import unusable_prior

MOST_LOADINGS = 50_000
"""The default 4,000 draws of so many loadings take 1.6 GB."""
PLAIN_RATIO = 5.0
"""Columns whose sds differ by more than this factor are seldom in one unit."""
MANY_COLUMNS = 50
"""A wider table, as of pixels or wavelengths, may have all but constant columns in the common unit."""


def checked_data(
    x: Any, standardize: object, largest_k: int | None, has_own_prior: bool
) -> Measurements:
    """Read the table, and choose its units. `largest_k` is None if k is to be chosen.

    Columns that follow from the others are left out where they would leave no noise to measure. A
    user's own prior is about the columns as they are, so with one nothing is decided unasked.
    """
    is_auto = isinstance(standardize, str) and standardize == "auto"
    if not (is_auto or isinstance(standardize, bool | np.bool_)):
        raise DataError(f"standardize must be 'auto', True or False, not {standardize!r}.")
    table = read_any_table(x)
    data = measurements(table, False, "pca")
    is_standardized = not has_own_prior and _scales_differ(data) if is_auto else bool(standardize)
    has_constant = bool(np.any(np.equal(*table.ends)))
    if is_standardized and not has_constant:
        data = measurements(table, True, "pca")
    may_lack_noise = (largest_k is None or largest_k >= data.rank) and (
        not data.complete or is_noise_free(data)
    )
    if not has_own_prior and (may_lack_noise or (is_standardized and has_constant)):
        left_out = redundant_columns(table, "pca")
        varied = np.sum(np.less(*table.ends))
        # If most columns follow from a few, the table is noise-free, and is refused as that later.
        if left_out and len(table.columns) - len(left_out) > max(1, varied / 2):
            return measurements(without_columns(table, x, left_out), is_standardized, "pca")
    return data if data.standardized == is_standardized else measurements(table, True, "pca")


def _scales_differ(data: Measurements) -> bool:
    """Say whether the columns are plainly in different units.

    Their sds must differ, and so must their sds given the other columns. In one unit, strong
    loadings can make the first differ, but the second are then about the common noise.
    """
    table = data.nonempty
    is_varied = np.less(*table.ends)
    sds = np.sqrt(table.column_means(data.origin, power=2))[is_varied]
    ratio = sds.max() / (np.median(sds) if len(sds) > MANY_COLUMNS else sds.min())
    if ratio > PLAIN_RATIO and not data.complete:
        complete = np.zeros(0, int)
        if is_held(table.values):
            complete = np.flatnonzero(~np.isnan(table.values).any(axis=1))
        if len(complete) < 2 * len(sds):  # too few to show the second, so the first must be plainer
            return bool(ratio > PLAIN_RATIO**2)
        data = data.subset(complete)
    axes, squares = data.spectrum.axes[: data.rank], data.spectrum.sums_of_squares[: data.rank]
    precisions = (1 / squares @ axes**2)[is_varied]
    return bool(ratio > PLAIN_RATIO and precisions.max() > PLAIN_RATIO**2 * precisions.min())


def checked_prior(prior: object, data: Measurements) -> LowRank:
    if prior is None:
        return default_prior(data)
    if not isinstance(prior, LowRank):
        raise unusable_prior(prior, "pca", "None or pca.LowRank")
    return prior.for_columns(data)


def checked_problem(data: Measurements, k: int, prior: LowRank) -> PCAProblem:
    if k > data.most_components:
        raise no_noise_error(data, k)
    require_room(data, k)
    return PCAProblem(data, k, prior)


def require_room(data: Measurements, k: int) -> None:
    count = data.shape[1] * k
    limits.require_at_most("The number of loadings", count, MOST_LOADINGS, "Use a smaller k.")
