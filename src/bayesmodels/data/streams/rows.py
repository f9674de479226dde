"""The statistics that are kept of a regression's rows when they are read a partition at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import digest
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld, Unheld
from bayesmodels.data.formulas.design import ArrayDesign, Design, FormulaDesign
from bayesmodels.data.regression.per_row import RESPONSE_COLUMNS
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.streams.column import ColumnStatistics
from bayesmodels.data.streams.partitions import merged
from bayesmodels.data.tables.missing import SomeRows
from bayesmodels.numerics.scatter import Scatter

type RowPass = Callable[[Callable[[RegressionData], Any]], Any]
"""Makes one pass, merging the summaries that a function makes of each partition's rows."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A weighted sample of fixed size, which merges over partitions with `+`.

    This is the priority sample of Duffield, Lund and Thorup (2007). Each row's priority is its
    score divided by a uniform random number, and the rows of highest priority are kept.
    """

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
        scores, priorities = np.hstack(
            [[sample.scores, sample.priorities] for sample in (self, other)]
        )
        threshold = max(self.threshold, other.threshold)
        return Sample(
            self.size, self.rows.followed_by(other.rows), scores, priorities, threshold
        )._cut()

    @property
    def factors(self) -> Array:
        """How many rows each sampled row stands for. Sums weighted by these are unbiased."""
        return np.maximum(self.threshold / self.scores, 1.0)

    def _cut(self) -> "Sample":
        if len(self.scores) <= self.size:
            return self
        order = np.argpartition(-self.priorities, self.size)
        kept, threshold = np.sort(order[: self.size]), self.priorities[order[self.size]]
        columns = self.rows.take(kept), self.scores[kept], self.priorities[kept]
        return Sample(self.size, *columns, max(self.threshold, threshold))


class RowStatistics(NamedTuple):
    """The sufficient statistics of some rows, in which a weighted row counts as that many."""

    designs: dict[str, Scatter]
    """The scatter of the design columns and then y, for the "mean" and each other formula."""
    columns: dict[str, ColumnStatistics]
    """The statistics of each array of `RegressionData` and of `Observed`, by its name."""
    inputs: dict[str, ColumnStatistics]
    """The statistics of each numeric input that is not itself a design column."""
    zeros: int
    """The number of cases whose response is zero."""
    steep: SomeRows | None = None
    """The rows in which a transformed response has no finite Jacobian."""
    sample: Sample | None = None
    """Rows on which the search for the mode starts. They are never saved."""


@record()
class StreamedRows(RegressionData):
    """A regression's rows, of which only statistics are held.

    Its arrays are `Unheld`, with a row for each case. Anything else that needs the rows makes
    another pass over the data, or raises `RowsNotHeld`.
    """

    statistics: RowStatistics = field(kw_only=True)
    passes: RowPass | None = None
    """Makes a further pass. It is None once the fit has been saved and loaded."""
    summarise: Callable[[RegressionData], RowStatistics] | None = None
    """Computes the statistics of further rows in the way that these were computed."""
    separation: str | None = None
    """A saved fit's note on separation, which would take passes to work out again."""

    @classmethod
    def of(
        cls, template: RegressionData, statistics: RowStatistics, **fields: Any
    ) -> "StreamedRows":
        """Combine statistics with the design, coding and names that the `template` holds."""
        columns = statistics.columns
        cases = columns["y"].rows
        margins = statistics.designs["mean"][:-1].margins
        arrays: dict[str, Any] = {
            name: columns[name].unheld for name in ("y", "offset", "x") if name in columns
        }
        arrays["matrix"] = Unheld((cases, len(template.terms)), margins)
        arrays["index"] = Unheld((cases,))
        arrays["response_columns"] = {
            name: columns[name].unheld for name in RESPONSE_COLUMNS if name in columns
        }
        if "log_jacobian" in columns:
            arrays["raw"] = columns["values"].unheld
            arrays["log_jacobian"] = columns["log_jacobian"].unheld
        shared = ("design", "response", "coding", "notes", "levels", "sources", "parts")
        inherited = {name: getattr(template, name) for name in shared}
        return cls(statistics=statistics, **(inherited | arrays | fields))

    @property
    def scatter(self) -> Scatter:
        """The scatter of the mean's design columns and then y."""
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
        """Held data with this design and no rows, from which a PyMC model can be built."""
        none = self.y[:0]
        return RegressionData(self.design, self.matrix[:0], none, pd.RangeIndex(0), self.response)

    @property
    def whole(self) -> RegressionData | None:
        """All the rows, if they were so few that the sample holds them; otherwise None."""
        sample = self.statistics.sample
        return sample.rows if sample and not sample.threshold else None

    @property
    def inputs(self) -> pd.DataFrame:
        raise RowsNotHeld

    @property
    def ranges(self) -> pd.DataFrame:
        """The lowest and the highest value of each numeric input, as two rows."""
        ends = {name: self.scatter[[place]] for name, place in plain_inputs(self.design).items()}
        ends |= {
            name: column.scatter
            for name, column in self.statistics.inputs.items()
            if column.scatter
        }
        names = [name for name in self.design.input_names if name in ends]
        return pd.DataFrame({name: [*ends[name].low, *ends[name].high] for name in names})

    def over[T](self, summarise: Callable[[RegressionData], T]) -> T:
        if self.whole:
            return summarise(self.whole)
        if self.passes is None:
            raise RowsNotHeld
        return self.passes(summarise)

    def mapped(self, values: Callable[[RegressionData], Array]) -> Any:
        return self.over(
            lambda rows: ColumnStatistics.of(values(rows), weights=rows.weights)
        ).unheld

    def reweighted(self, factors: Callable[[RegressionData], Array]) -> RegressionData:
        def summarise(rows: RegressionData) -> RowStatistics | None:
            rows = rows.reweighted(factors)
            used = np.flatnonzero(rows.frequencies)
            return statistics_of(rows.take(used)) if len(used) else None

        return self.of(self, self.over(summarise) or self.statistics, passes=self.over)

    def take(self, rows: Array | slice) -> Self:
        raise RowsNotHeld

    def followed_by(self, other: RegressionData) -> RegressionData:
        """Add the statistics of rows in memory. Later passes cover those rows too."""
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
            statistics = self.statistics._replace(
                designs={"mean": self.statistics.designs[name]}, sample=None
            )
            passes = partial(_over_part, self, name)
            return self.of(replace(self, design=design, parts={}), statistics, passes=passes)

        return {name: part(name, design) for name, design in self.parts.items()}

    def _under(self, design: Design, **changes: Any) -> RegressionData:
        if (summarise := self.summarise) is None:
            raise RowsNotHeld
        passes = partial(_over_design, self, design, changes)
        template = replace(self, design=design, **changes)
        return self.of(template, passes(summarise), passes=passes, summarise=summarise)


