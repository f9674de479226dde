"""Conversion of any container of data to a pandas DataFrame with text column names."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.data.tables.lazy import collected, collected_together
from bayesmodels.errors import DataError, listing, suggest

TITLE_ROWS = 20
"""How far down a table to look for a header that a title pushed among the rows."""


@dataclass(frozen=True, eq=False)
class Framed:
    """A DataFrame, with a record of which of its labels came from the user.

    The frame may share memory with the caller's data, so it must not be changed.
    """

    frame: pd.DataFrame
    named: bool
    """Whether the user gave the columns names."""
    indexed: bool
    """Whether the user's container had row labels, by which rows can be paired."""
    numbered: bool = False
    """Whether its columns had the labels 0, 1, ..., which pandas gives to those without names."""

    @property
    def labelled(self) -> pd.DataFrame:
        """The frame under the user's own column labels, even if those were only 0, 1, ..."""
        if not self.numbered:
            return self.frame
        return self.frame.set_axis(list(map(str, range(self.frame.shape[1]))), axis="columns")


def as_frame(data: Any, what: str) -> Framed:
    """Convert lists, NumPy, pandas, polars, Arrow, xarray or a mapping of columns to a table.

    Empty tables, and files that were evidently misread, are refused. `what` is the argument's name,
    which is used in messages and to name unnamed columns.
    """
    if data is None or isinstance(data, str | bytes | PathLike | set | frozenset):
        raise DataError(
            f"{what} must be data (a list, an array or a data frame), not {data!r:.60}. "
            "To use a file, read it first, for example with pandas.read_csv."
        )
    framed = convert(data, what)
    frame = framed.frame
    if frame.shape[0] == 0 or frame.shape[1] == 0:
        raise DataError(f"{what} is empty: it has no {'rows' if len(frame) == 0 else 'columns'}.")
    if framed.named:
        names = [_column_name(name) for name in frame.columns]
        _refuse_wrong_separator(frame, names, what)
        _refuse_title(frame, names, what)
    return named_columns(framed, what)


def named_columns(framed: Framed, what: str) -> Framed:
    """Give each column a text name, and refuse names that are repeated."""
    frame = framed.frame
    if framed.named:
        names = [_column_name(name) for name in frame.columns]
    else:
        names = [what] if frame.shape[1] == 1 else [f"{what}{i}" for i in range(frame.shape[1])]
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].tolist():
        raise DataError(f"{what} has several columns named {listing(repeated)}. Rename them.")
    return replace(framed, frame=frame.set_axis(names, axis="columns"))


def as_row(data: Any, names: Sequence[str]) -> Any:
    """Turn a Series whose index holds `names`, such as `frame.iloc[0]`, into a one-row table.

    Any other data are returned unchanged.
    """
    if not isinstance(data, pd.Series) or len(data) > limits.COLUMNS or not names:
        return data
    labels = list(map(_column_name, data.index))
    # If the model has one column, a Series is more likely that column than a row.
    is_column = len(names) == 1 and (data.index.dtype.kind in "iu" or str(data.name) in names)
    if is_column or not set(names) <= set(labels):
        return data
    return data.set_axis(labels).to_frame().T.infer_objects()


def as_column(data: Any, what: str) -> Framed:
    """Convert data as `as_frame` does, and refuse them unless they are a single column."""
    framed = as_frame(data, what)
    if framed.frame.shape[1] != 1:
        raise DataError(
            f"{what} must be one column, but it has {framed.frame.shape[1]}: "
            f"{listing(framed.frame.columns)}. Pass only the one that you mean."
        )
    return framed


