"""The conjugate distributions of a normal's mean, of its covariance, or of both.

One class serves as both prior and posterior. Rows are complete, and have d columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Draws, blocks
from bayesmodels.families.factors.normal.moments import SampleMoments
from bayesmodels.numerics import gaussians, wishart
from bayesmodels.numerics.factors import is_definite, log_diagonal, whitener
from bayesmodels.numerics.marginals import Marginals, Mixture

LEAST_DETERMINANT_RATIO = 1e-6
"""If leaving a row out shrinks the determinant more, the shortcut loses digits, and it is refitted."""


class RowPredictive(NamedTuple):
    """The distribution of a new row: a multivariate t, which is normal if `df` is infinite."""

    centre: Array
    shape: Array
    df: float


class UnknownCovariance(wishart.NormalWishart):
    """cov ~ InverseWishart(scale, nu) and mean ~ N(centre, cov / kappa), or known if kappa is infinite."""

    @property
    def proper(self) -> bool:
        return bool(self.kappa > 0 and self.df > 0 and is_definite(self.scale))

    @property
    def df(self) -> float:
        """The degrees of freedom of the t distributions of the mean and of a new row."""
        return self.nu - len(self.scale) + 1

    @property
    def new_row(self) -> RowPredictive:
        return RowPredictive(self.centre, self.scale * (1 + 1 / self.kappa) / self.df, self.df)

    def updated(self, moments: SampleMoments) -> Self:
        """Give the posterior after rows with these moments."""
        return self.conditioned(*moments)

    def log_evidence(self, moments: SampleMoments) -> float:
        """Give the log ratio of normalisers. An improper prior is taken without a constant."""
        prior_normaliser = self.log_normaliser if self.proper else 0.0
        cells = moments.rows * len(moments.mean)
        return float(self.updated(moments).log_normaliser - prior_normaliser - cells * LOG_2PI / 2)

    def loo(self, values: Array) -> Array:
        """Give log p(row | all other rows), or minus infinity where those leave it improper.

        Taking a row away changes the posterior's scale by a matrix of rank one, so the ratio of the
        two determinants follows from the row's Mahalanobis distance.
        """
        posterior, (count, d) = self.updated(SampleMoments.of(values)), values.shape
        if posterior.kappa <= 1 or posterior.df <= 1:
            return np.full(count, -np.inf)
        inflation, df = 1 + 1 / (posterior.kappa - 1), posterior.df - 1
        distances = gaussians.squared_distances(values, posterior.centre, posterior.scale)
        ratios = 1 - inflation * distances
        terms = (df + d - 1) / 2 * np.log(np.maximum(ratios, LEAST_DETERMINANT_RATIO))
        terms += gaussians.log_t_constant(df, d) - d * np.log(inflation) / 2
        terms -= log_diagonal(np.linalg.cholesky(posterior.scale))
        for row in np.flatnonzero(ratios < LEAST_DETERMINANT_RATIO):
            without = self.updated(SampleMoments.of(np.delete(values, row, axis=0)))
            if without.proper:
                terms[row] = gaussians.log_densities(values[[row]], *without.new_row)[0]
            else:
                terms[row] = -np.inf
        return terms

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw the unknowns independently: (size, d) means and (size, d, d) covariances."""
        d, scale_root = len(self.scale), np.linalg.cholesky(self.scale)
        offsets, covs = np.empty((size, d)), np.empty((size, d, d))
        for part in blocks(size, d * d):
            roots = wishart.draw_roots(scale_root, self.nu, part.stop - part.start, rng)
            covs[part] = roots @ roots.mT
            offsets[part] = np.einsum("sij,sj->si", roots, rng.standard_normal(roots.shape[:2]))
        if np.isinf(self.kappa):
            return {"cov": covs}
        return {"mean": self.centre + offsets / np.sqrt(self.kappa), "cov": covs}

    def marginals(self, name: str) -> Marginals:
        """Give the distribution of each element of "mean" or "cov"."""
        return (
            wishart.InverseWishartElements(self.scale, self.nu)
            if name == "cov"
            else self.mean_marginals
        )

    @property
    def mean_marginals(self) -> Mixture:
        return Mixture("t", (self.df, self.centre, np.sqrt(np.diag(self._shape_of_mean))))

    def scipy_distributions(self) -> dict[str, Any]:
        """Give each unknown's distribution as a frozen one of SciPy's, univariate if d is 1."""
        from scipy import stats

        shape = self._shape_of_mean
        if len(self.scale) == 1:
            cov = stats.invgamma(self.nu / 2, scale=self.scale.item() / 2)
        else:
            cov = stats.invwishart(self.nu, self.scale)
        if np.isinf(self.kappa):
            return {"cov": cov}
        if len(self.scale) == 1:
            mean = stats.t(self.df, self.centre.item(), np.sqrt(shape.item()))
        else:
            mean = stats.multivariate_t(self.centre, shape, self.df, allow_singular=True)
        return {"mean": mean, "cov": cov}

    @property
    def _shape_of_mean(self) -> Array:
        return self.scale / (self.kappa * self.df)


