"""The design in which every value of each input is crossed with every value of the others.

It has no empty cell and no shortage of rows, so it can scale the prior in directions that the real
rows do not see. It is never formed: its moments are products of those of the separate inputs.
"""

from collections import defaultdict
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.families.regression.compressed import RANK_TOLERANCE
from bayesmodels.families.regression.default_priors.sources import ColumnSource, formula_functions
from bayesmodels.numerics.scatter import Scatter


def crossed_root(data: RegressionData) -> Array | None:
    """Return each column's mean over the crossed design, stacked on a root of their covariance.

    The result has shape (1 + rank, columns). It is None if each column is a function of its own
    input, since the root is then diagonal.
    """
    if not isinstance(design := data.design, FormulaDesign):
        return None
    if isinstance(data, StreamedRows):
        functions = data.over(lambda rows: _functions(design, rows.frame, rows.weights))
    else:
        functions = _functions(design, design.training)
    owners = [column for _, read_by in functions for column in read_by]
    width = len(design.terms)
    if len(owners) == len(set(owners)) == len(functions):
        return None
    # Products of orthonormal functions of independent sources are orthonormal too.
    factors: list[list[list[tuple[tuple[int, int], float]]]] = [[] for _ in range(width)]
    for source, ((_, columns), scatter) in enumerate(functions.items()):
        for column, coordinates in zip(columns, _coordinates(scatter).T, strict=True):
            factors[column].append([((source, k), value) for k, value in enumerate(coordinates)])
    rows: dict[tuple[tuple[int, int], ...], Array] = defaultdict(lambda: np.zeros(width))
    rows[()] = np.zeros(width)
    for column, of_column in enumerate(factors):
        for choice in product(*of_column):
            rows[tuple(axis for axis, _ in choice if axis[1])][column] = prod(v for _, v in choice)
    return np.array(list(rows.values()))


def _functions(
    design: FormulaDesign, frame: Any, weights: Array | None = None
) -> dict[ColumnSource, Scatter]:
    """Return, for each source, the scatter of the functions of it that the columns contain."""
    functions = formula_functions(design, frame)
    return {source: Scatter.of(values, weights) for source, values in functions.items()}


def _coordinates(functions: Scatter) -> Array:
    """Express the functions in an orthonormal basis that starts with the constant.

    The result has shape (1 + rank, functions).
    """
    means = functions.mean
    centred = functions.root / np.sqrt(functions.count)
    norms = np.linalg.norm(centred, axis=0)
    _, singular_values, axes = np.linalg.svd(
        centred / np.where(norms > 0, norms, 1), full_matrices=False
    )
    seen = singular_values > RANK_TOLERANCE * singular_values.max(initial=0)
    return np.vstack([means, singular_values[seen, None] * axes[seen] * norms])
