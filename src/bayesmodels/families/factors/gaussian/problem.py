"""A factor model bound to its table: everything in which `pca` and `factor` do not differ."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, merge_chains, split_chains
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.base import DEFAULT_DRAWS, Budget
from bayesmodels.families.factors.gaussian.em import PointEstimate
from bayesmodels.families.factors.gaussian.gibbs import FactorSampler
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.rows import ScoresGivenRows, log_density, tiles
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.problem import Evidence, Sweeps, Unavailable
from bayesmodels.scores.bridge import MOST_SE, bridge_to_target
from bayesmodels.scores.longer_runs import RunLength, bridges_on_longer_runs

EVIDENCE_BUDGET = Budget(12.0)
"""For all the further runs of one evidence. It is modest, since a choice of k may need several."""
EVIDENCE_RUNS = (
    RunLength(DEFAULT_DRAWS),
    RunLength(3 * DEFAULT_DRAWS),
    RunLength(6 * DEFAULT_DRAWS, thin=3),
    RunLength(8 * DEFAULT_DRAWS, thin=12),
)
"""The later runs are thinned, because a draw holds columns x k loadings."""


class FactorModel(MultivariateProblem):
    """Rows are mean + loadings z + noise, with z ~ N(0, I_k) integrated out."""

    data: Measurements
    k: int
    most_reliable_se: ClassVar[float] = MOST_SE
    """The largest error with which a log evidence counts as reliable."""

    # What `pca` and `factor` each give

    @property
    def component_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def parameters(self, draws: Draws) -> FactorParameters:
        """Convert the posterior's variables to scaled units and uncorrelated factors."""
        raise NotImplementedError

    def variables(self, parameters: FactorParameters) -> dict[str, Array]:
        """Convert parameters to the posterior's variables, with rotation and signs resolved."""
        raise NotImplementedError

    @property
    def typical(self) -> PointEstimate:
        """A rough fit, from which all else starts. It raises a `DataError` if there is no noise."""
        raise NotImplementedError

    def approximate_evidence(self) -> Evidence:
        """Approximate the log evidence without sampling, with about how far off that may be."""
        raise NotImplementedError

    @property
    def sampler(self) -> FactorSampler:
        raise NotImplementedError

    # The rows

    @property
    def all_rows(self) -> Table:
        return self.data.table

    @property
    def table(self) -> Table:
        return self.data.nonempty

    def read(self, x: Any) -> Measurements:
        return replace(self.data, table=self.data.table.matching(x))

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        values = self.data.scaled_rows(rows)
        log_scales = ~np.isnan(values) @ np.log(self.data.scale)
        return log_density(self.parameters(draws), values) - log_scales

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if self.observed.held:
            return super().joint_log_likelihood(draws)
        values, weights = self.data.weighted_rows()
        return log_density(self.parameters(draws), values) @ weights + self.data.log_jacobian

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        parameters, data = self.parameters(draws), self.data
        means, sds = np.empty((2, len(parameters), *values.shape))
        for block, rows in tiles(parameters, np.arange(len(values))):
            given = ScoresGivenRows(parameters[block], data.scaled(values[rows]))
            means[block, rows] = data.unscale(given.cell_means)
            sds[block, rows] = data.scale * given.cell_sds
        absent = np.isnan(values)
        return Mixture("norm", (means[:, absent], sds[:, absent]))

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        parameters, scaled = self.parameters(draws), self.data.scaled(values)
        drawn = np.empty((len(parameters), *values.shape))
        for block, rows in tiles(parameters, np.arange(len(values))):
            drawn[block, rows] = ScoresGivenRows(parameters[block], scaled[rows]).simulate(rng)
        return np.where(np.isnan(values), self.data.unscale(drawn), values)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self.data.unscale(self.parameters(draws).simulate(self.data.shape[0], rng))

    # Gibbs sampling, and the evidence from it

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.variables(FactorParameters(**draws))

        return Sweeps(self.sampler.chains, self.sampler.cost, finish)

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        if method not in ("auto", "bridge"):
            return None
        sampler, in_hand = self.sampler, None
        if chains is not None:
            parameters = self.parameters(merge_chains(chains))
            in_hand = split_chains(parameters.as_draws(), len(chains["mean"]))
        rounds = bridges_on_longer_runs(
            partial(sampler.bridge, rng=rng),
            in_hand,
            Sweeps(sampler.chains, sampler.cost),
            EVIDENCE_BUDGET,
            rng,
            runs=EVIDENCE_RUNS,
        )
        return bridge_to_target(rounds, target_se, self.most_reliable_se)

    def _screening_evidence(self, log: float, error: float) -> Evidence:
        """Label an approximate log evidence as such."""
        note = f"An approximation, not checked by sampling. For a full fit, ask for k={self.k}."
        return Evidence(float(log), float(error), "screened (Laplace)", False, note)
