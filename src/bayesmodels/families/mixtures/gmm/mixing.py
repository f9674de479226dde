"""Running a mixture's Gibbs chains, when the table may have several good partitions.

The chains start at the best mode, and are at first free to go anywhere. If they mix, they have
weighed the partitions themselves. If they cannot in the time allowed, the best partition is sampled
alone: each row is *anchored* to the clusters that it could have there (after Kunkel and Peruggia
2020), and the fit says what share of the probability that partition has.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmodels.core.arrays import Array, Draws, merge_chains
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import FEWER_DRAWS, run_until_mixed, with_affordable_draws
from bayesmodels.engines.diagnostics import (
    ENOUGH,
    USUAL_STANDARD,
    Diagnostics,
    Standard,
    TablesOnDemand,
    check_chains,
)
from bayesmodels.families.mixtures.gmm.description import SEVERAL_PARTITIONS, SLOW_NOTE
from bayesmodels.families.mixtures.gmm.modes import (
    Mode,
    agreement,
    distinct,
    shares,
    unvisited_shares,
)
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.search import FULL_STEPS
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.factors import diagonal

ANCHORED = "anchored gibbs"
"""The `method` of a fit that samples one partition. Saved files hold these words."""
FIRST_RUN = Budget(0.6)
"""For the first run of the chains. A costly table gets fewer draws."""
SUMMARY_COST = 50.0
"""Roughly the nanoseconds that it takes to align and diagnose one parameter of one draw."""
AIMING_SHARE = 1 / 60
"""The share of the engine's budget that may be spent to reach the usual standard."""
MENDING_SHARE = 1 / 8
"""The share that may be spent to reach `ENOUGH`, on a table of up to `USUAL_CELLS`."""
HOPEFUL_ESS = 600
"""Free chains run on only if the budget should give this, since a poor run overstates its effective size."""
USUAL_CELLS = 60_000
"""A larger table gets more of the budget, in proportion."""
LEAST_AGREEMENT = 0.85
"""Two chains have the same partition if each cluster of one shares this much of its rows with the other's."""
PARTITION_DRAWS = 20
"""The draws over which a chain's partition is averaged."""
LEAST_CHANCE = 0.002
"""An anchored row may join only the clusters in which it has this probability, which changes little."""
HELD_SHARE = 0.5
"""If the chains drifted to other partitions, this share of each cluster's surest rows cannot leave it."""


def sample(
    sampler: MixtureSampler,
    modes: Sequence[Mode],
    finish: Callable[[Draws], Draws],
    label: str,
    sampling: Sampling,
    budget: Budget,
) -> Posterior:
    """Sample from the first of the `modes`. `finish` turns the chains' draws into named variables."""
    draw_cost = sampler.step_cost + SUMMARY_COST * sampler.coordinates.size
    sampling = with_affordable_draws(sampling, draw_cost, FIRST_RUN)
    rng, method, note = sampling.rng("gibbs"), "gibbs", ""
    run = partial(
        run_until_mixed, finish=finish, sampling=sampling, step_cost=sampler.step_cost, label=label
    )
    chains = sampler.chains(modes[0].mixture, sampling.chains, rng)
    may_run_on = budget.seconds > 0 and sampling.draws >= FEWER_DRAWS[-1]
    to_usual, to_enough = _check, partial(_check, standard=ENOUGH)
    aiming = Budget(AIMING_SHARE * budget.seconds)
    raw, drawn, diagnostics = run(
        chains, budget=aiming, check=to_usual if may_run_on else to_enough
    )
    if may_run_on and not (diagnostics.ok or (diagnostics := to_enough(drawn)).ok):
        share = min(1.0, MENDING_SHARE * max(1.0, sampler.rows.cells.size / USUAL_CELLS))
        mending = Budget(share * budget.seconds)
        partitions = [_partition(sampler, raw, chain) for chain in range(len(chains))]
        drifted = (
            min(agreement(a, b).min() for a in partitions for b in partitions) < LEAST_AGREEMENT
        )
        spent = max(aiming.seconds * 1e9, sampling.total * sampler.step_cost)
        if drifted or not mending.allows(HOPEFUL_ESS / diagnostics.ess_bulk, spent):
            reached = [Mode.climbed(sampler, chain.state, FULL_STEPS) for chain in chains]
            modes = distinct([*modes, *reached], np.inf)
            method, note = ANCHORED, _share_note(shares(modes)[0]) if drifted else SLOW_NOTE
            anchored = replace(sampler, allowed=_allowed(modes[0], HELD_SHARE if drifted else 0.0))
            chains = anchored.chains(modes[0].mixture, sampling.chains, rng)
        raw, drawn, diagnostics = run(chains, budget=mending, check=to_enough)
    if not note and (missed := unvisited_shares(modes, Mixtures.of(merge_chains(raw))).sum()):
        note = _share_note(1 - missed)
    if diagnostics.by_variable:
        diagnostics = replace(
            diagnostics, by_variable=TablesOnDemand(drawn, diagnostics.by_variable)
        )
    return Posterior(method, "sample", drawn, diagnostics.adding(note=note))


def _check(drawn: Draws, standard: Standard = USUAL_STANDARD) -> Diagnostics:
    """Diagnose what describes the clusters: their sizes, centres, spreads and levels.

    The correlations, which are most of the parameters, mix no worse than those.
    """
    described = {
        name: drawn[name] for name in ("weights", "means", "probabilities") if name in drawn
    }
    if "covariances" in drawn:
        described["spreads"] = diagonal(drawn["covariances"])
    return check_chains(described, standard=standard)


def _partition(sampler: MixtureSampler, raw: Draws, chain: int) -> Array:
    """Return the rows' memberships, averaged over the end of one chain: (k, rows)."""
    ending = Mixtures.of(
        {name: values[chain, -5 * PARTITION_DRAWS :: 5] for name, values in raw.items()}
    )
    return sampler.memberships(ending)


def _allowed(mode: Mode, held_share: float) -> Array:
    """Mark the clusters that each row may join: (k, rows). A share of each one's surest rows get only it."""
    allowed, certainty = mode.memberships >= LEAST_CHANCE, mode.memberships.max(axis=0)
    for cluster in np.unique(mode.labels):
        members = np.flatnonzero(mode.labels == cluster)
        held = members[np.argsort(-certainty[members])[: round(held_share * len(members))]]
        allowed[:, held] = (np.arange(len(allowed)) == cluster)[:, None]
    return allowed


def _share_note(share: float) -> str:
    """Say that one partition was sampled, and what share it has of those that were found."""
    odds = "over 99%" if share > 0.99 else f"about {share:.0%}"
    return (
        f"{SEVERAL_PARTITIONS}, and this fit describes the best that was found, which has {odds} of "
        "their probability. Its intervals do not allow for the others; stability() does."
    )
