"""The columns that a formula's terms make: bases, contrasts and their products."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.allowance import spend
from bayesmodels.core.arrays import Array, blocks
from bayesmodels.data.evaluation import Evaluator, evaluating, require_room
from bayesmodels.data.expressions import (
    BASES,
    PASS_COST,
    SCALINGS,
    Expression,
    column_of,
    function_of,
    options_of,
)
from bayesmodels.data.formula import TERM_COST
from bayesmodels.data.labels import as_labels, with_levels

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Factor:
    """An expression, with the levels or basis columns that it had in the fitted rows."""

    expression: Expression
    fields: tuple[Any, ...] | None = None
    """None for a single column of numbers."""
    contrasts: Any = None
    """formulaic's, if the fields are levels."""
    spans_intercept: bool = False
    reduced: bool = False
    """Whether it gives up a column, as an earlier term spans what that would add."""

    @cached_property
    def width(self) -> int:
        return len(self.names(""))

    def names(self, label: str) -> list[str]:
        if self.fields is None:
            return [label]
        if self.contrasts is None:
            return [f"{label}[{field}]" for field in self.fields[self.reduced :]]
        with evaluating(self.expression.label):
            fields = self.contrasts.get_coding_column_names(list(self.fields), self.reduced)
        form = self.contrasts.get_factor_format(self.fields, self.reduced)
        return [form.format(name=label, field=field) for field in fields]

    def values(self, rows: Evaluator) -> Array:
        """(rows, columns)."""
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
        """A row for each level, and a last one, of NaN, for a label that is undefined."""
        spend(len(self.fields or ()) ** 2, "the coding of a factor")
        matrix = self.contrasts.get_coding_matrix(list(self.fields or ()), self.reduced).to_numpy()
        return np.vstack([matrix, np.full((1, matrix.shape[1]), np.nan)])


@dataclass(frozen=True, eq=False)
class Block:
    """Adjacent design columns: every product of one column from each factor, the first fastest."""

    factors: tuple[Factor, ...]
    scale: float = 1.0

    @cached_property
    def width(self) -> int:
        return prod(factor.width for factor in self.factors)

    @cached_property
    def column(self) -> str | None:
        """The column of numbers that it is, if it is only that."""
        if len(self.factors) != 1 or self.scale != 1 or self.factors[0].fields is not None:
            return None
        return column_of(self.factors[0].expression.core)

    def names(self, quoted: bool = False) -> list[str]:
        """With `quoted`, columns that could pass for other terms are named in backticks."""

        def label(expression: Expression) -> str:
            text = expression.label
            doubtful = text == INTERCEPT or (quoted and not text.isidentifier())
            return f"`{text}`" if doubtful and isinstance(expression.tree, ast.Name) else text

        parts = [factor.names(label(factor.expression)) for factor in reversed(self.factors)]
        return [":".join(reversed(names)) or INTERCEPT * (not names) for names in product(*parts)]

    def values(self, rows: Evaluator) -> Array:
        if self.column is not None:
            return rows.frame[self.column].to_numpy()[:, None]
        count = len(rows.frame)
        columns = np.full((count, 1), self.scale)
        for factor in self.factors:
            own = factor.values(rows)
            with np.errstate(all="ignore"):
                columns = (own[:, :, None] * columns[:, None, :]).reshape(count, -1)
        return columns


def learn_blocks(terms: Any, expressions: Mapping[str, Expression], rows: Evaluator) -> list[Block]:
    """The blocks of formulaic's terms, with levels, centres and knots taken from these rows."""
    factors = {key: _learn(expression, rows) for key, expression in expressions.items()}
    coded = {
        (key, less): replace(factor, reduced=less)
        for key, factor in factors.items()
        for less in (False, True)
    }
    found = [
        Block(tuple(coded[part] for part in parts), scale)
        for parts, scale in _full_rank(terms, factors)
    ]
    require_room(len(rows.frame), width := sum(block.width for block in found))
    spend(PASS_COST * width, "the formula's columns")
    return found


