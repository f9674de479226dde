"""The checked rows of a regression."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.design import INTERCEPT, ArrayDesign, Design, FormulaDesign
from bayesmodels.data.labels import BinaryCoding
from bayesmodels.data.table import joined_index
from bayesmodels.errors import DataError, counted, listing, suggest

_PER_ROW = ("matrix", "y", "raw", "log_jacobian", "offset", "x", "weights", "trials")


@record()
class RegressionData:
    """A design matrix and a response, without the rows in which either was missing.

    A row with a weight stands for so many *cases*. Scores see cases, as if rows were repeated.
    """

    design: Design
    matrix: Array
    y: Array
    """The response as modelled."""
    index: pd.Index
    response: str
    raw: Array | None = None
    """The user's own column, if `y` is a one-to-one transform of it."""
    log_jacobian: Array | None = None
    offset: Array | None = None
    """With the log of any exposure in it."""
    coding: BinaryCoding | None = None
    """Given if the response is a yes-or-no outcome."""
    notes: tuple[str, ...] = ()
    x: Array | None = None
    """The input from which the matrix was made, if that is one column of numbers."""
    weights: Array | None = None
    trials: Array | None = None
    levels: tuple[Any, ...] | None = None
    """Given if the response is a category. `y` then holds positions in this."""
    sources: Mapping[str, str | None] = field(default_factory=dict)
    """Which of offset, exposure, trials and weights were given, each with its column's name."""
    parts: Mapping[str, FormulaDesign] = field(default_factory=dict)
    """The designs of the formulas for "noise" and "zeros"."""
    frame: pd.DataFrame | None = None
    """The columns that a formula reads."""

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
        names = self.terms[self.has_intercept :]
        shown = [*names[:4], "..."] if len(names) > 5 else names
        return f"{self.response} ~ {' + '.join(shown)}{'' if self.has_intercept else ' - 1'}"

    @property
    def offsets(self) -> Array:
        return np.zeros(len(self.y)) if self.offset is None else self.offset

    @property
    def frequencies(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def n_cases(self) -> int:
        return len(self.y) if self.weights is None else int(self.weights.sum())

    @cached_property
    def input_patterns(self) -> Array:
        """A number for each row, which those with the same inputs and offset share."""
        inputs = self.held_inputs
        keys = inputs.reset_index(drop=True).set_axis(range(inputs.shape[1]), axis="columns")
        keys = keys.assign(offset=self.offsets)
        return keys.groupby(list(keys.columns), observed=True).ngroup().to_numpy()

    @cached_property
    def cases(self) -> Array:
        """The row of each case."""
        return np.repeat(np.arange(len(self.y)), self.frequencies.astype(int))

    @property
    def input_names(self) -> tuple[str, ...]:
        """The columns that any of the formulas reads."""
        return tuple(dict.fromkeys(name for each in self.designs for name in each.input_names))

    @property
    def designs(self) -> tuple[Design, ...]:
        return self.design, *self.parts.values()

    def part_formula(self, name: str) -> str:
        """The right side of the formula for "noise" or "zeros"."""
        return self.parts[name].formula.partition("` ~ ")[2].removesuffix(" + 1")

    @property
    def inputs(self) -> pd.DataFrame | None:
        """Those columns. Only a fit that was updated and then saved in format 1 lacks them."""
        names = list(self.input_names)
        if self.frame is not None:
            return self.frame[names]
        if isinstance(self.design, ArrayDesign):
            values = self.matrix[:, int(self.design.intercept) :]
            return pd.DataFrame(values, self.index, names, copy=False)
        return None if self.x is None else pd.DataFrame({names[0]: self.x}, self.index)

    @property
    def held_inputs(self) -> pd.DataFrame:
        if (inputs := self.inputs) is None:
            raise DataError("This fit's file does not hold the inputs of its rows. Fit it again.")
        return inputs

    def part(self, name: str) -> "RegressionData":
        """These rows under the formula for "noise" or "zeros", which by default is the mean's."""
        return self._parts.get(name, self)

    @cached_property
    def _parts(self) -> dict[str, "RegressionData"]:
        return {name: self._under(design, parts={}) for name, design in self.parts.items()}

    def _under(self, design: Design, **changes: Any) -> "RegressionData":
        inputs = self.held_inputs
        if isinstance(design, ArrayDesign):
            inputs = inputs[list(design.input_names)]
        is_sole = self.x is not None and design.input_names == self.design.input_names
        frame = inputs if isinstance(design, FormulaDesign) else None
        changes = {"frame": frame, "x": self.x if is_sole else None} | changes
        return replace(self, design=design, matrix=design.matrix(inputs), **changes)

    # Rows that are streamed do each of these three in a pass. The function must not hold the data.

    def over[T](self, summarise: Callable[["RegressionData"], T]) -> T:
        """A summary of the rows, of a kind that adds up over parts of them."""
        return summarise(self)

    def mapped(self, values: Callable[["RegressionData"], Array]) -> Array:
        """A number for each row, to be averaged."""
        return values(self)

    def reweighted(self, factors: Callable[["RegressionData"], Array]) -> "RegressionData":
        return replace(self, weights=self.frequencies * factors(self))

    @property
    def zero_cases(self) -> int:
        return int(self.frequencies[self.y == 0].sum())

    @cached_property
    def level_counts(self) -> Array:
        """The cases of each category of the response."""
        size = len(self.levels or ())
        return self.over(lambda rows: np.bincount(rows.y.astype(int), rows.weights, size))

    def take(self, rows: Array | slice) -> "RegressionData":
        """These rows, each with all its cases."""
        columns: dict[str, Any] = {name: values[rows] for name, values in self._per_row().items()}
        frame = None if self.frame is None else self.frame.iloc[rows]
        return replace(self, index=self.index[rows], frame=frame, **columns)

    def subset(self, rows: Array) -> "RegressionData":
        """These cases."""
        if self.weights is None:
            return self.take(rows)
        rows, counts = np.unique(self.cases[rows], return_counts=True)
        return replace(self.take(rows), weights=counts.astype(float))

    def followed_by(self, other: "RegressionData") -> "RegressionData":
        old, new = self._per_row(), other._per_row()
        if "weights" in old | new:
            old["weights"], new["weights"] = self.frequencies, other.frequencies
        if old.keys() != new.keys():
            raise DataError("The old and new rows must both have an offset, or neither.")
        columns: dict[str, Any] = {name: np.concatenate([old[name], new[name]]) for name in old}
        index, frame = joined_index(self.index, other.index), None
        if self.frame is not None and other.frame is not None:
            frame = pd.concat([self.inputs, other.inputs]).set_axis(index)
        return replace(self, index=index, frame=frame, notes=self.notes + other.notes, **columns)

    def with_inputs(self, inputs: pd.DataFrame) -> "RegressionData":
        """The same rows with other values of their checked inputs."""
        own = inputs if isinstance(self.design, FormulaDesign) else inputs[list(self.input_names)]
        x = None if self.x is None else inputs[self.design.input_names[0]].to_numpy(float)
        frame = inputs if isinstance(self.design, FormulaDesign) else None
        return replace(self, matrix=self.design.matrix(own), frame=frame, x=x)

    def coding_of(self, rows: "RegressionData") -> "RegressionData":
        """Rows that were read under this design, with all else that this model says of them."""
        return replace(rows, response=self.response, sources=self.sources, parts=self.parts)

    def read_columns(self, new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        """Some columns of the user's new data, coded as the fitted ones. Gaps are kept."""
        if isinstance(self.design, FormulaDesign):
            return self.design.like_training(new, names)
        return self.design.inputs(new)

    def read_inputs(self, new: Any) -> pd.DataFrame:
        """The user's new inputs, checked and complete."""
        inputs = self.read_columns(new, self.input_names)
        absent = inputs.isna()
        if (rows := absent.any(axis="columns").to_numpy()).any():
            raise DataError(
                f"Cannot predict {counted(int(rows.sum()), 'row')} ({listing(inputs.index[rows])}) "
                f"with missing values in {listing(inputs.columns[absent.any()])}. Fill or drop them."
            )
        return inputs

    def without(self, term: str) -> "RegressionData":
        """The same rows, with a term taken out of the formula, or a column out of X."""
        design = self.design
        if isinstance(design, FormulaDesign):
            known = term_labels(design)
            smaller = replace(design, formula=f"{design.formula} - ({term})")
            if len(term_labels(smaller)) < len(known):
                if _spans_constant(design) and not _spans_constant(smaller):
                    # In `y ~ 0 + arm` the levels hold the overall mean, which is not in question.
                    smaller = replace(smaller, formula=f"{smaller.formula} + 1")
                if not smaller.terms:
                    raise DataError(f"Without {term!r} no term is left. Add an intercept.")
                return self._under(smaller)
        elif isinstance(design, ArrayDesign) and term in (known := design.layout.columns):
            rest = tuple(name for name in known if name != term)
            layout = replace(design.layout, values=np.empty((0, len(rest))), columns=rest)
            return self._under(replace(design, layout=layout))
        else:
            known = design.input_names * isinstance(design, ArrayDesign)
        raise DataError(f"The model has no term {term!r}. {suggest(term, known)}")

    def _per_row(self) -> dict[str, Array]:
        return {name: values for name in _PER_ROW if (values := getattr(self, name)) is not None}


def term_labels(design: FormulaDesign) -> tuple[str, ...]:
    """The terms of a formula as they are written, but for the intercept."""
    parsed = design.parsed
    factors = ([f.expr for f in term.factors if f.expr in parsed.factors] for term in parsed.terms)
    return tuple(":".join(parsed.factors[key].label for key in keys) for keys in factors if keys)


def _spans_constant(design: FormulaDesign) -> bool:
    return any(
        all(factor.spans_intercept and not factor.reduced for factor in block.factors)
        for block in design.blocks
    )
