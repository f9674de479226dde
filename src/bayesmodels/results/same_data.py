"""Whether two fits scored the same observations, and how their rows pair up."""

import hashlib

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import Fingerprint, digest
from bayesmodels.core.unheld import Unheld
from bayesmodels.errors import ComparisonError, counted, listing
from bayesmodels.problem import Observed

SINGLE_PRECISION = 2e-7
"""The relative error of a trip through float32, with a little to spare."""
MOST_ROUNDING_SDS = 1e-4
"""Rounding may not exceed this share of a column's sd, or values far from zero would all seem equal."""
REORDERED = (
    "They have the same values in another order, and their indexes do not pair the rows. "
    "Keep the index when you sort or shuffle."
)


def pair_rows(first: Observed, other: Observed, names: tuple[str, str]) -> Array | None:
    """Return, for each row of `first`, the number of the same row in `other`.

    It returns None if the same data are cut into rows differently, or were streamed. It raises
    `ComparisonError` if the observations are not the same. `names` are the two models'.
    """
    both = f"{names[0]!r} and {names[1]!r}"
    discrete_cells = [
        np.inf if observed.discrete else observed.discrete_cells for observed in (first, other)
    ]
    if discrete_cells[0] != discrete_cells[1]:
        mass, density = names if discrete_cells[0] > discrete_cells[1] else names[::-1]
        raise ComparisonError(
            f"{mass!r} gives a probability to whole numbers or censored values, where {density!r} "
            "gives a density, which depends on the unit. They cannot be compared."
        )
    if not (first.held and other.held):
        _require_same_fingerprints(first, other, both)
        return None
    values = other.values
    if set(other.columns) == set(first.columns):
        values = values[:, [other.columns.index(name) for name in first.columns]]
    rows = np.arange(len(first))
    if first.index.is_unique and other.index.is_unique and len(first) == len(other):
        by_label = other.index.get_indexer(first.index)
        if np.all(by_label >= 0) and _nearly_equal(first.values, values[by_label]):
            rows = by_label
    if len(first) == len(other) and _nearly_equal(first.values, values[rows]):
        if _equal_by_chance(first, other.index[rows]):
            raise ComparisonError(
                f"{both} were fitted to different rows. {_missing_rows(first, other, names)}"
            )
        _require_same_trials(first, other, rows, both)
        _require_same_watch(first, other, rows, both)
        _require_densities(first, other, rows, names)
        return rows
    if values.shape != first.values.shape and _nearly_equal(
        _present_cells(first.values), _present_cells(values)
    ):
        _require_densities(first, other, None, names)
        return None
    raise ComparisonError(
        f"{both} were fitted to different observations. {_why_different(first, other, names)}"
    )


def fingerprint(observed: Observed) -> str:
    """Return a short digest of the observed values, for a report to record."""
    if not observed.held:
        return f"{digest(_fingerprint(observed, observed.values).sums[0][2]):014x}"
    cells = np.where(np.isnan(observed.values), np.inf, observed.values + 0.0)
    content = repr(cells.shape).encode() + cells.astype("<f8").tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


def _fingerprint(observed: Observed, values: Array) -> Fingerprint:
    """Return the fingerprint that streamed values kept, or make the same one from held values."""
    if isinstance(values, Unheld):
        return values.fingerprint
    return Fingerprint.of(values, observed.index, observed.columns)


def _require_same_fingerprints(first: Observed, other: Observed, both: str) -> None:
    """Refuse different data where some were streamed, and so are known only by their fingerprints.

    Their scores are totals, and a join gives its rows in a new order each time. So columns of the
    same names need only hold the same values, in any order.
    """
    by_name = set(first.columns) == set(other.columns)

    def matches(of_first: Array, of_other: Array) -> tuple[bool, bool]:
        """Return whether the values count as the same rows, and whether they agree in some order."""
        paired, same_unordered = _fingerprint(first, of_first).matches(
            _fingerprint(other, of_other), by_name
        )
        return paired or (same_unordered and by_name), same_unordered

    paired, same_unordered = matches(first.values, other.values)
    if not paired:
        if len(first.columns) != len(other.columns):
            why = _why_different(first, other, ("", ""))
        elif len(first) != len(other):
            why = (
                f"One has {counted(len(first), 'row')}, and the other {len(other):,}. If values "
                "were missing, first drop the rows that lack any column that any model uses."
            )
        else:
            why = REORDERED if same_unordered else "They have equally many rows, but other values."
        raise ComparisonError(f"{both} were fitted to different observations. {why}")
    if first.trials is not None and other.trials is not None:
        if not matches(first.trials, other.trials)[0]:
            raise ComparisonError(f"{both} have the same counts, but out of different trials.")
    if any(not _has_density(observed) for observed in (first, other)):
        if not matches(first.as_modelled, other.as_modelled)[0]:
            raise ComparisonError(
                f"One of {both} has no finite density in some rows, where its transform has no "
                "finite slope, so it cannot be compared with a model of another transform."
            )


def _has_density(observed: Observed) -> bool:
    """Whether the response's transform, if it has one, has a finite slope in every row."""
    if isinstance(terms := observed.log_jacobian, Unheld):
        return terms.count() == len(terms)
    return terms is None or bool(np.isfinite(terms).all())


def _present_cells(values: Array) -> Array:
    """Return the values that are not missing, as one column."""
    return values[~np.isnan(values)][:, None]


def _nearly_equal(a: Array, b: Array) -> bool:
    """Whether two tables are equal but for rounding, as by a trip through float32 or a text file."""
    if a.shape != b.shape or not np.array_equal(np.isnan(a), np.isnan(b)):
        return False
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    allowed = (
        np.minimum(
            SINGLE_PRECISION * np.abs(a), MOST_ROUNDING_SDS * a.std(axis=0) + 1e-14 * np.abs(a)
        )
        if len(a)
        else 0
    )
    return bool(np.all(np.abs(a - b) <= allowed))


