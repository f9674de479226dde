"""Hamiltonian Monte Carlo on many short chains at once, in NumPy.

Importance weights grow uneven as the skews of many unknowns add up, though the posterior stays round
enough for one step size and one length of path. Chains that move together then share each matrix
product, and pool their draws to tune both (Hoffman and Sountsov 2022). Nothing is compiled.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.proposal import Proposal
from bayesmodels.problem import Batched

WALKERS = 32
"""The chains that move together: enough to fill a matrix product, and few enough to warm up cheaply."""
WARM_UP = (6, 16, 10)
"""The paths in each stage of tuning. The shape of the posterior is learned from the second."""
PATH_LENGTH = 1.5
"""In posterior sds. A quarter of a period, pi / 2, takes a normal to an independent point."""
GOAL_ACCEPTANCE = 0.8
"""The step is tuned so that this share of the paths is accepted, as in Stan."""
JITTER = 0.4
"""Each path's step is shorter or longer by up to this share, so that none resonates or stays stuck."""
MOST_STEPS = 32
"""A posterior that needs more steps in a path has a cliff or a funnel, which is work for NUTS."""
THINNINGS = (1, 2, 4)
"""The paths between kept draws, in each run that is offered."""


@dataclass(eq=False)
class Walkers:
    """The current state of the chains, with the normal distribution whose axes they move along."""

    batched: Batched
    frame: Gaussian
    step: float
    points: Array
    """Each chain's position. Shape (walkers, size)."""
    log_densities: Array
    gradients: Array

    @property
    def steps(self) -> int:
        """The leapfrog steps in a path."""
        return int(np.ceil(PATH_LENGTH / self.step))

    def advance(self, rng: np.random.Generator) -> float:
        """Follow one path from each point and accept it by Metropolis's rule. Return the mean chance."""
        assert self.batched.gradient
        frame, points, gradients = self.frame, self.points, self.gradients
        step = self.step * rng.uniform(1 - JITTER, 1 + JITTER, (len(points), 1))
        first = rng.standard_normal(points.shape)
        with np.errstate(all="ignore"):
            momenta = first + step / 2 * frame.pull(gradients)
            for remaining in reversed(range(min(self.steps, MOST_STEPS))):
                points = points + (step * momenta) @ frame.root.T
                gradients = self.batched.gradient(points)
                momenta = momenta + (step if remaining else step / 2) * frame.pull(gradients)
            log_densities = self.batched.values(points)
            gains = log_densities - self.log_densities + np.sum(first**2 - momenta**2, axis=1) / 2
            chances = np.nan_to_num(np.exp(np.minimum(gains, 0)))
        moves = rng.random(len(points)) < chances
        self.points = np.where(moves[:, None], points, self.points)
        self.gradients = np.where(moves[:, None], gradients, self.gradients)
        self.log_densities = np.where(moves, log_densities, self.log_densities)
        return float(chances.mean())


def hamiltonian_runs(
    batched: Batched, proposal: Proposal, draws: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield (draws, size) points, walker after walker, with their log densities, ever more thinned.

    The walkers start near the only component of `proposal`. Nothing is yielded if paths need too
    many steps.
    """
    assert batched.gradient
    frame = proposal.body.frames[0]
    # Starts lie well inside the normal approximation, whose tails may reach where the density is steep.
    points = frame.place(rng.standard_normal((WALKERS, len(frame.mean))) / 2)
    step = len(frame.mean) ** -0.25  # as the error in energy grows with the size
    walkers = Walkers(
        batched, frame, step, points, batched.values(points), batched.gradient(points)
    )
    for stage, paths in enumerate(WARM_UP):
        visited = []
        for _ in range(paths):
            walkers.step *= np.exp(walkers.advance(rng) - GOAL_ACCEPTANCE)
            visited.append(walkers.points)
        if stage == 1:
            proposal = proposal.adapted(np.vstack(visited), np.ones(WALKERS * paths), grow=False)
            walkers.frame = proposal.body.frames[0]
    length = -(-draws // WALKERS)
    for thinning in THINNINGS:
        if walkers.steps * thinning > 2 * MOST_STEPS or walkers.steps > MOST_STEPS:
            return
        kept, log_densities = (
            np.empty((WALKERS, length, points.shape[1])),
            np.empty((WALKERS, length)),
        )
        for draw in range(length):
            for _ in range(thinning):
                walkers.advance(rng)
            kept[:, draw], log_densities[:, draw] = walkers.points, walkers.log_densities
        yield np.concatenate(kept)[:draws], log_densities.ravel()[:draws]
