"""Kernels for the Normal-inverse-Wishart posteriors of components whose rows are known.

For n rows with total precision w, mean m and scatter S, under a prior (centre, kappa, scale, nu):

    kappa' = kappa + w        centre' = centre + (w / kappa') (m - centre)
    nu' = nu + n              scale' = scale + S + (kappa w / kappa') (m - centre)(m - centre)'

A normal row has a precision of one. A Student-t row is a normal one with a Gamma precision of its
own. There are k components in d columns. `shared` holds kappa, nu, df and the scale's multiples, as
`prior` lays them out. A component's `root` is lower triangular, and root' root is its precision.

A covariance is made of diagonal *blocks* whose side is `prior.block`: d if it is full, and 1 if it
is diagonal. `prior.floors` has the least value of each element of `shared`.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.prior import KAPPA, NU, SCALE, Hyperprior
from bayesmodels.numerics import compiled
from bayesmodels.numerics.compiled import inner, kernel


class ComponentSummary(NamedTuple):
    """The sufficient statistics of each component's rows."""

    counts: Array
    """The number of rows: (k,)."""
    totals: Array
    """The sum of their precisions: (k,)."""
    means: Array
    """Their mean, weighted by precision: (k, d)."""
    scatters: Array
    """The lower triangle of their weighted scatter about that mean: (k, d, d)."""
    level_counts: Array
    """The number of rows with each level of each categorical column: (k, levels)."""


class ComponentPosteriors(NamedTuple):
    """The parameters of each component's posterior. Its kappa is the prior's plus its `totals`."""

    centres: Array
    """The mean of its mean: (k, d)."""
    scales: Array
    """The lower triangle of the inverse Wishart's scale: (k, d, d)."""
    nus: Array
    """The degrees of freedom of each block of its covariance: (k,)."""


@inner
def set_prior_scale(prior: Hyperprior, shared: Array, scale: Array) -> float:
    """Write the lower triangle of the prior's scale, and return a block's degrees of freedom.

    The scale is stretched in proportion to those, so that learning nu leaves the
    expected precision alone.
    """
    outside_block = len(scale) - prior.block
    stretch = (shared[NU] - outside_block) / (prior.floors[NU] - outside_block)
    for i in range(len(scale)):
        multiple = stretch * shared[SCALE + (0 if prior.spherical else i)]
        for j in range(i + 1):
            scale[i, j] = multiple * prior.scale[i, j]
    return shared[NU] - outside_block


@inner
def condition(
    prior: Hyperprior, shared: Array, summary: ComponentSummary, out: ComponentPosteriors
) -> None:
    """Write each component's posterior into `out`. Tied or spherical ones pool their scatters."""
    (counts, totals, means, scatters, _), (centres, scales, nus) = summary, out
    k, d = means.shape
    for c in range(k):
        nus[c] = set_prior_scale(prior, shared, scales[c])
    for c in range(k):
        share = totals[c] / max(shared[KAPPA] + totals[c], 1e-300)
        into = 0 if prior.tied else c
        nus[into] += counts[c] * (d if prior.spherical else 1)
        for i in range(d):
            gap = means[c, i] - prior.centre[i]
            centres[c, i] = prior.centre[i] + share * gap
            for j in range(0 if prior.block > 1 else i, i + 1):
                term = scatters[c, i, j] + shared[KAPPA] * share * gap * (
                    means[c, j] - prior.centre[j]
                )
                scales[into, 0 if prior.spherical else i, 0 if prior.spherical else j] += term
    for c in range(k if prior.tied or prior.spherical else 0):
        source = 0 if prior.tied else c
        nus[c] = nus[source]
        for i in range(d):
            for j in range(0 if prior.tied else i, i + 1):
                scales[c, i, j] = scales[0, i, j] if prior.tied else scales[c, 0, 0]


@inner
def log_marginal(
    prior: Hyperprior, shared: Array, summary: ComponentSummary, scratch: ComponentPosteriors
) -> float:
    """Return the log density of the rows given their labels and precisions, with `scratch` overwritten.

    It is the ratio of the inverse Wisharts' normalisers. Factors free of nu and the scale are left out.
    """
    condition(prior, shared, summary, scratch)
    (_, scales, nus), total = scratch, 0.0
    groups = 1 if prior.tied else len(nus)
    for c in range(groups):
        total += _log_normaliser(prior, scales[c], nus[c])
    nu = set_prior_scale(prior, shared, scales[0])
    return total - groups * _log_normaliser(prior, scales[0], nu)


@inner
def _log_normaliser(prior: Hyperprior, scale: Array, nu: float) -> float:
    """Return the log of an inverse Wishart's normaliser, but for powers of 2 and pi.

    It overwrites `scale`.
    """
    size, total = 1 if prior.spherical else len(scale), 0.0
    compiled.cholesky(scale, size)
    for i in range(size):
        total += lgamma((nu - i % prior.block) / 2) - nu * np.log(scale[i, i])
    return total


