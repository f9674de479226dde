"""Any number of complete rows, summarised by their mean and the eigenvectors of their scatter."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array

NEGLIGIBLE_SCATTER = 1e-12
"""A share of the least eigenvalue that is too small to be worth a new decomposition."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The scatter of the rows about their `mean` is axes' diag(sums_of_squares) axes."""

    mean: Array
    """Shape (columns,)."""
    sums_of_squares: Array
    """The eigenvalues, largest first, padded with zeros. Shape (columns,)."""
    axes: Array
    """An eigenvector in each row, with none for the padding. Shape (at most columns, columns)."""
    rows: float
    """How many rows there are."""

    @classmethod
    def from_root(cls, mean: Array, root: Array, rows: float) -> "Spectrum":
        """Decompose the scatter R'R from its `root` R, which keeps small eigenvalues accurate."""
        _, lengths, axes = np.linalg.svd(root, full_matrices=False)
        return cls(mean, np.pad(lengths**2, (0, len(mean) - len(lengths))), axes, rows)

    @classmethod
    def from_scatter(cls, mean: Array, scatter: Array, rows: float) -> "Spectrum":
        """Decompose a (columns, columns) scatter matrix."""
        eigenvalues, eigenvectors = np.linalg.eigh(scatter)
        return cls(mean, np.maximum(eigenvalues[::-1], 0), eigenvectors.T[::-1], rows)

    @property
    def scatter_root(self) -> Array:
        """R, where the scatter is R'R. It has the shape of `axes`."""
        return np.sqrt(self.sums_of_squares[: len(self.axes), None]) * self.axes

    @property
    def covariance_root(self) -> Array:
        """R, where the scatter divided by the number of rows is R'R."""
        return np.sqrt(self.sums_of_squares[: len(self.axes), None] / self.rows) * self.axes

    def column_sums_of_squares(self, rank: int) -> Array:
        """Give the diagonal of the scatter, from its first `rank` axes. Shape (columns,)."""
        return self.sums_of_squares[:rank] @ self.axes[:rank] ** 2

    def whitened(self, noise_variances: Array) -> "Spectrum":
        """Decompose the covariance anew, with each column in units of its noise sd."""
        return self.from_root(self.mean, self.covariance_root / np.sqrt(noise_variances), 1)

    def with_prior_mean(self, centre: Array, kappa: float) -> "Spectrum":
        """Absorb the conjugate prior mean ~ N(centre, C / kappa), where C is a row's covariance.

        The mean becomes the posterior's, and the scatter gains kappa n / (kappa + n) times the
        outer product of centre - mean, for n rows.
        """
        offset, prior_share = centre - self.mean, kappa / (kappa + self.rows)
        least = self.sums_of_squares[self.sums_of_squares > 0].min()
        if offset @ offset <= NEGLIGIBLE_SCATTER * least:  # as under the default prior
            return self
        root = np.vstack([self.scatter_root, np.sqrt(prior_share * self.rows) * offset])
        return self.from_root(self.mean + prior_share * offset, root, self.rows)

    def discounted(self, share: float) -> "Spectrum":
        """Give the same covariance, as if it came from only this share of the rows."""
        return replace(self, sums_of_squares=share * self.sums_of_squares, rows=share * self.rows)

    def basis(self) -> Array:
        """Complete the axes to the rows of an orthogonal (columns, columns) matrix."""
        if len(self.axes) == len(self.mean):
            return self.axes
        complement = np.linalg.qr(self.axes.T, mode="complete")[0][:, len(self.axes) :]
        return np.vstack([self.axes, complement.T])
