"""The maximum likelihood and the posterior mode: closed forms, inside EM if cells are missing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.rows import Conditional, Parameters, tiles
from bayesmodels.catalogue.pca.spectrum import Spectrum, Variances, from_scatter, typical_variances
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError

MOST_STEPS = 1000
MOST_WORK = 2e10
"""Roughly the multiplications that EM may spend, beyond its first `LEAST_STEPS`."""
LEAST_STEPS = 60
SETTLED_NATS = 1e-7
CLOSE_NATS = 1e-3
CENTRING_COMPONENTS = 10

type Maximiser = Callable[[Spectrum], tuple[Spectrum, Variances]]


@dataclass(frozen=True, eq=False)
class Estimate:
    spectrum: Spectrum
    """That of the rows, with missing cells replaced by their expected contribution."""
    variances: Variances
    log_likelihood: float = np.nan
    """Of the cells present, if some are missing."""
    converged: bool = True

    @property
    def parameters(self) -> Parameters:
        signal = self.variances.signal
        loadings = self.spectrum.axes[: len(signal)].T * np.sqrt(signal)
        return Parameters(self.spectrum.mean[None], loadings[None], np.sqrt([self.variances.noise]))


def estimate(
    data: Measurements, k: int, maximise: Maximiser, settled: float = SETTLED_NATS
) -> Estimate:
    """`maximise` solves the problem for complete rows."""
    if k > data.most_components:
        raise data.no_noise(k)
    found = Estimate(*maximise(data.spectrum))
    if data.complete:
        return found
    values, weights = data.weighted()
    (count, width), last = values.shape, -np.inf
    work = width**2 * (count * (k + 1) + 10 * width) + 2000 * count
    for _ in range(int(np.clip(MOST_WORK / work, LEAST_STEPS, MOST_STEPS))):
        spectrum, log_likelihood = expected_spectrum(found.parameters, values, weights)
        found, change, last = (
            Estimate(*maximise(spectrum)),
            abs(log_likelihood - last),
            log_likelihood,
        )
        if found.variances.noise <= data.least_variance:
            raise data.no_noise(k)
        if change < settled + 1e-13 * abs(log_likelihood):
            break
    return Estimate(found.spectrum, found.variances, last, change < CLOSE_NATS)


def typical(data: Measurements, k: int) -> Estimate:
    """A point in the bulk of the posterior, whatever the prior."""
    return estimate(data, k, lambda each: (each, typical_variances(each, k)), CLOSE_NATS)


def central_row(data: Measurements) -> Array:
    """The middle of the data, in the user's units.

    It must lie in their subspace to within the noise, however small that is. The means of columns
    with different rows missing do not.
    """
    if data.complete:
        return data.origin
    values, _ = data.present.weighted(data.origin)
    if (whole := ~np.isnan(values).any(axis=1)).any():
        return data.origin + values[whole].mean(axis=0)
    for k in range(min(CENTRING_COMPONENTS, data.most_components), 0, -1):
        with suppress(DataError):
            return data.origin + data.scale * typical(data, k).spectrum.mean
    return data.origin


def expected_spectrum(
    parameters: Parameters, values: Array, weights: Array
) -> tuple[Spectrum, float]:
    """EM's expectation over the missing cells alone, and the log likelihood of the others."""
    count, width = round(weights.sum()), values.shape[1]
    scatter, total, log_likelihood = np.zeros((width, width)), np.zeros(width), 0.0
    for _, rows in tiles(parameters, np.arange(len(values))):
        row = Conditional(parameters, values[rows])
        absent, own = ~row.present, weights[rows]
        filled = np.where(absent, row.signal[0], row.centred[0])
        gaps = absent.any(axis=1)
        spread = (row.root[0, gaps].mT @ parameters.loadings[0].T) * absent[gaps, None]
        spread = (spread * np.sqrt(own[gaps, None, None])).reshape(-1, width)
        scatter += filled.T * own @ filled + spread.T @ spread
        scatter[np.diag_indices(width)] += parameters.noise[0, 0] * (own @ absent)
        total += own @ filled
        log_likelihood += float(row.log_density()[0] @ own)
    scatter -= np.outer(total, total) / count
    return from_scatter(parameters.mean[0] + total / count, scatter, count), log_likelihood
