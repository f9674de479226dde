"""The exact posterior of a linear regression: a mixture of normals, over a grid of its scales."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.regression.new_rows import rows_to_predict
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.compressed import compress
from bayesmodels.families.regression.linear import held_out as held_out_rows
from bayesmodels.families.regression.linear.conditional import conditional_of
from bayesmodels.families.regression.linear.rounding import EXACT_FIT_NOTE, is_rounding
from bayesmodels.families.regression.linear.scale_posterior import ScalePosterior
from bayesmodels.families.regression.notes import extrapolation
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.problem import Regression
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.problem import Evidence, Predictive

NEGLIGIBLE_ERROR = 1e-6
"""An error in the log evidence below this is reported as zero, since no comparison could feel it."""


@dataclass(frozen=True, eq=False)
class LinearSolution:
    """The `Solution` of a linear regression whose coefficients are normal given the scales."""

    data: RegressionData
    scales: ScalePosterior
    tuning_doubts: tuple[str, ...] = ()
    """Doubts about the tuning of the scales. They do not touch the evidence at the tuned values."""

    @property
    def problems(self) -> tuple[str, ...]:
        """The reasons to distrust the posterior, in plain words."""
        return self.tuning_doubts + self.scales.problems

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw the scales from their grid, and then the coefficients given them."""
        return self.draw(*self.scales.structure.sds(self.scales.sample(size, rng)), rng)

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Draws:
        """Return every variable at these scales. Without a generator, `coef` is at its mean."""
        coef = self.scales.compressed.uncentred(self.scales.conditional.draw(tau, sigma, rng))
        return {"coef": coef} | self.scales.structure.named({"sigma": sigma}, tau)

    def combinations(self, weights: Array) -> Mixture:
        """Return the posterior of `weights @ coef`, for (quantities, terms) weights."""
        compressed, nodes = self.scales.compressed, self.scales.nodes
        on_intercept = weights[:, 0]
        centred = weights - np.outer(on_intercept, compressed.center)
        mean, variance = self.scales.conditional.moments(nodes.tau, nodes.sigma, centred)
        bounded_by_prior = isinstance(self.scales.structure.coef, Shrinkage | priors.Normal)
        arguments = mean + compressed.level * on_intercept, np.sqrt(variance)
        return Mixture(
            "norm", arguments, nodes.weights, bounded_by_prior or self._noise_has_variance
        )

    def marginals(self, name: str) -> Marginals | None:
        """Return the exact posterior of `coef` or of a learned scale, and otherwise None."""
        if name == "coef":
            return self.combinations(np.eye(len(self.scales.compressed.center)))
        return self.scales.marginal(name)

    def evidence(self) -> Evidence:
        """Return the log evidence, whose only error is that of the grid."""
        grid, nodes, doubts = self.scales.grid, self.scales.nodes, list(self.scales.problems)
        if is_rounding(nodes.weights @ nodes.sigma, self.data.y):
            doubts.append(EXACT_FIT_NOTE)
        if grid is None:
            log = float(self.scales.log_marginal(np.empty((1, 0)))[0])
            error, note = 0.0, "Closed form."
        else:
            log, error = grid.log_integral, grid.error if grid.error > NEGLIGIBLE_ERROR else 0.0
            note = "Closed form given the scales, which are integrated out on a grid."
        return Evidence(log, error, "exact", not doubts, " ".join([note, *doubts]))

    def loo(self) -> Array:
        """Return log p(y_i | the others) for each observation."""
        log_densities, doubtful = held_out_rows.leave_one_out(self.scales, self.data)
        for row in doubtful:
            log_densities[row] = self._loo_by_refit(row)
        return log_densities[self.data.cases]

    def log_predictive(self, held_out: Regression) -> Array:
        """Return log p(observation | fitted rows) for each observation of `held_out`."""
        return held_out_rows.log_predictive(self.scales, held_out.data)[held_out.data.cases]

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        """Return the predictive at new inputs. Its marginals are exact, and `draws` simulate it."""
        rows = rows_to_predict(self.data, new)
        matrix = rows.matrix
        return Predictive(
            rows.index,
            (self.data.response,),
            lambda part: self._predictive_marginals(matrix[part]),
            lambda rng: rng.normal(draws["coef"] @ matrix.T, draws["sigma"][:, None]),
            note=extrapolation(self.data, rows),
            cost=len(self.scales.nodes.weights) + len(rows.terms),
        )

    def hyperparameters(self) -> dict[str, float]:
        """Return the precisions' geometric means, and the mean trace of the hat matrix."""
        tau, sigma, weights = self.scales.nodes
        variance = self.scales.conditional.moments(tau, sigma, self.scales.compressed.design)[1]
        return {
            "weight_precision": float(np.exp(-2 * weights @ np.log(tau))),
            "noise_precision": float(np.exp(-2 * weights @ np.log(sigma))),
            "effective_parameters": float(weights @ (variance.sum(axis=1) / sigma**2)),
        }

    @cached_property
    def _noise_has_variance(self) -> bool:
        """Whether sigma has a finite posterior variance, which very few rows may deny it."""
        noise = self.marginals("sigma")
        return noise is None or bool(np.isfinite(noise.sd[0]))

    def _predictive_marginals(self, matrix: Array) -> Mixture:
        """Return the distribution of a new observation at each row of a design matrix."""
        compressed, (tau, sigma, weights) = self.scales.compressed, self.scales.nodes
        mean, variance = self.scales.conditional.moments(tau, sigma, matrix - compressed.center)
        arguments = mean + compressed.level, np.sqrt(variance + sigma[:, None] ** 2)
        return Mixture("norm", arguments, weights, self._noise_has_variance)

    def _loo_by_refit(self, row: int) -> float:
        """Return log p(row | the others), as the ratio of the evidences with and without it."""
        data, structure = self.data, self.scales.structure
        if data.n_cases == 1:
            return self.evidence().log
        others = data.subset(np.delete(np.arange(data.n_cases), np.searchsorted(data.cases, row)))
        compressed = compress(others)
        conditional = conditional_of(structure, compressed)
        if conditional is None or ("coef" in structure.improper and compressed.collinear.any()):
            return -np.inf  # only this row informs a coefficient, and its prior is flat
        without = LinearSolution(
            others, ScalePosterior(compressed, structure, conditional)
        ).evidence()
        if structure.improper and not without.reliable:
            return -np.inf  # the other rows are too few for a proper posterior
        return self.evidence().log - without.log
