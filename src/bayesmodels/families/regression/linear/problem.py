"""A regression with a normal response, which has a closed form and needs only compressed rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Draws, Point
from bayesmodels.errors import DataError, counted
from bayesmodels.families.regression.linear import optimum, zellner
from bayesmodels.families.regression.linear.conditional import conditional_of
from bayesmodels.families.regression.linear.gibbs import sweeps
from bayesmodels.families.regression.linear.rounding import is_rounding
from bayesmodels.families.regression.linear.scale_posterior import ScalePosterior
from bayesmodels.families.regression.linear.solution import LinearSolution
from bayesmodels.families.regression.priors import Shrinkage, within_support
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.structure import Structure
from bayesmodels.numerics.factors import r_factor
from bayesmodels.priors import GPrior, PowerLaw, ZellnerSiow
from bayesmodels.priors.shrinkage import FLAT_LEVEL
from bayesmodels.problem import Density, Description, Objective, Optimum, Sweeps, Unavailable

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


@dataclass(frozen=True, eq=False)
class LinearProblem(Regression):
    """The model y ~ Normal(X coef, sigma), with no offset, groups or formula for the noise."""

    entry = "linear"

    @property
    def has_g_prior(self) -> bool:
        """Whether the prior is Zellner's, with g fixed or learned."""
        return isinstance(self.prior, GPrior | ZellnerSiow)

    @cached_property
    def structure(self) -> Structure:
        """The prior, as the solvers use it."""
        if self.has_g_prior:
            return zellner.ZellnerStructure.of(self.prior, self.compressed)
        return super().structure

    @cached_property
    def description(self) -> Description:
        """The model's names and notes. Those of a g-prior say that its flat intercept is improper."""
        usual = super().description
        return replace(usual, no_evidence="", improper=FLAT_LEVEL) if self.has_g_prior else usual

    def widened(self, factor: float) -> Self:
        """Return the same problem under a prior that is `factor` times as wide."""
        if self.has_g_prior:
            return replace(
                self, prior=zellner.stated(self.prior, self.compressed.rows).widened(factor)
            )
        return super().widened(factor)

    @cached_property
    def exact(self) -> LinearSolution | Unavailable:
        self.refuse_improper_posterior()
        conditional = conditional_of(self.structure, self.compressed)
        if conditional is None:
            return Unavailable("the prior of 'coef' is neither normal nor flat")
        scales = ScalePosterior(self.compressed, self.structure, conditional)
        if self.hyper == "integrate" or not self.structure.learned:
            return LinearSolution(self.data, scales)
        structure, doubts = optimum.tune(scales, self.hyper)
        return LinearSolution(self.data, replace(scales, structure=structure), doubts)

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        return self.exact if isinstance(self.exact, Unavailable) else sweeps(self.exact.scales)

    @property
    def density(self) -> Density:
        """The density for NUTS, whose likelihood reads the compressed rows and so costs little."""

        def log_likelihood(built: "pm.Model") -> "TensorVariable":
            from bayesmodels.families.regression import model

            return model.normal_log_likelihood(built, self.compressed)

        return Density(log_likelihood=log_likelihood, starts=self.starts)

    def build(self) -> "pm.Model":
        """Build the PyMC model, in which `coef` is whitened by its approximate posterior."""
        from bayesmodels.families.regression import model

        data, sigma = self.compressed, float(self._guess["sigma"])
        # The likelihood's precision, plus a little for directions that the data do not see.
        ridge = np.diag(data.norms / (np.linalg.norm(data.response) + np.sqrt(data.rows) * sigma))
        root = r_factor([data.design / sigma, ridge])
        tuned = (
            self.structure if isinstance(self.exact, Unavailable) else self.exact.scales.structure
        )
        whitening = model.whitening(self._guess["coef"], data.center, root)
        if isinstance(tuned, zellner.ZellnerStructure):
            from bayesmodels.families.regression.linear import zellner_model

            return zellner_model.build(self.data, tuned, whitening)
        built = model.build(self, {"coef": whitening}, structure=tuned)
        if not self.observed.held:  # its y has no rows
            from bayesmodels.symbolic.summed_likelihood import observe_total

            with built:
                observe_total(model.normal_log_likelihood(built, data))
        return built

    def joint_log_likelihood(self, draws: Draws) -> Array:
        """Return the log likelihood of all the rows at each draw, even if the rows were streamed."""
        if self.observed.held:
            return super().joint_log_likelihood(draws)
        data, sigma = self.compressed, draws["sigma"]
        squares = data.squares(data.centred(draws["coef"]))
        return -(squares / sigma**2 + data.rows * (LOG_2PI + 2 * np.log(sigma))) / 2

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        """Return points near the posterior's modes, from which searches and chains begin."""
        guess, data = self._guess, self.compressed
        if not isinstance(self.exact, Unavailable):
            return [guess]
        # A heavy-tailed prior far from the data can have a mode near each.
        starts = []
        for coef in within_support(self.prior["coef"], guess["coef"]):
            mean_square = data.squares(data.centred(coef)) / data.rows
            starts.append({"coef": coef, "sigma": np.sqrt(mean_square + guess["sigma"] ** 2)})
        return starts

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        """Return least squares or the exact mode, or None to leave the mode to a general search."""
        if objective == "mle":
            return optimum.maximum_likelihood(self.data, self.compressed, self.structure)
        return None if isinstance(self.exact, Unavailable) else optimum.posterior_mode(self.exact)

    def refuse_improper_posterior(self) -> None:
        """Raise a `DataError` if the prior and these rows give no proper posterior, or none to tune."""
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
        spare = data.rows - data.rank if "coef" in structure.improper else data.rows
        exponent = noise.exponent if isinstance(noise, PowerLaw) else 0
        residual_sd = np.sqrt(data.squares(data.least_squares) / data.rows)
        fits_exactly = data.rows <= data.rank or is_rounding(residual_sd, self.data.y)
        # With a prior of sigma^exponent, the posterior falls as sigma^(exponent - spare) for large
        # sigma. Near zero it is held down only by the residuals, of which an exact fit has none.
        diverges_at_infinity = spare - exponent <= 1
        diverges_at_zero = fits_exactly and (exponent <= -1 or data.rows > data.rank)
        if diverges_at_infinity or diverges_at_zero:
            why = (
                "the model fits exactly"
                if fits_exactly
                else f"{counted(data.rows, 'row')} are too few"
            )
            raise DataError(
                f"With this prior the posterior of 'sigma' is improper, as {why}. Use a proper "
                "prior, such as the default."
            )

    @cached_property
    def _guess(self) -> Point:
        """A central value of every variable, from the exact posterior or else from least squares."""
        data, solution = self.compressed, self.exact
        if isinstance(solution, Unavailable):
            spare = data.rows - data.rank
            sigma = np.sqrt(data.squares(data.least_squares) / spare) if spare > 0 else 0.0
            sigma = sigma or np.linalg.norm(data.response) / np.sqrt(data.rows) or 1.0
            return {"coef": data.uncentred(data.least_squares), "sigma": np.array(sigma)}
        tau, sigma, weights = solution.scales.nodes
        tau, sigma = (np.exp(weights @ np.log(sd))[None] for sd in (tau, sigma))
        return {name: values[0] for name, values in solution.draw(tau, sigma, None).items()}
