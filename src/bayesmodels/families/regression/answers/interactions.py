"""Whether the data show that the effect of one input varies with another."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.families.regression.answers.changes import chance_of_zero

PAIRS_OF_ROWS = 1000
"""The pairs of rows that are compared. They meet every cell of two factors that is not rare."""
DECISIVE = 0.001
"""The tail probability below which an interaction is claimed. A model allows one
because its formula does, and saying that it is there is a further claim. Beyond
this, a Bayes factor seldom disagrees."""
RANK_TOLERANCE = 1e-9
"""A singular value below this share of the largest belongs to no further contrast."""
ROUNDING = 1e-13
"""Rounding alone gives the scaled differences a singular value of up to about a tenth of this."""


def interaction_contrasts(data: RegressionData, first: str, second: str) -> Array:
    """Return a basis of the sums of coefficients that are zero if two inputs act additively.

    Each is a difference of differences in the linear predictor,

        eta(a', b') - eta(a', b) - eta(a, b') + eta(a, b),

    where a and b are one row's values of the two inputs and a' and b' another's. Main effects cancel
    in it, however they are coded. The shape is (contrasts, terms). There are none if the inputs share
    a term only as a sum, as in I(a + b) or log(a * b).
    """
    inputs = data.held_inputs[list(data.design.input_names)]
    base, other = (
        inputs.iloc[rows].reset_index(drop=True)
        for rows in np.random.default_rng(0).integers(len(inputs), size=(2, PAIRS_OF_ROWS))
    )
    both, only_first, only_second, neither = corners = [
        data.design.matrix(with_columns(base, {name: other[name] for name in swapped}))
        for swapped in ((first, second), (first,), (second,), ())
    ]
    differences = (both - only_first) - (only_second - neither)
    sizes = np.max([np.abs(corner).max(axis=0) for corner in corners], axis=0)
    sizes = np.where(sizes > 0, sizes, 1.0)
    _, singular_values, axes = np.linalg.svd(differences / sizes, full_matrices=False)
    return axes[singular_values > max(RANK_TOLERANCE * singular_values[0], ROUNDING)] * sizes


def clearly_interact(contrasts: Array, draws: Draws) -> bool:
    """Return whether these `interaction_contrasts` are clearly not all zero."""
    # Cutpoints take an ordinal model's intercept, and each category has coefficients of its own.
    coef, columns = draws["coef"], contrasts.shape[1]
    width = min(columns, coef.shape[1])
    by_category = coef.reshape(len(coef), -1, width)
    return chance_of_zero((by_category @ contrasts[:, -width:].T).reshape(len(coef), -1)) < DECISIVE
