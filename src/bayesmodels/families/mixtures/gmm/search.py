"""The search for a mixture's modes, for one number of components after another.

The best fit with k components is grown by splitting one cluster, and then pruned by deleting one,
which often improves the fit with k - 1 (Ueda and others 2000). A few scattered starts look for
partitions that no sequence of splits would reach. Each fit is variational.

The result for each k depends only on the table and the model. It is the same under every seed, and
however far the search has gone.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp, stream
from bayesmodels.families.mixtures.gmm import splits
from bayesmodels.families.mixtures.gmm.modes import SAME_SHARE, Mode, distinct, mixture_of_labels
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.values import BY_COMPONENT, Mixtures

SEARCH_ROWS = (700, 4000)
"""The fewest and the most rows that the search looks at. A cluster with 1% of them has 7 to 40."""
SEARCH_COST = 9e4
"""Between those, it takes as many rows as one component's likelihood covers in so many nanoseconds."""
SPLIT_ROWS = 600
"""A split is judged on no more of its cluster's rows than this."""
FEWEST_TO_SPLIT = 2
TRIAL_STEPS = 8
"""The steps that every start gets, which serve only to rank them."""
FULL_STEPS = 50
"""The most further steps for a start that is worth finishing."""
WHOLE_TABLE_STEPS = 6
"""The steps on all the rows, for a mode that was found on some of them."""
NEIGHBOURS = 3
"""The most clusters that are tried for splitting, or for deleting."""
FINISHING_NATS = 10.0
"""A start that trails by more after its trial seldom catches up."""
MOST_FINISHED = 3
RUNNER_UP_COST = 3e6
"""The nanoseconds for finishing each start but the best."""
SCATTERED_COST = 4e6
"""The nanoseconds that scattered starts may take for each k. Small tables get the most."""
MOST_SCATTERED = 4
OVERFITTED_COMPONENTS = 20
LEAST_ROWS_EACH = 8
"""A small table starts its overfitted mixture with fewer components, so that each has these rows."""
EM_STARTS = 6
"""The scattered starts of a point estimate. More would find a rare optimum more often."""


class Split(NamedTuple):
    """The best way found to cut one cluster in two."""

    is_member: Array
    gain: float
    """What it adds to the bound of those rows alone, in nats."""
    halves: Mixtures | None