def aligned(**tables: Framed) -> list[pd.DataFrame]:
    """Put tables that describe the same rows on one index: that of the first which has labels.

    Tables of different lengths, or with different row labels, are refused.
    """
    leader = next((name for name, table in tables.items() if table.indexed), next(iter(tables)))
    index = tables[leader].frame.index
    frames = []
    for name, table in tables.items():
        frame = table.frame
        if len(frame) != len(index):
            raise DataError(
                f"{leader} has {len(index):,} rows but {name} has {len(frame):,}: "
                "their lengths must match."
            )
        if table.indexed and not frame.index.equals(index):
            # Reordered labels may mean "match by label" or, after a sort, "match by position".
            raise DataError(
                f"{leader} and {name} have different indexes, so their rows cannot be paired "
                f"safely. Pair by label with {name}.reindex({leader}.index), or by position with "
                f"{name}.to_numpy()."
            )
        frames.append(frame.set_axis(index))
    return frames


def select(frame: pd.DataFrame, names: list[str], what: str) -> pd.DataFrame:
    """Return the named columns in that order, suggesting the nearest name for one that is absent."""
    for name in names:
        if name not in frame.columns:
            raise DataError(f"{what} has no column {name!r}. {suggest(name, frame.columns)}")
    return frame[names]


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return the frame with these columns set. `DataFrame.assign` fails on a column called "self"."""
    changed = frame.copy(deep=False)
    for name, column in columns.items():
        changed[name] = column
    return changed


def _column_name(name: Any) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return " ".join(map(str, parts)).strip()  # headers often carry a space after the comma


def _refuse_wrong_separator(frame: pd.DataFrame, names: list[str], what: str) -> None:
    """Refuse a file that was split at commas although it has another delimiter.

    With decimal commas, such a file leaves one column of the decimals, which would pass for data.
    """
    if names[0] == "sep=":
        raise DataError(f"The header of {what} is a spreadsheet's sep= line. Read with skiprows=1.")
    if len(names) > 1:
        return
    for delimiter in (mark for mark in ";\t|" if mark in names[0]):
        first_row = [*np.ravel(frame.index[:1].tolist()), frame.iloc[0, 0]]
        if any(delimiter in str(cell) for cell in first_row):
            raise DataError(
                f"The only column of {what} is {names[0]!r}: the file was read with the wrong sep. "
                f"Give read_csv sep={delimiter!r}, and decimal=',' if its numbers have commas."
            )


def _refuse_title(frame: pd.DataFrame, names: list[str], what: str) -> None:
    """Refuse a table whose header is among its rows, as when a title was read in its place."""
    unnamed = [name for name in names[1:] if name.startswith("Unnamed: ")]
    # A title with no delimiters after it makes an index of all the columns but the last.
    is_in_index = len(names) == 1 and frame.index.dtype.kind == "O" and not any(frame.index.names)
    if not (is_in_index or (unnamed and 2 * len(unnamed) >= len(names) - 1)):
        return
    top = frame.head(TITLE_ROWS).set_axis(range(len(names)), axis="columns")
    if is_in_index:
        top = pd.concat([top.index.to_frame(index=False), top.reset_index(drop=True)], axis=1)
    cells = top.dropna(axis="columns", how="all").astype(object)
    is_number = cells.map(lambda cell: bool(re.match(r"[-+\s]*\.?\d", str(cell)))).to_numpy()
    is_word = cells.map(lambda cell: isinstance(cell, str)).to_numpy() & ~is_number
    # The header is the first row of words, if a column of numbers starts just below it and no
    # row above it is all numbers.
    header = int(np.argmax(is_word.all(axis=1))) if cells.size else 0
    if (
        cells.shape[1] > 1
        and is_word[header].all()
        and is_number[header + 1 : header + 4].all(axis=0).any()
    ):
        if not is_number[:header].all(axis=1).any() and header + 1 < len(cells):
            raise DataError(
                f"The columns of {what} are called {listing(names, 3)}, and its header "
                f"({listing(cells.iloc[header], 3)}) is among the rows: a title row was read as the "
                "header. Read the file again with skiprows= the number of lines above the header."
            )


def convert(data: Any, what: str) -> Framed:
    """Convert any container to a table, leaving its column labels and its contents unchecked."""
    if isinstance(data, Framed):
        return data
    data = collected(data, what)
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(data, xarray.Dataset | xarray.DataArray):
        return _from_xarray(data, what)
    if isinstance(data, pd.DataFrame):
        numbered = data.columns.equals(pd.RangeIndex(data.shape[1]))
        return Framed(data, named=not numbered, indexed=True, numbered=numbered)
    if isinstance(data, pd.Series):
        return Framed(data.to_frame(), named=data.name is not None, indexed=True)
    if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        has_name = getattr(data, "name", None) is not None
        return Framed(pd.Series(data).to_frame(), named=has_name, indexed=False)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    native = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(native, nw.Series):
        return Framed(_from_narwhals(native.to_frame()), named=bool(native.name), indexed=False)
    if isinstance(native, nw.DataFrame):
        return Framed(_from_narwhals(native), named=True, indexed=False)
    return _from_array(data, what)


def _from_narwhals(table: nw.DataFrame[Any]) -> pd.DataFrame:
    """Convert a polars or Arrow table to pandas.

    Their categoricals list labels in order of first appearance, which is arbitrary, so
    those are sorted.
    """
    frame = table.to_pandas()
    for name, dtype in table.schema.items():
        if dtype == nw.Categorical and not frame[name].cat.ordered:
            used = frame[name].cat.remove_unused_categories()
            frame[name] = used.cat.reorder_categories(in_label_order(used.cat.categories))
    return frame


def in_label_order(labels: Iterable[Any]) -> list[Any]:
    """Sort labels: numbers first, and then text without regard to case."""
    return sorted(labels, key=lambda label: (isinstance(label, str), _caseless(label), label))


def _caseless(label: Any) -> Any:
    return label.strip().casefold() if isinstance(label, str) else label


def _from_mapping(data: Mapping[Any, Any]) -> Framed:
    """Convert a mapping of columns. As in pandas, a single value holds for every row."""
    data = collected_together(**{str(name): column for name, column in data.items()})
    vectors = {
        name: as_column(value, name) for name, value in data.items() if not np.isscalar(value)
    }
    rows = max((len(vector.frame) for vector in vectors.values()), default=1)
    columns = {
        name: vectors.get(name) or as_column([value] * rows, name) for name, value in data.items()
    }
    tables = aligned(**columns) if columns else []
    frame = pd.DataFrame(
        {name: table.iloc[:, 0] for name, table in zip(columns, tables, strict=True)}
    )
    return Framed(frame, named=True, indexed=any(column.indexed for column in columns.values()))


def _from_xarray(data: Any, what: str) -> Framed:
    if hasattr(data, "data_vars"):
        return Framed(
            data.to_dataframe()[list(data.data_vars)], named=True, indexed=bool(data.indexes)
        )
    if data.ndim not in (1, 2):
        return _from_array(data.to_numpy(), what)
    converted = convert(data.to_pandas(), what)
    return replace(converted, indexed=data.dims[0] in data.indexes)


def _from_array(data: Any, what: str) -> Framed:
    """Convert a dense or sparse array, an iterator, or a list of rows or of records."""
    if hasattr(data, "toarray"):
        limits.require_memory(f"{what}, with its zeros filled in,", prod(data.shape), copies=3)
        data = data.toarray()
    if hasattr(data, "__next__") or hasattr(data, "mapping"):  # generators and dict views
        data = list(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return Framed(pd.DataFrame(list(data)), named=True, indexed=False)
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise DataError(f"The rows of {what} have different lengths.") from None
    if array.dtype.names:
        return Framed(pd.DataFrame(array), named=True, indexed=False)
    if array.ndim > 2:
        raise DataError(f"{what} has shape {array.shape}; it must be rows, or rows by columns.")
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # or the numbers beside any text would become text
    table = array.reshape(-1, 1) if array.ndim < 2 else array
    return Framed(pd.DataFrame(table, copy=False).infer_objects(), named=False, indexed=False)
