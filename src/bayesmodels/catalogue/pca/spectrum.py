"""Any number of rows as the eigenvalues of their scatter matrix, and the optima that follow."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.catalogue.pca.prior import LowRank
from bayesmodels.core.arrays import LOG_2PI, Array


@dataclass(frozen=True, eq=False)
class Spectrum:
    """scatter about `mean` = axes' diag(sums) axes, with the largest sum of squares first."""

    mean: Array
    sums: Array
    """(columns,), padded with zeros."""
    axes: Array
    """(at most columns, columns): the padding has none."""
    rows: float

    def with_prior_mean(self, mean: Array, kappa: float) -> "Spectrum":
        """With a prior N(mean, C / kappa) absorbed: its posterior mean, and the added scatter."""
        gap, share = mean - self.mean, kappa / (kappa + self.rows)
        if gap @ gap <= 1e-12 * self.sums[self.sums > 0].min():
            return self
        root = np.sqrt(self.sums[: len(self.axes), None]) * self.axes
        root = np.vstack([root, np.sqrt(share * self.rows) * gap])
        return from_root(self.mean + share * gap, root, self.rows)

    def worth(self, share: float) -> "Spectrum":
        """The same covariance, from this share of the rows."""
        return replace(self, sums=share * self.sums, rows=share * self.rows)

    def basis(self) -> Array:
        """The axes, completed to a square orthogonal matrix."""
        if len(self.axes) == len(self.sums):
            return self.axes
        rest = np.linalg.qr(self.axes.T, mode="complete")[0][:, len(self.axes) :]
        return np.vstack([self.axes, rest.T])


@dataclass(frozen=True, eq=False)
class Variances:
    """A covariance with the sample's own axes: `signal` along the first k, and `noise` in all."""

    signal: Array
    noise: float

    def log_likelihood(self, sums: Array, rows: float) -> float:
        total = self.along(len(sums))
        return float(-(rows * (np.log(total) + LOG_2PI).sum() + (sums / total).sum()) / 2)

    def along(self, width: int) -> Array:
        """The eigenvalues of the covariance."""
        return np.pad(self.signal, (0, width - len(self.signal))) + self.noise


def from_root(mean: Array, root: Array, rows: float) -> Spectrum:
    """From any R with scatter = R'R. Not forming that product keeps small noise accurate."""
    _, lengths, axes = np.linalg.svd(root, full_matrices=False)
    return Spectrum(mean, np.pad(lengths**2, (0, len(mean) - len(lengths))), axes, rows)


def from_scatter(mean: Array, scatter: Array, rows: float) -> Spectrum:
    sums, axes = np.linalg.eigh(scatter)
    return Spectrum(mean, np.maximum(sums[::-1], 0), axes.T[::-1], rows)


def maximum_likelihood(spectrum: Spectrum, k: int) -> Variances:
    """Tipping and Bishop (1999): the noise is the mean of the eigenvalues left out."""
    variances = spectrum.sums / spectrum.rows
    noise = float(variances[k:].mean())
    return Variances(np.maximum(variances[:k] - noise, 0), noise)


def typical_variances(spectrum: Spectrum, k: int) -> Variances:
    """As `maximum_likelihood`, counting the rows that the mean and the components use up.

    With missing cells, that keeps the noise from collapsing where the likelihood is unbounded.
    """
    variances = spectrum.sums / spectrum.rows
    noise = float(variances[k:].mean()) * spectrum.rows / max(spectrum.rows - k - 1, 1)
    noise = float(min(noise, variances[k - 1]) if k else noise)
    return Variances(variances[:k] - noise, noise)


def posterior_mode(spectrum: Spectrum, k: int, prior: LowRank) -> Variances:
    """The mode in unconstrained loadings and sigma, given a spectrum `with_prior_mean`.

    Given the noise, each eigenvalue v = signal + noise solves a quadratic,
    (sum - count v)(v - noise + scale^2) = (columns + k) v^2, so the search is over sigma alone.
    """
    from scipy.optimize import minimize_scalar

    sums, count = spectrum.sums, spectrum.rows + 1  # the prior of the mean counts as a row
    top, power, square = sums[:k], len(sums) + k, prior.loading_scale**2

    def log_density(signal: Array, noise: float) -> Array:
        total = signal + noise
        return -(count * np.log(total) + top / total + power * np.log1p(signal / square))

    def best(log_noise: float) -> Variances:
        noise = float(np.exp(log_noise))
        middle, last = top - count * (square - noise), top * (square - noise)
        root = np.sqrt(np.maximum(middle**2 + 4 * (count + power) * last, 0))
        signal = np.maximum((middle + root) / (2 * (count + power)) - noise, 0)
        return Variances(
            signal * (log_density(signal, noise) > log_density(0 * signal, noise)), noise
        )

    def loss(log_noise: float) -> float:
        found = best(log_noise)
        shrinkage = power / 2 * np.log1p(found.signal / square).sum()
        noise = float(prior.log_noise_density(np.sqrt(found.noise)))
        return float(shrinkage - noise - found.log_likelihood(sums, count))

    # A component that vanishes leaves its variance to the noise, so there may be several modes.
    grid = np.linspace(np.log(sums[k:].mean() / count) - 2, np.log(sums[0] / count) + 1, 200)
    start, step = min(grid, key=loss), grid[1] - grid[0]
    found = minimize_scalar(
        lambda shift: loss(start + shift), bounds=(-step, step), options={"xatol": 1e-10}
    )
    return best(start + found.x)
