"""Evaluation of a formula's expressions on some rows, and of their exact derivatives."""

import ast
import numbers
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.allowance import spend
from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.expressions import (
    BASES,
    SCALINGS,
    basis_cost,
    basis_size,
    column_of,
    columns_of,
    function_of,
    options_of,
)
from bayesmodels.errors import DataError

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
"""The name of each operator's function in NumPy."""
# Each function's partial derivatives, one for each argument. Those that jump, as floor, have none.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda a, b: (1.0, 1.0),
    "subtract": lambda a, b: (1.0, -1.0),
    "multiply": lambda a, b: (b, a),
    "divide": lambda a, b: (1 / b, -a / b / b),
    "power": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "minimum": lambda a, b: (a <= b, b <= a),
    "maximum": lambda a, b: (a >= b, b >= a),
    "negative": lambda x: (-1.0,),
    "positive": lambda x: (1.0,),
    "log": lambda x: (1 / x,),
    "log2": lambda x: (1 / (x * np.log(2)),),
    "log10": lambda x: (1 / (x * np.log(10)),),
    "log1p": lambda x: (1 / (1 + x),),
    "exp": lambda x: (np.exp(x),),
    "expm1": lambda x: (np.exp(x),),
    "sqrt": lambda x: (0.5 / np.sqrt(np.abs(x)),),
    "cbrt": lambda x: (1 / (3 * np.cbrt(x) ** 2),),
    "square": lambda x: (2 * x,),
    "abs": lambda x: (np.where(x < 0, -1.0, 1.0),),
    "sign": lambda x: (0.0,),
    "sin": lambda x: (np.cos(x),),
    "cos": lambda x: (-np.sin(x),),
    "tan": lambda x: (1 / np.cos(x) ** 2,),
    "tanh": lambda x: (1 / np.cosh(x) ** 2,),
    "arcsin": lambda x: (1 / np.sqrt((1 - x) * (1 + x)),),
    "arctan": lambda x: (1 / (1 + x * x),),
    "arcsinh": lambda x: (1 / np.hypot(1, x),),
}


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Evaluates checked expressions on the rows of a frame, without running them as Python."""

    frame: pd.DataFrame
    learned: dict[str, dict[str, Any]]
    """The centres, scales and knots of each call, by its text.

    The first rows that a call is evaluated on set them, and later rows reuse them.
    """

    @cached_property
    def codes(self) -> dict[Hashable, Array]:
        """A cache of each row's level in the factors read so far, which interactions share."""
        return {}

    def value(self, node: ast.expr) -> Any:
        """Evaluate a node to a constant, or to numbers, booleans or labels for each row."""
        if (name := column_of(node)) is not None:
            column = self.frame[name]
            return (
                column.array if isinstance(column.dtype, pd.CategoricalDtype) else column.to_numpy()
            )
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name():
                return np.pi
            case ast.Compare(left=left, ops=ops, comparators=rest):
                return reduce(np.logical_and, map(self._compared, ops, [left, *rest], rest))
            case ast.Call() if function_of(node) == "I":
                return self.value(node.args[0])
            case ast.Call() if function_of(node) in SCALINGS + BASES:
                transformed = self.transformed(node)
                is_basis = isinstance(transformed, Mapping)
                return (
                    np.column_stack(list(transformed.values()))
                    if is_basis
                    else np.asarray(transformed)
                )
        name, operands = _operation(node)
        values = _side_by_side(*map(self.numbers, operands))
        if name.startswith("logical") and not all(
            np.isin(operand, (0, 1)).all() for operand in values
        ):
            raise ValueError("&, | and ~ need comparisons, or columns of 0 and 1")
        return getattr(np, name)(*values)

    def numbers(self, node: ast.expr) -> Array:
        """Evaluate a node to floats, counting true and false as 1 and 0. Text is refused."""
        if _is_text(value := self.value(node)):
            raise ValueError(f"{ast.unparse(node)} is text, and numbers are needed")
        return np.asarray(value, dtype=float)

    def transformed(self, call: ast.Call) -> Any:
        """Apply one of formulaic's scalings or bases, giving an array or a mapping of columns."""
        from formulaic.transforms import TRANSFORMS

        name, (args, keywords) = function_of(call), options_of(call)
        if name in BASES:
            require_room(len(self.frame), basis_size(call))
            spend(basis_cost(call, len(self.frame)), "a basis in the formula")
        state = self.learned.setdefault(ast.unparse(call), {})
        return TRANSFORMS[name](self.numbers(call.args[0]), *args, **keywords, _state=state)

    def slope(self, node: ast.expr, column: str) -> Array | float:
        """Differentiate each row's value with respect to that row's `column`, by the chain rule.

        The result is NaN if the expression has a function with no derivative.
        """
        if column not in columns_of(node) or isinstance(node, ast.Compare):
            return 0.0
        if column_of(node) is not None:
            return 1.0
        if isinstance(node, ast.Call) and function_of(node) in ("I", *SCALINGS):
            scale = self.learned.get(ast.unparse(node), {}).get("scale")
            return self.slope(node.args[0], column) / (1.0 if scale is None else scale)
        name, operands = _operation(node)
        if name not in _PARTIALS:
            return np.nan
        partials = _PARTIALS[name](*map(self.numbers, operands))
        return sum(
            partial * self.slope(operand, column)
            for partial, operand in zip(partials, operands, strict=True)
            if column in columns_of(operand)
        )

    def _compared(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Array:
        compare, sides = getattr(np, _OPERATORS[type(op)]), (self.value(left), self.value(right))
        if not any(map(_is_text, sides)):
            return compare(*_side_by_side(*(np.asarray(side, dtype=float) for side in sides)))
        labelled = all(isinstance(side, str | pd.Categorical) for side in sides)
        if not (labelled and isinstance(op, ast.Eq | ast.NotEq)):
            raise ValueError("text can only be compared with text, by == or !=")
        return compare(*(np.asarray(side, dtype=object) for side in sides))


@contextmanager
def evaluating(label: str) -> Iterator[None]:
    """Turn an error in evaluating a term into a `DataError` that names the term.

    Undefined values, such as log(0), pass silently here and are refused later with their rows.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except DataError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
        raise DataError(f"Cannot evaluate {label!r:.100} in the formula: {error}") from None


def require_room(rows: int, columns: float, copies: int = 3) -> None:
    """Refuse a design matrix that is past the limit, or that a fit could not hold."""
    cure = "Use fewer terms or levels."
    limits.require_at_most("The number of design columns", columns, limits.DESIGN_COLUMNS, cure)
    what = f"A design of {rows:,} rows by {columns:,.0f} columns"
    limits.require_memory(what, rows * columns, "Use fewer rows, terms or levels.", copies)


def _operation(node: Any) -> tuple[str, list[ast.expr]]:
    """Return the name in NumPy of a node's function or operator, and its operands."""
    if isinstance(node, ast.Call):
        return function_of(node), node.args
    operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
    return _OPERATORS[type(node.op)], operands


def _side_by_side(*values: Array) -> list[Array]:
    """Reshape operands so that a single column broadcasts against the columns of a basis."""
    has_basis = any(value.ndim == 2 for value in values)
    return [value[:, None] if has_basis and value.ndim == 1 else value for value in values]


def _is_text(value: Any) -> bool:
    if isinstance(value, pd.Categorical):
        return not all(isinstance(level, numbers.Real) for level in value.categories)
    return isinstance(value, str)
