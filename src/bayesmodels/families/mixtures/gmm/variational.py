"""Kernels for variational Bayes: a mixture's fit, and its lower bound on the evidence.

The labels are taken as independent of each other and of the components, whose posterior is then
the conjugate one under the rows' expected statistics (Attias 2000). The hyperparameters in `shared`
are held at their mode. A fit is kept as the one mixture that gives the rows their variational
probabilities, so its weights include each component's charge for being uncertain.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.mixtures.gmm import conjugate
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary
from bayesmodels.families.mixtures.gmm.likelihood import expected_summary
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.prior import KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, inner, kernel, whiten

NU_STEP = 0.3
"""The step in log(nu - its floor) by which the slope and the curvature in nu are measured."""
LONGEST_NU_MOVE = 1.0
"""The most that this log moves at once, since the parabola holds only nearby."""


@kernel
def climb(
    prior: Hyperprior,
    concentration: float,
    rows: PackedRows,
    state: Mixtures,
    steps: int,
    tolerance: float,
    learns_shared: bool,
) -> tuple[float, ComponentSummary]:
    """Improve `state` in place, for so many steps or until one changes the bound by under `tolerance`.

    It returns the rows' expected statistics, and a lower bound on log p(rows | shared). With z for
    the labels, and expectations under `state`, the bound is (Cheeseman and Stutz 1996)

        log p(rows | state) - E log p(rows, z | state) + log p(rows, expected z | shared).
    """
    bound, step = -np.inf, 0
    while True:
        previous = bound
        bound, summary = expected_summary(rows, state)
        bound -= _expected_log_density(state, summary)
        recentre(summary, state.means[0])
        bound += conjugate.log_joint(prior, concentration, state.shared[0], summary)
        if step == steps or not abs(bound - previous) > tolerance:
            return bound, summary
        if learns_shared:
            update_shared(prior, summary, state.shared[0])
        update_components(prior, concentration, summary, state)
        step += 1


@inner
def _expected_log_density(state: Mixtures, summary: ComponentSummary) -> float:
    """Return E log p(rows, labels | state), from statistics that are about the state's own means."""
    (k, d), total = summary.means.shape, 0.0
    for c in range(k):
        root, scatter = state.roots[0, c], summary.scatters[c]
        peak = state.log_weights[0, c] - d * LOG_2PI / 2
        for i in range(d):
            peak += np.log(root[i, i])
            for j in range(i + 1):
                below = dot(root[i, :j], scatter[j])
                total -= root[i, j] * (below + root[i, j] * scatter[j, j] / 2)
        total += summary.counts[c] * peak
        total += dot(summary.level_counts[c], state.log_probabilities[0, c])
    return total


@kernel
def recentre(summary: ComponentSummary, means: Array) -> None:
    """Turn the result of `expected_summary` at these `means` into a usual summary, in place."""
    for c in range(len(means)):
        shift, total = summary.means[c], max(summary.totals[c], 1e-300)
        for i in range(len(shift)):
            shift[i] /= total
        add_outer(summary.scatters[c], -total, shift)
        add_multiple(shift, 1.0, means[c])


@kernel
def update_components(
    prior: Hyperprior, concentration: float, summary: ComponentSummary, state: Mixtures
) -> None:
    """Set the weights, means, roots and probabilities of `state` to those that the summary implies."""
    (k, d), shared, starts = summary.means.shape, state.shared[0], prior.level_starts
    centres, scales, nus = conjugate.posteriors(prior, shared, summary)
    _expected_logs(summary.counts, concentration, state.log_weights[0])
    state.occupied[0] = 0
    for c in range(k):
        state.occupied[0] += summary.counts[c] >= 0.5
        whiten(scales[c], d)
        charge = d / (shared[KAPPA] + summary.totals[c])
        for i in range(d):
            charge += np.log(nus[c] / 2) - _digamma((nus[c] - i % prior.block) / 2)
            state.means[0, c, i] = centres[c, i]
            for j in range(i + 1):
                state.roots[0, c, i, j] = np.sqrt(nus[c]) * scales[c, i, j]
        state.log_weights[0, c] -= charge / 2
        for j in range(len(starts) - 1):
            counts = summary.level_counts[c, starts[j] : starts[j + 1]]
            logs = state.log_probabilities[0, c, starts[j] : starts[j + 1]]
            _expected_logs(counts, prior.pseudocount, logs)


