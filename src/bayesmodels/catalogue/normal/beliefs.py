"""The conjugate distributions for a normal's mean, its covariance, or both.

They hold centred statistics, since the natural parameters lose every digit to a large offset.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmodels.catalogue.conjugate.shares import log_rising
from bayesmodels.catalogue.normal import wishart
from bayesmodels.catalogue.normal.compressed import log_diagonal, moments
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, blocks
from bayesmodels.data.table import Table
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.marginals import Marginals, Mixture


@dataclass(frozen=True, eq=False)
class NormalWishart:
    """cov ~ InverseWishart(scale, nu), and mean ~ N(centre, cov / kappa).

    An infinite kappa means that the mean is known.
    """

    centre: Array
    kappa: float
    scale: Array
    nu: float

    @property
    def log_normaliser(self) -> float:
        if self.kappa == 0:
            return np.inf
        of_mean = 0.0 if np.isinf(self.kappa) else len(self.scale) * (LOG_2PI - np.log(self.kappa))
        return float(of_mean / 2 + wishart.log_normaliser(self.scale, self.nu))

    def total_log_base(self, data: Table) -> float:
        return -data.values.size * LOG_2PI / 2

    def updated(self, data: Table) -> Self:
        seen = moments(data.values)
        gap, share = seen.mean - self.centre, seen.count / (self.kappa + seen.count or 1)
        scale = self.scale + seen.scatter + seen.count * (1 - share) * np.outer(gap, gap)
        centre = self.centre + share * gap if share < 0.5 else seen.mean - (1 - share) * gap
        return type(self)(centre, self.kappa + seen.count, scale, self.nu + seen.count)

    @property
    def new_row(self) -> tuple[Array, Array, float]:
        """The centre, shape and degrees of freedom of the predictive, a multivariate t."""
        return self.centre, self.scale * (1 + 1 / self.kappa) / self._freedom, self._freedom

    def log_predictive(self, data: Table) -> Array:
        centre, shape, freedom = self.new_row
        squares, half_log_det = distances(data.values, centre, shape)
        cells = (~np.isnan(data.values)).sum(axis=1)
        tail = (freedom + cells) / 2 * np.log1p(squares / freedom)
        return _log_t_constant(freedom, cells) - cells * np.log(freedom) / 2 - half_log_det - tail

    def loo(self, data: Table) -> Array:
        """Taking a row away changes the scale by a matrix of rank one."""
        whole, (count, d) = self.updated(data), data.values.shape
        if whole.kappa <= 1 or whole._freedom <= 1:
            return np.full(count, -np.inf)
        growth, freedom = 1 + 1 / (whole.kappa - 1), whole._freedom - 1
        squares, half_log_det = distances(data.values, whole.centre, whole.scale)
        left = 1 - growth * squares
        terms = _log_t_constant(freedom, d) - d * np.log(growth) / 2 - half_log_det
        terms += (freedom + d - 1) / 2 * np.log(np.maximum(left, 1e-300))
        for row in np.flatnonzero(left < 1e-6):  # it holds up a direction alone: digits are lost
            rest = self.updated(data.take(np.arange(count) != row))
            proper = np.isfinite(rest.log_normaliser)
            terms[row] = rest.log_predictive(data.take(row[None]))[0] if proper else -np.inf
        return terms

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        d, root = len(self.scale), np.linalg.cholesky(self.scale)
        means, covs = np.empty((size, d)), np.empty((size, d, d))
        for part in blocks(size, d * d):
            roots = wishart.draw_roots(root, self.nu, part.stop - part.start, rng)
            covs[part] = roots @ roots.swapaxes(1, 2)
            means[part] = np.einsum("sij,sj->si", roots, rng.standard_normal(roots.shape[:2]))
        if np.isinf(self.kappa):
            return {"cov": covs}
        return {"mean": self.centre + means / np.sqrt(self.kappa), "cov": covs}

    def marginals(self, name: str) -> Marginals:
        if name == "cov":
            return wishart.Elements(self.scale, self.nu)
        return Mixture("t", (self._freedom, self.centre, np.sqrt(np.diag(self._shape_of_mean))))

    def frozen(self) -> dict[str, Any]:
        from scipy import stats

        single, found = len(self.scale) == 1, {}
        if np.isfinite(self.kappa) and single:
            spread = np.sqrt(self._shape_of_mean.item())
            found["mean"] = stats.t(self._freedom, self.centre.item(), spread)
        elif np.isfinite(self.kappa):
            found["mean"] = stats.multivariate_t(
                self.centre, self._shape_of_mean, self._freedom, allow_singular=True
            )
        if single:
            return found | {"cov": stats.invgamma(self.nu / 2, scale=self.scale.item() / 2)}
        return found | {"cov": stats.invwishart(self.nu, self.scale)}

    @property
    def _freedom(self) -> float:
        return self.nu - len(self.scale) + 1

    @property
    def _shape_of_mean(self) -> Array:
        return self.scale / (self.kappa * self._freedom)


@dataclass(frozen=True, eq=False)
class NormalMean:
    """mean ~ N(centre, precision^-1), where `cov` is known.

    The precision is in units in which `cov` is the identity.
    """

    centre: Array
    precision: Array
    cov: Array
    misfit: float = 0.0
    """The squared distance of the rows so far from what the prior expected."""

    @property
    def log_normaliser(self) -> float:
        if not wishart.is_definite(self.precision, 0.0):
            return np.inf
        volume = log_diagonal(self._root) - log_diagonal(np.linalg.cholesky(self.precision))
        return float(volume + (len(self.cov) * LOG_2PI - self.misfit) / 2)

    def total_log_base(self, data: Table) -> float:
        return float(-data.values.size * LOG_2PI / 2 - len(data.values) * log_diagonal(self._root))

    def updated(self, data: Table) -> Self:
        seen, whiten = moments(data.values), np.linalg.inv(self._root)
        precision = self.precision + seen.count * np.eye(len(self.cov))
        gap = whiten @ (seen.mean - self.centre)
        back = np.linalg.solve(precision, self.precision @ gap)
        misfit = self.misfit + np.trace(whiten @ seen.scatter @ whiten.T) + seen.count * gap @ back
        return replace(
            self, centre=seen.mean - self._root @ back, precision=precision, misfit=misfit
        )

    @property
    def new_row(self) -> tuple[Array, Array, float]:
        return self.centre, self.cov + self._variance, np.inf

    def log_predictive(self, data: Table) -> Array:
        return gaussians.log_densities(data.values, *self.new_row[:2])

    def loo(self, data: Table) -> Array:
        """Every row leaves the same variance V, and its residual grows by I + V / cov."""
        whole, eye = self.updated(data), np.eye(len(self.cov))
        rest = self.precision + (len(data.values) - 1) * eye
        if not wishart.is_definite(rest, 0.0):
            return np.full(len(data.values), -np.inf)
        spread = eye + np.linalg.inv(rest)
        gaps = (data.values - whole.centre) @ np.linalg.inv(self._root).T @ spread
        return gaussians.log_densities(gaps, np.zeros(len(eye)), spread) - log_diagonal(self._root)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        noise = rng.standard_normal((size, len(self.cov)))
        return {"mean": self.centre + noise @ np.linalg.cholesky(self._variance).T}

    def marginals(self, name: str) -> Marginals:
        return Mixture("norm", (self.centre, np.sqrt(np.diag(self._variance))))

    def frozen(self) -> dict[str, Any]:
        from scipy import stats

        if len(self.cov) == 1:
            return {"mean": stats.norm(self.centre.item(), np.sqrt(self._variance.item()))}
        variance = stats.Covariance.from_cholesky(np.linalg.cholesky(self._variance))
        return {"mean": stats.multivariate_normal(self.centre, variance)}

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.cov)

    @cached_property
    def _variance(self) -> Array:
        return self._root @ np.linalg.solve(self.precision, self._root.T)


@dataclass(frozen=True, eq=False)
class Certain:
    """A normal with nothing to learn: a sharp hypothesis, to compare others with."""

    centre: Array
    cov: Array
    log_normaliser = 0.0

    def total_log_base(self, data: Table) -> float:
        return float(self.log_predictive(data).sum())

    def updated(self, data: Table) -> Self:
        return self

    @property
    def new_row(self) -> tuple[Array, Array, float]:
        return self.centre, self.cov, np.inf

    def log_predictive(self, data: Table) -> Array:
        return gaussians.log_densities(data.values, self.centre, self.cov)

    loo = log_predictive

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {}

    def marginals(self, name: str) -> None:
        return None

    def frozen(self) -> dict[str, Any]:
        return {}


def distances(values: Array, centre: Array, shape: Array) -> tuple[Array, Array]:
    """Over each row's present cells: the squared Mahalanobis distance, and half of log |shape|."""
    squares, half_log_det = np.zeros((2, len(values)))
    for rows, seen in gaussians.patterns(values):
        root = np.linalg.cholesky(shape[seen][:, seen])
        whitened = (values[rows][:, seen] - centre[seen]) @ np.linalg.inv(root).T
        squares[rows], half_log_det[rows] = (whitened**2).sum(axis=1), log_diagonal(root)
    return squares, half_log_det


def _log_t_constant(freedom: float, cells: Any) -> Any:
    return log_rising(np.asarray(freedom / 2), np.asarray(cells / 2)) - cells * np.log(np.pi) / 2
