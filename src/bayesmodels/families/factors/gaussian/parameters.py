"""Draws of a factor model's parameters, and the matrices that follow from them.

A row is mean + W z + noise, where W holds the loadings, z ~ N(0, I_k) holds the row's scores, and
the noise has the diagonal covariance Psi.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Draws


@dataclass(frozen=True, eq=False)
class FactorParameters:
    """The parameters of each draw, in the centred and scaled units of `Measurements`."""

    mean: Array
    """Shape (draws, columns)."""
    loadings: Array
    """W, for uncorrelated factors. Shape (draws, columns, k)."""
    noise_sd: Array
    """Shape (draws, columns), or (draws,) if the columns share one value."""

    def __len__(self) -> int:
        return len(self.noise_sd)

    def __getitem__(self, draws: slice) -> "FactorParameters":
        return FactorParameters(self.mean[draws], self.loadings[draws], self.noise_sd[draws])

    def as_draws(self) -> Draws:
        """Give the fields by name, as the Gibbs chains do."""
        return {"mean": self.mean, "loadings": self.loadings, "noise_sd": self.noise_sd}

    @property
    def k(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def noise_variances(self) -> Array:
        """The diagonal of Psi. Shape (draws, 1, columns), which broadcasts over rows."""
        variances = self.noise_sd.reshape(len(self), -1) ** 2
        return np.broadcast_to(variances, self.mean.shape)[:, None]

    @property
    def column_sds(self) -> Array:
        """The sd that the model gives each column. Shape (draws, columns, 1)."""
        return np.sqrt(np.sum(self.loadings**2, axis=2, keepdims=True) + self.noise_variances.mT)

    @cached_property
    def weighted_loadings(self) -> Array:
        """Psi^-1 W. Shape (draws, columns, k)."""
        return self.loadings / self.noise_variances.mT

    @cached_property
    def score_precision(self) -> Array:
        """M = I + W' Psi^-1 W, the precision of a complete row's scores. Shape (draws, k, k)."""
        return self.loadings.mT @ self.weighted_loadings + np.eye(self.k)

    @cached_property
    def gain(self) -> Array:
        """Psi^-1 W M^-1, which maps a complete, centred row to E[z]. Shape (draws, columns, k)."""
        return self.weighted_loadings @ np.linalg.inv(self.score_precision)

    def simulate(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` new rows under each draw. Shape (draws, count, columns)."""
        rows = rng.standard_normal((len(self), count, self.mean.shape[1]))
        rows *= np.sqrt(self.noise_variances)
        rows += rng.standard_normal((len(self), count, self.k)) @ self.loadings.mT
        rows += self.mean[:, None]
        return rows
