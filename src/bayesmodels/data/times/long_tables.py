"""Splitting a table of many series into one for each. A long table has a row for each series and time."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import as_frame, select, with_columns
from bayesmodels.data.tables.labels import as_labels
from bayesmodels.data.tables.numbers import is_text
from bayesmodels.data.times.time_columns import (
    dated_observations,
    holds_times,
    key_levels,
    names_time,
    refuse_saved_row_numbers,
)
from bayesmodels.errors import DataError, counted, listing

STATSFORECAST = {"time": "ds", "value": "y", "series": "unique_id"}
"""The names of the columns in a common layout, which then needs no keywords."""

type Separated = dict[Hashable, tuple[Any, Any]]
"""Each series, unchecked, with its regressors."""


@record()
class LongTable:
    """The names of the columns that give each row's time and series, and of its own regressors."""

    time: tuple[str, ...]
    series: tuple[str, ...]
    regressors: tuple[str, ...] = ()

    def split(self, table: Any, columns: tuple[str, ...]) -> dict[Hashable, pd.DataFrame]:
        """Return these columns of each series, indexed by their times."""
        keys = [*self.series, *self.time]
        frame = select(_flat(table), [*keys, *columns], "The table").dropna(how="all")
        if (is_blank := frame[keys].isna().any(axis=1)).any():
            raise DataError(
                f"{listing(keys)} must be given in every row, and {counted(int(is_blank.sum()), 'row')} "
                f"({listing(frame.index[is_blank], 3)}) lack one. Fill them in, or leave them out."
            )
        if not self.series:
            return {(): frame.set_index(list(self.time))[list(columns)]}
        spelt_alike = {
            name: as_labels(frame[name], stated=True)
            for name in self.series
            if is_text(frame[name])
        }
        frame = with_columns(frame, spelt_alike)
        by = list(self.series) if self.series[1:] else self.series[0]
        indexed = frame.set_index(list(self.time), drop=False)
        return {
            key: rows[list(columns)] for key, rows in indexed.groupby(by, sort=False, observed=True)
        }


def separate_series(
    y: Any, regressors: Any, time: Any, value: str | None, series: Any
) -> tuple[Separated, LongTable | None]:
    """Split a wide or a long table into its series. For a long one, also say how it was read."""
    if (time, value, series) == (None, None, None):
        frame = as_frame(y, "y").frame
        if {*STATSFORECAST.values()} <= {*frame.columns}:
            time, value, series = STATSFORECAST.values()
        elif frame.shape[1] == 1 and (levels := _varying_levels(frame.index)):
            parts = frame.iloc[:, 0].groupby(level=levels if levels[1:] else levels[0], sort=False)
            return {key: (part.droplevel(levels), regressors) for key, part in parts}, None
        else:
            return _by_column(y, regressors), None
    frame, own = _flat(y), _names(regressors)
    others = [name for name in frame.columns if name not in (*_names(series), *own, value)]
    dated = [name for name in others if holds_times(frame[name]) or names_time(name)]
    layout = LongTable(_names(time) or (_only(dated, "time"),), _names(series), own)
    value = value or _only([name for name in others if name not in layout.time], "value")
    separated: Separated = {
        key: (rows[value], rows[list(own)] if own else regressors)
        for key, rows in layout.split(frame, (value, *own)).items()
    }
    return separated, layout


def _by_column(y: Any, regressors: Any) -> Separated:
    """Split a wide table by column label. One series is passed on as it came."""
    framed = as_frame(data := dated_observations(y), "y")
    refuse_saved_row_numbers(framed.frame)
    if framed.frame.shape[1] == 1:
        return {(): (y, regressors)}
    labels = data.columns if isinstance(data, pd.DataFrame) else framed.frame.columns
    columns = (column for _, column in framed.frame.items())
    return {label: (column, regressors) for label, column in zip(labels, columns, strict=True)}


def _varying_levels(index: pd.Index) -> list[int]:
    """Return the levels of an index that tell several series apart."""
    return [level for level in key_levels(index) if index.get_level_values(level).nunique() > 1]


def _flat(table: Any) -> pd.DataFrame:
    """Return the table with any named levels of its index among the columns."""
    frame = as_frame(table, "the table").frame
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _names(given: Any) -> tuple[str, ...]:
    """Return the column names that an option holds. Data hold none."""
    given = [given] if isinstance(given, str) else given
    are_names = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return tuple(given) if are_names else ()


def _only(candidates: list[str], option: str) -> str:
    if len(candidates) != 1:
        choices = f" It could be {listing(candidates)}." if candidates else ""
        raise DataError(f"Name the column that holds each row's {option}, with {option}=.{choices}")
    return candidates[0]