@dataclass(frozen=True, eq=False)
class ModeSearch:
    """The modes of one kind of mixture, for any k. The k of its `sampler` is ignored."""

    sampler: MixtureSampler
    _by_size: list[list[Mode]] = field(default_factory=list)
    """The modes so far with 1, 2, ... components, on the rows of `_on_sample`."""
    _splits: list[Split] = field(default_factory=list)
    _finished: dict[int, list[Mode]] = field(default_factory=dict)

    def modes(self, k: int) -> list[Mode]:
        """Return the distinct modes with k components that have any weight, best first."""
        if k not in self._finished:
            while len(self._by_size) < (k + 1 if k > 1 else 1):
                self._extend()
            modes = self._by_size[k - 1]
            if self._on_sample is not self.sampler:
                starts = (mode.mixture for mode in modes[:MOST_FINISHED])
                modes = distinct([Mode.climbed(self.sampler, m, WHOLE_TABLE_STEPS) for m in starts])
            self._finished[k] = modes
        return self._finished[k]

    def bound(self, k: int) -> float:
        """Return roughly a lower bound on the log evidence, which sums over the modes."""
        return float(log_sum_exp(np.array([mode.bound for mode in self.modes(k)])))

    @cached_property
    def overfitted(self) -> Mode:
        """A fit from many scattered components, without those that it leaves empty.

        Clusters in a row gain little from their first split, so growth by one can stall short of them.
        """
        k = max(1, min(OVERFITTED_COMPONENTS, self.sampler.rows.size // LEAST_ROWS_EACH))
        rng = stream(0, "overfitted")
        filled, order, (points, _) = self._geometry
        labels = np.empty(len(order), int)
        labels[order] = splits.scattered(points, k, rng)
        start = mixture_of_labels(filled, labels, k, self.sampler.prior.first_guess(1 / k**2))
        crowded = Mode.climbed(self._on_sample, start, FULL_STEPS // 2)
        occupied = crowded.mixture.relabelled(np.flatnonzero(crowded.summary.counts >= 0.5)[None])
        return Mode.climbed(self.sampler, occupied, WHOLE_TABLE_STEPS)

    def starts(self, k: int, rng: np.random.Generator) -> list[Mixtures]:
        """Return starts for EM: the modes, and scattered ones in case those leave a component empty."""
        modes = self.modes(k)
        scattered = self._scattered(k, modes[0], EM_STARTS if k > 1 else 0, rng)
        return [*(mode.typical for mode in modes[:MOST_FINISHED]), *scattered]

    @cached_property
    def _on_sample(self) -> MixtureSampler:
        affordable = self.sampler.rows.size * SEARCH_COST / self.sampler.rows.pass_cost(1)
        rows = splits.evenly_chosen(self.sampler.rows, int(np.clip(affordable, *SEARCH_ROWS)))
        return self.sampler if rows is self.sampler.rows else replace(self.sampler, rows=rows)

    def _extend(self) -> None:
        """Find the modes with one more component, and with their help improve those with one fewer."""
        by_size, k = self._by_size, len(self._by_size) + 1
        if k == 1:
            rows, shared = (
                splits.centred(self._on_sample.rows)[0],
                self.sampler.prior.first_guess(1.0),
            )
            labels = np.zeros(rows.size, int)
            start = mixture_of_labels(replace(self.sampler, rows=rows), labels, 1, shared)
            by_size.append([Mode.climbed(self._on_sample, start, FULL_STEPS)])
            return
        smaller = by_size[-1][0]
        affordable = SCATTERED_COST / (2 * TRIAL_STEPS * self._on_sample.rows.pass_cost(k))
        count, rng = int(np.clip(affordable, 1, MOST_SCATTERED)), stream(0, "scattered", k)
        larger = distinct(
            self._best_of([*self._grown(smaller), *self._scattered(k, smaller, count, rng)])
        )
        if k > 2:
            by_size[-1] = distinct([*by_size[-1], *self._best_of(self._pruned(larger[0]))])
            if not by_size[-1][0].is_like(smaller):
                larger = distinct([*larger, *self._best_of(self._grown(by_size[-1][0]))])
        by_size.append(larger)

    def _best_of(self, starts: list[Mixtures]) -> list[Mode]:
        """Give each start a short trial, and finish the climbs of the most promising."""
        trials = [Mode.climbed(self._on_sample, start, TRIAL_STEPS) for start in starts]
        first, *others = distinct(trials, FINISHING_NATS)[:MOST_FINISHED]
        finished = [Mode.climbed(self._on_sample, first.mixture, FULL_STEPS)]
        affordable = RUNNER_UP_COST / self._on_sample.rows.pass_cost(first.mixture.k)
        steps = int(np.clip(affordable, TRIAL_STEPS, FULL_STEPS))
        return finished + [Mode.climbed(self._on_sample, trial.mixture, steps) for trial in others]

    def _grown(self, mode: Mode) -> list[Mixtures]:
        """Make starts with one more component: by the best splits, and by one that stays empty."""
        k, mixture = mode.mixture.k, mode.mixture
        options = [(c, self._split(mode, mode.labels == c)) for c in range(k)]
        starts = []
        for c, split in sorted(options, key=lambda option: -option[1].gain)[:NEIGHBOURS]:
            if split.halves is not None:
                start = mixture.relabelled(np.append(np.arange(k), c)[None])
                for name in BY_COMPONENT:
                    getattr(start, name)[0, [c, k]] = getattr(split.halves, name)[0]
                start.log_weights[0, [c, k]] += np.log(split.is_member.mean())
                starts.append(start)
        with_spare = mixture.relabelled(np.append(np.arange(k), 0)[None])
        with_spare.log_weights[0, k] = -1e3
        return [*starts, with_spare]

    def _split(self, mode: Mode, is_member: Array) -> Split:
        """Find the best split of these rows, unless that of much the same rows is known."""
        for known in reversed(self._splits[-4 * mode.mixture.k :]):
            if np.sum(known.is_member & is_member) >= SAME_SHARE * np.sum(
                known.is_member | is_member
            ):
                return known
        if is_member.sum() < FEWEST_TO_SPLIT:
            return Split(is_member, -np.inf, None)
        members = self._on_sample.rows.take(np.flatnonzero(is_member))
        rows, points = splits.centred(splits.evenly_chosen(members, SPLIT_ROWS))
        local, shared = replace(self.sampler, rows=rows), mode.mixture.shared[0]

        def fitted(labels: Array, k: int) -> Mode:
            start = mixture_of_labels(local, labels, k, shared)
            return Mode.climbed(local, start, TRIAL_STEPS, learns_shared=False)

        split = Split(is_member, -np.inf, None)
        if halves := [fitted(cut, 2) for cut in splits.bisections(points, local.d)]:
            best = max(halves, key=lambda half: half.conditional_bound)
            gain = best.conditional_bound - fitted(np.zeros(rows.size), 1).conditional_bound
            split = Split(is_member, gain * members.size / rows.size, best.mixture)
        self._splits.append(split)
        return split

    def _pruned(self, mode: Mode) -> list[Mixtures]:
        """Make starts with one component fewer, by deleting those whose rows would lose least."""
        k = mode.mixture.k
        kept = np.array([np.delete(np.arange(k), c) for c in range(k)])
        starts = mode.mixture.take([0] * k).relabelled(kept)
        starts.log_weights[:] -= np.log1p(-mode.summary.counts / (mode.sampler.rows.size + 1))[
            :, None
        ]
        log_likelihoods = mode.sampler.log_likelihood(starts)
        return [starts.take([c]) for c in np.argsort(-log_likelihoods)[:NEIGHBOURS]]

    def _scattered(
        self, k: int, like: Mode, count: int, rng: np.random.Generator
    ) -> list[Mixtures]:
        """Make starts from k rows that are far apart, by plain distances and by sphered ones in turn.

        They take their hyperparameters from the mode that they are `like`.
        """
        filled, order, geometries = self._geometry
        starts = []
        for turn in range(count):
            labels = np.empty(len(order), int)
            labels[order] = splits.scattered(geometries[(turn + k) % 2], k, rng)
            starts.append(mixture_of_labels(filled, labels, k, like.mixture.shared[0]))
        return starts

    @cached_property
    def _geometry(self) -> tuple[MixtureSampler, Array, tuple[Array, Array]]:
        """The rows with their gaps filled, their canonical order, and in that order their points."""
        rows, points = splits.centred(self._on_sample.rows)
        order = splits.canonical_order(rows)
        return (
            replace(self.sampler, rows=rows),
            order,
            (points[order], splits.sphered(points[order])),
        )
