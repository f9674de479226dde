"""Two bridge samplers for a mixture's evidence: one through its parameters, one through its labels.

Each integrates over the one labelling that matches a template, and counts the copies of that.
`chains` hold the fields of `Mixtures` as (chain, draw, ...). Their first half shapes the proposal,
and about `size` draws of their second half are scored.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln

from bayesmodels.core.arrays import Array, Draws, blocks, merge_chains
from bayesmodels.engines.gaussian import Gaussian, standard_log_density
from bayesmodels.families.mixtures.gmm.alignment import aligned, find_template
from bayesmodels.families.mixtures.gmm.conjugate import log_joint
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.sweeps import summarise
from bayesmodels.families.mixtures.gmm.values import Mixtures, covariances_of
from bayesmodels.numerics.factors import diagonal, log_diagonal
from bayesmodels.scores.bridge import Bridged, bridge_ratios

DRAWS_TO_ROTATE = 2
"""With fewer draws for each parameter, they cannot show its correlations, so the proposal has none."""
LABEL_PSEUDOCOUNT = 0.1
"""It is added to each row's count of each label, so that the proposal rules out no labelling."""


def by_parameters(
    sampler: MixtureSampler, chains: Draws, size: int, rng: np.random.Generator
) -> Bridged:
    """Estimate the log evidence by a bridge from a Gaussian over all the parameters.

    Each precision root is taken relative to the average one, and each mean in the units of its
    own root. By Bartlett's decomposition, those are all but independent and normal, however
    many the columns.
    """
    k, coordinates = sampler.k, sampler.coordinates
    mixtures, chain_count, shaping = _split(chains, max(size, 10 * coordinates.size), size)
    template = find_template(mixtures)
    mixtures = mixtures.relabelled(template.match(mixtures, covariances_of(mixtures.roots))[0])
    mean_root = mixtures.roots.mean(axis=0)
    z = np.einsum("skij,skj->ski", mixtures.roots, mixtures.means - template.means)
    relative = mixtures._replace(means=z, roots=mixtures.roots @ np.linalg.inv(mean_root))
    points = coordinates.unconstrain(relative).reshape(chain_count, -1, coordinates.size)
    # The Jacobian of dividing by the average root, and the k! labellings.
    powers = np.arange(sampler.d)[::-1] % sampler.prior.block / sampler.prior.copies(k)
    log_constant = np.sum(np.log(diagonal(mean_root)) * powers) + gammaln(k + 1)

    def log_density(points: Array) -> Array:
        drawn = coordinates.constrain(np.clip(points, -100, 100))
        factors = np.linalg.inv(roots := drawn.roots @ mean_root)
        means = template.means + np.einsum("skij,skj->ski", factors, drawn.means)
        drawn = drawn._replace(means=means, roots=roots).take(slice(None))
        in_order = np.all(template.match(drawn, factors @ factors.mT)[0] == np.arange(k), axis=1)
        values = sampler.log_density(drawn) - log_diagonal(roots).sum(axis=1) + log_constant
        return np.where(in_order, values, -np.inf)

    def log_ratio(z: Array) -> Array:
        # Mirroring the posterior about its mean removes its skew, and keeps its integral.
        parts = [
            z[part]
            for part in blocks(len(z), 8 * (mean_root.size + k * k * sampler.d + coordinates.size))
        ]
        with np.errstate(all="ignore"):
            sides = [
                [log_density(proposal.place(sign * block)) for block in parts] for sign in (1, -1)
            ]
        mirrored = np.logaddexp(*map(np.concatenate, sides))
        return mirrored - np.log(2) + proposal.log_det - standard_log_density(z)

    proposal = _gaussian(points[:, :shaping])
    at_posterior = proposal.standardise(points[:, shaping:].reshape(-1, coordinates.size))
    at_proposal = rng.standard_normal(at_posterior.shape)
    estimate = bridge_ratios(
        log_ratio(at_posterior).reshape(chain_count, -1), log_ratio(at_proposal)
    )
    return replace(estimate, how="Bridge sampling from a Gaussian, on aligned draws.")


