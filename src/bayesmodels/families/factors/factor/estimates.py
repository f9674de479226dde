"""Point estimates of a factor analysis, in standardised units.

Given the noise variances Psi, the most likely loadings are the leading principal axes of the columns
in units of their noise (Jöreskog 1967). So the likelihood is maximised over log Psi alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.gaussian.em import MOST_MULTIPLICATIONS, run_em
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.spectrum import Spectrum

LEAST_NOISE = 1e-13
"""The least noise variance of a standardised column that the search tries. Less is mere rounding."""
EM_STEP_LIMITS = (30, 300)
"""The steps that EM may take on the costliest tables, and on the cheapest. Each runs a search."""
RANDOM_STARTS = 5
"""The likelihood can have several modes, as when k is too large, so small tables get more starts."""
MOST_LOG_NOISE_CHANGE = 10.0
"""How far the search for the mode may move a log noise. The bound keeps steps from overflowing."""
SEARCH_OPTIONS = {"ftol": 1e-14, "gtol": 1e-7, "maxiter": 2000}
"""The losses are per row, and flat near a Heywood case, so SciPy's defaults would stop too soon."""


@dataclass(frozen=True, eq=False)
class FactorEstimate:
    """A point estimate of a factor analysis."""

    spectrum: Spectrum
    """The rows' spectrum, in which missing cells count by their expected contribution."""
    loadings: Array
    """Shape (columns, k)."""
    noise: Array
    """The noise variances. Shape (columns,)."""
    converged: bool = True

    @property
    def parameters(self) -> FactorParameters:
        noise_sd = np.sqrt(self.noise)
        return FactorParameters(self.spectrum.mean[None], self.loadings[None], noise_sd[None])

    @property
    def noise_shares(self) -> Array:
        """The share of each column's variance, given all the other columns, that is noise."""
        return 1 - np.sum(self.parameters.gain[0] * self.loadings, axis=1)


type Maximiser = Callable[[Spectrum, Array | None], FactorEstimate]
"""It solves the problem for complete rows, from these noise variances or from starts of its own."""


class _Minimum(NamedTuple):
    loss: float
    point: Array
    converged: bool


def maximise_with_gaps(data: Measurements, maximise: Maximiser, tolerance: float) -> FactorEstimate:
    """Apply `maximise`, inside EM to this `tolerance` in nats if any cells are missing."""
    start = maximise(data.spectrum, None)
    if data.complete:
        return start
    estimate, _, converged = run_em(
        data,
        start,
        lambda spectrum, last: maximise(spectrum, last.noise),
        tolerance,
        EM_STEP_LIMITS,
    )
    return replace(estimate, converged=estimate.converged and converged)


def maximise_profile(
    spectrum: Spectrum, start: Array | None, k: int, prior: CommonFactors | None
) -> FactorEstimate:
    """Maximise the likelihood, times the `prior`'s density of the log noise if it is given.

    If e are the eigenvalues of the covariance in units of the noise, minus twice the log likelihood
    of a row is log |Psi| + sum (1 + log e) over the factors + sum e over the other axes, plus a
    constant. A factor whose eigenvalue is below one has no loadings, and counts with the others.
    """
    shape, rate = (prior.noise_shape, prior.noise_rate) if prior else (0, 0)
    variances = np.sum(spectrum.covariance_root**2, axis=0)

    def loss(log_noise: Array) -> tuple[float, Array]:
        noise = np.exp(log_noise)
        whitened = spectrum.whitened(noise)
        eigenvalues = whitened.sums_of_squares
        unexplained = np.append(np.minimum(eigenvalues[:k], 1), eigenvalues[k:])
        value = log_noise.sum() + unexplained.sum() + np.log(np.maximum(eigenvalues[:k], 1)).sum()
        value += 2 / spectrum.rows * (rate * noise - shape * log_noise).sum()
        gradient = 1 - unexplained[: len(whitened.axes)] @ whitened.axes**2
        return value, gradient + 2 / spectrum.rows * (rate * noise - shape)

    # The upper bound is far above any column's variance, and only keeps steps from overflowing.
    bounds = [(np.log(LEAST_NOISE), np.log(variances.max() + 1) + 3)] * len(variances)
    starts = _starting_noises(spectrum, k) if start is None else [start]
    minima = (_minimise(loss, np.log(np.maximum(noise, LEAST_NOISE)), bounds) for noise in starts)
    best = min(minima, key=lambda minimum: minimum.loss)
    noise = np.exp(best.point)
    whitened = spectrum.whitened(noise)
    loadings = whitened.axes[:k].T * np.sqrt(np.maximum(whitened.sums_of_squares[:k] - 1, 0))
    return FactorEstimate(spectrum, np.sqrt(noise)[:, None] * loadings, noise, best.converged)


