"""Pareto-smoothed importance weights, and the check that approximations make with them."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.target import Target
from bayesmodels.errors import listing
from bayesmodels.numerics import pareto

FEWEST_WEIGHTS = 50
CHECKING_DRAWS = 4000
# Weights this even cannot be heavy-tailed in any way that matters, whatever a tail fit says.
EVEN_NATS = 0.5
EVEN_SPREAD = 2.0
HARMLESS_K = 0.25
MOST_SHIFT, MOST_SD_RATIO = 0.5, 1.3
CLOSE_SHIFT, CLOSE_SD_RATIO = 0.25, 1.12


def most_pareto_k(draws: int) -> float:
    """The largest k at which this many weights can be trusted (Vehtari et al. 2024)."""
    return float(min(0.7, 1 - 1 / np.log10(max(draws, 11))))


def psis(log_weights: Array, efficiency: float = 1.0) -> tuple[Array, float]:
    """Normalised log weights with their tail smoothed, and that tail's shape k.

    If no tail can be fitted, k is infinite, unless the largest weight is plainly harmless.
    """
    usable = np.isfinite(log_weights)
    if usable.sum() < FEWEST_WEIGHTS or np.any(np.isnan(log_weights) | (log_weights == np.inf)):
        equal = np.ptp(log_weights) == 0
        return np.full(len(log_weights), -np.log(len(log_weights))), 0.0 if equal else np.inf
    raw = log_weights - log_sum_exp(log_weights)
    excess = raw.max() + np.log(len(raw))  # of the largest weight over the mean one
    smoothed, k = pareto.smoothed(raw, efficiency)
    if not np.isfinite(k):
        rough = float(rough_pareto_k(excess, len(raw)))
        return raw, rough if rough < HARMLESS_K else np.inf
    return smoothed, float(min(k, 0.5) if excess < EVEN_NATS else k)


def rough_pareto_k(excess: Array | float, count: int) -> Array:
    """From the log of the largest weight over the mean one, which grows as k log(count)."""
    return np.maximum(excess, 0.0) / np.log(max(count, 2))


def average_error(log_values: Array, efficiency: float = 1.0) -> Array:
    """The Monte Carlo error in the log of each column's mean; infinite if its tail hides that."""
    count = len(log_values)
    with np.errstate(invalid="ignore"):
        spreads = np.exp(log_values - log_mean_exp(log_values)).std(axis=0)
    errors = np.where(np.isnan(spreads), np.inf, spreads / np.sqrt(count * efficiency))
    # Values that vary less than this are bounded, whatever a tail fit says.
    for column in np.flatnonzero((spreads > EVEN_SPREAD) & (count >= FEWEST_WEIGHTS)):
        if psis(log_values[:, column], efficiency)[1] > most_pareto_k(count):
            errors[column] = np.inf
    return errors


def approximate_posterior(
    method: str, gaussian: Gaussian, found: Diagnostics, target: Target, sampling: Sampling
) -> Posterior:
    """Draws from a Gaussian approximation, checked against the true density."""
    rng = sampling.rng(method, "draws")
    own = _weighted(gaussian, max(sampling.total, CHECKING_DRAWS), target, rng)
    misplaced = own.misplaced(gaussian, target, MOST_SHIFT, MOST_SD_RATIO)
    found = found.adding(*_one_of_several_modes(method, target))
    if not own.usable:
        # A large k is also what a tail a shade too thin gives, with no error that anyone could
        # see. Wider draws can tell the two apart.
        wider = _weighted(_widened(gaussian), CHECKING_DRAWS, target, rng)
        if wider.usable and not wider.misplaced(gaussian, target, CLOSE_SHIFT, CLOSE_SD_RATIO):
            found = found.adding(
                note="Despite its Pareto k, wider draws confirm every mean and sd."
            )
        else:
            found = found.adding(_misses(method, own.k))
    elif misplaced:
        found = found.adding(
            f"The {method} approximation has the wrong centre or width for {listing(misplaced)}, "
            "judged by importance sampling. Use method='nuts'."
        )
    return own.posterior(method, found, target, sampling, rng)


def for_correction(posterior: Posterior, target: Target, sampling: Sampling) -> Posterior:
    """Draws from a widened approximation. Their weights make them draws of the true posterior."""
    assert posterior.gaussian is not None
    rng, method = sampling.rng("correction"), posterior.method
    wider = _weighted(_widened(posterior.gaussian), sampling.total, target, rng)
    problems = _one_of_several_modes(method, target)
    problems += [] if wider.usable else [_misses(method, wider.k)]
    return wider.posterior(method, Diagnostics(tuple(problems)), target, sampling, rng)


@dataclass(frozen=True, eq=False)
class _Weighted:
    """Draws from a Gaussian, with their importance weights."""

    source: Gaussian
    points: Array
    log_weights: Array
    shares: Array
    k: float

    @property
    def usable(self) -> bool:
        return self.k <= most_pareto_k(len(self.points))

    def misplaced(
        self, gaussian: Gaussian, target: Target, most_shift: float, most_ratio: float
    ) -> list[str]:
        """The variables whose weighted mean or sd is far from the `gaussian`'s."""
        unit = (self.points - gaussian.mean) / gaussian.sd
        shift = self.shares @ unit
        sd = np.sqrt(self.shares @ (unit - shift) ** 2)
        wrong = (np.abs(shift) > most_shift * sd) | (sd > most_ratio) | (sd < 1 / most_ratio)
        return list(dict.fromkeys(target.density.owners[wrong].tolist()))

    def posterior(
        self,
        method: str,
        found: Diagnostics,
        target: Target,
        sampling: Sampling,
        rng: np.random.Generator,
    ) -> Posterior:
        points = self.points[: sampling.total].reshape(sampling.chains, sampling.draws, -1)
        chains, found = target.chains_at(points, rng), replace(found, pareto_k=self.k)
        log_weights = self.log_weights[: sampling.total]
        return Posterior(method, "approximation", chains, found, points, self.source, log_weights)


def _weighted(
    gaussian: Gaussian, count: int, target: Target, rng: np.random.Generator
) -> _Weighted:
    points, log_q = gaussian.sample(count, rng)
    log_weights = target.density.values(points) - log_q
    smoothed, k = psis(log_weights)
    return _Weighted(gaussian, points, log_weights, np.exp(smoothed), k)


def _widened(gaussian: Gaussian) -> Gaussian:
    """Wider by as much as costs about a third of the effective draws, in any dimension."""
    return Gaussian(gaussian.mean, gaussian.root * np.sqrt(1 + 1.3 / np.sqrt(len(gaussian.mean))))


def _misses(method: str, k: float) -> str:
    return (
        f"The {method} approximation misses part of the posterior: Pareto k is {k:.2f}, and "
        "should be at most 0.7. Use method='nuts'."
    )


def _one_of_several_modes(method: str, target: Target) -> list[str]:
    if (count := target.mode_count) < 2:
        return []
    return [
        f"The posterior has {count} modes that matter, and the {method} approximation covers one. "
        "Use a sampler."
    ]
