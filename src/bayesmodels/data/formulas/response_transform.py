"""The inverse of a formula's transformed response, such as log(y), for answers in user units.

The response's tree is rewritten as a chain of simple monotone steps, which are undone one by one.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.evaluation import Evaluator
from bayesmodels.data.formulas.expressions import SCALINGS, column_of, columns_of, function_of
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.errors import DataError

type TransformStep = tuple[str, Array | float, Array | float]
"""The name of an operation in `_OPERATIONS`, and its constants a and b.

Each constant is a number, or has a value for each row.
"""

ROUND_TRIP_TOLERANCE = 1e-6
"""An inverse must give back the fitted values to this relative error: far above rounding, and far
below the error of a wrong branch."""

# Each operation z = f(y), and its inverse. A z that no y gives goes to the nearest end of y's range.
_OPERATIONS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "line": (lambda y, a, b: a * y + b, lambda z, a, b: (z - b) / a),
    "log": (lambda y, a, b: np.log(y), lambda z, a, b: np.exp(z)),
    "exp": (lambda y, a, b: np.exp(y), lambda z, a, b: np.log(np.maximum(z, 0))),
    "power": (lambda y, a, b: y**a, lambda z, a, b: np.maximum(z, 0) ** (1 / a)),
    "odd power": (
        lambda y, a, b: np.sign(y) * np.abs(y) ** a,
        lambda z, a, b: np.sign(z) * np.abs(z) ** (1 / a),
    ),
    "arcsinh": (lambda y, a, b: np.arcsinh(y), lambda z, a, b: np.sinh(z)),
    "arcsin": (lambda y, a, b: np.arcsin(y), lambda z, a, b: np.sin(np.clip(z, -np.pi / 2, np.pi / 2))),
    "arctan": (lambda y, a, b: np.arctan(y), lambda z, a, b: np.tan(np.clip(z, -np.pi / 2, np.pi / 2))),
    "tanh": (lambda y, a, b: np.tanh(y), lambda z, a, b: np.arctanh(np.clip(z, -1, 1))),
}  # fmt: skip
_FUNCTIONS: dict[str, list[TransformStep]] = {
    "I": [],
    "log2": [("line", 1 / np.log(2), 0), ("log", 0, 0)],
    "log10": [("line", 1 / np.log(10), 0), ("log", 0, 0)],
    "log1p": [("log", 0, 0), ("line", 1, 1)],
    "expm1": [("line", 1, -1), ("exp", 0, 0)],
    "sqrt": [("power", 0.5, 0)],
    "square": [("power", 2, 0)],
    "cbrt": [("odd power", 1 / 3, 0)],
    **{name: [(name, 0, 0)] for name in ("log", "exp", "arcsinh", "arcsin", "arctan", "tanh")},
}
"""Each invertible function of a formula as steps, the outermost first."""


@dataclass(frozen=True, eq=False)
class Transform:
    """A monotone function of the column `name`. Arrays have the rows along their last axis."""

    name: str
    steps: tuple[TransformStep, ...]
    """The operations that make the function, the outermost first."""

    def forward(self, y: Array) -> Array:
        """Map values in the user's units to the modelled scale."""
        with np.errstate(all="ignore"):
            for operation, a, b in reversed(self.steps):
                y = _OPERATIONS[operation][0](y, a, b)
        return y

    def inverse(self, z: Array) -> Array:
        """Map values on the modelled scale to the user's units."""
        with np.errstate(all="ignore"):
            for operation, a, b in self.steps:
                z = _OPERATIONS[operation][1](z, a, b)
        return z

    def rows(self, which: Rows) -> "Transform":
        """Restrict the transform to some rows, since its constants may differ by row."""

        def cut(value: Array | float) -> Array | float:
            return value[which] if isinstance(value, np.ndarray) and value.ndim else value

        return replace(self, steps=tuple((kind, cut(a), cut(b)) for kind, a, b in self.steps))

    @property
    def rises(self) -> Array:
        """Whether the function is increasing: one boolean, or one for each row."""
        signs = (np.sign(a) for kind, a, _ in self.steps if kind in ("line", "power"))
        return np.asarray(prod(signs)) > 0

    @property
    def log_rate(self) -> float:
        """The rate r if the inverse is a + b exp(r z) with r above zero, and otherwise zero."""
        kinds = [step[0] for step in self.steps]
        if [kind for kind in kinds if kind != "line"] != ["log"]:
            return 0.0
        slope = prod(a for _, a, _ in self.steps[: kinds.index("log")])
        return 1 / float(slope) if np.ndim(slope) == 0 and slope > 0 else 0.0


