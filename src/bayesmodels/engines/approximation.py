"""Checking a Gaussian approximation to a posterior by importance sampling, and correcting it."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.importance import MOST_K, most_pareto_k, psis
from bayesmodels.engines.target import Target
from bayesmodels.errors import listing

CHECKING_DRAWS = 4000
"""The least draws for a check. With fewer than 2,200, the limit on Pareto k would be below 0.7."""
MOST_SHIFT = 0.5
"""An approximation whose mean is out by this many posterior sds is flagged, even if its k is small."""
MOST_SD_RATIO = 1.3
"""So is one whose sd is out by this factor, at which a 95% interval may cover only 87%."""
CLOSE_SHIFT = 0.25
"""The stricter limit on the mean for an approximation that is to be excused a large k."""
CLOSE_SD_RATIO = 1.12
"""The stricter limit on its sd, at which a 95% interval still covers 92%."""


def approximate_posterior(
    method: str, gaussian: Gaussian, diagnostics: Diagnostics, target: Target, sampling: Sampling
) -> Posterior:
    """Draw from a Gaussian approximation, and add what the true density shows to its diagnostics."""
    rng = sampling.rng(method, "draws")
    draws = _draw(gaussian, max(sampling.total, CHECKING_DRAWS), target, rng)
    diagnostics = diagnostics.adding(*_one_of_several_modes(method, target))
    if not draws.usable:
        # A large k is also what a tail a shade too thin gives, with no error that anyone could
        # see. Wider draws can tell the two apart.
        wider = _draw(_widened(gaussian), CHECKING_DRAWS, target, rng)
        if wider.usable and not wider.misplaced(gaussian, target, CLOSE_SHIFT, CLOSE_SD_RATIO):
            note = "Despite its Pareto k, wider draws confirm every mean and sd."
            diagnostics = diagnostics.adding(note=note)
        else:
            diagnostics = diagnostics.adding(_large_k_message(method, draws.pareto_k))
    elif misplaced := draws.misplaced(gaussian, target, MOST_SHIFT, MOST_SD_RATIO):
        diagnostics = diagnostics.adding(
            f"The {method} approximation has the wrong centre or width for {listing(misplaced)}, "
            "judged by importance sampling. Use method='nuts'."
        )
    return draws.posterior(method, diagnostics, target, sampling, rng)


def for_correction(posterior: Posterior, target: Target, sampling: Sampling) -> Posterior:
    """Draw from a widened approximation. With their weights, the draws are of the true posterior."""
    assert posterior.gaussian is not None
    rng, method = sampling.rng("correction"), posterior.method
    wider = _draw(_widened(posterior.gaussian), sampling.total, target, rng)
    problems = _one_of_several_modes(method, target)
    if not wider.usable:
        problems.append(_large_k_message(method, wider.pareto_k))
    return wider.posterior(method, Diagnostics(tuple(problems)), target, sampling, rng)


@dataclass(frozen=True, eq=False)
class _GaussianDraws:
    """Draws from a Gaussian, with their importance weights."""

    source: Gaussian
    points: Array
    """The unconstrained draws: (draws, size)."""
    log_weights: Array
    """The log of the unnormalised posterior over the Gaussian, at each point."""
    shares: Array
    """The same weights, Pareto-smoothed and normalised."""
    pareto_k: float

    @property
    def usable(self) -> bool:
        """Whether the weights are even enough to give the posterior's moments."""
        return self.pareto_k <= most_pareto_k(len(self.points))

    def misplaced(
        self, gaussian: Gaussian, target: Target, most_shift: float, most_ratio: float
    ) -> list[str]:
        """Name the variables whose weighted mean or sd is far from that of `gaussian`."""
        z = (self.points - gaussian.mean) / gaussian.sd
        shift = self.shares @ z
        sd = np.sqrt(self.shares @ (z - shift) ** 2)
        wrong = (np.abs(shift) > most_shift * sd) | (sd > most_ratio) | (sd < 1 / most_ratio)
        return list(dict.fromkeys(target.density.owners[wrong].tolist()))

    def posterior(
        self,
        method: str,
        diagnostics: Diagnostics,
        target: Target,
        sampling: Sampling,
        rng: np.random.Generator,
    ) -> Posterior:
        """Keep as many of the draws as were asked for, with their weights."""
        points = self.points[: sampling.total].reshape(sampling.chains, sampling.draws, -1)
        return Posterior(
            method,
            "approximation",
            target.chains_at(points, rng),
            replace(diagnostics, pareto_k=self.pareto_k),
            unconstrained=points,
            gaussian=self.source,
            log_weights=self.log_weights[: sampling.total],
        )


def _draw(
    gaussian: Gaussian, count: int, target: Target, rng: np.random.Generator
) -> _GaussianDraws:
    points, log_q = gaussian.sample(count, rng)
    log_weights = target.density.values(points) - log_q
    smoothed, pareto_k = psis(log_weights)
    return _GaussianDraws(gaussian, points, log_weights, np.exp(smoothed), pareto_k)


def _widened(gaussian: Gaussian) -> Gaussian:
    """Widen a Gaussian by as much as costs about a third of the effective draws, in any dimension."""
    return Gaussian(gaussian.mean, gaussian.root * np.sqrt(1 + 1.3 / np.sqrt(len(gaussian.mean))))


def _large_k_message(method: str, pareto_k: float) -> str:
    return (
        f"The {method} approximation misses part of the posterior: Pareto k is {pareto_k:.2f}, and "
        f"should be at most {MOST_K}. Use method='nuts'."
    )


def _one_of_several_modes(method: str, target: Target) -> list[str]:
    """Return the doubt that one Gaussian cannot cover the posterior, if that has several modes."""
    if (count := target.modes.count) < 2:
        return []
    return [
        f"The posterior has {count} modes that matter, and the {method} approximation covers one. "
        "Use a sampler."
    ]
