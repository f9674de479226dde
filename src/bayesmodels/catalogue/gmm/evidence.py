"""The evidence of a mixture, from its Gibbs chains, in standard units.

Three estimators suit three situations, and the first to meet the target is used:

- clusters that the data determine: a bridge from complete-data posteriors (`proposal.py`);
- more components than the data need: the chance that some are empty links the evidence to that of
  a smaller mixture (Nobile 2004);
- many rows in overlapping clusters: a bridge from a Gaussian, on aligned draws.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import betaln, comb, gammaln

from bayesmodels.catalogue.gmm.alignment import find_template
from bayesmodels.catalogue.gmm.proposal import MOST_COMPONENTS, Proposal
from bayesmodels.catalogue.gmm.sampler import MixtureChain, Sampler
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array, Draws, merge_chains
from bayesmodels.engines.base import Budget
from bayesmodels.engines.chains import advance_all
from bayesmodels.engines.diagnostics import effective_size
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.problem import Evidence
from bayesmodels.scores.bridge import MOST_SE, Bridged, bridge_ratios, bridge_to_target, warp_bridge

DRAWS = 1000
LEAST_DRAWS = 200
LEAST_VISITS = 25
"""The effective number of visits to empty components that their estimator needs."""
MOST_GAUSSIAN_SIZE = 600


def estimate(
    sampler: Sampler,
    draws: Draws | None,
    target_se: float,
    budget: Budget,
    rng: np.random.Generator,
) -> Evidence:
    """`draws` holds `Mixtures` fields as (chain, draw, ...). It runs those chains on as needed."""
    count, length = (0, 0) if draws is None else draws["occupied"].shape
    if draws is None or count < 2 or length < LEAST_DRAWS:
        chains = sampler.chains(4, rng)
        draws = advance_all(chains, DRAWS // 2, 1, sampler.sweep_cost, "Evidence", False)
    else:
        ends = Mixtures.of({name: values[:, -1] for name, values in draws.items()})
        chains = [
            MixtureChain(sampler, ends.take([i]), own) for i, own in enumerate(rng.spawn(count))
        ]
        draws = {**draws, "tally": np.eye(sampler.k + 1)[draws["occupied"].astype(int)]}

    @cache
    def smaller(k: int) -> Evidence:
        return estimate(
            replace(sampler, k=k), None, 0.7 * target_se, Budget(budget.seconds / 4), rng
        )

    def rounds(draws: Draws) -> Iterator[Bridged]:
        effort, thin, spent = 1, 1, 0.0
        while True:
            yield _best(_attempts(sampler, draws, smaller, effort, target_se, rng), target_se)
            thin, effort = 4 * thin, min(2 * effort, 8)
            length = DRAWS * effort // 2
            spent += len(chains) * length * (thin + 2)
            if not budget.allows(spent, sampler.sweep_cost):
                return
            draws = advance_all(chains, length, thin, sampler.sweep_cost, "Evidence", False)

    return bridge_to_target(rounds(draws), target_se, 2 * MOST_SE)


def _best(attempts: Iterator[Bridged], target_se: float) -> Bridged:
    """The first to meet the target, or else the closest, with a doubt if another disagrees."""
    tried = []
    for found in attempts:
        tried.append(found)
        if found.meets(target_se):
            break
    best = min(tried, key=lambda found: (bool(found.doubts), found.se))
    disagreements = [
        f"Another estimator gives {other.log:.2f} ± {other.se:.2f}, so the chains may not have mixed."
        for other in tried
        if not other.doubts and abs(other.log - best.log) > 0.1 + 5 * np.hypot(other.se, best.se)
    ]
    return replace(best, doubts=(*best.doubts, *disagreements[:1]))


def _attempts(
    sampler: Sampler,
    chains: Draws,
    smaller: Callable[[int], Evidence],
    effort: int,
    target_se: float,
    rng: np.random.Generator,
) -> Iterator[Bridged]:
    if sampler.k <= MOST_COMPONENTS:
        yield _by_labels(sampler, chains, effort, rng)
    if empties := _by_empty_components(sampler, chains["tally"], target_se):
        yield _anchored(*empties, smaller)
    elif sampler.k + sampler.component.n_parameters(sampler.k) <= MOST_GAUSSIAN_SIZE:
        yield _by_gaussian(sampler, chains, rng)
    elif sampler.k > MOST_COMPONENTS:
        yield Bridged(np.nan, np.inf, ("Use loo().",), "No estimator suits so large a mixture.")


def _by_labels(sampler: Sampler, chains: Draws, effort: int, rng: np.random.Generator) -> Bridged:
    count, length = chains["occupied"].shape
    k, posteriors = sampler.k, 64 * min(effort, 2)
    each = 0.2 * (k * (sampler.d + 2)) ** 2 + 0.1 * k * 2**k
    cost = sampler.data.pass_cost(k) + posteriors * each
    scored = int(np.clip(2e8 * effort / cost, 400, 1500 * effort)) // count

    def spread(start: int, stop: int, size: int) -> Mixtures:
        which = np.unique(np.linspace(start, stop - 1, size).astype(int))
        return Mixtures.of(
            merge_chains({name: values[:, which] for name, values in chains.items()})
        )

    proposal = Proposal.around(sampler, spread(0, length // 4, max(1, posteriors // count)), rng)
    own = spread(length // 4 + 5, length, max(scored, 20))
    at_own, at_fresh = (
        sampler.log_density(mixtures) - proposal.log_density(mixtures)
        for mixtures in (own, proposal.sample(own.size, rng))
    )
    how = "Bridge sampling from complete-data posteriors, over all labellings."
    return replace(bridge_ratios(at_own.reshape(count, -1), at_fresh), how=how)


def _by_gaussian(sampler: Sampler, chains: Draws, rng: np.random.Generator) -> Bridged:
    """k! times the integral over the mixtures that are already in the template's order."""
    count, k = len(chains["occupied"]), sampler.k
    mixtures = Mixtures.of(merge_chains(chains))
    template = find_template(mixtures)
    points = sampler.unconstrain(mixtures.relabelled(template.match(mixtures)[0]))

    def log_density(points: Array) -> Array:
        with np.errstate(all="ignore"):
            found, log_jacobian = sampler.constrain(np.clip(points, -1e12, 1e12))
            usable = np.abs(log_diagonal(found.roots)).max(axis=1) < 100 * sampler.d
            values, found = np.full(len(points), -np.inf), found.take(usable)
            in_order = np.all(template.match(found)[0] == np.arange(k), axis=1)
        values[usable] = np.where(
            in_order, sampler.log_density(found) + log_jacobian[usable], -np.inf
        )
        return values

    found = warp_bridge(log_density, points.reshape(count, -1, points.shape[1]), rng)
    how = "Bridge sampling from a Gaussian, on aligned draws."
    return replace(found, log=found.log + gammaln(k + 1), how=how)