def transform_of(design: FormulaDesign) -> Callable[[pd.DataFrame], Transform]:
    """Return a function from inputs to the response's transform at those inputs.

    The transform may depend on the inputs, as I(y / x) does. A response that cannot be
    undone is refused.
    """
    response, training = design.parsed.response, design.training
    sources = [name for name in response.columns if name not in design.input_names]
    refusal = DataError(
        f"Cannot undo {response.label!r}: it must be a one-to-one function of one column, such as "
        "log(y), sqrt(y + 1) or log(y / (1 - y)). Use scale='model'."
    )
    if len(sources) != 1:
        raise refusal
    if training.empty and any(map(_depends_on_fitted_rows, ast.walk(response.tree))):
        raise RowsNotHeld(what=f"Undoing {response.label!r}")
    fitted = Evaluator(training, {})
    modelled = fitted.numbers(response.tree)

    def transform_at(inputs: pd.DataFrame) -> Transform:
        rows = replace(fitted, frame=inputs)
        return Transform(sources[0], tuple(_steps(response.tree, sources[0], rows, fitted)))

    try:
        y, recovered = (
            training[sources[0]].to_numpy(dtype=float),
            transform_at(training).inverse(modelled),
        )
    except (LookupError, ValueError):
        raise refusal from None
    if len(y) and not np.allclose(
        recovered, y, rtol=ROUND_TRIP_TOLERANCE, atol=ROUND_TRIP_TOLERANCE * y.std()
    ):
        raise refusal
    return transform_at


def _depends_on_fitted_rows(node: ast.AST) -> bool:
    """Return whether undoing a node needs the sign, centre or spread of the fitted values."""
    if isinstance(node, ast.Call):
        return function_of(node) in ("square", *SCALINGS)
    return isinstance(node, ast.Pow | ast.Div)


def _steps(
    node: ast.expr, name: str, rows: Evaluator, fitted: Evaluator
) -> Iterator[TransformStep]:
    """Rewrite a function of the column `name` as steps, the outermost first.

    Constants are evaluated on `rows`, and signs and scalings come from the `fitted` rows. It raises
    LookupError for an expression that it cannot rewrite.
    """

    def within(inner: ast.expr, *steps: TransformStep) -> Iterator[TransformStep]:
        yield from steps
        yield from _steps(inner, name, rows, fitted)

    def line(inner: ast.expr) -> tuple[Array, Array]:
        """Return the slope and intercept of an expression that is taken to be linear in y."""
        ends = [
            replace(rows, frame=with_columns(rows.frame, {name: y})).numbers(inner)
            for y in (0.0, 1.0)
        ]
        return ends[1] - ends[0], ends[0]

    def over(numerator: Array, inner: ast.expr) -> Iterator[TransformStep]:
        """Rewrite numerator / inner, on the side of zero where the fitted values of inner lie."""
        sign = np.sign(np.median(fitted.numbers(inner)))
        return within(inner, ("line", numerator * sign, 0), ("power", -1, 0), ("line", sign, 0))

    match node:
        case _ if column_of(node) == name:
            return iter(())
        case ast.Call(args=[inner, *_]) if function_of(node) in SCALINGS:
            learned = fitted.learned[ast.unparse(node)]
            scale, centre = learned.get("scale") or 1.0, learned.get("center") or 0.0
            return within(inner, ("line", 1 / scale, -centre / scale))
        case ast.Call(args=[inner]):
            return within(inner, *_FUNCTIONS[function_of(node)])
        case ast.UnaryOp(op=op, operand=inner):
            return within(inner, ("line", -1 if isinstance(op, ast.USub) else 1, 0))
        case ast.BinOp(left, ast.Div(), right) if name in {*columns_of(left)} & {
            *columns_of(right)
        }:
            (a, b), (c, d) = line(left), line(right)  # odds: (a y + b) / (c y + d)
            return iter([("line", 1, a / c), *over(b - a * d / c, right)])
        case ast.BinOp(left, _, right) if name in {*columns_of(left)} & {*columns_of(right)}:
            raise LookupError(name)
        case ast.BinOp(left, op, right) if name in columns_of(left):
            other = rows.numbers(right)
            if isinstance(op, ast.Pow):
                odd = np.all(other % 2 == 1) and np.all(other > 0)
                return within(left, ("odd power" if odd else "power", other, 0))
            return within(left, _linear_step(op, other))
        case ast.BinOp(left, ast.Div(), right):
            return over(rows.numbers(left), right)
        case ast.BinOp(left, ast.Sub(), right):
            return within(right, ("line", -1, rows.numbers(left)))
        case ast.BinOp(left, op, right):
            return within(right, _linear_step(op, rows.numbers(left)))
    raise LookupError(ast.unparse(node))


def _linear_step(op: ast.operator, other: Array) -> TransformStep:
    """Rewrite `y op other` as a line in y, for +, -, * and /."""
    match op:
        case ast.Add() | ast.Sub():
            return "line", 1, other if isinstance(op, ast.Add) else -other
        case ast.Mult() | ast.Div():
            return "line", other if isinstance(op, ast.Mult) else 1 / other, 0
    raise LookupError(op)
