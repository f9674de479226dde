"""Reading the rows of a regression a partition at a time, by the steps in `row_coding`.

Earlier passes learn what the coding needs from all the rows: the levels of labels, and centres and
knots. Each partition is then coded just as it would be if all the rows were in memory.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import BLOCK_CELLS, Array
from bayesmodels.data.formulas.design import ArrayDesign
from bayesmodels.data.formulas.evaluation import require_room
from bayesmodels.data.regression.outcomes import Outcome, encoded, outcome_coding
from bayesmodels.data.regression.row_coding import (
    RegressionArguments,
    amount_columns,
    array_design,
    code_rows,
    empty_rows,
    part_design,
    read_formulas,
    report_omissions,
    response_coding,
)
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.streams.census import may_be_text
from bayesmodels.data.streams.design import learned_design, with_response
from bayesmodels.data.streams.partition_checks import (
    TABLE,
    CheckedPartition,
    ColumnKey,
    PartitionChecker,
)
from bayesmodels.data.streams.partitions import (
    Partitions,
    Piece,
    merged,
    partitions_of,
    rows_per_batch,
)
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.data.tables.labels import as_labels, noted_spellings, with_levels
from bayesmodels.data.tables.missing import Ending, Omissions
from bayesmodels.data.tables.numbers import is_text

type Miniatures = dict[ColumnKey, pd.Series]
"""For each column of labels, a short column with the same labels in the same proportions."""


@dataclass(frozen=True, eq=False)
class RegressionStream:
    """Lazy data, with the coding that turns each of their partitions into a regression's rows."""

    parts: Partitions
    """The data, cut down to the columns that are used."""
    checker: PartitionChecker
    template: RegressionData
    """No rows, but everything that the rows have in common."""
    whole: Partitions
    """The data with all their columns."""

    def over[T](self, summarise: Callable[[RegressionData], T]) -> T:
        """Make one pass over the usable rows, and return their merged summaries."""
        return self._pass(summarise, find_ending=False)[0]

    def first[T](self, summarise: Callable[[RegressionData], T]) -> tuple[T, tuple[str, ...]]:
        """Make the first pass, which also reports incomplete rows and refuses a row of totals.

        It returns the merged summaries, and the notes on the data.
        """
        summary, left_out, ending = self._pass(summarise, find_ending=True)
        checker = self.checker
        if left_out.blank and self.whole is not self.parts:
            # A row is passed over in silence only if it is blank in the unused columns too.
            left_out = self.whole.reduce(lambda piece: checker.check(piece).left_out)
        notes = report_omissions(left_out, summary is not None) + self.template.notes
        if ending and ending.adds_up:  # the first column does, so a pass over them all is justified
            _over_checked(self.parts, checker, _ending).refuse_total()
        return summary, notes

    def _pass(
        self, summarise: Callable[[RegressionData], Any], find_ending: bool
    ) -> tuple[Any, Omissions, Ending | None]:
        checker, template = self.checker, self.template  # tasks must not capture the data in `self`
        # A large partition is coded in slices, so that its design matrix is never held whole.
        step = rows_per_batch(len(template.terms), BLOCK_CELLS)

        def summarise_partition(piece: Piece) -> tuple[Any, Omissions, Ending | None]:
            rows = checker.check(piece)
            count = len(rows.frame)
            slices = (slice(start, start + step) for start in range(0, count, step))
            summaries = (summarise(_coded_slice(template, rows, part)) for part in slices)
            summary = reduce(merged, summaries, None)
            return summary, rows.left_out, _ending(rows, 1) if find_ending and count else None

        return self.parts.reduce(summarise_partition)


def read_source(
    first: Any,
    second: Any,
    intercept: bool = True,
    *,
    outcome: Outcome = "number",
    success: Any = None,
    per_row: Mapping[str, Any] | None = None,
    parts: Mapping[str, Any] | None = None,
) -> RegressionStream | None:
    """Learn the coding of lazy data, from the arguments that `read_regression` takes.

    It returns None if none of the data are lazy.
    """
    if second is None:
        return None
    arguments = RegressionArguments.of(first, intercept, per_row, parts)
    tables = {"x": first, "y": second} if arguments.formula is None else {TABLE: second}
    if (whole := partitions_of(**tables, **arguments.per_row)) is None:
        return None
    read = _array_stream if arguments.formula is None else _formula_stream
    stream = read(arguments, whole, outcome, success)
    over = partial(_over_frames, stream.parts, stream.checker)
    designs = {}
    for name, right in arguments.sides.items():
        design = part_design(stream.template, right)
        designs[name] = learned_design(design, design.training, over)
    template = replace(stream.template, sources=arguments.sources, parts=designs)
    return replace(stream, template=template)


