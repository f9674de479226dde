"""The predictors and response of a regression, from a formula or from arrays."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data import formula as formulas
from bayesmodels.data.frames import as_frame, select
from bayesmodels.data.labels import as_labels, with_levels
from bayesmodels.data.numbers import as_numbers, is_text, refuse_infinite
from bayesmodels.data.table import Table
from bayesmodels.errors import DataError, counted, listing

INTERCEPT = "Intercept"


class Design(Protocol):
    """A stored coding, which turns new inputs into the columns that were fitted."""

    @property
    def terms(self) -> tuple[str, ...]: ...

    @property
    def input_names(self) -> tuple[str, ...]: ...

    def inputs(self, new: Any) -> pd.DataFrame:
        """The columns that the design reads, checked. Missing cells are kept."""

    def matrix(self, inputs: pd.DataFrame) -> Array:
        """The design matrix of complete inputs: (rows, terms)."""


@record("array_design")
class ArrayDesign:
    """The user's columns as they stand, after an intercept if one is wanted."""

    layout: Table
    """The fitted table's columns, without its rows."""
    intercept: bool

    @property
    def terms(self) -> tuple[str, ...]:
        return (INTERCEPT,) * self.intercept + self.layout.columns

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.layout.columns

    def inputs(self, new: Any) -> pd.DataFrame:
        return self.layout.matching(new).to_frame()

    def matrix(self, inputs: pd.DataFrame) -> Array:
        matrix = np.ones((len(inputs), len(self.terms)))
        matrix[:, int(self.intercept) :] = inputs.to_numpy()
        return matrix


