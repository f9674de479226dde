"""The design columns that a formula's terms make: bases, contrasts and their products.

As in formulaic, a factor is any one expression in a term, whether of numbers or of labels.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.allowance import spend
from bayesmodels.core.arrays import Array, blocks
from bayesmodels.data.formulas.evaluation import Evaluator, evaluating, require_room
from bayesmodels.data.formulas.expressions import (
    BASES,
    PASS_COST,
    SCALINGS,
    Expression,
    column_of,
    function_of,
    options_of,
)
from bayesmodels.data.formulas.parsing import TERM_COST
from bayesmodels.data.tables.labels import as_labels, with_levels

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class CodedFactor:
    """An expression, with the levels or basis columns that it had in the fitted rows."""

    expression: Expression
    fields: tuple[Any, ...] | None = None
    """The levels, or the names of the basis columns. None for a single column of numbers."""
    contrasts: Any = None
    """formulaic's `Contrasts` object, if the fields are levels."""
    spans_intercept: bool = False
    """Whether a constant lies in the span of its columns, as it does for all levels' dummies."""
    reduced: bool = False
    """Whether it drops a column, because an earlier term already spans what that would add."""

    @cached_property
    def width(self) -> int:
        return len(self.names(""))

    def names(self, label: str) -> list[str]:
        """Name the factor's columns, as in `arm[T.treated]`."""
        if self.fields is None:
            return [label]
        if self.contrasts is None:
            return [f"{label}[{field}]" for field in self.fields[self.reduced :]]
        with evaluating(self.expression.label):
            fields = self.contrasts.get_coding_column_names(list(self.fields), self.reduced)
        form = self.contrasts.get_factor_format(self.fields, self.reduced)
        return [form.format(name=label, field=field) for field in fields]

    def values(self, rows: Evaluator) -> Array:
        """Evaluate the factor's columns. Shape (rows, width)."""
        expression = self.expression
        with evaluating(expression.label):
            if self.contrasts is None:
                return rows.numbers(expression.tree).reshape(len(rows.frame), -1)[:, self.reduced :]
            if (key := (expression, self.fields)) not in rows.codes:
                labels = with_levels(coded_values(expression, rows), self.fields or ())
                rows.codes[key] = labels.cat.codes.to_numpy()
            return self._coding[rows.codes[key]]

    @cached_property
    def _coding(self) -> Array:
        """The contrast matrix, and a last row of NaN for a missing label. Shape (levels + 1, width)."""
        spend(len(self.fields or ()) ** 2, "the coding of a factor")
        matrix = self.contrasts.get_coding_matrix(list(self.fields or ()), self.reduced).to_numpy()
        return np.vstack([matrix, np.full((1, matrix.shape[1]), np.nan)])


@dataclass(frozen=True, eq=False)
class Block:
    """The adjacent design columns of one term: every product of one column from each factor.

    The first factor varies fastest. A block with no factors is the intercept.
    """

    factors: tuple[CodedFactor, ...]
    scale: float = 1.0

    @cached_property
    def width(self) -> int:
        return prod(factor.width for factor in self.factors)

    @cached_property
    def column(self) -> str | None:
        """The name of a numeric column, if the block is that column unchanged."""
        if len(self.factors) != 1 or self.scale != 1 or self.factors[0].fields is not None:
            return None
        return column_of(self.factors[0].expression.core)

    def names(self, quoted: bool = False) -> list[str]:
        """Name the columns. With `quoted`, names that could pass for other terms get backticks."""

        def label(expression: Expression) -> str:
            text = expression.label
            doubtful = text == INTERCEPT or (quoted and not text.isidentifier())
            return f"`{text}`" if doubtful and isinstance(expression.tree, ast.Name) else text

        if not self.factors:
            return [INTERCEPT]
        parts = [factor.names(label(factor.expression)) for factor in reversed(self.factors)]
        return [":".join(reversed(names)) for names in product(*parts)]

    def values(self, rows: Evaluator) -> Array:
        """Evaluate the block's columns. Shape (rows, width)."""
        if self.column is not None:
            return rows.frame[self.column].to_numpy()[:, None]
        count = len(rows.frame)
        columns = np.full((count, 1), self.scale)
        for factor in self.factors:
            factor_columns = factor.values(rows)
            with np.errstate(all="ignore"):
                columns = (factor_columns[:, :, None] * columns[:, None, :]).reshape(count, -1)
        return columns


def learn_blocks(terms: Any, expressions: Mapping[str, Expression], rows: Evaluator) -> list[Block]:
    """Make the blocks of formulaic's terms, learning levels, centres and knots from these rows."""
    factors = {key: _learn_factor(expression, rows) for key, expression in expressions.items()}
    coded = {
        (key, is_reduced): replace(factor, reduced=is_reduced)
        for key, factor in factors.items()
        for is_reduced in (False, True)
    }
    learned = [
        Block(tuple(coded[part] for part in parts), scale)
        for parts, scale in _full_rank(terms, factors)
    ]
    require_room(len(rows.frame), width := sum(block.width for block in learned))
    spend(PASS_COST * width, "the formula's columns")
    return learned


