"""Probabilistic PCA with k components, bound to its data: a factor model with tied noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.engines.base import Budget
from bayesmodels.errors import listing
from bayesmodels.families.factors.gaussian import tied_noise
from bayesmodels.families.factors.gaussian.axes import oriented, principal_axes
from bayesmodels.families.factors.gaussian.gibbs import FactorSampler
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.prior import GibbsPrior
from bayesmodels.families.factors.gaussian.problem import EVIDENCE_BUDGET, FactorModel
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.families.factors.gaussian.tied_noise import TiedEstimate
from bayesmodels.families.factors.pca.approximation import PCAApproximation, approximate
from bayesmodels.families.factors.pca.coordinates import PCACoordinates
from bayesmodels.families.factors.pca.method import gibbs_drawback, gibbs_rounds
from bayesmodels.families.factors.pca.mode import posterior_mode
from bayesmodels.families.factors.pca.posterior import PCAPosterior
from bayesmodels.families.factors.pca.prior import LowRank
from bayesmodels.multivariate.problem import table_notes
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Optimum,
    Sweeps,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm

VANISHED_SIGNAL = 1e-9
"""A component whose variance is below this share of the noise's is zero, but for rounding."""
HOPELESS_SE = 0.7
"""A bridge with a larger error rests on a draw or two, and longer runs would not mend it."""
DOMINANT_SHARE = 0.99
"""One column with more of the variance than this is almost surely in other units than the rest."""