@record("formula_design")
class FormulaDesign:
    """A formula, with the rows from which it learned its levels, centres and knots."""

    formula: str
    columns: tuple[str, ...]
    """What a dot in the formula stands for, the response aside."""
    training: pd.DataFrame

    @cached_property
    def parsed(self) -> formulas.Parsed:
        return formulas.parse(self.formula, self.columns)

    @cached_property
    def _predictors(self) -> Any:
        _require_modest_width(self.parsed, self.training)
        return _evaluate(self.parsed.predictors, self.training).model_spec

    @cached_property
    def _response(self) -> Any:
        return _evaluate(self.parsed.response, self.training).model_spec

    @cached_property
    def _plain_terms(self) -> tuple[str, ...] | None:
        """The terms, if each is a numeric column as it stands. Those need no evaluating."""
        names = [str(term.factors[0].expr) for term in self.parsed.predictors]
        for name, term in zip(names, self.parsed.predictors, strict=True):
            looked_up = term.factors[0].eval_method.value == "lookup"
            numeric = not is_text(self.training[name]) if looked_up else name == "1"
            if len(term.factors) > 1 or not numeric or (looked_up and name == "1"):
                return None
        limits.require_at_most("The number of design columns", len(names), limits.DESIGN_COLUMNS)
        return tuple(INTERCEPT if name == "1" else name for name in names)

    @property
    def terms(self) -> tuple[str, ...]:
        return self._plain_terms or tuple(self._predictors.column_names)

    @property
    def response_name(self) -> str:
        return str(self.parsed.response[0].factors[0].expr)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.parsed.reads(self.parsed.predictors).columns

    def inputs(self, new: Any) -> pd.DataFrame:
        return self.like_training(new, self.input_names)

    def like_training(self, new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        """Some columns of new data, coded as they were in training."""
        if isinstance(new, pd.Series) and new.name not in names and set(names) <= set(new.index):
            new = new.to_frame().T.infer_objects()
        framed = as_frame(new, "the new data")
        frame = framed.frame
        if not framed.named and len(names) == frame.shape[1] == 1:
            frame = frame.set_axis(list(names), axis="columns")
        columns = {
            name: with_levels(column, list(self.training[name].cat.categories))
            if is_text(self.training[name])
            else as_numbers(column)
            for name, column in select(frame, list(names), "The new data").items()
        }
        return _assemble(columns, frame.index)

    def matrix(self, inputs: pd.DataFrame) -> Array:
        if self._plain_terms:
            columns = inputs.assign(**{INTERCEPT: 1.0})[list(self._plain_terms)]
            return np.array(columns, dtype=float, order="C")
        matrix = np.array(_evaluate(self._predictors, inputs), dtype=float, order="C")
        _require_defined(matrix, self.terms, inputs.index)
        return matrix

    def response(self, frame: pd.DataFrame) -> tuple[pd.Series, Array | None, Array | None]:
        """The response as modelled; and, if that transforms one column, it and log |dt/dy|."""
        name, sources = self.response_name, self.parsed.reads(self.parsed.response).columns
        if sources == (name,):
            return frame[name], None, None

        def transform(changes: Mapping[str, Array]) -> Array:
            values = np.asarray(_evaluate(self._response, frame.assign(**changes)), dtype=float)
            if values.shape[1] != 1:
                raise DataError(f"The response {name!r} must be one column of numbers.")
            return values[:, 0]

        modelled = pd.Series(transform({}), index=frame.index, name=name)
        _require_defined(modelled.to_numpy()[:, None], (name,), frame.index)
        # In I(y / x) ~ x the predictor is given, so the response is still a function of y alone.
        own = sources if len(sources) == 1 else [s for s in sources if s not in self.input_names]
        if len(own) != 1 or is_text(frame[own[0]]):
            return modelled, None, None
        raw = frame[own[0]].to_numpy()
        slope = _derivative(lambda values: transform({own[0]: values}), raw)
        one_to_one = np.all(np.isfinite(slope)) and (np.all(slope > 0) or np.all(slope < 0))
        return (modelled, raw, np.log(np.abs(slope))) if one_to_one else (modelled, None, None)


def read_formula(formula: str, data: Any) -> tuple[FormulaDesign, pd.DataFrame]:
    """A design that has not yet seen rows, and the checked columns that its formula reads."""
    frame = as_frame(data, "the data").frame
    columns = tuple(name for name in frame.columns if not name.startswith("Unnamed: "))
    parsed = formulas.parse(formula, columns)
    uses = parsed.reads(parsed.response) | parsed.reads(parsed.predictors)
    if clash := {"np", "contr", INTERCEPT} & set(uses.columns):
        raise DataError(f"A formula cannot use a column named {listing(clash)}. Rename it.")
    checked = {}
    for name, column in select(frame, list(uses.columns), "The data").items():
        if name in uses.as_labels:
            checked[name] = as_labels(column.astype("category"))
        elif is_text(column):
            checked[name] = _as_factor(column)
        else:
            checked[name] = as_numbers(column)
    return FormulaDesign(formula, columns, pd.DataFrame()), _assemble(checked, frame.index)


def trained(design: FormulaDesign, complete: pd.DataFrame) -> FormulaDesign:
    """The design, with its levels, centres and knots taken from these rows."""
    present = {
        name: column.cat.remove_unused_categories()
        for name, column in complete.items()
        if is_text(column)
    }
    return replace(design, training=complete.assign(**present))


def _assemble(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    unlabelled = {name: getattr(values, "array", values) for name, values in columns.items()}
    return pd.DataFrame(unlabelled, index=index.copy())


def _as_factor(column: pd.Series) -> pd.Series:
    labels = as_labels(column)
    levels, rows = len(labels.cat.categories), labels.count()
    if levels > max(5, 0.8 * rows) and not isinstance(column.dtype, pd.CategoricalDtype):
        raise DataError(
            f"Column {column.name!r} has {levels:,} different labels in {rows:,} rows, such as "
            f"{labels.dropna().iloc[0]!r}, so it looks like an identifier or free text. Leave it "
            f"out, or write C({column.name}) to give each label a coefficient."
        )
    return labels


def _evaluate(spec: Any, frame: pd.DataFrame) -> Any:
    from formulaic import model_matrix
    from formulaic.errors import DataMismatchWarning, FormulaicError

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            return model_matrix(
                spec,
                frame.reset_index(drop=True),
                context=formulas.ELEMENTWISE,
                na_action="ignore",
                output="numpy",
            )
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        raise DataError(f"Cannot evaluate the formula: {error}") from None


def _require_modest_width(parsed: formulas.Parsed, frame: pd.DataFrame) -> None:
    def width(expression: str) -> int:
        uses = parsed.uses[expression]
        coded = [n for n in uses.columns if is_text(frame[n]) or expression.startswith("C(")]
        return max([uses.size, *(frame[name].nunique() for name in coded)])

    total = sum(prod(width(factor.expr) for factor in term.factors) for term in parsed.predictors)
    limits.require_at_most(
        "The number of design columns", total, limits.DESIGN_COLUMNS, "Use fewer terms or levels."
    )


def _require_defined(matrix: Array, terms: tuple[str, ...], index: pd.Index) -> None:
    for term, column in zip(terms, matrix.T, strict=True):
        if (undefined := ~np.isfinite(column)).any():
            raise DataError(
                f"{term!r} is infinite or undefined in {counted(int(undefined.sum()), 'row')} "
                f"({listing(index[undefined])}). A log, for example, needs values above zero."
            )
        refuse_infinite(column, term, index)


def _derivative(function: Callable[[Array], Array], x: Array) -> Array:
    """An elementwise central difference, with a step that follows the size of each value."""
    step = 1e-5 * np.where(x != 0, np.abs(x), np.abs(x[x != 0]).min(initial=1.0))
    with np.errstate(all="ignore"):
        return (function(x + step) - function(x - step)) / ((x + step) - (x - step))
