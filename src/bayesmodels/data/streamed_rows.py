"""What is kept of a regression's rows when they are read a partition at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import digest
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld, Unheld
from bayesmodels.data.design import ArrayDesign, Design, FormulaDesign
from bayesmodels.data.missing import SomeRows
from bayesmodels.data.partitions import merged
from bayesmodels.data.rows import RegressionData
from bayesmodels.data.streamed_column import Column
from bayesmodels.numerics.scatter import Scatter

type Pass = Callable[[Callable[[RegressionData], Any]], Any]
"""Merges the summaries that a function makes of each partition's rows."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of highest score over a random number (Duffield, Lund and Thorup's priority sample)."""

    size: int
    rows: RegressionData
    scores: Array
    priorities: Array
    threshold: float
    """The highest priority that was left out, or zero if these are all the rows."""

    @classmethod
    def of(cls, rows: RegressionData, size: int, scores: Array) -> "Sample":
        rng = np.random.default_rng(digest(rows.y, rows.matrix[:, -1], size))
        return cls(size, rows, scores, scores / (1 - rng.random(len(scores))), 0.0)._cut()

    def __add__(self, other: "Sample") -> "Sample":
        scores, priorities = np.hstack([[each.scores, each.priorities] for each in (self, other)])
        threshold = max(self.threshold, other.threshold)
        return Sample(
            self.size, self.rows.followed_by(other.rows), scores, priorities, threshold
        )._cut()

    @property
    def factors(self) -> Array:
        """How many rows each stands for, without bias."""
        return np.maximum(self.threshold / self.scores, 1.0)

    def _cut(self) -> "Sample":
        if len(self.scores) <= self.size:
            return self
        order = np.argpartition(-self.priorities, self.size)
        kept, threshold = np.sort(order[: self.size]), self.priorities[order[self.size]]
        own = self.rows.take(kept), self.scores[kept], self.priorities[kept]
        return Sample(self.size, *own, max(self.threshold, threshold))


class Statistics(NamedTuple):
    """A row with a weight counts as that many."""

    designs: dict[str, Scatter]
    """Of the columns and then y: for the "mean", and each further formula."""
    columns: dict[str, Column]
    """Of the arrays of `RegressionData` and of `Observed`, by their names."""
    inputs: dict[str, Column]
    """Of each input of numbers that is not a column of the design as it stands."""
    zeros: int
    """The cases whose response is zero."""
    steep: SomeRows | None = None
    """Where a transformed response has no finite slope."""
    sample: Sample | None = None
    """Where a search starts. It is never saved."""


@record()
class StreamedRows(RegressionData):
    """Its arrays are `Unheld`, and have a row for each case."""

    statistics: Statistics = field(kw_only=True)
    passes: Pass | None = None
    """None once the fit has been saved and loaded."""
    summarise: Callable[[RegressionData], Statistics] | None = None
    separation: str | None = None
    """What a saved fit had found, which would take passes to find again."""

    @classmethod
    def of(cls, like: RegressionData, statistics: Statistics, **more: Any) -> "StreamedRows":
        """`like` has all that the rows share."""
        scatter, columns = statistics.designs["mean"], statistics.columns
        rows = columns["y"].rows
        arrays: dict[str, Any] = {
            name: columns[name].unheld for name in ("y", "offset", "trials", "x") if name in columns
        }
        arrays["matrix"] = Unheld((rows, len(like.terms)), scatter[:-1].margins)
        arrays["index"] = Unheld((rows,))
        if "log_jacobian" in columns:
            arrays |= {
                "raw": columns["values"].unheld,
                "log_jacobian": columns["log_jacobian"].unheld,
            }
        shared = ("design", "response", "coding", "notes", "levels", "sources", "parts")
        fields = {name: getattr(like, name) for name in shared} | arrays | more
        return cls(statistics=statistics, **fields)

    @property
    def scatter(self) -> Scatter:
        return self.statistics.designs["mean"]

    @property
    def offsets(self) -> Any:
        return Unheld.zeros(len(self.y)) if self.offset is None else self.offset

    @property
    def frequencies(self) -> Array:
        raise RowsNotHeld

    @property
    def zero_cases(self) -> int:
        return self.statistics.zeros

    @property
    def no_rows(self) -> RegressionData:
        none = self.y[:0]
        return RegressionData(self.design, self.matrix[:0], none, pd.RangeIndex(0), self.response)

    @property
    def whole(self) -> RegressionData | None:
        """The rows, if they were so few that the sample has them all."""
        sample = self.statistics.sample
        return sample.rows if sample and not sample.threshold else None

    @property
    def inputs(self) -> pd.DataFrame:
        raise RowsNotHeld

    @property
    def ranges(self) -> pd.DataFrame:
        """The lowest and the highest of each input of numbers."""
        ends = {name: self.scatter[[place]] for name, place in plain_inputs(self.design).items()}
        ends |= {name: own.scatter for name, own in self.statistics.inputs.items() if own.scatter}
        names = [name for name in self.design.input_names if name in ends]
        return pd.DataFrame({name: [*ends[name].low, *ends[name].high] for name in names})

    def over[T](self, summarise: Callable[[RegressionData], T]) -> T:
        if self.whole:
            return summarise(self.whole)
        if self.passes is None:
            raise RowsNotHeld
        return self.passes(summarise)

    def mapped(self, values: Callable[[RegressionData], Array]) -> Any:
        return self.over(lambda rows: Column.of(values(rows), weights=rows.weights)).unheld

    def reweighted(self, factors: Callable[[RegressionData], Array]) -> RegressionData:
        def summarise(rows: RegressionData) -> Statistics | None:
            rows = rows.reweighted(factors)
            used = np.flatnonzero(rows.frequencies)
            return statistics_of(rows.take(used)) if len(used) else None

        return self.of(self, self.over(summarise) or self.statistics, passes=self.over)

    def take(self, rows: Array | slice) -> RegressionData:
        raise RowsNotHeld

    def followed_by(self, other: RegressionData) -> RegressionData:
        assert self.summarise is not None
        passes, later = self.passes, self.summarise(other)
        if self.statistics.sample is None:
            later = later._replace(sample=None)
        return self.of(
            self,
            merged(self.statistics, later),
            passes=passes and partial(_over_both, passes, other),
            summarise=self.summarise,
            notes=self.notes + other.notes,
        )

    @cached_property
    def _parts(self) -> dict[str, RegressionData]:
        def part(name: str, design: Design) -> RegressionData:
            own = self.statistics._replace(
                designs={"mean": self.statistics.designs[name]}, sample=None
            )
            passes = partial(_over_part, self, name)
            return self.of(replace(self, design=design, parts={}), own, passes=passes)

        return {name: part(name, design) for name, design in self.parts.items()}

    def _under(self, design: Design, **changes: Any) -> RegressionData:
        if (summarise := self.summarise) is None:
            raise RowsNotHeld
        passes = partial(_over_design, self, design, changes)
        like = replace(self, design=design, **changes)
        return self.of(like, passes(summarise), passes=passes, summarise=summarise)


def statistics_of(rows: RegressionData, observed: Any = None, sample_size: int = 0) -> Statistics:
    """`observed` is these rows as their problem scores them. It brings the fingerprints."""
    parts, weights = {"mean": rows} | {name: rows.part(name) for name in rows.parts}, rows.weights
    designs = {name: Scatter.of([own.matrix.T, own.y], weights) for name, own in parts.items()}
    arrays = {"offset": rows.offset, "x": rows.x} | ({} if observed else {"y": rows.y})
    columns = {n: Column.of(own, None, weights) for n, own in arrays.items() if own is not None}
    if not observed:
        return Statistics(designs, columns, {}, 0)
    columns["y"] = columns["values"] = Column.of(observed.as_modelled[:, 0], observed.index)
    if observed.modelled is not None:
        columns["values"] = Column.of(observed.values[:, 0], observed.index)
    if observed.trials is not None:
        columns["trials"] = Column.of(observed.trials, observed.index)
    if observed.log_jacobian is not None:
        columns["log_jacobian"] = Column.of(observed.log_jacobian)
    frame: Any = rows.frame
    plain = plain_inputs(rows.design)
    others = [n for n in rows.design.input_names if n not in plain and frame[n].dtype == float]
    inputs = {name: Column.of(frame[name].to_numpy()) for name in others}
    slopes = rows.log_jacobian
    steep = None if slopes is None else SomeRows.of(rows.index, ~np.isfinite(slopes))
    sample = Sample.of(rows, sample_size, rows.frequencies) if sample_size else None
    return Statistics(designs, columns, inputs, rows.zero_cases, steep, sample)


def plain_inputs(design: Design) -> dict[str, int]:
    """The inputs that are columns of the design as they stand, with their places."""
    if isinstance(design, ArrayDesign):
        return {name: place for place, name in enumerate(design.input_names, design.intercept)}
    assert isinstance(design, FormulaDesign)
    starts = np.cumsum([0, *(block.width for block in design.blocks)]).tolist()
    return {b.column: at for b, at in zip(design.blocks, starts, strict=False) if b.column}


def _over_both(
    passes: Pass, later: RegressionData, summarise: Callable[[RegressionData], Any]
) -> Any:
    return merged(passes(summarise), summarise(later))


def _over_design(
    data: StreamedRows,
    design: Design,
    changes: dict[str, Any],
    summarise: Callable[[RegressionData], Any],
) -> Any:
    return data.over(lambda rows: summarise(rows._under(design, **changes)))


def _over_part(data: StreamedRows, name: str, summarise: Callable[[RegressionData], Any]) -> Any:
    return data.over(lambda rows: summarise(rows.part(name)))
