"""The widely applicable information criterion (Watanabe 2010)."""

import numpy as np

from bayesmodels.core.arrays import log_sum_exp
from bayesmodels.errors import counted
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.pointwise import (
    PredictiveScore,
    draw_weights,
    require_draws,
    row_blocks,
    scored,
)

MOST_VARIANCE = 0.4
"""Beyond this, for any row, WAIC starts to fail (Vehtari, Gelman and Gabry 2017)."""


def waic(fitted: Fitted) -> PredictiveScore:
    """The log pointwise predictive density, minus the posterior variances of the log likelihood."""
    require_draws(fitted, "WAIC")
    fitted = fitted.corrected
    log_weights, doubts = draw_weights(fitted)
    weights = np.exp(log_weights)
    unbiased = 1 / max(1 - weights @ weights, 1e-12)
    density, variance = np.empty((2, len(fitted.problem.observed)))
    for rows, values in row_blocks(fitted, "WAIC"):
        density[rows] = log_sum_exp(values + log_weights[:, None], axis=0)
        with np.errstate(invalid="ignore"):
            variance[rows] = weights @ (values - weights @ values) ** 2 * unbiased
    if large := int(np.sum(variance > MOST_VARIANCE)):
        doubts.append(
            f"The log likelihood has a posterior variance above {MOST_VARIANCE} in "
            f"{counted(large, 'row')}, where WAIC is too optimistic. Use loo()."
        )
    return scored(fitted, "waic", density - variance, variance.sum(), "WAIC.", doubts)
