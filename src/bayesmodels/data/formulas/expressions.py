"""Parsing of the expressions in a formula, such as `log(dose)`, into trees of allowed operations.

Formulas are read back from saved files, so no expression is ever run as Python. Python's parser
only finds its structure, with every name replaced by a safe one, and the tree is then checked
against the functions listed here.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayesmodels.core import limits
from bayesmodels.errors import DataError, suggest

ELEMENTWISE = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs"),
    *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "minimum", "maximum"),
    *("floor", "ceil", "sign"),
)
SCALINGS = ("center", "scale", "standardize")
"""Functions that learn a centre or a scale from the fitted rows."""
BASES = ("poly", "bs", "cr", "cc")
"""Functions that make several columns: polynomials, B-splines, and natural and cyclic cubics."""
CODINGS = ("Treatment", "Sum", "Helmert", "contr.treatment", "contr.sum", "contr.helmert")
"""The contrasts that C() accepts."""
FUNCTIONS = (*ELEMENTWISE, *SCALINGS, *BASES, "I", "C", "Q")
PASS_COST = 200
"""Starting one operation on an array takes about as long as working on this many cells."""
HUGE_COUNT = 1e18
"""Counts of terms and columns are capped here: past every limit, but still a float that prints."""
_SYNONYMS = {"factor": "C", "as.factor": "C"}
_R_SPELLINGS = {
    "offset": "Leave it out, and give offset= or, for the log of a column, exposure='column'.",
    "cbind": "For successes and failures, write 'successes ~ x' with family='binomial' and "
    "trials= their sum. Fit several responses one at a time.",
    "Surv": "Write survival.fit('time ~ x', data, event='status'), with entry= for late entry.",
    "strata": "There are no strata. Give each a frailty, as in (1 | g), or fit them apart.",
    "c": "Write a list in square brackets, as in levels=['a', 'b'].",
    "ns": "For a natural spline, write cr(x, df=4, constraints='center'), or s(x) to learn its smoothness.",
    "relevel": "To choose the baseline, write C(x, Treatment('level')).",
    "ifelse": "A comparison counts as 1 or 0, as in I((x > 0) * x).",
    "pmin": "Write minimum(a, b).",
    "pmax": "Write maximum(a, b).",
}
"""Advice for those who call a function of R."""

WORD = r"[^\s!-\-/:-@\[-^`{-~]"
"""A character of a name that needs no backticks: any but spaces and ASCII signs, save . and _."""
QUOTED = r"""`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
"""A name in backticks, or a string in either kind of quotes."""
_NUMBER = rf"(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{WORD})"
_PIECE = re.compile(rf"(?P<value>{_NUMBER}|(?:True|False|None)(?!{WORD}))|{QUOTED}|{WORD}+|[#^]")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_LOGIC = (ast.BitAnd, ast.BitOr)
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass(frozen=True, eq=False)
class Expression:
    """A checked expression. The `id` of each name in its tree is as written, with any backticks."""

    tree: ast.expr
    label: str
    """The name of the terms that the expression makes."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that the expression reads, in order of appearance."""
        return tuple(dict.fromkeys(columns_of(self.tree)))

    @property
    def text(self) -> str:
        """The expression as formula text that would be parsed to the same tree."""
        if isinstance(self.tree, ast.Name) and self.label.isidentifier():
            return self.label
        text = ast.unparse(self.tree)
        return text if isinstance(self.tree, ast.Name | ast.Call) else f"{{{text}}}"

    @cached_property
    def core(self) -> ast.expr:
        """The tree without any I() around it."""
        node = self.tree
        while isinstance(node, ast.Call) and function_of(node) == "I":
            node = node.args[0]
        return node

    @property
    def coding(self) -> ast.Call | None:
        """The call to C(), if the expression is one."""
        node = self.core
        return node if isinstance(node, ast.Call) and function_of(node) == "C" else None

    @property
    def coded_column(self) -> str | None:
        """The column's name, if the expression is C(column)."""
        return column_of(self.coding.args[0]) if self.coding else None


def named(column: str) -> Expression:
    """Make the expression that is just this column."""
    return Expression(ast.Name(f"`{column}`"), column)


def read_expression(text: str) -> Expression:
    """Parse and check a call, or the text that stood between braces."""
    written: dict[str, str] = {}

    def safe(match: re.Match[str]) -> str:
        token = match[0]
        if match["value"] or token[0] in "'\"":
            return token
        if token in "#^":
            return "**" if token == "^" else "?"  # a comment would hide the rest
        written[name := f"_{len(written)}"] = token
        return f" {name} "

    try:
        tree = ast.parse(f"({_PIECE.sub(safe, text)})", mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = written[node.id]
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = written[node.arg]
        expression = Expression(tree, ast.unparse(tree))
        if not expression.columns:
            raise DataError(f"The formula's term {text!r:.100} reads no column.")
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and function_of(node) == "C":
                if node is not expression.coding:
                    raise DataError(f"In a formula C() must be a whole term, unlike {text!r:.100}.")
    except DataError:
        raise
    except (SyntaxError, ValueError, KeyError, IndexError, RecursionError, MemoryError):
        raise _not_allowed(text) from None
    return expression


def column_of(node: ast.expr) -> str | None:
    """Return the name of the column that a node is, or None if the node is anything more."""
    match node:
        case ast.Name(id=name) if name != "np.pi":
            return name[1:-1].strip() if name.startswith("`") else name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)], keywords=[]):
            return name.strip()
    return None


