"""A proposal for bridge sampling: a mixture of complete-data posteriors, under every labelling.

Given labels, the posterior is Dirichlet and Normal-Wishart. An average of those over sampled
labels has the posterior's own shape. Its average over all k! labellings is a matrix permanent.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from bayesmodels.catalogue.gmm import sweeps
from bayesmodels.catalogue.gmm.alignment import aligned
from bayesmodels.catalogue.gmm.likelihood import BLOCK, fast_exp, kernel
from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.core.threads import in_threads

MOST_COMPONENTS = 16


@dataclass(frozen=True, eq=False)
class Proposal:
    """The parameters of each conditional posterior: (posteriors, k, ...)."""

    alphas: Array
    centres: Array
    kappas: Array
    scales: Array
    nus: Array

    @classmethod
    def around(cls, sampler: Sampler, mixtures: Mixtures, rng: np.random.Generator) -> "Proposal":
        """One conditional posterior for each mixture, from labels drawn given it."""
        mixtures = aligned(mixtures)  # so that all the permanents have their zeros in one place
        (size, k, d), prior, filled = mixtures.means.shape, sampler.prior, sampler.data.filled()
        counts, centres, scales = (
            np.empty((size, k)),
            np.empty((size, k, d)),
            np.zeros((size, k, d, d)),
        )
        labels, scale = np.empty(sampler.data.rows, np.int64), np.empty((d, d))
        shares, work = np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
        for s in range(size):
            state = mixtures.take([s])
            sweeps.draw_labels(filled, sampler.data.incomplete, state, labels, shares, work, rng)
            sweeps.prior_scale(prior, state, scale)
            sweeps.condition(
                filled,
                labels,
                prior.centre,
                state.kappa[0],
                scale,
                counts[s],
                centres[s],
                scales[s],
            )
        scales = scales + np.tril(scales, -1).swapaxes(-1, -2)
        return cls(
            prior.alpha + counts,
            centres,
            mixtures.kappa[:, None] + counts,
            scales,
            prior.nu + counts,
        )

    def sample(self, size: int, rng: np.random.Generator) -> Mixtures:
        """Draws under one labelling, which serves as well as any: both densities are symmetric."""
        which, result = (
            rng.integers(len(self.alphas), size=size),
            Mixtures.empty(size, *self.centres.shape[1:]),
        )
        gammas = np.maximum(rng.standard_gamma(self.alphas[which]), 1e-300)
        result.log_weights[:] = np.log(gammas / gammas.sum(axis=1, keepdims=True))
        _draw_components(
            which, self.centres, self.kappas, self.scales, self.nus, result.means, result.roots, rng
        )
        return result

    def log_density(self, mixtures: Mixtures) -> Array:
        from scipy.special import gammaln, multigammaln

        size, k, d = self.centres.shape
        constants = d / 2 * (np.log(self.kappas) - LOG_2PI) - gammaln(self.alphas)
        constants += self.nus / 2 * (np.linalg.slogdet(self.scales)[1] - d * np.log(2))
        constants = (constants - multigammaln(self.nus / 2, d)).sum(axis=1)
        shared = gammaln(self.alphas[0].sum()) - gammaln(k + 1) - np.log(size)
        # With the posteriors along the last axis, the kernel's inner loops vectorise.
        parts = [
            np.ascontiguousarray(np.moveaxis(part, 0, -1))
            for part in (self.alphas - 1, self.centres, self.kappas, self.scales, self.nus - d)
        ]

        def evaluate(which: Array) -> Array:
            own = mixtures.take(which)
            return _log_sums(
                own.log_weights,
                own.means,
                own.roots,
                own.log_dets,
                constants,
                *parts,
                comb(k, k // 2),
            )

        pieces = np.array_split(np.arange(len(mixtures.means)), 8)
        return shared + np.concatenate(in_threads(evaluate, pieces))


@kernel
def _draw_components(
    which: Array,
    centres: Array,
    kappas: Array,
    scales: Array,
    nus: Array,
    means: Array,
    roots: Array,
    rng: np.random.Generator,
) -> None:
    spare = np.empty(scales.shape[2:])
    for t in range(len(which)):
        for c in range(means.shape[1]):
            s = which[t]
            sweeps.draw_component(
                centres[s, c],
                kappas[s, c],
                scales[s, c].copy(),
                nus[s, c],
                means[t, c],
                roots[t, c],
                spare,
                rng,
            )


@kernel
def _log_sums(
    log_weights: Array,
    means: Array,
    roots: Array,
    log_dets: Array,
    constants: Array,
    weight_powers: Array,
    centres: Array,
    kappas: Array,
    scales: Array,
    det_powers: Array,
    widest: int,
) -> Array:
    """For each mixture, the log of the sum over posteriors and labellings."""
    (count, k, d), size = means.shape, len(constants)
    result, terms, shifts = np.empty(count), np.empty((k, k, size)), np.empty(size)
    top, slots = np.empty(size), np.zeros(1 << k, np.int32)
    subsets, sums = np.empty((2, widest), np.int64), np.empty((2, widest, size))
    rows = weight_powers[:, 0].sum() + k
    for t in range(count):
        for c in range(k):
            for b in range(k):
                own, by_weight, by_det = terms[b, c], log_weights[t, c], log_dets[t, c]
                # Every labelling has this factor once for each c. Without it all rows would favour
                # the heaviest component, and the labelling that matters would underflow.
                common = rows * np.exp(by_weight)
                for s in range(size):
                    own[s] = weight_powers[b, s] * by_weight + det_powers[b, s] * by_det - common
            for i in range(d):
                for j in range(i + 1):
                    precision = 0.0
                    for m in range(i, d):
                        precision += roots[t, c, m, i] * roots[t, c, m, j]
                    precision *= 0.5 if i == j else 1.0
                    first, second = means[t, c, i], means[t, c, j]
                    for b in range(k):
                        own = terms[b, c]
                        for s in range(size):
                            apart = (first - centres[b, i, s]) * (second - centres[b, j, s])
                            own[s] -= precision * (scales[b, i, j, s] + kappas[b, s] * apart)
        for s in range(size):
            shifts[s] = constants[s] + rows
        # The labelling as it stands is a floor that cannot underflow.
        floor = -1e300
        for s in range(size):
            plain = shifts[s]
            for c in range(k):
                plain += terms[c, c, s]
            floor = max(floor, plain)
        # Each row, and then each column, is scaled so that its largest entry is one.
        for line in range(2 * k):
            for other in range(k):
                own = terms[line, other] if line < k else terms[other, line - k]
                for s in range(size):
                    top[s] = own[s] if other == 0 or own[s] > top[s] else top[s]
            for other in range(k):
                own = terms[line, other] if line < k else terms[other, line - k]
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
