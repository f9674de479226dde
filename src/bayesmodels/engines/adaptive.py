"""Adaptive importance sampling: the engine for few unknowns. It needs no PyMC, and compiles nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp, split_chains
from bayesmodels.core.records import record
from bayesmodels.engines.annealing import POPULATIONS, WALKERS, Annealed, anneal
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.importance import psis
from bayesmodels.engines.proposal import Proposal
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Batched, Evidence

MOST_UNKNOWNS = 300
"""Beyond this, even a slightly skewed posterior leaves all the weight on a few draws."""
PILOT_DRAWS = 1000
"""In each round of adapting, or 30 for each unknown if that is more. They place a covariance."""
ROUNDS = 12
"""Most posteriors need under four. By this many, what it asks has fallen to `LEAST_SHARE`."""
GOOD_SHARE = 0.6
"""With this share of the draws effective, adapting further would cost more than it saves."""
LEAST_SHARE = 0.04
"""Below this share, NUTS gives an effective draw for fewer evaluations."""
PATIENCE_FALL = 0.78
"""After each round that gains nothing, the share that it asks for falls by this factor."""
WANTED_SHARE = 0.8
"""Effective draws for each one that is returned."""
CHEAP = Budget(0.03)
"""Work that no user would notice."""
PATIENCE = Budget(2.0)
"""Less than NUTS would take to compile."""
NUTS_STEPS = 15
"""It gives up once it has spent its `PATIENCE`, and so many points for each effective draw."""
ANNEALED_STEPS, BRIEF_PATIENCE = 4, Budget(0.4)
"""The same two where it can go on to annealing, which is cheaper than NUTS and compiles nothing."""
OVERHEAD = 5e3
"""Roughly the nanoseconds that drawing and weighing a point add to its density."""
MOST_K, FINITE_VARIANCE_K = 0.7, 0.5
"""The usual limit on the weights' Pareto k (Vehtari et al. 2024), and that for a finite variance."""
DENSEST_WEIGHT = 1.5
"""Against the weight of a typical posterior draw. In sound fits it is about 0.8."""
MOST_WEIGHT = 1 / 200
"""A draw that weighs more would by itself move a 95% interval's end by a fifth of its tail."""
HARMLESS_WEIGHT = 1 / 1000
"""If none weighs more, a tail that is fitted to the weights means nothing."""
CHECKED_DRAWS, CHECKED_EXTREMES = 40, 8
"""The typical and the farthest draws at which a surrogate is checked against the costly density."""
SURROGATE_SD, SURROGATE_REACH = 0.02, 0.15
"""The error in nats that a surrogate may have: typically, and at the farthest draws."""
ROUGH_DRAWS, ROUGH_ROUNDS, ROUGH_ESS = 512, 4, 50
"""A rough run stops at an error of about 0.15 nats in the evidence, which is enough to rank by."""
ANNEALING_STEPS = 16
"""Of each chain at each stage. They give an evidence to about 0.1 nats with 20 unknowns."""
ANNEALING_BUDGET = Budget(30.0)
"""For running annealed chains on until they have mixed."""


