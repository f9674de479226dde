"""The posterior mode of a probabilistic PCA of complete rows, in unconstrained loadings and sigma.

The loadings lie along the sample's axes. Given the noise variance, the total variance
v = signal + noise along each of the first k solves a quadratic,

    (S - n v)(v - noise + scale^2) = (columns + k) v^2,

where S is the sum of squares along that axis, n counts the rows and the prior of the mean, and
scale is that of the loadings' prior. So the search is over the noise alone.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.families.factors.gaussian.tied_noise import AxisVariances, TiedEstimate
from bayesmodels.families.factors.pca.prior import LowRank

GRID_POINTS = 200
"""A component that vanishes leaves its variance to the noise, so a grid must find the best mode."""


def posterior_mode(spectrum: Spectrum, k: int, prior: LowRank) -> TiedEstimate:
    """Find the mode, given a spectrum that has absorbed the prior of the mean."""
    from scipy.optimize import minimize_scalar

    squares, count = spectrum.sums_of_squares, spectrum.rows + 1
    leading, power, squared_scale = squares[:k], len(squares) + k, prior.loading_scale**2

    def deviance_by_axis(signal: Array, noise: float) -> Array:
        total = signal + noise
        return count * np.log(total) + leading / total + power * np.log1p(signal / squared_scale)

    def best_given(log_noise: float) -> AxisVariances:
        noise = float(np.exp(log_noise))
        # The quadratic is (count + power) v^2 - linear v - constant = 0.
        linear = leading - count * (squared_scale - noise)
        constant = leading * (squared_scale - noise)
        root = np.sqrt(np.maximum(linear**2 + 4 * (count + power) * constant, 0))
        signal = np.maximum((linear + root) / (2 * (count + power)) - noise, 0)
        beats_zero = deviance_by_axis(signal, noise) < deviance_by_axis(np.zeros(k), noise)
        return AxisVariances(np.where(beats_zero, signal, 0.0), noise)

    def loss(log_noise: float) -> float:
        variances = best_given(log_noise)
        log_prior = float(prior.log_noise_density(np.sqrt(variances.noise)))
        log_prior -= power / 2 * np.log1p(variances.signal / squared_scale).sum()
        return float(-log_prior - variances.log_likelihood(squares, count))

    # The grid runs from well below the maximum likelihood to above the largest variance.
    lowest, highest = np.log(squares[k:].mean() / count) - 2, np.log(squares[0] / count) + 1
    grid, spacing = np.linspace(lowest, highest, GRID_POINTS, retstep=True)
    start = min(grid, key=loss)
    refined = minimize_scalar(
        lambda shift: loss(start + shift), bounds=(-spacing, spacing), options={"xatol": 1e-10}
    )
    return TiedEstimate(spectrum, best_given(start + refined.x))
