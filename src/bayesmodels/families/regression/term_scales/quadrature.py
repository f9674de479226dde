"""The evidence of a plain linear regression under `priors.TermScales`.

Given sigma and the terms' scales it has a closed form. Those are integrated out on scrambled Sobol
points. The scrambles are fixed, so the answer is a function of the data alone, as a grid's would be.
"""

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.engines.base import Budget
from bayesmodels.engines.importance import MOST_K, psis
from bayesmodels.families.regression.term_scales.posterior import ScaledPosterior
from bayesmodels.problem import Evidence

SCRAMBLES = 8
"""The number of independent scrambles, whose spread gives the standard error."""
FEWEST_POWER = 6
"""Each scramble starts with two to this power of points, and doubles them."""
MOST_POWER = 13
"""Doubling stops at two to this power, which makes 65,536 points in all."""
FINE_SE = 0.005
"""The error that is worth reaching, whatever the target, while it costs next to nothing."""
HARMLESS_SHARE = 1 / 200
"""If no point has more of the weight than this, a tail fitted to the weights means nothing."""
CHEAP = Budget(0.02)
"""The CPU seconds that may go to reaching `FINE_SE`, and that no user would notice."""
PATIENCE = Budget(20.0)
"""The most CPU seconds that may go to reaching the target error."""
SIGMA_FREEDOM = 4.0
"""The degrees of freedom of the t that proposes log sigma, whose spread is only a rough guess."""
SCALE_FREEDOM = 5.0
"""Each scale's t has this many degrees of freedom plus one for each term.

The inefficiency of heavy tails multiplies over the terms, so more terms get lighter ones.
"""


def linear_evidence(posterior: ScaledPosterior, target_se: float) -> Evidence:
    """Integrate the posterior's density. The result is not reliable if the weights are uneven."""
    centre = posterior.centre
    terms = len(posterior.transport.medians)
    # The terms take their Sobol coordinates by the size of their scale, not by the formula's order.
    order = np.append(0, 1 + np.argsort(np.argsort(-posterior.transport.medians)))
    sds = np.append(np.abs(posterior.mode.root[0, 0]), np.ones(terms))
    log_weights = np.empty((SCRAMBLES, 0))
    for power in range(FEWEST_POWER, MOST_POWER + 1):
        standard, log_proposal = _further_points(terms, power)
        further = centre + sds * standard[..., order]
        values = posterior.values(further.reshape(-1, 1 + terms)).reshape(SCRAMBLES, -1)
        log_weights = np.hstack([log_weights, values - log_proposal + np.log(sds[0])])
        log = float(log_mean_exp(log_weights.ravel()))
        se = float(np.exp(log_weights - log).mean(axis=1).std(ddof=1) / np.sqrt(SCRAMBLES))
        shares = np.exp(log_weights - log).ravel() / log_weights.size
        sound = shares.max() < HARMLESS_SHARE or psis(log_weights.ravel())[1] <= MOST_K
        wanted = FINE_SE if CHEAP.allows(2 * log_weights.size, posterior.cost) else target_se
        if (sound and se <= min(wanted, target_se)) or not PATIENCE.allows(
            2 * log_weights.size, posterior.cost
        ):
            break
    note = f"Closed form given the scales, which are integrated out on {log_weights.size:,} points."
    doubt = (
        " Their weights are uneven, as the rows can hardly tell so many terms apart. To weigh them "
        "together, fit with prior='shrinkage'."
    )
    return Evidence(log, se, "quadrature", bool(sound), note if sound else note + doubt)


def _further_points(terms: int, power: int) -> tuple[Array, Array]:
    """Return the points that bring each scramble up to 2^power, and their log proposal density.

    Their shapes are (scrambles, points, 1 + terms) and (scrambles, points).
    """
    from scipy.special import gammaln, stdtrit
    from scipy.stats.qmc import Sobol

    start = 0 if power == FEWEST_POWER else 2 ** (power - 1)
    shares = np.array(
        [Sobol(1 + terms, seed=s).random_base2(power)[start:] for s in range(SCRAMBLES)]
    )
    freedom = np.append(SIGMA_FREEDOM, np.full(terms, SCALE_FREEDOM + terms))
    points = stdtrit(freedom, shares + 2.0**-31)  # the middle of its cell, so that none is zero
    constants = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(np.pi * freedom) / 2
    return points, np.sum(constants - (freedom + 1) / 2 * np.log1p(points**2 / freedom), axis=2)
