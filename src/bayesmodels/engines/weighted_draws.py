"""Adaptive importance sampling: fit a proposal to a posterior round by round, and weigh its draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import (
    Array,
    log_mean_exp,
    log_sum_exp,
    normal_log_density,
)
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.importance import FINITE_VARIANCE_K, MOST_K, psis
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.proposal import Proposal
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Batched, Evidence

MOST_UNKNOWNS = 300
"""Beyond this, even a slightly skewed posterior leaves all the weight on a few draws."""
PILOT_DRAWS = 1000
"""The draws in each round of adapting, or 30 for each unknown if that is more:
enough to estimate a covariance."""
MOST_POOLED = 6000
"""More draws than this are resampled before a proposal is fitted to them, or EM would take longer
than the density."""
ROUNDS = 20
"""The most rounds of adapting. Most posteriors need under four. One with far mass in several
directions, as of a zero-inflated model, needs a round or two to meet each."""
POOLED_ROUNDS = 8
"""The latest rounds to which a proposal is fitted, so that far mass once met is not soon forgotten."""
GOOD_SHARE = 0.6
"""With this share of the draws effective, adapting further would cost more than it saves."""
ADAPTED_SHARE = 0.75
"""The share that adapting usually reaches."""
LEAST_SHARE = 0.04
"""Below this share, NUTS gives an effective draw for fewer evaluations."""
PATIENCE_FALL = 0.78
"""After each round that gains nothing, the share that it asks for falls by this factor."""
WANTED_SHARE = 0.8
"""The effective draws that are wanted for each draw that is returned."""
PATIENCE = Budget(4.0)
"""The work that is always allowed: less than NUTS would take to compile and run."""
NUTS_STEPS = 15
"""Roughly the gradients that NUTS takes for a draw. Once its `PATIENCE` is spent, importance
sampling gives up at this many points for each effective draw."""
ANNEALED_STEPS = 4
"""If the model can be annealed, importance sampling gives up at this many points for each effective
draw. That is sooner than for NUTS, since annealing is the cheaper alternative."""
ANNEALED_SHARE = 0.1
"""With a smaller share of the draws effective after a few rounds, annealing is the quicker."""
BRIEF_PATIENCE = Budget(0.4)
"""In place of `PATIENCE` there, since annealing compiles nothing."""
OVERHEAD = 5e3
"""Roughly the nanoseconds that drawing and weighing a point add to its density."""

DENSEST_WEIGHT = 1.5
"""The most that the densest draws may weigh, against a typical posterior draw, before a funnel is
suspected. In sound fits they weigh about 0.8."""
MOST_WEIGHT = 1 / 200
"""A draw that weighs more would by itself move a 95% interval's end by a fifth of its tail."""
HARMLESS_WEIGHT = 1 / 1000
"""If none weighs more, a tail that is fitted to the weights means nothing."""
CHECKED_DRAWS = 40
"""The typical draws at which a surrogate is checked. Each costs an evaluation of the true density."""
CHECKED_EXTREMES = 8
"""The farthest draws at which it is checked too, since a surrogate fails first in the tails."""
SURROGATE_SD = 0.02
"""The sd, in nats, that a surrogate's error may have. It changes weights by about 2%."""
SURROGATE_REACH = 0.15
"""The largest error, in nats, that it may have at any checked draw."""
SCREENED_REACH = 0.5
"""In its place for a screened surrogate, whose error grows smoothly and so warns of no hidden bump.
At the farthest draws this moves under a thousandth of the mass."""
ROUGH_DRAWS = 512
"""In each round of a rough run. A tenth of them must be effective to reach `ROUGH_ESS`."""
ROUGH_ROUNDS = 4
"""Most posteriors need fewer, and a rough run is not worth more."""
ROUGH_ESS = 50
"""A rough run stops at an error of about 0.15 nats in the evidence, which is enough to rank by."""
UNEVEN = "its weights stay uneven, as the posterior is far from normal"


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Independent draws from one proposal, with their log weights."""

    points: Array
    """The draws, in the coordinates of the `Batched` density: (draws, size)."""
    log_densities: Array
    """The unnormalised log posterior at each point."""
    log_weights: Array
    """The log of the unnormalised posterior over the proposal, at each point."""
    note: str = ""
    surrogate_se: float = 0.0
    """The error in the log evidence that comes from using a surrogate density, if one was used."""

    @cached_property
    def shares(self) -> Array:
        """The weights, normalised to sum to one."""
        return np.exp(self.log_weights - log_sum_exp(self.log_weights))

    @property
    def ess(self) -> float:
        """Kish's effective number of draws, 1 / sum(shares^2)."""
        return float(1 / (self.shares @ self.shares))

    @property
    def efficiency(self) -> float:
        """The share of the draws that are effective."""
        return self.ess / len(self.points)

    @cached_property
    def pareto_k(self) -> float | None:
        """The shape of the weights' tail, unless they have none to speak of."""
        return None if self.shares.max() <= HARMLESS_WEIGHT else psis(self.log_weights)[1]

    @property
    def sound(self) -> bool:
        """Whether no draw weighs too much, and the weights' tail is light enough to trust."""
        # In a funnel, the draws that weigh most are the densest: the edge of an unexplored neck.
        densest = np.median(self.shares[np.argsort(self.log_densities)[-10:]]) * self.ess
        most_k = MOST_K if densest < DENSEST_WEIGHT else FINITE_VARIANCE_K
        return self.shares.max() <= MOST_WEIGHT and (self.pareto_k or 0.0) <= most_k

    @property
    def evidence(self) -> Evidence:
        """The log of the mean weight, whose variance is 1 / ESS - 1 / draws."""
        count = len(self.points)
        se = np.sqrt(max(1 / self.ess - 1 / count, 0.0) + self.surrogate_se**2)
        note = f"Importance sampling on {count:,} draws, worth {self.ess:,.0f}. {self.note}"
        log = float(log_mean_exp(self.log_weights))
        return Evidence(log, float(se), "importance", True, note.strip())

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        """Choose `count` draws by systematic resampling, and return their positions in order.

        Repeats are then neighbours, so that the usual diagnostics of chains allow for them.
        """
        return _systematic(self.shares, count, rng.random())

    def followed_by(self, other: "WeightedDraws") -> "WeightedDraws":
        """Join these draws to more from the same proposal."""
        points = np.vstack([self.points, other.points])
        return WeightedDraws(
            points,
            np.append(self.log_densities, other.log_densities),
            np.append(self.log_weights, other.log_weights),
        )


