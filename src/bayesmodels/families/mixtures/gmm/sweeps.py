"""Kernels for the Gibbs sweeps of a mixture: labels, then components, then what those share.

There are k components in d columns. `filled` holds all the rows as (d, rows), with those that have
gaps last and their missing cells drawn. `incomplete` holds those rows as (rows, d), with NaN.
`shared` holds kappa, nu, df and the scale, as `prior` lays them out. A Student-t row is a normal
one with a Gamma(df / 2, df / 2) precision of its own.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm import conjugate, likelihood
from bayesmodels.families.mixtures.gmm.conjugate import ComponentPosteriors, ComponentSummary
from bayesmodels.families.mixtures.gmm.likelihood import BLOCK
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.reallocation import reallocate, reassign
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.compiled import add_multiple, dot, draw_gamma, inner, kernel

STEPS = 2.5, 0.5
"""The sds of two Metropolis moves in the log: for a parameter that the data leave loose, and a tight one."""


@kernel
def run(
    prior: Hyperprior,
    concentration: float,
    filled: Array,
    incomplete: Array | None,
    state: Mixtures,
    draws: Mixtures,
    thin: int,
    rates: tuple[float, float],
    rng: Generator,
) -> Array:
    """Advance `state`, one mixture, in place, and copy every `thin`-th into `draws`.

    For each draw it gives a tally of how many of the `thin` sweeps had 0, 1, ..., k components
    occupied. `rates` are the chances that a sweep calls `reallocate` and `reassign`.
    """
    size, k, d = draws.means.shape
    rows = filled.shape[1]
    shared = state.shared[0]
    tally = np.zeros((size, k + 1))
    labels = np.empty(rows, np.int64)
    squares = np.empty(rows)
    precisions = np.zeros(rows)
    for n in range(rows):
        precisions[n] = 1.0
    posteriors = ComponentPosteriors(np.zeros((k, d)), np.zeros((k, d, d)), np.zeros(k))
    for s in range(size):
        for _ in range(thin):
            draw_labels(filled, incomplete, state, labels, squares, rng)
            if prior.learned[DF]:
                _draw_tails(prior, shared, squares, precisions, rng)
            if rng.random() < rates[0]:
                reallocate(prior, concentration, shared, filled, precisions, labels, k, rng)
            summary = summarise(filled, precisions, prior.learned[DF], labels, k)
            if rng.random() < rates[1]:
                reassign(prior, concentration, shared, filled, precisions, labels, summary, rng)
                summary = summarise(filled, precisions, prior.learned[DF], labels, k)
            _draw_parameters(prior, concentration, summary, state, posteriors, rng)
            tally[s, int(state.occupied[0])] += 1
        draws.occupied[s] = state.occupied[0]
        for i in range(len(shared)):
            draws.shared[s, i] = shared[i]
        for c in range(k):
            draws.log_weights[s, c] = state.log_weights[0, c]
            for i in range(d):
                draws.means[s, c, i] = state.means[0, c, i]
                for j in range(d):
                    draws.roots[s, c, i, j] = state.roots[0, c, i, j]
    return tally


@kernel
def draw_labels(
    filled: Array,
    incomplete: Array | None,
    state: Mixtures,
    labels: Array,
    squares: Array,
    rng: Generator,
) -> None:
    """Draw `labels`, and the missing cells of `filled`.

    For Student-t components, it sets `squares` to each row's squared distance from its own.
    """
    means, roots, (k, d) = state.means[0], state.roots[0], state.means.shape[1:]
    complete = filled.shape[1] if incomplete is None else filled.shape[1] - len(incomplete)
    df = state.shared[0, DF]
    parts = likelihood.log_peaks(state.log_weights[0], roots), means, roots, df
    shares = np.empty((k, BLOCK))
    block_squares = np.empty((k, BLOCK))
    work = np.empty((d + 2, BLOCK))
    remaining = work[-1]
    for start in range(0, complete, BLOCK):
        count = min(BLOCK, complete - start)
        likelihood.block_densities(filled, start, count, parts, shares, block_squares, work)
        likelihood.normalise_block(shares, count, work)
        block_labels = labels[start : start + count]
        for n in range(count):
            remaining[n], block_labels[n] = remaining[n] * rng.random(), 0
        for c in range(k - 1):
            share = shares[c]
            for n in range(count):
                remaining[n] -= share[n]
                block_labels[n] += remaining[n] >= 0
        for n in range(count if df < np.inf else 0):
            squares[start + n] = block_squares[block_labels[n], n]
    if incomplete is not None:
        scratch = likelihood.row_scratch(k, d)
        probabilities, distances, residuals, spreads, _, _ = scratch
        for n in range(len(incomplete)):
            _, cells = likelihood.row_densities(incomplete[n], parts, scratch)
            c, rest = 0, rng.random() - probabilities[0]
            while rest >= 0 and c < k - 1:
                c += 1
                rest -= probabilities[c]
            square = distances[c]
            width = 1.0 if df == np.inf else _draw_precision(df, cells, square, rng) ** -0.5
            for m in range(d - cells):
                noise = width * rng.standard_normal()
                add_multiple(residuals[c], noise, spreads[c, m])
                square += noise * noise
            labels[complete + n], squares[complete + n] = c, square
            for i in range(d):
                if np.isnan(incomplete[n, i]):
                    filled[i, complete + n] = means[c, i] + residuals[c, i]


@kernel
def summarise(
    x: Array, precisions: Array, weighted: bool, labels: Array, k: int
) -> ComponentSummary:
    """Return the sufficient statistics of each component's rows, `weighted` by their precisions or not.

    Rows are gathered by label, a stretch at a time, so that sums vectorise within the cache. Each
    stretch's mean and scatter are merged into the running ones, so no large sums are subtracted.
    """
    d, rows = x.shape
    counts, totals, means = np.zeros(k), np.zeros(k), np.zeros((k, d))
    scatters = np.zeros((k, d, d))
    work = np.empty((d + 2, min(rows, 8 * BLOCK)))
    members, sizes = np.empty((k, work.shape[1]), np.uint64), np.empty(k, np.int64)
    gaps = np.empty(d)
    for start in range(0, rows, work.shape[1]):
        for c in range(k):
            sizes[c] = 0
        for n in range(start, min(start + work.shape[1], rows)):
            members[labels[n], sizes[labels[n]]] = n
            sizes[labels[n]] += 1
        for c in range(k):
            count = sizes[c]
            member_rows = members[c]
            weights = work[d]
            scaled = work[d + 1]
            total = 0.0
            for n in range(count):
                weights[n] = precisions[member_rows[n]] if weighted else 1.0
                total += weights[n]
            share = total / max(totals[c] + total, 1e-300)
            for i in range(d if count else 0):
                column, residual, mean = x[i], work[i], 0.0
                for n in range(count):
                    residual[n] = column[member_rows[n]]
                    mean += weights[n] * residual[n]
                mean /= total
                for n in range(count):
                    residual[n] -= mean
                    scaled[n] = weights[n] * residual[n]
                gaps[i] = mean - means[c, i]
                means[c, i] += share * gaps[i]
                for j in range(i + 1):
                    between = totals[c] * share * gaps[i] * gaps[j]
                    scatters[c, i, j] += dot(scaled[:count], work[j]) + between
            counts[c], totals[c] = counts[c] + count, totals[c] + total
    return ComponentSummary(counts, totals, means, scatters)


@inner
def _draw_parameters(
    prior: Hyperprior,
    concentration: float,
    summary: ComponentSummary,
    state: Mixtures,
    posteriors: ComponentPosteriors,
    rng: Generator,
) -> None:
    """Draw nu, the weights, the components, kappa and the scale into `state`, given the labels."""
    weights, means, roots = state.log_weights[0], state.means[0], state.roots[0]
    shared = state.shared[0]
    counts = summary.counts
    k, d = means.shape
    total = 0.0
    if prior.learned[NU]:  # with the components integrated out, since they would pin it down
        log_density = conjugate.log_marginal(prior, shared, summary, posteriors)
        for step in STEPS:
            old = shared[NU]
            least_gain = _propose(prior, shared, NU, step, rng)
            new = conjugate.log_marginal(prior, shared, summary, posteriors)
            shared[NU], log_density = (
                (shared[NU], new) if new - log_density > least_gain else (old, log_density)
            )
    state.occupied[0] = 0
    for c in range(k):
        weights[c] = draw_gamma(concentration + counts[c], rng)
        total += weights[c]
        state.occupied[0] += counts[c] > 0
    for c in range(k):
        weights[c] = np.log(weights[c] / total)
    # Empty components are integrated out, and drawn last: they would only hold the scale back.
    for empty in range(2 if state.occupied[0] < k else 1):
        conjugate.condition(prior, shared, summary, posteriors)
        for c in range(k):
            if prior.tied and c > 0:
                for i in range(d):
                    for j in range(d):
                        roots[c, i, j] = roots[0, i, j]
            elif empty == (counts[c] == 0 and not prior.tied):
                conjugate.draw_root(prior, posteriors.scales[c], posteriors.nus[c], roots[c], rng)
            if empty == (counts[c] == 0):
                kappa = shared[KAPPA] + summary.totals[c]
                conjugate.draw_mean(posteriors.centres[c], kappa, roots[c], means[c], rng)
        if prior.learned[SCALE] and not empty:
            conjugate.draw_kappa_and_scale(prior, counts, means, roots, shared, rng)


@inner
def _draw_tails(
    prior: Hyperprior, shared: Array, squares: Array, precisions: Array, rng: Generator
) -> None:
    """Draw df with the rows' precisions integrated out, and then draw those precisions."""
    d, rows = len(prior.centre), len(squares)
    log_density = _log_t(shared[DF], d, squares)
    for step in STEPS:
        old = shared[DF]
        least_gain = _propose(prior, shared, DF, step * min(0.6, 15 / np.sqrt(rows)), rng)
        new = _log_t(shared[DF], d, squares)
        shared[DF], log_density = (
            (shared[DF], new) if new - log_density > least_gain else (old, log_density)
        )
    for n in range(rows):
        precisions[n] = _draw_precision(shared[DF], d, squares[n], rng)