@dataclass(frozen=True, eq=False)
class UnknownMean:
    """A normal distribution for the mean of rows whose `cov` is known."""

    centre: Array
    precision: Array
    """That of the mean, in units in which `cov` is the identity. Each row adds the identity to it."""
    cov: Array

    @property
    def new_row(self) -> RowPredictive:
        return RowPredictive(self.centre, self.cov + self._cov_of_mean, np.inf)

    def updated(self, moments: SampleMoments) -> Self:
        """Give the posterior after rows with these moments."""
        precision = self.precision + moments.rows * np.eye(len(self.cov))
        whitened_offset = whitener(self.cov) @ (moments.mean - self.centre)
        shrinkage = self._cov_root @ np.linalg.solve(precision, self.precision @ whitened_offset)
        return replace(self, centre=moments.mean - shrinkage, precision=precision)

    def log_evidence(self, moments: SampleMoments) -> float:
        """Apply Bayes' rule at the posterior's centre. A flat prior is taken without a constant."""
        posterior = self.updated(moments)
        at = posterior.centre
        log_prior = self._log_density(at) if is_definite(self.precision, 0.0) else 0.0
        return float(moments.log_likelihood(at, self.cov) + log_prior - posterior._log_density(at))

    def loo(self, values: Array) -> Array:
        """Give log p(row | all other rows), or minus infinity where those leave it improper.

        In whitened units, leaving out any row gives the mean the same covariance V. The row's
        predictive covariance is I + V, and its residual grows by that same matrix.
        """
        identity = np.eye(len(self.cov))
        precision_without = self.precision + (len(values) - 1) * identity
        if not is_definite(precision_without, 0.0):
            return np.full(len(values), -np.inf)
        predictive_cov = identity + np.linalg.inv(precision_without)
        centre = self.updated(SampleMoments.of(values)).centre
        residuals = (values - centre) @ whitener(self.cov).T @ predictive_cov
        whitened = gaussians.log_densities(residuals, np.zeros(len(identity)), predictive_cov)
        return whitened - log_diagonal(self._cov_root)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw (size, d) means independently."""
        noise = rng.standard_normal((size, len(self.cov)))
        return {"mean": self.centre + noise @ np.linalg.cholesky(self._cov_of_mean).T}

    def marginals(self, name: str) -> Marginals:
        """Give the distribution of each element of the mean, which is the only unknown."""
        return self.mean_marginals

    @property
    def mean_marginals(self) -> Mixture:
        return Mixture("norm", (self.centre, np.sqrt(np.diag(self._cov_of_mean))))

    def scipy_distributions(self) -> dict[str, Any]:
        """Give the mean's distribution as a frozen one of SciPy's, univariate if d is 1."""
        from scipy import stats

        if len(self.cov) == 1:
            return {"mean": stats.norm(self.centre.item(), np.sqrt(self._cov_of_mean.item()))}
        cov = stats.Covariance.from_cholesky(np.linalg.cholesky(self._cov_of_mean))
        return {"mean": stats.multivariate_normal(self.centre, cov)}

    def _log_density(self, mean: Array) -> float:
        return gaussians.log_densities(mean[None], self.centre, self._cov_of_mean)[0]

    @cached_property
    def _cov_root(self) -> Array:
        return np.linalg.cholesky(self.cov)

    @cached_property
    def _cov_of_mean(self) -> Array:
        return self._cov_root @ np.linalg.solve(self.precision, self._cov_root.T)


@dataclass(frozen=True, eq=False)
class KnownNormal:
    """A normal with nothing to learn: a sharp hypothesis, to compare others with."""

    centre: Array
    cov: Array

    @property
    def new_row(self) -> RowPredictive:
        return RowPredictive(self.centre, self.cov, np.inf)

    def updated(self, moments: SampleMoments) -> Self:
        return self

    def loo(self, values: Array) -> Array:
        """Give each row's log density, which the other rows do not change. Rows may have gaps."""
        return gaussians.log_densities(values, self.centre, self.cov)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {}

    def marginals(self, name: str) -> None:
        return None

    def scipy_distributions(self) -> dict[str, Any]:
        return {}


type ConjugateNormal = UnknownCovariance | UnknownMean | KnownNormal