def fill(found: Sequence[Block], rows: Evaluator, order: Any = "C") -> Array:
    """The design matrix, made a few rows at a time so that it is the only large array."""
    ends = np.cumsum([0, *(block.width for block in found)])
    count = len(rows.frame)
    require_room(count, ends[-1], copies=1)
    spend(count * ends[-1], "a design matrix")
    matrix = np.empty((count, ends[-1]), order=order)
    for block, start, stop in zip(found, ends, ends[1:], strict=False):
        for part in blocks(count, block.width):
            whole = part.stop - part.start == count
            some = rows if whole else replace(rows, frame=rows.frame.iloc[part])
            matrix[part, start:stop] = block.values(some)
    return matrix


def _learn(expression: Expression, rows: Evaluator) -> Factor:
    node = expression.core
    with evaluating(expression.label):
        if expression.coding:
            args, keywords = options_of(expression.coding)
            return _coded(expression, rows, *args, **keywords)
        inner = node
        while isinstance(inner, ast.Call) and function_of(inner) in SCALINGS:
            inner = inner.args[0]
        if isinstance(inner, ast.Call) and function_of(inner) in BASES:
            basis = rows.transformed(inner)
            about = getattr(basis, "__formulaic_metadata__", None)
            if isinstance(basis, Mapping):
                spans = inner is node and getattr(about, "spans_intercept", False)
                return Factor(expression, tuple(basis), spans_intercept=spans)
            if about is not None and inner is node:
                return Factor(expression, tuple(about.column_names))
        value = rows.value(node)
        if isinstance(value, pd.Categorical):
            return _coded(expression, rows)
        return Factor(expression, tuple(range(value.shape[1])) if np.ndim(value) == 2 else None)


def _coded(
    expression: Expression,
    rows: Evaluator,
    contrasts: Any = None,
    *,
    levels: Any = None,
    spans_intercept: bool = True,
) -> Factor:
    from formulaic.transforms import TRANSFORMS
    from formulaic.transforms.contrasts import CustomContrasts, TreatmentContrasts

    if isinstance(contrasts, ast.Call):
        (args, keywords), name = options_of(contrasts, 0), function_of(contrasts)
        make = TRANSFORMS.get(name) or getattr(TRANSFORMS["contr"], name.removeprefix("contr."))
        contrasts = make(*args, **keywords)
    else:
        contrasts = TreatmentContrasts() if contrasts is None else CustomContrasts(contrasts)
    if levels is None and not len(rows.frame):  # they were learned in passes
        learned = rows.learned.get(levels_key(expression))
        levels = learned["levels"] if learned else coded_values(expression, rows).cat.categories
    elif levels is None:
        labels = coded_values(expression, rows).astype("category")
        levels = (labels if expression.coded_column is None else as_labels(labels)).cat.categories
    return Factor(expression, tuple(levels), contrasts, bool(spans_intercept))


def levels_key(expression: Expression) -> str:
    return f"levels of {expression.label}"


def coded_values(expression: Expression, rows: Evaluator) -> pd.Series:
    node = expression.coding.args[0] if expression.coding else expression.core
    return pd.Series(rows.value(node), name=column_of(node) or ast.unparse(node))


def _full_rank(terms: Any, factors: Mapping[str, Factor]) -> list[tuple[list[Any], float]]:
    """For each block, its factors with whether each is reduced, and the number that scales it."""
    from formulaic import model_matrix

    keys = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]
    spanning = {key for key, factor in factors.items() if factor.spans_intercept}
    if not spanning and all(key in factors for term in keys for key in term):
        return [([(key, False) for key in term], 1.0) for term in keys]
    require_room(0, parts := sum(2 ** len(spanning.intersection(term)) for term in keys))
    spend(TERM_COST * parts, "the formula's terms")
    # Which factors are reduced does not depend on their levels, so two rows settle it.
    stub = {key: pd.Categorical([0, 1]) if key in spanning else [0.0, 1.0] for key in factors}
    with evaluating("the terms"):
        spec = model_matrix(terms, pd.DataFrame(stub, range(2)), context={}).model_spec
    return [
        ([(each.factor.expr, each.reduced) for each in scoped.factors], float(scoped.scale))
        for term in spec.structure
        for scoped in term.scoped_terms
    ]
