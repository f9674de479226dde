"""Conversion of columns to floats, with messages that say why a column is not numbers."""

import numbers
import re
from decimal import Decimal

import numpy as np
import pandas as pd
from pandas.api import types

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, counted, listing

_WRITTEN_NUMBER = re.compile(
    r"[<>~≈(']?\s*[-+−–]?\s*[$€£¥]?\s*[-+−]?(\d[\d.,'’_\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[-%$€£¥)*]?"
)
_NUMBER_WITH_UNIT = re.compile(
    r"[-+−]?\d[\d.,]*\s?(°|°?[^\W\d_]{1,8}(/[^\W\d_]{1,4})?[23.]?)"
    r"|(USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|[A-Z]{1,2}\$|₹)\s?-?\d[\d.,]*"
)
_WRITTEN_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|\d{4}-\d\d|\d\d?:\d\d(:\d\d)?"
)
_BAND = re.compile(r"[$€£¥]?(\d+(?:\.\d+)?)\s*(?:-|–|to)\s*[$€£¥]?(\d+(?:\.\d+)?)\s*\S{0,6}")
_OPEN_BAND = re.compile(r"[<>≤≥]=?\s*[$€£¥]?\d[\d.,]*\s*\S{0,6}|\d[\d.,]*\s*(\+|or \w+)")
_WORDS_FOR_ZERO = {"none", "never", "zero"}
MOST_CAPPED_COUNTS = 12
"""More distinct values than this, such as ages up to "90+", are a measurement and not classes."""
MOST_LABELS_WITH_UNITS = 12
"""A few values such as "5mg" are plausibly the labels of doses. Dozens are a measurement."""
LARGEST_VALUE = 1e100
"""Squares of values up to this size, and their sums, stay far below the largest float, 1.8e308."""
_BOUND_CURE = (
    "That is a bound and not a value: put a number in its place with column.replace, and then "
    "convert the column with pandas.to_numeric."
)
_READ_CURE = (
    "Convert it to numbers: pandas.read_csv takes thousands=, decimal= and na_values=, and "
    "pandas.to_numeric(column, errors='coerce') turns what is left into missing values."
)


def is_text(column: pd.Series) -> bool:
    """Return whether a column holds labels or text, rather than numbers or dates."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column) or types.is_bool_dtype(column):
        return False
    return any(isinstance(value, str | bytes) for value in _distinct(column))


def as_numbers(column: pd.Series) -> Array:
    """Copy a column to float64, with NaN for what is missing. Text, dates and infinities are refused."""
    name = column.name
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if is_text(column):
        refuse_disguised(column)
        example = next(value for value in _distinct(column) if isinstance(value, str | bytes))
        raise DataError(
            f"Column {name!r} holds text, such as {example!r}, and numbers are needed. "
            "Leave it out, for example with frame.select_dtypes('number'), or code it as numbers."
        )
    if types.is_complex_dtype(column):
        raise DataError(f"Column {name!r} holds complex numbers. Pass its real part or its size.")
    if not (types.is_numeric_dtype(column) or types.is_bool_dtype(column)):
        for value in _distinct(column):
            if not isinstance(value, numbers.Real | Decimal | np.bool_):
                kind = "dates or times" if _is_time(value) else f"{type(value).__name__} values"
                raise DataError(
                    f"Column {name!r} holds {kind}, such as {value}, and numbers are needed. Leave "
                    "it out, or convert it: for dates, (column - column.min()).dt.days, and for "
                    "durations, column / pandas.Timedelta(days=1)."
                )
        column = column.astype(object).where(column.notna(), np.nan)
    values = column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    refuse_infinite(values, str(name), column.index)
    return values


def as_matrix(frame: pd.DataFrame) -> Array:
    """Copy a table to a C-ordered float64 array, checking each column as `as_numbers` does."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes):
        values = np.array(frame.to_numpy(dtype=np.float64), order="C")
        if _within_range(values):
            return values
    return np.column_stack([as_numbers(column) for _, column in frame.items()])


