"""Point estimates when all columns share one noise variance (Tipping and Bishop 1999).

The best loadings then lie along the sample's own principal axes, so only the variances along those
are left to find. They are `pca`'s closed forms. `factor` uses them to find the middle of a table
with gaps.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.errors import DataError
from bayesmodels.families.factors.gaussian.degeneracy import no_noise_error
from bayesmodels.families.factors.gaussian.em import CONVERGED_NATS, OPTIMUM_NATS, run_em
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.spectrum import Spectrum

EM_STEP_LIMITS = (60, 1000)
"""The steps that EM may take on the costliest tables, and on the cheapest."""
CENTRING_COMPONENTS = 10
"""The most components with which to fill gaps for `central_row`. More would cost time."""


@dataclass(frozen=True, eq=False)
class AxisVariances:
    """A covariance along the sample's axes: `signal` in each of the first k, and `noise` in all."""

    signal: Array
    """The squared length of each column of the loadings. Shape (k,)."""
    noise: float

    def eigenvalues(self, width: int) -> Array:
        """Give the covariance's variance along each of the `width` axes."""
        return np.pad(self.signal, (0, width - len(self.signal))) + self.noise

    def log_likelihood(self, sums_of_squares: Array, rows: float) -> float:
        """Give the log likelihood of complete rows with these sums of squares along the axes."""
        variances = self.eigenvalues(len(sums_of_squares))
        log_dets = rows * (np.log(variances) + LOG_2PI).sum()
        return float(-(log_dets + (sums_of_squares / variances).sum()) / 2)


@dataclass(frozen=True, eq=False)
class TiedEstimate:
    """A point estimate of a factor model with tied noise."""

    spectrum: Spectrum
    """The rows' spectrum, in which missing cells count by their expected contribution."""
    variances: AxisVariances
    log_likelihood: float = np.nan
    """The log likelihood of the cells that are present. Only EM finds it."""
    converged: bool = True

    @property
    def parameters(self) -> FactorParameters:
        signal, noise = self.variances.signal, self.variances.noise
        loadings = self.spectrum.axes[: len(signal)].T * np.sqrt(signal)
        return FactorParameters(self.spectrum.mean[None], loadings[None], np.sqrt([noise]))


def maximum_likelihood(spectrum: Spectrum, k: int) -> TiedEstimate:
    """Maximise the likelihood of complete rows. The noise is the mean of the eigenvalues left out."""
    variances = spectrum.sums_of_squares / spectrum.rows
    noise = float(variances[k:].mean())
    return TiedEstimate(spectrum, AxisVariances(np.maximum(variances[:k] - noise, 0), noise))


def maximise_with_gaps(
    data: Measurements,
    k: int,
    maximise: Callable[[Spectrum], TiedEstimate],
    tolerance: float = OPTIMUM_NATS,
) -> TiedEstimate:
    """Apply `maximise`, which needs complete rows, inside EM if any cells are missing.

    It raises a `DataError` if k components leave no noise to measure.
    """
    if k > data.most_components:
        raise no_noise_error(data, k)
    start = maximise(data.spectrum)
    if data.complete:
        return start

    def m_step(spectrum: Spectrum, _: TiedEstimate) -> TiedEstimate:
        estimate = maximise(spectrum)
        if estimate.variances.noise <= data.least_variance:
            raise no_noise_error(data, k)
        return estimate

    estimate, log_likelihood, converged = run_em(data, start, m_step, tolerance, EM_STEP_LIMITS)
    return replace(estimate, log_likelihood=log_likelihood, converged=converged)


def typical_estimate(data: Measurements, k: int) -> TiedEstimate:
    """Find a point in the bulk of the posterior, whatever the prior."""
    return maximise_with_gaps(data, k, partial(_with_unbiased_noise, k=k), CONVERGED_NATS)


def central_row(data: Measurements) -> Array:
    """Find the middle of the data, in the user's units, for the default prior of the mean.

    It must lie in the rows' subspace to within the noise, however small that is. The means of
    columns that lack different rows do not, so the complete rows or a fitted model give it.
    """
    if data.complete:
        return data.origin
    values, _ = data.nonempty.weighted(data.origin)
    if (is_complete := ~np.isnan(values).any(axis=1)).any():
        return data.origin + values[is_complete].mean(axis=0)
    for k in range(min(CENTRING_COMPONENTS, data.most_components), 0, -1):
        with suppress(DataError):  # this k leaves no noise
            return data.origin + data.scale * typical_estimate(data, k).spectrum.mean
    return data.origin


def _with_unbiased_noise(spectrum: Spectrum, k: int) -> TiedEstimate:
    """Estimate as `maximum_likelihood` does, less the k + 1 rows that the mean and axes use up.

    With missing cells, that keeps the noise from collapsing where the likelihood is unbounded.
    """
    variances = spectrum.sums_of_squares / spectrum.rows
    noise = float(variances[k:].mean()) * spectrum.rows / max(spectrum.rows - k - 1, 1)
    if k:
        noise = float(min(noise, variances[k - 1]))
    return TiedEstimate(spectrum, AxisVariances(variances[:k] - noise, noise))
