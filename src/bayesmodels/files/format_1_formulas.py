"""Restating the formulas of format 1 where release 0.1 read them differently.

That release let a dot stand for a response inside a call such as scale(), lost a column named like
a coding, and took + between comparisons for "or". A restatement is accepted only if it reproduces
the fitted design matrix.
"""

import ast
import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.expressions import CODINGS, FUNCTIONS, QUOTED, function_of
from bayesmodels.data.formulas.parsing import Parsed, parse
from bayesmodels.errors import DataError
from bayesmodels.files.document import require

MATRIX_TOLERANCE = 1e-7
"""The error allowed in a rebuilt column, relative to its largest value: rounding, and no more."""
_KEEP_BOOLEAN = ("I", "abs", "minimum", "maximum", "floor", "ceil")
"""The functions that gave booleans when release 0.1 applied them to booleans."""


def restated(
    text: str, dot: Sequence[str], training: pd.DataFrame, matrix: Array
) -> tuple[dict[str, Any], str]:
    """Return the saved design of format 2 that reproduces the fitted `matrix`, and a note.

    If no reading of the formula does, the design is the matrix's own columns, and the note says so.
    """
    for called in re.findall(r"([^\W\d][\w.]*)\(", re.sub(QUOTED, " ", text)):
        require(called.removeprefix("np.") in FUNCTIONS + CODINGS, f"formulas can call {called!r}")
    for read_as, names in _readings(text, dot, training):
        with suppress(DataError):
            design = FormulaDesign(read_as, tuple(dot), training)
            # Rows from an update follow the training rows.
            if _reproduces(design.matrix(training), matrix[: len(training)]):
                terms = design.terms
                for new, old in names.items():
                    terms = tuple(term.replace(new, old) for term in terms)
                saved = {"kind": "formula", "text": text, "dot": dot, "training": training}
                return saved | {"terms": terms, "read_as": None if read_as == text else read_as}, ""
    intercept = bool(np.all(matrix[:, 0] == 1))
    labels = [f"term {number}" for number in range(intercept, matrix.shape[1])]
    note = (
        f"The formula {text!r:.200} can no longer be evaluated, so new rows must give its columns."
    )
    columns = {"names": labels, "named": False, "numbered": False}
    return {"kind": "arrays", "columns": columns, "intercept": intercept}, note


def _readings(
    text: str, dot: Sequence[str], training: pd.DataFrame
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each formula that the text may have meant, with the old names of rewritten factors."""
    response, _, predictors = text.partition("~")
    if ":" in re.sub(QUOTED, "", response):
        response = "I({})".format(re.sub(rf"({QUOTED})|:", lambda m: m[1] or "*", response))
    if linear_poly := re.fullmatch(r"\s*poly\((.*?)(,\s*(degree\s*=\s*)?1\s*)?\)\s*", response):
        response = f"I(scale({linear_poly[1]}) / sqrt({len(training) - 1}))"
    with suppress(DataError):
        parsed = parse(source := f"{response}~{predictors}", dot)
        yield _explicit(source, parsed, training)
        all_columns = " + ".join(f"`{name}`" for name in dot if name in training)
        words = {key: expression.text for key, expression in parsed.written.items()} | {
            ".": f"({all_columns})"
        }
        source = " ".join(words.get(word, word) for word in parsed.algebra.split())
        yield _explicit(source, parse(source, dot), training)


def _explicit(source: str, parsed: Parsed, training: pd.DataFrame) -> tuple[str, dict[str, str]]:
    """Write a formula out term by term, if it has factors that were lost or that meant logic."""
    factors, names = {}, {}
    for key, expression in parsed.factors.items():
        logical = ast.unparse(_ArithmeticAsLogic().visit(copy.deepcopy(expression.tree)))
        factors[key] = expression.text if set(expression.columns) <= set(training) else ""
        if factors[key] and logical != ast.unparse(expression.tree):
            factors[key], names[logical] = f"{{{logical}}}", expression.label
    if all(factors.values()) and not names:
        return source, {}
    written = (
        [factors.get(factor.expr, factor.expr) for factor in term.factors] for term in parsed.terms
    )
    terms = filter(None, (":".join(filter(None, term)) for term in written))
    return f"{parsed.response.text} ~ {' + '.join(['0', *terms])}", names


def _reproduces(rebuilt: Array, fitted: Array) -> bool:
    size = np.abs(fitted).max(axis=0)
    return rebuilt.shape == fitted.shape and bool(
        np.all(np.abs(rebuilt - fitted) <= MATRIX_TOLERANCE * size)
    )


class _ArithmeticAsLogic(ast.NodeTransformer):
    """Rewrites + and - of booleans as the | and ~ that NumPy and pandas took them for."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add) and _is_boolean(node.left) and _is_boolean(node.right):
            node.op = ast.BitOr()
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub) and _is_boolean(node.operand):
            node.op = ast.Invert()
        return node


def _is_boolean(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(operand=operand):
            return _is_boolean(operand)
        case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() | ast.Mult(), right=right):
            return _is_boolean(left) and _is_boolean(right)
        case ast.Call(args=args):
            return function_of(node) in _KEEP_BOOLEAN and all(map(_is_boolean, args))
    return isinstance(node, ast.Compare)
