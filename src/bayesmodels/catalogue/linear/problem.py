"""A linear regression bound to its data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.linear import optimum
from bayesmodels.catalogue.linear.gibbs import LinearChain
from bayesmodels.catalogue.linear.solution import LinearSolution
from bayesmodels.catalogue.linear.structure import Structure, completed, structure_of
from bayesmodels.catalogue.regression.compressed import (
    Compressed,
    compress,
    refuse_flat_if_collinear,
    rounding_error,
)
from bayesmodels.catalogue.regression.defaults import Defaults
from bayesmodels.catalogue.regression.notes import extrapolation, undetermined
from bayesmodels.catalogue.regression.priors import (
    Shrinkage,
    refuse_improper_spread,
    within_support,
)
from bayesmodels.catalogue.regression.result import observed_response
from bayesmodels.core.arrays import Array, Draws, Point, Rows, normal_log_density
from bayesmodels.core.marginals import Mixture
from bayesmodels.core.records import record
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, Refusal, counted, listing
from bayesmodels.priors.named import Hyper, require_hyper
from bayesmodels.problem import (
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm


@record("linear")
class LinearProblem:
    data: RegressionData
    prior: Any
    anchor: priors.Standardized | None = None
    """For a `Ridge`: the default prior, which supplies that of the intercept."""
    hyper: Hyper = "integrate"

    @classmethod
    def checked(
        cls,
        data: RegressionData,
        prior: Any,
        hyper: Hyper,
        defaults: Defaults,
        model: str = "linear",
    ) -> Self:
        """The problem, with its prior completed from the `defaults` and checked."""
        require_hyper(hyper)
        prior, anchor = completed(prior, defaults, model), None
        if isinstance(prior, priors.Ridge):
            complete = not data.has_intercept and prior.noise_precision is not None
            anchor = (
                priors.Standardized(None, 1.0, None, 0.0, 1.0) if complete else defaults.shrinkage
            )
        problem = cls(data, prior, anchor, hyper)
        if not isinstance(problem.stated.coef, Shrinkage) and hyper != "integrate":
            raise DataError(
                f"hyper={hyper!r} tunes the scales of the default prior or of priors.Ridge, and "
                "this prior has none."
            )
        problem._refuse_improper_posterior()
        return problem

    @cached_property
    def compressed(self) -> Compressed:
        return compress(self.data)

    @cached_property
    def stated(self) -> Structure:
        """The prior before any tuning."""
        return structure_of(self.prior, self.anchor, len(self.data.terms))

    @property
    def structure(self) -> Structure:
        return self.stated if isinstance(self.solution, str) else self.solution.structure

    @cached_property
    def solution(self) -> LinearSolution | str:
        self._refuse_improper_posterior()
        conditional = self.stated.conditional(self.compressed)
        if conditional is None:
            return "the prior of 'coef' is neither normal nor flat"
        solution = LinearSolution(self.data, self.compressed, self.stated, conditional)
        if self.hyper == "integrate" or not self.stated.learned:
            return solution
        structure, doubts = optimum.tune(solution, self.hyper)
        return replace(solution, structure=structure, doubts=doubts)

    @cached_property
    def description(self) -> Description:
        data, stated = self.data, self.stated
        tuned = [scale.name for scale in stated.learned if self.hyper != "integrate"]
        improper = [name for name in stated.improper if name not in tuned]
        equation = f"{data.response} ~ Normal(X coef, sigma)"
        if self.anchor is not None and self.anchor.intercept is not None:
            equation += f", with {self.anchor.intercept} for the response at the mean of X"
        return Description(
            name=data.formula,
            equation=equation,
            variables={"coef": ("term",), "sigma": ()}
            | {s.name: () for s in stated.scales if s.shown},
            n_parameters=self.compressed.rank + (stated.noise.fixed_sd is None),
            coords={"term": data.terms},
            prior=self.prior,
            notes=data.notes + undetermined(data),
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
            tuned=" and ".join(tuned),
        )

    @cached_property
    def observed(self) -> Observed:
        return observed_response(self.data)

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.linear import model

        return model.build(self.data, self.compressed, self.structure, self._guess)

    def summed_log_likelihood(self, model: "pm.Model") -> Any:
        from bayesmodels.catalogue.linear.model import summed_log_likelihood

        return summed_log_likelihood(model, self.compressed)

    def mean_response(self, draws: Draws, matrix: Array | None = None) -> Array:
        return draws["coef"] @ (self.data.matrix if matrix is None else matrix).T

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        mean = self.mean_response(draws, self.data.matrix[rows])
        return normal_log_density(self.data.y[rows], mean, draws["sigma"][:, None])

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        matrix, index = self.data.new_inputs(new)

        def given(draws: Draws, rows: slice) -> Mixture:
            return Mixture(
                "norm", (self.mean_response(draws, matrix[rows]), draws["sigma"][:, None])
            )

        note = extrapolation(self.data, new)
        return independent_rows(index, self.data.response, given, draws, note=note)

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        if not isinstance(self.solution, str):
            return [self._guess]
        # A heavy-tailed prior far from the data can have a mode near each.
        guess = self._guess
        coefs = within_support(self.prior["coef"], guess["coef"])
        squares = [self.compressed.squares(self.compressed.centred(coef)) for coef in coefs]
        return [
            {"coef": coef, "sigma": np.sqrt(total / len(self.data.y) + guess["sigma"] ** 2)}
            for coef, total in zip(coefs, squares, strict=True)
        ]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "mle":
            return optimum.maximum_likelihood(self.data, self.compressed, self.stated.noise)
        return None if isinstance(self.solution, str) else optimum.posterior_mode(self.solution)

    @property
    def sweep_cost(self) -> float:
        return 150e3 + 2.0 * self.compressed.design.size

    def chains(self, count: int, rng: np.random.Generator) -> Sequence[LinearChain]:
        if isinstance(solution := self.solution, str):
            raise Refusal(f"Gibbs sampling cannot be used: {solution}. Use method='nuts'.")
        starts = solution.grid.sample(count, rng) if solution.grid else np.empty((count, 0))
        return [LinearChain(solution, *pair) for pair in zip(starts, rng.spawn(count), strict=True)]

    def subset(self, rows: Array) -> Self:
        return replace(self, data=self.data.take(rows))

    def held_out(self, new: Any, y: Any = None) -> Self:
        return replace(self, data=self.data.new_rows(new, y))

    def extended(self, new: Any, y: Any = None) -> Self:
        return replace(self, data=self.data.followed_by(self.data.new_rows(new, y)))

    def widened(self, factor: float) -> Self:
        prior = self.prior
        if isinstance(prior, Mapping):
            prior = {**prior, "coef": prior["coef"].widened(factor)}
        elif isinstance(prior, priors.Prior):
            prior = prior.widened(factor)
        return replace(self, prior=prior, anchor=self.anchor and self.anchor.widened(factor))

    @cached_property
    def _guess(self) -> Point:
        """A central value of every variable."""
        data, solution = self.compressed, self.solution
        if isinstance(solution, str):
            spare = max(1, data.rows - data.rank)
            typical = np.linalg.norm(data.response) / np.sqrt(data.rows) or 1.0
            sigma = (
                np.sqrt(data.squares(data.least_squares) / spare)
                if data.rows > data.rank
                else typical
            )
            return {"coef": data.uncentred(data.least_squares), "sigma": np.array(sigma or typical)}
        tau, sigma, weights = solution.nodes
        tau, sigma = (np.exp(weights @ np.log(sd))[None] for sd in (tau, sigma))
        draw = {"coef": data.uncentred(solution.conditional.draw(tau, sigma, None))}
        return {name: v[0] for name, v in (draw | solution.structure.named(tau, sigma)).items()}

    def _refuse_improper_posterior(self) -> None:
        if not self.stated.improper:
            return
        stated, data = self.stated, self.compressed
        flat = "coef" in stated.improper
        if flat:
            refuse_flat_if_collinear(data, self.data.terms)
        if self.hyper == "integrate":
            refuse_improper_spread(stated.spread)
        if "sigma" not in stated.improper:
            return
        spare, exponent = data.rows - data.rank * flat, getattr(stated.noise.prior, "exponent", 0)
        residual = np.sqrt(data.squares(data.least_squares) / data.rows)
        exact = data.rows <= data.rank or residual <= 100 * rounding_error(self.data.y)
        if spare - exponent <= 1 or (exact and (exponent <= -1 or data.rows > data.rank)):
            why = "the model fits exactly" if exact else f"{counted(data.rows, 'row')} are too few"
            raise DataError(
                f"With this prior the posterior of 'sigma' is improper, as {why}. Use a proper "
                "prior, such as the default."
            )
