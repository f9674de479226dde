"""Parsing formulas, and holding them to a listed set of operators and functions.

formulaic evaluates terms as Python, and formulas are read back from saved files, so each term
is checked here before anything evaluates it.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, prod
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.errors import DataError, suggest

ELEMENTWISE = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs"),
        *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "minimum", "maximum"),
        *("floor", "ceil", "sign"),
    )
}
STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cc")
CODINGS = ("Treatment", "Sum", "Helmert")
FUNCTIONS = (*ELEMENTWISE, *STATEFUL, *CODINGS, "I", "C", "Q")
_DOTTED = {
    *(f"np.{name}" for name in (*ELEMENTWISE, "pi")),
    *(f"contr.{name.lower()}" for name in CODINGS),
}
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd),
    *(ast.BitAnd, ast.BitOr, ast.Invert, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)


@dataclass(frozen=True)
class Uses:
    """The columns that an expression reads."""

    columns: tuple[str, ...] = ()
    as_labels: tuple[str, ...] = ()
    """Those that are wrapped in C()."""
    size: int = 1
    """The most design columns that a basis function in it makes."""

    def __or__(self, other: "Uses") -> "Uses":
        return Uses(
            tuple(dict.fromkeys(self.columns + other.columns)),
            tuple(dict.fromkeys(self.as_labels + other.as_labels)),
            max(self.size, other.size),
        )


@dataclass(frozen=True, eq=False)
class Parsed:
    """A checked formula: formulaic's two sides, and what each of their factors reads."""

    response: Any
    predictors: Any
    uses: dict[str, Uses]

    def reads(self, side: Any) -> Uses:
        total = Uses()
        for term in side:
            for factor in term.factors:
                total |= self.uses[factor.expr]
        return total


