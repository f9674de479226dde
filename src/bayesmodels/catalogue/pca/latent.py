"""What `pca` and `factor` share: rows are mean + loadings z + noise, with z ~ N(0, I)."""

from typing import Any

import numpy as np

from bayesmodels.catalogue.multivariate.problem import MultivariateProblem
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.rows import Conditional, Parameters, log_density, tiles
from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.data.table import Table
from bayesmodels.numerics.marginals import Marginals, Mixture


class LatentProblem(MultivariateProblem):
    data: Measurements
    k: int

    @property
    def components(self) -> tuple[str, ...]:
        raise NotImplementedError

    def parameters(self, draws: Draws) -> Parameters:
        """Draws in scaled units."""
        raise NotImplementedError

    def screened(self) -> tuple[Draws, float, float]:
        """Without sampling: one typical draw, a rough log evidence, and about how far off that is."""
        raise NotImplementedError

    @property
    def all_rows(self) -> Table:
        return self.data.table

    @property
    def table(self) -> Table:
        return self.data.present

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        values = self.data.rows(rows)
        units = ~np.isnan(values) @ np.log(self.data.scale)
        return log_density(self.parameters(draws), values) - units

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if self.observed.held:
            return super().joint_log_likelihood(draws)
        values, weights = self.data.weighted()
        return log_density(self.parameters(draws), values) @ weights + self.data.log_jacobian

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        parameters, data = self.parameters(draws), self.data
        mean, sd = np.empty((2, len(parameters), *values.shape))
        for some, rows in tiles(parameters, np.arange(len(values))):
            cells = Conditional(parameters[some], data.scaled(values[rows]))
            mean[some, rows], sd[some, rows] = data.unscaled(cells.mean), data.scale * cells.sd
        return Mixture("norm", (mean[:, np.isnan(values)], sd[:, np.isnan(values)]))

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        parameters, scaled = self.parameters(draws), self.data.scaled(values)
        found = np.empty((len(parameters), *values.shape))
        for some, rows in tiles(parameters, np.arange(len(values))):
            found[some, rows] = Conditional(parameters[some], scaled[rows]).simulate(rng)
        return np.where(np.isnan(values), self.data.unscaled(found), values)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self.data.unscaled(self.parameters(draws).simulate(self.data.shape[0], rng))

    def read(self, x: Any) -> Measurements:
        return self.data.seeing(self.data.table.matching(x))

    @property
    def _share(self) -> float:
        return self.data.cells / self.data.present.values.size
