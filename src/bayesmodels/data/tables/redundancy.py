"""Columns that add nothing to the others: constants, sums, products and relabellings.

Rows that obey an exact relation have no density, so a model either refuses such columns or leaves
them out.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.unheld import is_held
from bayesmodels.data.tables.table import LeftOutColumn, Table
from bayesmodels.errors import DataError, listing

NULL_EIGENVALUE = 1e-13
"""An eigenvalue of a correlation matrix below this is rounding error: some 500 machine epsilons."""
SINGLE_PRECISION_EIGENVALUE = 1e-10
"""The same for logs, which files often hold to only six or seven digits."""
RECHECK_SLACK = 1e5
"""A relation is checked again without its least parts, which may leave this many times the error."""
NULL_LOADING = 1e-4
"""A column with less weight than this in an exact dependence is not named as a part of it."""
TIE_DIGITS = 6
"""Two columns whose weights in a dependence agree to so many digits are taken as equal."""
LEAST_LOG_RANGE = 0.5
"""Over a narrower range, a column's log is all but a linear function of the column itself."""
FEWEST_VALUES = 8
"""A column with fewer values can be a linear function of its own log and a few indicators."""
LEAST_POSITIVE_SHARE = 0.9
"""Rows with no log are set aside in the search for products, so there must be few."""
LEAST_ROWS_PER_LEVEL = 5
"""With fewer, two columns of labels could pair off exactly by chance."""


def redundant_columns(
    table: Table, model: str, *, through_logs: bool = False
) -> tuple[LeftOutColumn, ...]:
    """Find the columns that `model` can leave out at no loss. It refuses a table with no others.

    A model that may take logs must also look `through_logs`, for logs, powers and products of columns.
    """
    low, high = table.ends
    if np.array_equal(low, high):
        refuse_constant_columns(table, model)
    reasons = dict.fromkeys(np.flatnonzero(low == high).tolist(), "is constant")
    is_label = np.array([name in table.levels for name in table.columns])
    numeric, labelled = (np.flatnonzero((low < high) & kind) for kind in (~is_label, is_label))
    relations = _sums(table, numeric, model)
    if not is_held(table.values) and len(relations) > len(numeric) / 2:
        # One huge row would look the same, and the rows are not at hand to tell.
        refuse_collinear_columns(table.of_columns(numeric), model)
    if through_logs:
        relations += _products(table, np.setdiff1d(numeric, [column for column, _ in relations]))
    relabellings = list(_relabellings(table, labelled))
    # If they are all that the table has, their agreement is the structure to be found.
    if len(numeric) + len(labelled) - len(dict(relabellings)) > 1:
        relations += relabellings
    for column, sources in relations:
        names = listing(table.columns[source] for source in sources)
        reasons.setdefault(column, f"follows exactly from {names}")
    return tuple(LeftOutColumn(table.columns[j], j, reasons[j]) for j in sorted(reasons))


def refuse_constant_columns(table: Table, model: str) -> None:
    """Refuse columns with no spread, for which no default prior has a scale."""
    if len(table.without_empty_rows().values) < 2:
        raise DataError(
            f"There is only one row, so the columns ({listing(table.columns)}) have no spread "
            f"from which {model} could set its prior. Give more rows."
        )
    constant = np.nanmin(table.values, axis=0) == np.nanmax(table.values, axis=0)
    if constant.any():
        raise DataError(
            f"{model} cannot use the constant columns {listing(np.array(table.columns)[constant])}:"
            " they have no spread. Leave them out."
        )


def refuse_collinear_columns(table: Table, model: str) -> None:
    """Refuse columns that are exact linear functions of each other."""
    relations = _sums(table, np.arange(len(table.columns)), model)
    if involved := sorted({j for column, sources in relations for j in (column, *sources)}):
        cure = "" if is_held(table.values) else ", or correct any row that dwarfs all the others"
        raise DataError(
            f"The columns {listing(table.columns[j] for j in involved)} are duplicated or "
            f"collinear: one follows exactly from the others, so {model} has no density for "
            f"them. Leave one out{cure}."
        )


def refuse_dominant_row(table: Table, model: str) -> None:
    """Refuse columns that look collinear only because a few rows dwarf the rest.

    Each row, with a constant 1 beside it, is scaled to unit length. A true linear dependence
    survives that scaling, whereas one that is due to a few huge rows does not.
    """
    if not is_held(table.values):
        return
    is_complete = ~np.isnan(table.values).any(axis=1)
    values, index = table.values[is_complete], table.index[is_complete]
    if len(values) <= len(table.columns) or np.any((sd := values.std(axis=0)) == 0):
        return
    if not (relations := _null_space((values - values.mean(axis=0)) / sd).shape[1]):
        return
    deviations = values - np.median(values, axis=0)
    typical = np.nanmedian(np.where(deviations == 0, np.nan, np.abs(deviations)), axis=0)
    rows = np.column_stack([np.ones(len(values)), deviations / typical])
    lengths = np.linalg.norm(rows, axis=1)
    if _null_space(rows / lengths[:, None]).shape[1] < relations:
        raise DataError(
            f"Row {index[np.argmax(lengths)]} lies about {lengths.max() / np.median(lengths):.0e} "
            f"times as far out as most rows do, so {model} cannot see any spread among those. "
            "Correct its units, or leave out such rows."
        )


