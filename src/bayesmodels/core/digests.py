"""Digests of the numbers in a model and its data, which keep random streams apart.

Labels, names and containers leave a digest unchanged, and so does the order of exchangeable rows.
"""

import dataclasses
import hashlib
import numbers
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.core.unheld import Unheld

KEPT_BITS = 30
"""Of a computed number. The rest may change with the order of a sum."""
MOST_DEPTH = 8
_ODD = np.uint64(0x9E3779B97F4A7C15)


def digest(*parts: object) -> int:
    """A number above zero for plain values and arrays, the same in every process."""
    hashed = hashlib.blake2b(digest_size=7)
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return 1 + int.from_bytes(hashed.digest())


def rounded(values: Any) -> Array:
    """Computed numbers without their last bits, counted from the largest of them."""
    values = np.asarray(values, dtype=float).ravel()
    power = np.frexp(1.1 * np.abs(values[np.isfinite(values)]).max(initial=0.0))[1]
    return _bits(np.append(np.round(np.ldexp(values, KEPT_BITS - power)), power))


def model_digest(model: Any, observed: Array, ordered: bool) -> int:
    """Of a model bound to these (rows, columns) values. If `ordered`, the rows' order counts."""
    # Text directly in a model is an option, such as a family. Deeper down, it is a label.
    parts: list[object] = [value for value in _members(model) if isinstance(value, str)]
    if isinstance(observed, Unheld):  # the last bits of its statistics depend on the partitions
        sizes = (np.size(leaf) for leaf, _ in _leaves([model.prior], "", MOST_DEPTH))
        return digest(type(model).__name__, observed.fingerprint.sums[0][2], *parts, *sizes)
    rows = _row_hashes(observed)
    for leaf, computed in _leaves(model, "", MOST_DEPTH):
        if isinstance(leaf, str) or computed:
            parts.append(leaf if isinstance(leaf, str) else rounded(leaf))
            continue
        if leaf.ndim == 2 and len(leaf) > len(rows) and not ordered:  # empty rows are no data
            leaf = leaf[~np.isnan(leaf).all(axis=1)]
        if len(leaf) == len(rows):
            rows = _mixed(rows * _ODD + _row_hashes(leaf))
        else:
            parts.append(_row_hashes(leaf))
    return digest(type(model).__name__, rows if ordered else int(rows.sum()), *parts)


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Digests of rows that do not depend on where they were cut. `a + b` is of a's, then b's."""

    rows: int
    sums: tuple[tuple[int, ...], ...]
    """With the columns by position, and by name: of the rows in order, by label, and as a heap."""

    @classmethod
    def of(cls, values: Array, index: pd.Index, columns: Sequence[str] = ()) -> "Fingerprint":
        order = np.argsort(columns)
        powers = np.cumprod(np.full(len(values), _ODD))
        labels = pd.util.hash_pandas_object(index).to_numpy()

        def sums(cells: Array) -> tuple[int, ...]:
            own = _row_hashes(cells)
            return int(own @ powers), int(_mixed(own + labels).sum()), int(own.sum())

        placed = sums(values)
        return cls(
            len(values), (placed, placed if np.all(np.diff(order) > 0) else sums(values[:, order]))
        )

    def __add__(self, later: "Fingerprint") -> "Fingerprint":
        shifts = pow(int(_ODD), self.rows, 2**64), 1, 1
        sums = tuple(
            tuple((a + shift * b) % 2**64 for a, b, shift in zip(*both, shifts, strict=True))
            for both in zip(self.sums, later.sums, strict=True)
        )
        return Fingerprint(self.rows + later.rows, sums)

    def matches(self, other: "Fingerprint", by_name: bool = False) -> tuple[bool, bool]:
        """Whether the rows pair up, by position or by label; and whether they are the same heap."""
        same = [a == b for a, b in zip(self.sums[by_name], other.sums[by_name], strict=True)]
        heap = self.rows == other.rows and same[2]
        return heap and (same[0] or same[1]), heap


def _leaves(value: Any, layer: str, depth: int) -> Iterator[tuple[Any, bool]]:
    """The numbers in a value and the kinds of its priors, each with whether it was computed.

    In the "data" layer only arrays count: its other members are labels and codings.
    """
    package, _, module = type(value).__module__.partition(".")
    if package == "bayesmodels" and layer != "priors":
        layer = module.partition(".")[0]
    if isinstance(value, pd.Series | pd.DataFrame) and layer != "data":
        value = pd.DataFrame(value).select_dtypes(["number", "bool"]).to_numpy(float)
    if isinstance(value, np.ndarray):
        if value.size and value.dtype.kind in "biuf":
            yield value, layer == "priors" or value.ndim == 0
    elif isinstance(value, numbers.Real):
        if layer != "data" and not isinstance(value, bool):
            yield value, True
    elif depth:
        if layer == "priors" and dataclasses.is_dataclass(value):
            yield type(value).__name__, False
        own = depth == MOST_DEPTH or dataclasses.is_dataclass(value)
        if own or isinstance(value, Mapping | tuple | list):
            for member in _members(value):
                yield from _leaves(member, layer, depth - 1)


def _members(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return list(value)
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name != "coords"]
        return [getattr(value, name, None) for name in names]
    return [
        member
        for name, member in getattr(value, "__dict__", {}).items()
        if name[0] != "_" and not isinstance(getattr(type(value), name, None), cached_property)
    ]


def _row_hashes(values: Array) -> Array:
    table = values.reshape(len(values), values.size // max(len(values), 1))
    columns = _mixed(np.arange(1, table.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes = np.empty(len(table), np.uint64)
    for rows in blocks(len(table), 64 * len(columns)):
        hashes[rows] = _mixed(_bits(table[rows])) @ columns
    return _mixed(hashes)


def _bits(values: Array) -> Array:
    """As doubles, with one zero and one NaN."""
    doubles = np.add(values, 0.0, dtype=float)
    doubles[np.isnan(doubles)] = np.nan
    return doubles.view(np.uint64)


def _mixed(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * _ODD
    return bits ^ (bits >> np.uint64(29))
