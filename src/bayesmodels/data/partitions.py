"""Passes over data that are too large to hold: each partition is summarised, and summaries merge."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import batched, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.threads import one_blas_thread
from bayesmodels.data.frames import Framed, as_frame, convert, named_columns
from bayesmodels.data.lazy import (
    is_dask,
    is_dask_array,
    is_lazy,
    is_polars,
    row_blocks,
    row_count,
    share_shuffles,
)
from bayesmodels.errors import DataError

BATCH_CELLS = 2**21
"""In each partition of a Polars table."""
FAN_IN = 8

type Piece = dict[str, Any]
"""A call's arguments, with each table cut to the rows of one partition, as a `Framed`."""


def merged(first: Any, second: Any) -> Any:
    """Two summaries, of earlier and later rows, as one. Tuples and dictionaries merge by member."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        members = map(merged, first, second)
        return type(first)(*members) if hasattr(first, "_fields") else tuple(members)
    if isinstance(first, dict):
        return {key: merged(first.get(key), second.get(key)) for key in first | second}
    return first + second


def partitions_of(**arguments: Any) -> "Partitions | None":
    """Arguments that describe the same rows, if any of them is lazy. Single values pass through."""
    if not any(map(is_lazy, arguments.values())):
        return None
    if any(map(is_dask, arguments.values())) and any(map(is_polars, arguments.values())):
        raise DataError("Dask and lazy Polars tables cannot be paired. Give all in one kind.")
    return Partitions(arguments)


@dataclass(frozen=True, eq=False)
class Partitions:
    """Dask's run on its current scheduler, such as the user's `Client`. Polars' run in turn."""

    arguments: Mapping[str, Any]
    _uneven: list[bool] = field(default_factory=list, init=False)
    """Filled once the tables have proved to be cut at different rows."""

    @cached_property
    def layout(self) -> dict[str, Framed]:
        """The names and types of each table's columns, without rows."""
        empty = {name: _without_rows(data, name) for name, data in self._lazy.items()}
        return {name: named_columns(convert(data, name), name) for name, data in empty.items()} | {
            name: replace(table, frame=table.frame.iloc[:0]) for name, table in self._held.items()
        }

    def only(self, name: str, columns: Sequence[str]) -> "Partitions":
        """With just these columns of a table, so that the others need not be read."""
        data, layout = self.arguments[name], self.layout[name]
        if name not in self._lazy or not layout.named or is_dask_array(data):
            return self
        own = data.collect_schema().names() if is_polars(data) else getattr(data, "columns", ())
        if len(own) <= len(columns):
            return self
        kept = [label for label, tidy in zip(own, layout.frame, strict=True) if tidy in columns]
        if is_polars(data):
            import polars as pl

            return Partitions({**self.arguments, name: data.select(pl.nth(*map(own.index, kept)))})
        return Partitions({**self.arguments, name: data[kept]})

    def reduce[T](self, summarise: Callable[[Piece], T]) -> T:
        """One pass. `summarise` sees no empty partition, and must not warn: it may run elsewhere."""
        tables = self._lazy.keys() | self._held.keys()
        fixed = {name: value for name, value in self.arguments.items() if name not in tables}
        task = partial(_summarised, lambda piece: summarise(piece | fixed))
        if any(map(is_polars, self._lazy.values())):
            found = reduce(merged, (task(*each) for each in self._batches()), None)
        else:
            try:
                found = self._on_dask(task)
            except _Uneven:
                self._uneven.append(True)
                found = self._on_dask(task)
        if found is None:
            raise DataError(f"{next(iter(self._lazy))} is empty: it has no rows.")
        return found

    @cached_property
    def _lazy(self) -> dict[str, Any]:
        return {name: data for name, data in self.arguments.items() if is_lazy(data)}

    @cached_property
    def _held(self) -> dict[str, Framed]:
        return {
            name: as_frame(data, name)
            for name, data in self.arguments.items()
            if not (name in self._lazy or data is None or np.isscalar(data))
        }

    def _held_rows(self, start: int, stop: int) -> dict[str, list[Any]]:
        return {name: [_rows(table, start, stop)] for name, table in self._held.items()}

    def _require_lengths(self, lengths: Mapping[str, int]) -> None:
        (leader, rows), *rest = {
            **lengths,
            **{n: len(t.frame) for n, t in self._held.items()},
        }.items()
        for name, own in rest:
            if own != rows:
                raise DataError(
                    f"{leader} has {rows:,} rows but {name} has {own:,}: their lengths must match."
                )

    # Polars

    def _batches(self) -> Iterator[tuple[str, int, dict[str, list[Any]]]]:
        import polars as pl

        tables = self._lazy
        if len(tables) + len(self._held) > 1:
            share_shuffles(self.arguments)  # Polars computes once what its plans have in common
            self._require_lengths(
                {n: t.select(pl.len()).collect().item() for n, t in tables.items()}
            )
        # Side by side, under names that cannot clash. Alone it is left as it is: each step buffers.
        names = {name: table.collect_schema().names() for name, table in tables.items()}
        apart = [table.select(pl.all().name.prefix(f"{name}:")) for name, table in tables.items()]
        joined = (
            pl.concat(apart, how="horizontal") if len(apart) > 1 else next(iter(tables.values()))
        )
        width, start = sum(table.frame.shape[1] for table in self.layout.values()), 0
        size = max(BATCH_CELLS // width, 4 * width)
        for batch in joined.collect_batches(chunk_size=size, engine="streaming"):
            stop = start + len(batch)
            own = {name: [_unpacked(batch, name, columns)] for name, columns in names.items()}
            yield f"rows {start:,} to {stop - 1:,}", start, own | self._held_rows(start, stop)
            start = stop

    # Dask

    def _on_dask(self, task: Callable[..., Any]) -> Any:
        import dask

        work = dask.delayed(task, pure=False)
        level = [
            work(f"partition {i}", start, parts) for i, (start, parts) in enumerate(self._cuts())
        ]
        while len(level) > 1:
            level = [dask.delayed(_all_merged)(*some) for some in batched(level, FAN_IN)]
        with one_blas_thread:
            return level[0].compute()

    def _cuts(self) -> Iterator[tuple[int, dict[str, list[Any]]]]:
        """For each partition of the first table, its first row and the same rows of every table."""
        import dask

        blocks = self._blocks
        frames_only = not self._held and not any(map(is_dask_array, self._lazy.values()))
        if frames_only and not self._uneven and len(set(map(len, blocks.values()))) == 1:
            # Columns of one frame are cut alike, and have their own index: nothing need be counted.
            for same in zip(*blocks.values(), strict=True):
                yield 0, {name: [block] for name, block in zip(blocks, same, strict=True)}
            return
        for start, stop in pairwise(next(iter(self._edges.values()))):
            held = self._held_rows(start, stop).items()
            parts = {n: [dask.delayed(rows, traverse=False)] for n, (rows,) in held}
            for name, edges in self._edges.items():
                parts[name] = [
                    dask.delayed(_rows)(blocks[name][i], max(start - edges[i], 0), stop - edges[i])
                    for i in np.flatnonzero((edges[:-1] < stop) & (edges[1:] > start))
                ]
            yield start, parts

    @cached_property
    def _blocks(self) -> dict[str, list[Any]]:
        # Simplifying reads only the columns in use, but would give each table a shuffle of its own.
        # Full optimising would renumber the partitions.
        as_written = share_shuffles(self.arguments)
        return {
            name: row_blocks(data if as_written or is_dask_array(data) else data.simplify())
            for name, data in self._lazy.items()
        }

    @cached_property
    def _edges(self) -> dict[str, np.ndarray]:
        """The row at which each table's partitions start, and its length."""
        import dask

        (lengths,) = dask.compute(
            {
                name: data.chunks[0]
                if is_dask_array(data) and not np.isnan(data.shape[0])
                else [dask.delayed(row_count)(block) for block in self._blocks[name]]
                for name, data in self._lazy.items()
            }
        )
        self._require_lengths({name: sum(own) for name, own in lengths.items()})
        return {name: np.cumsum([0, *own]) for name, own in lengths.items()}


class _Uneven(Exception):
    """Tables have as many partitions as each other, but of other lengths."""


def _summarised(
    summarise: Callable[[Piece], Any], place: str, start: int, parts: dict[str, list[Any]]
) -> Any:
    lengths = {sum(row_count(_cells(block)) for block in blocks) for blocks in parts.values()}
    if len(lengths) > 1:
        raise _Uneven
    if lengths == {0}:
        return None
    try:
        return summarise({name: _joined(blocks, name, start) for name, blocks in parts.items()})
    except DataError as error:
        raise DataError(f"In {place}: {error}") from None


def _joined(blocks: list[Any], name: str, start: int) -> Framed:
    """As one table. Rows without labels are numbered as in the whole."""
    first, *rest = (convert(block, name) for block in blocks)
    frame = pd.concat([each.frame for each in (first, *rest)]) if rest else first.frame
    if not first.indexed:
        frame = frame.set_axis(pd.RangeIndex(start, start + len(frame)))
    return named_columns(replace(first, frame=frame), name)


def _unpacked(batch: Any, name: str, columns: list[str]) -> Any:
    """One of Polars' tables. Floats take a quicker way than through Arrow."""
    table = batch
    if batch.columns != columns:
        table = batch[[f"{name}:{column}" for column in columns]]
        table.columns = columns
    if not all(dtype.is_float() for dtype in table.dtypes):
        return table
    return Framed(pd.DataFrame(table.to_numpy(), columns=table.columns, copy=False), True, False)


def _cells(block: Any) -> Any:
    return block.frame if isinstance(block, Framed) else block


def _rows(block: Any, start: int, stop: int) -> Any:
    if isinstance(block, Framed):
        return replace(block, frame=block.frame.iloc[start:stop])
    block = block.tocsr() if hasattr(block, "tocsr") else block  # not every sparse form has slices
    return getattr(block, "iloc", block)[start:stop]


def _without_rows(data: Any, name: str) -> Any:
    if is_polars(data):
        return data.collect_schema().to_frame()
    if not is_dask_array(data):
        from dask.dataframe.utils import make_meta

        return make_meta(data)
    if data.ndim not in (1, 2) or np.isnan(data.shape[1:]).any():
        raise DataError(
            f"{name} has shape {data.shape}; it must be rows, or rows by a known number of columns."
        )
    return np.empty((0, *data.shape[1:]), data.dtype)


def _all_merged(*summaries: Any) -> Any:
    return reduce(merged, summaries)
