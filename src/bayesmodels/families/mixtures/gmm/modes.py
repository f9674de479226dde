"""A mode of a mixture's posterior, which is one good partition of the rows, and how to reach one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.families.mixtures.gmm import variational
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.sweeps import summarise
from bayesmodels.families.mixtures.gmm.values import Mixtures

TOLERANCE = 0.02
"""A climb ends when a step gains fewer nats than this."""
DF_FACTORS = np.array([0.4, 0.75, 1.0, 1.3, 2.5])
"""The multiples of df's excess over its floor that each climb of a Student-t mixture tries."""
ROUGH_SHAPE = 10.0
"""Nu and df have no Gamma posterior, and count as known to about a third, as one of this shape is."""
RIVAL_NATS = 8.0
"""A mode that trails the best by more has under a thousandth of its probability, and is forgotten."""
VISITING_DRAWS = 100
"""How many draws are looked at to see which modes a run has visited."""
EXPECTED_VISITS = 5
"""A run that mixes misses a mode that expects so many visits less than one time in a hundred."""
SAME_SHARE = 0.9
"""Two clusters are the same if they have this share of their rows in common."""


@dataclass(frozen=True, eq=False)
class Mode:
    """A variational fit to the rows of a `sampler`, which may have another k."""

    sampler: MixtureSampler
    mixture: Mixtures
    summary: ComponentSummary
    conditional_bound: float
    """The lower bound on log p(rows | shared)."""

    @classmethod
    def climbed(
        cls, sampler: MixtureSampler, start: Mixtures, steps: int, learns_shared: bool = True
    ) -> "Mode":
        """Take at most so many variational steps from this start."""
        state, model = start.take(slice(None)), (sampler.prior, sampler.concentration, sampler.rows)
        if learns_shared and sampler.prior.learned[DF]:
            if np.isinf(state.shared[0, DF]):  # the start is a normal mixture
                state.shared[0, DF] = sampler.prior.first_guess(1.0)[DF]
            variational.climb(*model, state, steps // 2, TOLERANCE, True)
            state.shared[0, DF], steps = _better_df(sampler, state), steps - steps // 2
        bound, summary = variational.climb(*model, state, steps, TOLERANCE, learns_shared)
        return cls(sampler, state, summary, bound if np.isfinite(bound) else -np.inf)

    @cached_property
    def bound(self) -> float:
        """Roughly a lower bound on the log of this mode's part of the evidence, in standard units.

        It integrates over `shared` by Laplace's method. In logs, each element has a variance of
        about one over the shape of its Gamma conditional.
        """
        prior, shared = self.sampler.prior, self.mixture.shared[0]
        d, occupied = self.sampler.d, self.mixture.occupied[0]
        shapes = prior.shapes.copy()
        shapes[KAPPA] += occupied * d / 2
        shapes[SCALE:] += (1 if prior.tied else occupied) * (shared[NU] - d + prior.block) / 2
        shapes[[NU, DF]] = ROUGH_SHAPE
        log_volume = np.log(2 * np.pi / shapes[prior.learned]).sum() / 2
        log_prior = self.sampler.coordinates.log_prior_of_shared(shared)
        return float(self.conditional_bound + log_prior + log_volume + self._refund_for_gaps)

    @cached_property
    def memberships(self) -> Array:
        """Each row's probability of each component: (k, rows)."""
        return self.sampler.memberships(self.mixture)

    @cached_property
    def labels(self) -> Array:
        """Each row's likeliest component: (rows,)."""
        return self.memberships.argmax(axis=0)

    @property
    def typical(self) -> Mixtures:
        """The mixture with its weights and probabilities at their posterior means, and so normalised."""
        prior, counts = self.sampler.prior, self.summary.counts + self.sampler.concentration
        log_probabilities = prior.log_shares(self.summary.level_counts + prior.pseudocount)
        log_weights = np.log(counts / counts.sum())
        return self.mixture._replace(
            log_weights=log_weights[None], log_probabilities=log_probabilities[None]
        )

    def is_like(self, other: "Mode") -> bool:
        """Whether the two divide the rows into much the same clusters."""
        return bool(agreement(self.memberships, other.memberships).min() >= SAME_SHARE)

    @property
    def _refund_for_gaps(self) -> float:
        """What the bound overcharges, as it prices the parameters as if every gap had been seen.

        A parameter that n rows inform costs about log(n) / 2. Each column has its mean, its variance,
        and its covariances with the columns that are present more often.
        """
        rows, prior = self.sampler.rows, self.sampler.prior
        if not rows.has_gaps:
            return 0.0
        present = np.sort(self.memberships @ ~rows.is_absent.T, axis=1)[:, ::-1]
        counts, freedom = self.summary.counts[:, None], self.mixture.shared[0, NU] - self.sampler.d
        refund = np.log((counts + 1) / (present + 1)).sum()
        if not (prior.tied or prior.spherical):
            in_covariance = 1 + np.arange(self.sampler.d) % prior.block
            refund += np.sum(
                in_covariance * np.log((counts + freedom + 1) / (present + freedom + 1))
            )
        return float(refund / 2)


def _better_df(sampler: MixtureSampler, mixture: Mixtures) -> float:
    """Return the most probable of the mixture's df and two others on each side of it."""
    floor, trials = sampler.prior.floors[DF], mixture.take([0] * len(DF_FACTORS))
    trials.shared[:, DF] = floor + (trials.shared[:, DF] - floor) * DF_FACTORS
    log_densities = sampler.log_likelihood(trials) + sampler.coordinates.log_prior_of_shared(
        trials.shared
    )
    return float(trials.shared[np.argmax(log_densities), DF])


def distinct(modes: list[Mode], reach: float = RIVAL_NATS) -> list[Mode]:
    """Sort the modes, and drop those that are like a better one or trail the best by over `reach` nats."""
    best, *others = sorted(modes, key=lambda mode: -mode.bound)
    kept = [best]
    for mode in others:
        if mode.bound > best.bound - reach and not any(mode.is_like(better) for better in kept):
            kept.append(mode)
    return kept


def shares(modes: Sequence[Mode]) -> Array:
    """Return each mode's share of the probability of them all, by their bounds."""
    bounds = np.array([mode.bound for mode in modes])
    return np.exp(bounds - log_sum_exp(bounds))


def unvisited_shares(modes: Sequence[Mode], draws: Mixtures) -> Array:
    """Return each mode's share of the probability if the draws never came near it, and otherwise zero.

    A mode counts as missed only if its share would have given it several of the draws looked at. A
    draw visits its nearest mode, and any other whose clusters it has: modes that overlap are not apart.
    """
    probabilities, looked_at = shares(modes), min(draws.size, VISITING_DRAWS)
    is_missed = probabilities * looked_at >= EXPECTED_VISITS
    is_missed[0] = False  # the chains start there
    for s in np.linspace(0, draws.size - 1, looked_at).astype(int):
        if not is_missed.any():
            break
        memberships = modes[0].sampler.memberships(draws.take([s]))
        agreements = np.array([agreement(mode.memberships, memberships).mean() for mode in modes])
        is_missed &= agreements < min(agreements.max(), SAME_SHARE)
    return probabilities * is_missed


def mixture_of_labels(sampler: MixtureSampler, labels: Array, k: int, shared: Array) -> Mixtures:
    """Return the variational mixture whose k components have these rows, given `shared`."""
    prior, levels = sampler.prior, sampler.prior.level_starts[-1]
    summary = summarise(
        sampler.rows, np.ones(len(labels)), False, labels.astype(np.int64), k, levels
    )
    mixture = Mixtures.empty(1, k, sampler.d, levels, len(shared))
    mixture.shared[0] = shared
    variational.update_components(prior, sampler.concentration, summary, mixture)
    return mixture


def agreement(first: Array, second: Array) -> Array:
    """Say how well each cluster of one soft partition is matched by any cluster of another.

    Both are (clusters, rows) memberships. The figure is Tanimoto's index, which for sets is
    Jaccard's: the rows that two clusters share, over those in either. An empty cluster scores one.
    """
    shared = first @ second.T
    either = np.sum(first**2, axis=1)[:, None] + np.sum(second**2, axis=1) - shared
    return np.where(first.sum(axis=1) < 0.5, 1.0, np.max(shared / (either + 1e-300), axis=1))
