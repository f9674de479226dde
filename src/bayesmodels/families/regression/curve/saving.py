"""Saving a curve. Its basis is kept as it was fitted, since an update does not move it."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.curve.bases import BASES
from bayesmodels.families.regression.curve.design import CurveDesign
from bayesmodels.families.regression.curve.problem import CurveProblem
from bayesmodels.families.regression.curve.result import CurveFit
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.families.regression.saving import SavedDefaults
from bayesmodels.files.data import Columns, numbers, restore_columns, store_columns
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import named

_ARGUMENTS = {"polynomial": ("shifts", "norms"), "rbf": ("centres", "width"), "spline": ("knots",)}
"""The fields of each basis, in the order in which its class takes them."""


class SavedCurveOptions(Part):
    """The options of a saved curve."""

    basis: str
    hyper: Any
    ridge_defaults: Any
    """The prior of whatever a `Ridge` is silent about."""


class SavedBasis(Part):
    """A saved `CurveDesign`.

    Its curved columns are gain * (basis(z) - [1, z] @ lines), with z = (x - center) / scale. `lines`
    has the intercept and slope of the line that fits each basis function best.
    """

    center: float
    scale: float
    basis: dict[str, Any]
    lines: np.ndarray
    gain: float


class SavedPoints(Part):
    """The data of a saved curve."""

    columns: Columns
    coding: SavedBasis
    x: np.ndarray
    y: np.ndarray
    index: pd.Index
    response: str
    notes: Texts


def store(problem: CurveProblem) -> tuple[SavedCurveOptions, SavedPoints, object]:
    """Return the options, data and prior of a saved file."""
    design, data = problem.design, problem.data
    basis = {name: getattr(design.basis, name) for name in _ARGUMENTS[design.basis.name]}
    coding = SavedBasis(design.center, design.scale, basis, design.lines, design.gain)
    x, columns = np.asarray(data.x), store_columns(design.layout)
    points = SavedPoints(columns, coding, x, data.y, data.index, data.response, data.notes)
    return (
        SavedCurveOptions(design.basis.name, problem.hyper, named(problem.anchor)),
        points,
        problem.prior,
    )


def restore(options: Any, data: Any, prior: Any) -> CurveProblem:
    """Rebuild the problem from what `store` gave, checking each shape and size first."""
    options, points = read(options, SavedCurveOptions), read(data, SavedPoints)
    coding, rows = points.coding, len(points.index)
    basis = BASES[options.basis](*(coding.basis[name] for name in _ARGUMENTS[options.basis]))
    limits.whole_number("The size", basis.size, *basis.limits)
    lines = numbers(coding.lines, (2, len(basis.labels)), "the basis")
    layout = restore_columns(points.columns)
    require(rows and len(layout.columns) == 1, "a curve has rows and one input")
    design = CurveDesign(layout, coding.center, coding.scale, basis, lines, coding.gain)
    x, y = numbers(points.x, (rows,), "x"), numbers(points.y, (rows,), "y")
    limits.require_memory("The basis", rows * len(design.terms))
    matrix = numbers(design.matrix(pd.DataFrame(x)), (rows, len(design.terms)), "the basis")
    regression = RegressionData(
        design, matrix, y, points.index, points.response, notes=points.notes, x=x
    )
    defaults = SavedDefaults(regression, options.ridge_defaults)
    return CurveProblem.checked(regression, NORMAL, prior, options.hyper, defaults=defaults)


register(Entry("curve", (CurveProblem,), CurveFit, store, restore))
