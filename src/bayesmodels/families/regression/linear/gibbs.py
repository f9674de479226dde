"""Gibbs sampling for a linear regression: the coefficients given the scales, then each scale."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.regression.linear.scale_posterior import ScalePosterior
from bayesmodels.families.regression.linear.zellner import ZellnerStructure
from bayesmodels.families.regression.priors import Conjugate, Scale, Shrinkage
from bayesmodels.problem import Chain, Sweeps

WARMUP = 100
"""The sweeps that are discarded. Few are needed, as a chain starts from a draw of the exact grid."""
SWEEP_OVERHEAD = 150e3
"""Roughly the nanoseconds of a sweep's Python calls, whatever the size of the design."""
LEAST_SHAPE = 1e-3
"""The least shape of a Gamma proposal, which must be positive even if nothing informs the scale."""


def sweeps(scales: ScalePosterior) -> Sweeps:
    """Return the Gibbs sampler of the regression that has this posterior of its scales."""

    def chains(count: int, rng: np.random.Generator) -> list[LinearChain]:
        starts = scales.sample(count, rng)
        return [LinearChain(scales, *pair) for pair in zip(starts, rng.spawn(count), strict=True)]

    return Sweeps(chains, SWEEP_OVERHEAD + 2.0 * scales.compressed.design.size)


class LinearChain(Chain):
    """One chain, whose state is the log of each learned scale."""

    def __init__(self, scales: ScalePosterior, start: Array, rng: np.random.Generator) -> None:
        self.scales, self.log_scales, self.rng = scales, start.copy(), rng
        self.advance(1, WARMUP)

    def advance(self, draws: int, thin: int) -> Draws:
        """Return so many further draws, with `thin` sweeps for each."""
        structure, states = self.scales.structure, []
        for _ in range(draws):
            for _ in range(thin):
                coef = self._sweep()
            states.append((coef, self.log_scales.copy()))
        coefs, log_scales = map(np.array, zip(*states, strict=True))
        tau, sigma = structure.sds(log_scales)
        return {"coef": coefs} | structure.named({"sigma": sigma}, tau)

    def _sweep(self) -> Array:
        """Draw the coefficients, update each scale given them, and return the coefficients."""
        structure = self.scales.structure
        centred = self.scales.conditional.draw(*structure.sds(self.log_scales[None]), self.rng)[0]
        coef = self.scales.compressed.uncentred(centred)
        for i, scale in enumerate(structure.learned):
            count, squares = self._sufficient_statistics(scale, coef, centred)
            self.log_scales[i] = _next_log_sd(scale, self.log_scales[i], count, squares, self.rng)
        return coef

    def _sufficient_statistics(
        self, scale: Scale, coef: Array, centred: Array
    ) -> tuple[int, float]:
        """Return how many normal variables have this scale as their sd, and their sum of squares."""
        structure, data = self.scales.structure, self.scales.compressed
        prior, residual_squares = structure.coef, float(data.squares(centred))
        if isinstance(prior, Conjugate):
            deviation = coef - prior.mean
            return data.rows + len(coef), residual_squares + deviation @ prior.precision @ deviation
        if isinstance(structure, ZellnerStructure):
            (tau,), (sigma,) = structure.sds(self.log_scales[None])
            slopes, slope_squares = structure.coef.slopes, structure.coef.squares(coef)
            if scale is structure.noise:
                return data.rows + slopes, residual_squares + slope_squares / tau**2
            return slopes, slope_squares / sigma**2
        if isinstance(prior, Shrinkage) and scale is prior.spread:
            return prior.shrunk, np.sum(prior.standardised(coef)[prior.leading :] ** 2)
        return data.rows, residual_squares


def _next_log_sd(
    scale: Scale, log_sd: float, count: int, squares: float, rng: np.random.Generator
) -> float:
    """Update a log sd, given the number and the sum of squares of the normals that it scales.

    Under a Gamma(a, b) prior the precision is drawn from Gamma(a + count / 2, b + squares / 2). Under
    any other, that draw with a = b = 0 is a Metropolis-Hastings proposal.
    """
    shape, rate = scale.gamma or (0.0, 0.0)
    precision = rng.gamma(max(shape + count / 2, LEAST_SHAPE)) / (rate + squares / 2)
    proposed = -np.log(max(precision, 1e-300)) / 2
    if scale.gamma:
        return float(proposed)
    old, new = scale.log_prior(np.array([log_sd, proposed]))
    return float(proposed) if np.log(rng.random()) < new - old else log_sd