def statistics_of(
    rows: RegressionData, observed: Any = None, sample_size: int = 0
) -> RowStatistics:
    """Summarise rows in memory, such as those of one partition.

    `observed` is the `Observed` by which their problem scores them, with a row for each case.
    Without it, the statistics have no fingerprints, ranges of inputs or sample.
    """
    weights = rows.weights
    parts = {"mean": rows} | {name: rows.part(name) for name in rows.parts}
    designs = {name: Scatter.of([part.matrix.T, part.y], weights) for name, part in parts.items()}
    arrays = {"offset": rows.offset, "x": rows.x} | ({} if observed else {"y": rows.y})
    columns = {
        name: ColumnStatistics.of(values, weights=weights)
        for name, values in arrays.items()
        if values is not None
    }
    if not observed:
        return RowStatistics(designs, columns, inputs={}, zeros=0)
    index = observed.index
    columns["y"] = columns["values"] = ColumnStatistics.of(observed.as_modelled[:, 0], index)
    if observed.modelled is not None:
        columns["values"] = ColumnStatistics.of(observed.values[:, 0], index)
    for name, values in rows.response_columns.items():
        columns[name] = ColumnStatistics.of(
            values if weights is None else values[rows.cases], index
        )
    if observed.log_jacobian is not None:
        columns["log_jacobian"] = ColumnStatistics.of(observed.log_jacobian)
    steep = None
    if rows.log_jacobian is not None:
        steep = SomeRows.of(rows.index, ~np.isfinite(rows.log_jacobian))
    sample = Sample.of(rows, sample_size, rows.frequencies) if sample_size else None
    return RowStatistics(designs, columns, _input_statistics(rows), rows.zero_cases, steep, sample)


def _input_statistics(rows: RegressionData) -> dict[str, ColumnStatistics]:
    """Summarise the numeric inputs that the scatter of the design does not already cover."""
    if (frame := rows.frame) is None:
        return {}
    covered = plain_inputs(rows.design)
    return {
        name: ColumnStatistics.of(frame[name].to_numpy())
        for name in rows.design.input_names
        if name not in covered and frame[name].dtype == float
    }


def plain_inputs(design: Design) -> dict[str, int]:
    """Map each input that is itself a design column to its position in the design."""
    if isinstance(design, ArrayDesign):
        return {name: place for place, name in enumerate(design.input_names, design.intercept)}
    assert isinstance(design, FormulaDesign)
    starts = np.cumsum([0, *(block.width for block in design.blocks)]).tolist()
    return {
        block.column: start
        for block, start in zip(design.blocks, starts, strict=False)
        if block.column
    }


# Passes are partial applications of these functions, and not closures, so that they can be pickled.


def _over_both(
    passes: RowPass, later: RegressionData, summarise: Callable[[RegressionData], Any]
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
