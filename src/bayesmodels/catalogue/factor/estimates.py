"""Optima, in scaled units. Given the noise, the best loadings are principal axes (Jöreskog 1967)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.factor.prior import CommonFactors
from bayesmodels.catalogue.pca.estimates import expected_spectrum
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.rows import Parameters
from bayesmodels.catalogue.pca.spectrum import Spectrum, from_root
from bayesmodels.core.arrays import Array

LEAST_NOISE = 1e-13
MOST_STEPS, STARTS = 300, 5
MOST_WORK = 2e10
"""Roughly the multiplications that EM, or further starts, may spend."""


@dataclass(frozen=True, eq=False)
class Estimate:
    spectrum: Spectrum
    """That of the rows, with missing cells replaced by their expected contribution."""
    loadings: Array
    noise: Array
    """Variances."""
    converged: bool = True

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.spectrum.mean[None], self.loadings[None], np.sqrt(self.noise)[None])

    @property
    def unexplained(self) -> Array:
        """The share of each column's variance, given all the others, that is noise."""
        return 1 - np.sum(self.parameters.gain[0] * self.loadings, axis=1)


def root_of(spectrum: Spectrum) -> Array:
    """R, where the covariance is R'R."""
    return np.sqrt(spectrum.sums[: len(spectrum.axes), None] / spectrum.rows) * spectrum.axes


def whitened(spectrum: Spectrum, noise: Array) -> Spectrum:
    """The spectrum of the covariance, with each column in units of its noise."""
    return from_root(spectrum.mean, root_of(spectrum) / np.sqrt(noise), 1)


def profile(
    spectrum: Spectrum, noise: Array | None, k: int, prior: CommonFactors | None
) -> Estimate:
    """The maximum likelihood, times any prior of the log noise. Without a start, it tries a few."""
    rows, root = spectrum.rows, root_of(spectrum)
    shape, rate = (prior.noise_shape, prior.noise_rate) if prior else (0, 0)
    variances, width = np.sum(root**2, axis=0), root.shape[1]

    def loss(logs: Array) -> tuple[float, Array]:
        own = whitened(spectrum, np.exp(logs))
        left = own.sums.copy()
        left[:k] = np.minimum(left[:k], 1)
        value = logs.sum() + left.sum() + np.log(np.maximum(own.sums[:k], 1)).sum()
        slopes = 1 - (left[: len(own.axes)] @ own.axes**2)
        penalty = 2 / rows * (rate * np.exp(logs) - shape * logs).sum()
        return value + penalty, slopes + 2 / rows * (rate * np.exp(logs) - shape)

    starts = [noise]
    if noise is None:
        starts = [variances / 2]
        if rows > width + 1:  # what the other columns leave unexplained
            starts.insert(0, 1 / np.diag(np.linalg.inv(root.T @ root + 1e-14 * np.eye(width))))
        if k and 500 * STARTS * root.size * len(root) < MOST_WORK:
            starts += list(variances * np.random.default_rng(0).uniform(0.05, 1, (STARTS, width)))
    bounds = [(np.log(LEAST_NOISE), np.log(variances.max() + 1) + 3)] * width
    logs = [np.log(np.maximum(np.asarray(start), LEAST_NOISE)) for start in starts]
    _, best, converged = min((_minimise(loss, each, bounds) for each in logs), key=lambda e: e[0])
    own = whitened(spectrum, np.exp(best))
    loadings = own.axes[:k].T * np.sqrt(np.maximum(own.sums[:k] - 1, 0))
    return Estimate(spectrum, np.exp(best / 2)[:, None] * loadings, np.exp(best), converged)


def posterior_mode(
    spectrum: Spectrum, noise: Array | None, k: int, prior: CommonFactors
) -> Estimate:
    """In unconstrained loadings and noise sds, given a spectrum `with_prior_mean`."""
    start, count = profile(spectrum, noise, k, prior), spectrum.rows + 1
    root, width = root_of(spectrum) * np.sqrt(spectrum.rows / count), len(start.noise)
    # Steps across the factors' subspace are the size of the noise, and those within it their own.
    sds = np.sqrt(start.noise)[:, None]
    axes, lengths, _ = np.linalg.svd(start.loadings / sds, full_matrices=False)

    def stretched(step: Array) -> Array:
        return step + axes * lengths @ (axes.T @ step)

    def at(x: Array) -> Estimate:
        loadings = start.loadings + sds * stretched(x[width:].reshape(width, k))
        return Estimate(spectrum, loadings, start.noise * np.exp(x[:width]))

    def loss(x: Array) -> tuple[float, Array]:
        own = at(x)
        w, psi, gain = own.loadings, own.noise, own.parameters.gain[0]
        scores = root @ gain
        residual = root - scores @ w.T
        misfit = np.sum(residual**2, axis=0) / psi
        value = np.linalg.slogdet(own.parameters.precision[0])[1] + np.log(psi).sum()
        value += misfit.sum() + np.sum(scores**2)
        value -= (2 * prior.log_kernel(w, psi) + np.log(psi).sum()) / count
        shrinkage = w @ np.linalg.inv(prior.loading_scale**2 * np.eye(k) + w.T @ w)
        by_w = 2 * (gain - (residual / psi).T @ scores + (width + k) / count * shrinkage)
        by_noise = (2 * prior.noise_rate * psi - 2 * prior.noise_shape + 1) / count
        return value, np.append(own.unexplained - misfit + by_noise, stretched(sds * by_w))

    bounds = [(-10, 10)] * width + [(-np.inf, np.inf)] * (width * k)
    _, best, converged = _minimise(loss, np.zeros(len(bounds)), bounds)
    return Estimate(spectrum, at(best).loadings, at(best).noise, converged)


def estimate(
    data: Measurements, maximise: Callable[[Spectrum, Array | None], Estimate], settled: float
) -> Estimate:
    """`maximise` solves the problem for complete rows, from some noise. EM deals with the rest."""
    found = maximise(data.spectrum, None)
    if data.complete:
        return found
    (values, weights), last, k = data.weighted(), -np.inf, found.loadings.shape[1]
    work = values.size * values.shape[1] * (k + 1) + 2000 * len(values)
    for _ in range(int(np.clip(MOST_WORK / work, 30, MOST_STEPS))):
        spectrum, log_likelihood = expected_spectrum(found.parameters, values, weights)
        found, change, last = maximise(spectrum, found.noise), log_likelihood - last, log_likelihood
        if abs(change) < settled:
            break
    return Estimate(found.spectrum, found.loadings, found.noise, found.converged and change < 1e-3)


def _minimise(
    loss: Callable[[Array], tuple[float, Array]], start: Array, bounds: list[tuple[float, float]]
) -> tuple[float, Array, bool]:
    from scipy.optimize import minimize

    options = {"ftol": 1e-14, "gtol": 1e-7, "maxiter": 2000}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.fun, found.x, found.status != 1
