"""The mean and spread of a response without its gross outliers, from which priors take their units.

A value is set aside only if a wide gap parts it from the rest, and the model does not explain it. So
a long tail, a level that is far from the others, and the response to a far x all still count.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.random_designs import TermRows
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.column import ColumnStatistics
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import DataError
from bayesmodels.families.regression.compressed import RANK_TOLERANCE
from bayesmodels.numerics.bulk import Histogram, find_bulks, may_be_dominated
from bayesmodels.numerics.factors import outer
from bayesmodels.numerics.scatter import Scatter

type RowValues = Callable[[RegressionData], Array]
"""A function that gives a number for each of some rows, or NaN where a row says nothing."""

EXPLAINED = 1 / 3
"""The adjusted R^2 above which far values are the model's doing. Chance gives a lone one about 0."""
MOST_IN_A_MEAN = 3
"""How many outliers a model of the mean may set aside.

However far they lie, k of them move a mean by about sqrt(k) of its standard errors. So more than three
could tell of a mean, or an effect, that a prior scaled to the other rows would rule out.
"""
CONSTANT_SPREAD = 1e-15
"""A response whose sd is under this share of its size differs only by rounding."""


def typical_response(
    data: RegressionData, values: RowValues | None = None, is_robust: bool = False
) -> Scatter:
    """Return the count, mean, variance and range of y, or of `values`, without gross outliers.

    A likelihood that `is_robust` disregards outliers too, so any number of them may be set aside.
    """
    read = values or _response
    is_summarised = values is None and isinstance(data, StreamedRows)
    whole = ColumnStatistics.from_unheld(data.y).scatter if is_summarised else _moments(data, read)
    assert whole is not None
    if not may_be_dominated(whole):
        return whole
    bulk = find_bulks({"y": whole}, lambda edges: data.over(partial(_count, read, edges)))["y"]
    if not len(gaps := bulk.gaps(np.inf if is_robust else MOST_IN_A_MEAN)):
        return whole
    for reach in (np.inf, *gaps[:0:-1]):  # from the outermost gap inwards
        within = partial(_within, read, bulk.median, reach)
        if _explained_share(data, within) > EXPLAINED:
            return _moments(data, within)
    return _moments(data, partial(_within, read, bulk.median, gaps[0]))


def response_unit(
    response: Scatter, name: str, about_mean: bool = True, known_noise: float = 0.0
) -> float:
    """Return the size of what there is to explain: the sd, or else the root mean square.

    A `known_noise` is added to it, since a few rows may agree far more closely than their errors.
    """
    count, mean, variance, low, high = response.margins[:, 0]
    unit = float(np.hypot(np.sqrt(variance if about_mean else variance + mean**2), known_noise))
    if unit <= CONSTANT_SPREAD * max(high, -low):
        what = "has only one row" if count == 1 else "is constant"
        raise DataError(
            f"The response {name!r} {what}, so there is no spread from which to set the "
            "default prior. Give more data, or your own priors for both 'coef' and 'sigma'."
        )
    return unit


def _response(rows: RegressionData) -> Array:
    return rows.y


def _count(
    read: RowValues, edges: Mapping[str, Array], rows: RegressionData
) -> dict[str, Histogram]:
    """Count the known values between the `edges`, for one pass of the search for quantiles."""
    known = np.isfinite(values := read(rows))
    return {"y": Histogram.of(values[known], rows.frequencies[known], edges["y"])}


def _within(read: RowValues, median: float, reach: float, rows: RegressionData) -> Array:
    """Return the values, with NaN for those that are `reach` or more from the median."""
    values = read(rows)
    return np.where(np.abs(values - median) < reach, values, np.nan)


def _moments(data: RegressionData, read: RowValues) -> Scatter:
    """Return the count, mean, variance and range of the known values."""
    scatter = data.over(lambda rows: ColumnStatistics.of(read(rows), weights=rows.weights)).scatter
    assert scatter is not None
    return scatter


def _explained_share(data: RegressionData, read: RowValues) -> float:
    """Return the best adjusted R^2 of least squares on the columns and smooths, or on a group term."""
    scatter = data.over(partial(_with_columns, read))
    assert scatter is not None
    varies = (scatter.high > scatter.low)[:-1]
    columns = scatter.root[:, :-1][:, varies]
    response = scatter.root[:, -1]
    columns = columns / np.linalg.norm(columns, axis=0)
    coef, _, rank, _ = np.linalg.lstsq(columns, response, RANK_TOLERANCE)
    fits = [(float(np.sum((response - columns @ coef) ** 2)), 1 + int(rank))]
    if isinstance(data, GroupedRows):
        centred = read(data) - scatter.mean[-1]
        groups = (term for term in data.random_rows if term.codes is not None)
        fits += [_fit_by_level(term, centred, data.frequencies) for term in groups]
    variances = (squares / (scatter.count - rank) for squares, rank in fits if rank < scatter.count)
    return 1 - min(variances, default=np.inf) / (response @ response / (scatter.count - 1))


def _with_columns(read: RowValues, rows: RegressionData) -> Scatter | None:
    """Return the joint scatter of the columns, smooths' bases and values, where those are known."""
    known = np.isfinite(values := read(rows))
    terms = rows.random_rows if isinstance(rows, GroupedRows) else ()
    columns = [rows.matrix, *(term.columns for term in terms if term.codes is None), values]
    if not known.any():
        return None
    return Scatter.of([block[known].T for block in columns], rows.frequencies[known])


def _fit_by_level(term: TermRows, y: Array, weights: Array) -> tuple[float, int]:
    """Return the residual sum of squares and the rank, when each level has its own least squares."""
    known = np.isfinite(y)
    codes = np.asarray(term.codes)[known]
    columns = term.columns[known]
    y, weights = y[known], weights[known]
    sizes = np.linalg.norm(columns, axis=0)
    cells = np.column_stack([columns / np.where(sizes > 0, sizes, 1.0), y])
    products = np.zeros((codes.max() + 1, cells.shape[1], cells.shape[1]))
    np.add.at(products, codes, weights[:, None, None] * outer(cells))
    grams, crossed = products[:, :-1, :-1], products[:, :-1, -1]
    inverses = np.linalg.pinv(grams, RANK_TOLERANCE, hermitian=True)
    explained = np.einsum("la,lab,lb->", crossed, inverses, crossed)
    return float(weights @ y**2 - explained), round(np.einsum("lab,lba->", grams, inverses))