def _formula_stream(
    arguments: RegressionArguments, whole: Partitions, outcome: Outcome, success: Any
) -> RegressionStream:
    """Learn a formula's coding.

    The formula is read twice. The first reading, from the columns' types alone, shows which columns
    are labels. A pass then counts those, and the second reading takes their levels from the counts.
    """
    empty_columns = dict(whole.layout[TABLE].labelled.items())
    guess = {
        name: pd.Series(["a"]) for name, column in empty_columns.items() if may_be_text(column)
    }
    zeros = {name: pd.Series([0.0]) for name in empty_columns}
    design, checked = read_formulas(arguments, pd.DataFrame(zeros | guess))
    columns, response = tuple(checked.columns), design.response_column
    parts = whole.only(TABLE, [*columns, *arguments.reserved])
    numeric_labels: set[ColumnKey] = {
        name for name in columns if is_text(checked[name]) and name not in guess
    }
    if response is not None and _numbers_are_labels(outcome, success):
        numeric_labels.add(response)
    labels = dict.fromkeys([*(name for name in columns if name in guess), *numeric_labels])
    checker = PartitionChecker(TABLE, columns, tuple(arguments.per_row), labels)
    in_all_rows, in_usable_rows = _count_labels(parts, checker, numeric_labels)

    design, checked = read_formulas(arguments, pd.DataFrame({**zeros, **in_all_rows}))
    levels = {
        name: tuple(column.cat.categories) for name, column in checked.items() if is_text(column)
    }
    checker = replace(checker, levels=levels)
    # As in memory, a predictor keeps only the levels that usable rows have.
    used = {
        name: with_levels(in_usable_rows[name], levels[name]).cat.remove_unused_categories()
        for name in levels
        if name != response
    }
    layout = with_columns(
        checked.iloc[:0], {name: column.iloc[:0] for name, column in used.items()}
    )
    response_labels = (in_all_rows if outcome == "binary" else in_usable_rows).get(response)
    coding = outcome_coding(response_labels, design.response_name, outcome, success)
    over = partial(_over_frames, parts, checker)
    design = with_response(learned_design(design, layout, over), over)
    notes = _spelling_notes(in_all_rows)
    template = empty_rows(design, design.response_name, coding, notes=notes, frame=layout)
    return RegressionStream(parts, checker, template, whole)


def _array_stream(
    arguments: RegressionArguments, whole: Partitions, outcome: Outcome, success: Any
) -> RegressionStream:
    """Learn the coding of X and y, of which only y, under the key None, may hold labels."""
    design = array_design(arguments, whole.layout["x"])
    y = whole.layout["y"].frame.iloc[:, 0]
    numeric_labels: set[ColumnKey] = {None} if _numbers_are_labels(outcome, success) else set()
    checker = PartitionChecker("x", design.input_names, tuple(arguments.per_row), {})
    if numeric_labels or may_be_text(y):
        checker = replace(checker, levels={None: None})
    in_all_rows, in_usable_rows = _count_labels(whole, checker, numeric_labels)
    checker = replace(checker, levels={})
    if outcome != "number" and in_all_rows:
        levels = as_labels(in_all_rows[None], keep_unused=True).cat.categories
        checker = replace(checker, levels={None: tuple(levels)})
    response_labels = (in_all_rows if outcome == "binary" else in_usable_rows).get(None)
    coding = outcome_coding(response_labels, str(y.name), outcome, success)
    template = empty_rows(design, str(y.name), coding, notes=_spelling_notes(in_all_rows))
    return RegressionStream(whole, checker, template, whole)


def _numbers_are_labels(outcome: Outcome, success: Any) -> bool:
    """Return whether even a numeric response has to be read as labels."""
    return outcome in ("ordered", "unordered") or success is not None


def _count_labels(
    parts: Partitions, checker: PartitionChecker, numeric_labels: set[ColumnKey]
) -> list[Miniatures]:
    """Make miniatures of the columns of labels, in one pass: of all rows, and of the usable ones."""
    if not checker.levels:
        return [{}, {}]
    return [
        {name: census.miniature().reset_index(drop=True) for name, census in censuses.items()}
        for censuses in parts.reduce(partial(checker.census, numeric_labels))
    ]


def _spelling_notes(miniatures: Miniatures) -> tuple[str, ...]:
    return tuple(note for column in miniatures.values() for note in noted_spellings(column))


def _over_checked(
    parts: Partitions, checker: PartitionChecker, summarise: Callable[[CheckedPartition], Any]
) -> Any:
    """Make one pass over the usable rows before they are coded, refusing data that have none."""

    def summarise_partition(piece: Piece) -> tuple[Any, Omissions]:
        rows = checker.check(piece)
        return summarise(rows) if len(rows.frame) else None, rows.left_out

    summary, left_out = parts.reduce(summarise_partition)
    if summary is None:
        report_omissions(left_out, any_usable=False)
    return summary


def _over_frames(
    parts: Partitions,
    checker: PartitionChecker,
    summarise: Callable[[pd.DataFrame, Array | None], Any],
) -> Any:
    """Make such a pass for a function of the checked columns and the weights."""
    return _over_checked(
        parts, checker, lambda rows: summarise(rows.frame, rows.per_row.get("weights"))
    )


def _coded_slice(template: RegressionData, rows: CheckedPartition, part: slice) -> RegressionData:
    frame = rows.frame.iloc[part]
    per_row = {name: values[part] for name, values in rows.per_row.items()}
    require_room(len(frame), len(template.terms))
    if rows.y is None:
        return code_rows(template, frame, per_row)
    assert isinstance(template.design, ArrayDesign)
    # The matrix is built in column order, which is quicker to fill and to summarise.
    ones = [np.ones(len(frame))] if template.design.intercept else []
    matrix = np.array([*ones, *(column.to_numpy() for _, column in frame.items())]).T
    y = encoded(rows.y.iloc[part], response_coding(template))
    return code_rows(template, frame, per_row, y, matrix)


def _ending(rows: CheckedPartition, most_columns: int | None = None) -> Ending | None:
    """Summarise the first columns of amounts, to tell whether the last row is their total."""
    amounts = amount_columns(rows.frame, rows.per_row)
    if rows.y is not None and rows.y.dtype == float:
        amounts.insert(0, rows.y.to_numpy())
    return Ending.of(np.column_stack(amounts[:most_columns]), rows.frame.index) if amounts else None