def as_counts(column: pd.Series) -> Array:
    """Copy a column as `as_numbers` does, and refuse it unless it holds whole numbers from zero up."""
    values = as_numbers(column)
    wrong = ~np.isnan(values) & ((values < 0) | (values % 1 != 0))
    if wrong.any():
        raise DataError(
            f"Column {column.name!r} must hold counts (0, 1, 2, ...), but has "
            f"{values[wrong][0]:g} in row {column.index[wrong][0]}."
        )
    return values


def refuse_infinite(values: Array, name: str, index: pd.Index) -> None:
    """Refuse infinite values, and finite ones whose squares would overflow."""
    if _within_range(values):
        return
    wrong = np.abs(values) > LARGEST_VALUE
    kind = "infinite" if np.isinf(values).any() else "beyond 1e100"
    raise DataError(
        f"Column {name!r} is {kind} in {counted(int(wrong.sum()), 'row')} "
        f"({listing(index[wrong])}). Correct those values, or set them to NaN if they are missing."
    )


def refuse_disguised(column: pd.Series) -> None:
    """Refuse text that is really numbers or dates, before it can become categories."""
    values = [str(value).strip() for value in _distinct(column)]
    counts = column.dropna().astype(str).str.strip().value_counts()
    dates = [value for value in values if _WRITTEN_DATE.fullmatch(value)]
    if 2 * len(dates) > len(values):
        raise DataError(
            f"Column {column.name!r} holds dates or times as text, such as {dates[0]!r}. Leave it "
            "out, or convert it with pandas.to_datetime and then to a number, such as days."
        )
    if _are_bands(values) or _are_capped_counts(values):
        return
    numeric = {value for value in values if _WRITTEN_NUMBER.fullmatch(value)}
    if len(values) > MOST_LABELS_WITH_UNITS:
        numeric |= {value for value in values if _NUMBER_WITH_UNIT.fullmatch(value)}
    in_most_rows = bool(numeric) and 2 * counts[counts.index.isin(numeric)].sum() >= counts.sum()
    in_most_values = 2 * len(numeric) > len(values)
    if in_most_rows or in_most_values:
        unreadable = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").isna()
        # A bound is named first, since the usual cure would silently turn it into a gap.
        example = next(filter(_OPEN_BAND.fullmatch, values), values[int(np.argmax(unreadable))])
        cure = _BOUND_CURE if _OPEN_BAND.fullmatch(example) else _READ_CURE
        raise DataError(
            f"Column {column.name!r} holds numbers as text, with values such as {example!r}. "
            f"{cure} If they are labels, use column.astype('category')."
        )


def _are_bands(values: list[str]) -> bool:
    """Return whether the values are bands, such as "<25", "25-29" and "30+".

    The closed ranges show that the open ends are classes too, and not limits of detection.
    """
    closed = [band for value in values if (band := _BAND.fullmatch(value))]
    ranges = sum(float(band[1]) < float(band[2]) for band in closed)
    open_ends = sum(bool(_OPEN_BAND.fullmatch(value)) for value in values)
    return 0 < ranges == len(closed) and 2 * (ranges + open_ends) > len(values)


def _are_capped_counts(values: list[str]) -> bool:
    """Return whether the values are a few counts and a top class, as "0", "1", "2" and "3+" are."""
    values = ["0" if value.casefold() in _WORDS_FOR_ZERO else value for value in values]
    counts = [int(value) for value in values if value.isdecimal()]
    match [value for value in values if not value.isdecimal()]:
        case [top] if counts and (cap := re.fullmatch(r"(?:[>≥]=?\s*)?(\d+)\s*(\+|or \w+)?", top)):
            return max(counts) <= int(cap[1]) < min(counts) + MOST_CAPPED_COUNTS
    return False


def _within_range(values: Array) -> bool:
    """Return whether no value is beyond `LARGEST_VALUE` in size. NaN is ignored."""
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return not (low < -LARGEST_VALUE or high > LARGEST_VALUE)


def _distinct(column: pd.Series) -> list[object]:
    present = column.dropna()
    try:
        return list(present.unique())
    except TypeError:  # lists and other values without a hash
        return list(present)


def _is_time(value: object) -> bool:
    kind = types.infer_dtype([value])
    return kind.startswith(("date", "time", "period"))