@dataclass(frozen=True, eq=False)
class PCAProblem(FactorModel):
    """A row is N(mean, loadings loadings' + sigma^2 I), in the units of `data`."""

    data: Measurements
    k: int
    prior: LowRank

    @cached_property
    def description(self) -> Description:
        data, k, width = self.data, self.k, self.data.shape[1]
        cov = "loadings loadings' + sigma^2 I" if k else "sigma^2 I"
        name, equation, caption = f"pca k={k}", f"x ~ MvNormal(mean, {cov})", ""
        if data.standardized:
            name += " standardized"
            equation = f"x ~ MvNormal(mean, D ({cov}) D), where D holds the columns' sds"
            caption = "loadings and sigma are in standard deviations"
        loadings = {"loadings": ("feature", "component")} if k else {}
        components = {"component": self.component_names} if k else {}
        return Description(
            name=name,
            equation=equation,
            variables={"mean": ("feature",), **loadings, "sigma": ()},
            n_parameters=width + width * k - k * (k - 1) // 2 + 1,
            coords={"feature": data.table.columns, **components},
            prior=self.prior,
            caption=caption,
            notes=(*table_notes(data.nonempty), *_note_on_units(data)),
        )

    @property
    def component_names(self) -> tuple[str, ...]:
        return tuple(f"PC{j + 1}" for j in range(self.k))

    def build(self) -> "pm.Model":
        from bayesmodels.families.factors.pca import model

        start = self._reference_axes.T * np.sqrt(self._approximation.variances.signal)
        return model.build(self.data, self.prior, start, self.description.coords)

    def parameters(self, draws: Draws) -> FactorParameters:
        mean = self.data.scaled(draws["mean"])
        loadings = draws.get("loadings", np.empty((*mean.shape, 0)))
        return FactorParameters(mean, loadings, draws["sigma"])

    def variables(self, parameters: FactorParameters) -> dict[str, Array]:
        variables = {"mean": self.data.origin + self.data.scale * parameters.mean}
        if self.k:
            variables["loadings"] = principal_axes(parameters.loadings, self._reference_axes)
        return variables | {"sigma": parameters.noise_sd}

    # Sampling

    @cached_property
    def sampler(self) -> FactorSampler:
        posterior = self._posterior
        prior = GibbsPrior(self.prior.loading_scale, True, noise_scale=self.prior.noise_scale)
        rounds = gibbs_rounds(posterior, self._approximation)
        return FactorSampler(posterior.rows, self.k, prior, rounds, posterior)

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        return gibbs_drawback(self.sampler, self._posterior, self._approximation) or super().gibbs

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.families.factors.pca.model import sampler_model

            return sampler_model(self._posterior)

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.variables(self._posterior.parameters(draws["parameters"], rng))

        return Density(
            model,
            starts=lambda count, rng: [{"parameters": np.zeros(self._posterior.size)}],
            finish=finish,
            cost=lambda: self._posterior.gradient_cost,
        )

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        """Bridge from the fit's Gibbs chains. The general estimators serve any other fit.

        They also take over if this fails, as it can with several components that are all but noise.
        """
        if chains is None or method not in ("auto", "bridge"):
            return None
        first = self.bridged(chains, target_se, Budget(0), rng)
        if first.se <= target_se and first.reliable:
            return first
        return (
            self.bridged(chains, target_se, EVIDENCE_BUDGET, rng)
            if first.se < HOPELESS_SE
            else None
        )

    # Without sampling

    @cached_property
    def typical(self) -> TiedEstimate:
        return tied_noise.typical_estimate(self.data, self.k)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        def maximise(spectrum: Spectrum) -> TiedEstimate:
            if objective == "mle":
                return tied_noise.maximum_likelihood(spectrum, self.k)
            return posterior_mode(self._with_prior_mean(spectrum), self.k, self.prior)

        estimate = tied_noise.maximise_with_gaps(self.data, self.k, maximise)
        vanished = estimate.variances.signal <= VANISHED_SIGNAL * estimate.variances.noise
        problems = []
        if vanished.any():
            names = listing(np.array(self.component_names)[vanished])
            problems.append(
                f"At the optimum the loadings of {names} are zero. Use a smaller k, or "
                "method='auto' for the whole posterior."
            )
        if not estimate.converged:
            problems.append("EM did not converge. Use method='auto' for the whole posterior.")
        draw = self.variables(estimate.parameters)
        point = {name: np.asarray(values[0]) for name, values in draw.items()}
        return Optimum(point, tuple(problems))

    def approximate_evidence(self) -> Evidence:
        data, typical, k = self.data, self.typical, self.k
        count, width = data.shape
        log = self._approximation.log_evidence + data.log_jacobian
        if not data.complete:
            # Keep the Occam factor of complete rows with as many cells in all, but swap their
            # likelihood for that of the real cells.
            as_complete = typical.spectrum.discounted(data.share_present)
            log += typical.log_likelihood
            log -= typical.variances.log_likelihood(as_complete.sums_of_squares, as_complete.rows)
        # This is about how far it is from bridge sampling, in nats, on simulated tables.
        error = 0.5 + 0.1 * k + k * k / count + (1 - data.share_present) * (k + 1) * width / 4
        return self._screening_evidence(log, error)

    def _with_prior_mean(self, spectrum: Spectrum) -> Spectrum:
        return spectrum.with_prior_mean(self.prior.scaled_centre(self.data), self.prior.kappa)

    @cached_property
    def _spectrum(self) -> Spectrum:
        """That of complete rows with as many cells as the data have, with the prior of the mean."""
        return self._with_prior_mean(self.typical.spectrum.discounted(self.data.share_present))

    @cached_property
    def _approximation(self) -> PCAApproximation:
        return approximate(self._spectrum, self.k, self.prior)

    @cached_property
    def _posterior(self) -> PCAPosterior:
        with_mean = not self.data.complete
        coordinates = PCACoordinates.around(self._spectrum, self._approximation, with_mean)
        return PCAPosterior(self.data, self.prior, self._spectrum, coordinates)

    @cached_property
    def _reference_axes(self) -> Array:
        """The sample's leading axes, which fix the signs of the loadings. Shape (k, columns)."""
        return oriented(self._spectrum.axes[: self.k], self.data.sign_tie_break)


def _note_on_units(data: Measurements) -> tuple[str, ...]:
    """Say that the columns are standardised or else point out one with nearly all the variance."""
    if data.standardized:
        return ("Each column is measured in its own standard deviations (standardize=True).",)
    variances = data.spectrum.column_sums_of_squares(data.rank)
    if variances.max() <= DOMINANT_SHARE * variances.sum():
        return ()
    return (
        f"Column {data.table.columns[np.argmax(variances)]!r} has over {DOMINANT_SHARE:.0%} of the "
        "variance. If the units differ, use standardize=True.",
    )
