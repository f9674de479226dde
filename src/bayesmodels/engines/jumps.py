"""Sampling a posterior with many modes, by Metropolis jumps drawn from a mixture of them all."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import run_until_mixed
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.target import Target
from bayesmodels.problem import Chain

THIN = 8
COMPONENT_COST = 100.0


def sample_by_jumps(
    target: Target, mixture: ModeMixture, sampling: Sampling, budget: Budget
) -> Posterior:
    rng, proposal = sampling.rng("jumps"), mixture.widened(target.region)
    raw, chains, found = run_until_mixed(
        [_Jumps(target, proposal, each) for each in rng.spawn(sampling.chains)],
        lambda draws: target.draws_at(draws["x"], rng),
        sampling,
        target.step_cost + COMPONENT_COST * len(mixture) * mixture.size,
        budget,
        f"Sampling {target.problem.description.name}",
        THIN,
    )
    return Posterior("metropolis", "sample", chains, found, raw["x"])


class _Jumps(Chain):
    """An independence sampler: its proposals do not depend on where it is."""

    def __init__(self, target: Target, proposal: ModeMixture, rng: np.random.Generator) -> None:
        self.target, self.proposal, self.rng = target, proposal, rng
        self.point, self.log_ratio = proposal.frames[0].mean, -np.inf
        self.advance(1, 500)

    def advance(self, draws: int, thin: int) -> Draws:
        points, visited = self.proposal.sample(draws * thin, self.rng), list[Array]()
        log_q = [
            self.proposal.log_density(points[b]) for b in blocks(len(points), len(self.proposal))
        ]
        ratios = self.target.density.values(points) - np.concatenate(log_q)
        for step, slack in enumerate(self.rng.exponential(size=len(points))):
            if ratios[step] + slack > self.log_ratio:
                self.point, self.log_ratio = points[step], ratios[step]
            if step % thin == thin - 1:
                visited.append(self.point)
        return {"x": np.array(visited)}
