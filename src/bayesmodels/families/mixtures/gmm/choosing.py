"""Choosing a mixture: screen the candidates by variational fits, and sample those that contend."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.families.mixtures.gmm import contenders, screening
from bayesmodels.families.mixtures.gmm.contenders import Contenders
from bayesmodels.families.mixtures.gmm.options import Sizes
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.result import VARIATIONAL, MixtureFit
from bayesmodels.families.mixtures.gmm.screening import ScreenedMixture, leader_of
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import Ladder, Refinement, Selection
from bayesmodels.scores.ranking import Ranking

REACH_NATS = 3.0
"""A candidate could have 5% of the probability if it trails by less than this plus its error."""
HOPELESS_NATS = 12.0
"""In a large table, a listed k is not sampled if it is this far behind, and three of its errors more."""
LARGE_CELLS = 40_000
"""A table with more cells than this is large."""
RIVAL_DRAW_COST = 2.2e5
"""Rivals are sampled only if a draw takes fewer nanoseconds, which is a quarter of a second for each."""
PARAMETER_COST = 200.0
"""The nanoseconds that each parameter of a draw adds, in aligning it and in the bridge."""
PROBABLE = 0.15
"""If a sampled k has this probability, the next may well have 5%."""
ROUGH_LISTED_SE = 0.1
"""A listed k that is probable gets a second try if its error is above this."""
DOUBT_NATS = 2.0
"""A listed k with a doubtful evidence is harmless if it trails by this plus three of its errors."""
NOTE = "The prior probability of k clusters is proportional to 1 / k!."
RESERVE_NOTE = " Student-t components fit better, and are weighed at a quarter of the prior odds."
BOUNDS_NOTE = " The candidates are ranked by variational bounds, so their probabilities are rough."

type Kinds = Sequence[Sequence[ScreenedMixture]]
"""The candidates of each kind, in order of k."""


def fit_mixtures(
    kinds: Sequence[MixtureProblem],
    sizes: Sizes,
    may_add_t: bool,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> MixtureFit:
    """Fit the one mixture that was named, or else return the most probable of the kinds and sizes.

    If `may_add_t` and k is being chosen, each kind is also weighed with Student-t components.
    """
    listed = [sizes] if isinstance(sizes, int) else sizes
    contenders.require_room(kinds[0], listed or [1], sampling)
    if isinstance(sizes, int) and len(kinds) == 1:
        return fit_problem(MixtureFit, kinds[0].with_k(sizes), method, sampling)
    by_kind = [
        [ScreenedMixture.of(kind, k) for k in listed] if listed else screening.screen(kind)
        for kind in kinds
    ]
    if may_add_t and not isinstance(sizes, int):
        by_kind += _reserves(by_kind, listed)
    sampled = _worth_sampling(by_kind) if not listed else _not_hopeless(by_kind)

    engine, owners = choose(method), dict[str, Contenders]()
    for candidates in by_kind:
        by_size = {candidate.problem.k: candidate for candidate in candidates}
        first = {k for k, candidate in by_size.items() if candidate in sampled}
        of_kind = Contenders(by_size, first, bool(listed), engine, sampling)
        owners |= {candidate.name: of_kind for candidate in candidates}
    steps = [Refinement(lambda ranking: ranking.ranked[:1], partial(contenders.settled, sampling))]
    if listed:
        steps.insert(0, Refinement(_in_doubt, contenders.refined))
    elif sampled:
        steps.insert(0, Refinement(partial(_next_larger, by_kind), partial(_sampled_late, owners)))
    note = (
        NOTE
        + (RESERVE_NOTE if len(by_kind) > len(kinds) else "")
        + ("" if sampled else BOUNDS_NOTE)
    )
    # In an open search a rough evidence is no failure. It widens the range of k that the fit reports.
    reach = DOUBT_NATS if listed else -np.inf
    selection = Selection(
        partial(_first_fit, owners), steps, note, spread_first=bool(sampled), reach=reach
    )
    return selection.run([Ladder(candidates) for candidates in by_kind], sampling, executor)


def _reserves(by_kind: Kinds, listed: list[int] | None) -> list[list[ScreenedMixture]]:
    """Screen each kind with Student-t components, and return those that beat every normal one."""
    best = max(leader_of(candidates).merit for candidates in by_kind)
    reserves = [
        [
            twin
            for twin in screening.with_heavy_tails(normals)
            if not listed or twin.problem.k in listed
        ]
        for normals in by_kind
    ]
    return [twins for twins in reserves if twins and leader_of(twins).merit > best]


def _worth_sampling(by_kind: Kinds) -> list[ScreenedMixture]:
    """Return the leader and its close rivals or, if any of them is too costly, none.

    A sampled evidence is higher than a bound, so to sample only some would favour those.
    """
    everyone = [candidate for candidates in by_kind for candidate in candidates]
    best = leader_of(everyone).merit
    close = [
        rival
        for candidates in by_kind
        for rival in candidates[: leader_of(candidates).problem.k + 1]
        if rival.merit + rival.error > best - REACH_NATS
    ]
    samplers = (rival.problem.sampler for rival in close)
    dearest = max(
        sampler.sweep_cost + PARAMETER_COST * sampler.coordinates.size for sampler in samplers
    )
    return close if dearest < RIVAL_DRAW_COST else []


def _not_hopeless(by_kind: Kinds) -> list[ScreenedMixture]:
    """Return the listed candidates to sample: all of them, unless the table is large.

    The bound is hard on spare components, so it rules out only smaller k, or a whole kind.
    """
    everyone = [candidate for candidates in by_kind for candidate in candidates]
    if everyone[0].problem.table.values.size <= LARGE_CELLS:
        return everyone
    best = leader_of(everyone).merit
    return [rival for rival in everyone if best - rival.merit <= HOPELESS_NATS + 3 * rival.error]


def _in_doubt(ranking: Ranking) -> list[str]:
    """Name the listed candidates whose evidence is doubtful, or is probable and still rough."""
    table = ranking.columns
    is_rough = (table.log_evidence_se > ROUGH_LISTED_SE) & (table.probability > PROBABLE)
    return list(dict.fromkeys([*ranking.shaky, *table.index[is_rough]]))


def _next_larger(by_kind: Kinds, ranking: Ranking) -> list[str]:
    """Name the candidates that are only screened, though the one just below is sampled and probable.

    The bound is hardest on spare components, so it cannot say where the probability of k falls off.
    """
    is_screened = ranking.columns.evidence_method == VARIATIONAL
    is_probable = ~is_screened & (ranking.columns.probability > PROBABLE)
    pairs = (pair for candidates in by_kind for pair in pairwise(candidates))
    return [
        larger.name
        for smaller, larger in pairs
        if is_probable[smaller.name] and is_screened[larger.name]
    ]


def _sampled_late(owners: Mapping[str, Contenders], screened: MixtureFit) -> MixtureFit:
    return owners[screened.name].sampled(screened.k) if screened.posterior.screened else screened


def _first_fit(owners: Mapping[str, Contenders], candidate: ScreenedMixture) -> MixtureFit:
    return owners[candidate.name].first_fit(candidate)
