"""Whether Gibbs sampling or NUTS gives a PCA's posterior sooner, judged before either runs.

A Gibbs sweep reads every compressed row, and mixes slowly if a component is weak or a column is
mostly missing. NUTS needs many gradients for each draw, but for complete rows a gradient reads only
the eigenvalues. So Gibbs sampling wins on small and gappy tables with clear components.
"""

import numpy as np

from bayesmodels.families.factors.gaussian.gibbs import FactorSampler
from bayesmodels.families.factors.pca.approximation import PCAApproximation
from bayesmodels.families.factors.pca.posterior import PCAPosterior
from bayesmodels.problem import Unavailable

GRADIENTS_PER_DRAW = 20
"""About how many gradients NUTS takes for each draw that it keeps, with its tuning counted in."""
GRADIENT_OVERHEAD = 10e3
"""The nanoseconds that NUTS spends around each gradient, mostly in calling Python."""
COORDINATE_OVERHEAD = 50.0
"""The nanoseconds that it spends at each step on each coordinate."""
MOST_SIGNAL_TO_NOISE = 1e9
"""Gibbs sweeps subtract variances, and keep under seven digits of a noise that is smaller still."""


def gibbs_rounds(posterior: PCAPosterior, approximation: PCAApproximation) -> int:
    """Give the rounds that a Gibbs sweep needs for its loadings to be little like the last.

    Given the scores, a loading has the variance noise / rows. A round therefore moves it by about
    that much, and crossing a posterior variance that is t times as large takes about 2 t rounds.
    Half of that leaves every other draw effective.
    """
    variances = approximation.variances
    widest = np.max(variances.signal[:, None] * approximation.tilts, initial=0.0)
    return round(max(2.0, widest * posterior.spectrum.rows / variances.noise))


def gibbs_drawback(
    sampler: FactorSampler, posterior: PCAPosterior, approximation: PCAApproximation
) -> Unavailable | None:
    """Say why NUTS should be used for this table and k, or give None if Gibbs sampling is better."""
    data, variances = posterior.data, approximation.variances
    if np.any(variances.signal > MOST_SIGNAL_TO_NOISE * variances.noise):
        return Unavailable("the noise is so small that it would be lost to rounding")
    # Drawn cells hold a column's parameters back, as in an autoregression with this coefficient.
    missing_share = 1 - data.nonempty.counts.min() / data.shape[0]
    sweeps_per_draw = (1 + missing_share) / max(1 - missing_share, 1 / data.shape[0])
    step_cost = posterior.gradient_cost + GRADIENT_OVERHEAD + COORDINATE_OVERHEAD * posterior.size
    if sweeps_per_draw * sampler.cost > GRADIENTS_PER_DRAW * step_cost:
        return Unavailable("for this table and k it would be slower than NUTS")
    return None