@record("Importance", eq=True)
class Importance:
    """Importance resampling from a mixture of Student's t's, which is adapted to the posterior.

    Its weights also give the evidence. If they stay uneven or heavy-tailed, it anneals where the
    model allows that. Otherwise it refuses, and "auto" goes on to NUTS.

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
        try:
            weighted = weighted_draws(target, wanted, rng)
        except Refusal:
            if annealed := target.batched.may_anneal and anneal(
                target.batched, ANNEALING_STEPS, rng
            ):
                return _annealed_posterior(annealed, target, sampling, rng)
            raise
        chosen = weighted.resampled(sampling.total, rng)
        posterior = _posterior_at(
            weighted.points[chosen], weighted.log_densities[chosen], target, sampling, rng
        )
        diagnostics = replace(posterior.diagnostics, pareto_k=weighted.pareto_k)
        return replace(
            posterior,
            diagnostics=diagnostics.adding(note=weighted.note),
            evidence=weighted.evidence,
        )


def _posterior_at(
    points: Array,
    log_densities: Array,
    target: Target,
    sampling: Sampling,
    rng: np.random.Generator,
    independent: bool = True,
) -> Posterior:
    """Return the posterior whose draws are these (draws, size) points, with their diagnostics."""
    draws = target.finish(target.batched.sample(points, rng), rng)
    chains, shape = split_chains(draws, sampling.chains), (sampling.chains, sampling.draws)
    latent = target.problem.description.latent  # each is drawn anew, given the rest
    checked = {name: values for name, values in chains.items() if name not in latent}
    return Posterior(
        Importance.name,
        "sample",
        chains,
        check_chains(checked, independent=independent),
        points.reshape(*shape, -1),
        stats={"lp": log_densities.reshape(shape)},
    )


def _annealed_posterior(
    annealed: Annealed, target: Target, sampling: Sampling, rng: np.random.Generator
) -> Posterior:
    """Run the annealed chains on, ever more thinned, until they pass the checks or the budget ends."""
    evidence, walkers = annealed.evidence, POPULATIONS * WALKERS
    steps, thin = -(-sampling.total // walkers), 3
    while True:
        annealed = annealed.run_on(steps, thin, rng)
        particles = annealed.particles
        kept = np.linspace(0, walkers * steps - 1, sampling.total).astype(int)
        points, log_densities = (
            particles.points.reshape(walkers * steps, -1),
            particles.log_posterior,
        )
        posterior = _posterior_at(
            points[kept], log_densities.ravel()[kept], target, sampling, rng, independent=False
        )
        thin *= 2
        affordable = ANNEALING_BUDGET.allows(
            2 * walkers * steps * thin, target.batched.cost + OVERHEAD
        )
        if posterior.diagnostics.ok or not affordable or sampling.fixed_draws:
            note = "The posterior is far from normal, so the draws were annealed."
            return replace(
                posterior, diagnostics=posterior.diagnostics.adding(note=note), evidence=evidence
            )


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws from one proposal, with their log weights."""

    points: Array
    log_densities: Array
    """The log density at each."""
    log_weights: Array
    note: str = ""
    surrogate_se: float = 0.0

    @cached_property
    def shares(self) -> Array:
        return np.exp(self.log_weights - log_sum_exp(self.log_weights))

    @property
    def ess(self) -> float:
        """The effective number of draws."""
        return float(1 / (self.shares @ self.shares))

    @property
    def efficiency(self) -> float:
        return self.ess / len(self.points)

    @cached_property
    def pareto_k(self) -> float | None:
        """The shape of the weights' tail, unless they have none to speak of."""
        return None if self.shares.max() <= HARMLESS_WEIGHT else psis(self.log_weights)[1]

    @property
    def sound(self) -> bool:
        # In a funnel, the draws that weigh most are the densest: the edge of an unexplored neck.
        densest = np.median(self.shares[np.argsort(self.log_densities)[-10:]]) * self.ess
        most_k = MOST_K if densest < DENSEST_WEIGHT else FINITE_VARIANCE_K
        return self.shares.max() <= MOST_WEIGHT and (self.pareto_k or 0.0) <= most_k

    @property
    def evidence(self) -> Evidence:
        count = len(self.points)
        se = np.sqrt(max(1 / self.ess - 1 / count, 0.0) + self.surrogate_se**2)
        note = f"Importance sampling on {count:,} draws, worth {self.ess:,.0f}. {self.note}"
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
            np.append(self.log_densities, other.log_densities),
            np.append(self.log_weights, other.log_weights),
        )


def weighted_draws(target: Target, wanted: float, rng: np.random.Generator) -> Weighted:
    """Sound weights that are worth `wanted` draws, or a `Refusal`."""
    batched = target.batched
    if (size := len(batched.peaks[0][0]) if batched.peaks else 0) > MOST_UNKNOWNS or not size:
        raise _refusal(f"the model has {size:,} unknowns" if size else "no mode was found")
    for shortcut in batched.shortcuts(rng) if batched.shortcuts else ():
        with suppress(Refusal):  # which may be the stand-in's own fault
            if weighted := _checked(_adapt(shortcut, wanted, rng), shortcut, batched, rng):
                return weighted
    return _adapt(batched, wanted, rng)


def rough_draws(batched: Batched, rng: np.random.Generator) -> Weighted:
    """Draw a few rounds, for an evidence to rank a candidate by. The weights may be far from even."""
    proposal = _first_proposal(batched)
    for _ in range(ROUGH_ROUNDS):
        if (weighted := _draw(batched, proposal, ROUGH_DRAWS, rng)).ess >= ROUGH_ESS:
            break
        proposal = proposal.adapted(*_pooled([weighted]), grow=False)
    return weighted


