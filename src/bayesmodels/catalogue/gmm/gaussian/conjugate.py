"""Kernels for the Normal-inverse-Wishart: its statistics, draws, predictive and density."""

import numpy as np
from numpy.random import Generator

from bayesmodels.catalogue.gmm import component_kernels as generic
from bayesmodels.catalogue.gmm.gaussian.prior import Hyperprior
from bayesmodels.core.arrays import Array
from bayesmodels.numerics import compiled
from bayesmodels.numerics.compiled import inlined, inner, kernel
from bayesmodels.numerics.kernels import implements
from bayesmodels.numerics.wishart import NormalWishart

type Clusters = tuple[float, Array, Array, Array, Array]
"""kappa; each cluster's centre and the Cholesky factor of its scale; its `terms`; spare room."""
HALF_LOG_DET, PEAK, GROWTH = range(3)
"""The terms: of the scale, the predictive's at its centre, and what a row would add to log |scale|."""


@implements(generic.sufficient_statistics, Hyperprior)
@kernel
def sufficient_statistics(_: Hyperprior, x: Array, order: Array, counts: Array) -> Array:
    """(k, d + 1, d): the lower triangle of each scatter, and below it the mean."""
    d, start = len(x), 0
    statistics, residuals = np.zeros((len(counts), d + 1, d)), np.empty((d, len(order)))
    for c in range(len(counts)):
        count, rows = counts[c], order[start:]
        start += count
        for i in range(d):
            column, residual, mean = x[i], residuals[i, :count], 0.0
            for n in range(count):
                residual[n] = column[rows[n]]
                mean += residual[n]
            statistics[c, d, i] = mean = mean / max(count, 1)
            for n in range(count):
                residual[n] -= mean
            for j in range(i + 1):
                statistics[c, i, j] = compiled.dot(residual, residuals[j])
    return statistics


@implements(generic.draw_component, Hyperprior)
@inner
def draw_component(
    prior: Hyperprior,
    shared: Array,
    count: int,
    own: Array,
    mean: Array,
    root: Array,
    rng: Generator,
) -> None:
    kappa, scale, centre = _kappa(prior, shared), own[:-1], own[-1]
    share = count / (kappa + count)
    compiled.add_multiple(centre, -1.0, prior.centre)
    compiled.add_outer(scale, kappa * share, centre)
    _add_scale(prior, shared, scale)
    for i in range(len(centre)):
        centre[i] = prior.centre[i] + share * centre[i]
    _draw(centre, kappa + count, scale, prior.nu + count, mean, root, rng)


@implements(generic.draw_shared, Hyperprior)
@inner
def draw_shared(
    prior: Hyperprior, counts: Array, means: Array, roots: Array, shared: Array, rng: Generator
) -> None:
    if not len(shared):
        return
    d, squares, occupied = len(prior.centre), 0.0, 0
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
        shape, rate = prior.shapes[j + 1] + occupied * prior.nu / 2, prior.rates[j + 1] + trace / 2
        shared[j + 1] = compiled.draw_gamma_above(shape, rate * prior.floors[j + 1], rng) / rate
    shape, rate = prior.shapes[0] + occupied * d / 2, prior.rates[0] + squares / 2
    shared[0] = compiled.draw_gamma(shape, rng) / rate


@implements(generic.empty_clusters, Hyperprior)
@kernel
def empty_clusters(prior: Hyperprior, shared: Array, size: int) -> Clusters:
    d, kappa = len(prior.centre), _kappa(prior, shared)
    centres, factors, terms = np.zeros((size, d)), np.zeros((size, d, d)), np.zeros((size, 3))
    for b in range(size):
        compiled.add_multiple(centres[b], 1.0, prior.centre)
        _add_scale(prior, shared, factors[b])
        compiled.cholesky(factors[b], d)
        terms[b, PEAK] = prior.gamma_ratios[0] + d / 2 * np.log(kappa / (kappa + 1))
    return kappa, centres, factors, terms, np.empty(d)


