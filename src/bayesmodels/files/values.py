"""Encoding of plain values as JSON and flat arrays, and back.

A value that JSON lacks is written as an object whose keys say what it is, such as `{"tuple":
[...]}`. Large arrays are kept apart from the text, and are referred to by number. Decoding builds
no class that a file names, and counts its work against `core.allowance`.
"""

import datetime
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from math import prod
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import pandas as pd

from bayesmodels.core.allowance import allowing, spend
from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import Labelled, labelled
from bayesmodels.errors import StorageError
from bayesmodels.files.dtypes import array_type, as_column_type
from bayesmodels.files.zones import format_1_zone, named_zone, zone_name

MOST_INLINE = 32
"""Arrays up to this size stay in the JSON, where they cost less than an array of their own."""
VALUE_COST = 20
"""Walking over one Python value takes about as long as this many cells of an array."""
CELLS_FOR_ANY_FILE = 2_000_000
"""The work that even the smallest file may cause: a fraction of a second, and 16 MB."""
CELLS_PER_BYTE = 20
"""The further work for each byte. Even a sweep, whose candidates share their data, needs less."""
_SHARED = ("stored", "index", "frame")
"""The kinds of node that are large enough to be stored once, however often they are used."""
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": Decimal,
    "uuid": UUID,
}


@dataclass(frozen=True, eq=False)
class Named:
    """A prior, a method or a user's record, as its name and its arguments."""

    name: str
    fields: dict[str, Any]
    built_in: bool = False


def encode(value: Any) -> list[Array]:
    """Encode a value as the bytes of its JSON text, followed by its large arrays."""
    encoder = _Encoder()
    text = json.dumps({"root": encoder(value), "objects": encoder.objects}, separators=(",", ":"))
    return [np.frombuffer(text.encode(), np.uint8), *encoder.arrays]


def allowance_for(arrays: Sequence[Array]) -> AbstractContextManager[None]:
    """Return a context that keeps the work of reading these arrays in proportion to their size."""
    return allowing(CELLS_FOR_ANY_FILE + CELLS_PER_BYTE * sum(array.nbytes for array in arrays))


def decode(arrays: Sequence[Array], format_1: bool = False) -> Any:
    """Decode what `encode` gave, in this release or an earlier one."""
    content = json.loads(arrays[0].tobytes())
    return _Decoder(content["objects"], arrays, format_1)(content["root"])


