"""Gibbs sampling for a linear regression: the coefficients, then each scale."""

import numpy as np

from bayesmodels.catalogue.linear.solution import LinearSolution
from bayesmodels.catalogue.linear.zellner import ZellnerStructure
from bayesmodels.catalogue.regression.priors import Conjugate, Scale, Shrinkage
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.problem import Chain, Sweeps

WARMUP = 100


def sweeps(solution: LinearSolution) -> Sweeps:
    def chains(count: int, rng: np.random.Generator) -> list[LinearChain]:
        starts = solution.grid.sample(count, rng) if solution.grid else np.empty((count, 0))
        return [LinearChain(solution, *pair) for pair in zip(starts, rng.spawn(count), strict=True)]

    return Sweeps(chains, 150e3 + 2.0 * solution.compressed.design.size)


class LinearChain(Chain):
    def __init__(self, solution: LinearSolution, start: Array, rng: np.random.Generator) -> None:
        """`start` holds the log of each learned scale."""
        self.solution, self.logs, self.rng = solution, start.copy(), rng
        self.advance(1, WARMUP)

    def advance(self, draws: int, thin: int) -> Draws:
        structure, states = self.solution.structure, []
        for _ in range(draws):
            for _ in range(thin):
                coef = self._sweep()
            states.append((coef, self.logs.copy()))
        coefs, logs = map(np.array, zip(*states, strict=True))
        tau, sigma = structure.sds(logs)
        return {"coef": coefs} | structure.named({"sigma": sigma}, tau)

    def _sweep(self) -> Array:
        structure, data = self.solution.structure, self.solution.compressed
        centred = self.solution.conditional.draw(*structure.sds(self.logs[None]), self.rng)[0]
        coef, prior = data.uncentred(centred), structure.coef
        for i, scale in enumerate(structure.learned):
            count, squares = data.rows, float(data.squares(centred))
            if isinstance(prior, Conjugate):
                gap = coef - prior.mean
                count, squares = count + len(gap), squares + gap @ prior.precision @ gap
            elif isinstance(structure, ZellnerStructure):
                (tau,), (sigma,) = structure.sds(self.logs[None])
                slopes, own = structure.coef.slopes, structure.coef.squares(coef)
                if scale is structure.noise:
                    count, squares = count + slopes, squares + own / tau**2
                else:
                    count, squares = slopes, own / sigma**2
            elif isinstance(prior, Shrinkage) and scale is prior.spread:
                count, squares = (
                    prior.shrunk,
                    np.sum(prior.standardised(coef)[prior.leading :] ** 2),
                )
            self.logs[i] = _next_log_sd(scale, self.logs[i], count, squares, self.rng)
        return coef


def _next_log_sd(
    scale: Scale, log_sd: float, count: int, squares: float, rng: np.random.Generator
) -> float:
    """A conjugate draw or, under any other prior, that as a Metropolis-Hastings proposal."""
    shape, rate = scale.gamma or (0.0, 0.0)
    precision = rng.gamma(max(shape + count / 2, 1e-3)) / (rate + squares / 2)
    proposed = -np.log(max(precision, 1e-300)) / 2
    if scale.gamma:
        return float(proposed)
    old, new = scale.log_prior(np.array([log_sd, proposed]))
    return float(proposed) if np.log(rng.random()) < new - old else log_sd
