"""What each level's own rows say about its effects."""

from collections.abc import Callable

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import FactorRows
from bayesmodels.catalogue.regression.groups.terms import GroupTerm
from bayesmodels.core.arrays import Array
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.numerics.factors import diagonal


def level_derivatives(
    term: GroupTerm, data: GroupedRows, moved: Callable[[float], Array], step: float
) -> tuple[Array, Array]:
    """Slopes and curvatures, from each row's log likelihood with its predictor `moved`."""
    (low, middle, high), rows = map(moved, (-step, 0, step)), data.random_rows[term.place]
    slopes, bends = (high - low) / step / 2, np.maximum(2 * middle - low - high, 0) / step**2
    if rows.codes is None:
        return (slopes @ rows.columns)[:, None], (bends @ rows.columns**2)[:, None, None]
    groups = FactorRows(rows.codes, rows.columns.T, term.count)
    return groups.sums(groups.columns * slopes).T, groups.gram(bends).transpose(2, 0, 1)


def unpooling(term: GroupTerm, slopes: Array, information: Array, linear: bool) -> Array:
    """How far each level's effects would move without their prior; NaN where its rows cannot say."""
    sizes = np.sqrt(diagonal(information)) + 1e-150
    known = np.linalg.eigvalsh(information / sizes[:, None] / sizes[..., None])[:, 0] > 1e-9
    steps = np.full(slopes.shape, np.nan)
    steps[known] = np.linalg.solve(information[known], slopes[known, :, None])[..., 0]
    if not linear:  # a long step is no guide: it may have no end
        steps[np.linalg.norm(steps @ np.linalg.inv(term.whitening).T, axis=1) > 0.95] = np.nan
    return steps