class _Encoder:
    """Turns a value into JSON nodes, collecting its large arrays and its shared objects."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.objects: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        if id(value) not in self._seen:
            node = self._node(value)
            if next(iter(node)) not in _SHARED:
                return node
            self._seen[id(value)] = len(self.objects), value  # held, so that its id is not reused
            self.objects.append(node)
        return {"object": self._seen[id(value)][0]}

    def _node(self, value: Any) -> dict[str, Any]:
        """Encode a container as a node whose keys say what it is."""
        match value:
            case Named():
                kind = "built_in" if value.built_in else "record"
                return {kind: value.name} | self._node(value.fields)
            case msgspec.Struct():
                tag = value.__struct_config__.tag
                return self._node(({"kind": tag} if tag else {}) | msgspec.structs.asdict(value))
            case Labelled():
                return {"numbers": self(np.array(value)), "labels": self(value.labels)}
            case tuple():
                return {"tuple": self(list(value))}
            case range():
                return {"range": [value.start, value.stop, value.step]}
            case np.ndarray():
                return self._array(value)
            case pd.Index():
                return {"index": self._labels(value), "names": self(list(value.names))}
            case pd.Series():
                column = self._column(value)
                return {"series": column, "rows": self(value.index), "name": self(value.name)}
            case pd.DataFrame():
                columns = [self._column(column) for _, column in value.items()]
                return {"frame": columns, "rows": self(value.index), "columns": self(value.columns)}
            case Mapping() if all(isinstance(key, str) for key in value):
                return {"fields": {key: self(item) for key, item in value.items()}}
            case Mapping():
                return {"dict": [[self(key), self(item)] for key, item in value.items()]}
        return self._label(value)

    def _label(self, value: Any) -> dict[str, Any]:
        """Encode one of the rarer kinds of scalar, such as a date, that occur in indexes."""
        if value is pd.NA or value is pd.NaT:
            return {"missing": str(value)}
        match value:
            case datetime.datetime() | np.datetime64():
                return {"timestamp": pd.Timestamp(value).isoformat()}
            case datetime.date() | datetime.time():
                return {"date" if isinstance(value, datetime.date) else "time": value.isoformat()}
            case datetime.timedelta() | np.timedelta64():
                return {"timedelta": str(pd.Timedelta(value))}
            case pd.Period():
                return {"period": [value.ordinal, value.freqstr]}
            case pd.Interval():
                return {"interval": [self(value.left), self(value.right), value.closed]}
            case Decimal() | UUID():
                return {"decimal" if isinstance(value, Decimal) else "uuid": str(value)}
        raise StorageError(
            f"A {type(value).__name__} cannot be saved. If it is a row label, convert the index to "
            "text; if it is your own model's class, decorate it with bayesmodels.extend.record."
        )

    def _array(self, array: Array) -> dict[str, Any]:
        layout = {"dtype": array.dtype.str, "shape": list(array.shape)}
        if array.dtype.kind in "mM":
            array = array.view(np.int64)
        if array.dtype.kind not in "biuf" or array.size <= MOST_INLINE:
            return {"array": self(array.ravel().tolist()), **layout}
        self.arrays.append(array.view(np.uint8) if array.dtype == bool else array)
        return {"stored": len(self.arrays) - 1, **layout}

    def _labels(self, index: pd.Index) -> dict[str, Any]:
        if isinstance(index, pd.RangeIndex):
            return {"range": [index.start, index.stop, index.step]}
        if isinstance(index, pd.MultiIndex):
            return {"levels": self(list(index.levels)), "places": self(list(index.codes))}
        freq = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        return self._column(index) | {"freq": freq}

    def _column(self, column: pd.Series | pd.Index) -> dict[str, Any]:
        values, dtype = column.array, column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            levels = {"categories": self(values.categories), "ordered": values.ordered}
            return {"codes": self(values.codes), **levels}
        if isinstance(dtype, pd.DatetimeTZDtype):
            return {"utc": self(values.tz_convert(None).to_numpy()), "zone": zone_name(values.tz)}
        if isinstance(dtype, np.dtype):
            return {"values": self(column.to_numpy()), "infer": False}
        return {"values": self(column.to_numpy(object)), "infer": True, "as": str(dtype)}


class _Decoder:
    """Turns JSON nodes back into values.

    A shared object is charged to the allowance each time that it is used, since later readers walk
    over it each time. Otherwise a small file could nest shared objects into a huge value.
    """

    def __init__(self, objects: list[Any], arrays: Sequence[Array], format_1: bool) -> None:
        self._arrays = arrays[1:]
        self._zone = format_1_zone if format_1 else named_zone
        self._objects: list[Any] = []
        self._sizes: list[int] = []  # the cost of walking over each shared object, in cells
        self._own_size: int = 0  # that of the nodes of the object being decoded
        self._shared_size: int = 0  # that of the shared objects which it refers to
        for node in objects:  # each refers only to those before it
            self._own_size = self._shared_size = 0
            self._objects.append(value := self(node))
            is_walked = not isinstance(value, np.ndarray | pd.Index | pd.Series | pd.DataFrame)
            self._sizes.append(self._shared_size + (self._own_size if is_walked else VALUE_COST))
        self._own_size = self._shared_size = 0

    def __call__(self, node: Any) -> Any:
        self._own_size += VALUE_COST + (len(node) if isinstance(node, str) else 0)
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list(items) | {"list": list(items)}:
                return list(map(self, items))
            case {"object": int(number)}:
                spend(self._sizes[number], "its shared objects")
                self._shared_size += self._sizes[number]
                return self._objects[number]
            case {"fields": dict(fields)}:
                members = {name: self(item) for name, item in fields.items()}
                name = node.get("built_in", node.get("record"))
                return members if name is None else Named(str(name), members, "built_in" in node)
            case {"tuple": list(items)}:
                return tuple(map(self, items))
            case {"numbers": numbers, "labels": labels}:
                self._own_size += VALUE_COST * (cells := self._checked_array(numbers)).size
                spend(VALUE_COST * cells.size, "its labelled numbers")
                return labelled(cells, self(labels))
            case {"dict": list(pairs)}:
                return {self(key): self(item) for key, item in pairs}
            case {"range": ends}:
                return self._range(ends)
            case {"dtype": str(dtype), "shape": shape}:
                spend(prod(max(int(length), 1) for length in shape), "an array")
                return self._array(node, array_type(dtype)).reshape(shape)
            case {"index": labels, "names": names}:
                return self._labels(labels).set_names(self(names))
            case {"series": column, "rows": rows, "name": name}:
                return self._column(column).set_axis(self._index(rows)).rename(self(name))
            case {"frame": list(columns), "rows": rows, "columns": names}:
                index, series = self._index(rows), map(self._column, columns)
                data = {i: column.set_axis(range(len(index))) for i, column in enumerate(series)}
                frame = pd.DataFrame(data, pd.RangeIndex(len(index)))
                return frame.set_axis(index).set_axis(self._index(names), axis="columns")
            case {"missing": text}:
                return pd.NaT if text == "NaT" else pd.NA
            case {"period": [ordinal, freq]}:
                return pd.Period(ordinal=ordinal, freq=freq)
            case {"interval": [left, right, closed]}:
                return pd.Interval(self(left), self(right), closed)
        ((kind, text),) = node.items()
        return _FROM_TEXT[kind](text)

    def _array(self, node: dict[str, Any], dtype: np.dtype[Any]) -> Array:
        if dtype.kind == "O":
            return np.fromiter(map(self, node["array"]), dtype=object)
        if dtype.kind == "U":  # as wide as its text, whatever the file says
            texts = list(map(str, node["array"]))
            spend(len(texts) * max(map(len, texts), default=0), "an array of text")
            return np.array(texts, dtype=str)
        storage_type = np.dtype(
            {"b": np.uint8, "m": np.int64, "M": np.int64}.get(dtype.kind, dtype.name)
        )
        values: Array | None = None
        if "stored" in node:
            values = self._arrays[node["stored"]]
        elif storage_type.kind in "iuf":
            values = np.fromiter(map(self, node["array"]), storage_type)
        if values is None or values.dtype.name != storage_type.name:
            raise ValueError(f"an array cannot be of type {dtype}")
        return values.view(dtype) if dtype.kind in "mM" else values.astype(dtype.name, copy=False)

    def _range(self, ends: list[int]) -> range:
        spend(len(numbers := range(*ends)), "a range")
        return numbers

    def _index(self, node: Any) -> pd.Index:
        if not isinstance(index := self(node), pd.Index):
            raise TypeError("an index is missing")
        return index

    def _checked_array(self, node: Any) -> Array:
        if not isinstance(cells := self(node), np.ndarray):
            raise TypeError("an array is missing")
        spend(cells.size, "its columns")
        return cells

    def _labels(self, node: dict[str, Any]) -> pd.Index:
        if "range" in node:
            return pd.RangeIndex.from_range(self._range(node["range"]))
        if "levels" in node:
            levels = list(map(self._index, node["levels"]))
            if "places" not in node:  # format 1 has each row's labels
                return pd.MultiIndex.from_arrays(levels)
            return pd.MultiIndex(levels, list(map(self._checked_array, node["places"])))
        column = self._column(node)
        index = pd.Index(column, dtype=column.dtype, tupleize_cols=False)
        try:
            return type(index)(index, freq=node["freq"]) if node["freq"] else index
        except ValueError:  # a custom calendar, which its name does not describe
            return index

    def _column(self, node: dict[str, Any]) -> pd.Series:
        if "codes" in node:
            codes, categories = self._checked_array(node["codes"]), self._index(node["categories"])
            return pd.Series(pd.Categorical.from_codes(codes, categories, node["ordered"]))
        if "utc" in node:
            times = pd.Series(self._checked_array(node["utc"])).dt.tz_localize("UTC")
            return times.dt.tz_convert(self._zone(node["zone"]))
        values = self._checked_array(node["values"])
        column = pd.Series(values, dtype=values.dtype)
        return as_column_type(column, node.get("as", "")) if node["infer"] else column
