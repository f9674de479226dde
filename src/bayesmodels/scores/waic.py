"""The widely applicable information criterion (Watanabe 2010)."""

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.errors import counted
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.pointwise import (
    PredictiveScore,
    by_row,
    draw_log_weights,
    require_draws,
    scored,
)

MOST_VARIANCE = 0.4
"""Beyond this, for any row, WAIC starts to fail (Vehtari, Gelman and Gabry 2017)."""


def waic(fitted: Fitted) -> PredictiveScore:
    """Compute the log pointwise predictive density, less the posterior variances of the log likelihood."""
    require_draws(fitted, "WAIC")
    fitted = fitted.corrected
    log_weights, doubts = draw_log_weights(fitted), list(fitted.posterior.diagnostics.problems)

    def measure(values: Array, draw_numbers: Array) -> Array:
        log_shares = log_weights[draw_numbers] - log_sum_exp(log_weights[draw_numbers])
        weights = np.exp(log_shares)
        with np.errstate(invalid="ignore"):
            variance = (
                weights @ (values - weights @ values) ** 2 / max(1 - weights @ weights, 1e-12)
            )
        return np.array([log_sum_exp(values + log_shares[:, None], axis=0), variance])

    in_sample, variance = by_row(fitted, "WAIC", measure)
    if failing := int(np.sum(variance > MOST_VARIANCE)):
        doubts.append(
            f"The log likelihood has a posterior variance above {MOST_VARIANCE} in "
            f"{counted(failing, 'row')}, where WAIC is too optimistic. Use loo()."
        )
    return scored(fitted, "waic", in_sample - variance, variance.sum(), "WAIC.", doubts)