def _equal_by_chance(first: Observed, labels: pd.Index) -> bool:
    """Whether the same values, under these labels, are evidently other rows of one table.

    Other labels alone prove nothing, as an array has only positions. But if every shared label
    has the same value in both, they are one set of labels, and the rest are different rows.
    """
    if first.index.equals(labels) or first.index.dtype.kind != labels.dtype.kind:
        return False
    both = np.concatenate([first.index.to_flat_index(), labels.to_flat_index()])
    first_labels, other_labels = np.split(pd.factorize(both, use_na_sentinel=False)[0], 2)
    values = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(first.values), index=False))[0]
    # Each (label, value) pair is coded as one integer, to find those that both have.
    agreeing = np.intersect1d(
        first_labels * len(values) + values, other_labels * len(values) + values
    )
    shared = np.intersect1d(first_labels, other_labels)
    if not 0 < len(shared) == len(np.unique(agreeing // len(values))):
        return False
    # A value that occurs only once shows its row to be the same, under a new label.
    unshared = ~np.isin(first_labels, shared) | ~np.isin(other_labels, shared)
    return bool(unshared.any() and np.all(np.bincount(values)[values[unshared]] > 1))


def _require_densities(
    first: Observed, other: Observed, rows: Array | None, names: tuple[str, str]
) -> None:
    """Refuse a model whose transform has no finite slope in some row, unless both have that transform.

    Its Jacobian is left out there, which cancels only against the same omission.
    """
    for name, observed in zip(names, (first, other), strict=True):
        if observed.log_jacobian is None or np.isfinite(observed.log_jacobian).all():
            continue
        if rows is None or not _nearly_equal(first.as_modelled, other.as_modelled[rows]):
            labels = observed.index[~np.isfinite(observed.log_jacobian)]
            raise ComparisonError(
                f"{name!r} has no finite density in {counted(len(labels), 'row')} "
                f"({listing(labels)}), where its transform has no finite slope, so it cannot be "
                "compared with a model of another transform. For counts use glm; or shift the response."
            )


def _require_same_trials(first: Observed, other: Observed, rows: Array, both: str) -> None:
    """Refuse equal counts that are out of different totals."""
    if first.trials is not None and other.trials is not None:
        if not np.array_equal(first.trials, other.trials[rows]):
            raise ComparisonError(f"{both} have the same counts, but out of different trials.")


def _require_same_watch(first: Observed, other: Observed, rows: Array, both: str) -> None:
    """Refuse equal times whose entries or events differ. A plain model has every event, from zero."""
    if first.watched is not None or other.watched is not None:
        plain = np.tile([0.0, 1.0], (len(rows), 1))
        ours, theirs = (plain if each.watched is None else each.watched for each in (first, other))
        if not _nearly_equal(ours, theirs[rows]):
            raise ComparisonError(f"{both} have the same times, but other entries or events.")


def _why_different(first: Observed, other: Observed, names: tuple[str, str]) -> str:
    """Explain how two sets of observations differ, and what to do about it."""
    if len(first.columns) != len(other.columns):
        return f"One models {listing(first.columns)}, and the other {listing(other.columns)}."
    if _nearly_equal(np.sort(first.values, axis=0), np.sort(other.values, axis=0)):
        return REORDERED
    if (
        len(first) != len(other)
        and first.discrete
        and (counts := _counts_against_outcomes(first, other, names))
    ):
        return counts
    if _agree_where_shared(first, other) and (lacking := _missing_rows(first, other, names)):
        return lacking
    if len(first) != len(other):
        return (
            f"One has {counted(len(first), 'row')}, and the other {len(other):,}, and rows with the "
            "same label differ. Fit every model to the same rows."
        )
    return (
        f"They have equally many rows, but other values ({listing(first.columns)} against "
        f"{listing(other.columns)}). To compare transformed responses, put the transform in the "
        "formula, as in 'log(y) ~ x', so that its Jacobian is counted."
    )


def _counts_against_outcomes(first: Observed, other: Observed, names: tuple[str, str]) -> str:
    """Explain the difference if one has single outcomes, and the other fewer rows that count them."""
    (totals, few), (singles, many) = sorted(
        zip(names, (first, other), strict=True), key=lambda pair: len(pair[1])
    )
    if np.nanmax(many.values) > 1 or (
        np.nanmax(few.values, initial=0) <= 1 and not _has_trials(few)
    ):
        return ""
    return (
        f"{totals!r} has counts of successes, and {singles!r} the single outcomes. A count is more "
        "probable than any one sequence that gives it, so give every model the data in one form."
    )


def _has_trials(observed: Observed) -> bool:
    return observed.trials is not None and bool(np.any(observed.trials > 1))


def _agree_where_shared(first: Observed, other: Observed) -> bool:
    """Whether they could be different selections from one table."""
    if not (first.index.is_unique and other.index.is_unique):
        return True
    places = other.index.get_indexer(first.index)
    return _nearly_equal(first.values[places >= 0], other.values[places[places >= 0]])


def _missing_rows(first: Observed, other: Observed, names: tuple[str, str]) -> str:
    """Name the rows that each lacks of the other's, if there are any."""
    lacking = [
        f"{name!r} lacks {counted(len(rows), 'row')} ({listing(rows)})"
        for name, observed, rival in ((names[0], first, other), (names[1], other, first))
        if len(rows := rival.index.difference(observed.index, sort=False))
    ]
    if lacking:
        return (
            f"{' and '.join(lacking)}. If values were missing there, fit every model to the same "
            "rows: frame.dropna(subset=[every column that any model uses])."
        )
    return ""