def function_of(call: ast.Call) -> str:
    """Return the name of the function called, without the `np.` of an elementwise one."""
    name = ast.unparse(call.func)
    name = _SYNONYMS.get(name, name)
    return name[3:] if name.startswith("np.") and name[3:] in ELEMENTWISE else name


def columns_of(node: ast.expr) -> Iterator[str]:
    """Yield the columns that a tree reads, refusing any operation that is not allowed."""
    if (name := column_of(node)) is not None:
        yield name
    else:
        for operand in _operands(node):
            yield from columns_of(operand)


def options_of(call: ast.Call, skip: int = 1) -> tuple[list[Any], dict[str, Any]]:
    """Return a call's positional and keyword options, after its first `skip` arguments.

    Options must be literals, except that a contrast in C() is returned as the tree of its call.
    """

    def value(node: ast.expr) -> Any:
        head = node.func if isinstance(node, ast.Call) else node
        if function_of(call) == "C" and isinstance(head, ast.Name) and head.id in CODINGS:
            coding = node if isinstance(node, ast.Call) else ast.Call(head, [], [])
            options_of(coding, 0)
            return coding
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            if isinstance(node, ast.Call) and function_of(node) in _R_SPELLINGS:
                raise _unknown_function(function_of(node)) from None
            raise _not_allowed(ast.unparse(node)) from None

    if any(not keyword.arg or keyword.arg.startswith("_") for keyword in call.keywords):
        raise _not_allowed(ast.unparse(call))
    return list(map(value, call.args[skip:])), {str(k.arg): value(k.value) for k in call.keywords}


def basis_size(call: ast.Call) -> float:
    """Estimate how many columns a basis makes, from its degree, degrees of freedom or knots."""
    args, keywords = options_of(call)
    sizes = [*args[:3], keywords.get("df"), keywords.get("degree")]
    if function_of(call) in ("cr", "cc"):  # their third option is a bound
        sizes = [*args[:1], keywords.get("df")]
    knots = keywords.get("knots", args[1] if len(args) > 1 else None)
    sizes.append(len(knots) if isinstance(knots, list | tuple | set) else None)
    return max([1, *(size for size in sizes if isinstance(size, int | float))])


def basis_cost(call: ast.Call, rows: int) -> float:
    """Estimate the work of evaluating a basis on so many rows, in cells (see `core.allowance`)."""
    size, (args, keywords) = basis_size(call), options_of(call)
    if function_of(call) in ("cr", "cc"):  # a dense system in the knots
        return size * (rows + size)
    degree = keywords.get("degree", args[2] if len(args) > 2 else 3)
    passes = degree if function_of(call) == "bs" and isinstance(degree, int | float) else 1
    return size * max(passes, 1) * (rows + PASS_COST)


def _operands(node: ast.expr) -> list[ast.expr]:
    """Return the nodes that an operation acts on, refusing an operation that is not allowed."""
    match node:
        case ast.Constant(value=int() | float() | str()) | ast.Name(id="np.pi"):
            return []
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert(), operand=operand):
            return [operand]
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC + _LOGIC):
            return [left, right]
        case ast.Compare(ops=ops) if all(isinstance(op, _COMPARISONS) for op in ops):
            sides = [node.left, *node.comparators]
            if any(map(_binds_too_soon, sides)):
                raise DataError(
                    f"In the formula's {ast.unparse(node)!r:.100}, & and | act before the "
                    "comparisons. Put each comparison in brackets: (a > 0) & (b > 0)."
                )
            return sides
        case ast.Call(args=args, keywords=keywords):
            name = function_of(node)
            if name not in FUNCTIONS:
                raise _unknown_function(name)
            if name in (*ELEMENTWISE, "I"):
                arity = 2 if name in ("minimum", "maximum") else 1
                if len(args) == arity and not keywords:
                    return args
            elif args and name != "Q":
                options_of(node)
                if name in BASES:
                    what = "The number of design columns"
                    size = min(basis_size(node), HUGE_COUNT)
                    limits.require_at_most(what, size, limits.DESIGN_COLUMNS)
                return args[:1]
    raise _not_allowed(ast.unparse(node))


def _binds_too_soon(side: ast.expr) -> bool:
    """Return whether this is the `0 & b` of `a > 0 & b > 0`, where & binds before >."""
    if not (isinstance(side, ast.BinOp) and isinstance(side.op, _LOGIC)):
        return False
    return not (isinstance(side.left, ast.Compare) and isinstance(side.right, ast.Compare))


def _unknown_function(name: str) -> DataError:
    otherwise = f"{suggest(name, FUNCTIONS)} For anything else, add a column to the data."
    return DataError(f"Formulas cannot call {name!r:.100}. {_R_SPELLINGS.get(name, otherwise)}")


def _not_allowed(text: str) -> DataError:
    if text in ("TRUE", "FALSE"):
        return DataError(f"Formulas cannot contain R's {text}. Write {text.capitalize()}.")
    return DataError(
        f"Formulas cannot contain {text!r:.100}. They take column names, numbers, arithmetic, "
        f"comparisons and the functions {', '.join(FUNCTIONS)}."
    )
