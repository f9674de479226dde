"""What one row says, given the parameters: its density, its scores and its missing cells.

For the cells o that are present, with noise variances Psi and M = W_o' Psi_o^-1 W_o + I,

    z | y_o ~ N(M^-1 W_o' Psi_o^-1 (y_o - mean_o), M^-1),

so nothing larger than k x k is ever inverted. Everything here is in scaled units.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks


@dataclass(frozen=True, eq=False)
class Parameters:
    mean: Array
    """(draws, columns)."""
    loadings: Array
    """(draws, columns, k)."""
    sigma: Array
    """(draws,), or (draws, columns) if each column has its own."""

    def __len__(self) -> int:
        return len(self.sigma)

    def __getitem__(self, draws: slice) -> "Parameters":
        return Parameters(self.mean[draws], self.loadings[draws], self.sigma[draws])

    @property
    def k(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def noise(self) -> Array:
        """Each column's noise variance: (draws, 1, columns)."""
        return np.broadcast_to(self.sigma.reshape(len(self), -1) ** 2, self.mean.shape)[:, None]

    @cached_property
    def weighted(self) -> Array:
        """Psi^-1 W."""
        return self.loadings / self.noise.mT

    @cached_property
    def gain(self) -> Array:
        """Psi^-1 W M^-1, which takes a complete, centred row to its scores: (draws, columns, k)."""
        return self.weighted @ np.linalg.inv(self.precision)

    @cached_property
    def precision(self) -> Array:
        """M for a complete row: (draws, k, k)."""
        return self.loadings.mT @ self.weighted + np.eye(self.k)

    def simulate(self, count: int, rng: np.random.Generator) -> Array:
        """New rows: (draws, count, columns)."""
        values = rng.standard_normal((len(self), count, self.mean.shape[1]))
        values *= np.sqrt(self.noise)
        values += rng.standard_normal((len(self), count, self.k)) @ self.loadings.mT
        values += self.mean[:, None]
        return values


class Conditional:
    """The scores of some (rows, columns) `values` with NaN in them, for each draw."""

    def __init__(self, parameters: Parameters, values: Array) -> None:
        self.parameters, self.present = parameters, ~np.isnan(values)
        loadings, (draws, width, k) = parameters.loadings, parameters.loadings.shape
        self.centred = np.where(self.present, values - parameters.mean[:, None], 0.0)
        self.products = (loadings[..., None] * loadings[..., None, :]).reshape(draws, width, k * k)
        self.precision = self.present @ (self.products / parameters.noise.mT)
        self.precision = self.precision.reshape(draws, len(values), k, k) + np.eye(k)
        pull = self.centred @ parameters.weighted
        self.scores = np.linalg.solve(self.precision, pull[..., None])[..., 0]

    @cached_property
    def signal(self) -> Array:
        """E[W z]: (draws, rows, columns)."""
        return self.scores @ self.parameters.loadings.mT

    @property
    def mean(self) -> Array:
        """Of each cell, were it missing."""
        return self.parameters.mean[:, None] + self.signal

    @property
    def sd(self) -> Array:
        """Of each cell, were it missing."""
        inverse = np.linalg.inv(self.precision).reshape(*self.scores.shape[:2], -1)
        return np.sqrt(self.parameters.noise + inverse @ self.products.mT)

    @cached_property
    def root(self) -> Array:
        """A square root of the covariance of the scores: (draws, rows, k, k)."""
        return np.linalg.inv(self._cholesky).mT

    @cached_property
    def _cholesky(self) -> Array:
        return np.linalg.cholesky(self.precision)

    def log_density(self) -> Array:
        log_det = 2 * np.log(np.einsum("drii->dri", self._cholesky)).sum(axis=2)
        residual = (self.centred - self.signal) * self.present
        return _log_density(residual, self.scores, log_det, self.parameters, self.present)

    def simulate(self, rng: np.random.Generator) -> Array:
        """A joint draw of every cell, were it missing."""
        spread = (self.root @ rng.standard_normal((*self.scores.shape, 1)))[..., 0]
        noise = np.sqrt(self.parameters.noise) * rng.standard_normal(self.centred.shape)
        return self.mean + spread @ self.parameters.loadings.mT + noise


def tiles(parameters: Parameters, rows: Array) -> list[tuple[slice, Array]]:
    """Blocks of the draws and of these row numbers, each small enough for a `Conditional`."""
    width, square = parameters.mean.shape[1], parameters.k**2
    return [
        (draws, rows[part])
        for part in blocks(len(rows), 16 * (width + square))
        for draws in blocks(
            len(parameters), 8 * ((part.stop - part.start) * (width + square) + width * square)
        )
    ]


def split_rows(values: Array) -> tuple[Array, Array]:
    """The numbers of the complete rows, and of the others."""
    gaps = np.isnan(values).any(axis=1)
    return np.flatnonzero(~gaps), np.flatnonzero(gaps)


def log_density(parameters: Parameters, values: Array) -> Array:
    """Of the cells present in each row: (draws, rows)."""
    found, (whole, partial) = np.empty((len(parameters), len(values))), split_rows(values)
    for draws, rows in tiles(parameters, whole):
        some = parameters[draws]
        residual = values[rows] - some.mean[:, None]
        scores = residual @ some.gain
        residual -= scores @ some.loadings.mT
        log_det = np.linalg.slogdet(some.precision)[1][:, None]
        found[draws, rows] = _log_density(
            residual, scores, log_det, some, np.ones((1, values.shape[1]))
        )
    for draws, rows in tiles(parameters, partial):
        found[draws, rows] = Conditional(parameters[draws], values[rows]).log_density()
    return found


def expected_scores(parameters: Parameters, values: Array, turn: Array | None = None) -> Array:
    """E[turn z | row], averaged over the draws: (rows, k). `turn` is (draws, k, k)."""
    turn = np.tile(np.eye(parameters.k), (len(parameters), 1, 1)) if turn is None else turn
    gain = parameters.gain @ turn.mT
    offset = (parameters.mean[:, None] @ gain).mean(axis=0)
    found, partial = values @ gain.mean(axis=0) - offset, split_rows(values)[1]
    found[partial] = 0
    for draws, rows in tiles(parameters, partial):
        scores = Conditional(parameters[draws], values[rows]).scores @ turn[draws].mT
        found[rows] += scores.sum(0) / len(parameters)
    return found


def expected_rows(parameters: Parameters, values: Array) -> Array:
    """E[mean + W z | row], averaged over the draws: (rows, columns)."""
    gain, loadings, mean = parameters.gain, parameters.loadings, parameters.mean[:, None]
    projection = np.tensordot(gain, loadings, axes=([0, 2], [0, 2])) / len(parameters)
    found, partial = values @ projection, split_rows(values)[1]
    found += (mean - mean @ gain @ loadings.mT).mean(axis=0)
    found[partial] = 0
    for draws, rows in tiles(parameters, partial):
        found[rows] += Conditional(parameters[draws], values[rows]).mean.sum(0) / len(parameters)
    return found


def _log_density(
    residual: Array, scores: Array, log_det: Array, parameters: Parameters, present: Array
) -> Array:
    """y' C^-1 y = |(y - W z) / sigma|^2 + |z|^2, which loses no digits when the noise is small."""
    squares = (residual**2 @ (1 / parameters.noise.mT))[..., 0] + np.vecdot(scores, scores)
    return -(squares + log_det + (np.log(parameters.noise[:, 0]) + LOG_2PI) @ present.T) / 2
