"""Pareto-smoothed importance weights, and the check that approximations make with them."""

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp, split_chains
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.target import Target
from bayesmodels.errors import listing

FEWEST_WEIGHTS = 50
CHECKING_DRAWS = 4000
# Weights this even cannot be heavy-tailed in any way that matters, whatever a tail fit says.
EVEN_NATS = 0.5
MOST_SHIFT = 0.5
MOST_SD_RATIO = 1.3


def most_pareto_k(draws: int) -> float:
    """The largest k at which this many weights can be trusted (Vehtari et al. 2024)."""
    return float(min(0.7, 1 - 1 / np.log10(max(draws, 11))))


def smooth(log_weights: Array, efficiency: float = 1.0) -> tuple[Array, float]:
    """Normalised log weights with their tail smoothed, and that tail's shape k."""
    from arviz_stats.base import array_stats

    usable = np.isfinite(log_weights)
    if usable.sum() < FEWEST_WEIGHTS or np.any(np.isnan(log_weights) | (log_weights == np.inf)):
        equal = np.ptp(log_weights) == 0
        return np.full(len(log_weights), -np.log(len(log_weights))), 0.0 if equal else np.inf
    raw = log_weights - log_sum_exp(log_weights)
    excess = raw.max() + np.log(len(raw))  # of the largest weight over the mean one
    try:
        with np.errstate(all="ignore"):
            smoothed, k = array_stats.psislw(-raw, r_eff=efficiency)  # it negates what it is given
    except ValueError:  # the largest weights are tied
        return raw, 0.0
    if not np.isfinite(k):
        return raw, 0.0 if excess < np.log(len(raw)) / 2 else np.inf
    return smoothed, float(min(k, 0.5) if excess < EVEN_NATS else k)


def approximate_posterior(
    method: str, gaussian: Gaussian, found: Diagnostics, target: Target, sampling: Sampling
) -> Posterior:
    """Draws from a Gaussian approximation, checked against the true density."""
    rng = sampling.rng(method, "draws")
    points, log_q = gaussian.sample(max(sampling.total, CHECKING_DRAWS), rng)
    log_weights = target.density.values(points) - log_q
    smoothed, k = smooth(log_weights)
    problems = list(found.problems)
    if k > most_pareto_k(len(points)):
        problems.append(
            f"The {method} approximation misses part of the posterior: Pareto k is {k:.2f}, and "
            "should be at most 0.7. Use method='nuts'."
        )
    elif misplaced := _misplaced(points, np.exp(smoothed), gaussian, target):
        problems.append(
            f"The {method} approximation has the wrong centre or width for {listing(misplaced)}, "
            "judged by importance sampling. Use method='nuts'."
        )
    if len(target.rival_modes) > 1:
        problems.append(
            f"The posterior has {len(target.rival_modes)} modes that matter, and the {method} "
            "approximation covers one. Use a sampler."
        )
    kept = points[: sampling.total]
    return Posterior(
        method,
        "approximation",
        split_chains(target.name(kept, rng), sampling.chains),
        Diagnostics(tuple(problems), found.notes, pareto_k=k),
        kept.reshape(sampling.chains, sampling.draws, -1),
        gaussian,
        log_weights[: sampling.total],
    )


def _misplaced(points: Array, weights: Array, gaussian: Gaussian, target: Target) -> list[str]:
    unit = (points - gaussian.mean) / gaussian.sd
    shift = weights @ unit
    sd = np.sqrt(weights @ (unit - shift) ** 2)
    wrong = (np.abs(shift) > MOST_SHIFT * sd) | (np.abs(np.log(sd)) > np.log(MOST_SD_RATIO))
    return list(dict.fromkeys(target.density.owners[wrong].tolist()))
