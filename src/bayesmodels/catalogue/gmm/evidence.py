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
from scipy.special import comb, gammaln

from bayesmodels.catalogue.gmm import coordinates
from bayesmodels.catalogue.gmm.alignment import find_template
from bayesmodels.catalogue.gmm.proposal import MOST_COMPONENTS, Proposal
from bayesmodels.catalogue.gmm.sampler import Sampler, Walker, as_mixtures
from bayesmodels.catalogue.gmm.values import Mixtures, log_prior
from bayesmodels.core.arrays import Array, Draws, merge_chains
from bayesmodels.engines.base import Budget
from bayesmodels.engines.chains import advance_all
from bayesmodels.engines.diagnostics import effective_size
from bayesmodels.problem import Evidence
from bayesmodels.scores.bridge import Bridged, bridge_ratios, warp_bridge
from bayesmodels.scores.estimators import MOST_SE, stopping_note

DRAWS = 1000
LEAST_DRAWS = 200
LEAST_VISITS = 25
"""The effective number of visits to empty components that their estimator needs."""
MOST_GAUSSIAN_SIZE = 600


def estimate(
    sampler: Sampler,
    chains: Draws | None,
    target_se: float,
    budget: Budget,
    rng: np.random.Generator,
    show: bool = False,
) -> Evidence:
    """`chains` holds `Mixtures` fields as (chain, draw, ...). It runs them on as needed."""
    if chains is None or len(chains["kappa"]) < 2 or chains["kappa"].shape[1] < LEAST_DRAWS:
        walkers = sampler.walkers(4, rng)
        chains = advance_all(walkers, DRAWS // 2, 1, sampler.sweep_cost, "Evidence", show)
    else:
        ends = as_mixtures({name: values[:, -1] for name, values in chains.items()})
        walkers = [
            Walker(sampler, ends.take([i]), own) for i, own in enumerate(rng.spawn(len(ends.kappa)))
        ]
        chains = {**chains, "tally": np.eye(sampler.k + 1)[chains["occupied"].astype(int)]}

    @cache
    def smaller(k: int) -> Evidence:
        return estimate(
            replace(sampler, k=k), None, 0.7 * target_se, Budget(budget.seconds / 4), rng
        )

    effort, thin, spent = 1, 1, 0.0
    while True:
        tried = []
        for how, found in _attempts(sampler, chains, smaller, effort, target_se, rng):
            tried.append((how, found))
            if found.se <= target_se and not found.doubts:
                break
        how, found = min(tried, key=lambda pair: (bool(pair[1].doubts), pair[1].se))
        thin, effort = 4 * thin, min(2 * effort, 8)
        draws = DRAWS * effort // 2
        spent += len(walkers) * draws * (thin + 2)
        if (found.se <= target_se and not found.doubts) or not budget.allows(
            spent, sampler.sweep_cost
        ):
            break
        chains = advance_all(walkers, draws, thin, sampler.sweep_cost, "Evidence", show)
    doubts = [*found.doubts, *_disagreement(found, [other for _, other in tried])]
    note = " ".join([how, stopping_note(found.se, target_se), *doubts])
    return Evidence(
        found.log, found.se, "bridge", not doubts and found.se <= max(2 * MOST_SE, target_se), note
    )


def _attempts(
    sampler: Sampler,
    chains: Draws,
    smaller: Callable[[int], Evidence],
    effort: int,
    target_se: float,
    rng: np.random.Generator,
) -> Iterator[tuple[str, Bridged]]:
    if sampler.k <= MOST_COMPONENTS:
        yield (
            "Bridge sampling from complete-data posteriors, over all labellings.",
            _by_labels(sampler, chains, effort, rng),
        )
    if empties := _by_empty_components(sampler, chains["tally"], target_se):
        yield _anchored(*empties, smaller)
    elif sampler.k * (sampler.d + 1) * (sampler.d + 2) / 2 <= MOST_GAUSSIAN_SIZE:
        yield (
            "Bridge sampling from a Gaussian, on aligned draws.",
            _by_gaussian(sampler, chains, rng),
        )
    elif sampler.k > MOST_COMPONENTS:
        yield "No estimator suits so large a mixture.", Bridged(np.nan, np.inf, ("Use loo().",))


def _log_posterior(sampler: Sampler, mixtures: Mixtures) -> Array:
    with np.errstate(all="ignore"):
        values = sampler.log_likelihood(mixtures) + log_prior(mixtures, sampler.prior)
    return np.where(np.isnan(values), -np.inf, values)


def _by_labels(sampler: Sampler, chains: Draws, effort: int, rng: np.random.Generator) -> Bridged:
    count, length = chains["kappa"].shape
    k, posteriors = sampler.k, 64 * min(effort, 2)
    cost = sampler.data.pass_cost(k) + posteriors * (
        0.2 * (k * (sampler.d + 2)) ** 2 + 0.1 * k * 2**k
    )
    scored = int(np.clip(2e8 * effort / cost, 400, 1500 * effort)) // count

    def spread(start: int, stop: int, size: int) -> Mixtures:
        which = np.unique(np.linspace(start, stop - 1, size).astype(int))
        return as_mixtures(
            merge_chains({name: values[:, which] for name, values in chains.items()})
        )

    proposal = Proposal.around(sampler, spread(0, length // 4, max(1, posteriors // count)), rng)
    own = spread(length // 4 + 5, length, max(scored, 20))
    at_own, at_fresh = (
        _log_posterior(sampler, mixtures) - proposal.log_density(mixtures)
        for mixtures in (own, proposal.sample(len(own.kappa), rng))
    )
    return bridge_ratios(at_own.reshape(count, -1), at_fresh)


def _by_gaussian(sampler: Sampler, chains: Draws, rng: np.random.Generator) -> Bridged:
    """k! times the integral over the mixtures that are already in the template's order."""
    count, k = len(chains["kappa"]), sampler.k
    mixtures = as_mixtures(merge_chains(chains))
    template = find_template(mixtures)
    points = coordinates.pack(mixtures.relabelled(template.match(mixtures)[0]))

    def log_density(points: Array) -> Array:
        with np.errstate(all="ignore"):
            found = coordinates.unpack(np.clip(points, -1e12, 1e12), k, sampler.d)
            usable = np.abs(found.log_dets).max(axis=1) < 100 * sampler.d
            values, found = np.full(len(points), -np.inf), found.take(usable)
            in_order = np.all(template.match(found)[0] == np.arange(k), axis=1)
        values[usable] = np.where(
            in_order, _log_posterior(sampler, found) + coordinates.log_jacobian(found), -np.inf
        )
        return values

    found = warp_bridge(log_density, points.reshape(count, -1, points.shape[1]), rng)
    return replace(found, log=found.log + gammaln(k + 1))


def _by_empty_components(
    sampler: Sampler, tally: Array, target_se: float
) -> tuple[int, Bridged] | None:
    """A smaller number of components h, and log Z(k) - log Z(h), if the chains often empty some.

    Given that k - h named components are empty, the model is the smaller one. So the ratio is the
    prior chance of that over its posterior chance.
    """
    k, alpha, rows = sampler.k, sampler.prior.alpha, sampler.data.rows
    options = []
    for h in range(1, k):
        chances = tally @ (comb(k - np.arange(k + 1), k - h) / comb(k, k - h)) / tally.sum(axis=2)
        if not chances.any(axis=1).all():
            continue
        error = (
            max(
                chances.std() / np.sqrt(min(effective_size(chances), chances.size)),
                chances.mean(axis=1).std(ddof=1) / np.sqrt(len(chances)),
            )
            / chances.mean()
        )
        log_chance = (
            gammaln(k * alpha)
            - gammaln(h * alpha)
            + gammaln(h * alpha + rows)
            - gammaln(k * alpha + rows)
        )
        doubts = ("The chains seldom empty a component.",) * bool(error**2 > 1 / LEAST_VISITS)
        options.append(
            (h, Bridged(float(log_chance - np.log(chances.mean())), float(error), doubts))
        )
    least = min((ratio.se for _, ratio in options), default=np.inf)
    # The smallest mixture that is nearly as well linked is the easiest to score.
    return next(
        (
            pair
            for pair in options
            if pair[1].se <= max(1.3 * least, 0.7 * target_se) and least < 0.5
        ),
        None,
    )


def _anchored(h: int, ratio: Bridged, smaller: Callable[[int], Evidence]) -> tuple[str, Bridged]:
    anchor = smaller(h)
    doubts = ratio.doubts + (() if anchor.reliable else (f"The evidence for k={h} is in doubt.",))
    how = f"Bridge sampling for k={h}, and the chance that the other components are empty."
    return how, Bridged(anchor.log + ratio.log, float(np.hypot(anchor.se, ratio.se)), doubts)


def _disagreement(found: Bridged, others: list[Bridged]) -> list[str]:
    return [
        f"Another estimator gives {other.log:.2f} ± {other.se:.2f}, so the chains may not have mixed."
        for other in others
        if not other.doubts and abs(other.log - found.log) > 0.1 + 5 * np.hypot(other.se, found.se)
    ][:1]
