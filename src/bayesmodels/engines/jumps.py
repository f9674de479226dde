"""Sampling a posterior with many modes, by Metropolis jumps drawn from a mixture of them all."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import run_until_mixed
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.target import Target
from bayesmodels.problem import Chain

THIN = 8
"""The proposals for each kept draw at first, since most are rejected. Slow chains are thinned further."""
WARM_UP = 500
"""An independence sampler forgets its start at its first good proposal, so this is ample."""
COMPONENT_COST = 100.0
"""Roughly the nanoseconds that each coordinate of each component adds to a proposal."""


def sample_by_jumps(
    target: Target, mixture: ModeMixture, sampling: Sampling, budget: Budget
) -> Posterior:
    """Sample by proposals from the known modes and, for any that are unknown, the whole region."""
    rng, proposal = sampling.rng("jumps"), mixture.widened(target.modes.region)
    raw, chains, diagnostics = run_until_mixed(
        [_JumpChain(target, proposal, chain_rng) for chain_rng in rng.spawn(sampling.chains)],
        lambda draws: target.draws_at(draws["x"], rng),
        sampling,
        target.step_cost + COMPONENT_COST * len(mixture) * mixture.size,
        budget,
        f"Sampling {target.problem.description.name}",
        THIN,
    )
    return Posterior("metropolis", "sample", chains, diagnostics, raw["x"])


class _JumpChain(Chain):
    """An independence Metropolis sampler: its proposals do not depend on where it is."""

    def __init__(self, target: Target, proposal: ModeMixture, rng: np.random.Generator) -> None:
        self.target, self.proposal, self.rng = target, proposal, rng
        self.point, self.log_ratio = proposal.frames[0].mean, -np.inf
        self.advance(1, WARM_UP)

    def advance(self, draws: int, thin: int) -> Draws:
        """Accept each proposal with probability min(1, its importance weight over the current one)."""
        points, visited = self.proposal.sample(draws * thin, self.rng), list[Array]()
        log_q = [
            self.proposal.log_density(points[block])
            for block in blocks(len(points), len(self.proposal))
        ]
        log_ratios = self.target.density.values(points) - np.concatenate(log_q)
        for step, minus_log_uniform in enumerate(self.rng.exponential(size=len(points))):
            if log_ratios[step] + minus_log_uniform > self.log_ratio:
                self.point, self.log_ratio = points[step], log_ratios[step]
            if step % thin == thin - 1:
                visited.append(self.point)
        return {"x": np.array(visited)}
