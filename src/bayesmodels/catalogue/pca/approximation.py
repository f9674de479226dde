"""A cheap picture of the posterior: it screens each k, and sets the sampler's coordinates.

The loadings split into a subspace and the k x k matrix W'W. Laplace's method suits the second, as
in Minka (2000), but fails for the subspace when a component is weak or columns outnumber rows.
There, the direction x of component j has a Bingham density on a sphere,

    exp(-sum_i P_i x_i^2 / 2),    P_i = (sums_j - sums_i) (1 / noise - 1 / (signal_j + noise)),

whose saddlepoint integral (Kume and Wood 2005) holds however diffuse it is.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.pca.prior import LowRank, log_cauchy_constant
from bayesmodels.catalogue.pca.spectrum import Spectrum, Variances, maximum_likelihood
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.special import log_multigamma


@dataclass(frozen=True, eq=False)
class Approximation:
    variances: Variances
    """Typical values."""
    tilts: Array
    """(k, columns - k): the mean squared cosine between a component and each axis left out."""
    curvatures: Array
    """Of the log posterior in each log signal, and last in the log noise."""
    log_evidence: float


def approximate(spectrum: Spectrum, k: int, prior: LowRank) -> Approximation:
    """From a spectrum `with_prior_mean`."""
    from scipy.optimize import minimize

    sums, rows, width = spectrum.sums, spectrum.rows, len(spectrum.sums)
    best = maximum_likelihood(spectrum, k)
    start = np.log(np.append(best.signal + 0.1 * best.noise, best.noise))
    step = np.append(
        np.minimum(1, (best.signal + best.noise) / np.exp(start[:k]) / np.sqrt(rows)),
        1 / np.sqrt(rows * (width - k)),
    )
    base = _log_posterior(start, spectrum, prior)[0]

    def loss(z: Array) -> tuple[float, Array]:
        value, slopes = _log_posterior(start + step * z, spectrum, prior)
        return base - value, -step * slopes

    bounds = [(-20 / each, 20 / each) for each in step]
    logs = start + step * minimize(loss, 0 * start, jac=True, bounds=bounds, tol=1e-7).x
    value, slopes = _log_posterior(logs, spectrum, prior)
    # Signals do not interact, so one difference gives the curvature of them all.
    curvatures = np.ones(k + 1)
    for part in (np.arange(k + 1) < k, np.arange(k + 1) == k):
        moved = _log_posterior(logs + 1e-4 * part, spectrum, prior)[1]
        curvatures[part] = np.maximum((slopes - moved)[part] / 1e-4, 0.25)

    found = Variances(np.exp(logs[:k]), float(np.exp(logs[k])))
    _, tilts, correction = _bingham(_gaps(sums, k) * _contrast(found)[:, None])
    constants = (
        log_cauchy_constant(width, k, prior.loading_scale)
        + width * k / 2 * np.log(np.pi)
        - log_multigamma(width / 2, k)
        + width / 2 * np.log(prior.kappa / (prior.kappa + rows))
    )
    volume = np.sum(LOG_2PI - np.log(curvatures)) / 2 + _off_diagonal(found, curvatures[:k], rows)
    return Approximation(found, tilts, curvatures, float(value + correction + constants + volume))


def _log_posterior(logs: Array, spectrum: Spectrum, prior: LowRank) -> tuple[float, Array]:
    """Of the log signals and the log noise, with directions integrated out; and its gradient."""
    sums, rows, width, k = spectrum.sums, spectrum.rows, len(spectrum.sums), len(logs) - 1
    signal, noise = np.exp(logs[:k]), float(np.exp(logs[k]))
    at, gaps = Variances(signal, noise), _gaps(sums, k)
    total, ratio = at.along(width), signal / prior.loading_scale**2
    directions, tilts, _ = _bingham(gaps * _contrast(at)[:, None])
    value = at.log_likelihood(sums, rows) + directions
    value += np.sum(width * logs[:k] - (width + k) * np.log1p(ratio)) / 2
    value += float(prior.log_noise_density(np.sqrt(noise))) + np.log(np.sqrt(noise) / 2)

    lost = np.sum(gaps * tilts, axis=1)  # the scatter that a tilted component leaves to the noise
    by_total = (sums / total - rows) / total / 2
    by_total[:k] -= lost / total[:k] ** 2 / 2
    by_signal = signal * by_total[:k] + (width - (width + k) * ratio / (1 + ratio)) / 2
    by_noise = noise * by_total.sum() + lost.sum() / noise / 2
    by_noise += 0.5 - noise / (noise + prior.noise_scale**2)
    return float(value), np.append(by_signal, by_noise)


def _gaps(sums: Array, k: int) -> Array:
    return sums[:k, None] - sums[k:]


def _contrast(variances: Variances) -> Array:
    return variances.signal / (variances.signal + variances.noise) / variances.noise


def _bingham(precisions: Array) -> tuple[float, Array, float]:
    """The log mean of each row's density over its sphere, summed; E[x^2]; and a correction.

    The sphere of component j also has k - j directions within the subspace, which cost nothing.
    """
    k, rest = precisions.shape
    free = np.arange(k, 0, -1.0)
    shift, size = free.copy(), free + rest
    for _ in range(60):  # Newton's method, for sum 1 / (P + shift) = 1
        tilts = 1 / (precisions + shift[:, None])
        first, second = tilts.sum(1) + free / shift, (tilts**2).sum(1) + free / shift**2
        if np.all(first < 1 + 1e-12):
            break
        shift += (first - 1) * first / second
    leading = shift + np.log(tilts).sum(1) - free * np.log(shift) - size + size * np.log(size)
    correction = -np.log(second * size) / 2 - (second - 1 / size) / 6
    return float(leading.sum() / 2), tilts, float(correction.sum())


def _off_diagonal(variances: Variances, curvatures: Array, rows: float) -> float:
    """The log volume of the off-diagonal cells of W'W, each in units of its two diagonal ones."""
    signal = variances.signal
    i, j = np.triu_indices(len(signal), 1)
    share = signal / (signal + variances.noise)
    by_data = rows * share[i] * share[j]
    # Between two weak components the prior adds to the curvature, as it does on the diagonal.
    alike = np.minimum(signal[i], signal[j]) / np.maximum(signal[i], signal[j])
    added = alike * np.maximum(2 * np.sqrt(curvatures[i] * curvatures[j]) - by_data, 0)
    return float(np.sum(LOG_2PI - np.log(by_data + added)) / 2)
