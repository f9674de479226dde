"""The conjugate distributions for a normal's mean, its covariance, or both."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmodels.catalogue.normal.compressed import Moments, moments
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, blocks
from bayesmodels.numerics import gaussians, wishart
from bayesmodels.numerics.factors import is_definite, log_diagonal, whitener
from bayesmodels.numerics.marginals import Marginals, Mixture


class UnknownCov(wishart.NormalWishart):
    """The mean is unknown too, unless kappa is infinite."""

    @property
    def proper(self) -> bool:
        return bool(self.kappa > 0 and self.freedom > 0 and is_definite(self.scale))

    @property
    def freedom(self) -> float:
        return self.nu - len(self.scale) + 1

    @property
    def new_row(self) -> tuple[Array, Array, float]:
        """The centre, shape and degrees of freedom of the predictive, a multivariate t."""
        return self.centre, self.scale * (1 + 1 / self.kappa) / self.freedom, self.freedom

    def updated(self, values: Array | Moments) -> Self:
        return self.conditioned(*moments(values))

    def log_evidence(self, values: Array | Moments) -> float:
        before = self.log_normaliser if self.proper else 0.0
        seen = moments(values)
        cells = seen.rows * len(seen.mean)
        return float(self.updated(seen).log_normaliser - before - cells * LOG_2PI / 2)

    def loo(self, values: Array) -> Array:
        """Taking a row away changes the scale by a matrix of rank one."""
        whole, (count, d) = self.updated(values), values.shape
        if whole.kappa <= 1 or whole.freedom <= 1:
            return np.full(count, -np.inf)
        growth, freedom = 1 + 1 / (whole.kappa - 1), whole.freedom - 1
        left = 1 - growth * gaussians.squared_distances(values, whole.centre, whole.scale)
        terms = (freedom + d - 1) / 2 * np.log(np.maximum(left, 1e-300)) - d * np.log(growth) / 2
        terms += gaussians.log_t_constant(freedom, d) - log_diagonal(
            np.linalg.cholesky(whole.scale)
        )
        for row in np.flatnonzero(left < 1e-6):  # it holds up a direction alone: digits are lost
            rest, own = self.updated(np.delete(values, row, axis=0)), values[[row]]
            terms[row] = gaussians.log_densities(own, *rest.new_row)[0] if rest.proper else -np.inf
        return terms

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        d, root = len(self.scale), np.linalg.cholesky(self.scale)
        means, covs = np.empty((size, d)), np.empty((size, d, d))
        for part in blocks(size, d * d):
            roots = wishart.draw_roots(root, self.nu, part.stop - part.start, rng)
            covs[part] = roots @ roots.mT
            means[part] = np.einsum("sij,sj->si", roots, rng.standard_normal(roots.shape[:2]))
        if np.isinf(self.kappa):
            return {"cov": covs}
        return {"mean": self.centre + means / np.sqrt(self.kappa), "cov": covs}

    def marginals(self, name: str) -> Marginals:
        if name == "cov":
            return wishart.Elements(self.scale, self.nu)
        return Mixture("t", (self.freedom, self.centre, np.sqrt(np.diag(self._shape_of_mean))))

    def frozen(self) -> dict[str, Any]:
        from scipy import stats

        single, found, shape = len(self.scale) == 1, {}, self._shape_of_mean
        if np.isfinite(self.kappa) and single:
            found["mean"] = stats.t(self.freedom, self.centre.item(), np.sqrt(shape.item()))
        elif np.isfinite(self.kappa):
            found["mean"] = stats.multivariate_t(self.centre, shape, self.freedom, True)
        if single:
            return found | {"cov": stats.invgamma(self.nu / 2, scale=self.scale.item() / 2)}
        return found | {"cov": stats.invwishart(self.nu, self.scale)}

    @property
    def _shape_of_mean(self) -> Array:
        return self.scale / (self.kappa * self.freedom)


@dataclass(frozen=True, eq=False)
class UnknownMean:
    """mean ~ N(centre, precision^-1), where `cov` is known.

    The precision is in units in which `cov` is the identity.
    """

    centre: Array
    precision: Array
    cov: Array

    @property
    def new_row(self) -> tuple[Array, Array, float]:
        return self.centre, self.cov + self._variance, np.inf

    def updated(self, values: Array | Moments) -> Self:
        count, mean, _ = moments(values)
        precision = self.precision + count * np.eye(len(self.cov))
        back = np.linalg.solve(
            precision, self.precision @ whitener(self.cov) @ (mean - self.centre)
        )
        return replace(self, centre=mean - self._root @ back, precision=precision)

    def log_evidence(self, values: Array | Moments) -> float:
        """By Bayes' rule at the posterior's centre. A flat prior is taken without a constant."""
        after = self.updated(values)
        log = moments(values).log_likelihood(after.centre, self.cov)
        prior = self._log_density(after.centre) if is_definite(self.precision, 0.0) else 0.0
        return float(log + prior - after._log_density(after.centre))

    def loo(self, values: Array) -> Array:
        """Every row leaves the same variance V, and its residual grows by I + V / cov."""
        eye = np.eye(len(self.cov))
        rest = self.precision + (len(values) - 1) * eye
        if not is_definite(rest, 0.0):
            return np.full(len(values), -np.inf)
        spread = eye + np.linalg.inv(rest)
        gaps = (values - self.updated(values).centre) @ whitener(self.cov).T @ spread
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

    def _log_density(self, mean: Array) -> float:
        return gaussians.log_densities(mean[None], self.centre, self._variance)[0]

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

    @property
    def new_row(self) -> tuple[Array, Array, float]:
        return self.centre, self.cov, np.inf

    def updated(self, values: Array | Moments) -> Self:
        return self

    def log_evidence(self, values: Array | Moments) -> float:
        return moments(values).log_likelihood(self.centre, self.cov)

    def loo(self, values: Array) -> Array:
        return gaussians.log_densities(values, self.centre, self.cov)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {}

    def marginals(self, name: str) -> None:
        return None

    def frozen(self) -> dict[str, Any]:
        return {}


type Belief = UnknownCov | UnknownMean | Certain