def weighted_draws(
    target: Target, wanted: float, rng: np.random.Generator, hasty: bool = False
) -> WeightedDraws:
    """Return sound weighted draws with an effective size of `wanted`, or raise a `Refusal`.

    Each of the density's cheap surrogates is tried first, and the density itself last. If
    `hasty`, a rough run must first show that adapting is likely to succeed.
    """
    batched = target.batched
    if batched.unsuited:
        raise _refusal(batched.unsuited)
    if (size := len(batched.peaks[0][0]) if batched.peaks else 0) > MOST_UNKNOWNS or not size:
        raise _refusal(f"the model has {size:,} unknowns" if size else "no mode was found")
    if hasty and rough_draws(batched, rng.spawn(1)[0]).ess < ROUGH_ESS:
        raise _refusal(UNEVEN)
    for surrogate in batched.shortcuts(rng) if batched.shortcuts else ():
        try:
            approximate = _adapt(surrogate, wanted, rng)
        except Refusal:
            if surrogate.is_screened:
                raise
            continue
        if weighted := _if_surrogate_holds(approximate, surrogate, batched, rng):
            return weighted
    return _adapt(batched, wanted, rng)


def rough_draws(batched: Batched, rng: np.random.Generator) -> WeightedDraws:
    """Draw a few rounds, for an evidence to rank a candidate by. The weights may be far from even."""
    proposal = first_proposal(batched)
    for _ in range(ROUGH_ROUNDS):
        if (weighted := _draw(batched, proposal, ROUGH_DRAWS, rng)).ess >= ROUGH_ESS:
            break
        proposal = proposal.adapted(*_pooled([weighted], proposal.body.size), grow=False)
    return weighted


