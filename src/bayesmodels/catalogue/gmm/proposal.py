"""A proposal for bridge sampling: a mixture of complete-data posteriors, under every labelling.

Given labels, the posterior is a Dirichlet times one factor for each component. An average of
those over sampled labels has the posterior's own shape. Its average over all k! labellings is a
matrix permanent.
"""

from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from scipy.special import gammaln

from bayesmodels.catalogue.gmm.alignment import aligned
from bayesmodels.catalogue.gmm.component_kernels import add_log_conditionals, draw_conditional
from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.sweeps import summarise
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array
from bayesmodels.core.threads import in_threads
from bayesmodels.numerics.compiled import fast_exp, kernel

MOST_COMPONENTS = 16


@dataclass(frozen=True, eq=False)
class Proposal:
    sampler: Sampler
    alphas: Array
    """The Dirichlet of each conditional posterior: (posteriors, k)."""
    components: Any
    """The rest of each, as `Component.conditionals` gives it."""

    @classmethod
    def around(cls, sampler: Sampler, mixtures: Mixtures, rng: np.random.Generator) -> "Proposal":
        """One conditional posterior for each mixture, from labels drawn given it."""
        mixtures = aligned(mixtures)  # so that all the permanents have their zeros in one place
        drawn = (sampler.draw_labels(mixtures.take([s]), rng) for s in range(mixtures.size))
        summaries = [summarise(sampler.prior, *each, sampler.k) for each in drawn]
        counts, statistics = map(np.array, zip(*summaries, strict=True))
        components = sampler.component.conditionals(mixtures.shared, counts, statistics)
        return cls(sampler, sampler.concentration + counts, components)

    def sample(self, size: int, rng: np.random.Generator) -> Mixtures:
        """Draws under one labelling, which serves as well as any: both densities are symmetric."""
        which, result = rng.integers(len(self.alphas), size=size), self.sampler.empty(size)
        gammas = np.maximum(rng.standard_gamma(self.alphas[which]), 1e-300)
        result.log_weights[:] = np.log(gammas / gammas.sum(axis=1, keepdims=True))
        _draw_components(self.components, which, result.means, result.roots, rng)
        return result

    def log_density(self, mixtures: Mixtures) -> Array:
        size, k = self.alphas.shape
        constants = -(self.components.log_normaliser + gammaln(self.alphas)).sum(axis=1)
        common = gammaln(self.alphas[0].sum()) - gammaln(k + 1) - np.log(size)
        # With the posteriors along the last axis, the kernel's inner loops vectorise.
        powers, *parts = (np.moveaxis(p, 0, -1).copy() for p in (self.alphas - 1, *self.components))
        posteriors, widest = self.components._make(parts), comb(k, k // 2)

        def evaluate(which: Array) -> Array:
            return _log_sums(posteriors, powers, constants, mixtures.take(which), widest)

        pieces = np.array_split(np.arange(mixtures.size), 8)
        return common + np.concatenate(in_threads(evaluate, pieces))


@kernel
def _draw_components(
    posteriors: Any, which: Array, means: Array, roots: Array, rng: np.random.Generator
) -> None:
    for t in range(len(which)):
        for c in range(means.shape[1]):
            draw_conditional(posteriors, which[t], c, means[t, c], roots[t, c], rng)


@kernel
def _log_sums(
    posteriors: Any, weight_powers: Array, constants: Array, mixtures: Mixtures, widest: int
) -> Array:
    """For each mixture, the log of the sum over posteriors and labellings."""
    (count, k), size = mixtures.log_weights.shape, len(constants)
    result, terms, shifts = np.empty(count), np.empty((k, k, size)), np.empty(size)
    top, slots = np.empty(size), np.zeros(1 << k, np.int32)
    subsets, sums = np.empty((2, widest), np.int64), np.empty((2, widest, size))
    rows = weight_powers[:, 0].sum() + k
    for t in range(count):
        for c in range(k):
            log_weight = mixtures.log_weights[t, c]
            # Every labelling has this factor once for each c. Without it all rows would favour
            # the heaviest component, and the labelling that matters would underflow.
            common = rows * np.exp(log_weight)
            for b in range(k):
                for s in range(size):
                    terms[c, b, s] = weight_powers[b, s] * log_weight - common
            add_log_conditionals(posteriors, mixtures.means[t, c], mixtures.roots[t, c], terms[c])
        for s in range(size):
            shifts[s] = constants[s] + rows
        # The labelling as it stands is a floor that cannot underflow.
        floor = -1e300
        for s in range(size):
            plain = shifts[s]
            for c in range(k):
                plain += terms[c, c, s]
            floor = max(floor, plain)
        # Each column, and then each row, is scaled so that its largest entry is one.
        for line in range(2 * k):
            for other in range(k):
                own = terms[other, line] if line < k else terms[line - k, other]
                for s in range(size):
                    top[s] = own[s] if other == 0 or own[s] > top[s] else top[s]
            for other in range(k):
                own = terms[other, line] if line < k else terms[line - k, other]
                for s in range(size):
                    own[s] -= top[s]
            for s in range(size):
                shifts[s] += top[s]
        permanents, best, total = _permanents(terms, slots, subsets, sums), -1e300, 0.0
        for s in range(size):
            best = max(best, shifts[s]) if permanents[s] > 0 else best
        for s in range(size):
            total += permanents[s] * np.exp(shifts[s] - best) if permanents[s] > 0 else 0.0
        result[t] = max(best + np.log(total + 1e-300), floor)
    return result


@kernel
def _permanents(logs: Array, slots: Array, subsets: Array, sums: Array) -> Array:
    """The permanent of exp(logs[:, :, s]) for every s, row by row over subsets of the columns.

    Only subsets with a term are visited, so separated clusters cost k steps and not k 2^k.
    `slots`, which says where a subset's sums are, is all zeros and is left so.
    """
    k, _, size = logs.shape
    subsets[0, 0], active, factors = 0, 1, np.empty(size)
    for s in range(size):
        sums[0, 0, s] = 1.0
    for b in range(k):
        now, following, reached = b % 2, 1 - b % 2, 0
        for c in range(k):
            own, mass = logs[b, c], 0.0
            for s in range(size):
                factors[s] = fast_exp(own[s] / 4) ** 4  # which reaches down to exp(-160)
                mass += factors[s]
            for n in range(active if mass > 0 else 0):
                grown = subsets[now, n] | 1 << c
                if grown == subsets[now, n]:
                    continue
                fresh = slots[grown] == 0
                if fresh:
                    subsets[following, reached] = grown
                    reached += 1
                    slots[grown] = reached
                source, into = sums[now, n], sums[following, slots[grown] - 1]
                for s in range(size):
                    into[s] = source[s] * factors[s] + (0.0 if fresh else into[s])
        for n in range(reached):
            slots[subsets[following, n]] = 0
        active = reached
    return sums[k % 2, 0] if active else np.zeros(size)
