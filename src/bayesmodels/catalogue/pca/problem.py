"""Probabilistic PCA with k components, bound to its data."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.catalogue.pca.approximation import Approximation, approximate
from bayesmodels.catalogue.pca.coordinates import coordinates, oriented, principal_axes
from bayesmodels.catalogue.pca.estimates import Estimate, estimate, typical
from bayesmodels.catalogue.pca.latent import LatentProblem
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.posterior import IdentifiedPosterior
from bayesmodels.catalogue.pca.prior import LowRank
from bayesmodels.catalogue.pca.rows import Parameters
from bayesmodels.catalogue.pca.spectrum import (
    Spectrum,
    Variances,
    maximum_likelihood,
    posterior_mode,
)
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import listing
from bayesmodels.problem import Density, Description, Objective, Optimum

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class PCAProblem(LatentProblem):
    data: Measurements
    k: int
    prior: LowRank

    @cached_property
    def description(self) -> Description:
        data, k, width = self.data, self.k, self.data.shape[1]
        cov = "loadings loadings' + sigma^2 I" if k else "sigma^2 I"
        equation = f"x ~ MvNormal(mean, {cov})"
        if data.standardized:
            equation = f"x ~ MvNormal(mean, D ({cov}) D), where D holds the columns' sds"
        loadings = {"loadings": ("feature", "component")} if k else {}
        return Description(
            name=f"pca k={k}{' standardized' * data.standardized}",
            equation=equation,
            variables={"mean": ("feature",), **loadings, "sigma": ()},
            n_parameters=width + width * k - k * (k - 1) // 2 + 1,
            coords={"feature": data.table.columns} | ({"component": self.components} if k else {}),
            prior=self.prior,
            caption="loadings and sigma are in standard deviations" * data.standardized,
            notes=data.notes,
        )

    @property
    def components(self) -> tuple[str, ...]:
        return tuple(f"PC{j + 1}" for j in range(self.k))

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.pca import model

        guess = self._reference.T * np.sqrt(self._approximation.variances.signal)
        return model.build(self.data, self.prior, guess, dict(self.description.coords))

    def parameters(self, draws: Draws) -> Parameters:
        """Draws in scaled units."""
        mean = self.data.scaled(draws["mean"])
        return Parameters(mean, draws.get("loadings", np.empty((*mean.shape, 0))), draws["sigma"])

    def named(self, parameters: Parameters) -> dict[str, Array]:
        """The inverse of `parameters`, with rotation and signs resolved."""
        named = {"mean": self.data.origin + self.data.scale * parameters.mean}
        if self.k:
            named["loadings"] = principal_axes(parameters.loadings, self._reference)
        return named | {"sigma": parameters.sigma}

    # Sampling

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.catalogue.pca.model import sampler_model

            return sampler_model(self._posterior)

        return Density(
            model,
            starts=lambda *_: [{"parameters": np.zeros(len(self._posterior.frame.step))}],
            finish=lambda raw, rng: self.named(self._posterior.parameters(raw["parameters"], rng)),
            cost=lambda: self._posterior.step_cost,
        )

    # Point estimates

    @cached_property
    def typical(self) -> Estimate:
        """A rough fit, from which the rest starts. It raises a `DataError` if there is no noise."""
        return typical(self.data, self.k)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        def maximise(spectrum: Spectrum) -> tuple[Spectrum, Variances]:
            if objective == "mle":
                return spectrum, maximum_likelihood(spectrum, self.k)
            spectrum = self._with_prior_mean(spectrum)
            return spectrum, posterior_mode(spectrum, self.k, self.prior)

        found = estimate(self.data, self.k, maximise)
        signal, problems = found.variances.signal, []
        if (vanished := signal <= 1e-9 * found.variances.noise).any():
            problems.append(
                f"At the optimum the loadings of {listing(np.array(self.components)[vanished])} "
                "are zero. Use a smaller k, or method='auto' for the whole posterior."
            )
        if not found.converged:
            problems.append("EM did not converge. Use method='auto' for the whole posterior.")
        point = {name: np.asarray(v[0]) for name, v in self.named(found.parameters).items()}
        return Optimum(point, tuple(problems))

    def rough_log_evidence(self) -> float:
        """An approximation that needs no sampling."""
        data, best = self.data, self.typical
        log = self._approximation.log_evidence + data.log_jacobian
        if data.complete:
            return log
        # The Occam factor is that of complete rows with as many cells in all.
        worth = best.spectrum.worth(self._share)
        return log + best.log_likelihood - best.variances.log_likelihood(worth.sums, worth.rows)

    def screened(self) -> tuple[Draws, float, float]:
        (count, width), k = self.data.shape, self.k
        # About how far it is from bridge sampling, in nats, on simulated tables.
        error = 0.5 + 0.1 * k + k * k / count + (1 - self._share) * (k + 1) * width / 4
        return self.named(self.typical.parameters), self.rough_log_evidence(), error

    def _with_prior_mean(self, spectrum: Spectrum) -> Spectrum:
        mean = self.data.scaled(self.prior.array("mean", self.data.origin.shape))
        return spectrum.with_prior_mean(mean, self.prior.kappa)

    @cached_property
    def _spectrum(self) -> Spectrum:
        return self._with_prior_mean(self.typical.spectrum.worth(self._share))

    @cached_property
    def _approximation(self) -> Approximation:
        return approximate(self._spectrum, self.k, self.prior)

    @cached_property
    def _posterior(self) -> IdentifiedPosterior:
        frame = coordinates(self._spectrum, self._approximation, not self.data.complete)
        return IdentifiedPosterior(self.data, self.prior, self._spectrum, frame)

    @cached_property
    def _reference(self) -> Array:
        """The sample's leading axes, (k, columns), which fix the signs of the loadings."""
        return oriented(self._spectrum.axes[: self.k], self.data.reach)
