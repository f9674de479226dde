"""Choosing a mixture: screen the candidates by variational fits, and sample those that contend."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm.contenders import (
    REACH_NATS,
    Contenders,
    refined,
    require_room,
    settled,
)
from bayesmodels.catalogue.gmm.problem import MixtureProblem
from bayesmodels.catalogue.gmm.result import MixtureFit
from bayesmodels.catalogue.gmm.screening import (
    Screened,
    leader_of,
    screen,
    unscreened,
    with_heavy_tails,
)
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.results.selection import (
    Ladder,
    Refinement,
    Selection,
    in_doubt,
)

CAP = 12
"""The largest k that is weighed unasked."""
USUAL_REACH = 4
"""The search goes this far even if there are only two clusters."""
FALLEN_NATS = float(np.log(20))
HOPELESS_NATS = 12.0
"""A bound this far behind the best, and three of its errors more, rules a candidate out."""
LARGE_CELLS = 40_000
"""In a larger table, screening alone rules out spare components, whose chains are slow to mix."""
RESERVE_ODDS = 1 / 4
CAP_DOUBT = (
    "The most probable k is the cap of {0}, so a larger one may be better. Try k=range({0}, {1})."
)
NOTE = "The prior probability of k clusters is proportional to 1 / k!."
RESERVE_NOTE = " Student-t components fit better, and are weighed at a quarter of the prior odds."
LARGE_NOTE = " In so large a table, spare components are ruled out by variational fits alone."


def choose_mixture(
    kinds: Sequence[MixtureProblem],
    reserves: Sequence[MixtureProblem],
    sizes: list[int] | None,
    method: Any,
    sampling: Sampling,
    executor: Workers,
) -> MixtureFit:
    """The most probable of these kinds and numbers of components or, given None, of 1, 2, ...

    A reserve is a kind that is weighed only if its screening beats that of the others.
    """
    table, engine = kinds[0].table.values, choose(method)
    large, every = table.size > LARGE_CELLS, sizes or range(1, min(CAP, len(table)) + 1)
    require_room(kinds[0], sizes or every[:USUAL_REACH], sampling)
    screened = [screen(kind, every, bool(sizes), sampling) for kind in kinds]
    best = max(c.merit for own in screened for c in own)
    for kind, twins in zip(reserves, screened[:], strict=False):
        own = with_heavy_tails(kind, np.log(RESERVE_ODDS), twins, sampling)
        screened += [own] if own[leader_of(own)].merit > best else []
    best = max(c.merit for own in screened for c in own)

    ladders, contenders = [], dict[str, Contenders]()
    for own in screened:
        leader, cap = leader_of(own), CAP_DOUBT.format(CAP, 2 * CAP) * (len(table) > CAP)
        behind = [best - c.merit > HOPELESS_NATS + 3 * c.error for c in own]
        # The bound is hard on spare components, so it rules out only smaller k, or a whole kind.
        # A search can miss, so the k just below is sampled too, unless that is slow or needless.
        size = own[leader].problem.k
        least = own[leader].filled if large else size - (size > 2)
        hopeless = [
            far and (c.problem.k < least or behind[leader])
            for c, far in zip(own, behind, strict=True)
        ]
        own = [
            replace(c, hopeless=out and (large or not sizes))
            for c, out in zip(own, hopeless, strict=True)
        ]
        if sizes:
            ladder = Ladder(own)
        elif large or behind[leader]:
            near = [i for i, c in enumerate(own) if c.merit > best - FALLEN_NATS]
            own = own[: max([leader, *near]) + 1]
            ladder = Ladder(own, cap=cap * (len(own) == len(every)))
        else:
            log_odds = own[0].log_prior  # that of k = 1
            own += [unscreened(own[0].problem, log_odds, k) for k in every[len(own) :]]
            ladder = Ladder(own, enough=partial(_has_fallen_off, leader, best), cap=cap)
        ladders.append(ladder)
        shared = Contenders(own, own[leader], best, bool(sizes), large, engine, sampling)
        contenders |= {candidate.name: shared for candidate in own}

    steps = [
        Refinement(lambda r: r.shaky if sizes else in_doubt(r, REACH_NATS), refined),
        Refinement(lambda ranking: ranking.ranked[:1], settled),  # until one keeps its lead
    ]
    note = NOTE + RESERVE_NOTE * (len(screened) > len(kinds)) + LARGE_NOTE * (large and not sizes)
    selection = Selection(partial(_first_fit, contenders), steps, note, reach=REACH_NATS)
    return selection.run(ladders, sampling, executor)


def _first_fit(contenders: Mapping[str, Contenders], candidate: Screened) -> MixtureFit:
    return contenders[candidate.name].first_fit(candidate)


def _has_fallen_off(leader: int, best: float, weights: Sequence[float]) -> bool:
    """Whether a ladder, now at or past its screened leader, is far behind the best of any."""
    return len(weights) > leader and max(best, *weights) - weights[-1] > FALLEN_NATS
