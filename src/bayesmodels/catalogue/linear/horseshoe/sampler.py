"""Gibbs sampling under the horseshoe, and the evidence from its draws."""

from dataclasses import replace

import numpy as np

from bayesmodels.catalogue.linear.horseshoe.collapsed import SCALES, Collapsed
from bayesmodels.catalogue.linear.horseshoe.kernel import update_scales
from bayesmodels.core.arrays import Draws
from bayesmodels.engines.base import Budget
from bayesmodels.problem import Chain, Evidence, Sweeps
from bayesmodels.scores.bridge import Bridged, bridge_to_target, warp_bridge
from bayesmodels.scores.longer_runs import bridges_on_longer_runs

WARMUP, PASSES = 200, 6
BUDGET = Budget(40.0)
"""For all the further runs that the evidence may make."""


class HorseshoeChain(Chain):
    """Its state is each slope's prior sd, and their `common` scale, sigma x global_scale.

    The common scale is drawn given the sds, and then with them. Either alone mixes slowly.
    """

    def __init__(self, model: Collapsed, sigma: float, rng: np.random.Generator) -> None:
        self.model, self.rng, self.sigma = model, rng, sigma * np.exp(rng.normal(0, 0.3))
        self.common = self.sigma * model.scale * np.exp(rng.normal())
        size = np.linalg.norm(model.response) / np.sqrt(model.rows)
        self.sds = model.sds(np.full(model.slopes, max(size, self.common)))
        self.weights = model.given(self.sds, self.sigma).draw(rng)
        self.columns = np.ascontiguousarray(model.design.T[len(model.lead_sd) :])
        self.noise_prior = self._noise_prior(self.sigma)
        self.advance(1, WARMUP)

    def advance(self, draws: int, thin: int) -> Draws:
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
        model, rng, first = self.model, self.rng, len(self.model.lead_sd)
        residual, scale = model.response - model.design @ self.weights, self.sigma * model.scale
        own = self.weights[first:], self.sds[first:]
        self.common = update_scales(
            self.columns, residual, *own, self.sigma, self.common, scale, PASSES, rng
        )

        sigma = np.sqrt(residual @ residual / rng.chisquare(model.rows))
        prior = self._noise_prior(sigma)
        if self._accepts(prior - self.noise_prior, self.common, sigma):
            self.sigma, self.noise_prior = sigma, prior

        factor = np.exp(rng.normal(0, 0.8))
        wider = np.append(self.sds[:first], self.sds[first:] * factor)
        given, offered = (model.given(sds, self.sigma) for sds in (self.sds, wider))
        if self._accepts(
            offered.log_marginal - given.log_marginal, self.common * factor, self.sigma
        ):
            given, self.sds, self.common = offered, wider, self.common * factor
        self.weights = given.draw(rng)

    def _accepts(self, log_odds: float, common: float, sigma: float) -> bool:
        """With the prior of the global scale counted."""
        old, new = np.array([self.common / self.sigma, common / sigma]) / self.model.scale
        return bool(
            np.log(self.rng.random()) < log_odds + np.log((old + 1 / old) / (new + 1 / new))
        )

    def _noise_prior(self, sigma: float) -> float:
        return float(self.model.noise.log_prior(np.log(sigma)))


def sweeps(model: Collapsed, sigma: float) -> Sweeps:
    """`sigma` is a guess, from which the chains start."""

    def chains(count: int, rng: np.random.Generator) -> list[HorseshoeChain]:
        return [HorseshoeChain(model, sigma, own) for own in rng.spawn(count)]

    return Sweeps(
        chains, 200e3 + 2 * model.cost + PASSES * (200 * model.slopes + model.design.size)
    )


def evidence(
    model: Collapsed,
    sampler: Sweeps,
    chains: Draws | None,
    target_se: float,
    rng: np.random.Generator,
) -> Evidence:
    """By bridge sampling over the scales alone, on these chains and then on longer ones."""

    def bridge(draws: Draws) -> Bridged:
        points = model.points(*(draws[name] for name in SCALES))
        how = f"Bridge sampling on {points[..., 0].size:,} draws of the scales."
        return replace(warp_bridge(model.log_density, points, rng), how=how)

    rounds = bridges_on_longer_runs(
        bridge, chains, sampler, BUDGET, rng, scoring_cost=2 * model.cost
    )
    return bridge_to_target(rounds, target_se)
