"""A regression with a normal response, which has a closed form, and needs only compressed rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels.catalogue.linear import optimum, zellner
from bayesmodels.catalogue.linear.conditional import conditional_of
from bayesmodels.catalogue.linear.gibbs import sweeps
from bayesmodels.catalogue.linear.solution import LinearSolution
from bayesmodels.catalogue.regression.compressed import rounding_error
from bayesmodels.catalogue.regression.priors import Shrinkage, within_support
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, Point
from bayesmodels.errors import DataError, counted
from bayesmodels.numerics.factors import r_factor
from bayesmodels.priors import GPrior, PowerLaw, ZellnerSiow
from bayesmodels.priors.shrinkage import FLAT_LEVEL
from bayesmodels.problem import Density, Description, Objective, Optimum, Sweeps

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class LinearProblem(Regression):
    entry = "linear"

    @property
    def has_g_prior(self) -> bool:
        return isinstance(self.prior, GPrior | ZellnerSiow)

    @cached_property
    def structure(self) -> Structure:
        if self.has_g_prior:
            return zellner.ZellnerStructure.of(self.prior, self.compressed)
        return super().structure

    @cached_property
    def description(self) -> Description:
        usual = super().description
        return replace(usual, no_evidence="", improper=FLAT_LEVEL) if self.has_g_prior else usual

    def widened(self, factor: float) -> Self:
        if self.has_g_prior:
            return replace(
                self, prior=zellner.stated(self.prior, self.compressed.rows).widened(factor)
            )
        return super().widened(factor)

    @cached_property
    def exact(self) -> LinearSolution | str:
        self.refuse_improper_posterior()
        conditional = conditional_of(self.structure, self.compressed)
        if conditional is None:
            return "the prior of 'coef' is neither normal nor flat"
        solution = LinearSolution(self.data, self.compressed, self.structure, conditional)
        if self.hyper == "integrate" or not self.structure.learned:
            return solution
        structure, doubts = optimum.tune(solution, self.hyper)
        return replace(solution, structure=structure, doubts=doubts)

    @property
    def gibbs(self) -> Sweeps | str:
        return self.exact if isinstance(self.exact, str) else sweeps(self.exact)

    @property
    def density(self) -> Density:
        def log_likelihood(built: "pm.Model") -> Any:
            from bayesmodels.catalogue.regression import model

            return model.normal_log_likelihood(built, self.compressed)

        return Density(log_likelihood=log_likelihood, starts=self.starts)

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.regression import model

        data, sigma = self.compressed, float(self._guess["sigma"])
        # The likelihood's precision, plus a little for directions that the data do not see.
        weak = np.diag(data.norms / (np.linalg.norm(data.response) + np.sqrt(data.rows) * sigma))
        root = r_factor([data.design / sigma, weak])
        tuned = self.structure if isinstance(self.exact, str) else self.exact.structure
        frame = model.whitening(self._guess["coef"], data.center, root)
        if isinstance(tuned, zellner.ZellnerStructure):
            from bayesmodels.catalogue.linear import zellner_model

            return zellner_model.build(self.data, tuned, frame)
        built = model.build(self, {"coef": frame}, structure=tuned)
        if not self.observed.held:  # its y has no rows
            from bayesmodels.symbolic.summed_likelihood import observe_total

            with built:
                observe_total(model.normal_log_likelihood(built, data))
        return built

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if self.observed.held:
            return super().joint_log_likelihood(draws)
        data, sigma = self.compressed, draws["sigma"]
        squares = data.squares(data.centred(draws["coef"]))
        return -(squares / sigma**2 + data.rows * (LOG_2PI + 2 * np.log(sigma))) / 2

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        guess, data = self._guess, self.compressed
        if not isinstance(self.exact, str):
            return [guess]
        # A heavy-tailed prior far from the data can have a mode near each.
        return [
            {"coef": coef, "sigma": np.sqrt(squares / data.rows + guess["sigma"] ** 2)}
            for coef in within_support(self.prior["coef"], guess["coef"])
            for squares in [data.squares(data.centred(coef))]
        ]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "mle":
            return optimum.maximum_likelihood(self.data, self.compressed, self.structure)
        return None if isinstance(self.exact, str) else optimum.posterior_mode(self.exact)

    def refuse_improper_posterior(self) -> None:
        structure = self.structure
        if self.has_g_prior:
            zellner.require_intercept(self.data, self.prior)
            zellner.require_full_rank(self.data, self.prior)
        if self.hyper != "integrate" and not isinstance(structure.coef, Shrinkage):
            raise DataError(
                f"hyper={self.hyper!r} tunes the scales of the default prior or of priors.Ridge, "
                "and this prior has none."
            )
        super().refuse_improper_posterior()
        if "sigma" not in structure.improper:
            return
        data, noise = self.compressed, structure.noise.prior
        spare = data.rows - data.rank * ("coef" in structure.improper)
        exponent = noise.exponent if isinstance(noise, PowerLaw) else 0
        residual = np.sqrt(data.squares(data.least_squares) / data.rows)
        exact = data.rows <= data.rank or residual <= 100 * rounding_error(self.data.y)
        if spare - exponent <= 1 or (exact and (exponent <= -1 or data.rows > data.rank)):
            why = "the model fits exactly" if exact else f"{counted(data.rows, 'row')} are too few"
            raise DataError(
                f"With this prior the posterior of 'sigma' is improper, as {why}. Use a proper "
                "prior, such as the default."
            )

    @cached_property
    def _guess(self) -> Point:
        """A central value of every variable."""
        data, solution = self.compressed, self.exact
        if isinstance(solution, str):
            spare = data.rows - data.rank
            sigma = np.sqrt(data.squares(data.least_squares) / spare) if spare > 0 else 0.0
            sigma = sigma or np.linalg.norm(data.response) / np.sqrt(data.rows) or 1.0
            return {"coef": data.uncentred(data.least_squares), "sigma": np.array(sigma)}
        tau, sigma, weights = solution.nodes
        tau, sigma = (np.exp(weights @ np.log(sd))[None] for sd in (tau, sigma))
        return {name: values[0] for name, values in solution.draw(tau, sigma, None).items()}