@kernel
def empty_summary(k: int, d: int, levels: int) -> ComponentSummary:
    """Return the statistics of k components that have no rows."""
    return ComponentSummary(
        np.zeros(k), np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d)), np.zeros((k, levels))
    )


@kernel
def posteriors(prior: Hyperprior, shared: Array, summary: ComponentSummary) -> ComponentPosteriors:
    """Return each component's posterior, in new arrays."""
    k, d = summary.means.shape
    result = ComponentPosteriors(np.zeros((k, d)), np.zeros((k, d, d)), np.zeros(k))
    condition(prior, shared, summary, result)
    return result


@kernel
def log_joint(
    prior: Hyperprior, concentration: float, shared: Array, summary: ComponentSummary
) -> float:
    """Return the log density of the rows and their labels, given `shared`.

    The weights and components are integrated out, and the distinct relabellings are summed over.
    """
    (k, d), starts, empty = summary.means.shape, prior.level_starts, 0
    total = log_marginal(prior, shared, summary, posteriors(prior, shared, summary))
    total += _log_sequence(summary.counts, concentration)
    for c in range(k):
        empty += summary.counts[c] < 0.5
        shrinkage = np.log1p(summary.totals[c] / shared[KAPPA])
        total -= d / 2 * (shrinkage + summary.counts[c] * np.log(np.pi))
        for j in range(len(starts) - 1):
            counts = summary.level_counts[c, starts[j] : starts[j + 1]]
            total += _log_sequence(counts, prior.pseudocount)
    return total + lgamma(k + 1) - lgamma(empty + 1)


@inner
def _log_sequence(counts: Array, pseudocount: float) -> float:
    """Return the log probability of one sequence with these counts, under a symmetric Dirichlet prior."""
    log_probability, length, prior_length = 0.0, 0.0, len(counts) * pseudocount
    for count in counts:
        log_probability += lgamma(pseudocount + count) - lgamma(pseudocount)
        length += count
    return log_probability + lgamma(prior_length) - lgamma(prior_length + length)


@inner
def draw_log_dirichlet(counts: Array, pseudocount: float, out: Array, rng: Generator) -> None:
    """Draw the logs of probabilities from Dirichlet(pseudocount + counts) into `out`."""
    total = 0.0
    for i in range(len(counts)):
        out[i] = compiled.draw_gamma(pseudocount + counts[i], rng)
        total += out[i]
    for i in range(len(counts)):
        out[i] = np.log(out[i] / total)


@inner
def draw_root(prior: Hyperprior, scale: Array, nu: float, root: Array, rng: Generator) -> None:
    """Draw the `root` of an inverse Wishart covariance, by Bartlett's decomposition.

    It overwrites `scale`.
    """
    d, chi = len(root), 0.0
    compiled.whiten(scale, d)
    for i in range(d):
        before = i % prior.block
        for j in range(d):
            root[i, j] = 0.0
        for m in range(before):
            compiled.add_multiple(root[i, : m + 1], rng.standard_normal(), scale[m])
        if i == 0 or not prior.spherical:
            chi = np.sqrt(2 * compiled.draw_gamma((nu - prior.block + 1 + before) / 2, rng))
        compiled.add_multiple(root[i, : i + 1], chi, scale[i])


@inner
def draw_mean(centre: Array, kappa: float, root: Array, mean: Array, rng: Generator) -> None:
    """Draw `mean` from Normal(centre, covariance / kappa), by forward substitution in the root."""
    for i in range(len(mean)):
        z = rng.standard_normal() / np.sqrt(kappa)
        mean[i] = (z - compiled.dot(root[i, :i], mean)) / root[i, i]
    compiled.add_multiple(mean, 1.0, centre)


@inner
def draw_kappa_and_scale(
    prior: Hyperprior, counts: Array, means: Array, roots: Array, shared: Array, rng: Generator
) -> None:
    """Draw those elements of `shared` from their Gamma conditionals, given the occupied components."""
    d, squares, occupied, trace = len(prior.centre), 0.0, 0, 0.0
    nu = shared[NU] - d + prior.block
    stretch = nu / (prior.floors[NU] - d + prior.block)
    for j in range(d):
        trace, occupied = 0.0, 0
        for c in range(len(counts)):
            if counts[c] > 0:
                z, occupied = 0.0, occupied + 1
                for i in range(j + 1):
                    z += roots[c, j, i] * (means[c, i] - prior.centre[i])
                squares += z * z
                for i in range(j, d):
                    trace += roots[c, i, j] ** 2
        at = SCALE + j
        if j == 0 or not prior.spherical:
            copies = occupied if prior.tied else 1
            shape = prior.shapes[at] + occupied * nu / 2 / copies
            rate = prior.rates[at] + stretch * trace / 2 / copies
            shared[at] = compiled.draw_gamma_above(shape, rate * prior.floors[at], rng) / rate
    shape, rate = prior.shapes[KAPPA] + occupied * d / 2, prior.rates[KAPPA] + squares / 2
    shared[KAPPA] = compiled.draw_gamma(shape, rng) / rate