def fill(term_blocks: Sequence[Block], rows: Evaluator, order: Literal["C", "F"] = "C") -> Array:
    """Build the design matrix, a few rows at a time so that it is the only large array."""
    ends = np.cumsum([0, *(block.width for block in term_blocks)])
    count = len(rows.frame)
    require_room(count, ends[-1], copies=1)
    spend(count * ends[-1], "a design matrix")
    matrix = np.empty((count, ends[-1]), order=order)
    for block, start, stop in zip(term_blocks, ends, ends[1:], strict=False):
        for part in blocks(count, block.width):
            is_all_rows = part.stop - part.start == count
            chunk = rows if is_all_rows else replace(rows, frame=rows.frame.iloc[part])
            matrix[part, start:stop] = block.values(chunk)
    return matrix


def _learn_factor(expression: Expression, rows: Evaluator) -> CodedFactor:
    """Evaluate an expression on the fitted rows, to find its levels or its basis columns."""
    node = expression.core
    with evaluating(expression.label):
        if expression.coding:
            args, keywords = options_of(expression.coding)
            return _categorical_factor(expression, rows, *args, **keywords)
        inner = node
        while isinstance(inner, ast.Call) and function_of(inner) in SCALINGS:
            inner = inner.args[0]
        if isinstance(inner, ast.Call) and function_of(inner) in BASES:
            basis = rows.transformed(inner)
            metadata = getattr(basis, "__formulaic_metadata__", None)
            if isinstance(basis, Mapping):
                spans = inner is node and getattr(metadata, "spans_intercept", False)
                return CodedFactor(expression, tuple(basis), spans_intercept=spans)
            if metadata is not None and inner is node:
                return CodedFactor(expression, tuple(metadata.column_names))
        value = rows.value(node)
        if isinstance(value, pd.Categorical):
            return _categorical_factor(expression, rows)
        return CodedFactor(
            expression, tuple(range(value.shape[1])) if np.ndim(value) == 2 else None
        )


def _categorical_factor(
    expression: Expression,
    rows: Evaluator,
    contrasts: Any = None,
    *,
    levels: Any = None,
    spans_intercept: bool = True,
) -> CodedFactor:
    """Make a factor of labels. The options are those of C(), with treatment contrasts by default."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.transforms.contrasts import CustomContrasts, TreatmentContrasts

    if isinstance(contrasts, ast.Call):
        (args, keywords), name = options_of(contrasts, 0), function_of(contrasts)
        make = TRANSFORMS.get(name) or getattr(TRANSFORMS["contr"], name.removeprefix("contr."))
        contrasts = make(*args, **keywords)
    else:
        contrasts = TreatmentContrasts() if contrasts is None else CustomContrasts(contrasts)
    if levels is None and not len(rows.frame):  # streamed: the levels were learned in passes
        learned = rows.learned.get(levels_key(expression))
        levels = learned["levels"] if learned else coded_values(expression, rows).cat.categories
    elif levels is None:
        labels = coded_values(expression, rows).astype("category")
        levels = (labels if expression.coded_column is None else as_labels(labels)).cat.categories
    return CodedFactor(expression, tuple(levels), contrasts, bool(spans_intercept))


def levels_key(expression: Expression) -> str:
    """Return the key under which a streamed design keeps an expression's levels."""
    return f"levels of {expression.label}"


def coded_values(expression: Expression, rows: Evaluator) -> pd.Series:
    """Evaluate the labels of a categorical factor, before any contrast is applied."""
    node = expression.coding.args[0] if expression.coding else expression.core
    return pd.Series(rows.value(node), name=column_of(node) or ast.unparse(node))


def _full_rank(
    terms: Any, factors: Mapping[str, CodedFactor]
) -> list[tuple[list[tuple[str, bool]], float]]:
    """Decide which factors drop a column, so that the design has full rank.

    For each block, it returns the pairs (placeholder, is reduced) and the number that scales it.
    """
    from formulaic import model_matrix

    keys = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]
    spanning = {key for key, factor in factors.items() if factor.spans_intercept}
    if not spanning and all(key in factors for term in keys for key in term):
        return [([(key, False) for key in term], 1.0) for term in keys]
    require_room(0, most_blocks := sum(2 ** len(spanning.intersection(term)) for term in keys))
    spend(TERM_COST * most_blocks, "the formula's terms")
    # Which factors are reduced does not depend on their levels, so two rows settle it.
    two_rows = {key: pd.Categorical([0, 1]) if key in spanning else [0.0, 1.0] for key in factors}
    with evaluating("the terms"):
        spec = model_matrix(terms, pd.DataFrame(two_rows, range(2)), context={}).model_spec
    return [
        ([(part.factor.expr, part.reduced) for part in scoped.factors], float(scoped.scale))
        for term in spec.structure
        for scoped in term.scoped_terms
    ]