@kernel
def update_shared(prior: Hyperprior, summary: ComponentSummary, shared: Array) -> None:
    """Move nu, kappa and the scale towards their mode, with the components integrated out.

    A joint mode would make all the components alike. Nu takes a Newton step and the others an EM
    step, each in the log of its excess over its floor.
    """
    if not prior.learned[SCALE]:
        return
    if prior.learned[NU]:
        _update_nu(prior, summary, shared)
    k, d = summary.means.shape
    centres, scales, nus = conjugate.posteriors(prior, shared, summary)
    squares, traces, occupied = 0.0, np.zeros(d), 0
    for c in range(k):
        if summary.counts[c] < 0.5:
            continue
        occupied += 1
        whiten(scales[c], d)
        squares += d / (shared[KAPPA] + summary.totals[c])
        for i in range(d):
            z = 0.0
            for j in range(i + 1):
                z += scales[c, i, j] * (centres[c, j] - prior.centre[j])
                traces[j] += nus[c] * scales[c, i, j] ** 2
            squares += nus[c] * z * z
    shared[KAPPA] = _gamma_mode(prior, KAPPA, occupied * d / 2, squares / 2)
    nu, copies = shared[NU] - d + prior.block, max(occupied, 1) if prior.tied else 1
    stretch = nu / (prior.floors[NU] - d + prior.block)
    for j in range(len(shared) - SCALE):
        shape, rate = occupied * nu / 2 / copies, stretch * traces[j] / 2 / copies
        shared[SCALE + j] = _gamma_mode(prior, SCALE + j, shape, rate)


@kernel
def _update_nu(prior: Hyperprior, summary: ComponentSummary, shared: Array) -> None:
    """Take a Newton step in log(nu - its floor), by central differences."""
    floor, scratch = prior.floors[NU], conjugate.posteriors(prior, shared, summary)
    middle, log_densities = np.log(shared[NU] - floor), np.empty(3)
    for side in range(3):
        log_excess = middle + (side - 1) * NU_STEP
        shared[NU] = nu = floor + np.exp(log_excess)
        log_prior = (prior.shapes[NU] - 1) * np.log(nu) - prior.rates[NU] * nu + log_excess
        log_densities[side] = log_prior + conjugate.log_marginal(prior, shared, summary, scratch)
    slope = (log_densities[2] - log_densities[0]) / (2 * NU_STEP)
    curvature = (2 * log_densities[1] - log_densities[0] - log_densities[2]) / NU_STEP**2
    move = slope / max(curvature, abs(slope) / LONGEST_NU_MOVE, 1e-300)
    shared[NU] = floor + np.exp(middle + move)


@inner
def _gamma_mode(prior: Hyperprior, at: int, added_shape: float, added_rate: float) -> float:
    """Return the value of an element of `shared` at which the log of its excess is most probable.

    That is the larger root of a quadratic, since its conditional is a Gamma above its floor.
    """
    shape, rate = prior.shapes[at] + added_shape, prior.rates[at] + added_rate
    edge = rate * prior.floors[at]
    return (shape + edge + np.sqrt((shape - edge) ** 2 + 4 * edge)) / (2 * rate)


@inner
def _expected_logs(counts: Array, pseudocount: float, out: Array) -> None:
    """Write E log p into `out`, for probabilities p that are Dirichlet(pseudocount + counts)."""
    total = 0.0
    for count in counts:
        total += pseudocount + count
    of_total = _digamma(total)
    for i in range(len(counts)):
        out[i] = _digamma(pseudocount + counts[i]) - of_total


@inner
def _digamma(x: float) -> float:
    """Return the digamma function to four decimals, by its recurrence and asymptotic series."""
    total = 0.0
    while x < 4:
        total -= 1 / x
        x += 1
    return total + np.log(x) - 1 / (2 * x) - 1 / (12 * x * x)