def by_labels(
    sampler: MixtureSampler, chains: Draws, size: int, rng: np.random.Generator
) -> Bridged:
    """Estimate the log evidence by a bridge over the labels, with the components integrated out.

    The proposal has independent labels, and a Gaussian for the logs of the hyperparameters' excess
    over their floors. It needs normal components and complete rows, and suits many columns, where
    few labels are in doubt.
    """
    prior = sampler.prior
    k = sampler.k
    rows = sampler.rows.size
    ones = np.ones(sampler.rows.size)
    mixtures, chain_count, shaping = _split(chains, size // 2, size)
    labels = sampler.draw_labels(aligned(mixtures)[0], rng).reshape(chain_count, -1, rows)
    tallies = (labels[:, :shaping, :, None] == np.arange(k)).sum(axis=(0, 1))
    chances = (tallies + LABEL_PSEUDOCOUNT) / (chain_count * shaping + LABEL_PSEUDOCOUNT * k)
    log_chances = np.log(chances)
    eye = np.eye(k)
    floors = prior.floors[prior.learned]
    excess = np.log(np.maximum(mixtures.shared[:, prior.learned] - floors, 1e-12 * floors))
    excess = excess.reshape(chain_count, labels.shape[1], len(floors))
    proposal = _gaussian(excess[:, :shaping])

    def ordered(labels: Array) -> Array:
        return linear_sum_assignment(-eye[labels].T @ log_chances)[1][labels]

    def log_ratios(labellings: Array, excess: Array) -> Array:
        shared = np.tile(prior.floors, (len(excess), 1))
        shared[:, prior.learned] += np.exp(excess)
        logs = sampler.coordinates.log_prior_of_shared(shared) - proposal.log_density(excess)
        for s, labelling in enumerate(labellings):
            summary = summarise(sampler.rows, ones, False, labelling, k, prior.level_starts[-1])
            logs[s] += (
                log_joint(prior, sampler.concentration, shared[s], summary)
                - log_chances[range(rows), labelling].sum()
            )
        return logs

    posterior_labels = np.array(
        [ordered(candidate) for candidate in labels[:, shaping:].reshape(-1, rows)]
    )
    at_posterior = log_ratios(
        posterior_labels, excess[:, shaping:].reshape(len(posterior_labels), len(floors))
    )
    proposed_labels = np.sum(
        rng.random((*posterior_labels.shape, 1)) > chances.cumsum(axis=1)[:, :-1], axis=2
    )
    in_order = [np.array_equal(ordered(candidate), candidate) for candidate in proposed_labels]
    at_proposal = np.where(
        in_order,
        log_ratios(proposed_labels, proposal.sample(len(posterior_labels), rng)[0]),
        -np.inf,
    )
    estimate = bridge_ratios(at_posterior.reshape(chain_count, -1), at_proposal)
    return replace(
        estimate, how="Bridge sampling of the labels, with the components integrated out."
    )


def _split(chains: Draws, shaping: int, scored: int) -> tuple[Mixtures, int, int]:
    """Take about `shaping` draws from the chains' first halves, and `scored` from their second.

    It returns those, chain after chain; the number of chains; and how many in each are for shaping.
    """
    count, length = chains["occupied"].shape
    first, second = (
        np.unique(np.linspace(start, stop - 1, max(size // count, 25)).astype(int))
        for start, stop, size in ((0, length // 2, shaping), (length // 2, length, scored))
    )
    kept = {name: chains[name][:, np.r_[first, second]] for name in Mixtures._fields}
    return Mixtures.of(merge_chains(kept)), count, len(first)


def _gaussian(points: Array) -> Gaussian:
    """Fit a Gaussian to (chains, draws, size) points.

    Some draws give its axes and others the sd along each, so that noise does not pass for shape.
    """
    mean, sd = points.mean(axis=(0, 1)), points.std(axis=(0, 1))
    if not 1 < len(mean) <= points.shape[0] * points.shape[1] / DRAWS_TO_ROTATE:
        return Gaussian(mean, sd)
    parts = np.split((points - mean) / sd, [2 * points.shape[1] // 3], axis=1)
    first, second = (part.reshape(-1, len(mean)) for part in parts)
    axes = np.linalg.eigh(first.T @ first)[1]
    return Gaussian(mean, sd[:, None] * axes * np.sqrt(np.mean((second @ axes) ** 2, axis=0)))
