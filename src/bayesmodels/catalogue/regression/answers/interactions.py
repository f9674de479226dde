"""Whether the data show that the effect of one input varies with another."""

import numpy as np

from bayesmodels.catalogue.regression.answers.changes import chance_of_zero
from bayesmodels.core.arrays import Draws
from bayesmodels.data.rows import RegressionData

PAIRS_OF_ROWS = 1000
"""Enough to meet every cell of two factors that has more than a few rows."""
DECISIVE = 0.001
"""A model allows an interaction because its formula does. Saying that one is there is a further
claim, and takes a tail this small, beyond which a Bayes factor seldom disagrees."""


def clearly_interact(data: RegressionData, draws: Draws, first: str, second: str) -> bool:
    """Whether differences of differences in the linear predictor are clearly not all zero.

    Each is eta(a', b') - eta(a', b) - eta(a, b') + eta(a, b), where a and b are one row's values of
    the two inputs and a' and b' another's. Main effects cancel in it, however they are coded.
    """
    inputs = data.held_inputs[list(data.design.input_names)]
    base, other = (
        inputs.iloc[rows].reset_index(drop=True)
        for rows in np.random.default_rng(0).integers(len(inputs), size=(2, PAIRS_OF_ROWS))
    )
    both, only_first, only_second, neither = (
        data.design.matrix(base.assign(**{name: other[name] for name in swapped}))
        for swapped in ((first, second), (first,), (second,), ())
    )
    contrasts = (both - only_first) - (only_second - neither)
    sizes = np.maximum(np.abs(both).max(axis=0), 1e-300)
    _, lengths, axes = np.linalg.svd(contrasts / sizes, full_matrices=False)
    distinct = axes[lengths > 1e-9 * lengths[0]] * sizes
    # Cutpoints take an ordinal model's intercept, and each category has coefficients of its own.
    width = len(data.terms) - (draws["coef"].shape[1] < len(data.terms))
    coef = draws["coef"].reshape(len(draws["coef"]), -1, width)
    return chance_of_zero((coef @ distinct[:, -width:].T).reshape(len(coef), -1)) < DECISIVE