@inner
def _log_t(df: float, d: int, squares: Array) -> float:
    """Return the log density of standard Student-t rows with these squared distances."""
    total, product = 0.0, 1.0
    for n in range(len(squares)):
        product *= 1 + squares[n] / df
        if product > 1e150:  # one log serves many rows
            total, product = total + np.log(product), 1.0
    return len(squares) * likelihood.log_constant(df, d) - (df + d) / 2 * (total + np.log(product))


@inner
def _draw_precision(df: float, cells: int, square: float, rng: Generator) -> float:
    """Draw a row's precision from Gamma((df + cells) / 2, (df + squared distance) / 2)."""
    return 2 * draw_gamma((df + cells) / 2, rng) / (df + square)


@inner
def _propose(prior: Hyperprior, shared: Array, at: int, step: float, rng: Generator) -> float:
    """Move one element of `shared` by a random walk in the log of its excess over its floor.

    It returns how much the log likelihood must gain for Metropolis to accept the move.
    """
    old = shared[at]
    floor = prior.floors[at]
    move = step * rng.standard_normal()
    shared[at] = new = floor + (old - floor) * np.exp(move)
    gain = (prior.shapes[at] - 1) * np.log(new / old) - prior.rates[at] * (new - old) + move
    return np.log(rng.random()) - gain
