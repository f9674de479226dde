"""The rows of a regression that has group terms, smooths or serial errors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from difflib import get_close_matches
from itertools import count, islice
from typing import Any, Self

import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import Design, FormulaDesign
from bayesmodels.data.formulas.random_algebra import left_design, terms_without
from bayesmodels.data.formulas.random_designs import RandomDesign, TermRows
from bayesmodels.data.formulas.random_terms import Written, split_terms
from bayesmodels.data.formulas.serial_design import UNKNOWN_TIME, SerialDesign, as_times
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import as_frame, as_row
from bayesmodels.data.tables.labels import with_levels
from bayesmodels.data.tables.numbers import is_text
from bayesmodels.errors import DataError
from bayesmodels.numerics.smooth_basis import Fences, fences_of

NEAR_NAME = 0.75
"""The similarity, by difflib, of two names of four letters that differ in one."""


@record()
class GroupedRows(RegressionData):
    """The rows of a regression, with the columns of its group terms and smooths."""

    random: tuple[RandomDesign, ...] = ()
    random_rows: tuple[TermRows, ...] = ()
    """For each design in `random`, its columns and levels at these rows."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """The whole formula of the mean, and the right side of each other part."""
    serial: SerialDesign | None = None
    """The term that correlates the errors, if there is one."""

    @classmethod
    def of(
        cls,
        fixed: RegressionData,
        random: Sequence[RandomDesign],
        texts: Mapping[str, str],
        serial: SerialDesign | None = None,
    ) -> "GroupedRows":
        """Evaluate random terms at the rows of a regression's fixed part."""
        rows = tuple(design.rows(fixed.frame) for design in random)
        return cls(
            **_fixed_fields(fixed),
            random=tuple(random),
            random_rows=rows,
            texts=texts,
            serial=serial,
        )

    @property
    def fixed(self) -> RegressionData:
        """The same rows without the random terms."""
        return RegressionData(**_fixed_fields(self))

    @property
    def formula(self) -> str:
        return " ".join(self.texts["mean"].split())

    def part_formula(self, name: str) -> str:
        return self.texts[name]

    @property
    def keys(self) -> tuple[str, ...]:
        """The names of the grouping columns."""
        return tuple(dict.fromkeys(key for term in self.written for key in term.keys))

    @property
    def written(self) -> list[Written]:
        """Every random term as it was written, with any serial one last."""
        return [term.written for term in (*self.random, self.serial) if term]

    @property
    def designs(self) -> tuple[Design, ...]:
        return (*super().designs, *(term.design for term in self.random))

    @property
    def input_names(self) -> tuple[str, ...]:
        times = (self.serial.time,) if self.serial else ()
        return tuple(dict.fromkeys(super().input_names + self.keys + times))

    def take(self, rows: Array | slice) -> Self:
        taken = tuple(term.take(rows) for term in self.random_rows)
        return replace(super().take(rows), random_rows=taken)

    def followed_by(self, other: RegressionData) -> "GroupedRows":
        """Append new rows. Their new groups become further levels, with effects of their own."""
        joined, frames = self.fixed.followed_by(other), (self.held_inputs, other.held_inputs)
        frame = pd.concat(frames).set_axis(joined.index)
        for key in self._only_keys:
            groups = dict.fromkeys(label for rows in frames for label in rows[key].cat.categories)
            frame[key] = pd.Categorical(frame[key], pd.Index(list(groups), dtype=object))
        random = [term.learned(frame) for term in self.random]
        if self.serial:
            self.serial.require_distinct_times(frame)
        return self.of(replace(joined, frame=frame), random, self.texts, self.serial)

    def with_inputs(self, inputs: pd.DataFrame) -> "GroupedRows":
        return self.of(super().with_inputs(inputs), self.random, self.texts, self.serial)

    def coding_of(self, rows: RegressionData) -> "GroupedRows":
        return self.of(super().coding_of(rows), self.random, self.texts, self.serial)

    def read_columns(self, new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        """Read columns of new data, in which an unseen label is a new group.

        If a grouping column is absent, each row is a new group of its own.
        """
        keys = [name for name in names if name in self._only_keys]
        times = [name for name in names if name == self._only_time]
        optional = [*keys, *times]
        if isinstance(new, pd.Series):  # as a row, it too may lack some of them
            new = as_row(new, [name for name in names if name not in optional or name in new.index])
        table = as_frame(as_row(new, names), "the new data")
        frame = super().read_columns(new, tuple(name for name in names if name not in optional))
        for time in times:
            frame[time] = as_times(table.labelled[time]) if time in table.labelled else UNKNOWN_TIME
        for key in keys:
            known = self.held_inputs[key].cat.categories
            if key in table.labelled:
                frame[key] = with_levels(table.labelled[key], known, extend=True).array
            else:
                _refuse_misnamed(key, known, table.labelled, self._fitted_columns)
                unused = (label for n in count(1) if (label := f"(new {n})") not in known)
                labels = pd.Index(list(islice(unused, len(frame))), dtype=object)
                frame[key] = pd.Categorical(labels, labels)
        return frame

    def without(self, term: str) -> RegressionData:
        """Drop a fixed term, some columns of a group term, a smooth with its lines, or serial errors."""
        fixed, written, serial = self.fixed, [design.written for design in self.random], self.serial
        fixed_terms, random_terms = split_terms(term, "mean", with_lines=False)
        for dropped in random_terms:
            if not dropped.is_serial:
                written = terms_without(written, dropped, formula_design(self))
            elif serial and serial.written == dropped:
                serial = None
            else:
                raise DataError(f"The model has no term {dropped.text!r}.")
        needed = {line for kept in written if kept.part == "mean" for line in kept.lines}
        lines = [line for dropped in random_terms for line in dropped.lines if line not in needed]
        if unwanted := [*([] if fixed_terms == "1" else [fixed_terms]), *lines]:
            fixed = replace(fixed.without(" + ".join(unwanted)), frame=self.frame)
        unchanged = {design.written: design for design in self.random}
        random = [
            unchanged.get(kept) or random_design(kept, self._name_of(kept), fixed)
            for kept in written
        ]
        texts = {**self.texts, "mean": f"{self.texts['mean']} - {term}"}
        return self.of(fixed, random, texts, serial) if random or serial else fixed

    def _name_of(self, term: Written) -> str:
        return next(
            design.name
            for design in self.random
            if (design.part, design.written.keys) == (term.part, term.keys)
        )

    @property
    def _fitted_columns(self) -> set[str]:
        """The names of the fitted table's columns."""
        return {*formula_design(self).columns, *self.keys, *filter(None, self.sources.values())}

    @property
    def _only_keys(self) -> tuple[str, ...]:
        """The grouping columns that no formula also reads as a predictor."""
        return tuple(key for key in self.keys if key not in self._predictors)

    @property
    def _only_time(self) -> str | None:
        """The serial term's column of times, unless a formula also reads it."""
        is_only = self.serial and self.serial.time not in {*self._predictors, *self.keys}
        return self.serial.time if self.serial and is_only else None

    @property
    def _predictors(self) -> set[str]:
        return {name for design in self.designs for name in design.input_names}


def _refuse_misnamed(key: str, groups: pd.Index, new: pd.DataFrame, fitted: set[str]) -> None:
    """Refuse new rows that lack the grouping column only because it is under another name."""
    if key in new.index.names:
        raise DataError(f"The groups {key!r} are in the index of the new data. Use reset_index().")
    for name in (name for name in new.columns if name not in fitted):
        is_near = key.casefold() in re.split(r"[\W_]+", name.casefold()) or get_close_matches(
            name.casefold(), [key.casefold()], cutoff=NEAR_NAME
        )
        if is_near or (is_text(new[name]) and new[name].astype(object).isin(groups).all()):
            raise DataError(
                f"The new data have no column {key!r}, but have {name!r}. If that holds the groups, "
                "rename it; if the rows are of new groups, leave it out."
            )


def random_design(
    term: Written,
    name: str,
    fixed: RegressionData,
    levels: Sequence[Any] = (),
    fences: Fences | None = None,
) -> RandomDesign:
    """Make a random term's design. A saved one brings `levels` and `fences`; a new one learns them."""
    design = left_design(term, formula_design(fixed))
    if not design.terms:
        raise DataError(f"The group term {term.text!r} has nothing left of its bar.")
    term = replace(term, width=len(design.terms))
    if not (term.keys or levels or term.second or term.period):
        fences = fences_of(design.matrix(design.training)[:, 0])
    return RandomDesign(name, term, design, tuple(levels), fences).learned(fixed.frame)


def formula_design(data: RegressionData) -> FormulaDesign:
    """Return the design of the fixed terms. A model with random terms always has a formula."""
    assert isinstance(data.design, FormulaDesign)
    return data.design


def _fixed_fields(data: RegressionData) -> dict[str, Any]:
    return {name: getattr(data, name) for name in RegressionData.__dataclass_fields__}
