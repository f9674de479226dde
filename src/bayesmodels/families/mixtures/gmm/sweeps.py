"""Kernels for the Gibbs sweeps of a mixture: labels, then components, then what those share.

There are k components in d measured columns. The gaps in `rows.cells` hold draws, which each sweep
renews in place. `shared` holds kappa, nu, df and the scale, as `prior` lays them out. A Student-t
row is a normal one with a Gamma(df / 2, df / 2) precision of its own.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm import conjugate, gaps, likelihood
from bayesmodels.families.mixtures.gmm.conjugate import ComponentPosteriors, ComponentSummary
from bayesmodels.families.mixtures.gmm.likelihood import BLOCK, Components, Workspace
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.pooled_scale import move_scale
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.reallocation import reallocate, reassign
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.compiled import dot, draw_gamma, inner, kernel

STEPS = 2.5, 0.5
"""The sds of two Metropolis moves in the log: for a parameter that the data leave loose, and a tight one."""


@kernel
def run(
    prior: Hyperprior,
    concentration: float,
    rows: PackedRows,
    allowed: Array,
    state: Mixtures,
    draws: Mixtures,
    thin: int,
    rates: tuple[float, float, float],
    rng: Generator,
) -> Array:
    """Advance `state`, one mixture, in place, and copy every `thin`-th into `draws`.

    For each draw it gives a tally of how many of the `thin` sweeps had 0, 1, ..., k components
    occupied. `rates` are the chances that a sweep calls `_redraw_column`, `reallocate` and `reassign`.
    """
    (size, k, d), count = draws.means.shape, len(rows.patterns)
    shared, is_t, levels = state.shared[0], prior.learned[DF], prior.level_starts[-1]
    tally = np.zeros((size, k + 1))
    labels, squares, precisions = np.empty(count, np.int64), np.empty(count), np.empty(count)
    for n in range(count):
        precisions[n] = 1.0
    has_gaps = np.zeros(d, np.bool_)
    for is_absent in rows.absent:
        for column in range(d):
            has_gaps[column] |= is_absent[column]
    posteriors = ComponentPosteriors(np.zeros((k, d)), np.zeros((k, d, d)), np.zeros(k))
    for s in range(size):
        for _ in range(thin):
            draw_labels(rows, allowed, state, labels, squares, rng)
            if is_t:
                _draw_tails(prior, shared, squares, precisions, rng)
            for column in range(d):
                if has_gaps[column] and rng.random() < rates[0]:
                    _redraw_column(prior, shared, rows, column, precisions, labels, k, rng)
            if rng.random() < rates[1]:
                reallocate(prior, concentration, shared, rows, precisions, labels, k, rng)
            summary = summarise(rows, precisions, is_t, labels, k, levels)
            if rng.random() < rates[2]:
                reassign(
                    prior, concentration, shared, rows, allowed, precisions, labels, summary, rng
                )
                summary = summarise(rows, precisions, is_t, labels, k, levels)
            _draw_parameters(prior, concentration, summary, state, posteriors, rng)
            tally[s, int(state.occupied[0])] += 1
        _copy_state(state, draws, s)
    return tally


@inner
def _copy_state(state: Mixtures, draws: Mixtures, s: int) -> None:
    """Copy the one mixture in `state` to place s of `draws`."""
    k, d = state.means.shape[1:]
    draws.occupied[s] = state.occupied[0]
    for i in range(state.shared.shape[1]):
        draws.shared[s, i] = state.shared[0, i]
    for c in range(k):
        draws.log_weights[s, c] = state.log_weights[0, c]
        for level in range(state.log_probabilities.shape[2]):
            draws.log_probabilities[s, c, level] = state.log_probabilities[0, c, level]
        for i in range(d):
            draws.means[s, c, i] = state.means[0, c, i]
            for j in range(d):
                draws.roots[s, c, i, j] = state.roots[0, c, i, j]


@kernel
def draw_labels(
    rows: PackedRows, allowed: Array, state: Mixtures, labels: Array, squares: Array, rng: Generator
) -> None:
    """Draw `labels`, among any that are marked as `allowed`, and the missing cells of `rows`.

    For Student-t components, it sets `squares` to each row's squared distance from its own.
    """
    k, d = state.means.shape[1:]
    components, space = (
        likelihood.components_of(state, np.int64(0), rows),
        likelihood.workspace(k, d),
    )
    remaining = space.spare[1]
    for start in range(0, len(labels), BLOCK):
        count = min(BLOCK, len(labels) - start)
        likelihood.block_densities(rows, start, count, components, space)
        for c in range(len(allowed)):
            for n in range(count):
                space.shares[c, n] -= 0.0 if allowed[c, start + n] else 1e100
        likelihood.normalise_block(space.shares, count, space.spare)
        block_labels = labels[start : start + count]
        for n in range(count):
            remaining[n], block_labels[n] = remaining[n] * rng.random(), 0
        for c in range(k - 1):
            share = space.shares[c]
            for n in range(count):
                remaining[n] -= share[n]
                block_labels[n] += remaining[n] >= 0
        for n in range(count if components.df < np.inf else 0):
            squares[start + n] = space.squares[block_labels[n], n]
        for c in range(k if rows.patterns[start + count - 1] else 0):
            _draw_gaps(rows, start, block_labels, c, components, squares, space, rng)


@inner
def _draw_gaps(
    rows: PackedRows,
    start: int,
    block_labels: Array,
    c: int,
    components: Components,
    squares: Array,
    space: Workspace,
    rng: Generator,
) -> None:
    """Draw the missing cells of component c's rows in a block, and add them to those rows' `squares`."""
    precision, mean, df = components.precisions[c], components.means[c], components.df
    (places, factor, _), residuals, members = space.gaps, space.residuals, space.members
    size = 0
    for n in range(len(block_labels)):
        members[size] = n
        size += block_labels[n] == c and rows.patterns[start + n] > 0
    likelihood.gather(rows, start, size, mean, space)
    first = 0
    while first < size:
        last = gaps.run_end(space.patterns, first, size)
        missing, _ = gaps.fill(
            precision, rows.absent[space.patterns[first]], residuals, first, last, space.gaps
        )
        for m in range(first, last):
            row, width = start + np.int64(members[m]), 1.0
            if df < np.inf:
                width = _draw_precision(df, len(mean) - missing, squares[row], rng) ** -0.5
            for a in range(missing):
                noise = width * rng.standard_normal()
                squares[row] += noise * noise
                for b in range(a + 1):
                    residuals[places[b], m] += noise * factor[a, b]
            for a in range(missing):
                rows.cells[places[a], row] = mean[places[a]] + residuals[places[a], m]
        first = last


@kernel
def _redraw_column(
    prior: Hyperprior,
    shared: Array,
    rows: PackedRows,
    column: int,
    precisions: Array,
    labels: Array,
    k: int,
    rng: Generator,
) -> None:
    """Draw one column's missing cells with the components integrated out.

    Plain Gibbs barely moves a column that is missing in most of a cluster, since the parameters
    follow the last draws of its cells. But under this prior, the regression of a column on the
    others is independent of their distribution. So its posterior needs only the rows that have
    the column, and the gaps are drawn from that regression.
    """
    d = len(rows.cells)
    set_aside = labels.copy()
    for n in range(len(labels)):
        if rows.absent[rows.patterns[n], column]:
            set_aside[n] = -1
    summary = summarise(rows, precisions, prior.learned[DF], set_aside, k, prior.level_starts[-1])
    centres, scales, nus = conjugate.posteriors(prior, shared, summary)
    root, mean, weights = np.zeros((d, d)), np.empty(d), np.empty(d)
    for c in range(k):
        if c == 0 or not prior.tied:
            conjugate.draw_root(prior, scales[c], nus[c], root, rng)
        conjugate.draw_mean(centres[c], shared[KAPPA] + summary.totals[c], root, mean, rng)
        for j in range(d):  # the column's row of the precision matrix
            weights[j] = dot(root[:, column], root[:, j])
        for n in range(len(labels)):
            if labels[n] == c and set_aside[n] < 0:
                shift = rng.standard_normal() * np.sqrt(weights[column] / precisions[n])
                for j in range(d):
                    shift -= weights[j] * (rows.cells[j, n] - mean[j]) * (j != column)
                rows.cells[column, n] = mean[column] + shift / weights[column]


@kernel
def summarise(
    rows: PackedRows, precisions: Array, weighted: bool, labels: Array, k: int, levels: int
) -> ComponentSummary:
    """Return the sufficient statistics of each component's rows, `weighted` by their precisions or not.

    A row whose label is negative counts for none.
    Rows are gathered by label, a stretch at a time, so that sums vectorise within the cache. Each
    stretch's mean and scatter are merged into the running ones, so no large sums are subtracted.
    """
    x, (d, row_count) = rows.cells, rows.cells.shape
    summary = conjugate.empty_summary(k, d, levels)
    counts, totals, means, scatters, level_counts = summary
    work = np.empty((d + 2, min(row_count, 8 * BLOCK)))
    members, sizes = np.empty((k, work.shape[1]), np.uint64), np.empty(k, np.int64)
    shifts = np.empty(d)
    for codes in rows.codes:
        for n in range(row_count):
            if labels[n] >= 0 and codes[n] >= 0:
                level_counts[labels[n], codes[n]] += 1
    for start in range(0, row_count, work.shape[1]):
        for c in range(k):
            sizes[c] = 0
        for n in range(start, min(start + work.shape[1], row_count)):
            if labels[n] >= 0:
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
                shifts[i] = mean - means[c, i]
                means[c, i] += share * shifts[i]
                for j in range(i + 1):
                    between = totals[c] * share * shifts[i] * shifts[j]
                    scatters[c, i, j] += dot(scaled[:count], work[j]) + between
            counts[c], totals[c] = counts[c] + count, totals[c] + total
    return summary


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
    means, roots, starts = state.means[0], state.roots[0], prior.level_starts
    shared = state.shared[0]
    counts = summary.counts
    k, d = means.shape
    if prior.learned[NU]:  # with the components integrated out, since they would pin it down
        log_density = conjugate.log_marginal(prior, shared, summary, posteriors)
        for step in STEPS:
            old = shared[NU]
            least_gain = _propose(prior, shared, NU, step, rng)
            new = conjugate.log_marginal(prior, shared, summary, posteriors)
            shared[NU], log_density = (
                (shared[NU], new) if new - log_density > least_gain else (old, log_density)
            )
    if prior.learned[SCALE]:
        move_scale(prior, shared, summary, posteriors, rng)
    conjugate.draw_log_dirichlet(counts, concentration, state.log_weights[0], rng)
    state.occupied[0] = 0
    for c in range(k):
        state.occupied[0] += counts[c] > 0
        for j in range(len(starts) - 1):
            level_counts = summary.level_counts[c, starts[j] : starts[j + 1]]
            drawn = state.log_probabilities[0, c, starts[j] : starts[j + 1]]
            conjugate.draw_log_dirichlet(level_counts, prior.pseudocount, drawn, rng)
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
