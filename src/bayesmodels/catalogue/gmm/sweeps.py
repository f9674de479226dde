"""The Gibbs sweep of a mixture, in Numba: labels, then components, then what those share."""

from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm import component_kernels as component
from bayesmodels.catalogue.gmm.component_kernels import BLOCK
from bayesmodels.catalogue.gmm.likelihood import log_peaks, normalise_block, normalise_row, row_room
from bayesmodels.catalogue.gmm.reallocation import reallocate
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import draw_gamma, inner, kernel


@kernel
def run(
    prior: Any,
    concentration: float,
    filled: Array,
    incomplete: Array | None,
    state: Mixtures,
    draws: Mixtures,
    thin: int,
    move_rate: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Advance `state`, one mixture, in place, and copy every `thin`-th into `draws`.

    For each draw it gives the log likelihood at the last sweep's start, and how many of the `thin`
    sweeps had 0, 1, ..., k components occupied. `move_rate` is the chance that a sweep tries a
    reallocation.
    """
    size, k, d = draws.means.shape
    log_likelihoods, tally = np.empty(size), np.zeros((size, k + 1))
    labels, shared = np.empty(filled.shape[1], np.int64), state.shared[0]
    room = np.empty((k + d + 2, BLOCK))
    for s in range(size):
        for _ in range(thin):
            log_likelihoods[s] = draw_labels(prior, filled, incomplete, state, labels, room, rng)
            if k > 1 and rng.random() < move_rate:
                reallocate(prior, concentration, shared, filled, labels, k, rng)
            counts, statistics = summarise(prior, filled, labels, k)
            _draw_parameters(prior, concentration, counts, statistics, state, rng)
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
    return log_likelihoods, tally


@kernel
def draw_labels(
    prior: Any,
    filled: Array,
    incomplete: Array | None,
    state: Mixtures,
    labels: Array,
    room: Array,
    rng: np.random.Generator,
) -> float:
    """Draw `labels`, and the missing cells of `filled`. It gives the log likelihood.

    `room` is (k + d + 2, BLOCK).
    """
    means, roots, (k, d) = state.means[0], state.roots[0], state.means.shape[1:]
    complete = filled.shape[1] if incomplete is None else filled.shape[1] - len(incomplete)
    parts, total = (log_peaks(state.log_weights[0], roots), means, roots), 0.0
    shares, work, left = room[:k], room[k:], room[-1]
    for start in range(0, complete, BLOCK):
        count = min(BLOCK, complete - start)
        component.block_densities(prior, filled, start, count, parts, shares, work)
        total += normalise_block(shares, count, work)
        own = labels[start : start + count]
        for n in range(count):
            left[n], own[n] = left[n] * rng.random(), 0
        for c in range(k - 1):
            share = shares[c]
            for n in range(count):
                left[n] -= share[n]
                own[n] += left[n] >= 0
    if incomplete is not None:
        found, scratch = row_room(k, d)
        chance, residuals, spreads = found
        for n in range(len(incomplete)):
            component.row_densities(prior, incomplete[n], parts, found, scratch)
            total += normalise_row(chance)
            c, rest = 0, rng.random() - chance[0]
            while rest >= 0 and c < k - 1:
                c += 1
                rest -= chance[c]
            labels[complete + n] = c
            component.add_gap_noise(prior, residuals[c], spreads[c], rng)
            for i in range(d):
                if np.isnan(incomplete[n, i]):
                    filled[i, complete + n] = means[c, i] + residuals[c, i]
    return total


@kernel
def summarise(prior: Any, x: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Each component's count and statistics. Rows are sorted by label, so that sums vectorise."""
    counts, places = np.zeros(k, np.int64), np.zeros(k, np.uint64)
    order = np.empty(len(labels), np.uint64)
    for label in labels:
        counts[label] += 1
    for c in range(1, k):
        places[c] = places[c - 1] + np.uint64(counts[c - 1])
    for n in range(len(labels)):
        order[places[labels[n]]] = n
        places[labels[n]] += np.uint64(1)
    return counts, component.sufficient_statistics(prior, x, order, counts)


@inner
def _draw_parameters(
    prior: Any,
    concentration: float,
    counts: Array,
    statistics: Array,
    state: Mixtures,
    rng: np.random.Generator,
) -> None:
    weights, means, roots = state.log_weights[0], state.means[0], state.roots[0]
    shared, occupied, total = state.shared[0], 0, 0.0
    for c in range(len(counts)):
        weights[c] = draw_gamma(concentration + counts[c], rng)
        total += weights[c]
        if counts[c] > 0:
            occupied += 1
            component.draw_component(
                prior, shared, counts[c], statistics[c], means[c], roots[c], rng
            )
    state.occupied[0] = occupied
    # Empty components are integrated out, and drawn afterwards: they would only hold this back.
    component.draw_shared(prior, counts, means, roots, shared, rng)
    for c in range(len(counts)):
        weights[c] = np.log(weights[c] / total)
        if counts[c] == 0:
            component.draw_component(
                prior, shared, counts[c], statistics[c], means[c], roots[c], rng
            )
