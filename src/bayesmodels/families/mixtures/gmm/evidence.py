"""The evidence of a mixture, from its Gibbs chains, in standard units.

Two kinds of estimator suit two situations, and the first to meet the target is used:

- clusters that the data determine: a bridge (`bridges.py`);
- more components than the data need: the chance that some are empty links the evidence to that of
  a smaller mixture (Nobile 2004).
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betaln, comb

from bayesmodels.core.arrays import Array, Draws, merge_chains, stream
from bayesmodels.engines.base import Budget
from bayesmodels.engines.chains import advance_all
from bayesmodels.engines.diagnostics import effective_size
from bayesmodels.families.mixtures.gmm.bridges import by_labels, by_parameters
from bayesmodels.families.mixtures.gmm.modes import Mode, unvisited_shares
from bayesmodels.families.mixtures.gmm.prior import DF
from bayesmodels.families.mixtures.gmm.sampler import MixtureChain, MixtureSampler
from bayesmodels.families.mixtures.gmm.search import ModeSearch
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.problem import Evidence, Sweeps
from bayesmodels.scores.bridge import MOST_SE, Bridged, bridge_to_target
from bayesmodels.scores.longer_runs import RunLength, bridges_on_longer_runs

DRAWS = 1000
"""The scale of the chains' lengths: fresh ones start at half of it, and runs grow to twice it."""
LEAST_DRAWS = 200
"""Shorter chains cannot both shape a proposal and be scored, so fresh ones are run instead."""
SCORING_COST = 4e4
"""Roughly the nanoseconds that a bridge spends in Python for each draw."""
LEAST_VISITS = 6
"""The effective number of visits to empty components that their estimator needs."""
ANCHOR_SHARE = 0.7
"""A linked evidence has two independent errors, so each may be about 1 / sqrt(2) of the target."""
AGREED_ERRORS = 5
"""Two sound estimates are hardly ever so many standard errors apart, even if those are rough."""
AGREED_NATS = 0.1
"""A further allowance, since so small a difference would change no conclusion."""
SHARE_ERROR = 0.5
"""The error in nats of the difference between two modes' bounds. Most of each one's gap is common."""
ROWS_TO_A_PARAMETER = 8
"""With more than this, the labels are harder to match than the parameters."""


@dataclass(frozen=True, eq=False)
class EvidenceByK:
    """The evidence for any k, found once by its own chains, and the same in whatever order they are asked."""

    search: ModeSearch
    target_se: float
    budget: Budget
    seed: int
    known: dict[int, Evidence] = field(default_factory=dict)

    def __call__(self, k: int) -> Evidence:
        if k not in self.known:
            rng = stream(self.seed, k)
            self.known[k] = estimate(self.search, k, None, self.target_se, self.budget, rng, self)
        return self.known[k]


