"""Whether two fits scored the same observations, and how their rows pair up."""

import hashlib

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import Fingerprint, digest
from bayesmodels.core.unheld import Unheld
from bayesmodels.errors import ComparisonError, counted, listing
from bayesmodels.problem import Observed

REORDERED = (
    "They have the same values in another order, and their indexes do not pair the rows. "
    "Keep the index when you sort or shuffle."
)


def pair_rows(first: Observed, other: Observed, names: tuple[str, str]) -> Array | None:
    """For each row of `first`, the same row of `other`; None if cut differently, or streamed.

    Raises `ComparisonError` if the observations are not the same.
    """
    both = f"{names[0]!r} and {names[1]!r}"
    masses = [np.inf if each.discrete else each.discrete_cells for each in (first, other)]
    if masses[0] != masses[1]:
        mass, density = names if masses[0] > masses[1] else names[::-1]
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
        if np.all(by_label >= 0) and _equal(first.values, values[by_label]):
            rows = by_label
    if len(first) == len(other) and _equal(first.values, values[rows]):
        if _equal_by_chance(first, other.index[rows]):
            raise ComparisonError(
                f"{both} were fitted to different rows. {_lacking(first, other, names)}"
            )
        _require_same_trials(first, other, rows, both)
        _require_densities(first, other, rows, names)
        return rows
    if values.shape != first.values.shape and _equal(_cells(first.values), _cells(values)):
        _require_densities(first, other, None, names)
        return None
    raise ComparisonError(
        f"{both} were fitted to different observations. {_why(first, other, names)}"
    )


def fingerprint(observed: Observed) -> str:
    """A short digest of the observed values."""
    if not observed.held:
        return f"{digest(_fingerprint(observed, observed.values).sums[0][2]):014x}"
    cells = np.where(np.isnan(observed.values), np.inf, observed.values + 0.0)
    content = repr(cells.shape).encode() + cells.astype("<f8").tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


def _fingerprint(observed: Observed, values: Array) -> Fingerprint:
    if isinstance(values, Unheld):
        return values.fingerprint
    return Fingerprint.of(values, observed.index, observed.columns)


def _require_same_fingerprints(first: Observed, other: Observed, both: str) -> None:
    """For rows that were streamed, which are known only to be equal or not.

    Their scores are totals, and a join gives its rows in a new order each time. So columns of the
    same names need only hold the same values, in any order.
    """
    by_name = set(first.columns) == set(other.columns)

    def matches(mine: Array, theirs: Array) -> tuple[bool, bool]:
        paired, same_heap = _fingerprint(first, mine).matches(_fingerprint(other, theirs), by_name)
        return paired or (same_heap and by_name), same_heap

    paired, same_heap = matches(first.values, other.values)
    if not paired:
        if len(first.columns) != len(other.columns):
            why = _why(first, other, ("", ""))
        elif len(first) != len(other):
            why = (
                f"One has {counted(len(first), 'row')}, and the other {len(other):,}. If values "
                "were missing, first drop the rows that lack any column that any model uses."
            )
        else:
            why = REORDERED if same_heap else "They have equally many rows, but other values."
        raise ComparisonError(f"{both} were fitted to different observations. {why}")
    if first.trials is not None and other.trials is not None:
        if not matches(first.trials, other.trials)[0]:
            raise ComparisonError(f"{both} have the same counts, but out of different trials.")
    if any(not _has_density(each) for each in (first, other)):
        if not matches(first.as_modelled, other.as_modelled)[0]:
            raise ComparisonError(
                f"One of {both} has no finite density in some rows, where its transform has no "
                "finite slope, so it cannot be compared with a model of another transform."
            )


def _has_density(observed: Observed) -> bool:
    if isinstance(terms := observed.log_jacobian, Unheld):
        return terms.count() == len(terms)
    return terms is None or bool(np.isfinite(terms).all())


def _cells(values: Array) -> Array:
    return values[~np.isnan(values)][:, None]


def _equal(a: Array, b: Array) -> bool:
    """Equal but for rounding, such as a trip through float32 or a text file."""
    if a.shape != b.shape or not np.array_equal(np.isnan(a), np.isnan(b)):
        return False
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    allowed = (
        np.minimum(2e-7 * np.abs(a), 1e-4 * a.std(axis=0) + 1e-14 * np.abs(a)) if len(a) else 0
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
    mine, theirs = np.split(pd.factorize(both, use_na_sentinel=False)[0], 2)
    values = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(first.values), index=False))[0]
    agreeing = np.intersect1d(mine * len(values) + values, theirs * len(values) + values)
    shared = np.intersect1d(mine, theirs)
    if not 0 < len(shared) == len(np.unique(agreeing // len(values))):
        return False
    # A value that occurs only once shows its row to be the same, under a new label.
    own = ~np.isin(mine, shared) | ~np.isin(theirs, shared)
    return bool(own.any() and np.all(np.bincount(values)[values[own]] > 1))


def _require_densities(
    first: Observed, other: Observed, rows: Array | None, names: tuple[str, str]
) -> None:
    """Where a transform has no finite slope the Jacobian is left out, which only its like can match."""
    for name, each in zip(names, (first, other), strict=True):
        if each.log_jacobian is None or np.isfinite(each.log_jacobian).all():
            continue
        if rows is None or not _equal(first.as_modelled, other.as_modelled[rows]):
            labels = each.index[~np.isfinite(each.log_jacobian)]
            raise ComparisonError(
                f"{name!r} has no finite density in {counted(len(labels), 'row')} "
                f"({listing(labels)}), where its transform has no finite slope, so it cannot be "
                "compared with a model of another transform. For counts use glm; or shift the response."
            )


def _require_same_trials(first: Observed, other: Observed, rows: Array, both: str) -> None:
    if first.trials is not None and other.trials is not None:
        if not np.array_equal(first.trials, other.trials[rows]):
            raise ComparisonError(f"{both} have the same counts, but out of different trials.")


def _why(first: Observed, other: Observed, names: tuple[str, str]) -> str:
    if len(first.columns) != len(other.columns):
        return f"One models {listing(first.columns)}, and the other {listing(other.columns)}."
    if _equal(np.sort(first.values, axis=0), np.sort(other.values, axis=0)):
        return REORDERED
    if len(first) != len(other) and first.discrete and (counts := _tallied(first, other, names)):
        return counts
    if _agree_where_shared(first, other) and (lacking := _lacking(first, other, names)):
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


def _tallied(first: Observed, other: Observed, names: tuple[str, str]) -> str:
    """If one has single outcomes, and the other fewer rows that count them."""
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
    return _equal(first.values[places >= 0], other.values[places[places >= 0]])


def _lacking(first: Observed, other: Observed, names: tuple[str, str]) -> str:
    lacking = [
        f"{name!r} lacks {counted(len(rows), 'row')} ({listing(rows)})"
        for name, own, rival in ((names[0], first, other), (names[1], other, first))
        if len(rows := rival.index.difference(own.index, sort=False))
    ]
    if lacking:
        return (
            f"{' and '.join(lacking)}. If values were missing there, fit every model to the same "
            "rows: frame.dropna(subset=[every column that any model uses])."
        )
    return ""