def first_proposal(batched: Batched) -> Proposal:
    """Make the proposal that has a component at each of the density's peaks."""
    peaks = [Gaussian(mean, root) for mean, root in batched.peaks]
    log_densities = batched.values(np.array([peak.mean for peak in peaks]))
    proposal = Proposal.at(peaks, log_densities, batched.long_tailed)
    if not (count := batched.plateaus):
        return proposal
    return replace(proposal, plateaus=ModeMixture(peaks[-count:], np.full(count, 1 / count)))


def _adapt(batched: Batched, wanted: float, rng: np.random.Generator) -> WeightedDraws:
    """Refit the proposal round by round, until its weights are even enough to go on drawing from it."""
    proposal, recent_rounds = first_proposal(batched), list[WeightedDraws]()
    best_efficiency, spent = 0.0, 0
    pilot = _pilot_size(proposal.body.size)
    # The next method would make a whole posterior, even where fewer draws are wanted.
    full = max(wanted, WANTED_SHARE * DEFAULT_CHAINS * DEFAULT_DRAWS)
    # At this efficiency, another round would cost as many draws as it could save.
    good_share = min(GOOD_SHARE, wanted / (wanted / ADAPTED_SHARE + PILOT_DRAWS))
    for rounds_done in range(ROUNDS):
        weighted = _draw(batched, proposal, pilot, rng)
        is_gaining = weighted.efficiency > 1.15 * best_efficiency
        best_efficiency = max(best_efficiency, weighted.efficiency)
        if _is_hopeless(rounds_done, best_efficiency, full, batched):
            break
        # The longer it has adapted, the less it asks. Further draws may show a flaw, and end a round.
        least_efficiency = max(
            good_share * PATIENCE_FALL ** max(rounds_done - is_gaining, 0), LEAST_SHARE
        )
        while weighted.efficiency >= least_efficiency * (
            1 if len(weighted.points) == pilot else 0.7
        ):
            if weighted.ess >= wanted and weighted.sound:
                return weighted
            # Short of the full number, more draws may dilute one that weighs too much.
            goal = wanted if weighted.ess < wanted else min(2 * weighted.ess, full)
            needed = max(1.05 * goal / weighted.efficiency - len(weighted.points), 0)
            work = spent + len(weighted.points) + needed
            if weighted.ess >= full or _is_too_much(work, full, batched):
                break
            more = min(int(needed) + 1, 4 * len(weighted.points))
            weighted = weighted.followed_by(_draw(batched, proposal, more, rng))
        spent += len(weighted.points)
        if _is_too_much(spent, full, batched):
            break
        recent_rounds = [*recent_rounds, weighted][-POOLED_ROUNDS:]
        proposal = proposal.adapted(
            *_pooled(recent_rounds, proposal.body.size), grow=rounds_done > 0
        )
    raise _refusal(UNEVEN)


def _is_hopeless(rounds_done: int, efficiency: float, wanted: float, batched: Batched) -> bool:
    """Whether the best efficiency, after the rounds that most posteriors need, is too low to go on."""
    if rounds_done >= 4 and efficiency < LEAST_SHARE / 2:
        return True
    is_slow = not BRIEF_PATIENCE.allows(wanted / efficiency, batched.cost + OVERHEAD)
    return rounds_done >= 3 and efficiency < ANNEALED_SHARE and is_slow and batched.may_anneal


def _is_too_much(points: float, wanted: float, batched: Batched) -> bool:
    """Whether so many points cost more than the next method would for `wanted` effective draws."""
    steps, patience = (
        (ANNEALED_STEPS, BRIEF_PATIENCE) if batched.may_anneal else (NUTS_STEPS, PATIENCE)
    )
    return points > steps * wanted and not patience.allows(points, batched.cost + OVERHEAD)


def _draw(
    batched: Batched, proposal: Proposal, count: int, rng: np.random.Generator
) -> WeightedDraws:
    """Draw `count` points from the proposal, and weigh them."""
    leading, log_q = proposal.sample(count, rng)
    points, log_trailing = with_trailing(leading, batched, rng)
    log_densities = batched.values(points)
    if not np.isfinite(log_densities.max()):
        raise _refusal("the density is not finite around its mode")
    return WeightedDraws(points, log_densities, log_densities - log_q - log_trailing)


