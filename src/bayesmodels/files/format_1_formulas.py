"""The formulas of format 1, restated where release 0.1 read them otherwise than we do.

It let a dot stand for a response inside a call such as scale(), lost a column named like a coding,
and took + between comparisons for "or". A restatement must reproduce the fitted design matrix.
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
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.expressions import CODINGS, FUNCTIONS, QUOTED, function_of
from bayesmodels.data.formula import Parsed, parse
from bayesmodels.errors import DataError
from bayesmodels.files.document import require

_KEEP_TRUTH = ("I", "abs", "minimum", "maximum", "floor", "ceil")


def restated(
    text: str, dot: Sequence[str], training: pd.DataFrame, matrix: Array
) -> tuple[dict[str, Any], str]:
    """The design, as a document has it, and a note if that cannot be the formula's."""
    for called in re.findall(r"([^\W\d][\w.]*)\(", re.sub(QUOTED, " ", text)):
        require(called.removeprefix("np.") in FUNCTIONS + CODINGS, f"formulas can call {called!r}")
    for read_as, names in _readings(text, dot, training):
        with suppress(DataError):
            design = FormulaDesign(read_as, tuple(dot), training)
            # Rows from an update follow the training rows.
            if _same(design.matrix(training), matrix[: len(training)]):
                terms = design.terms
                for new, old in names.items():
                    terms = tuple(term.replace(new, old) for term in terms)
                found = {"kind": "formula", "text": text, "dot": dot, "training": training}
                return found | {"terms": terms, "read_as": None if read_as == text else read_as}, ""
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
    """What the text may have meant, each with the old name of every factor that it rewrites."""
    response, _, predictors = text.partition("~")
    if ":" in re.sub(QUOTED, "", response):
        response = "I({})".format(re.sub(rf"({QUOTED})|:", lambda m: m[1] or "*", response))
    if line := re.fullmatch(r"\s*poly\((.*?)(,\s*(degree\s*=\s*)?1\s*)?\)\s*", response):
        response = f"I(scale({line[1]}) / sqrt({len(training) - 1}))"
    with suppress(DataError):
        parsed = parse(source := f"{response}~{predictors}", dot)
        yield _explicit(source, parsed, training)
        every = " + ".join(f"`{name}`" for name in dot if name in training)
        words = {key: each.text for key, each in parsed.written.items()} | {".": f"({every})"}
        source = " ".join(words.get(word, word) for word in parsed.algebra.split())
        yield _explicit(source, parse(source, dot), training)


def _explicit(source: str, parsed: Parsed, training: pd.DataFrame) -> tuple[str, dict[str, str]]:
    """The formula term by term, if it has factors that were lost or that meant logic."""
    factors, names = {}, {}
    for key, each in parsed.factors.items():
        logical = ast.unparse(_Logical().visit(copy.deepcopy(each.tree)))
        factors[key] = each.text if set(each.columns) <= set(training) else ""
        if factors[key] and logical != ast.unparse(each.tree):
            factors[key], names[logical] = f"{{{logical}}}", each.label
    if all(factors.values()) and not names:
        return source, {}
    written = ([factors.get(f.expr, f.expr) for f in term.factors] for term in parsed.terms)
    terms = filter(None, (":".join(filter(None, term)) for term in written))
    return f"{parsed.response.text} ~ {' + '.join(['0', *terms])}", names


def _same(ours: Array, theirs: Array) -> bool:
    size = np.abs(theirs).max(axis=0)
    return ours.shape == theirs.shape and bool(np.all(np.abs(ours - theirs) <= 1e-7 * size))


class _Logical(ast.NodeTransformer):
    """Arithmetic on true and false, as the logic that NumPy and pandas make of it."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add) and _is_truth(node.left) and _is_truth(node.right):
            node.op = ast.BitOr()
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub) and _is_truth(node.operand):
            node.op = ast.Invert()
        return node


def _is_truth(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(operand=operand):
            return _is_truth(operand)
        case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() | ast.Mult(), right=right):
            return _is_truth(left) and _is_truth(right)
        case ast.Call(args=args):
            return function_of(node) in _KEEP_TRUTH and all(map(_is_truth, args))
    return isinstance(node, ast.Compare)
