"""Running Markov chains that can be resumed, for as long as their diagnostics ask."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import methodcaller

import numpy as np

from bayesmodels.core.arrays import Array, Draws, merge_chains, split_chains
from bayesmodels.core.progress import progress
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget, Sampling
from bayesmodels.engines.diagnostics import LEAST_ESS_PER_CHAIN, Diagnostics, check_chains
from bayesmodels.problem import Chain

PIECE_COST = 2e8
"""Compiled code cannot be interrupted, so it runs in pieces of about this many nanoseconds."""
ESS_MARGIN = 3
"""A longer run aims at this many times the least effective size, as that of a poor run is overestimated."""
MOST_GROWTH = 12
"""The most by which a run is lengthened at once, before its diagnostics are read again."""
FEWER_DRAWS = (DEFAULT_DRAWS // 2, DEFAULT_DRAWS // 4)
"""What a sampler whose draws are costly may take in each chain, in place of the default."""


def with_affordable_draws(sampling: Sampling, draw_cost: float, budget: Budget) -> Sampling:
    """Unless the user gave their number, take fewer draws if that keeps a first run within the budget."""
    counts = (DEFAULT_DRAWS, *FEWER_DRAWS)
    affordable = (count for count in counts if budget.allows(DEFAULT_CHAINS * count, draw_cost))
    return replace(sampling, fixed_draws=sampling.fixed_draws or next(affordable, counts[-1]))


def advance_all(
    chains: Sequence[Chain], draws: int, thin: int, step_cost: float, label: str, show: bool
) -> dict[str, Array]:
    """Take `draws` more states from every chain, one in each `thin` steps: (chain, draw, ...).

    A step costs `step_cost` nanoseconds. With `show`, a progress bar has this `label`.
    """
    piece = int(np.clip(PIECE_COST / (step_cost * thin), 1, draws))
    pieces: list[list[Draws]] = []
    threaded = chains[0].releases_gil
    with progress(label, draws, show) as advance:
        for start in range(0, draws, piece):
            step = methodcaller("advance", size := min(piece, draws - start), thin)
            pieces.append(in_threads(step, chains) if threaded else list(map(step, chains)))
            advance(size)
    return {
        name: np.concatenate([np.stack([part[name] for part in parts]) for parts in pieces], axis=1)
        for name in pieces[0][0]
    }


def run_until_mixed(
    chains: Sequence[Chain],
    finish: Callable[[Draws], Draws],
    sampling: Sampling,
    step_cost: float,
    budget: Budget,
    label: str,
    thin: int = 1,
    check: Callable[[Draws], Diagnostics] = check_chains,
) -> tuple[Draws, Draws, Diagnostics]:
    """Run the chains, and return their raw draws, their finished draws and the diagnostics of those.

    Both kinds of draws are (chain, draw, ...). While the checks fail and the budget lasts, the
    chains run on and are thinned further, so that the number of draws stays as asked.
    """
    raw = advance_all(chains, sampling.draws, thin, step_cost, label, sampling.progressbar)
    first_thin = thin
    while True:
        finished = split_chains(finish(merge_chains(raw)), len(chains))
        diagnostics = check(finished)
        wanted_factor = (
            ESS_MARGIN
            * LEAST_ESS_PER_CHAIN
            * len(chains)
            / np.fmin(diagnostics.ess_bulk, diagnostics.ess_tail)
        )
        factor = int(np.clip(np.ceil(np.nan_to_num(wanted_factor)), 2, MOST_GROWTH))
        while factor > 1 and not budget.allows(sampling.total * thin * factor, step_cost):
            factor -= 1
        if diagnostics.ok or factor < 2 or sampling.draws < 2 * LEAST_ESS_PER_CHAIN:
            break
        thin *= factor
        kept = {name: values[:, factor - 1 :: factor] for name, values in raw.items()}
        missing = sampling.draws - sampling.draws // factor
        new = advance_all(chains, missing, thin, step_cost, label, sampling.progressbar)
        raw = {name: np.concatenate([kept[name], new[name]], axis=1) for name in raw}
    note = f"Ran {thin // first_thin} times longer to mix." if thin > first_thin else ""
    return raw, finished, diagnostics.adding(note=note)
