"""A factor model bound to its table: everything in which `pca` and `factor` do not differ."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, merge_chains, split_chains, thin
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.base import DEFAULT_DRAWS, Budget
from bayesmodels.families.factors.gaussian.em import PointEstimate
from bayesmodels.families.factors.gaussian.gibbs import FactorSampler
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.rows import (
    ScoresGivenRows,
    expected_rows,
    expected_scores,
    log_density,
    tiles,
)
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.problem import Evidence, Sweeps, Unavailable
from bayesmodels.scores.bridge import MOST_SE, bridge_to_target
from bayesmodels.scores.evidence import TARGET_SE
from bayesmodels.scores.longer_runs import RunLength, bridges_on_longer_runs

AVERAGED_DRAWS = 1000
"""Averages over the posterior use so many draws, for an error of about 3% of a posterior sd."""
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
    rivals_cost: ClassVar[float] = 2.5e9
    """The nanoseconds that a choice of k may spend on sampling the candidates that could win."""
    winners_se: ClassVar[float] = TARGET_SE
    """The error to which the evidence of a winner with no rivals is found."""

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

    def score_root(self, draws: Draws) -> Array | None:
        """Give the (draws, k, k) matrix that makes the reported factors from uncorrelated ones, if any."""
        return None

    def expected_scores(self, draws: Draws, values: Array) -> Array:
        """Give the posterior mean of the reported scores of the user's rows. Shape (rows, k)."""
        draws = thin(draws, AVERAGED_DRAWS)
        return expected_scores(
            self.parameters(draws), self.data.scaled(values), self.score_root(draws)
        )

    def expected_rows(self, draws: Draws, values: Array) -> Array:
        """Give the posterior mean of the user's rows without their noise. Shape (rows, columns)."""
        parameters = self.parameters(thin(draws, AVERAGED_DRAWS))
        return self.data.unscale(expected_rows(parameters, self.data.scaled(values)))

    # Gibbs sampling, and the evidence from it

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        def finish(draws: Draws) -> Draws:
            return self.variables(FactorParameters(**draws))

        run = partial(self.sampler.sample, finish, f"Gibbs sampling {self.description.name}")
        return Sweeps(self.sampler.chains, self.sampler.cost, run=run)

    @property
    def density_cost(self) -> float:
        """Roughly the nanoseconds that the posterior's density takes at one point of a bridge."""
        return 60.0 * self.description.n_parameters

    @property
    def scoring_cost(self) -> float:
        """Roughly the nanoseconds that a bridge takes for each draw: half are scored, at four points each."""
        return 2 * self.density_cost / self.sampler.scoring_thin

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        return (
            self.bridged(chains, target_se, EVIDENCE_BUDGET, rng)
            if method in ("auto", "bridge")
            else None
        )

    def bridged(
        self, chains: Draws | None, target_se: float, budget: Budget, rng: np.random.Generator
    ) -> Evidence:
        """Estimate the evidence from these Gibbs chains, and from longer ones if the budget allows."""
        sampler, in_hand = self.sampler, None
        if chains is not None:
            parameters = self.parameters(merge_chains(chains))
            in_hand = split_chains(parameters.as_draws(), len(chains["mean"]))
        rounds = bridges_on_longer_runs(
            partial(sampler.bridge, rng=rng),
            in_hand,
            Sweeps(sampler.chains, sampler.cost),
            budget,
            rng,
            runs=EVIDENCE_RUNS,
            scoring_cost=self.scoring_cost,
        )
        return bridge_to_target(rounds, target_se, self.most_reliable_se)

    def _screening_evidence(self, log: float, error: float) -> Evidence:
        """Label an approximate log evidence as such."""
        note = f"An approximation, not checked by sampling. For a full fit, ask for k={self.k}."
        return Evidence(float(log), float(error), "screened (Laplace)", False, note)