def posterior_mode(
    spectrum: Spectrum, start: Array | None, k: int, prior: CommonFactors
) -> FactorEstimate:
    """Find the mode in unconstrained loadings and noise sds, from near the maximum likelihood.

    The spectrum must have absorbed the prior of the mean, which then counts as one more row.
    """
    origin, count = maximise_profile(spectrum, start, k, prior), spectrum.rows + 1
    root, width = spectrum.scatter_root / np.sqrt(count), len(origin.noise)
    noise_sds = np.sqrt(origin.noise)[:, None]
    axes, lengths, _ = np.linalg.svd(origin.loadings / noise_sds, full_matrices=False)

    def precondition(step: Array) -> Array:
        """Give steps out of the factors' subspace the noise's size, and those in it the factors'."""
        return step + axes * lengths @ (axes.T @ step)

    def estimate_at(point: Array) -> FactorEstimate:
        loadings = origin.loadings + noise_sds * precondition(point[width:].reshape(width, k))
        return FactorEstimate(spectrum, loadings, origin.noise * np.exp(point[:width]))

    def loss(point: Array) -> tuple[float, Array]:
        """Give minus twice the log posterior for each row, and its gradient."""
        estimate = estimate_at(point)
        loadings, noise, parameters = estimate.loadings, estimate.noise, estimate.parameters
        gain = parameters.gain[0]
        scores = root @ gain
        residuals = root - scores @ loadings.T
        residual_squares = np.sum(residuals**2, axis=0) / noise
        value = np.linalg.slogdet(parameters.score_precision[0])[1] + np.log(noise).sum()
        value += residual_squares.sum() + np.sum(scores**2)
        # The last term is the Jacobian from the noise variances to their sds.
        value -= (2 * prior.log_kernel(loadings, noise) + np.log(noise).sum()) / count

        prior_spread = prior.loading_scale**2 * np.eye(k) + loadings.T @ loadings
        shrinkage = (width + k) / count * loadings @ np.linalg.inv(prior_spread)
        by_loadings = 2 * (gain - (residuals / noise).T @ scores + shrinkage)
        by_log_noise = estimate.noise_shares - residual_squares
        by_log_noise += (2 * prior.noise_rate * noise - 2 * prior.noise_shape + 1) / count
        return value, np.append(by_log_noise, precondition(noise_sds * by_loadings))

    bounds = [(-MOST_LOG_NOISE_CHANGE, MOST_LOG_NOISE_CHANGE)] * width
    bounds += [(-np.inf, np.inf)] * (width * k)
    best = _minimise(loss, np.zeros(len(bounds)), bounds)
    return replace(estimate_at(best.point), converged=best.converged)


def _starting_noises(spectrum: Spectrum, k: int) -> list[Array]:
    """List noise variances from which to search, each of shape (columns,)."""
    root = spectrum.covariance_root
    variances, width = np.sum(root**2, axis=0), root.shape[1]
    starts = [variances / 2]
    if spectrum.rows > width + 1:  # each column's variance given all the others bounds its noise
        precision = np.linalg.inv(root.T @ root + LEAST_NOISE / 10 * np.eye(width))
        starts.insert(0, 1 / np.diag(precision))
    search_cost = 500 * root.size * len(root)  # some dozens of singular value decompositions
    if k and RANDOM_STARTS * search_cost < MOST_MULTIPLICATIONS:
        # The stream is fixed, so that an optimum does not depend on the user's seed.
        starts += list(
            variances * np.random.default_rng(0).uniform(0.05, 1, (RANDOM_STARTS, width))
        )
    return starts


def _minimise(
    loss: Callable[[Array], tuple[float, Array]], start: Array, bounds: list[tuple[float, float]]
) -> _Minimum:
    from scipy.optimize import minimize

    result = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=SEARCH_OPTIONS
    )
    # Status 1 means that it ran out of steps. A failed line search only means that rounding rules.
    return _Minimum(result.fun, result.x, result.status != 1)
