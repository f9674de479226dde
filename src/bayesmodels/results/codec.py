"""Records as JSON and plain arrays, and back. Decoding builds only listed kinds of value."""

import dataclasses
import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import TAGS
from bayesmodels.errors import StorageError

MOST_INLINE = 32
"""Arrays up to this size stay in the JSON, since each netCDF variable costs milliseconds."""


class Encoder:
    """Turns values into JSON, setting aside their large arrays. What is shared is stored once."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.objects: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) not in self._seen:
            node = self._node(value)
            if next(iter(node)) not in ("record", "stored", "index", "frame", "dict"):
                return node
            self._seen[id(value)] = len(self.objects), value  # held, so that its id is not reused
            self.objects.append(node)
        return {"object": self._seen[id(value)][0]}

    def _node(self, value: Any) -> dict[str, Any]:
        if type(value) in TAGS:
            saved = [f.name for f in dataclasses.fields(value) if f.metadata.get("saved", True)]
            return {
                "record": TAGS[type(value)],
                "fields": {n: self(getattr(value, n)) for n in saved},
            }
        match value:
            case tuple() | list():
                return {"tuple" if isinstance(value, tuple) else "list": [self(v) for v in value]}
            case range():
                return {"range": [value.start, value.stop, value.step]}
            case np.ndarray():
                return self._array(value)
            case pd.Index():
                return {"index": self._labels(value), "names": self(list(value.names))}
            case pd.Series():
                return {
                    "series": self._column(value),
                    "rows": self(value.index),
                    "name": self(value.name),
                }
            case pd.DataFrame():
                columns = [self._column(column) for _, column in value.items()]
                return {"frame": columns, "rows": self(value.index), "columns": self(value.columns)}
            case Mapping():
                return {"dict": [[self(key), self(item)] for key, item in value.items()]}
        return self._label(value)

    def _label(self, value: Any) -> dict[str, Any]:
        """The odd kinds of value that turn up in indexes."""
        if value is pd.NA or value is pd.NaT:
            return {"missing": str(value)}
        match value:
            case datetime.datetime() | np.datetime64():
                return {"timestamp": pd.Timestamp(value).isoformat()}
            case datetime.date() | datetime.time():
                return {"date" if isinstance(value, datetime.date) else "time": value.isoformat()}
            case datetime.timedelta():
                return {"timedelta": pd.Timedelta(value).isoformat()}
            case pd.Period():
                return {"period": [value.ordinal, value.freqstr]}
            case pd.Interval():
                return {"interval": [self(value.left), self(value.right), value.closed]}
            case Decimal():
                return {"decimal": str(value)}
        raise StorageError(
            f"A {type(value).__name__} cannot be saved. If it is a row label, convert the index to "
            "text; if it is your own model's class, decorate it with bayesmodels.extend.record."
        )

    def _array(self, array: Array) -> dict[str, Any]:
        layout = {"dtype": array.dtype.str, "shape": list(array.shape)}
        if array.dtype.kind in "mM":
            array = array.view(np.int64)
        if array.dtype.kind not in "biuf" or array.size <= MOST_INLINE:
            return {"array": [self(item) for item in array.ravel().tolist()], **layout}
        self.arrays.append(array.view(np.uint8) if array.dtype == bool else array)
        return {"stored": len(self.arrays) - 1, **layout}

    def _labels(self, index: pd.Index) -> dict[str, Any]:
        if isinstance(index, pd.RangeIndex):
            return {"range": [index.start, index.stop, index.step]}
        if isinstance(index, pd.MultiIndex):
            return {"levels": [self(index.get_level_values(i)) for i in range(index.nlevels)]}
        freq = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        return self._column(index) | {"freq": freq}

    def _column(self, column: Any) -> dict[str, Any]:
        values = column.array
        if isinstance(column.dtype, pd.CategoricalDtype):
            return {
                "codes": self(values.codes),
                "categories": self(values.categories),
                "ordered": values.ordered,
            }
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            return {"utc": self(values.tz_convert(None).to_numpy()), "zone": str(values.tz)}
        plain = isinstance(column.dtype, np.dtype)
        return {"values": self(column.to_numpy(None if plain else object)), "infer": not plain}


class Decoder:
    """The inverse of `Encoder`. `find_class` gives the class that a record's tag stands for."""

    def __init__(
        self, objects: list[Any], arrays: list[Array], find_class: Callable[[str], type]
    ) -> None:
        self._arrays, self._find_class = arrays, find_class
        self._objects: list[Any] = []
        for node in objects:  # each refers only to those before it
            self._objects.append(self(node))

    def __call__(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"object": int(number)}:
                return self._objects[number]
            case {"record": str(tag), "fields": fields}:
                return self._find_class(tag)(**{name: self(v) for name, v in fields.items()})
            case {"tuple": items}:
                return tuple(map(self, items))
            case {"list": items}:
                return list(map(self, items))
            case {"dict": pairs}:
                return {self(key): self(item) for key, item in pairs}
            case {"range": ends}:
                return range(*ends)
            case {"dtype": str(dtype), "shape": shape}:
                return self._array(node, np.dtype(dtype)).reshape(shape)
            case {"index": labels, "names": names}:
                return self._labels(labels).set_names(self(names))
            case {"series": column, "rows": rows, "name": name}:
                return self._column(column).set_axis(self(rows)).rename(self(name))
            case {"frame": columns, "rows": rows, "columns": names}:
                index = self(rows)
                frame = pd.DataFrame(
                    dict(enumerate(map(self._column, columns))), pd.RangeIndex(len(index))
                )
                return frame.set_axis(index).set_axis(self(names), axis="columns")
            case {"missing": text}:
                return pd.NaT if text == "NaT" else pd.NA
            case {"period": [ordinal, freq]}:
                return pd.Period(ordinal=ordinal, freq=freq)
            case {"interval": [left, right, closed]}:
                return pd.Interval(self(left), self(right), closed)
        ((kind, text),) = node.items()
        return _FROM_TEXT[kind](text)

    def _array(self, node: dict[str, Any], dtype: np.dtype[Any]) -> Array:
        if "stored" in node:
            values = self._arrays[node["stored"]]
        elif dtype.kind == "O":
            return np.fromiter(map(self, node["array"]), dtype=object)
        else:
            values = np.array(node["array"], dtype=np.int64 if dtype.kind in "mM" else dtype)
        return values.view(dtype) if dtype.kind in "mM" else values.astype(dtype, copy=False)

    def _labels(self, node: dict[str, Any]) -> pd.Index:
        if "range" in node:
            return pd.RangeIndex(*node["range"])
        if "levels" in node:
            return pd.MultiIndex.from_arrays([self(level) for level in node["levels"]])
        column = self._column(node)
        index = pd.Index(column, dtype=column.dtype, tupleize_cols=False)
        if node["freq"]:
            try:
                return type(index)(index, freq=node["freq"])
            except ValueError:  # a custom calendar, which its name does not describe
                return index
        return index

    def _column(self, node: dict[str, Any]) -> pd.Series:
        if "codes" in node:
            codes, categories = self(node["codes"]), self(node["categories"])
            return pd.Series(pd.Categorical.from_codes(codes, categories, node["ordered"]))
        if "utc" in node:
            return pd.Series(self(node["utc"])).dt.tz_localize("UTC").dt.tz_convert(node["zone"])
        values = self(node["values"])
        column = pd.Series(values, dtype=values.dtype)
        return column.infer_objects() if node["infer"] else column


_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": Decimal,
}
