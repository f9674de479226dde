"""Choosing a mixture: screen the candidates by variational fits, and sample those that contend."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.families.mixtures.gmm.contenders import (
    REACH_NATS,
    Contenders,
    refined,
    require_room,
    settled,
)
from bayesmodels.families.mixtures.gmm.options import Sizes
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.result import MixtureFit
from bayesmodels.families.mixtures.gmm.screening import (
    ScreenedMixture,
    leader_of,
    screen,
    unscreened,
    with_heavy_tails,
)
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import (
    Ladder,
    Refinement,
    Selection,
    in_doubt,
)

CAP = 12
"""The largest k that is weighed unasked. A fit that reaches it says so."""
USUAL_REACH = 4
"""The search goes this far even if there are only two clusters, so their draws must fit in memory."""
FALLEN_NATS = float(np.log(20))
"""Larger k are no longer weighed once the last has under a twentieth of the best one's probability."""
HOPELESS_NATS = 12.0
"""A bound this far behind the best, and three of its errors more, rules a candidate out."""
LARGE_CELLS = 40_000
"""In a larger table, screening alone rules out spare components, whose chains are slow to mix."""
RESERVE_ODDS = 1 / 4
"""The prior odds of Student-t components that nobody asked for, against normal ones."""
CAP_DOUBT = (
    "The most probable k is the cap of {0}, so a larger one may be better. Try k=range({0}, {1})."
)
NOTE = "The prior probability of k clusters is proportional to 1 / k!."
RESERVE_NOTE = " Student-t components fit better, and are weighed at a quarter of the prior odds."
LARGE_NOTE = " In so large a table, spare components are ruled out by variational fits alone."


def fit_mixtures(
    kinds: Sequence[MixtureProblem],
    sizes: Sizes,
    may_add_t: bool,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> MixtureFit:
    """Fit the one mixture that was named, or else choose among the kinds and sizes.

    If `may_add_t` and k is being chosen, each kind has a reserve with Student-t components.
    """
    limits.require_at_most(
        "The number of covariance entries drawn",
        sampling.total * kinds[0].k * len(kinds[0].table.columns) ** 2,
        limits.DRAWN_CELLS,
        "Use fewer draws, components or columns; pca can reduce the columns.",
    )
    if not isinstance(sizes, int):
        reserves = [replace(kind, components="student_t") for kind in kinds if may_add_t]
        return choose_mixture(kinds, reserves, sizes, method, sampling, executor)
    if len(kinds) > 1:
        return choose_mixture(kinds, [], [sizes], method, sampling, executor)
    require_room(kinds[0], [sizes], sampling)
    return fit_problem(MixtureFit, kinds[0], method, sampling)


def choose_mixture(
    kinds: Sequence[MixtureProblem],
    reserves: Sequence[MixtureProblem],
    sizes: list[int] | None,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> MixtureFit:
    """Return the most probable of these kinds and numbers of components or, given None, of 1, 2, ...

    A reserve is a kind that is weighed only if its screening beats that of the others.
    """
    table, engine = kinds[0].table.values, choose(method)
    is_large, is_listed = table.size > LARGE_CELLS, bool(sizes)
    all_sizes = sizes or range(1, min(CAP, len(table)) + 1)
    require_room(kinds[0], sizes or all_sizes[:USUAL_REACH], sampling)
    by_kind = [screen(kind, all_sizes, is_listed, sampling) for kind in kinds]
    best_unreserved = _best_merit(by_kind)
    for kind, twins in zip(reserves, by_kind[:], strict=False):
        candidates = with_heavy_tails(kind, np.log(RESERVE_ODDS), twins, sampling)
        if _best_merit([candidates]) > best_unreserved:
            by_kind.append(candidates)
    best = _best_merit(by_kind)

    ladders, contenders = [], dict[str, Contenders]()
    cap = CAP_DOUBT.format(CAP, 2 * CAP) if len(table) > CAP else ""
    for candidates in by_kind:
        leader = leader_of(candidates)
        if is_large or not is_listed:
            candidates = _marking_hopeless(candidates, best, is_large)
        if is_listed:
            ladder = Ladder(candidates)
        elif is_large or _is_far_behind(candidates[leader], best):
            near = [i for i, other in enumerate(candidates) if other.merit > best - FALLEN_NATS]
            candidates = candidates[: max([leader, *near]) + 1]
            ladder = Ladder(candidates, cap=cap if len(candidates) == len(all_sizes) else "")
        else:  # sampling may go on past the sizes that were screened
            single, larger = candidates[0], all_sizes[len(candidates) :]
            candidates += [unscreened(single.problem, single.log_prior, k) for k in larger]
            ladder = Ladder(candidates, enough=partial(_has_fallen_off, leader, best), cap=cap)
        ladders.append(ladder)
        of_kind = Contenders(
            candidates, candidates[leader], best, is_listed, is_large, engine, sampling
        )
        contenders |= {candidate.name: of_kind for candidate in candidates}

    steps = [
        Refinement(
            lambda ranking: ranking.shaky if sizes else in_doubt(ranking, REACH_NATS), refined
        ),
        Refinement(lambda ranking: ranking.ranked[:1], settled),  # until one keeps its lead
    ]
    note = NOTE
    if len(by_kind) > len(kinds):
        note += RESERVE_NOTE
    if is_large and not is_listed:
        note += LARGE_NOTE
    selection = Selection(partial(_first_fit, contenders), steps, note, reach=REACH_NATS)
    return selection.run(ladders, sampling, executor)


def _best_merit(by_kind: Sequence[Sequence[ScreenedMixture]]) -> float:
    return max(candidate.merit for candidates in by_kind for candidate in candidates)


def _is_far_behind(candidate: ScreenedMixture, best: float) -> bool:
    return best - candidate.merit > HOPELESS_NATS + 3 * candidate.error


def _marking_hopeless(
    candidates: list[ScreenedMixture], best: float, is_large: bool
) -> list[ScreenedMixture]:
    """Mark the candidates of one kind that need not be sampled.

    The bound is hard on spare components, so it rules out only smaller k, or the whole kind. A
    search can miss, so the k just below the leader's is sampled too, unless that is slow or needless.
    """
    leader = candidates[leader_of(candidates)]
    k = leader.problem.k
    least_sampled = leader.filled if is_large else k - 1 if k > 2 else k
    is_kind_out = _is_far_behind(leader, best)
    return [
        replace(candidate, hopeless=True)
        if _is_far_behind(candidate, best) and (candidate.problem.k < least_sampled or is_kind_out)
        else candidate
        for candidate in candidates
    ]


def _first_fit(contenders: Mapping[str, Contenders], candidate: ScreenedMixture) -> MixtureFit:
    return contenders[candidate.name].first_fit(candidate)


def _has_fallen_off(leader: int, best: float, merits: Sequence[float]) -> bool:
    """Return whether a ladder, now at or past its screened leader, is far behind the best of any."""
    return len(merits) > leader and max(best, *merits) - merits[-1] > FALLEN_NATS