def _sums(table: Table, columns: Array, model: str) -> list[tuple[int, list[int]]]:
    """Find those of the `columns` that are linear functions of the rest, each with its sources.

    Of the columns in a relation, the one with the most weight in standard units is taken to follow
    from the others. That picks a total over its parts, whatever their order and units, and leaves
    the least correlated set. Of exact copies, the first stays. But a column with more gaps than the
    others goes before any of them, since they cannot be had from it.
    """
    values, weights = table.weighted()
    is_complete = ~np.isnan(values[:, columns]).any(axis=1)
    complete = values[np.ix_(is_complete, columns)]
    if round(weights[is_complete].sum()) <= len(columns) + 1:
        return []
    is_varied = np.ptp(complete, axis=0) > 0
    complete, columns = complete[:, is_varied], columns[is_varied]
    relations = _null_space((complete - complete.mean(axis=0)) / complete.std(axis=0))
    if not relations.size:
        return []
    if is_held(table.values):
        if len(np.unique(complete, axis=0)) <= len(columns):  # so few points always lie in a plane
            return []
        refuse_dominant_row(table.of_columns(columns), model)
    derived, remaining = [], relations
    for _ in range(relations.shape[1]):
        sizes = np.linalg.norm(remaining, axis=1).round(TIE_DIGITS)
        derived.append(int(np.lexsort((sizes, -table.counts[columns], sizes > NULL_LOADING))[-1]))
        pivot = remaining[derived[-1]] / np.linalg.norm(remaining[derived[-1]])
        remaining = remaining - np.outer(remaining @ pivot, pivot)
    # In this basis each relation has one derived column, and otherwise only those that stay.
    is_involved = np.abs(relations @ np.linalg.inv(relations[derived])) > NULL_LOADING
    is_involved[derived] = False
    found = [
        (int(columns[j]), columns[sources].tolist())
        for j, sources in zip(derived, is_involved.T, strict=True)
    ]
    return [(j, sources) for j, sources in found if _always_holds(values[:, [j, *sources]])]


def _always_holds(features: Array, tolerance: float = NULL_EIGENVALUE) -> bool:
    """Say whether some (rows, features) are linearly related in every row that has them all.

    A relation is first found among the table's complete rows, and those may be of one kind only.
    """
    features = features[~np.isnan(features).any(axis=1)]
    standardised = (features - features.mean(axis=0)) / features.std(axis=0)
    return bool(_null_space(standardised, RECHECK_SLACK * tolerance).size)


def _products(table: Table, columns: Array) -> list[tuple[int, list[int]]]:
    """Find those of the `columns` that follow from the rest once the logs of amounts are set beside them."""
    values = table.values[:, columns]
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where(values > 0, np.log(values), np.nan)
    has_log = np.array(
        [
            np.mean(values[:, j] > 0) >= LEAST_POSITIVE_SHARE
            and np.nanmax(log) - np.nanmin(log) > LEAST_LOG_RANGE
            and len(np.unique(log)) >= FEWEST_VALUES
            for j, log in enumerate(logs.T)
        ],
        dtype=bool,
    )
    every_row, owners = np.hstack([values, logs[:, has_log]]), np.append(columns, columns[has_log])
    features, found = every_row[~np.isnan(every_row).any(axis=1)], []
    if not has_log.any() or len(np.unique(features, axis=0)) <= 2 * len(owners):
        return []
    is_kept = np.ptp(features, axis=0) > 0
    features = (features - features.mean(axis=0)) / np.where(is_kept, features.std(axis=0), 1)
    while (relations := _null_space(features[:, is_kept], SINGLE_PRECISION_EIGENVALUE)).size:
        sizes, kept = np.linalg.norm(relations, axis=1).round(TIE_DIGITS // 2), owners[is_kept]
        is_log = np.flatnonzero(is_kept) >= len(columns)
        # Of an amount and a column that holds its log, the amount stays.
        derived = kept[np.lexsort((kept, ~is_log, sizes, -table.counts[kept], sizes > 0))[-1]]
        weights = relations @ relations[np.argmax(sizes * (kept == derived))]
        involved = np.flatnonzero(is_kept)[np.abs(weights) > NULL_LOADING]
        sources = np.setdiff1d(owners[involved], derived).tolist()
        if sources and _always_holds(every_row[:, involved], SINGLE_PRECISION_EIGENVALUE):
            found.append((int(derived), sources))
        is_kept &= owners != derived
    return found


def _relabellings(table: Table, columns: Array) -> Iterator[tuple[int, list[int]]]:
    """Find the columns of labels that only rename an earlier one's levels, each with that one."""
    if len(columns) < 2:
        return
    codes = np.nan_to_num(table.values[:, columns], nan=-1).astype(np.int64).T + 1
    counts = [len(np.unique(column)) for column in codes]
    for first, second in combinations(range(len(columns)), 2):
        if counts[first] == counts[second] <= codes.shape[1] / LEAST_ROWS_PER_LEVEL:
            pairs = codes[first] * (codes[second].max() + 1) + codes[second]
            if len(np.unique(pairs)) == counts[first]:
                yield int(columns[second]), [int(columns[first])]


def _null_space(standardised: Array, tolerance: float = NULL_EIGENVALUE) -> Array:
    """Return the linear combinations of the columns that are zero in every row: (columns, count)."""
    variances, axes = np.linalg.eigh(standardised.T @ standardised / len(standardised))
    return axes[:, variances < tolerance]
