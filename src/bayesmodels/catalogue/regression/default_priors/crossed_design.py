"""The design in which every value of each input is crossed with every value of the others.

It has no empty cell and no shortage of rows, so it measures what the real rows cannot.
"""

from collections import defaultdict
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.compressed import RANK_TOLERANCE
from bayesmodels.catalogue.regression.default_priors.sources import ColumnSource, formula_functions
from bayesmodels.core.arrays import Array
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.regression import RegressionData
from bayesmodels.data.streamed_rows import StreamedRows
from bayesmodels.numerics.scatter import Scatter


def crossed_root(data: RegressionData) -> Array | None:
    """Each column's mean over that design, and below it a root of their covariance.

    It is None if each column is a function of its own input, so that the root is diagonal.
    """
    if not isinstance(design := data.design, FormulaDesign):
        return None
    if isinstance(data, StreamedRows):
        functions = data.over(lambda rows: _functions(design, rows.frame, rows.weights))
    else:
        functions = _functions(design, design.training)
    owners, width = [j for _, own in functions for j in own], len(design.terms)
    if len(owners) == len(set(owners)) == len(functions):
        return None
    # Products of orthonormal functions of independent sources are orthonormal too.
    factors: list[list[list[tuple[tuple[int, int], float]]]] = [[] for _ in range(width)]
    for source, ((_, columns), scatter) in enumerate(functions.items()):
        for j, along in zip(columns, _coordinates(scatter).T, strict=True):
            factors[j].append([((source, k), value) for k, value in enumerate(along)])
    rows: dict[tuple[tuple[int, int], ...], Array] = defaultdict(lambda: np.zeros(width))
    rows[()] = np.zeros(width)
    for j, each in enumerate(factors):
        for choice in product(*each):
            rows[tuple(axis for axis, _ in choice if axis[1])][j] = prod(v for _, v in choice)
    return np.array(list(rows.values()))


def _functions(
    design: FormulaDesign, frame: Any, weights: Array | None = None
) -> dict[ColumnSource, Scatter]:
    """For each source, the scatter of the functions of it that the columns have."""
    functions = formula_functions(design, frame)
    return {source: Scatter.of(values, weights) for source, values in functions.items()}


def _coordinates(functions: Scatter) -> Array:
    """In an orthonormal basis of the columns, which starts with the constant."""
    means, centred = functions.mean, functions.root / np.sqrt(functions.count)
    norms = np.linalg.norm(centred, axis=0)
    _, sizes, axes = np.linalg.svd(centred / np.where(norms > 0, norms, 1), full_matrices=False)
    seen = sizes > RANK_TOLERANCE * sizes.max(initial=0)
    return np.vstack([means, sizes[seen, None] * axes[seen] * norms])
