"""A normal distribution bound to its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, count_draws, thin
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.factors.normal import gibbs
from bayesmodels.families.factors.normal.canonical_prior import CanonicalPrior, StatedPrior
from bayesmodels.families.factors.normal.conjugate import UnknownCovariance
from bayesmodels.families.factors.normal.coordinates import NormalCoordinates
from bayesmodels.families.factors.normal.gaps import IncompleteSample
from bayesmodels.families.factors.normal.mode import NormalMode, maximum_likelihood, posterior_mode
from bayesmodels.families.factors.normal.moments import SampleMoments
from bayesmodels.families.factors.normal.prior import widened_prior
from bayesmodels.families.factors.normal.solution import NormalSolution
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.factors import whitener
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Optimum,
    Sweeps,
    Unavailable,
)
from bayesmodels.problem.values import boundary_doubt

if TYPE_CHECKING:
    import pymc as pm

MOST_IMBALANCE = 25
"""The most rows for each that informs some parameter. Gibbs draws stay alike for about so long."""
PREDICTIVE_DRAWS = DEFAULT_CHAINS * DEFAULT_DRAWS
"""A missing cell's distribution mixes at most the default number of draws, to bound its memory."""
UNCONVERGED = "The optimiser did not converge. Use method='auto' for the whole posterior."


@dataclass(frozen=True, eq=False)
class NormalProblem(MultivariateProblem):
    """Each row is N(mean, cov). `mean` and `cov` hold what is known, and are None otherwise."""

    data: Table
    prior: StatedPrior
    mean: Array | None = None
    cov: Array | None = None

    @cached_property
    def canonical_prior(self) -> CanonicalPrior:
        return CanonicalPrior.of(self.prior, self.mean, self.cov, len(self.data.columns))

    @cached_property
    def description(self) -> Description:
        columns, prior, d = self.data.columns, self.canonical_prior, len(self.data.columns)
        known = " and ".join(name for name in ("mean", "cov") if name not in prior.unknowns)
        suffix, improper = f", known {known}" if known else "", prior.improper
        return Description(
            name=f"normal{suffix}",
            equation=f"row ~ Normal(mean, cov){suffix}",
            variables=prior.for_unknowns(("feature",), ("feature", "other_feature")),
            n_parameters=sum(prior.for_unknowns(d, d * (d + 1) // 2).values()),
            coords={"feature": columns, "other_feature": columns},
            prior=self.prior,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    def build(self) -> "pm.Model":
        from bayesmodels.families.factors.normal import model

        return model.build(self.data, self.canonical_prior, self._mode)

    def parameters(self, draws: Draws) -> tuple[Array, Array]:
        """Give the (draws, d) means and the (draws, d, d) covariances, whether known or not."""
        count, d = count_draws(draws), len(self.data.columns)
        mean = draws["mean"] if self.mean is None else self.mean
        cov = draws["cov"] if self.cov is None else self.cov
        return np.broadcast_to(mean, (count, d)), np.broadcast_to(cov, (count, d, d))

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return gaussians.log_densities(self.table.values[rows], *self.parameters(draws))

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if self.observed.held:
            return super().joint_log_likelihood(draws)
        mean, cov = self.parameters(draws)
        return self._sample.log_likelihood(mean, whitener(cov))

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        return gaussians.gap_marginals(values, *self.parameters(thin(draws, PREDICTIVE_DRAWS)))

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        return gaussians.conditional_draws(values, *self.parameters(draws), rng)

    @cached_property
    def exact(self) -> NormalSolution | Unavailable:
        prior = self.canonical_prior
        _refuse_improper_posterior(prior, self.table)
        if prior.conjugate is None:
            return Unavailable("the prior of 'mean' is independent of 'cov', and so not conjugate")
        if prior.unknowns and not self.table.complete:
            return Unavailable("some cells are missing")
        return NormalSolution(prior.conjugate, self)

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        if not self.canonical_prior.unknowns:
            return Unavailable("the model has no unknowns")
        if self._gibbs_mixes_slowly:
            return Unavailable(
                "it would mix too slowly, as some columns are together in very few rows"
            )
        return gibbs.sweeps(self._coordinates)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.families.factors.normal.model import sampler_model

            return (
                sampler_model(self._coordinates) if self.canonical_prior.unknowns else self.build()
            )

        return Density(
            model,
            starts=lambda count, rng: [{"theta": np.zeros(self._coordinates.size)}],
            finish=lambda draws, rng: self._coordinates.constrain(draws["theta"]),
            cost=lambda: 3.0 * self._sample.present.size * len(self.data.columns),
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        prior = self.canonical_prior
        sample, variances = self._sample, self._variances
        mode = self._mode if objective == "map" else maximum_likelihood(prior, sample, variances)
        doubts: tuple[str, ...] = () if mode.converged else (UNCONVERGED,)
        if mode.singular:
            doubts = boundary_doubt("cov", "too few rows, or constant or collinear columns")
        return Optimum(prior.for_unknowns(mode.mean, mode.cov), doubts)

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        """Bridge from Gibbs draws, unless they mix slowly or the user wants another estimator."""
        wanted = method == "auto" or (method == "bridge" and chains is not None)
        if not wanted or self._gibbs_mixes_slowly:
            return None
        return gibbs.evidence(self._coordinates, chains, target_se, rng)

    def widened(self, factor: float) -> Self:
        """Widen the prior of the mean or, if that is known, the prior of cov."""
        name = "mean" if self.mean is None else "cov"
        return replace(self, prior=widened_prior(self.prior, name, factor))

    @cached_property
    def _sample(self) -> IncompleteSample:
        return IncompleteSample.of(self.table)

    @cached_property
    def _variances(self) -> Array:
        """Each column's mean square about its known or sample mean, or 1 if that is zero."""
        centre = self._sample.origin if self.mean is None else self.mean
        variances = self.table.column_means(centre, power=2)
        return np.where(variances > 0, variances, 1.0)

    @cached_property
    def _mode(self) -> NormalMode:
        _refuse_improper_posterior(self.canonical_prior, self.table)
        return posterior_mode(self.canonical_prior, self._sample, self._variances)

    @cached_property
    def _coordinates(self) -> NormalCoordinates:
        unit = np.linalg.cholesky(self._mode.cov)
        return NormalCoordinates(self._sample, self.canonical_prior, self._mode.mean, unit)

    @property
    def _gibbs_mixes_slowly(self) -> bool:
        """Drawn cells hold a parameter where it is, for about as long as they outnumber its data."""
        pair_counts = self._sample.pair_counts
        fewest = (pair_counts if self.cov is None else np.diag(pair_counts)).min()
        return bool(self._sample.count > MOST_IMBALANCE * (fewest + 1))


def _refuse_improper_posterior(prior: CanonicalPrior, table: Table) -> None:
    """Refuse an improper prior on cov unless the complete rows alone make the posterior proper."""
    if "cov" not in prior.improper:
        return
    moments, conjugate = SampleMoments.of_complete_rows(table), replace(prior, sd=None).conjugate
    assert isinstance(conjugate, UnknownCovariance)
    posterior = conjugate.updated(moments)
    if posterior.proper:
        return
    rows_needed = len(table.columns) + (1 if prior.known_mean is None else 0)
    if posterior.df <= 0 or moments.rows < rows_needed:
        why = f"it has only {counted(moments.rows, 'complete row')}"
    else:
        why = f"some of the columns ({listing(table.columns)}) are constant or collinear"
    raise DataError(
        f"With this prior the posterior of 'cov' is improper, as {why}. Use a proper prior, "
        "such as the default."
    )
