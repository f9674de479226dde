"""Passes over data that are too large to hold: each partition is summarised, and summaries merge."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import batched, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.threads import one_blas_thread
from bayesmodels.data.tables.frames import Framed, as_frame, convert, named_columns
from bayesmodels.data.tables.lazy import (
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
"""The cells in each partition of a Polars table: 16 MB of floats."""
FAN_IN = 8
"""How many summaries one Dask task merges. More means fewer tasks, but more held at once."""

type Piece = dict[str, Any]
"""A call's arguments, with each table cut to the rows of one partition, as a `Framed`."""


def merged(first: Any, second: Any) -> Any:
    """Merge the summaries of earlier and later rows by `+`.

    Tuples and dictionaries are merged member by member, and None is the summary of no rows.
    """
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        members = map(merged, first, second)
        return type(first)(*members) if hasattr(first, "_fields") else tuple(members)
    if isinstance(first, dict):
        return {key: merged(first.get(key), second.get(key)) for key in first | second}
    return first + second


def rows_per_batch(width: int, cells: int) -> int:
    """Return how many rows make a batch of about so many cells.

    A batch has at least four rows for each column, or its width x width summary would save little.
    """
    return max(cells // width, 4 * width)


def partitions_of(**arguments: Any) -> "Partitions | None":
    """Bundle arguments that describe the same rows, or return None if none of them is lazy."""
    if not any(map(is_lazy, arguments.values())):
        return None
    if any(map(is_dask, arguments.values())) and any(map(is_polars, arguments.values())):
        raise DataError("Dask and lazy Polars tables cannot be paired. Give all in one kind.")
    return Partitions(arguments)


@dataclass(eq=False)
class Partitions:
    """Tables of the same rows, at least one of them lazy, to be read a partition at a time.

    Dask's partitions run on its current scheduler, such as the user's `Client`. Polars' run one
    after another. Arguments that are single values are passed to every partition.
    """

    arguments: Mapping[str, Any]
    _is_uneven: bool = field(default=False, init=False)
    """Set once a pass has shown that the tables are cut at different rows."""

    @cached_property
    def layout(self) -> dict[str, Framed]:
        """The names and types of each table's columns, without rows."""
        empty = {name: _without_rows(data, name) for name, data in self._lazy.items()}
        return {name: named_columns(convert(data, name), name) for name, data in empty.items()} | {
            name: replace(table, frame=table.frame.iloc[:0]) for name, table in self._held.items()
        }

    def only(self, name: str, columns: Sequence[str]) -> "Partitions":
        """Keep just these columns of the table `name`, so that the others need not be read."""
        data, layout = self.arguments[name], self.layout[name]
        if name not in self._lazy or not layout.named or is_dask_array(data):
            return self
        labels = data.collect_schema().names() if is_polars(data) else getattr(data, "columns", ())
        if len(labels) <= len(columns):
            return self
        kept = [
            label
            for label, tidy_name in zip(labels, layout.frame, strict=True)
            if tidy_name in columns
        ]
        if is_polars(data):
            import polars as pl

            return Partitions(
                {**self.arguments, name: data.select(pl.nth(*map(labels.index, kept)))}
            )
        return Partitions({**self.arguments, name: data[kept]})

    def reduce[T](self, summarise: Callable[[Piece], T]) -> T:
        """Make one pass, and return the merged summaries of all the partitions.

        `summarise` is never given an empty partition. It must not warn, since it may run
        in another process.
        """
        tables = self._lazy.keys() | self._held.keys()
        scalars = {name: value for name, value in self.arguments.items() if name not in tables}
        task = partial(_summarised, lambda piece: summarise(piece | scalars))
        if any(map(is_polars, self._lazy.values())):
            summary = reduce(merged, (task(*batch) for batch in self._batches()), None)
        else:
            try:
                summary = self._on_dask(task)
            except _UnevenPartitions:
                self._is_uneven = True
                summary = self._on_dask(task)
        if summary is None:
            raise DataError(f"{next(iter(self._lazy))} is empty: it has no rows.")
        return summary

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
        return {name: [_slice_rows(table, start, stop)] for name, table in self._held.items()}

    def _require_lengths(self, lazy_lengths: Mapping[str, int]) -> None:
        held_lengths = {name: len(table.frame) for name, table in self._held.items()}
        (leader, rows), *others = {**lazy_lengths, **held_lengths}.items()
        for name, length in others:
            if length != rows:
                raise DataError(
                    f"{leader} has {rows:,} rows but {name} has {length:,}: their lengths must match."
                )

    # Polars

    def _batches(self) -> Iterator[tuple[str, int, dict[str, list[Any]]]]:
        """Yield each batch's description, its first row, and its rows of every table."""
        import polars as pl

        tables = self._lazy
        if len(tables) + len(self._held) > 1:
            share_shuffles(self.arguments)  # Polars computes once what its plans have in common
            self._require_lengths(
                {name: table.select(pl.len()).collect().item() for name, table in tables.items()}
            )
        # Several tables are read side by side, under names that cannot clash. A single table is
        # left as it is, because each further step of a Polars plan buffers rows.
        names = {name: table.collect_schema().names() for name, table in tables.items()}
        prefixed = [
            table.select(pl.all().name.prefix(f"{name}:")) for name, table in tables.items()
        ]
        joined = (
            pl.concat(prefixed, how="horizontal")
            if len(prefixed) > 1
            else next(iter(tables.values()))
        )
        width, start = sum(table.frame.shape[1] for table in self.layout.values()), 0
        size = rows_per_batch(width, BATCH_CELLS)
        for batch in joined.collect_batches(chunk_size=size, engine="streaming"):
            stop = start + len(batch)
            blocks = {name: [_unpacked(batch, name, columns)] for name, columns in names.items()}
            yield f"rows {start:,} to {stop - 1:,}", start, blocks | self._held_rows(start, stop)
            start = stop

    # Dask

    def _on_dask(self, task: Callable[..., Any]) -> Any:
        """Summarise each partition in a task, and merge the summaries in a tree, in order."""
        import dask

        work = dask.delayed(task, pure=False)
        level = [
            work(f"partition {i}", start, parts)
            for i, (start, parts) in enumerate(self._matched_partitions())
        ]
        while len(level) > 1:
            level = [
                dask.delayed(_all_merged)(*neighbours) for neighbours in batched(level, FAN_IN)
            ]
        with one_blas_thread:
            return level[0].compute()

    def _matched_partitions(self) -> Iterator[tuple[int, dict[str, list[Any]]]]:
        """Yield, for each partition of the first table, its first row and those rows of all tables."""
        import dask

        blocks = self._blocks
        frames_only = not self._held and not any(map(is_dask_array, self._lazy.values()))
        if frames_only and not self._is_uneven and len(set(map(len, blocks.values()))) == 1:
            # Columns of one frame are cut alike, and have their own index: nothing need be counted.
            for same in zip(*blocks.values(), strict=True):
                yield 0, {name: [block] for name, block in zip(blocks, same, strict=True)}
            return
        for start, stop in pairwise(next(iter(self._edges.values()))):
            held = self._held_rows(start, stop).items()
            parts = {n: [dask.delayed(rows, traverse=False)] for n, (rows,) in held}
            for name, edges in self._edges.items():
                parts[name] = [
                    dask.delayed(_slice_rows)(
                        blocks[name][i], max(start - edges[i], 0), stop - edges[i]
                    )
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
        """For each table, the row at which each partition starts, and then the table's length."""
        import dask

        (lengths,) = dask.compute(
            {
                name: data.chunks[0]
                if is_dask_array(data) and not np.isnan(data.shape[0])
                else [dask.delayed(row_count)(block) for block in self._blocks[name]]
                for name, data in self._lazy.items()
            }
        )
        self._require_lengths({name: sum(sizes) for name, sizes in lengths.items()})
        return {name: np.cumsum([0, *sizes]) for name, sizes in lengths.items()}


class _UnevenPartitions(Exception):
    """Raised in a task when tables have equally many partitions, but of different lengths."""


def _summarised(
    summarise: Callable[[Piece], Any], place: str, start: int, parts: dict[str, list[Any]]
) -> Any:
    """Summarise one partition, naming its `place` in any error. An empty one gives None."""
    lengths = {sum(row_count(_unwrapped(block)) for block in blocks) for blocks in parts.values()}
    if len(lengths) > 1:
        raise _UnevenPartitions
    if lengths == {0}:
        return None
    try:
        return summarise({name: _joined(blocks, name, start) for name, blocks in parts.items()})
    except DataError as error:
        raise DataError(f"In {place}: {error}") from None


def _joined(blocks: list[Any], name: str, start: int) -> Framed:
    """Stack blocks into one table. Rows without labels are numbered as in the whole table."""
    first, *rest = (convert(block, name) for block in blocks)
    frame = pd.concat([block.frame for block in (first, *rest)]) if rest else first.frame
    if not first.indexed:
        frame = frame.set_axis(pd.RangeIndex(start, start + len(frame)))
    return named_columns(replace(first, frame=frame), name)


def _unpacked(batch: Any, name: str, columns: list[str]) -> Any:
    """Take one table out of a Polars batch. Floats are converted directly, which beats Arrow."""
    table = batch
    if batch.columns != columns:
        table = batch[[f"{name}:{column}" for column in columns]]
        table.columns = columns
    if not all(dtype.is_float() for dtype in table.dtypes):
        return table
    return Framed(
        pd.DataFrame(table.to_numpy(), columns=table.columns, copy=False), named=True, indexed=False
    )


def _unwrapped(block: Any) -> Any:
    return block.frame if isinstance(block, Framed) else block


def _slice_rows(block: Any, start: int, stop: int) -> Any:
    if isinstance(block, Framed):
        return replace(block, frame=block.frame.iloc[start:stop])
    block = block.tocsr() if hasattr(block, "tocsr") else block  # not every sparse form has slices
    return getattr(block, "iloc", block)[start:stop]


def _without_rows(data: Any, name: str) -> Any:
    """Return an empty table with a lazy table's columns and types, computing nothing."""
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
