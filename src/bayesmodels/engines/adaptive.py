"""Adaptive importance sampling: the engine for few unknowns. It needs no PyMC, and compiles nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp, split_chains
from bayesmodels.core.records import record
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.importance import psis
from bayesmodels.engines.proposal import Proposal
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Batched, Evidence

MOST_UNKNOWNS = 300
PILOT_DRAWS, ROUNDS = 1000, 12
GOOD_SHARE, LEAST_SHARE = 0.6, 0.04
"""Of effective draws among all: enough to stop adapting, and too few to go on."""
PATIENCE_FALL = 0.78
WANTED_SHARE = 0.8
"""Effective draws for each one that is returned."""
CHEAP, PATIENCE = Budget(0.03), Budget(2.0)
NUTS_STEPS = 15
"""It gives up once it has spent its `PATIENCE`, and so many points for each effective draw."""
MOST_K, FINITE_VARIANCE_K = 0.7, 0.5
DENSEST_WEIGHT = 1.5
"""Against the weight of a typical posterior draw. In sound fits it is about 0.8."""
# The most that one draw may weigh; and so little that a tail fitted to the weights means nothing.
MOST_WEIGHT, HARMLESS_WEIGHT = 1 / 200, 1 / 1000
CHECKED_DRAWS, CHECKED_EXTREMES = 40, 8
SHORTCUT_SD, SHORTCUT_REACH = 0.02, 0.15
"""The error in nats that a stand-in may have: typically, and at the farthest draws."""


@record("Importance", eq=True)
class Importance:
    """Importance resampling from a mixture of Student's t's, which is adapted to the posterior.

    Its weights also give the evidence. It refuses if they are uneven or heavy-tailed, and "auto"
    then goes on to NUTS.

    Examples
    --------
    >>> fit = bm.glm.fit([1, 2, 3, 4], [0, 2, 1, 7], family="poisson", method=bm.Importance())
    >>> fit.evidence().se < 0.05
    True
    """

    name: ClassVar[str] = "importance"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        rng = sampling.rng(self.name)
        wanted = WANTED_SHARE * max(sampling.total, DEFAULT_CHAINS * DEFAULT_DRAWS)
        if CHEAP.allows(2 * wanted, target.batched.cost):  # fewer repeats, at no cost to speak of
            wanted *= 2
        found = weighted_draws(target, wanted, rng)
        chosen = found.resampled(sampling.total, rng)
        points = found.points[chosen]
        chains = split_chains(
            target.finish(target.batched.sample(points, rng), rng), sampling.chains
        )
        latent = target.problem.description.latent  # each is drawn anew, given the rest
        checked = check_chains(
            {name: each for name, each in chains.items() if name not in latent}, independent=True
        )
        checked = replace(checked, pareto_k=found.pareto_k)
        points = points.reshape(sampling.chains, sampling.draws, -1)
        return Posterior(
            self.name,
            "sample",
            chains,
            checked.adding(note=found.note),
            points,
            stats={"lp": found.heights[chosen].reshape(points.shape[:2])},
            evidence=found.evidence,
        )


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws from one proposal, with their log weights."""

    points: Array
    heights: Array
    """The log density at each."""
    log_weights: Array
    note: str = ""
    shortcut_se: float = 0.0

    @cached_property
    def shares(self) -> Array:
        return np.exp(self.log_weights - log_sum_exp(self.log_weights))

    @property
    def worth(self) -> float:
        """The effective number of draws."""
        return float(1 / (self.shares @ self.shares))

    @property
    def efficiency(self) -> float:
        return self.worth / len(self.points)

    @cached_property
    def pareto_k(self) -> float | None:
        """The shape of the weights' tail, unless they have none to speak of."""
        return None if self.shares.max() <= HARMLESS_WEIGHT else psis(self.log_weights)[1]

    @property
    def sound(self) -> bool:
        # In a funnel, the draws that weigh most are the densest: the edge of an unexplored neck.
        densest = np.median(self.shares[np.argsort(self.heights)[-10:]]) * self.worth
        most_k = MOST_K if densest < DENSEST_WEIGHT else FINITE_VARIANCE_K
        return self.shares.max() <= MOST_WEIGHT and (self.pareto_k or 0.0) <= most_k

    @property
    def evidence(self) -> Evidence:
        count = len(self.points)
        se = np.sqrt(max(1 / self.worth - 1 / count, 0.0) + self.shortcut_se**2)
        note = f"Importance sampling on {count:,} draws, worth {self.worth:,.0f}. {self.note}"
        log = float(log_mean_exp(self.log_weights))
        return Evidence(log, float(se), Importance.name, True, note.strip())

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        """Which draws to take: systematically and in order. Repeats are then neighbours, as in a chain."""
        places = np.searchsorted(np.cumsum(self.shares), (rng.random() + np.arange(count)) / count)
        return np.minimum(places, len(self.points) - 1)

    def followed_by(self, other: "Weighted") -> "Weighted":
        points = np.vstack([self.points, other.points])
        return Weighted(
            points,
            np.append(self.heights, other.heights),
            np.append(self.log_weights, other.log_weights),
        )