def estimate(
    search: ModeSearch,
    k: int,
    draws: Draws | None,
    target_se: float,
    budget: Budget,
    rng: np.random.Generator,
    smaller: Callable[[int], Evidence] | None = None,
    floor: float = -np.inf,
) -> Evidence:
    """Estimate the evidence to `target_se`, running the chains on for as long as the budget allows.

    `draws` holds the fields of `Mixtures` as (chain, draw, ...), or is None. `smaller` gives the
    evidence for a smaller k, if the caller has a use for that too. An evidence that is surely below
    `floor` is sharp enough.
    """
    sampler, modes = replace(search.sampler, k=k), search.modes(k)
    count, length = (0, 0) if draws is None else draws["occupied"].shape
    if draws is None or count < 2 or length < LEAST_DRAWS:
        chains = sampler.chains(modes[0].mixture, 4, rng)
        draws = advance_all(chains, DRAWS // 2, 1, sampler.step_cost, "Evidence", False)
    else:
        ends = Mixtures.of({name: values[:, -1] for name, values in draws.items()})
        chains = [
            MixtureChain(sampler, ends.take([i]), chain_rng)
            for i, chain_rng in enumerate(rng.spawn(count))
        ]
        draws = {**draws, "tally": np.eye(sampler.k + 1)[draws["occupied"].astype(int)]}

    # The smaller mixture answers for half of the variance, and so gets half as much to spend.
    smaller = smaller or EvidenceByK(
        search, ANCHOR_SHARE * target_se, Budget(budget.seconds / 2), int(rng.integers(2**62))
    )

    efforts = (min(2**doublings, 8) for doublings in itertools.count())

    def bridge(draws: Draws) -> Bridged:
        attempts = _attempts(sampler, draws, smaller, next(efforts), target_se, rng)
        return _with_unvisited(_best(attempts, target_se), modes, draws)

    rounds = bridges_on_longer_runs(
        bridge,
        draws,
        Sweeps(lambda count, rng: chains, sampler.step_cost),
        budget,
        rng,
        runs=(RunLength(DRAWS * min(2**n, 4) // 2, thin=2**n) for n in itertools.count(1)),
        scoring_cost=SCORING_COST + sampler.step_cost,
        chain_count=len(chains),
    )
    return bridge_to_target(rounds, target_se, max(2 * MOST_SE, 2 * min(target_se, 0.3)), floor)


def _with_unvisited(estimate: Bridged, modes: list[Mode], chains: Draws) -> Bridged:
    """Add the modes that the chains never reached, by their variational shares of the evidence."""
    share = unvisited_shares(modes, Mixtures.of(merge_chains(chains))).sum()
    if not share:
        return estimate
    how = f"{estimate.how} Partitions that the chains did not reach add {share:.0%} of it, by their bounds."
    gain = -float(np.log1p(-share))
    se = float(np.hypot(estimate.se, SHARE_ERROR * share))
    return replace(estimate, log=estimate.log + gain, se=se, how=how, futile=se > 2 * estimate.se)


def _best(attempts: Iterator[Bridged], target_se: float) -> Bridged:
    """Return the first estimate to meet the target or else the sharpest, with a
    doubt if another disagrees."""
    tried = []
    for attempt in attempts:
        tried.append(attempt)
        if attempt.meets(target_se):
            break
    best = min(tried, key=lambda attempt: (bool(attempt.doubts), attempt.se))
    disagreements = [
        f"Another estimator gives {other.log:.2f} ± {other.se:.2f}, so the chains may not have mixed."
        for other in tried
        if not other.doubts
        and abs(other.log - best.log) > AGREED_NATS + AGREED_ERRORS * np.hypot(other.se, best.se)
    ]
    return replace(best, doubts=(*best.doubts, *disagreements[:1]))


def _attempts(
    sampler: MixtureSampler,
    chains: Draws,
    smaller: Callable[[int], Evidence],
    effort: int,
    target_se: float,
    rng: np.random.Generator,
) -> Iterator[Bridged]:
    """Yield estimates, the most promising first. Each is computed only if it is asked for.

    `effort` multiplies the draws that a bridge scores.
    """
    rows, coordinates = sampler.rows, sampler.coordinates
    # Enough draws for the target, unless their likelihoods would take over 0.3 seconds.
    size = int(effort * max(min(3e8 / rows.pass_cost(sampler.k), 5 / target_se**2), 300))
    conjugate = not (rows.has_gaps or sampler.prior.learned[DF])
    use_labels = conjugate and rows.size < ROWS_TO_A_PARAMETER * coordinates.size
    size = size if use_labels else max(size, 2 * effort * min(coordinates.size, DRAWS))
    link = _by_empty_components(sampler, chains["tally"], target_se)
    # A component that is ever empty wanders among modes, of which a bridge may see only some.
    if link and not link[1].doubts and link[1].se < 1.5 * target_se:
        yield (linked := _anchored(*link, smaller))
        if not linked.doubts:
            return
        link = None
    yield (by_labels if use_labels else by_parameters)(sampler, chains, size, rng)
    if link:
        yield _anchored(*link, smaller)
    if use_labels and coordinates.size < size / 10:
        yield by_parameters(sampler, chains, size, rng)


def _by_empty_components(
    sampler: MixtureSampler, tally: Array, target_se: float
) -> tuple[int, Bridged] | None:
    """Return a smaller number of components h, and log Z(k) - log Z(h), if the chains often empty some.

    Given that k - h named components are empty, the model is the smaller one. So the ratio of the
    evidences Z is the prior chance of that over its posterior chance. `tally`, (chains, draws, k +
    1), counts the sweeps with each number of components occupied.
    """
    k, alpha, rows = sampler.k, sampler.concentration, sampler.rows.size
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
    allowed = max(1.3 * least, ANCHOR_SHARE * target_se)
    return next((pair for pair in options if pair[1].se <= allowed and least < 0.5), None)


def _anchored(h: int, ratio: Bridged, smaller: Callable[[int], Evidence]) -> Bridged:
    """Add the log `ratio` to the evidence of the mixture with h components."""
    anchor = smaller(h)
    doubts = ratio.doubts + (() if anchor.reliable else (f"The evidence for k={h} is in doubt.",))
    how = f"Bridge sampling for k={h}, and the chance that the other components are empty."
    return Bridged(anchor.log + ratio.log, float(np.hypot(anchor.se, ratio.se)), doubts, how)
