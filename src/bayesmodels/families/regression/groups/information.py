"""Measure what each level's own rows say about its effects."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.factor_rows import FactorRows
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.numerics.factors import diagonal

LEAST_EIGENVALUE = 1e-9
"""Information whose correlation matrix has a smaller eigenvalue is singular, but for rounding."""
LONGEST_STEP = 0.95
"""Where a level's likelihood has no maximum, Newton's step on a link's scale is about one or more."""


def level_derivatives(
    term: GroupTerm, data: GroupedRows, slopes: Array, curvatures: Array
) -> tuple[Array, Array]:
    """Return the log likelihood's slope and curvature in each level's effects, from those of the rows.

    The results have shapes (levels, terms) and (levels, terms, terms).
    """
    rows = data.random_rows[term.place]
    if rows.codes is None:
        return (slopes @ rows.columns)[:, None], (curvatures @ rows.columns**2)[:, None, None]
    groups = FactorRows(rows.codes, rows.columns.T, term.count)
    return groups.sums(groups.columns * slopes).T, groups.gram(curvatures).transpose(2, 0, 1)


def unpooling(term: GroupTerm, slopes: Array, information: Array, linear: bool) -> Array:
    """Return how far each level's effects would move without their prior, by one Newton step.

    The result has shape (levels, terms), and is NaN where a level's rows cannot say.
    """
    sizes = np.sqrt(diagonal(information)) + 1e-150
    known = (
        np.linalg.eigvalsh(information / sizes[:, None] / sizes[..., None])[:, 0] > LEAST_EIGENVALUE
    )
    steps = np.full(slopes.shape, np.nan)
    steps[known] = np.linalg.solve(information[known], slopes[known, :, None])[..., 0]
    if not linear:  # a long step is no guide: it may have no end
        steps[np.linalg.norm(steps @ np.linalg.inv(term.whitening).T, axis=1) > LONGEST_STEP] = (
            np.nan
        )
    return steps
