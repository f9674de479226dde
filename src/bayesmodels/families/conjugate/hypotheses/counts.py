"""Reading a two-way table of counts: a crosstab with or without its margins, or columns of labels."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import as_frame
from bayesmodels.data.tables.labels import as_labels, noted_spellings
from bayesmodels.data.tables.missing import complete_rows
from bayesmodels.data.tables.numbers import as_counts, is_text
from bayesmodels.errors import DataError, listing

MOST_CELLS = 10_000
"""Each cell is a parameter with its own draws. A larger table is more likely to be a list of cases."""
MOST_CASES = 10**12
"""The Bayes factor is a difference of terms that grow with the cases, and beyond this loses its digits."""
_MARGIN = re.compile(r"(?i)\W*((grand|row|col(umn)?)[\W_]*)?(all|totals?|sum|margin|overall)\W*")
"""The labels that people and programs give to a row or column of totals."""
_COUNT = re.compile(r"(?i)n|counts?|freq(uency)?|size|len|cases")
"""The names that they give to a column of counts."""
UNNAMED_SIDES = ["row", "column"]
"""What the two levels of a Series of counts are called, if they have no names."""
FEWEST_CASES = 12
"""Two numeric columns with fewer rows than this are taken for a table of counts."""
CASE_REPEATS = 3
"""If each distinct row occurs this often on average, the rows look like cases and not counts."""
CHANCE_SUM_ODDS = 100
"""A row is the sum of the others by a chance of about 1 / prod(1 + its counts). Beyond these odds,
it looks like a total.
"""


@record()
class Counts:
    """A table of counts without its margins. `values` has shape (rows, columns)."""

    values: Array
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    notes: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    """What the rows and the columns are levels of, if the table names both."""


def read_counts(table: object) -> Counts:
    """Read and check a user's table, and leave out its margins."""
    frame, notes = _two_way(table)
    names = frame.index.name, frame.columns.name
    titles = tuple(map(str, names)) if all(names) and list(names) != UNNAMED_SIDES else ()
    frame = frame.dropna(how="all").dropna(how="all", axis="columns")
    limits.require_at_most(
        "The number of cells", frame.size, MOST_CELLS, "For cases, pass pandas.crosstab(a, b)."
    )
    _require_two_way(frame)
    frame = pd.DataFrame(
        np.column_stack([as_counts(column) for _, column in frame.items()]),
        list(map(_label, frame.index)),
        list(map(_label, frame.columns)),
    )
    if (gaps := frame.isna()).any(axis=None):
        raise DataError(
            f"The table has no count in the rows {listing(frame.index[gaps.any(axis=1)])} of the "
            f"columns {listing(frame.columns[gaps.any()])}. If those are zeros, use fillna(0)."
        )
    inner = _without_margin(_without_margin(frame, "row").T, "column").T
    if inner.size < frame.size:
        notes += ("The table's totals were left out.",)
    _require_two_way(inner)
    if empty := [*inner.index[~inner.any(axis=1)], *inner.columns[~inner.any()]]:
        notes += (f"There are no cases of {listing(empty)}, which still count as categories.",)
    return Counts(
        inner.to_numpy(copy=True), tuple(inner.index), tuple(inner.columns), notes, titles
    )


