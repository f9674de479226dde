"""The types of arrays and columns that a file may name.

NumPy and pandas parse much more, and pandas opens any path that stands in a type's time zone.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.files.zones import require_known_zone

_UNIT = r"(?:s|ms|us|ns)"
_ARRAY = re.compile(r"[<>|](?:b1|[iu][1248]|f(?:2|4|8|16)|O|U\d+|[mM]8(?:\[\d*[A-Za-z]{1,2}\])?)")
_COLUMN = re.compile(
    "|".join(
        [
            r"U?Int(?:8|16|32|64)|Float(?:32|64)|boolean|str|string",
            r"period\[[\w-]+\]",
            rf"interval\[(?:u?int\d\d?|float\d\d|(?:datetime|timedelta)64\[{_UNIT}"
            r"(?:, (?P<zone>[^\]]+))?\]), (?:left|right|both|neither)\]",
            r"(?:u?int\d\d?|float|double|bool|string|large_string|date32\[day\]|date64\[ms\]"
            rf"|(?:time32|time64|duration)\[{_UNIT}\]"
            rf"|timestamp\[{_UNIT}(?:, tz=(?P<arrow_zone>[^\]]+))?\])\[pyarrow\]",
        ]
    )
)


def array_type(name: str) -> np.dtype[Any]:
    """Return the NumPy type whose `dtype.str` is this name, refusing one that is not listed."""
    if not _ARRAY.fullmatch(name):
        raise ValueError(f"an array cannot be of type {name!r:.60}")
    return np.dtype(name)


def as_column_type(values: pd.Series, name: str) -> pd.Series:
    """Convert Python objects to the named pandas type or, if it is not listed, an inferred one."""
    if not (listed := _COLUMN.fullmatch(name)):
        return values.infer_objects()
    if zone := listed["zone"] or listed["arrow_zone"]:
        require_known_zone(zone)
    try:
        dtype = pd.api.types.pandas_dtype(name)
        # Before pandas 3, "str" named NumPy's text of fixed width.
        return values.infer_objects() if isinstance(dtype, np.dtype) else values.astype(dtype)
    except (KeyError, TypeError, ValueError, NotImplementedError):
        return values.infer_objects()
