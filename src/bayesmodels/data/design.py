"""The predictors and response of a regression, from a formula or from arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.evaluation import Evaluator, evaluating
from bayesmodels.data.expressions import Expression, column_of
from bayesmodels.data.factors import INTERCEPT, Block, fill, learn_blocks
from bayesmodels.data.formula import Parsed, parse, quoting_hint, refuse_misleading
from bayesmodels.data.frames import as_frame, as_row, select
from bayesmodels.data.labels import as_labels, with_levels
from bayesmodels.data.numbers import as_numbers, is_text, refuse_infinite
from bayesmodels.data.table import Table
from bayesmodels.errors import DataError, counted, listing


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


@record()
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


@record()
class FormulaDesign:
    """A formula, with the rows from which it learned its levels, centres and knots."""

    formula: str
    columns: tuple[str, ...]
    """What a dot in the formula stands for, the response aside."""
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
        """Some columns of new data, coded as they were in training."""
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
        """The columns of every factor; the inputs that each reads; those in each design column."""
        rows = replace(self._fitted_rows, frame=inputs)
        pieces: list[Array] = []
        reads: list[tuple[str, ...]] = []
        columns: list[tuple[int, ...]] = []
        for block in self.blocks:
            spans: list[range] = []
            for factor in block.factors:
                own = factor.values(rows) * (1.0 if spans else block.scale)
                spans.append(range(len(pieces), len(pieces) + own.shape[1]))
                pieces.extend(own.T)
                reads.extend([factor.expression.columns] * own.shape[1])
            columns.extend(each[::-1] for each in product(*reversed(spans)))
        return pieces, reads, columns

    def response(self, frame: pd.DataFrame) -> tuple[pd.Series, Array | None, Array | None]:
        """The response as modelled; and, if that is one-to-one in a column, it and log |dt/dy|.

        The last is not finite in a row where the slope is not, as for a square root at zero.
        """
        if self.response_column is not None:
            return frame[self.response_column], None, None
        own, name = self._transformed_column, self.response_name
        modelled = pd.Series(self._modelled(frame), index=frame.index, name=name)
        if own is None:
            return modelled, None, None
        slope = self._slope(frame, own)
        if self._folds(frame, own, slope):
            raise DataError(f"{name!r} is not one-to-one over the old and new rows.")
        with np.errstate(divide="ignore"):
            return modelled, frame[own].to_numpy(), np.log(np.abs(slope))

    @cached_property
    def _transformed_column(self) -> str | None:
        """The column in which the response is one-to-one over the fitted rows, if there is one."""
        frame = self.training
        self._modelled(frame)  # which learns any centres
        if (own := self.own_column) is None:
            return None
        slope = self._slope(frame, own)
        # A slope may vanish at a point, as that of a cube does, but not along a stretch.
        flat = frame[own][slope == 0].nunique() > 1
        regular = np.isfinite(slope) & (slope != 0)
        return None if flat or not regular.any() or self._folds(frame, own, slope) else own

    @property
    def own_column(self) -> str | None:
        """The one column of numbers of which the response is a function, if there is one."""
        # In I(y / x) ~ x the predictor is given, so the response is still a function of y alone.
        sources = self.parsed.response.columns
        own = sources if len(sources) == 1 else [s for s in sources if s not in self.input_names]
        return None if len(own) != 1 or is_text(self.training[own[0]]) else own[0]

    def _probes(self, own: str) -> Sequence[float]:
        return np.quantile(self.training[own], np.linspace(0, 1, 5), method="nearest").tolist()

    def _folds(self, frame: pd.DataFrame, own: str, slope: Array) -> bool:
        """Whether a row's slope would change its sign with another of the fitted values."""
        return any(
            np.any(np.sign(slope) * np.sign(self._slope(frame.assign(**{own: value}), own)) < 0)
            for value in self._probes(own)
        )

    def _slope(self, frame: pd.DataFrame, own: str) -> Array:
        with evaluating(self.response_name):
            slope = replace(self._fitted_rows, frame=frame).slope(self.parsed.response.tree, own)
        return np.broadcast_to(slope, len(frame))

    def _modelled(self, frame: pd.DataFrame) -> Array:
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
    """A design that has not yet seen rows, and the checked columns that its formula reads.

    A dot does not stand for the `spare` columns.
    """
    frame = as_frame(data, "the data").labelled
    columns = tuple(
        n for n in frame.columns if n not in (spare or ()) and not n.startswith("Unnamed: ")
    )
    design = FormulaDesign(formula, columns, pd.DataFrame())
    parsed = design.parsed
    written = list(dict.fromkeys(name for each in parsed.written.values() for name in each.columns))
    if not set(written) <= set(frame.columns) and (hint := quoting_hint(formula, columns)):
        raise DataError(f"Cannot read the formula {formula!r:.200}.{hint}")
    if "pi" in written and "pi" not in frame:
        raise DataError("The data have no column 'pi'. For the constant, write np.pi.")
    select(frame, written, "The data")  # a misspelt name would take nothing out of `. - name`
    used = (parsed.response, *parsed.factors.values())
    coded = {each.coded_column for each in used}
    plain = {name for each in used if each.coded_column is None for name in each.columns}
    checked = {}
    for name, column in frame[list(parsed.columns)].items():
        if name in coded and (name not in plain or is_text(column)):
            checked[name] = as_labels(column, stated=True, keep_unused=True)
        else:
            checked[name] = _as_factor(column) if is_text(column) else as_numbers(column)

    def is_number(expression: Expression) -> bool:
        name = column_of(expression.core)
        return not expression.coding and (name is None or not is_text(frame[name]))

    refuse_misleading(formula, parsed, is_number)
    return design, _assemble(checked, frame.index)


def trained(design: FormulaDesign, complete: pd.DataFrame) -> FormulaDesign:
    """The design, with its levels, centres and knots taken from these rows.

    The response keeps the levels that no row has, since new observations may have them.
    """
    present = {
        name: column.cat.remove_unused_categories()
        for name, column in complete.items()
        if is_text(column) and name != design.response_column
    }
    return replace(design, training=complete.assign(**present))


def _assemble(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    unlabelled = {name: getattr(values, "array", values) for name, values in columns.items()}
    return pd.DataFrame(unlabelled, index=index.copy())


def _as_factor(column: pd.Series) -> pd.Series:
    labels = as_labels(column, keep_unused=True)
    levels, rows = len(labels.cat.categories), labels.count()
    if levels > max(5, 0.8 * rows) and not isinstance(column.dtype, pd.CategoricalDtype):
        raise DataError(
            f"Column {column.name!r} has {levels:,} different labels in {rows:,} rows, such as "
            f"{labels.dropna().iloc[0]!r}, so it looks like an identifier or free text. Leave it "
            f"out, or write C({column.name}) to give each label a coefficient."
        )
    return labels


def require_defined(matrix: Array, terms: tuple[str, ...], index: pd.Index) -> None:
    if not matrix.size or -1e100 <= matrix.min() <= matrix.max() <= 1e100:
        return
    for term, column in zip(terms, matrix.T, strict=True):
        if (undefined := ~np.isfinite(column)).any():
            raise DataError(
                f"{term!r} is infinite or undefined in {counted(int(undefined.sum()), 'row')} "
                f"({listing(index[undefined])}). A log, for example, needs values above zero."
            )
        refuse_infinite(column, term, index)
