"""Designs: the stored codings that turn a regression's inputs into its design matrix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.evaluation import Evaluator, evaluating
from bayesmodels.data.formulas.expressions import Expression, column_of
from bayesmodels.data.formulas.factors import INTERCEPT, Block, fill, learn_blocks
from bayesmodels.data.formulas.parsing import Parsed, parse, quoting_hint, refuse_misleading
from bayesmodels.data.tables.frames import as_frame, as_row, select, with_columns
from bayesmodels.data.tables.labels import as_factor, as_labels, with_levels
from bayesmodels.data.tables.numbers import LARGEST_VALUE, as_numbers, is_text, refuse_infinite
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, counted, listing, suggest

PROBE_COUNT = 5
"""The quantiles of a response's column, ends included, at which its transform's slope is tried."""
SAVED_ROW_LABELS = re.compile(r"Unnamed: .*|rownames")
"""The names of columns that only number the rows of a saved table, which `y ~ .` skips. pandas calls a
column without a heading "Unnamed: 0", and tables exported from R have "rownames"."""


class Design(Protocol):
    """A stored coding, which turns new inputs into the columns that were fitted."""

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the design matrix's columns."""

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the user's columns that the design reads."""

    def inputs(self, new: Any) -> pd.DataFrame:
        """Check and return the columns of new data that the design reads, keeping any gaps."""

    def matrix(self, inputs: pd.DataFrame) -> Array:
        """Build the design matrix of complete inputs. Shape (rows, terms)."""


@record()
class ArrayDesign:
    """The design of `fit(X, y)`: the user's columns unchanged, after an intercept if one is wanted."""

    layout: Table
    """The fitted table's columns, without its rows."""
    intercept: bool

    @property
    def terms(self) -> tuple[str, ...]:
        return (INTERCEPT, *self.layout.columns) if self.intercept else self.layout.columns

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.layout.columns

    def inputs(self, new: Any) -> pd.DataFrame:
        return self.layout.matching(new).to_frame()

    def matrix(self, inputs: pd.DataFrame) -> Array:
        matrix = np.ones((len(inputs), len(self.terms)))
        matrix[:, int(self.intercept) :] = inputs.to_numpy()
        return matrix


