"""Factor analysis with k factors, bound to its data."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.catalogue.factor import estimates, rotation
from bayesmodels.catalogue.factor.coordinates import Frame
from bayesmodels.catalogue.factor.estimates import Estimate
from bayesmodels.catalogue.factor.prior import CommonFactors
from bayesmodels.catalogue.factor.sampler import FactorPosterior
from bayesmodels.catalogue.pca.coordinates import oriented, principal_axes
from bayesmodels.catalogue.pca.latent import LatentProblem
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.rows import Parameters
from bayesmodels.catalogue.pca.spectrum import Spectrum
from bayesmodels.core.arrays import Array, Draws, merge_chains
from bayesmodels.errors import DataError, listing
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum, Sweeps
from bayesmodels.scores.bridge import bridge_to_target

if TYPE_CHECKING:
    import pymc as pm

HEYWOOD_SHARE = 1e-3
MOST_SE = 0.5


@dataclass(frozen=True, eq=False)
class FactorProblem(LatentProblem):
    data: Measurements
    k: int
    prior: CommonFactors
    rotation: str | None

    @cached_property
    def description(self) -> Description:
        k, width, oblique = self.k, self.data.shape[1], self.k > 0 and self.rotation == "promax"
        common = f"loadings {'factor_corr ' * oblique}loadings' + " if k else ""
        variables = {"mean": ("feature",), "loadings": ("feature", "factor")}
        variables |= {"factor_corr": ("factor", "other_factor"), "noise_sd": ("feature",)}
        unused = ["loadings"] * (not k) + ["factor_corr"] * (not oblique)
        factors = dict.fromkeys(["factor", "other_factor"][: bool(k) + oblique], self.components)
        return Description(
            name=f"factor k={k}",
            equation=f"x ~ MvNormal(mean, {common}diag(noise_sd^2))",
            variables={name: dims for name, dims in variables.items() if name not in unused},
            n_parameters=2 * width + width * k - k * (k - 1) // 2,
            coords={"feature": self.data.table.columns} | factors,
            prior=self.prior,
            caption=f"{self.rotation or 'unrotated'} loadings, in the data's units" * bool(k),
            notes=self.data.notes,
        )

    @property
    def components(self) -> tuple[str, ...]:
        return tuple(f"F{j + 1}" for j in range(self.k))

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.factor import model

        return model.build(self._posterior, dict(self.description.coords))

    def parameters(self, draws: Draws) -> Parameters:
        """In scaled units, with uncorrelated factors."""
        mean, scale = self.data.scaled(draws["mean"]), self.data.scale
        loadings = draws.get("loadings", np.empty((*mean.shape, 0))) / scale[:, None]
        if "factor_corr" in draws:
            loadings = loadings @ np.linalg.cholesky(draws["factor_corr"])
        return Parameters(mean, loadings, draws["noise_sd"] / scale)

    def named(self, found: Parameters, like: Parameters | None = None) -> dict[str, Array]:
        """The inverse of `parameters`, with factors labelled as at one point: a typical one."""
        data, like = self.data, like or self.typical.parameters
        named = {"mean": data.origin + data.scale * found.mean}
        if self.k and self.rotation is None:
            axes = np.linalg.svd(like.loadings[0] / like.sigma.T, full_matrices=False)[0]
            facing = oriented(axes.T * like.sigma, data.reach) / like.sigma
            units = found.sigma[..., None]
            loadings = principal_axes(found.loadings / units, facing)
        elif self.k:
            reference = rotation.best_varimax((like.loadings / sds(like))[0], data.reach)
            units = sds(found)
            loadings = rotation.varimax_like(found.loadings / units, reference)
        if self.k:
            oblique = {}
            if self.rotation == "promax":
                loadings, oblique["factor_corr"] = rotation.promax(loadings)
            named |= {"loadings": loadings * units * data.scale[:, None], **oblique}
        return named | {"noise_sd": data.scale * found.sigma}

    # Sampling

    @property
    def gibbs(self) -> Sweeps:
        own = self._posterior
        return Sweeps(own.chains, own.cost, lambda raw, _: self.named(Parameters(**raw)))

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.catalogue.factor.model import sampler_model

            return sampler_model(self._posterior)

        return Density(
            model,
            starts=lambda *_: [{"parameters": 0 * self._posterior.frame.step}],
            finish=lambda raw, _: self.named(self._posterior.frame.parameters(raw["parameters"])),
        )

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        if method not in ("auto", "bridge"):
            return None
        first = self.parameters(merge_chains(chains)) if chains else None
        rounds = self._posterior.bridges(first, len(chains["mean"]) if chains else 0, rng)
        return bridge_to_target(rounds, target_se, MOST_SE)

    # Point estimates

    @cached_property
    def typical(self) -> Estimate:
        """A rough fit, from which the rest starts. It raises a `DataError` if there is no noise."""
        maximise = partial(estimates.profile, k=self.k, prior=self.prior)
        found = estimates.estimate(self.data, maximise, 1e-2)
        if (exact := found.noise < 10 * estimates.LEAST_NOISE).any():
            raise DataError(
                f"k={self.k} fits the columns {listing(np.array(self.table.columns)[exact])} "
                "exactly: they are duplicated, collinear or free of noise. Leave one out."
            )
        return found

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        def maximise(spectrum: Spectrum, noise: Array | None) -> Estimate:
            if objective == "mle":
                return estimates.profile(spectrum, noise, self.k, None)
            mean = self.data.scaled(self.prior.array("mean", spectrum.mean.shape))
            spectrum = spectrum.with_prior_mean(mean, self.prior.kappa)
            return estimates.posterior_mode(spectrum, noise, self.k, self.prior)

        found, problems = estimates.estimate(self.data, maximise, 1e-7), []
        if objective == "mle" and (zero := found.unexplained < HEYWOOD_SHARE).any():
            names = listing(np.array(self.table.columns)[zero])
            problems.append(f"The uniqueness of {names} is zero at the optimum (a Heywood case).")
        if np.any(np.linalg.eigvalsh(found.parameters.precision) < 1 + 1e-6):
            problems.append("At the optimum a factor's loadings are zero.")
        if not (found.converged or problems):
            problems.append("The optimiser did not converge.")
        cure = "Use a smaller k, or method='auto' for the whole posterior."
        point = {n: v[0] for n, v in self.named(found.parameters, found.parameters).items()}
        return Optimum(point, tuple(f"{problem} {cure}" for problem in problems))

    def screened(self) -> tuple[Draws, float, float]:
        own, (count, width) = self._posterior, self.data.shape
        log = own.log_density(0 * own.frame.step[None])[0] + own.frame.log_volume
        error = 1 + 0.2 * self.k + (self.k + 1) * width * (1 / count + (1 - self._share) / 4)
        return self.named(self.typical.parameters), float(log), error

    @cached_property
    def _posterior(self) -> FactorPosterior:
        frame = Frame.around(self.typical, self.prior, self._share * self.data.shape[0])
        return FactorPosterior(self.data, self.prior, frame)


def sds(parameters: Parameters) -> Array:
    """Of each column, by the model: (draws, columns, 1)."""
    return np.sqrt(np.sum(parameters.loadings**2, axis=2, keepdims=True) + parameters.noise.mT)


def most_factors(data: Measurements) -> int:
    """Ledermann's bound: more would have more parameters than there are covariances."""
    width = data.shape[1]
    return min(int((2 * width + 1 - np.sqrt(8 * width + 1)) / 2), data.most_components)