def _by_empty_components(
    sampler: Sampler, tally: Array, target_se: float
) -> tuple[int, Bridged] | None:
    """A smaller number of components h, and log Z(k) - log Z(h), if the chains often empty some.

    Given that k - h named components are empty, the model is the smaller one. So the ratio is the
    prior chance of that over its posterior chance.
    """
    k, alpha, rows = sampler.k, sampler.concentration, sampler.data.rows
    options = []
    for h in range(1, k):
        chances = tally @ (comb(k - np.arange(k + 1), k - h) / comb(k, k - h)) / tally.sum(axis=2)
        if not chances.any(axis=1).all():
            continue
        within = chances.std() / np.sqrt(min(effective_size(chances), chances.size))
        between = chances.mean(axis=1).std(ddof=1) / np.sqrt(len(chances))
        error = float(max(within, between) / chances.mean())
        log_chance = betaln(k * alpha, h * alpha + rows) - betaln(h * alpha, k * alpha + rows)
        doubts = ("The chains seldom empty a component.",) * (error**2 > 1 / LEAST_VISITS)
        options.append((h, Bridged(float(log_chance - np.log(chances.mean())), error, doubts)))
    least = min((ratio.se for _, ratio in options), default=np.inf)
    # The smallest mixture that is nearly as well linked is the easiest to score.
    allowed = max(1.3 * least, 0.7 * target_se)
    return next((pair for pair in options if pair[1].se <= allowed and least < 0.5), None)


def _anchored(h: int, ratio: Bridged, smaller: Callable[[int], Evidence]) -> Bridged:
    anchor = smaller(h)
    doubts = ratio.doubts + (() if anchor.reliable else (f"The evidence for k={h} is in doubt.",))
    how = f"Bridge sampling for k={h}, and the chance that the other components are empty."
    return Bridged(anchor.log + ratio.log, float(np.hypot(anchor.se, ratio.se)), doubts, how)
