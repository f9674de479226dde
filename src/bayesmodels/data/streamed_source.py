"""Reading the rows of a regression a partition at a time, coded as if they were all in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data import regression as held
from bayesmodels.data.census import Census, may_be_text
from bayesmodels.data.design import ArrayDesign, FormulaDesign
from bayesmodels.data.evaluation import require_room
from bayesmodels.data.frames import Framed, aligned, as_column
from bayesmodels.data.labels import as_labels, is_blank, noted_spellings, with_levels
from bayesmodels.data.lazy import is_lazy
from bayesmodels.data.missing import Ending, Omissions, omissions
from bayesmodels.data.numbers import as_numbers, is_text
from bayesmodels.data.partitions import Partitions, Piece, merged, partitions_of
from bayesmodels.data.per_row import as_fields, read_per_row
from bayesmodels.data.rows import RegressionData
from bayesmodels.data.streamed_design import learned_design, with_response
from bayesmodels.errors import DataError

TABLE = "the data"
SLICE_CELLS = 2**21
"""Of a design matrix. A larger partition is taken in slices, so that it is never copied whole."""


class Checked(NamedTuple):
    """The complete rows of a partition."""

    frame: pd.DataFrame
    target: pd.Series | None
    """The response, unless a formula makes it."""
    extras: dict[str, Array]


@dataclass(frozen=True, eq=False)
class Coder:
    """From a partition to its rows. It goes to the workers, so it holds no data."""

    table: str
    columns: tuple[str, ...]
    per_row: tuple[str, ...]
    labels: Mapping[str | None, tuple[Any, ...] | None] = field(default_factory=dict)
    """The levels of each column of labels, or None until they are known. The key None is `y`."""

    def raw(self, piece: Piece) -> tuple[Framed, dict[str | None, pd.Series]]:
        whole = piece[self.table]
        frame = whole.labelled if self.table == TABLE else whole.frame
        columns: dict[str | None, pd.Series] = {name: frame[name] for name in self.columns}
        if "y" in piece:
            columns[None] = aligned(X=whole, y=as_column(piece["y"], "y"))[1].iloc[:, 0]
        return whole, columns

    def checked(self, piece: Piece) -> tuple[Checked, Array, Omissions]:
        whole, raw = self.raw(piece)
        index = whole.frame.index
        clean = {
            name for name, column in raw.items() if name not in self.labels and _is_clean(column)
        }
        values = {
            n: own.to_numpy() if n in clean else self._coded(n, own) for n, own in raw.items()
        }
        stated = {name: _as_given(piece[name], name) for name in self.per_row}
        extras = read_per_row(stated, whole, whole)
        cells: dict[Any, Any] = {**values, **{f"the {name}": each for name, each in extras.items()}}
        gaps = np.zeros((len(cells), len(index)), bool)
        for own, (name, each) in zip(gaps, cells.items(), strict=True):
            if name not in clean:
                own[:] = pd.isna(each)
        names = [raw[None].name if name is None else name for name in cells]
        absent = pd.DataFrame(gaps.T, index, names, copy=False)
        keep, left_out = omissions(absent, whole.frame if self.table == TABLE else None)
        if "weights" in extras:
            keep = keep & (extras["weights"] > 0)
        rows: Any = slice(None) if keep.all() else keep
        index, values = index[rows], {name: each[rows] for name, each in values.items()}
        target = pd.Series(values.pop(None), index, name=raw[None].name) if None in values else None
        extras = {name: each[rows] for name, each in extras.items()}
        return Checked(pd.DataFrame(values, index, copy=False), target, extras), keep, left_out

    def census(self, coded: set[str | None], piece: Piece) -> tuple[dict[Any, Census], ...]:
        """Of all the rows, and of the complete ones. Only `coded` columns of numbers are labels."""
        raw = self.raw(piece)[1]
        names = [name for name in self.labels if name in coded or is_text(raw[name])]
        every = {name: Census.of(raw[name]) for name in names}
        keep = replace(self, labels=dict.fromkeys(names)).checked(piece)[1]
        return every, {name: Census.of(raw[name][keep]) for name in names}

    def _coded(self, name: str | None, column: pd.Series) -> Any:
        if name not in self.labels:
            return as_numbers(column)
        if (levels := self.labels[name]) is None:
            return np.where(is_blank(column), np.nan, 0.0)  # the census asks only what is missing
        return with_levels(column, levels).array


@dataclass(frozen=True, eq=False)
class Source:
    parts: Partitions
    coder: Coder
    template: RegressionData
    """Without rows, but with all that they share."""
    whole: Partitions
    """With the columns that no formula reads."""

    def over[T](self, summarise: Callable[[RegressionData], T]) -> T:
        """One pass over the complete rows."""
        return self._pass(summarise, False)[0]

    def first[T](self, summarise: Callable[[RegressionData], T]) -> tuple[T, tuple[str, ...]]:
        """The same, with the checks that are made once, and the notes that they give."""
        found, left_out, ending = self._pass(summarise, True)
        coder = self.coder
        if left_out.blank and self.whole is not self.parts:  # are they blank in other columns too?
            left_out = self.whole.reduce(lambda piece: coder.checked(piece)[2])
        notes = (*filter(None, [left_out.note()]), *self.template.notes)
        if found is None:
            raise DataError("Every weight is zero.")
        if ending and ending.adds_up:
            _over(self.parts, coder, _ending).refuse_total()
        return found, notes

    def _pass(self, summarise: Callable[[RegressionData], Any], first: bool) -> tuple[Any, ...]:
        coder, template = self.coder, self.template
        step = max(SLICE_CELLS // len(template.terms), 4 * len(template.terms))

        def each(piece: Piece) -> tuple[Any, ...]:
            rows, _, left_out = coder.checked(piece)
            slices = (slice(start, start + step) for start in range(0, len(rows.frame), step))
            found = reduce(merged, (summarise(_rows(template, rows, s)) for s in slices), None)
            return found, left_out, _ending(rows, 1) if first and len(rows.frame) else None

        return self.parts.reduce(each)


def read_source(
    first: Any,
    second: Any,
    intercept: bool = True,
    *,
    outcome: held.Outcome = "number",
    success: Any = None,
    per_row: Mapping[str, Any] | None = None,
    parts: Mapping[str, Any] | None = None,
) -> Source | None:
    """As `read_regression`, if anything is lazy. It learns the levels and the transforms."""
    stated = {name: value for name, value in (per_row or {}).items() if value is not None}
    tables = {TABLE: second} if isinstance(first, str) else {"x": first, "y": second}
    if second is None or (whole := partitions_of(**tables, **stated)) is None:
        return None
    table, sides = next(iter(tables)), held.right_sides(parts)
    sources = {name: value if isinstance(value, str) else None for name, value in stated.items()}
    spare, framed = [column for column in sources.values() if column], whole.layout[table]
    kinds: dict[str | None, pd.Series] = dict(
        (framed.labelled if table == TABLE else framed.frame).items()
    )
    design: Any
    if table == TABLE:
        formula = first if intercept else f"{first} - 1"
        design, checked = held.read_formulas(formula, sides.values(), _likeness(kinds, None), spare)
        columns, response = tuple(checked.columns), design.response_column
        coded = {
            name for name in columns if is_text(checked[name]) and not may_be_text(kinds[name])
        }
        stream = whole.only(TABLE, [*columns, *spare]) if is_lazy(second) else whole
    else:
        design = held.array_design(framed, intercept, spare)
        columns, response, coded, stream = design.input_names, None, set(), whole
        kinds = {None: whole.layout["y"].frame.iloc[:, 0]}
    is_column = response is not None or table != TABLE
    if is_column and (outcome in ("ordered", "unordered") or success is not None):
        coded.add(response)
    texts = [name for name in (*columns, None) if name in kinds and may_be_text(kinds[name])]
    coder = Coder(table, columns, tuple(stated), dict.fromkeys([*texts, *coded]))
    every, complete = _censuses(stream, coder, coded)

    if table == TABLE:
        design, checked = held.read_formulas(
            formula, sides.values(), _likeness(kinds, every), spare
        )
        labels = {name: own.cat.categories for name, own in checked.items() if is_text(own)}
    else:
        checked = pd.DataFrame(columns=columns, dtype=float)
        labels = (
            {None: as_labels(every[None], keep_unused=True).cat.categories}
            if outcome != "number" and every
            else {}
        )
    coder = replace(coder, labels={name: tuple(levels) for name, levels in labels.items()})
    inputs = [name for name in labels if name not in (None, response)]
    layout = checked.iloc[:0].assign(
        **{name: _used(complete[name], coder.labels[name]) for name in inputs}
    )

    def over(summarise: Callable[[pd.DataFrame, Array | None], Any]) -> Any:
        return _over(stream, coder, lambda rows: summarise(rows.frame, rows.extras.get("weights")))

    seen = (every if outcome == "binary" else complete).get(response) if is_column else None
    name = design.response_name if table == TABLE else str(kinds[None].name)
    coding = held.outcome_coding(seen, name, outcome, success)
    if table == TABLE:
        design = with_response(learned_design(design, layout, over), over)
    none = np.empty(0)
    fields: dict[str, Any] = {"levels" if isinstance(coding, tuple) else "coding": coding}
    fields["notes"] = tuple(note for column in every.values() for note in noted_spellings(column))
    frame = layout if table == TABLE else None
    matrix = np.empty((0, len(design.terms)))
    template = RegressionData(
        design, matrix, none, layout.index, name, sources=sources, frame=frame, **fields
    )
    designs = {}
    for part, text in sides.items():
        own = held.part_design(template, text)
        designs[part] = learned_design(own, own.training, over)
    return Source(stream, coder, replace(template, parts=designs), whole)


def _censuses(parts: Partitions, coder: Coder, coded: set[Any]) -> list[dict[Any, pd.Series]]:
    found = parts.reduce(lambda piece: coder.census(coded, piece)) if coder.labels else ({}, {})
    return [
        {name: own.likeness().reset_index(drop=True) for name, own in each.items()}
        for each in found
    ]


def _likeness(
    kinds: Mapping[Any, pd.Series], labels: Mapping[Any, pd.Series] | None
) -> pd.DataFrame:
    """A table that the readers of formulas treat as they would the whole. Without `labels`, a guess."""
    guess = {
        name: pd.Series(["a" if may_be_text(own) and labels is None else 0.0])
        for name, own in kinds.items()
    }
    return pd.DataFrame(guess | dict(labels or {}))


def _used(seen: pd.Series, levels: Any) -> pd.Series:
    """No rows, and the levels that complete rows have."""
    return with_levels(seen, levels).cat.remove_unused_categories().iloc[:0]


def _over(parts: Partitions, coder: Coder, summarise: Callable[[Checked], Any]) -> Any:
    def each(piece: Piece) -> tuple[Any, Omissions]:
        rows, _, left_out = coder.checked(piece)
        return summarise(rows) if len(rows.frame) else None, left_out

    found, left_out = parts.reduce(each)
    if found is None:
        left_out.note()
        raise DataError("Every weight is zero.")
    return found


def _rows(template: RegressionData, checked: Checked, part: slice) -> RegressionData:
    design, frame, raw, log_jacobian = template.design, checked.frame.iloc[part], None, None
    require_room(len(frame), len(design.terms))
    if isinstance(design, FormulaDesign):
        target, raw, log_jacobian = design.response(frame)
        matrix = design.matrix(frame)
    else:
        assert isinstance(design, ArrayDesign) and checked.target is not None
        ones = [np.ones(len(frame))] * design.intercept
        target, matrix = (
            checked.target.iloc[part],
            np.array([*ones, *(c.to_numpy() for _, c in frame.items())]).T,
        )
    inputs = design.input_names
    return replace(
        template,
        matrix=matrix,
        y=held.encoded(target, template.coding or template.levels),
        index=frame.index,
        raw=raw,
        log_jacobian=log_jacobian,
        x=frame[inputs[0]].to_numpy()
        if len(inputs) == 1 and not is_text(frame[inputs[0]])
        else None,
        frame=None if template.frame is None else frame,
        **as_fields({name: each[part] for name, each in checked.extras.items()}),
    )


def _ending(rows: Checked, most: int | None = None) -> Ending | None:
    columns = [rows.target, *(column for _, column in rows.frame.items())]
    amounts = [own for own in columns if own is not None and own.dtype == float]
    amounts += [rows.extras[name] for name in ("trials", "weights") if name in rows.extras]
    return Ending.of(np.column_stack(amounts[:most]), rows.frame.index) if amounts else None


def _as_given(value: Any, name: str) -> Any:
    if not isinstance(value, Framed):
        return value
    column = as_column(value, name).frame.iloc[:, 0]
    return column if value.indexed else column.array


def _is_clean(column: pd.Series) -> bool:
    """Whether it is floats, with none missing or huge. One quick product tells, with no copy."""
    with np.errstate(all="ignore"):
        return column.dtype == np.float64 and bool((cells := column.to_numpy()) @ cells < 1e200)
