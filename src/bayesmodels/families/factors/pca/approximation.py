"""A cheap approximation to PCA's posterior. It screens each k, and sets the samplers' coordinates.

The loadings W split into a subspace and the k x k matrix W'W. Laplace's method suits the second, as
in Minka (2000), but fails for the subspace when a component is weak or columns outnumber rows.
There, the direction x of component j has a Bingham density on a sphere,

    exp(-sum_i P_ji x_i^2 / 2),    P_ji = (S_j - S_i) (1 / noise - 1 / (signal_j + noise)),

where S_i is the sum of squares along the sample's axis i, and signal_j is the squared length of the
component. Its saddlepoint integral (Kume and Wood 2005) holds however diffuse the density is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.factors.gaussian.prior import log_cauchy_constant
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.families.factors.gaussian.tied_noise import AxisVariances, maximum_likelihood
from bayesmodels.families.factors.pca.prior import LowRank
from bayesmodels.numerics.special import log_multigamma

STARTING_SIGNAL = 0.1
"""This share of the noise is added to each signal at the start, so that a zero one has a log."""
MOST_LOG_CHANGE = 20.0
"""How far the search may move a log variance. The bound keeps trial steps from overflowing."""
DIFFERENCE_STEP = 1e-4
"""The step in a log variance for differences of the exact gradient."""
LEAST_CURVATURE = 0.25
"""It caps the sd of a log variance at 2, where the posterior is too flat for Laplace's method."""
MOST_NEWTON_STEPS = 60
"""A bound on the search for a saddlepoint, which mostly takes a few steps."""


@dataclass(frozen=True, eq=False)
class PCAApproximation:
    """The place, spread and mass of the posterior, for one k."""

    variances: AxisVariances
    """The mode in the log variances, with the components' directions integrated out."""
    tilts: Array
    """The mean squared cosine between a component and an axis left out. Shape (k, columns - k)."""
    curvatures: Array
    """Minus the second derivative of the log posterior in each log signal, then in the log noise."""
    log_evidence: float
    """In scaled units, as if the rows were complete."""


class _BinghamIntegrals(NamedTuple):
    """Saddlepoint results for the k components' directions."""

    log_mean: float
    """The leading term of the log mean of each density over its sphere, summed over components."""
    tilts: Array
    """E[x_i^2]. Shape (k, columns - k)."""
    correction: float
    """The next terms of `log_mean`. They vary slowly, so the search leaves them out."""


def approximate(spectrum: Spectrum, k: int, prior: LowRank) -> PCAApproximation:
    """Approximate the posterior, given a spectrum that has absorbed the prior of the mean."""
    rows, width = spectrum.rows, len(spectrum.mean)
    mode = _marginal_mode(spectrum, k, prior)
    log_density, gradient = _log_posterior(mode, spectrum, prior)
    # Signals do not interact, so one difference gives the curvature of them all.
    curvatures, is_signal = np.ones(k + 1), np.arange(k + 1) < k
    for moved in (is_signal, ~is_signal):
        moved_gradient = _log_posterior(mode + DIFFERENCE_STEP * moved, spectrum, prior)[1]
        slopes = (gradient - moved_gradient)[moved] / DIFFERENCE_STEP
        curvatures[moved] = np.maximum(slopes, LEAST_CURVATURE)

    variances = _from_logs(mode)
    directions = _bingham_integrals(_eigenvalue_gaps(spectrum, k), variances)
    log_constants = (
        log_cauchy_constant(width, k, prior.loading_scale)
        + width * k / 2 * np.log(np.pi)  # with the next term, the Jacobian from W to W'W
        - log_multigamma(width / 2, k)
        + width / 2 * np.log(prior.kappa / (prior.kappa + rows))  # the mean, integrated out
    )
    log_volume = np.sum(LOG_2PI - np.log(curvatures)) / 2
    log_volume += _log_off_diagonal_volume(variances, curvatures[:k], rows)
    log_evidence = float(log_density + directions.correction + log_constants + log_volume)
    return PCAApproximation(variances, directions.tilts, curvatures, log_evidence)


def _marginal_mode(spectrum: Spectrum, k: int, prior: LowRank) -> Array:
    """Maximise `_log_posterior`, in steps of about one sd from the maximum likelihood."""
    from scipy.optimize import minimize

    rows, width = spectrum.rows, len(spectrum.mean)
    best = maximum_likelihood(spectrum, k).variances
    signal = best.signal + STARTING_SIGNAL * best.noise
    start = np.log(np.append(signal, best.noise))
    signal_sds = np.minimum(1, (best.signal + best.noise) / signal / np.sqrt(rows))
    sds = np.append(signal_sds, 1 / np.sqrt(rows * (width - k)))
    at_start = _log_posterior(start, spectrum, prior)[0]

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = _log_posterior(start + sds * z, spectrum, prior)
        return at_start - value, -sds * gradient

    bounds = [(-MOST_LOG_CHANGE / sd, MOST_LOG_CHANGE / sd) for sd in sds]
    return start + sds * minimize(loss, np.zeros(k + 1), jac=True, bounds=bounds, tol=1e-7).x


