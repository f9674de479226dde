"""The data of a hidden Markov model: one series, or several sequences one after another."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import as_frame
from bayesmodels.data.tables.labels import (
    as_codes,
    as_labels,
    holds_labels,
    noted_merges,
    with_levels,
)
from bayesmodels.data.tables.table import COUNTING_ROWS, Table, joined_index, read_table
from bayesmodels.data.times.series import Series, read_series
from bayesmodels.data.times.time_columns import LongTableError, dated_observations, names_time
from bayesmodels.errors import DataError, counted, listing

MOST_COLUMNS = 20
"""Each state has a covariance matrix, and beyond this few series could show its entries."""
MOST_LEVELS = 50
"""Each state has a probability for every level. With more, the labels are likelier names or free text."""
LEAST_MEAN_RUN = 3
"""Whole numbers that never recur, in runs this long on average, are names and not a trend."""


@record()
class Sequences:
    """The rows of all the sequences, with NaN in the gaps. Labels are held as codes of `levels`."""

    series: Series
    firsts: tuple[int, ...] = (0,)
    """The position at which each sequence starts."""
    levels: tuple[object, ...] = ()

    @property
    def table(self) -> Table:
        return self.series.table

    @property
    def is_first(self) -> Array:
        return np.isin(np.arange(len(self.series)), self.firsts)

    def subset(self, rows: Array) -> "Sequences":
        """Leave gaps at all but these of the times that have data."""
        return replace(self, series=self.series.subset(rows))

    def head(self, count: int) -> "Sequences":
        """Return the first so many times."""
        series = replace(
            self.series, table=self.table.take(np.arange(min(count, len(self.series))))
        )
        return replace(self, series=series, firsts=tuple(t for t in self.firsts if t < count))

    def followed_by(self, later: "Sequences") -> "Sequences":
        return replace(later, series=self.series.followed_by(later.series))

    def later(self, y: Any, lengths: Iterable[int] | None) -> "Sequences":
        """Read rows that continue the last sequence or, given `lengths`, are new sequences.

        They come after gaps at all the fitted times.
        """
        y = dated_observations(y) if lengths is None else y
        if self.levels:
            frame = as_frame(y, "the new data").frame
            name = self.table.columns[0] if frame.shape[1] > 1 else frame.columns[0]
            if name not in frame:
                raise DataError(f"The new data lack the column {name!r}.")
            y = as_codes(with_levels(frame[name].rename(self.table.columns[0]), self.levels))
        if lengths is None:
            return replace(self, series=self.series.later(y))
        new, gaps = self.table.matching(y), self.series.subset(np.arange(0)).table
        index = joined_index(gaps.index, new.index)
        table = replace(gaps, values=np.vstack([gaps.values, new.values]), index=index)
        firsts = (len(self.series) + t for t in _firsts(lengths, len(new.values)))
        return Sequences(
            Series(table, None, None, self.series.notes), (*self.firsts, *firsts), self.levels
        )


def read_sequences(y: Any, lengths: Iterable[int] | None, as_categories: bool) -> Sequences:
    """Check and copy the data. One series is put in the order of its dates; several are taken as given."""
    try:
        sequences = _read(y, lengths, as_categories)
    except LongTableError as error:
        raise DataError(
            f"{error.cause} For several sequences, sort the rows by sequence and then by time, pass "
            "only the measurements, and give the number of rows in each sequence as lengths=."
        ) from None
    _refuse_bookkeeping_columns(sequences)
    return sequences


def _read(y: Any, lengths: Iterable[int] | None, as_categories: bool) -> Sequences:
    y = dated_observations(y) if lengths is None else y
    frame, levels, notes = as_frame(y, "y").frame, tuple[object, ...](), tuple[str, ...]()
    limits.require_at_most(
        "The number of columns", frame.shape[1], MOST_COLUMNS, "pca can reduce them."
    )
    labelled = [name for name, column in frame.items() if holds_labels(column)]
    if (labelled or as_categories) and frame.shape[1] > 1:
        raise DataError(
            f"A series of labels must be the only column, but y has {listing(frame.columns)}. If "
            f"{listing(labelled or frame.columns[:1], 1)} names the sequences, leave it out and "
            "give lengths=."
        )
    if labelled or as_categories:
        labels = as_labels(frame.iloc[:, 0], stated=as_categories, keep_unused=True)
        y, levels, notes = (
            as_codes(labels),
            tuple(labels.cat.categories),
            noted_merges(frame.iloc[:, 0], labels),
        )
        if not 2 <= len(levels) <= MOST_LEVELS:
            raise DataError(
                f"Column {labels.name!r} has {counted(len(levels), 'label')} ({listing(levels, 3)}), and "
                f"hmm needs from 2 to {MOST_LEVELS}."
            )
    series = read_series(y) if lengths is None else Series(read_table(y, "y"), None)
    firsts = (0,) if lengths is None else _firsts(lengths, len(series))
    return Sequences(replace(series, notes=(*notes, *series.notes)), firsts, levels)


def _refuse_bookkeeping_columns(sequences: Sequences) -> None:
    """Refuse a column that numbers the sequences or counts their time, lest states be fitted to it."""
    table = sequences.table
    if len(table.columns) == 1 or not table.named:
        return
    sequence = np.cumsum(sequences.is_first)
    for name, column in zip(table.columns, table.values.T, strict=True):
        is_present = ~np.isnan(column)
        cells = column[is_present]
        changes = np.diff(cells)[np.diff(sequence[is_present]) == 0]
        if len(changes) < COUNTING_ROWS:
            continue
        if np.all(changes > 0) and (names_time(name) or np.allclose(changes, changes[0], atol=0)):
            role, cure = "count the time", "Leave it out, or make it the index."
        elif _numbers_sequences(cells):
            role, cure = "number the sequences", "Leave it out, and give their lengths=."
        else:
            continue
        raise DataError(
            f"Column {name!r} seems to {role}, and states would be fitted to it. {cure} If it is a "
            "measurement, pass frame.to_numpy()."
        )


def _numbers_sequences(cells: Array) -> bool:
    """Return whether these are whole numbers in long runs, of which none comes back."""
    counts = np.unique(cells, return_counts=True)[1]
    runs = 1 + np.count_nonzero(np.diff(cells))
    are_long = np.sum(counts > 1) > 1 and counts.mean() >= LEAST_MEAN_RUN
    return bool(runs == len(counts) and are_long and not np.any(cells % 1))


def _firsts(lengths: Iterable[int], rows: int) -> tuple[int, ...]:
    if isinstance(lengths, str) or not np.iterable(lengths):
        raise DataError(f"lengths must list the number of rows in each sequence, not {lengths!r}.")
    if isinstance(lengths, pd.Series | dict):
        # A groupby sorts its labels, which need not be the order of the rows.
        raise DataError(
            "lengths has labels, but y has none to match them to. Give a plain list in the order of "
            "the rows, such as frame.groupby('id', sort=False).size().tolist()."
        )
    sizes = [limits.whole_number("Each of lengths", size, 1, max(rows, 1)) for size in lengths]
    if sum(sizes) != rows:
        raise DataError(f"lengths add up to {sum(sizes):,}, but y has {counted(rows, 'row')}.")
    return tuple(np.cumsum([0, *sizes[:-1]]).tolist())