def weighted_draws(target: Target, wanted: float, rng: np.random.Generator) -> Weighted:
    """Sound weights that are worth `wanted` draws, or a `Refusal`."""
    batched = target.batched
    if (size := len(batched.peaks[0][0]) if batched.peaks else 0) > MOST_UNKNOWNS or not size:
        raise _refusal(f"the model has {size:,} unknowns" if size else "no mode was found")
    for shortcut in batched.shortcuts(rng) if batched.shortcuts else ():
        with suppress(Refusal):  # which may be the stand-in's own fault
            if found := _checked(_adapt(shortcut, wanted, rng), shortcut, batched, rng):
                return found
    return _adapt(batched, wanted, rng)


def _adapt(batched: Batched, wanted: float, rng: np.random.Generator) -> Weighted:
    peaks = [Gaussian(mean, root) for mean, root in batched.peaks]
    heights = batched.values(np.array([peak.mean for peak in peaks]))
    if not np.isfinite(heights).any():
        raise _refusal("no mode was found")
    proposal, seen, best, spent = Proposal.at(peaks, heights), list[Weighted](), 0.0, 0
    pilot = max(PILOT_DRAWS, 30 * len(peaks[0].mean))
    for step in range(ROUNDS):
        found = _draw(batched, proposal, pilot, rng)
        gaining, best = found.efficiency > 1.15 * best, max(best, found.efficiency)
        if step >= 4 and best < LEAST_SHARE / 2:
            break
        # The longer it has adapted, the less it asks. Further draws may show a flaw, and end a round.
        enough = max(GOOD_SHARE * PATIENCE_FALL ** max(step - gaining, 0), LEAST_SHARE)
        while found.efficiency >= enough * (1 if len(found.points) == pilot else 0.7):
            if found.worth >= wanted and found.sound:
                return found
            needed = max(1.05 * wanted / found.efficiency - len(found.points), 0)
            work = spent + len(found.points) + needed
            if found.worth >= wanted or (
                work > NUTS_STEPS * wanted and not PATIENCE.allows(work, batched.cost + 5e3)
            ):
                break
            more = min(int(needed) + 1, 4 * len(found.points))
            found = found.followed_by(_draw(batched, proposal, more, rng))
        spent += len(found.points)
        if spent > NUTS_STEPS * wanted and not PATIENCE.allows(spent, batched.cost + 5e3):
            break
        seen = [*seen[-3:], found]
        proposal = proposal.adapted(*_pooled(seen), grow=step > 0)
    raise _refusal("its weights stay uneven, as the posterior is far from normal")


def _draw(batched: Batched, proposal: Proposal, count: int, rng: np.random.Generator) -> Weighted:
    points, log_q = proposal.sample(count, rng)
    heights = batched.values(points)
    if not np.isfinite(heights.max()):
        raise _refusal("the density is not finite around its mode")
    return Weighted(points, heights, heights - log_q)


def _pooled(rounds: Sequence[Weighted]) -> tuple[Array, Array]:
    """Each round counts by its worth. Its largest weights are levelled, or moments would be noise."""
    weights = []
    for each in rounds:
        levelled = max(10, 2 * each.points.shape[1])
        ceiling = np.sort(each.log_weights[np.isfinite(each.log_weights)])[-levelled:][0]
        own = np.exp(np.minimum(each.log_weights - ceiling, 0.0))
        weights.append(own / own.sum() * each.worth)
    return np.vstack([each.points for each in rounds]), np.concatenate(weights)


def _checked(
    found: Weighted, shortcut: Batched, exact: Batched, rng: np.random.Generator
) -> Weighted | None:
    """The draws of a stand-in, if it is close to the true density at typical and at far ones."""
    draws = found.points[np.unique(found.resampled(len(found.points), rng))]
    unit = Gaussian(*shortcut.peaks[0]).standardise(draws)
    # The farthest overall, and the farthest along any one axis.
    reaches = np.linalg.norm(unit, axis=1), np.abs(draws - draws.mean(0)) / draws.std(0)
    far = [np.argsort(r)[-CHECKED_EXTREMES // 2 :] for r in (reaches[0], reaches[1].max(axis=1))]
    points = np.vstack(
        [found.points[found.resampled(CHECKED_DRAWS, rng)], *(draws[each] for each in far)]
    )
    gaps = exact.values(points) - shortcut.values(points)
    if not np.isfinite(gaps).all():
        return None
    shift, sd = log_mean_exp(gaps[:CHECKED_DRAWS]), float(gaps[:CHECKED_DRAWS].std(ddof=1))
    if sd > SHORTCUT_SD or (reach := np.abs(gaps - shift).max()) > SHORTCUT_REACH:
        return None
    note = (
        f"A stand-in for the rows was within {max(reach, 1e-4):.1g} nats of them at "
        f"{len(points)} draws."
    )
    return replace(
        found,
        log_weights=found.log_weights + shift,
        note=note,
        shortcut_se=sd / np.sqrt(CHECKED_DRAWS),
    )


def _refusal(reason: str) -> Refusal:
    return Refusal(f"method='importance' cannot be used: {reason}. Use method='nuts'.")
