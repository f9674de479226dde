"""The checked rows of a regression, with the formulas and inputs from which they were made."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import (
    INTERCEPT,
    ArrayDesign,
    Design,
    FormulaDesign,
    design_without,
)
from bayesmodels.data.regression.row_arrays import RegressionArrays, row_arrays, with_row_arrays
from bayesmodels.data.tables.table import joined_index
from bayesmodels.errors import DataError, counted, listing

COLUMNS_SHOWN = 5
"""A formula that describes arrays lists at most this many columns, so that it fits in a title."""


@record()
class RegressionData(RegressionArrays):
    """The rows that a regression is fitted to, or predicts.

    `RegressionArrays` holds their arrays. This class adds what needs their designs: the inputs, the
    same rows under another formula, new inputs, and summaries that also work on streamed rows.
    """

    # The formulas and their inputs

    @property
    def terms(self) -> tuple[str, ...]:
        return self.design.terms

    @property
    def has_intercept(self) -> bool:
        return self.terms[0] == INTERCEPT

    @property
    def formula(self) -> str:
        """The user's formula, or one that describes the arrays."""
        if isinstance(self.design, FormulaDesign):
            return " ".join(self.design.formula.split())
        names = self.terms[1:] if self.has_intercept else self.terms
        shown = [*names[: COLUMNS_SHOWN - 1], "..."] if len(names) > COLUMNS_SHOWN else names
        return f"{self.response} ~ {' + '.join(shown)}{'' if self.has_intercept else ' - 1'}"

    def part_formula(self, name: str) -> str:
        """Return the right side of the formula for "noise" or "zeros", as the user wrote it."""
        return self.parts[name].formula.partition("` ~ ")[2].removesuffix(" + 1")

    @property
    def designs(self) -> tuple[Design, ...]:
        """The design of every formula, that of the mean first."""
        return self.design, *self.parts.values()

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the columns that any of the formulas reads."""
        return tuple(dict.fromkeys(name for design in self.designs for name in design.input_names))

    @property
    def inputs(self) -> pd.DataFrame | None:
        """The input columns. Only a fit that was updated and then saved in format 1 lacks them."""
        names = list(self.input_names)
        if self.frame is not None:
            return self.frame[names]
        if isinstance(self.design, ArrayDesign):
            values = self.matrix[:, int(self.design.intercept) :]
            return pd.DataFrame(values, self.index, names, copy=False)
        return None if self.x is None else pd.DataFrame({names[0]: self.x}, self.index)

    @property
    def held_inputs(self) -> pd.DataFrame:
        """The input columns, for a call that cannot do without them."""
        if (inputs := self.inputs) is None:
            raise DataError("This fit's file does not hold the inputs of its rows. Fit it again.")
        return inputs

    @cached_property
    def input_patterns(self) -> Array:
        """A number for each row, shared by the rows that have the same inputs and offset."""
        inputs = self.held_inputs
        keys = inputs.reset_index(drop=True).set_axis(range(inputs.shape[1]), axis="columns")
        keys = keys.assign(offset=self.offsets)
        return keys.groupby(list(keys.columns), observed=True).ngroup().to_numpy()

    # The same rows under another formula

    def part(self, name: str) -> "RegressionData":
        """Return these rows under the formula for "noise" or "zeros", by default the mean's."""
        return self._parts.get(name, self)

    def without(self, term: str) -> "RegressionData":
        """Return these rows with a term taken out of the formula, or a column out of X."""
        return self._under(design_without(self.design, term))

    @cached_property
    def _parts(self) -> dict[str, "RegressionData"]:
        return {name: self._under(design, parts={}) for name, design in self.parts.items()}

    def _under(self, design: Design, **changes: Any) -> "RegressionData":
        """Rebuild the design matrix under another design of the same inputs."""
        inputs = self.held_inputs
        if isinstance(design, ArrayDesign):
            inputs = inputs[list(design.input_names)]
        x = self.x if design.input_names == self.design.input_names else None
        frame = inputs if isinstance(design, FormulaDesign) else None
        changes = {"frame": frame, "x": x} | changes
        return replace(self, design=design, matrix=design.matrix(inputs), **changes)

    # Summaries. Streamed rows make a pass for each, so the functions must not hold the data.

    def over[T](self, summarise: Callable[["RegressionData"], T]) -> T:
        """Summarise the rows, by a function whose results add up over partitions of them."""
        return summarise(self)

    def mapped(self, values: Callable[["RegressionData"], Array]) -> Array:
        """Compute a number for each row. Streamed rows give only its mean, variance and range."""
        return values(self)

    def reweighted(self, factors: Callable[["RegressionData"], Array]) -> "RegressionData":
        """Multiply each row's weight by a factor that is computed from the rows."""
        return replace(self, weights=self.frequencies * factors(self))

    @property
    def zero_cases(self) -> int:
        """The number of cases whose response is zero."""
        return int(self.frequencies[self.y == 0].sum())

    @cached_property
    def level_counts(self) -> Array:
        """The number of cases in each category of the response. Shape (levels,)."""
        size = len(self.levels or ())
        return self.over(lambda rows: np.bincount(rows.y.astype(int), rows.weights, size))

    # New rows

    def followed_by(self, other: "RegressionData") -> "RegressionData":
        """Append rows that were read under the same design."""
        old, new = row_arrays(self), row_arrays(other)
        if "weights" in old | new:
            old["weights"], new["weights"] = self.frequencies, other.frequencies
        if old.keys() != new.keys():
            raise DataError("The old and new rows must both have an offset, or neither.")
        arrays = {name: np.concatenate([old[name], new[name]]) for name in old}
        index, frame = joined_index(self.index, other.index), None
        if self.frame is not None and other.frame is not None:
            frame = pd.concat([self.inputs, other.inputs]).set_axis(index)
        notes = self.notes + other.notes
        return with_row_arrays(self, arrays, index=index, frame=frame, notes=notes)

    def with_inputs(self, inputs: pd.DataFrame) -> "RegressionData":
        """Return the same rows with other values of their checked inputs."""
        x = None if self.x is None else inputs[self.design.input_names[0]].to_numpy(float)
        if isinstance(self.design, FormulaDesign):
            return replace(self, matrix=self.design.matrix(inputs), frame=inputs, x=x)
        matrix = self.design.matrix(inputs[list(self.input_names)])
        return replace(self, matrix=matrix, frame=None, x=x)

    def coding_of(self, rows: "RegressionData") -> "RegressionData":
        """Give rows that were read under this design the model's other formulas and names."""
        return replace(rows, response=self.response, sources=self.sources, parts=self.parts)

    def read_columns(self, new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        """Read some columns of new data, coded as the fitted ones are. Gaps are kept."""
        if isinstance(self.design, FormulaDesign):
            return self.design.like_training(new, names)
        return self.design.inputs(new)

    def read_inputs(self, new: Any) -> pd.DataFrame:
        """Read the inputs of rows to predict, refusing any row that has a gap."""
        inputs = self.read_columns(new, self.input_names)
        absent = inputs.isna()
        if (rows := absent.any(axis="columns").to_numpy()).any():
            raise DataError(
                f"Cannot predict {counted(int(rows.sum()), 'row')} ({listing(inputs.index[rows])}) "
                f"with missing values in {listing(inputs.columns[absent.any()])}. Fill or drop them."
            )
        return inputs
