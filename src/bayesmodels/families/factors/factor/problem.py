"""Factor analysis with k factors, bound to its data."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.unheld import is_held
from bayesmodels.errors import DataError, listing
from bayesmodels.families.factors.factor import estimates
from bayesmodels.families.factors.factor.coordinates import FactorCoordinates
from bayesmodels.families.factors.factor.estimates import FactorEstimate, Maximiser
from bayesmodels.families.factors.factor.posterior import FactorPosterior
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.factor.rotation import Rotation, rotate
from bayesmodels.families.factors.gaussian.em import OPTIMUM_NATS
from bayesmodels.families.factors.gaussian.gibbs import FactorSampler
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.problem import FactorModel
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.multivariate.problem import table_notes
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum

if TYPE_CHECKING:
    import pymc as pm

GIBBS_ROUNDS = 3
"""The rounds in a sweep. More make successive draws less alike, and each costs as much as the first."""
LONGEST_SCALE = 10
"""The range of ratings from 0 to 10."""
HEYWOOD_SHARE = 1e-3
"""A noise share below this is heading for zero, which the search approaches ever more slowly."""
VANISHED_SIGNAL = 1e-6
"""A factor whose variance is below this share of the noise's is zero, to the search's precision."""


@dataclass(frozen=True, eq=False)
class FactorProblem(FactorModel):
    """A row is N(mean, loadings loadings' + diag(noise_sd^2)). The `data` are standardised."""

    data: Measurements
    k: int
    prior: CommonFactors
    rotation: Rotation
    """It changes how the loadings are reported, and not the model."""
    most_reliable_se: ClassVar[float] = 0.5
    """A spare factor makes the bridge noisy, but each k mostly trails the best by several nats."""
    typical_nats: ClassVar[float] = 1e-2
    """EM may stop at this change for the rough fit, which need only be well inside the posterior."""
    rivals_cost: ClassVar[float] = 2e10

    @cached_property
    def description(self) -> Description:
        k, width = self.k, self.data.shape[1]
        variables: dict[str, tuple[str, ...]] = {"mean": ("feature",)}
        coords = {"feature": self.data.table.columns}
        common, caption = "", ""
        if k:
            variables["loadings"], coords["factor"] = ("feature", "factor"), self.component_names
            common = "loadings loadings' + "
            caption = f"{self.rotation or 'unrotated'} loadings, in the data's units"
        if k and self.rotation == "promax":
            variables["factor_corr"] = ("factor", "other_factor")
            coords["other_factor"] = self.component_names
            common = "loadings factor_corr loadings' + "
        return Description(
            name=f"factor k={k}",
            equation=f"x ~ MvNormal(mean, {common}diag(noise_sd^2))",
            variables=variables | {"noise_sd": ("feature",)},
            n_parameters=2 * width + width * k - k * (k - 1) // 2,
            coords=coords,
            prior=self.prior,
            caption=caption,
            notes=(*table_notes(self.table), *_note_on_streamed_ratings(self.data)),
        )

    @property
    def component_names(self) -> tuple[str, ...]:
        return tuple(f"F{j + 1}" for j in range(self.k))

    def build(self) -> "pm.Model":
        from bayesmodels.families.factors.factor import model

        return model.build(self._posterior, self.description.coords)

    def parameters(self, draws: Draws) -> FactorParameters:
        mean, scale = self.data.scaled(draws["mean"]), self.data.scale
        loadings = draws.get("loadings", np.empty((*mean.shape, 0))) / scale[:, None]
        if "factor_corr" in draws:
            loadings = loadings @ np.linalg.cholesky(draws["factor_corr"])
        return FactorParameters(mean, loadings, draws["noise_sd"] / scale)

    def variables(
        self, parameters: FactorParameters, reference: FactorParameters | None = None
    ) -> dict[str, Array]:
        """Rotate the draws, labelling their factors as in a `reference` draw, or the typical one."""
        data = self.data
        variables = {"mean": data.origin + data.scale * parameters.mean}
        if self.k:
            reference = self.typical.parameters if reference is None else reference
            loadings, correlations = rotate(
                parameters, reference, self.rotation, data.sign_tie_break
            )
            variables["loadings"] = loadings * data.scale[:, None]
            if correlations is not None:
                variables["factor_corr"] = correlations
        return variables | {"noise_sd": data.scale * parameters.noise_sd}

    def score_root(self, draws: Draws) -> Array | None:
        return np.linalg.cholesky(draws["factor_corr"]) if "factor_corr" in draws else None

    # Sampling

    @cached_property
    def sampler(self) -> FactorSampler:
        return FactorSampler(
            self._posterior.rows, self.k, self.prior.for_gibbs, GIBBS_ROUNDS, self._posterior
        )

    def _sampler_model(self) -> "pm.Model":
        from bayesmodels.families.factors.factor.model import sampler_model

        return sampler_model(self._posterior)

    @property
    def density(self) -> Density:
        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.variables(self._posterior.parameters(draws["parameters"], rng))

        return Density(
            self._sampler_model,
            starts=lambda count, rng: [{"parameters": np.zeros(self._posterior.size)}],
            finish=finish,
        )

    # Without sampling

    @cached_property
    def typical(self) -> FactorEstimate:
        maximise = partial(estimates.maximise_profile, k=self.k, prior=self.prior)
        estimate = self._maximised(maximise, self.typical_nats)
        if (at_bound := estimate.noise < 10 * estimates.LEAST_NOISE).any():
            raise DataError(
                f"k={self.k} fits the columns {listing(np.array(self.table.columns)[at_bound])} "
                "exactly: they are duplicated, collinear or free of noise. Leave one out."
            )
        return estimate

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        def maximise(spectrum: Spectrum, start: Array | None) -> FactorEstimate:
            if objective == "mle":
                return estimates.maximise_profile(spectrum, start, self.k, None)
            centre = self.prior.scaled_centre(self.data)
            spectrum = spectrum.with_prior_mean(centre, self.prior.kappa)
            return estimates.posterior_mode(spectrum, start, self.k, self.prior)

        estimate = self._maximised(maximise, OPTIMUM_NATS)
        parameters, problems = estimate.parameters, []
        if objective == "mle" and (is_heywood := estimate.noise_shares < HEYWOOD_SHARE).any():
            names = listing(np.array(self.table.columns)[is_heywood])
            problems.append(f"The uniqueness of {names} is zero at the optimum (a Heywood case).")
        if np.any(np.linalg.eigvalsh(parameters.score_precision) < 1 + VANISHED_SIGNAL):
            problems.append("At the optimum a factor's loadings are zero.")
        if not (estimate.converged or problems):
            problems.append("The optimiser did not converge.")
        cure = "Use a smaller k, or method='auto' for the whole posterior."
        point = {name: values[0] for name, values in self.variables(parameters, parameters).items()}
        return Optimum(point, tuple(f"{problem} {cure}" for problem in problems))

    def _maximised(self, maximise: Maximiser, tolerance: float) -> FactorEstimate:
        """Apply `maximise` to the rows, inside EM to this `tolerance` in nats if it needs that."""
        return estimates.maximise_with_gaps(self.data, maximise, tolerance)

    def approximate_evidence(self) -> Evidence:
        posterior, k, (count, width) = self._posterior, self.k, self.data.shape
        log_height = posterior.log_density(np.zeros((1, posterior.size)))[0]
        # Laplace's error grows with the parameters for each row, and with the share of gaps.
        error = 1 + 0.2 * k + (k + 1) * width * (1 / count + (1 - self.data.share_present) / 4)
        return self._screening_evidence(log_height + posterior.coordinates.log_volume, error)

    @cached_property
    def _posterior(self) -> FactorPosterior:
        effective_rows = self.data.share_present * self.data.shape[0]
        coordinates = FactorCoordinates.around(self.typical, self.prior, effective_rows)
        return FactorPosterior(self.data, self.prior, coordinates)


def _note_on_streamed_ratings(data: Measurements) -> tuple[str, ...]:
    """Say so if a streamed table, whose distinct values are not known, has the range of ratings."""
    low, high = data.nonempty.ends
    if is_held(data.table.values) or np.any(
        (low % 1 != 0) | (high % 1 != 0) | (high - low > LONGEST_SCALE)
    ):
        return ()
    return (
        "These may be ratings, but a lazy table is taken as measurements. items='ordinal' loads it.",
    )


def most_factors(data: Measurements) -> int:
    """Give the largest k that leaves some noise, and no more parameters than there are covariances.

    The second limit is Ledermann's bound, (columns - k)^2 >= columns + k.
    """
    width = data.shape[1]
    return min(int((2 * width + 1 - np.sqrt(8 * width + 1)) / 2), data.most_components)
