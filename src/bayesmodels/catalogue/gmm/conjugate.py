"""Kernels for the Normal-inverse-Wishart posteriors of components whose rows are known.

A Student-t row is a normal one with a Gamma `precision` of its own, by which it is weighted.
"""

from math import lgamma

import numpy as np
from numpy.random import Generator

from bayesmodels.catalogue.gmm.prior import KAPPA, NU, SCALE, Hyperprior
from bayesmodels.core.arrays import Array
from bayesmodels.numerics import compiled
from bayesmodels.numerics.compiled import inner, kernel

type Summary = tuple[Array, Array, Array, Array]
"""Each component's count of rows, their total precision, mean, and scatter's lower triangle."""
type Posteriors = tuple[Array, Array, Array]
"""Each component's centre, the lower triangle of its scale, and its blocks' degrees of freedom."""


@inner
def set_prior_scale(prior: Hyperprior, shared: Array, scale: Array) -> float:
    """Write the lower triangle of the scale in force, and give a block's degrees of freedom."""
    unused = len(scale) - prior.block
    stretch = (shared[NU] - unused) / (prior.floors[NU] - unused)
    for i in range(len(scale)):
        multiple = stretch * shared[SCALE + (0 if prior.spherical else i)]
        for j in range(i + 1):
            scale[i, j] = multiple * prior.scale[i, j]
    return shared[NU] - unused


@inner
def condition(prior: Hyperprior, shared: Array, summary: Summary, found: Posteriors) -> None:
    """Set `found`. The kappa of each is the prior's plus its total precision."""
    (counts, totals, means, scatters), (centres, scales, nus) = summary, found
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
def log_marginal(prior: Hyperprior, shared: Array, summary: Summary, room: Posteriors) -> float:
    """Of the rows, given their labels and precisions, but for factors that those fix."""
    condition(prior, shared, summary, room)
    (_, scales, nus), total = room, 0.0
    groups = 1 if prior.tied else len(nus)
    for c in range(groups):
        total += _log_normaliser(prior, scales[c], nus[c])
    nu = set_prior_scale(prior, shared, scales[0])
    return total - groups * _log_normaliser(prior, scales[0], nu)


@inner
def _log_normaliser(prior: Hyperprior, scale: Array, nu: float) -> float:
    size, total = 1 if prior.spherical else len(scale), 0.0
    compiled.cholesky(scale, size)
    for i in range(size):
        total += lgamma((nu - i % prior.block) / 2) - nu * np.log(scale[i, i])
    return total


@kernel
def posteriors(prior: Hyperprior, shared: Array, summary: Summary) -> tuple[Posteriors, float]:
    """`condition` and `log_marginal`, for Python to call."""
    k, d = summary[2].shape
    found = np.zeros((k, d)), np.zeros((k, d, d)), np.zeros(k)
    value = log_marginal(prior, shared, summary, found)
    condition(prior, shared, summary, found)
    return found, value


@inner
def draw_root(prior: Hyperprior, scale: Array, nu: float, root: Array, rng: Generator) -> None:
    """By Bartlett's decomposition, row by row. It spoils `scale`."""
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
    for i in range(len(mean)):
        z = rng.standard_normal() / np.sqrt(kappa)
        mean[i] = (z - compiled.dot(root[i, :i], mean)) / root[i, i]
    compiled.add_multiple(mean, 1.0, centre)


@inner
def draw_kappa_and_scale(
    prior: Hyperprior, counts: Array, means: Array, roots: Array, shared: Array, rng: Generator
) -> None:
    """Given the components that have rows."""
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
