"""EM over the missing cells of a factor model.

Only the missing cells are treated as unknown, and not the scores. The M step is then the whole
solution for complete rows, and few iterations are needed unless most cells are missing.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.rows import ScoresGivenRows, tiles
from bayesmodels.families.factors.gaussian.spectrum import Spectrum

MOST_MULTIPLICATIONS = 2e10
"""What a search for an optimum may spend beyond its least effort: some seconds of processor time."""
OPTIMUM_NATS = 1e-7
"""The change in log likelihood at which to stop, for an optimum that the user will see."""
CONVERGED_NATS = 1e-3
"""A run that ends with a larger change than this is reported as not converged."""
RELATIVE_ROUNDING = 1e-13
"""The share of a log likelihood that rounding can change, which no tolerance can get below."""


class PointEstimate(Protocol):
    """What an M step gives."""

    @property
    def parameters(self) -> FactorParameters:
        """The estimate, as a single draw."""


class EMResult[E](NamedTuple):
    """The last estimate, and the log likelihood of the present cells at the one before it."""

    estimate: E
    log_likelihood: float
    converged: bool


def run_em[E: PointEstimate](
    data: Measurements,
    estimate: E,
    maximise: Callable[[Spectrum, E], E],
    tolerance: float,
    step_limits: tuple[int, int],
) -> EMResult[E]:
    """Improve an `estimate` until the log likelihood changes by less than `tolerance` nats.

    `maximise` solves the problem for complete rows, and gets the last estimate as a start. The
    number of steps allowed falls with their cost, between the two `step_limits`.
    """
    values, weights = data.weighted_rows()
    (count, width), k = values.shape, estimate.parameters.k
    # The scatter of the filled rows, its eigenvectors, and a small solve for each row.
    step_cost = width**2 * (count * (k + 1) + 10 * width) + 2000 * count
    steps = int(np.clip(MOST_MULTIPLICATIONS / step_cost, *step_limits))
    expect = partial(_expected_spectrum, values=values, weights=weights)
    return iterate(expect, estimate, maximise, tolerance, steps)


def iterate[E: PointEstimate](
    expect: Callable[[FactorParameters], tuple[Spectrum, float]],
    estimate: E,
    maximise: Callable[[Spectrum, E], E],
    tolerance: float,
    steps: int,
) -> EMResult[E]:
    """Take at most so many steps of EM. `expect` gives the expected spectrum, and the log likelihood."""
    previous = -np.inf
    for _ in range(steps):
        spectrum, log_likelihood = expect(estimate.parameters)
        estimate = maximise(spectrum, estimate)
        change, previous = abs(log_likelihood - previous), log_likelihood
        if change < tolerance + RELATIVE_ROUNDING * abs(log_likelihood):
            break
    return EMResult(estimate, log_likelihood, change < CONVERGED_NATS)


def _expected_spectrum(
    parameters: FactorParameters, values: Array, weights: Array
) -> tuple[Spectrum, float]:
    """Do the E step under one draw: give the expected scatter, and the present cells' log density.

    A row adds the outer product of its filled-in cells, and the covariance of its missing cells m,
    which is W_m Cov(z | row) W_m' + Psi_m.
    """
    count, width = round(weights.sum()), values.shape[1]
    scatter, total, log_likelihood = np.zeros((width, width)), np.zeros(width), 0.0
    for _, rows in tiles(parameters, np.arange(len(values))):
        given = ScoresGivenRows(parameters, values[rows])
        absent, row_weights = ~given.present, weights[rows]
        filled = np.where(absent, given.signal[0], given.centred[0])
        has_gaps = absent.any(axis=1)
        gap_roots = given.covariance_root[0, has_gaps].mT @ parameters.loadings[0].T
        gap_roots *= absent[has_gaps, None] * np.sqrt(row_weights[has_gaps, None, None])
        gap_roots = gap_roots.reshape(-1, width)
        scatter += filled.T * row_weights @ filled + gap_roots.T @ gap_roots
        scatter[np.diag_indices(width)] += parameters.noise_variances[0, 0] * (row_weights @ absent)
        total += row_weights @ filled
        log_likelihood += float(given.log_density()[0] @ row_weights)
    scatter -= np.outer(total, total) / count
    mean = parameters.mean[0] + total / count
    return Spectrum.from_scatter(mean, scatter, count), log_likelihood