def _first_proposal(batched: Batched) -> Proposal:
    peaks = [Gaussian(mean, root) for mean, root in batched.peaks]
    return Proposal.at(peaks, batched.values(np.array([peak.mean for peak in peaks])))


def _adapt(batched: Batched, wanted: float, rng: np.random.Generator) -> Weighted:
    """Refit the proposal round by round, until its weights are even enough to go on drawing from it."""
    proposal, seen, best, spent = _first_proposal(batched), list[Weighted](), 0.0, 0
    pilot = max(PILOT_DRAWS, 30 * proposal.body.size)
    for step in range(ROUNDS):
        weighted = _draw(batched, proposal, pilot, rng)
        gaining, best = weighted.efficiency > 1.15 * best, max(best, weighted.efficiency)
        if step >= 4 and best < LEAST_SHARE / 2:
            break
        # The longer it has adapted, the less it asks. Further draws may show a flaw, and end a round.
        enough = max(GOOD_SHARE * PATIENCE_FALL ** max(step - gaining, 0), LEAST_SHARE)
        while weighted.efficiency >= enough * (1 if len(weighted.points) == pilot else 0.7):
            if weighted.ess >= wanted and weighted.sound:
                return weighted
            needed = max(1.05 * wanted / weighted.efficiency - len(weighted.points), 0)
            work = spent + len(weighted.points) + needed
            if weighted.ess >= wanted or _is_too_much(work, wanted, batched):
                break
            more = min(int(needed) + 1, 4 * len(weighted.points))
            weighted = weighted.followed_by(_draw(batched, proposal, more, rng))
        spent += len(weighted.points)
        if _is_too_much(spent, wanted, batched):
            break
        seen = [*seen[-3:], weighted]
        proposal = proposal.adapted(*_pooled(seen), grow=step > 0)
    raise _refusal("its weights stay uneven, as the posterior is far from normal")


def _is_too_much(points: float, wanted: float, batched: Batched) -> bool:
    """Whether so many points cost more than the next method would for `wanted` effective draws."""
    steps, patience = (
        (ANNEALED_STEPS, BRIEF_PATIENCE) if batched.may_anneal else (NUTS_STEPS, PATIENCE)
    )
    return points > steps * wanted and not patience.allows(points, batched.cost + OVERHEAD)


def _draw(batched: Batched, proposal: Proposal, count: int, rng: np.random.Generator) -> Weighted:
    points, log_q = proposal.sample(count, rng)
    log_densities = batched.values(points)
    if not np.isfinite(log_densities.max()):
        raise _refusal("the density is not finite around its mode")
    return Weighted(points, log_densities, log_densities - log_q)


def _pooled(rounds: Sequence[Weighted]) -> tuple[Array, Array]:
    """Weigh each round by its effective size, with its largest weights levelled to steady the moments."""
    weights = []
    for each in rounds:
        levelled = max(10, 2 * each.points.shape[1])
        ceiling = np.sort(each.log_weights[np.isfinite(each.log_weights)])[-levelled:][0]
        own = np.exp(np.minimum(each.log_weights - ceiling, 0.0))
        weights.append(own / own.sum() * each.ess)
    return np.vstack([each.points for each in rounds]), np.concatenate(weights)


def _checked(
    weighted: Weighted, shortcut: Batched, exact: Batched, rng: np.random.Generator
) -> Weighted | None:
    """The draws of a stand-in, if it is close to the true density at typical and at far ones."""
    draws = weighted.points[np.unique(weighted.resampled(len(weighted.points), rng))]
    unit = Gaussian(*shortcut.peaks[0]).standardise(draws)
    # The farthest overall, and the farthest along any one axis.
    reaches = np.linalg.norm(unit, axis=1), np.abs(draws - draws.mean(0)) / draws.std(0)
    far = [np.argsort(r)[-CHECKED_EXTREMES // 2 :] for r in (reaches[0], reaches[1].max(axis=1))]
    points = np.vstack(
        [weighted.points[weighted.resampled(CHECKED_DRAWS, rng)], *(draws[each] for each in far)]
    )
    gaps = exact.values(points) - shortcut.values(points)
    if not np.isfinite(gaps).all():
        return None
    shift, sd = log_mean_exp(gaps[:CHECKED_DRAWS]), float(gaps[:CHECKED_DRAWS].std(ddof=1))
    if sd > SURROGATE_SD or (reach := np.abs(gaps - shift).max()) > SURROGATE_REACH:
        return None
    note = (
        f"A stand-in for the rows was within {max(reach, 1e-4):.1g} nats of them at "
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