@record()
class FormulaDesign:
    """The design of a formula, with the rows from which it learns its levels, centres and knots."""

    formula: str
    columns: tuple[str, ...]
    """The columns that a dot in the formula stands for, unless the response reads them."""
    training: pd.DataFrame

    @cached_property
    def parsed(self) -> Parsed:
        return parse(self.formula, self.columns)

    @cached_property
    def _fitted_rows(self) -> Evaluator:
        return Evaluator(select(self.training, list(self.parsed.columns), "The data"), {})

    @cached_property
    def blocks(self) -> list[Block]:
        return learn_blocks(self.parsed.terms, self.parsed.factors, self._fitted_rows)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        names = [name for block in self.blocks for name in block.names()]
        if len(set(names)) < len(names):
            names = [name for block in self.blocks for name in block.names(quoted=True)]
        return tuple(names)

    @property
    def response_name(self) -> str:
        return self.parsed.response.label

    @property
    def response_column(self) -> str | None:
        """The column that is the response, unless the formula transforms it."""
        return column_of(self.parsed.response.core)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return self.parsed.inputs

    def inputs(self, new: Any) -> pd.DataFrame:
        return self.like_training(new, self.input_names)

    def like_training(self, new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        """Read the named columns of new data, coding their labels by the fitted levels."""
        framed = as_frame(as_row(new, names), "the new data")
        frame = framed.labelled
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
        matrix = fill(self.blocks, replace(self._fitted_rows, frame=inputs))
        require_defined(matrix, self.terms, inputs.index)
        return matrix

    def factored(
        self, inputs: pd.DataFrame
    ) -> tuple[list[Array], list[tuple[str, ...]], list[tuple[int, ...]]]:
        """Express each design column as a product of the columns of its factors.

        It returns three lists: every column of every factor, each of shape (rows,); the inputs that
        each of those reads; and, for each design column, the positions of those that it multiplies.
        """
        rows = replace(self._fitted_rows, frame=inputs)
        factor_columns: list[Array] = []
        inputs_read: list[tuple[str, ...]] = []
        products: list[tuple[int, ...]] = []
        for block in self.blocks:
            spans: list[range] = []
            for factor in block.factors:
                values = factor.values(rows) * (1.0 if spans else block.scale)
                spans.append(range(len(factor_columns), len(factor_columns) + values.shape[1]))
                factor_columns.extend(values.T)
                inputs_read.extend([factor.expression.columns] * values.shape[1])
            products.extend(positions[::-1] for positions in product(*reversed(spans)))
        return factor_columns, inputs_read, products

    def response(self, frame: pd.DataFrame) -> tuple[pd.Series, Array | None, Array | None]:
        """Evaluate the response t as it is modelled, with what is needed to score it in user units.

        If t is a one-to-one transform of a column y, it returns t, y and the log Jacobian log
        |dt/dy|. Otherwise the last two are None. The log Jacobian is not finite where the slope is
        zero or infinite, as for a square root at zero.
        """
        if self.response_column is not None:
            return frame[self.response_column], None, None
        source, name = self._transformed_column, self.response_name
        modelled = pd.Series(self._modelled_response(frame), index=frame.index, name=name)
        if source is None:
            return modelled, None, None
        slope = self._slope(frame, source)
        if self._changes_direction(frame, source, slope):
            raise DataError(f"{name!r} is not one-to-one over the old and new rows.")
        with np.errstate(divide="ignore"):
            return modelled, frame[source].to_numpy(), np.log(np.abs(slope))

    @cached_property
    def _transformed_column(self) -> str | None:
        """The column in which the response is one-to-one over the fitted rows, if there is one."""
        frame = self.training
        self._modelled_response(frame)  # evaluated first, so that any centres are learned
        if (source := self.source_column) is None:
            return None
        slope = self._slope(frame, source)
        # A slope may vanish at a point, as that of a cube does, but not along a stretch.
        flat = frame[source][slope == 0].nunique() > 1
        regular = np.isfinite(slope) & (slope != 0)
        return (
            None
            if flat or not regular.any() or self._changes_direction(frame, source, slope)
            else source
        )

    @property
    def source_column(self) -> str | None:
        """The one numeric column of which the response is a function, if there is one."""
        # In I(y / x) ~ x the predictor is given, so the response is still a function of y alone.
        columns = self.parsed.response.columns
        candidates = (
            columns
            if len(columns) == 1
            else [name for name in columns if name not in self.input_names]
        )
        return (
            None if len(candidates) != 1 or is_text(self.training[candidates[0]]) else candidates[0]
        )

    def _probe_values(self, source: str) -> Sequence[float]:
        """Return a few fitted values of the response's column, which span its range."""
        shares = np.linspace(0, 1, PROBE_COUNT)
        return np.quantile(self.training[source], shares, method="nearest").tolist()

    def _changes_direction(self, frame: pd.DataFrame, source: str, slope: Array) -> bool:
        """Return whether any row's slope has the other sign at one of the probe values."""
        return any(
            np.any(
                np.sign(slope) * np.sign(self._slope(with_columns(frame, {source: value}), source))
                < 0
            )
            for value in self._probe_values(source)
        )

    def _slope(self, frame: pd.DataFrame, source: str) -> Array:
        with evaluating(self.response_name):
            slope = replace(self._fitted_rows, frame=frame).slope(self.parsed.response.tree, source)
        return np.broadcast_to(slope, len(frame))

    def _modelled_response(self, frame: pd.DataFrame) -> Array:
        response = self.parsed.response
        with evaluating(response.label):
            rows = replace(self._fitted_rows, frame=frame)
            values = None if response.coding else rows.numbers(response.tree)
        if values is None or values.ndim != 1:
            raise DataError(f"The response {response.label!r} must be one column of numbers.")
        require_defined(values[:, None], (response.label,), frame.index)
        return values


def read_formula(
    formula: str, data: Any, spare: list[str] | None = None
) -> tuple[FormulaDesign, pd.DataFrame]:
    """Parse a formula, and check and code the columns of the data that it reads.

    The design that is returned has not yet learned from any rows: see `trained`. A dot does not
    stand for the `spare` columns, nor for saved row labels.
    """
    frame = as_frame(data, "the data").labelled
    columns = tuple(
        label
        for label in frame.columns
        if label not in (spare or ()) and not SAVED_ROW_LABELS.fullmatch(label)
    )
    design = FormulaDesign(formula, columns, pd.DataFrame())
    parsed = design.parsed
    written = list(
        dict.fromkeys(name for expression in parsed.written.values() for name in expression.columns)
    )
    if not set(written) <= set(frame.columns) and (hint := quoting_hint(formula, columns)):
        raise DataError(f"Cannot read the formula {formula!r:.200}.{hint}")
    if "pi" in written and "pi" not in frame:
        raise DataError("The data have no column 'pi'. For the constant, write np.pi.")
    select(frame, written, "The data")  # a misspelt name would take nothing out of `. - name`
    used = (parsed.response, *parsed.factors.values())
    coded = {expression.coded_column for expression in used}
    plain = {
        name
        for expression in used
        if expression.coded_column is None
        for name in expression.columns
    }
    checked = {}
    for name, column in frame[list(parsed.columns)].items():
        if name in coded and (name not in plain or is_text(column)):
            checked[name] = as_labels(column, stated=True, keep_unused=True)
        else:
            cure = f"or write C({name}) to give each label a coefficient"
            checked[name] = (
                as_factor(column, cure, keep_unused=True) if is_text(column) else as_numbers(column)
            )

    def is_number(factor: Expression) -> bool:
        name = column_of(factor.core)
        return not factor.coding and (name is None or not is_text(frame[name]))

    refuse_misleading(formula, parsed, is_number)
    return design, _assemble(checked, frame.index)


def trained(design: FormulaDesign, complete: pd.DataFrame) -> FormulaDesign:
    """Return the design with its levels, centres and knots taken from these complete rows.

    The response keeps the levels that no row has, since new observations may have them.
    """
    present = {
        name: column.cat.remove_unused_categories()
        for name, column in complete.items()
        if is_text(column) and name != design.response_column
    }
    return replace(design, training=with_columns(complete, present))


def term_labels(design: FormulaDesign) -> tuple[str, ...]:
    """List a formula's terms as they are written, leaving out the intercept."""
    factors = design.parsed.factors
    terms = (
        [factors[factor.expr].label for factor in term.factors if factor.expr in factors]
        for term in design.parsed.terms
    )
    return tuple(":".join(labels) for labels in terms if labels)


def design_without(design: Design, term: str) -> Design:
    """Take a term out of a formula's design, or a column out of the design of arrays."""
    known: tuple[str, ...] = ()
    if isinstance(design, ArrayDesign):
        known = design.layout.columns
        if term in known:
            rest = tuple(name for name in known if name != term)
            layout = replace(design.layout, values=np.empty((0, len(rest))), columns=rest)
            return replace(design, layout=layout)
    elif isinstance(design, FormulaDesign):
        known = term_labels(design)
        smaller = replace(design, formula=f"{design.formula} - ({term})")
        if len(term_labels(smaller)) < len(known):
            if _spans_constant(design) and not _spans_constant(smaller):
                # In `y ~ 0 + arm` the levels hold the overall mean, which is not in question.
                smaller = replace(smaller, formula=f"{smaller.formula} + 1")
            if not smaller.terms:
                raise DataError(f"Without {term!r} no term is left. Add an intercept.")
            return smaller
    raise DataError(f"The model has no term {term!r}. {suggest(term, known)}")


def _spans_constant(design: FormulaDesign) -> bool:
    """Return whether the design has an intercept, or a term whose columns add up to one."""
    return any(
        all(factor.spans_intercept and not factor.reduced for factor in block.factors)
        for block in design.blocks
    )


def _assemble(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    """Make a frame of columns by position, so that repeated row labels do no harm."""
    unlabelled = {name: getattr(values, "array", values) for name, values in columns.items()}
    return pd.DataFrame(unlabelled, index=index.copy())


def require_defined(matrix: Array, terms: tuple[str, ...], index: pd.Index) -> None:
    """Refuse a design matrix with an undefined or huge value, naming its term and its rows."""
    if not matrix.size or -LARGEST_VALUE <= matrix.min() <= matrix.max() <= LARGEST_VALUE:
        return
    for term, column in zip(terms, matrix.T, strict=True):
        if (undefined := ~np.isfinite(column)).any():
            raise DataError(
                f"{term!r} is infinite or undefined in {counted(int(undefined.sum()), 'row')} "
                f"({listing(index[undefined])}). A log, for example, needs values above zero."
            )
        refuse_infinite(column, term, index)
