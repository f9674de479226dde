"""Two bridges to a mixture's evidence: through its parameters, or through its labels.

Each integrates over the one labelling that matches a template, and counts the copies of that.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln

from bayesmodels.catalogue.gmm.alignment import aligned, find_template
from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.sweeps import summarise
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array, Draws, blocks, merge_chains
from bayesmodels.engines.gaussian import Gaussian, standard_log_density
from bayesmodels.numerics.factors import diagonal, log_diagonal
from bayesmodels.scores.bridge import Bridged, bridge_ratios

MOST_ROTATED = 1000
"""With more parameters, the draws cannot show their correlations."""


def by_parameters(sampler: Sampler, chains: Draws, size: int, rng: np.random.Generator) -> Bridged:
    """From a Gaussian, scoring about `size` draws.

    Each root is taken relative to the average one, and each mean in the units of its own root. By
    Bartlett's decomposition, those are all but independent and normal, however many the columns.
    """
    k, coordinates = sampler.k, sampler.coordinates
    mixtures, count, seen = _split(chains, max(size, 10 * coordinates.size), size)
    template = find_template(mixtures)
    mixtures = mixtures.relabelled(template.match(mixtures)[0])
    unit = mixtures.roots.mean(axis=0)
    z = np.einsum("skij,skj->ski", mixtures.roots, mixtures.means - template.means)
    relative = mixtures._replace(means=z, roots=mixtures.roots @ np.linalg.inv(unit))
    points = coordinates.unconstrain(relative).reshape(count, -1, coordinates.size)
    powers = np.arange(sampler.d)[::-1] % sampler.prior.block / sampler.prior.copies(k)
    log_constant = np.sum(np.log(diagonal(unit)) * powers) + gammaln(k + 1)

    def log_density(points: Array) -> Array:
        found = coordinates.constrain(np.clip(points, -100, 100))
        factors = np.linalg.inv(roots := found.roots @ unit)
        means = template.means + np.einsum("skij,skj->ski", factors, found.means)
        found = found._replace(means=means, roots=roots).take(slice(None))
        in_order = np.all(template.match(found, factors @ factors.mT)[0] == np.arange(k), axis=1)
        values = sampler.log_density(found) - log_diagonal(roots).sum(axis=1) + log_constant
        return np.where(in_order, values, -np.inf)

    def log_ratio(z: Array) -> Array:
        # Mirroring the posterior about its mean removes its skew, and keeps its integral.
        parts = [z[part] for part in blocks(len(z), 8 * unit.size)]
        with np.errstate(all="ignore"):
            sides = [[log_density(frame.place(sign * p)) for p in parts] for sign in (1, -1)]
        mirrored = np.logaddexp(*map(np.concatenate, sides))
        return mirrored - np.log(2) + frame.log_det - standard_log_density(z)

    frame = _gaussian(points[:, :seen])
    own = frame.standardise(points[:, seen:].reshape(-1, coordinates.size))
    fresh = rng.standard_normal(own.shape)
    found = bridge_ratios(log_ratio(own).reshape(count, -1), log_ratio(fresh))
    return replace(found, how="Bridge sampling from a Gaussian, on aligned draws.")


def by_labels(sampler: Sampler, chains: Draws, size: int, rng: np.random.Generator) -> Bridged:
    """From independent labels and a Gaussian for `shared`, with the components integrated out.

    It needs normal components and complete rows, and suits many columns, where few labels are in doubt.
    """
    prior, k, rows, ones = sampler.prior, sampler.k, sampler.data.rows, np.ones(sampler.data.rows)
    mixtures, count, seen = _split(chains, size // 2, size)
    labels = sampler.draw_labels(aligned(mixtures), rng).reshape(count, -1, rows)
    tallies = (labels[:, :seen, :, None] == np.arange(k)).sum(axis=(0, 1))
    chances = (tallies + 0.1) / (count * seen + 0.1 * k)
    log_chances, eye, floors = np.log(chances), np.eye(k), prior.floors[prior.learned]
    excess = np.log(np.maximum(mixtures.shared[:, prior.learned] - floors, 1e-12 * floors))
    excess = excess.reshape(count, labels.shape[1], len(floors))
    frame = _gaussian(excess[:, :seen])

    def ordered(labels: Array) -> Array:
        return linear_sum_assignment(-eye[labels].T @ log_chances)[1][labels]

    def log_ratios(labellings: Array, excess: Array) -> Array:
        shared = np.tile(prior.floors, (len(excess), 1))
        shared[:, prior.learned] += np.exp(excess)
        logs = sampler.coordinates.log_prior_of_shared(shared) - frame.log_density(excess)
        for s, own in enumerate(labellings):
            summary = summarise(sampler.data.complete, ones, False, own, k)
            logs[s] += (
                sampler.log_marginal(shared[s], summary) - log_chances[range(rows), own].sum()
            )
        return logs

    own = np.array([ordered(each) for each in labels[:, seen:].reshape(-1, rows)])
    at_own = log_ratios(own, excess[:, seen:].reshape(len(own), len(floors)))
    fresh = np.sum(rng.random((*own.shape, 1)) > chances.cumsum(axis=1)[:, :-1], axis=2)
    in_order = [np.array_equal(ordered(each), each) for each in fresh]
    at_fresh = np.where(in_order, log_ratios(fresh, frame.sample(len(own), rng)[0]), -np.inf)
    found = bridge_ratios(at_own.reshape(count, -1), at_fresh)
    return replace(found, how="Bridge sampling of the labels, with the components integrated out.")


def _split(chains: Draws, shaping: int, scored: int) -> tuple[Mixtures, int, int]:
    """About so many draws from the first half, to shape a proposal, and from the second, to score.

    It also gives the number of chains, and how many in each are of the first kind.
    """
    count, length = chains["occupied"].shape
    first, second = (
        np.unique(np.linspace(start, stop - 1, max(size // count, 25)).astype(int))
        for start, stop, size in ((0, length // 2, shaping), (length // 2, length, scored))
    )
    kept = {name: chains[name][:, np.r_[first, second]] for name in Mixtures._fields}
    return Mixtures.of(merge_chains(kept)), count, len(first)


def _gaussian(points: Array) -> Gaussian:
    """Some draws give the axes, and others the sd along each, so that noise does not pass for shape."""
    mean, sd = points.mean(axis=(0, 1)), points.std(axis=(0, 1))
    if not 1 < len(mean) <= MOST_ROTATED:
        return Gaussian(mean, sd)
    parts = np.split((points - mean) / sd, [2 * points.shape[1] // 3], axis=1)
    first, second = (part.reshape(-1, len(mean)) for part in parts)
    axes = np.linalg.eigh(first.T @ first)[1]
    return Gaussian(mean, sd[:, None] * axes * np.sqrt(np.mean((second @ axes) ** 2, axis=0)))