def with_trailing(points: Array, batched: Batched, rng: np.random.Generator) -> tuple[Array, Array]:
    """Append draws of the density's trailing normals to each point. Also return their log density."""
    normals = rng.standard_normal((len(points), batched.trailing))
    return np.hstack([points, normals]), normal_log_density(normals, 0.0, 1.0).sum(axis=1)


def _pooled(rounds: Sequence[WeightedDraws], size: int) -> tuple[Array, Array]:
    """Pool several rounds' first `size` coordinates, with weights to which a proposal can be fitted.

    A first round is fitted with the weights w = p / q, which moves q to the posterior's moments.
    Later ones are fitted with w^2. That lowers the variance of the weights, the integral of p^2 / q,
    and so sends components to the far mass that matching the moments would pass over.

    Each round's largest weights are truncated, to steady the fit, and the round counts by the
    effective size that is then left. So one that has met far mass is not discounted for it.
    """
    weights, power = [], 1 if len(rounds) == 1 else 2
    for draws in rounds:
        truncated_count = max(10, 2 * size)
        ceiling = np.sort(draws.log_weights[np.isfinite(draws.log_weights)])[-truncated_count:][0]
        truncated = np.exp(np.minimum(draws.log_weights - ceiling, 0.0))
        ess = truncated.sum() ** 2 / (truncated @ truncated)
        weights.append(ess * truncated**power / np.sum(truncated**power))
    points = np.vstack([draws.points[:, :size] for draws in rounds])
    most = max(MOST_POOLED, len(rounds) * _pilot_size(size))
    if len(points) <= most:
        return points, np.concatenate(weights)
    chosen, counts = np.unique(_systematic(np.concatenate(weights), most, 0.5), return_counts=True)
    return points[chosen], counts.astype(float)


def _pilot_size(unknowns: int) -> int:
    """Return the number of draws with which a round of adapting starts."""
    return max(PILOT_DRAWS, 30 * unknowns)


def _systematic(weights: Array, count: int, offset: float) -> Array:
    """Return the positions at `count` evenly spaced quantiles of the weights. `offset` is in [0, 1)."""
    places = np.searchsorted(
        np.cumsum(weights / weights.sum()), (offset + np.arange(count)) / count
    )
    return np.minimum(places, len(weights) - 1)


def _if_surrogate_holds(
    weighted: WeightedDraws, surrogate: Batched, exact: Batched, rng: np.random.Generator
) -> WeightedDraws | None:
    """Accept a surrogate's draws only if it is near the true density at typical and at far ones.

    Their weights are then corrected by the mean difference between the two log densities.
    """
    draws = weighted.points[np.unique(weighted.resampled(len(weighted.points), rng))]
    leading = draws[:, : draws.shape[1] - exact.trailing]
    overall = np.linalg.norm(Gaussian(*surrogate.peaks[0]).standardise(leading), axis=1)
    along_an_axis = (np.abs(leading - leading.mean(0)) / leading.std(0)).max(axis=1)
    farthest = [
        np.argsort(distances)[-CHECKED_EXTREMES // 2 :] for distances in (overall, along_an_axis)
    ]
    points = np.vstack(
        [
            weighted.points[weighted.resampled(CHECKED_DRAWS, rng)],
            *(draws[positions] for positions in farthest),
        ]
    )
    errors = exact.values(points) - surrogate.values(points)
    if not np.isfinite(errors).all():
        return None
    shift, sd = log_mean_exp(errors[:CHECKED_DRAWS]), float(errors[:CHECKED_DRAWS].std(ddof=1))
    reach = SCREENED_REACH if surrogate.is_screened else SURROGATE_REACH
    if sd > SURROGATE_SD or (largest_error := np.abs(errors - shift).max()) > reach:
        return None
    note = (
        f"A surrogate for the rows was within {max(largest_error, 1e-4):.1g} nats of them at "
        f"{len(points)} draws."
    )
    return replace(
        weighted,
        log_weights=weighted.log_weights + shift,
        note=note,
        surrogate_se=sd / np.sqrt(CHECKED_DRAWS),
    )


def _refusal(reason: str) -> Refusal:
    return Refusal(f"method='importance' cannot be used: {reason}. Use method='nuts'.")
