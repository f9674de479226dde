"""The posterior mode and the maximum likelihood of a mixture, by EM from several starts."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.problem import Objective

STARTS = 8
FIRST_STEPS, MOST_STEPS = 30, 3000
STEP_BUDGET = 2e10
"""Nanoseconds for the last climb."""


@dataclass(frozen=True, eq=False)
class Climb:
    mixture: Mixtures
    value: float
    converged: bool = False
    degenerate: bool = False


def optimum(
    sampler: Sampler, objective: Objective, rng: np.random.Generator
) -> tuple[Mixtures, tuple[str, ...]]:
    """The best interior optimum that the starts lead to, and any reason to doubt it."""
    starts = [sampler.search(1, own).state for own in rng.spawn(STARTS if sampler.k > 1 else 1)]
    climbs = [_climb(sampler, start, objective, FIRST_STEPS) for start in starts]
    steps = int(np.clip(STEP_BUDGET / (3 * sampler.data.pass_cost(sampler.k)), 100, MOST_STEPS))
    for first in sorted(climbs, key=lambda climb: (climb.degenerate, -climb.value))[:4]:
        best = first if first.converged else _climb(sampler, first.mixture, objective, steps)
        if not best.degenerate:
            break
    if best.degenerate:
        return best.mixture, (
            "The optimum lies on a boundary or is unbounded: a component has no weight, or has "
            "shrunk onto a few rows. Use a smaller k, or method='auto'.",
        )
    return best.mixture, () if best.converged else ("EM did not converge. Use method='auto'.",)


def _climb(sampler: Sampler, mixture: Mixtures, objective: Objective, steps: int) -> Climb:
    with_prior, value = objective == "map", -np.inf
    for _ in range(steps):
        previous = value
        value, counts, better = sampler.component.em_step(sampler.data, mixture, with_prior)
        value += sampler.log_prior_of_weights(mixture)[0] if with_prior else 0.0
        if abs(value - previous) < 1e-9 + 1e-13 * abs(value):
            return Climb(mixture, value, converged=True)
        weights = counts + (sampler.concentration - 1) * with_prior
        if better is None or not np.all(weights > (1e-3 if with_prior else sampler.d + 0.5)):
            return Climb(mixture, value, degenerate=True)
        occupied = np.array([np.sum(counts > 0.5)], dtype=float)
        log_weights = np.log(weights / weights.sum())[None]
        mixture = better._replace(log_weights=log_weights, occupied=occupied)
    return Climb(mixture, value)
