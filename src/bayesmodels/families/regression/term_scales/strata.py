"""A formula's terms as the strata of an analysis of variance, however the formula spells them.

`a * b`, `a / b` and `0 + a:b` all have the strata 1, `a`, `b` and `a:b`. One stratum is *marginal*
to another if recoding a factor, or moving an origin, can mix it into the other: `a` is marginal to
`a:b`, and `x` to `I(x**2)`.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import INTERCEPT, Design, FormulaDesign
from bayesmodels.data.formulas.expressions import SCALINGS, column_of, function_of
from bayesmodels.data.formulas.factors import Block


@dataclass(frozen=True, eq=False)
class Stratum:
    """One main effect or interaction, as a subspace of the design's coefficients."""

    name: str
    degrees: Counter[str]
    """The power of each variable in it. A factor, a basis or a call such as log(x) is a variable."""
    directions: Array
    """The combinations of the design's columns that span it. Shape (columns, width)."""

    def is_marginal_to(self, other: "Stratum") -> bool:
        """Tell whether the other stratum has every variable of this one, and more or higher powers."""
        return self.degrees < other.degrees


def strata_of(design: Design) -> list[Stratum]:
    """Return every stratum, each after those that are marginal to it. An array has one for each column."""
    axes = np.eye(len(design.terms))
    if not isinstance(design, FormulaDesign):
        return [
            Stratum(name, Counter([name] if name != INTERCEPT else []), axes[:, [place]])
            for place, name in enumerate(design.terms)
        ]
    ends = np.cumsum([block.width for block in design.blocks])
    strata = [
        stratum
        for block, end in zip(design.blocks, ends, strict=True)
        for stratum in _split(block, axes[:, end - block.width : end])
    ]
    return sorted(strata, key=lambda stratum: stratum.degrees.total())


def _split(block: Block, axes: Array) -> Iterator[Stratum]:
    """Split a block of columns into strata. A full set of dummies holds a constant and contrasts."""
    choices = [
        (False, True) if factor.spans_intercept and not factor.reduced else (True,)
        for factor in block.factors
    ]
    for varies in product(*choices):
        pieces = [
            np.eye(factor.width)[:, len(choice) - 1 :] if kept else np.ones((factor.width, 1))
            for factor, choice, kept in zip(block.factors, choices, varies, strict=True)
        ]
        product_of_pieces: Array = np.ones((1, 1))
        for piece in pieces:
            product_of_pieces = np.kron(piece, product_of_pieces)
        directions = axes @ product_of_pieces
        parts = [f.expression for f, kept in zip(block.factors, varies, strict=True) if kept]
        if directions.size:
            name = ":".join(part.label for part in parts) or INTERCEPT
            yield Stratum(name, sum((_degrees(part.tree) for part in parts), Counter()), directions)


def _degrees(node: ast.expr) -> Counter[str]:
    """Return the highest power of each variable in an expression, read as a polynomial."""
    match node:
        case ast.Constant():
            return Counter()
        case ast.UnaryOp(ast.USub() | ast.UAdd(), inner) | ast.BinOp(
            inner, ast.Div(), ast.Constant()
        ):
            return _degrees(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _degrees(left) | _degrees(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _degrees(left) + _degrees(right)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if power > 0:
            return Counter({name: power * degree for name, degree in _degrees(base).items()})
        case ast.Call(args=[inner, *_]) if function_of(node) in ("I", *SCALINGS):
            return _degrees(inner)
        case ast.Call(args=[inner]) if function_of(node) == "square":
            return _degrees(inner) + _degrees(inner)
    return Counter([column_of(node) or ast.unparse(node)])
