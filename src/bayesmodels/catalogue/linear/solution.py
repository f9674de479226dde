"""The exact posterior of a linear regression: normal given its scales, which go on a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.linear.conditional import Conditional, conditional_of
from bayesmodels.catalogue.regression.compressed import Compressed, compress, rounding_error
from bayesmodels.catalogue.regression.notes import extrapolation
from bayesmodels.catalogue.regression.priors import Shrinkage
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import Array, Draws, blocks, log_sum_exp, normal_log_density
from bayesmodels.data.new_rows import rows_to_predict
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.marginals import LogGridded, Marginals, Mixture
from bayesmodels.numerics.quadrature import Quadrature, integrate
from bayesmodels.problem import Evidence, Predictive

REACH = 45.0
"""How far, in natural logs, a scale may lie from the size of the data."""
EXACT_FIT = "The fit is exact but for rounding, which alone keeps the evidence finite."
RARE, MOST_LOST = 1e-8, 3e-4
"""An average is not trusted if nodes of less weight than the first carry more than the second."""


@dataclass(frozen=True, eq=False)
class LinearSolution:
    data: RegressionData
    compressed: Compressed
    structure: Structure
    conditional: Conditional
    doubts: tuple[str, ...] = ()
    """About the tuning of the scales. They do not touch the evidence at the tuned values."""

    def log_marginal(self, logs: Array) -> Array:
        """log p(y | scales), at rows that hold the log of each learned scale."""
        parts = blocks(len(logs), 16 * len(self.compressed.design))
        return np.concatenate(
            [self.conditional.log_marginal(*self.structure.sds(logs[p])) for p in parts]
        )

    @cached_property
    def bounds(self) -> list[tuple[float, float]]:
        """The range of the log of each learned scale."""
        data, coef = self.compressed, self.structure.coef
        size = np.log(np.linalg.norm(data.response) / np.sqrt(data.rows) or 1.0)
        middles = {self.structure.noise.name: (size, size), "inverse_g": (0.0, 0.0)}
        if isinstance(coef, Shrinkage):
            lengths = data.norms / coef.scale if coef.scale.ndim == 1 else np.sqrt([data.rows])
            columns = np.log(lengths / np.sqrt(data.rows))
            middles[coef.spread.name] = size - columns.max(), size - columns.min()
        return [
            (middles[s.name][0] - REACH, middles[s.name][1] + REACH) for s in self.structure.learned
        ]

    @cached_property
    def grid(self) -> Quadrature | None:
        """The posterior of the logs of the learned scales, if there are any."""
        return self._integrate(lambda logs: 0.0) if self.structure.learned else None

    def _integrate(self, log_factor: Callable[[Array], Array | float]) -> Quadrature:
        """The unnormalised posterior of the logs of the learned scales, times a factor."""
        learned = self.structure.learned

        def log_density(logs: Array) -> Array:
            prior = sum(scale.log_prior(logs[:, i]) for i, scale in enumerate(learned))
            return self.log_marginal(logs) + prior + log_factor(logs)

        points = (129, 4097) if len(learned) == 1 else (41, 641)
        return integrate(log_density, self.bounds, *points)

    @property
    def problems(self) -> tuple[str, ...]:
        return self.doubts + self._grid_problems

    @property
    def _grid_problems(self) -> tuple[str, ...]:
        if self.grid and (self.grid.edge_mass > 1e-4 or not self.grid.error < 0.01):
            names = " and ".join(scale.name for scale in self.structure.learned)
            return (
                f"The data leave {names} spread over too many orders of magnitude to integrate: "
                "the posterior is improper, or nearly. Use a firmer prior, such as the default.",
            )
        return ()

    @cached_property
    def nodes(self) -> tuple[Array, Array, Array]:
        """A few values of tau and sigma, with weights, that stand for their posterior."""
        logs, weights = self._few_logs
        return *self.structure.sds(logs), weights

    @cached_property
    def _few_logs(self) -> tuple[Array, Array]:
        return self.grid.few_nodes() if self.grid else (np.empty((1, 0)), np.ones(1))

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        tau, sigma = self.structure.sds(
            self.grid.sample(size, rng) if self.grid else np.empty((size, 0))
        )
        return self.draw(tau, sigma, rng)

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Draws:
        """Every variable at these scales. Without a generator, `coef` is at its mean."""
        coef = self.compressed.uncentred(self.conditional.draw(tau, sigma, rng))
        return {"coef": coef} | self.structure.named({"sigma": sigma}, tau)

    def combinations(self, weights: Array) -> Mixture:
        """The posterior of `weights @ coef`, for (quantities, terms) weights."""
        on_intercept = weights[:, 0]
        centred = weights - np.outer(on_intercept, self.compressed.center)
        mean, variance = self.conditional.moments(*self.nodes[:2], centred)
        bounded_by_prior = isinstance(self.structure.coef, Shrinkage | priors.Normal)
        arguments = mean + self.compressed.level * on_intercept, np.sqrt(variance)
        return Mixture(
            "norm", arguments, self.nodes[2], bounded_by_prior or self._noise_has_variance
        )

    def marginals(self, name: str) -> Marginals | None:
        if name == "coef":
            return self.combinations(np.eye(len(self.compressed.center)))
        for axis, scale in enumerate(self.structure.learned):
            if name == scale.name or (name == "sigma" and scale is self.structure.noise):
                assert self.grid is not None
                weights = np.moveaxis(
                    self.grid.weights.reshape(self.grid.log_density.shape), axis, 0
                )
                power = scale.power if name == scale.name else 1
                return LogGridded(
                    power * self.grid.axes[axis], weights.reshape(len(weights), -1).sum(1)
                )
        return None

    def evidence(self) -> Evidence:
        doubts = list(self._grid_problems)
        if self.nodes[2] @ self.nodes[1] < 100 * rounding_error(self.data.y):
            doubts.append(EXACT_FIT)
        if self.grid is None:
            log, error, note = float(self.log_marginal(np.empty((1, 0)))[0]), 0.0, "Closed form."
        else:
            log, error = self.grid.log_integral, self.grid.error
            note = "Closed form given the scales, which are integrated out on a grid."
        return Evidence(
            log, error if error > 1e-6 else 0.0, "exact", not doubts, " ".join([note, *doubts])
        )

    def loo(self) -> Array:
        """Given the scales, leaving out a row is a rank-one change; their weights follow from it."""
        tau, sigma, weights = self.nodes
        terms, unsure = np.empty(len(self.data.y)), []
        rare = weights < RARE
        for rows in blocks(len(terms), 8 * max(len(weights), len(self.compressed.center))):
            mean, variance = self.conditional.moments(
                tau, sigma, self.data.matrix[rows] - self.compressed.center
            )
            free = np.maximum(1 - variance / sigma[:, None] ** 2, 1e-15)  # one minus the leverage
            gap = (self.data.y[rows] - self.compressed.level - mean) / free
            shares = np.log(weights)[:, None] - normal_log_density(
                gap, 0.0, sigma[:, None] / np.sqrt(free)
            )
            blind = free < 1e-10  # so near full leverage that no digits are left
            shares[blind] = -np.inf
            terms[rows] = -log_sum_exp(shares, axis=0)
            # Without a gross outlier the scales move off this grid.
            with np.errstate(invalid="ignore"):
                lost = rare @ np.exp(shares + terms[rows]) + weights @ blind
            unsure.extend(rows.start + np.flatnonzero(~(lost < MOST_LOST)))
        for row in unsure:
            terms[row] = self._refitted(row)
        return terms[self.data.cases]

    def log_predictive(self, held_out: Any) -> Array:
        """A row far in the tail is explained by scales that are off the grid, and gets another."""
        data, (logs, weights) = held_out.data, self._few_logs
        terms, pending = np.empty(len(data.y)), np.arange(len(data.y))
        log_weights = np.log(weights)
        while True:
            outer = ((logs == logs.min(axis=0)) | (logs == logs.max(axis=0))).any(axis=1)
            outer, off_grid = outer | (weights < RARE), np.empty(len(pending), bool)
            for part in blocks(len(pending), 8 * max(len(logs), len(self.compressed.center))):
                rows = pending[part]
                shares = log_weights[:, None] + self._log_densities(data, rows, logs)
                terms[rows] = log_sum_exp(shares, axis=0)
                off_grid[part] = outer @ np.exp(shares - terms[rows]) > MOST_LOST
            if self.grid is None or self._grid_problems or not off_grid.any():
                return terms[data.cases]
            nearest, pending = np.split(
                pending[off_grid][np.argsort(-terms[pending[off_grid]])], [1]
            )
            moved = self._integrate(partial(self._log_density_of_one, data, nearest))
            terms[nearest], (logs, weights) = (
                moved.log_integral - self.grid.log_integral,
                moved.few_nodes(),
            )
            log_weights = (
                np.log(weights) + terms[nearest] - self._log_density_of_one(data, nearest, logs)
            )

    def _log_densities(self, data: RegressionData, rows: Array, logs: Array) -> Array:
        """log p(new row | scales, fitted rows): (pairs of scales, rows)."""
        tau, sigma = self.structure.sds(logs)
        centred = data.matrix[rows] - self.compressed.center
        mean, variance = self.conditional.moments(tau, sigma, centred)
        spread = np.sqrt(variance + sigma[:, None] ** 2)
        return normal_log_density(data.y[rows] - self.compressed.level, mean, spread)

    def _log_density_of_one(self, data: RegressionData, row: Array, logs: Array) -> Array:
        parts = blocks(len(logs), 16 * len(self.compressed.design))
        return np.concatenate([self._log_densities(data, row, logs[part])[:, 0] for part in parts])

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        rows = rows_to_predict(self.data, new)
        matrix, index = rows.matrix, rows.index
        return Predictive(
            index,
            (self.data.response,),
            lambda part: self._at(matrix[part]),
            lambda rng: rng.normal(draws["coef"] @ matrix.T, draws["sigma"][:, None]),
            note=extrapolation(self.data, rows),
        )

    def hyperparameters(self) -> dict[str, float]:
        tau, sigma, weights = self.nodes
        variance = self.conditional.moments(tau, sigma, self.compressed.design)[1]
        return {
            "weight_precision": float(np.exp(-2 * weights @ np.log(tau))),
            "noise_precision": float(np.exp(-2 * weights @ np.log(sigma))),
            "effective_parameters": float(weights @ (variance.sum(axis=1) / sigma**2)),
        }

    @cached_property
    def _noise_has_variance(self) -> bool:
        noise = self.marginals("sigma")
        return noise is None or bool(np.isfinite(noise.sd[0]))

    def _at(self, matrix: Array) -> Mixture:
        tau, sigma, weights = self.nodes
        mean, variance = self.conditional.moments(tau, sigma, matrix - self.compressed.center)
        arguments = mean + self.compressed.level, np.sqrt(variance + sigma[:, None] ** 2)
        return Mixture("norm", arguments, weights, self._noise_has_variance)

    def _refitted(self, row: int) -> float:
        """p(row | rest), as the ratio of the evidences with and without it."""
        if self.data.n_cases == 1:
            return self.evidence().log
        rest = self.data.subset(
            np.delete(np.arange(self.data.n_cases), np.searchsorted(self.data.cases, row))
        )
        compressed = compress(rest)
        conditional = conditional_of(self.structure, compressed)
        if conditional is None or (
            "coef" in self.structure.improper and compressed.collinear.any()
        ):
            return -np.inf  # only this row informs a coefficient, and its prior is flat
        without = replace(self, data=rest, compressed=compressed, conditional=conditional)
        if self.structure.improper and not without.evidence().reliable:
            return -np.inf  # the other rows are too few for a proper posterior
        return self.evidence().log - without.evidence().log