def _two_way(table: object) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Turn any accepted form into a frame of counts, labelled by its index and columns, with notes.

    Two columns of labels are cases, and are tabulated; a third column may count them. A first
    column of text labels the rows.
    """
    if isinstance(table, pd.Series) and table.index.nlevels == 2:  # as value_counts gives
        names = table.index.names
        are_usable = all(names) and len({*names, "count"}) == 3
        table = (
            table.rename_axis(names if are_usable else UNNAMED_SIDES).rename("count").reset_index()
        )
    elif isinstance(table, Mapping) and all(isinstance(row, Mapping) for row in table.values()):
        table = pd.DataFrame.from_dict(dict(table), orient="index")
    framed = as_frame(table, "table")
    frame = framed.frame
    if not framed.named:
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    columns = [column for _, column in frame.items()]
    holds_labels = [is_text(column) or pd.api.types.is_bool_dtype(column) for column in columns]
    numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    if len(columns) == 2 and any(holds_labels):
        if holds_labels[1] or columns[0].dropna().duplicated().any():
            return _tabulated(frame, None)
    if len(columns) == 3 and not holds_labels[2]:
        both_repeat = all(column.dropna().duplicated().any() for column in columns[:2])
        if holds_labels[1] or (both_repeat and numbered and _COUNT.fullmatch(str(columns[2].name))):
            return _tabulated(frame.iloc[:, :2], as_counts(columns[2]))
    if (
        holds_labels[0] or frame.columns[0] == "Unnamed: 0"
    ):  # a saved table, read without index_col=
        labels = columns[0].dropna()
        if len(repeated := labels[labels.duplicated()]):
            raise DataError(
                f"The label {repeated.iloc[0]!r} heads several rows. Pass a table with one row for "
                "each label, or only the two columns of labels and perhaps then their counts."
            )
        return frame.set_index(frame.columns[0]), ()
    if len(columns) == 2 and numbered and _has_many_repeats(frame):
        raise DataError(
            f"The table has {len(frame):,} rows of a few repeated values, so they look like cases "
            "and not counts. Pass pandas.crosstab(a, b); or, if they are counts, name the index."
        )
    if isinstance(table, pd.DataFrame) and table.columns.nlevels == 1:
        frame = frame.rename_axis(columns=table.columns.name)  # as pandas.crosstab gives it
    return frame, ()


def _has_many_repeats(frame: pd.DataFrame) -> bool:
    return len(frame) >= max(FEWEST_CASES, CASE_REPEATS * len(frame.drop_duplicates()))


def _tabulated(labels: pd.DataFrame, counts: Array | None) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Cross-tabulate two columns of labels. Each row is one case, or else `counts` cases."""
    counts = np.ones(len(labels)) if counts is None else counts
    if np.isnan(counts[labels.notna().all(axis=1)]).any():
        raise DataError("Some counts are missing. If they are zeros, use fillna(0).")
    a, b = (as_labels(column).array for _, column in labels.items())
    absent = pd.DataFrame(np.c_[a.isna(), b.isna()], labels.index, labels.columns)
    keep, note = complete_rows(absent)
    a, b = (
        pd.Categorical(column_labels[keep]).remove_unused_categories() for column_labels in (a, b)
    )
    shape = len(a.categories), len(b.categories)
    limits.require_at_most("The number of cells", shape[0] * shape[1], MOST_CELLS)
    cells = np.zeros(shape)
    np.add.at(cells, (a.codes, b.codes), counts[keep])
    merges = [merge for _, column in labels.items() for merge in noted_spellings(column)]
    sides = a.categories.rename(labels.columns[0]), b.categories.rename(labels.columns[1])
    return pd.DataFrame(cells, *sides), (
        *filter(None, [note]),
        *merges,
    )


def _without_margin(frame: pd.DataFrame, line: str) -> pd.DataFrame:
    """Drop a first or last row that is labelled as a total and is one. Refuse doubtful cases.

    `line` is "row" or, if the frame was transposed, "column". It is for messages.
    """
    values = frame.to_numpy()
    for place in (len(frame) - 1, 0):
        label, rest = frame.index[place], np.arange(len(frame)) != place
        adds_up = len(frame) > 2 and np.array_equal(values[place], values[rest].sum(axis=0))
        if adds_up and _MARGIN.fullmatch(label):
            return frame[rest]
        # In a table of a few cases a row can be the sum of the others by chance.
        if adds_up and place and np.prod(1.0 + values[place]) > CHANCE_SUM_ODDS:
            raise DataError(
                f"The last {line} ({label!r}) is the sum of the others, so it looks like a total. "
                f"If it is one, leave it out or label it 'Total'; if not, move it up a {line}."
            )
        if "total" in label.lower() and _MARGIN.fullmatch(label):
            raise DataError(
                f"The {line} {label!r} is not the sum of two or more others. Correct it, leave it "
                "out or, if it is a category, rename it."
            )
    return frame


def _label(label: object) -> str:
    """Return a label as text, with the levels of a MultiIndex joined by spaces."""
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def _require_two_way(frame: pd.DataFrame) -> None:
    if min(frame.shape) < 2:
        raise DataError(
            "The table needs at least two rows and two columns of counts, and has "
            f"{frame.shape[0]} and {frame.shape[1]}."
        )
