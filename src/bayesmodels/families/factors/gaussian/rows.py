"""What each row says, given the parameters: its density, its scores and its missing cells.

Let o be the cells that a row y has, W the loadings, Psi the diagonal covariance of the noise, and
M = I + W_o' Psi_o^-1 W_o. Then the row's scores are

    z | y_o ~ N(M^-1 W_o' Psi_o^-1 (y_o - mean_o), M^-1),

so nothing larger than k x k is ever inverted. Throughout, `values` has the shape (rows, columns),
is in the scaled units of `Measurements`, and has NaN for a missing cell.
"""

from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.numerics.factors import log_diagonal, outer

TEMPORARIES = 8
"""About how many arrays of a tile's size a `ScoresGivenRows` holds at once."""


class ScoresGivenRows:
    """The normal distribution of each row's scores under each draw, and what follows from it."""

    def __init__(self, parameters: FactorParameters, values: Array) -> None:
        draws, width, k = parameters.loadings.shape
        self.parameters = parameters
        self.present = ~np.isnan(values)
        # Shape (draws, rows, columns), with zero in the gaps.
        self.centred = np.where(self.present, values - parameters.mean[:, None], 0.0)
        # Each column's w w', flattened, so that one product sums them over every row's cells.
        self._loading_products = outer(parameters.loadings).reshape(draws, width, k * k)
        information = self.present @ (self._loading_products / parameters.noise_variances.mT)
        self._precision = information.reshape(draws, len(values), k, k) + np.eye(k)
        projected = self.centred @ parameters.weighted_loadings
        # E[z | row]. Shape (draws, rows, k).
        self.scores = np.linalg.solve(self._precision, projected[..., None])[..., 0]

    @cached_property
    def signal(self) -> Array:
        """E[W z | row]. Shape (draws, rows, columns)."""
        return self.scores @ self.parameters.loadings.mT

    @property
    def cell_means(self) -> Array:
        """The predictive mean that applies to each missing cell. Shape (draws, rows, columns)."""
        return self.parameters.mean[:, None] + self.signal

    @property
    def cell_sds(self) -> Array:
        """The predictive sd that applies to each missing cell. Shape (draws, rows, columns)."""
        covariance = np.linalg.inv(self._precision).reshape(*self.scores.shape[:2], -1)
        return np.sqrt(self.parameters.noise_variances + covariance @ self._loading_products.mT)

    @cached_property
    def covariance_root(self) -> Array:
        """R, where R R' is the covariance of the scores. Shape (draws, rows, k, k)."""
        return np.linalg.inv(self._precision_root).mT

    def log_density(self) -> Array:
        """Give the log density of the cells that each row has. Shape (draws, rows)."""
        residuals = (self.centred - self.signal) * self.present
        log_det = 2 * log_diagonal(self._precision_root)
        return _log_density(residuals, self.scores, log_det, self.parameters, self.present)

    def simulate(self, rng: np.random.Generator) -> Array:
        """Draw all cells jointly, given the rows' scores. Shape (draws, rows, columns)."""
        score_errors = (self.covariance_root @ rng.standard_normal((*self.scores.shape, 1)))[..., 0]
        noise = np.sqrt(self.parameters.noise_variances) * rng.standard_normal(self.centred.shape)
        return self.cell_means + score_errors @ self.parameters.loadings.mT + noise

    @cached_property
    def _precision_root(self) -> Array:
        return np.linalg.cholesky(self._precision)


def tiles(parameters: FactorParameters, rows: Array) -> list[tuple[slice, Array]]:
    """Split the draws and these row numbers into blocks that a `ScoresGivenRows` can hold."""
    width, k = parameters.mean.shape[1], parameters.k
    cells_per_row, cells_per_draw = width + k * k, width * k * k
    return [
        (draws, rows[part])
        for part in blocks(len(rows), 2 * TEMPORARIES * cells_per_row)
        for draws in blocks(
            len(parameters), TEMPORARIES * (len(rows[part]) * cells_per_row + cells_per_draw)
        )
    ]


def log_density(parameters: FactorParameters, values: Array) -> Array:
    """Give the log density of the cells that each row has. Shape (draws, rows)."""
    log_densities = np.empty((len(parameters), len(values)))
    complete_rows, incomplete_rows = _split_by_gaps(values)
    all_present = np.ones((1, values.shape[1]))
    for draws, rows in tiles(parameters, complete_rows):  # these share one k x k precision
        block = parameters[draws]
        residuals = values[rows] - block.mean[:, None]
        scores = residuals @ block.gain
        residuals -= scores @ block.loadings.mT
        log_det = np.linalg.slogdet(block.score_precision)[1][:, None]
        log_densities[draws, rows] = _log_density(residuals, scores, log_det, block, all_present)
    for draws, rows in tiles(parameters, incomplete_rows):
        log_densities[draws, rows] = ScoresGivenRows(parameters[draws], values[rows]).log_density()
    return log_densities


def expected_scores(
    parameters: FactorParameters, values: Array, transform: Array | None = None
) -> Array:
    """Average E[T z | row] over the draws. Shape (rows, k).

    The `transform` T has the shape (draws, k, k), and is the identity by default.
    """
    if transform is None:
        transform = np.tile(np.eye(parameters.k), (len(parameters), 1, 1))
    # A complete row's scores are linear in it, so the linear map can be averaged first.
    gain = parameters.gain @ transform.mT
    averages = values @ gain.mean(axis=0) - (parameters.mean[:, None] @ gain).mean(axis=0)
    _, incomplete_rows = _split_by_gaps(values)
    averages[incomplete_rows] = 0
    for draws, rows in tiles(parameters, incomplete_rows):
        scores = ScoresGivenRows(parameters[draws], values[rows]).scores @ transform[draws].mT
        averages[rows] += scores.sum(axis=0) / len(parameters)
    return averages


def expected_rows(parameters: FactorParameters, values: Array) -> Array:
    """Average E[mean + W z | row] over the draws. Shape (rows, columns)."""
    gain, loadings, mean = parameters.gain, parameters.loadings, parameters.mean[:, None]
    projection = np.tensordot(gain, loadings, axes=([0, 2], [0, 2])) / len(parameters)
    averages = values @ projection
    averages += (mean - mean @ gain @ loadings.mT).mean(axis=0)
    _, incomplete_rows = _split_by_gaps(values)
    averages[incomplete_rows] = 0
    for draws, rows in tiles(parameters, incomplete_rows):
        cell_means = ScoresGivenRows(parameters[draws], values[rows]).cell_means
        averages[rows] += cell_means.sum(axis=0) / len(parameters)
    return averages


def _split_by_gaps(values: Array) -> tuple[Array, Array]:
    """Give the numbers of the complete rows, and those of the others."""
    has_gaps = np.isnan(values).any(axis=1)
    return np.flatnonzero(~has_gaps), np.flatnonzero(has_gaps)


def _log_density(
    residuals: Array, scores: Array, log_det: Array, parameters: FactorParameters, present: Array
) -> Array:
    """Combine the residuals y - W z, the expected scores z and log |M| into log densities.

    With C = W W' + Psi, y' C^-1 y = |(y - W z) / noise_sd|^2 + |z|^2. Both terms are positive, so
    no digits are lost when the noise is small.
    """
    noise = parameters.noise_variances
    squares = (residuals**2 @ (1 / noise.mT))[..., 0] + np.vecdot(scores, scores)
    return -(squares + log_det + (np.log(noise[:, 0]) + LOG_2PI) @ present.T) / 2
