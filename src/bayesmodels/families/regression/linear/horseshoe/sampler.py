"""Gibbs sampling under the horseshoe, and the evidence from its draws."""

from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Draws
from bayesmodels.engines.base import Budget
from bayesmodels.families.regression.linear.horseshoe.collapsed import SCALES, Collapsed
from bayesmodels.families.regression.linear.horseshoe.kernel import update_scales
from bayesmodels.problem import Chain, Evidence, Sweeps
from bayesmodels.scores.bridge import Bridged, bridge_to_target, warp_bridge
from bayesmodels.scores.longer_runs import bridges_on_longer_runs

WARMUP = 200
"""The sweeps that are discarded, in which the sds of absent effects shrink from their wide start."""
PASSES = 6
"""The compiled passes over the slopes in a sweep. They are cheap beside its two factorisations."""
START_SPREAD = 0.3
"""The sd of the chains' starting log sigmas, which sets them apart so that R-hat can see a trap."""
JOINT_STEP = 0.8
"""The sd of the log of the factor by which all sds move together. It trades reach for acceptance."""
SWEEP_OVERHEAD = 200e3
"""Roughly the nanoseconds of a sweep's Python calls."""
SLOPE_COST = 200
"""Roughly the nanoseconds of one slope's moves in a pass, apart from the sums over rows."""
BUDGET = Budget(40.0)
"""The time for all the further runs that the evidence may make to reach its target error."""


class HorseshoeChain(Chain):
    """One chain. Its state is the weights, their prior sds, sigma and common = sigma *
    global_scale.

    The common scale is updated given the sds, and then jointly with them. Either alone mixes slowly.
    """

    def __init__(self, model: Collapsed, sigma: float, rng: np.random.Generator) -> None:
        self.model, self.rng, self.sigma = model, rng, sigma * np.exp(rng.normal(0, START_SPREAD))
        self.common = self.sigma * model.scale * np.exp(rng.normal())
        size = np.linalg.norm(model.response) / np.sqrt(model.rows)
        self.sds = model.sds(np.full(model.slopes, max(size, self.common)))
        self.weights = model.given(self.sds, self.sigma).draw(rng)
        self.columns = np.ascontiguousarray(model.design.T[len(model.lead_sd) :])
        self.log_noise_prior = self._log_noise_prior(self.sigma)
        self.advance(1, WARMUP)

    def advance(self, draws: int, thin: int) -> Draws:
        """Return so many further draws, with `thin` sweeps for each."""
        states, model = [], self.model
        for _ in range(draws):
            for _ in range(thin):
                self._sweep()
            local = self.sds[len(model.lead_sd) :] / self.common
            states.append((self.weights.copy(), self.sigma, self.common / self.sigma, local))
        weights, *scales = map(np.array, zip(*states, strict=True))
        return {"coef": model.origin + weights @ model.to_coef.T} | dict(
            zip(SCALES, scales, strict=True)
        )

    def _sweep(self) -> None:
        model, rng, first_slope = self.model, self.rng, len(self.model.lead_sd)
        residual, scale = model.response - model.design @ self.weights, self.sigma * model.scale
        slopes_and_sds = self.weights[first_slope:], self.sds[first_slope:]
        self.common = update_scales(
            self.columns, residual, *slopes_and_sds, self.sigma, self.common, scale, PASSES, rng
        )

        # Propose sigma from its likelihood alone, and accept it by its prior.
        sigma = np.sqrt(residual @ residual / rng.chisquare(model.rows))
        log_prior = self._log_noise_prior(sigma)
        if self._accepts(log_prior - self.log_noise_prior, self.common, sigma):
            self.sigma, self.log_noise_prior = sigma, log_prior

        # Rescale all the slopes' sds and the common scale at once, with the weights integrated out.
        factor = np.exp(rng.normal(0, JOINT_STEP))
        rescaled = np.append(self.sds[:first_slope], self.sds[first_slope:] * factor)
        current, proposed = (model.given(sds, self.sigma) for sds in (self.sds, rescaled))
        if self._accepts(
            proposed.log_marginal - current.log_marginal, self.common * factor, self.sigma
        ):
            current, self.sds, self.common = proposed, rescaled, self.common * factor
        self.weights = current.draw(rng)

    def _accepts(self, log_odds: float, common: float, sigma: float) -> bool:
        """Decide a Metropolis move to these scales, adding the global scale's prior to `log_odds`."""
        old, new = np.array([self.common / self.sigma, common / sigma]) / self.model.scale
        return bool(
            np.log(self.rng.random()) < log_odds + np.log((old + 1 / old) / (new + 1 / new))
        )

    def _log_noise_prior(self, sigma: float) -> float:
        return float(self.model.noise.log_prior(np.log(sigma)))


def sweeps(model: Collapsed, sigma: float) -> Sweeps:
    """Return the Gibbs sampler. `sigma` is a guess at the noise, near which the chains start."""

    def chains(count: int, rng: np.random.Generator) -> list[HorseshoeChain]:
        return [HorseshoeChain(model, sigma, stream) for stream in rng.spawn(count)]

    return Sweeps(
        chains,
        SWEEP_OVERHEAD + 2 * model.cost + PASSES * (SLOPE_COST * model.slopes + model.design.size),
    )


def evidence(
    model: Collapsed,
    sampler: Sweeps,
    chains: Draws | None,
    target_se: float,
    rng: np.random.Generator,
) -> Evidence:
    """Estimate the evidence by bridge sampling over the scales, on `chains` and then longer runs."""

    def bridge(draws: Draws) -> Bridged:
        points = model.points(*(draws[name] for name in SCALES))
        how = f"Bridge sampling on {points[..., 0].size:,} draws of the scales."
        return replace(warp_bridge(model.log_density, points, rng), how=how)

    rounds = bridges_on_longer_runs(
        bridge, chains, sampler, BUDGET, rng, scoring_cost=2 * model.cost
    )
    return bridge_to_target(rounds, target_se)