def parse(formula: str, columns: Sequence[str]) -> Parsed:
    """Parse `response ~ predictors`, where a dot stands for all the other `columns`."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    limits.require_at_most("The formula's length", len(formula), limits.FORMULA_LENGTH)
    _refuse_explosion(formula, len(columns))
    try:
        both = Formula.from_spec(
            formula, context={"__formulaic_variables_available__": list(columns)}
        )
    except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise DataError(
            f"Cannot read the formula {formula!r:.200}: {str(error).splitlines()[0]}"
            f"{_quoting_hint(formula, columns)}"
        ) from None
    sides = getattr(both, "lhs", None), getattr(both, "rhs", None)
    if not all(isinstance(side, SimpleFormula) for side in sides) or len(both.lhs) != 1:
        raise DataError(
            f"The formula {formula!r:.200} must be `response ~ predictors`, with one response "
            f"and no `|`, such as 'y ~ x1 + x2'.{_quoting_hint(formula, columns)}"
        )
    uses = {
        factor.expr: _factor_uses(factor)
        for term in (*both.lhs, *both.rhs)
        for factor in term.factors
    }
    for use in uses.values():
        if any(name not in columns for name in use.columns):
            if hint := _quoting_hint(formula, columns):
                raise DataError(f"Cannot read the formula {formula!r:.200}.{hint}")
    return Parsed(both.lhs, both.rhs, uses)


def _quoting_hint(formula: str, columns: Sequence[str]) -> str:
    for name in columns:
        # Inside a function, formulaic turns a name into a Python one, and keeps signs such as ².
        if f"`{name}`" in formula and not re.sub(r"\W", "_", f"_{name}").isidentifier():
            return f" Rename {name!r}: a function cannot take a name with such signs."
        if name in formula and f"`{name}`" not in formula and not re.fullmatch(r"[\w.]+", name):
            return f" Put names with spaces or signs in backticks: `{name}`."
    return ""


def _refuse_explosion(formula: str, n_columns: int) -> None:
    """Bound the number of terms from the text alone, since parsing would expand them all."""
    text = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"|\{[^}]*\}", "x", formula.partition("~")[2])
    text = re.sub(r"(?<![\w.])\.(?![\w.])", f"({n_columns}#)", text)
    cure = "Use fewer interactions."
    while match := re.search(r"([\w.]*)\(([^()]*)\)", text):
        count = 1.0 if match[1] else _count_terms(match[2])
        limits.require_at_most("The number of terms", count, 2 * limits.DESIGN_COLUMNS, cure)
        text = f"{text[: match.start()]} {count:.0f}# {text[match.end() :]}"
    limits.require_at_most(
        "The number of terms", _count_terms(text), 2 * limits.DESIGN_COLUMNS, cure
    )


def _count_terms(text: str) -> float:
    """The most terms in an expression without brackets, where `n#` stands for n terms."""

    def operand(part: str) -> float:
        size = int(found[1]) if (found := re.search(r"(\d+)#", part)) else 1
        power = prod(int(digits[:6]) for digits in re.findall(r"\^\s*(\d+)", part))
        if size ** min(power, 64) > 10**7:  # formulaic forms every product before it merges them
            return 1e18
        limits.require_at_most("A power in the formula", power, 64)
        return sum(comb(size, order) for order in range(1, min(power, size) + 1))

    def crossed(part: str) -> float:
        return prod(operand(piece) for piece in part.split(":"))

    return sum(
        min(1e18, prod(1.0 + crossed(piece) for piece in re.split(r"[*/]|%in%", term)) - 1)
        for term in re.split(r"[-+]", text.replace("**", "^"))
    )


def _factor_uses(factor: Any) -> Uses:
    kind = factor.eval_method.value
    if kind != "python":
        return Uses((factor.expr,) if kind == "lookup" else ())
    quoted: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        if match[1] is None:
            # A backtick inside quotes could make us and formulaic read different code.
            if "`" in match[0] or "\\" in match[0]:
                raise _not_allowed(factor.expr)
            return match[0]
        quoted[name := f"quoted_column_{len(quoted)}"] = match[1]
        return name

    try:
        source = re.sub(r"`([^`]*)`|'[^']*'|\"[^\"]*\"", alias, factor.expr)
        return _expression_uses(ast.parse(source.strip(), mode="eval").body, quoted)
    except (SyntaxError, RecursionError):
        raise _not_allowed(factor.expr) from None


def _expression_uses(node: ast.expr, quoted: dict[str, str]) -> Uses:
    def all_of(*nodes: ast.expr) -> Uses:
        total = Uses()
        for child in nodes:
            total |= _expression_uses(child, quoted)
        return total

    match node:
        case ast.Constant(value=int() | float() | str()):
            return Uses()
        case ast.Name(id=name):
            return Uses() if name in CODINGS else Uses((quoted.get(name, name),))
        case ast.Attribute() if ast.unparse(node) in _DOTTED:
            return Uses()
        case ast.UnaryOp(op=op, operand=operand) if isinstance(op, _OPERATORS):
            return all_of(operand)
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _OPERATORS):
            uses = all_of(left, right)
            # Python would work out 9**9**9, or 'a' * 10**10, however long that took.
            endless = isinstance(op, ast.Pow) and not uses.columns and not _is_small(left, right)
            if not endless and not any(map(_is_sequence, (left, right))):
                return uses
        case ast.Compare(left=left, ops=ops, comparators=rest):
            if all(isinstance(op, _OPERATORS) for op in ops):
                return all_of(left, *rest)
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)], keywords=[]):
            return Uses((name,))
        case ast.Call(func=function, args=args, keywords=keywords):
            name = ast.unparse(function)
            if name not in FUNCTIONS and name not in _DOTTED:
                raise DataError(
                    f"Formulas cannot call {name!r}. {suggest(name, FUNCTIONS)} "
                    "For anything else, add a column to the data."
                )
            plain = name.removeprefix("np.") in ELEMENTWISE or name == "I"
            arity = 2 if name.endswith(("minimum", "maximum")) else 1
            if name != "Q" and all(keyword.arg for keyword in keywords):
                if plain and len(args) == arity and not keywords:
                    uses = all_of(*args)
                    if uses.columns or not any(map(_is_sequence, args)):
                        return uses
                elif not plain:
                    return _call_uses(name, args, [k.value for k in keywords], all_of)
    raise _not_allowed(ast.unparse(node))


def _call_uses(name: str, args: list[ast.expr], keywords: list[ast.expr], all_of: Any) -> Uses:
    """A basis or a coding: data first, then options that are plain values."""
    data, options = args[:1], [*args[1:], *keywords]
    uses: Uses = all_of(*data)
    size = 1
    for option in options:
        if name == "C" and isinstance(option, ast.Call | ast.Attribute | ast.Name):
            uses |= all_of(option)
            continue
        try:
            value = ast.literal_eval(option)
        except ValueError:
            raise _not_allowed(ast.unparse(option)) from None
        if isinstance(value, int) and name in ("poly", "bs", "cr", "cc"):
            size = max(size, value)
    is_column = bool(data) and (isinstance(data[0], ast.Name) or ast.unparse(data[0])[:2] == "Q(")
    return uses | Uses((), uses.columns[:1] if name == "C" and is_column else (), size)


def _is_small(base: ast.expr, power: ast.expr) -> bool:
    return all(
        isinstance(node, ast.Constant) and isinstance(node.value, int | float) and node.value <= top
        for node, top in (
            (base, 1e6),
            (power.operand if isinstance(power, ast.UnaryOp) else power, 64),
        )
    )


def _is_sequence(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _not_allowed(text: str) -> DataError:
    return DataError(
        f"Formulas cannot contain {text!r:.100}. They take column names, numbers, arithmetic, "
        f"comparisons and the functions {', '.join(FUNCTIONS)}."
    )
