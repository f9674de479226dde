"""Digests of the numbers in a model and its data, which give each fit its own random stream.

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
"""The leading bits of a computed number that are hashed. Later ones vary with the order of a sum."""
MOST_DEPTH = 8
"""How deep to look among a model's members for numbers. The bound also ends any cycle."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, the multiplier of Fibonacci hashing. Being odd, it loses no bits."""


def digest(*parts: object) -> int:
    """Hash plain values and arrays to a number from 1 to 2^56, which is the same in every process."""
    hashed = hashlib.blake2b(digest_size=7)
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return 1 + int.from_bytes(hashed.digest())


def rounded(values: Any) -> Array:
    """Round computed numbers to `KEPT_BITS` bits of the largest of them, and return their bits."""
    values = np.asarray(values, dtype=float).ravel()
    # The factor keeps a round number such as 1.0 away from the edge between two exponents.
    power = np.frexp(1.1 * np.abs(values[np.isfinite(values)]).max(initial=0.0))[1]
    return _bits(np.append(np.round(np.ldexp(values, KEPT_BITS - power)), power))


def model_digest(model: Any, observed: Array, ordered: bool) -> int:
    """Hash a model and its observed values, of shape (rows, columns).

    Arrays with a value for each row are hashed row by row, and the rows' hashes are summed unless
    the rows are `ordered`.
    """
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
            rows = _mixed(rows * _MULTIPLIER + _row_hashes(leaf))
        else:
            parts.append(_row_hashes(leaf))
    return digest(type(model).__name__, rows if ordered else int(rows.sum()), *parts)


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Hashes of a table's rows that do not depend on how it was partitioned.

    They tell whether two streamed fits had the same data. Fingerprints add up with `+`, earlier
    rows first.
    """

    rows: int
    sums: tuple[tuple[int, ...], ...]
    """Two triples of sums modulo 2^64: with the columns by position, and sorted by name.

    Each triple hashes the rows in their order, paired with their labels, and in any order.
    """

    @classmethod
    def of(cls, values: Array, index: pd.Index, columns: Sequence[str] = ()) -> "Fingerprint":
        order = np.argsort(columns)
        powers = np.cumprod(np.full(len(values), _MULTIPLIER))
        labels = pd.util.hash_pandas_object(index).to_numpy()

        def sums(cells: Array) -> tuple[int, ...]:
            hashes = _row_hashes(cells)
            return int(hashes @ powers), int(_mixed(hashes + labels).sum()), int(hashes.sum())

        by_position = sums(values)
        return cls(
            len(values),
            (by_position, by_position if np.all(np.diff(order) > 0) else sums(values[:, order])),
        )

    def __add__(self, later: "Fingerprint") -> "Fingerprint":
        shifts = pow(int(_MULTIPLIER), self.rows, 2**64), 1, 1
        sums = tuple(
            tuple((a + shift * b) % 2**64 for a, b, shift in zip(*both, shifts, strict=True))
            for both in zip(self.sums, later.sums, strict=True)
        )
        return Fingerprint(self.rows + later.rows, sums)

    def matches(self, other: "Fingerprint", by_name: bool = False) -> tuple[bool, bool]:
        """Return whether the rows pair up, by position or label; and whether they are the same set."""
        same = [a == b for a, b in zip(self.sums[by_name], other.sums[by_name], strict=True)]
        same_rows = self.rows == other.rows and same[2]
        return same_rows and (same[0] or same[1]), same_rows


def _leaves(value: Any, layer: str, depth: int) -> Iterator[tuple[Any, bool]]:
    """Yield the numbers in a value and the class names of its priors, each with "is computed".

    `layer` is the subpackage that defines the enclosing object. In "data" only arrays count, since
    the other members there are labels and codings.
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
        has_members = depth == MOST_DEPTH or dataclasses.is_dataclass(value)
        if has_members or isinstance(value, Mapping | tuple | list):
            for member in _members(value):
                yield from _leaves(member, layer, depth - 1)


def _members(value: Any) -> list[Any]:
    """List the members of a container or object in a fixed order, leaving out what is cached."""
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return list(value)
    if dataclasses.is_dataclass(value):
        # A field with compare=False, such as a hint of where to start, is no part of the model.
        names = [f.name for f in dataclasses.fields(value) if f.compare and f.name != "coords"]
        return [getattr(value, name, None) for name in names]
    return [
        member
        for name, member in getattr(value, "__dict__", {}).items()
        if name[0] != "_" and not isinstance(getattr(type(value), name, None), cached_property)
    ]


def _row_hashes(values: Array) -> Array:
    """Hash each row to 64 bits, in a way that depends on the order of its columns. Shape (rows,)."""
    table = values.reshape(len(values), values.size // max(len(values), 1))
    columns = _mixed(np.arange(1, table.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes = np.empty(len(table), np.uint64)
    # Blocks 64 times smaller than usual keep the temporaries in the processor's cache.
    for rows in blocks(len(table), 64 * len(columns)):
        hashes[rows] = _mixed(_bits(table[rows])) @ columns
    return _mixed(hashes)


def _bits(values: Array) -> Array:
    """Return the bits of values as doubles, with -0 made 0 and every NaN made the same."""
    doubles = np.add(values, 0.0, dtype=float)
    doubles[np.isnan(doubles)] = np.nan
    return doubles.view(np.uint64)


def _mixed(bits: Array) -> Array:
    """Scramble 64-bit integers by xor-shift and multiplication, which is one-to-one."""
    bits = (bits ^ (bits >> np.uint64(32))) * _MULTIPLIER
    return bits ^ (bits >> np.uint64(29))