@implements(generic.log_predictive, Hyperprior)
@inlined
def log_predictive(
    prior: Hyperprior, clusters: Clusters, b: int, count: int, x: Array, row: int
) -> float:
    (kappa, centres, factors, terms, z), square = clusters, 0.0
    for i in range(len(z)):
        value = x[i, row] - centres[b, i]
        for j in range(i):
            value -= factors[b, i, j] * z[j]
        z[i] = value / factors[b, i, i]
        square += z[i] * z[i]
    terms[b, GROWTH] = np.log(1 + square * (kappa + count) / (kappa + count + 1))
    return terms[b, PEAK] - (prior.nu + count + 1) / 2 * terms[b, GROWTH]


@implements(generic.add_row, Hyperprior)
@inlined
def add_row(prior: Hyperprior, clusters: Clusters, b: int, count: int, x: Array, row: int) -> None:
    kappa, centres, factors, terms, z = clusters
    weight = kappa + count
    for i in range(len(z)):
        z[i] = x[i, row] - centres[b, i]
        centres[b, i] += z[i] / (weight + 1)
    compiled.update_cholesky(factors[b], weight / (weight + 1), z)
    terms[b, HALF_LOG_DET] += terms[b, GROWTH] / 2
    shrink = len(z) / 2 * np.log((weight + 1) / (weight + 2))
    terms[b, PEAK] = prior.gamma_ratios[count + 1] + shrink - terms[b, HALF_LOG_DET]


@implements(generic.draw_conditional, NormalWishart)
@kernel
def draw_conditional(
    posteriors: NormalWishart, s: int, c: int, mean: Array, root: Array, rng: Generator
) -> None:
    centres, kappas, scales, nus = posteriors
    _draw(centres[s, c], kappas[s, c], scales[s, c].copy(), nus[s, c], mean, root, rng)


@implements(generic.add_log_conditionals, NormalWishart)
@inner
def add_log_conditionals(posteriors: NormalWishart, mean: Array, root: Array, logs: Array) -> None:
    (centres, kappas, scales, nus), (k, size), d = posteriors, logs.shape, len(mean)
    log_det = 0.0
    for i in range(d):
        log_det += np.log(root[i, i])
    for b in range(k):
        for s in range(size):
            logs[b, s] += (nus[b, s] - d) * log_det
    for i in range(d):
        for j in range(i + 1):
            precision, first, second = 0.0, mean[i], mean[j]
            for m in range(i, d):
                precision += root[m, i] * root[m, j]
            precision *= 0.5 if i == j else 1.0
            for b in range(k):
                for s in range(size):
                    apart = (first - centres[b, i, s]) * (second - centres[b, j, s])
                    logs[b, s] -= precision * (scales[b, i, j, s] + kappas[b, s] * apart)


@inner
def _draw(
    centre: Array, kappa: float, scale: Array, nu: float, mean: Array, root: Array, rng: Generator
) -> None:
    """Draw `mean` and `root` from a Normal-inverse-Wishart. It spoils `scale`."""
    d = len(mean)
    compiled.whiten(scale, d)
    for i in range(d):  # Bartlett's decomposition, row by row
        for j in range(d):
            root[i, j] = 0.0
        for m in range(i):
            compiled.add_multiple(root[i, : m + 1], rng.standard_normal(), scale[m])
        chi = np.sqrt(2 * compiled.draw_gamma((nu - d + 1 + i) / 2, rng))
        compiled.add_multiple(root[i, : i + 1], chi, scale[i])
    for i in range(d):
        z = rng.standard_normal() / np.sqrt(kappa)
        mean[i] = (z - compiled.dot(root[i, :i], mean)) / root[i, i]
    compiled.add_multiple(mean, 1.0, centre)


@inlined
def _kappa(prior: Hyperprior, shared: Array) -> float:
    return shared[0] if len(shared) else prior.kappa


@inner
def _add_scale(prior: Hyperprior, shared: Array, total: Array) -> None:
    """Add the lower triangle of the scale in force."""
    for i in range(len(total)):
        for j in range(i + 1):
            total[i, j] += prior.scale[i, j] * (shared[i + 1] if len(shared) else 1.0)