def _log_posterior(log_variances: Array, spectrum: Spectrum, prior: LowRank) -> tuple[float, Array]:
    """Give the log density of the k log signals and the log noise, and its gradient.

    The components' directions are integrated out, and constants are left to `approximate`.
    """
    squares, rows = spectrum.sums_of_squares, spectrum.rows
    width, k, variances = len(squares), len(log_variances) - 1, _from_logs(log_variances)
    signal, noise, totals = variances.signal, variances.noise, variances.eigenvalues(width)
    gaps, prior_ratio = _eigenvalue_gaps(spectrum, k), signal / prior.loading_scale**2
    directions = _bingham_integrals(gaps, variances)
    value = variances.log_likelihood(squares, rows) + directions.log_mean
    value += np.sum(width * log_variances[:k] - (width + k) * np.log1p(prior_ratio)) / 2
    value += float(prior.log_noise_density(np.sqrt(noise))) + np.log(np.sqrt(noise) / 2)

    # A component that tilts away from its axis leaves this much scatter to the noise.
    lost_squares = np.sum(gaps * directions.tilts, axis=1)
    by_total = (squares / totals - rows) / totals / 2
    by_total[:k] -= lost_squares / totals[:k] ** 2 / 2
    by_log_signal = signal * by_total[:k]
    by_log_signal += (width - (width + k) * prior_ratio / (1 + prior_ratio)) / 2
    by_log_noise = noise * by_total.sum() + lost_squares.sum() / noise / 2
    by_log_noise += 0.5 - noise / (noise + prior.noise_scale**2)
    return float(value), np.append(by_log_signal, by_log_noise)


def _from_logs(log_variances: Array) -> AxisVariances:
    return AxisVariances(np.exp(log_variances[:-1]), float(np.exp(log_variances[-1])))


def _eigenvalue_gaps(spectrum: Spectrum, k: int) -> Array:
    """Give S_j - S_i, for each component j and each axis i left out. Shape (k, columns - k)."""
    return spectrum.sums_of_squares[:k, None] - spectrum.sums_of_squares[k:]


def _bingham_integrals(gaps: Array, variances: AxisVariances) -> _BinghamIntegrals:
    """Integrate each component's Bingham density over its sphere, by the saddlepoint method.

    The sphere of component j also has k - j directions within the subspace, for which P is zero.
    The saddlepoint t solves sum_i 1 / (P_ji + t) = 1, over all the sphere's directions.
    """
    signal, noise = variances.signal, variances.noise
    precisions = gaps * (signal / (signal + noise) / noise)[:, None]
    k, left_out = precisions.shape
    inside = np.arange(k, 0, -1.0)
    saddlepoint, dimension = inside.copy(), inside + left_out
    for _ in range(MOST_NEWTON_STEPS):
        tilts = 1 / (precisions + saddlepoint[:, None])
        total = tilts.sum(axis=1) + inside / saddlepoint
        total_of_squares = (tilts**2).sum(axis=1) + inside / saddlepoint**2
        if np.all(total < 1 + 1e-12):  # it falls to 1 from above
            break
        saddlepoint += (total - 1) * total / total_of_squares
    leading = saddlepoint + np.log(tilts).sum(axis=1) - inside * np.log(saddlepoint)
    leading += dimension * (np.log(dimension) - 1)  # less its value for a uniform density
    correction = -np.log(total_of_squares * dimension) / 2 - (total_of_squares - 1 / dimension) / 6
    return _BinghamIntegrals(float(leading.sum() / 2), tilts, float(correction.sum()))


def _log_off_diagonal_volume(variances: AxisVariances, curvatures: Array, rows: float) -> float:
    """Give Laplace's log volume for the cells (i, j) of W'W, in units of sqrt(signal_i signal_j)."""
    signal = variances.signal
    i, j = np.triu_indices(len(signal), 1)
    signal_share = signal / (signal + variances.noise)
    from_data = rows * signal_share[i] * signal_share[j]
    # Between two weak components the prior adds to the curvature, as it does on the diagonal.
    likeness = np.minimum(signal[i], signal[j]) / np.maximum(signal[i], signal[j])
    from_prior = likeness * np.maximum(2 * np.sqrt(curvatures[i] * curvatures[j]) - from_data, 0)
    return float(np.sum(LOG_2PI - np.log(from_data + from_prior)) / 2)
