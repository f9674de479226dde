"""The design in which every value of each input is crossed with every value of the others.

It has no empty cell and no shortage of rows, so it measures what the real rows cannot.
"""

from collections import defaultdict
from itertools import product
from math import prod

import numpy as np

from bayesmodels.catalogue.regression.compressed import RANK_TOLERANCE
from bayesmodels.core.arrays import Array
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.regression import RegressionData


def crossed_root(data: RegressionData) -> Array | None:
    """Each column's mean over that design, and below it a root of their covariance.

    It is None if each column is a function of its own input, so that the root is diagonal.
    """
    if not isinstance(design := data.design, FormulaDesign):
        return None
    pieces, reads, columns = design.factored(design.training)
    # A column is the product of one function of each of its sources.
    functions: dict[frozenset[str], dict[int, Array]] = defaultdict(dict)
    for j, column in enumerate(columns):
        for i in column:
            of_source = functions[frozenset(reads[i])]
            of_source[j] = of_source.get(j, 1.0) * pieces[i]
    owners = [j for of_source in functions.values() for j in of_source]
    if len(owners) == len(set(owners)) == len(functions):
        return None
    # Products of orthonormal functions of independent sources are orthonormal too.
    factors: list[list[list[tuple[tuple[int, int], float]]]] = [[] for _ in columns]
    for source, of_source in enumerate(functions.values()):
        found = _coordinates(np.column_stack(list(of_source.values())))
        for j, along in zip(of_source, found.T, strict=True):
            factors[j].append([((source, k), value) for k, value in enumerate(along)])
    rows: dict[tuple[tuple[int, int], ...], Array] = defaultdict(lambda: np.zeros(len(columns)))
    rows[()] = np.zeros(len(columns))
    for j, each in enumerate(factors):
        for choice in product(*each):
            rows[tuple(axis for axis, _ in choice if axis[1])][j] = prod(v for _, v in choice)
    return np.array(list(rows.values()))


def _coordinates(functions: Array) -> Array:
    """In an orthonormal basis of the columns, which starts with the constant."""
    means = functions.mean(axis=0)
    centred = (functions - means) / np.sqrt(len(functions))
    norms = np.linalg.norm(centred, axis=0)
    _, sizes, axes = np.linalg.svd(centred / np.where(norms > 0, norms, 1), full_matrices=False)
    seen = sizes > RANK_TOLERANCE * sizes.max()
    return np.vstack([means, sizes[seen, None] * axes[seen] * norms])
