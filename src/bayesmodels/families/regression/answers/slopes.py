"""The finite differences that give the slope of a regression's mean in one numeric input."""

import ast

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import Design, FormulaDesign
from bayesmodels.data.formulas.expressions import Expression, columns_of, function_of
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.errors import DataError

STEP = 1e-4
"""The step, in sds of the input. A central difference then errs by about its square, and loses only
four digits to rounding."""
LEAST_STEP_SCALE = 1e-7
"""A positive input steps in proportion to its value, down to this share of its sd."""
LEAST_RELATIVE_STEP = 1e-11
"""The least step as a share of the value itself, which leaves the difference five digits."""
LONGER_STEP = 4
"""The slopes are compared with those of a step this many times as long."""
MOST_STEEPENING = 1.5
"""A smooth column is equally steep over both steps. At a jump the short step is 4 times as steep, and
at the foot of a square root twice."""
_JUMPING_OPERATIONS = (ast.Compare, ast.FloorDiv, ast.Mod, "floor", "ceil", "sign")


def formula_expressions(rows: RegressionData) -> list[Expression]:
    """Return the expressions in every formula of the model.

    That of the noise counts too, since it moves the mean in some families and in the data's units.
    """
    formulas = (design for design in rows.designs if isinstance(design, FormulaDesign))
    return [expression for design in formulas for expression in design.parsed.factors.values()]


def may_jump(rows: RegressionData, name: str) -> bool:
    """Return whether a formula may jump along this input, as at I(x > 0), which no slope shows."""
    trees = (
        expression.coding.args[0] if expression.coding else expression.tree
        for expression in formula_expressions(rows)
    )
    return any(
        _operation(node) in _JUMPING_OPERATIONS
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.expr) and name in columns_of(node)
    )


def either_side(
    rows: RegressionData, name: str, shares: Array
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the inputs with the column `name` a small step lower, and a small step higher.

    No step leaves the fitted range, outside which the formula may be undefined. `shares` are the
    rows' weights in the average slope. An input that has no slope is refused.
    """
    inputs = rows.held_inputs
    x = inputs[name].to_numpy(dtype=float)
    refusal = DataError(
        f"The fit has no slope in {name!r}, as that is constant, or the formula steps or "
        "is vertical at some of its values. Compare chosen values instead, with at=[low, high]."
    )
    designs = [design for design in rows.designs if name in design.input_names]
    if np.ptp(x) == 0 or not designs:
        raise refusal
    # The step is in proportion to a positive value, whose log may be taken however small it is.
    scale = np.clip(x, LEAST_STEP_SCALE * x.std(), x.std()) if x.min() >= 0 else x.std()
    steps = np.maximum(STEP * scale, LEAST_RELATIVE_STEP * np.abs(x))

    def stepped(steps: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
        low, high = (np.clip(x + move, x.min(), x.max()) for move in (-steps, steps))
        return with_columns(inputs, {name: low}), with_columns(inputs, {name: high})

    def mean_absolute_slopes(design: Design, steps: Array) -> Array:
        low, high = (side[list(design.input_names)] for side in stepped(steps))
        rise = np.abs(design.matrix(high) - design.matrix(low))
        return (shares / (high[name] - low[name]).to_numpy()) @ rise

    short, long = (
        np.hstack([mean_absolute_slopes(design, factor * steps) for design in designs])
        for factor in (1, LONGER_STEP)
    )
    rounding = 1e-9 * long.max()
    only_jumps = may_jump(rows, name) and not short.any()
    if only_jumps or np.any(short > MOST_STEEPENING * long + rounding):
        raise refusal
    return stepped(steps)


def _operation(node: ast.expr) -> object:
    """Return the name of a call's function, the type of an operator, or else the node's type."""
    if isinstance(node, ast.Call):
        return function_of(node)
    return type(node.op) if isinstance(node, ast.BinOp) else type(node)
