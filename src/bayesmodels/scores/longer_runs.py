"""Bridge sampling on a family's Gibbs chains, which run longer until the error is small enough.

A family says how to turn draws into one estimate. This file decides when to draw more.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Draws
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.chains import advance_all
from bayesmodels.problem import Chain, Sweeps
from bayesmodels.scores.bridge import Bridged


class RunLength(NamedTuple):
    """A run in which each chain keeps `draws` states, one in every `thin` sweeps."""

    draws: int
    thin: int = 1

    @property
    def sweeps(self) -> int:
        return self.draws * self.thin


QUADRUPLING = tuple(RunLength(factor * DEFAULT_DRAWS) for factor in (1, 4, 16))
"""The usual runs. Four times the draws halve the error of a bridge."""


def bridges_on_longer_runs(
    bridge: Callable[[Draws], Bridged],
    draws_in_hand: Draws | None,
    sampler: Sweeps,
    budget: Budget,
    rng: np.random.Generator,
    *,
    runs: Iterable[RunLength] = QUADRUPLING,
    scoring_cost: float = 0.0,
    chain_count: int = DEFAULT_CHAINS,
) -> Iterator[Bridged]:
    """Yield estimates of the log evidence from ever longer runs, for `bridge_to_target`.

    `bridge` makes one estimate from the sampler's variables, each of shape (chain, draw, ...). It
    gets the `draws_in_hand` first, and then each of the `runs` that is longer than those. The
    chains start only if a run is needed, and each run carries on from the last.

    There is always a first estimate. Further runs must together fit in the `budget`, where each
    kept draw costs `scoring_cost` nanoseconds besides its sweeps.
    """
    longest, spent = 0, 0.0
    if draws_in_hand is not None:
        longest = next(iter(draws_in_hand.values())).shape[1]
        yield bridge(draws_in_hand)
    chains: Sequence[Chain] = ()
    for run in runs:
        if run.sweeps <= longest:
            continue
        if longest:
            spent += chain_count * (run.sweeps * sampler.cost + run.draws * scoring_cost)
            if not budget.allows(1, spent):
                return
        chains = chains or sampler.chains(chain_count, rng)
        longest = run.sweeps
        yield bridge(advance_all(chains, run.draws, run.thin, sampler.cost, "Evidence", False))
