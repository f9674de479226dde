"""A normal distribution bound to its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.multivariate.problem import MultivariateProblem
from bayesmodels.catalogue.normal import gibbs
from bayesmodels.catalogue.normal.compressed import Compressed, complete_moments, compress
from bayesmodels.catalogue.normal.coordinates import Coordinates
from bayesmodels.catalogue.normal.solution import NormalSolution
from bayesmodels.catalogue.normal.structure import Structure, structure_of
from bayesmodels.core.arrays import Array, Draws, Rows, count_draws, thin
from bayesmodels.data.table import Table
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.factors import outer, whitener
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum, Sweeps
from bayesmodels.problem.values import boundary_doubt
from bayesmodels.scores.bridge import bridge_to_target

if TYPE_CHECKING:
    import pymc as pm

# As a share of each column's variance: it keeps a maximum likelihood cov invertible.
RIDGE = 1e-13
MOST_IMBALANCE = 25
UNCONVERGED = "The optimiser did not converge. Use method='auto' for the whole posterior."


@dataclass(frozen=True, eq=False)
class NormalProblem(MultivariateProblem):
    data: Table
    prior: Any
    mean: Array | None = None
    cov: Array | None = None

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.prior, self.mean, self.cov, len(self.data.columns))

    @cached_property
    def compressed(self) -> Compressed:
        return compress(self.table)

    @cached_property
    def description(self) -> Description:
        columns, structure, d = self.data.columns, self.structure, len(self.data.columns)
        known = " and ".join(name for name in ("mean", "cov") if name not in structure.unknown)
        suffix, improper = f", known {known}" if known else "", structure.improper
        return Description(
            name=f"normal{suffix}",
            equation=f"row ~ Normal(mean, cov){suffix}",
            variables=structure.named(("feature",), ("feature", "other_feature")),
            n_parameters=sum(structure.named(d, d * (d + 1) // 2).values()),
            coords={"feature": columns, "other_feature": columns},
            prior=self.prior,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.normal import model

        return model.build(self.data, self.structure, *self._mode[:2])

    def parameters(self, draws: Draws) -> tuple[Array, Array]:
        """The mean and cov of each draw, whether known or not."""
        count, d = count_draws(draws), len(self.data.columns)
        mean: Any = draws.get("mean", self.mean)
        cov: Any = draws.get("cov", self.cov)
        return np.broadcast_to(mean, (count, d)), np.broadcast_to(cov, (count, d, d))

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return gaussians.log_densities(self.table.values[rows], *self.parameters(draws))

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if self.observed.held:
            return super().joint_log_likelihood(draws)
        mean, cov = self.parameters(draws)
        return self.compressed.log_likelihood(mean, whitener(cov))

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        return gaussians.gap_marginals(values, *self.parameters(thin(draws, 4000)))

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        return gaussians.conditional_draws(values, *self.parameters(draws), rng)

    @cached_property
    def exact(self) -> NormalSolution | str:
        self._refuse_improper_posterior()
        if (belief := self.structure.belief) is None:
            return "the prior of 'mean' is independent of 'cov', and so not conjugate"
        if self.structure.unknown and not self.table.complete:
            return "some cells are missing"
        return NormalSolution(belief, self)

    @property
    def gibbs(self) -> Sweeps | str:
        if not self.structure.unknown:
            return "the model has no unknowns"
        if self._crawls:
            return "it would mix too slowly, as some columns are present together in very few rows"
        return gibbs.sweeps(self._space)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.catalogue.normal.model import sampler_model

            return sampler_model(self._space) if self.structure.unknown else self.build()

        return Density(
            model,
            starts=lambda *_: [{"theta": np.zeros(len(self._space.powers))}],
            finish=lambda raw, rng: self._space.constrain(raw["theta"]),
            cost=lambda: 3.0 * self.compressed.values.size * len(self.data.columns),
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        if objective == "map":
            (mean, cov, converged), singular = self._mode, False
        else:
            count, variances = self.compressed.count, self._variances
            flat = structure_of("flat", self.mean, self.cov, len(variances))
            ridge = replace(flat, scale=np.diag(RIDGE * count * variances))
            mean, cov, converged = ridge.mode(self.compressed, np.diag(variances))
            least = np.linalg.eigvalsh(cov / outer(np.sqrt(variances)))[0]
            singular = self.cov is None and least < 2 * RIDGE * count**0.5
        doubts: tuple[str, ...] = () if converged else (UNCONVERGED,)
        if singular:
            doubts = boundary_doubt("cov", "too few rows, or constant or collinear columns")
        return Optimum(self.structure.named(mean, cov), doubts)

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        if self._crawls or (method != "auto" and (method != "bridge" or chains is None)):
            return None
        return bridge_to_target(gibbs.bridges(self._space, chains, rng), target_se)

    def widened(self, factor: float) -> Self:
        """The prior of the mean is widened or, if that is known, that of cov."""
        name = "mean" if self.mean is None else "cov"
        part = self.prior[name] if isinstance(self.prior, Mapping) else self.prior
        if name == "cov" and isinstance(part, priors.NormalInverseWishart):
            part = replace(part, scale=np.multiply(part.scale, factor**2))
        elif isinstance(part, priors.Prior):
            part = part.widened(factor)
        prior = {**self.prior, name: part} if isinstance(self.prior, Mapping) else part
        return replace(self, prior=prior)

    @cached_property
    def _variances(self) -> Array:
        """Each column's, or 1 if it has none."""
        centre = self.compressed.origin if self.mean is None else self.mean
        found = self.table.column_means(centre, power=2)
        return np.where(found > 0, found, 1.0)

    @cached_property
    def _mode(self) -> tuple[Array, Array, bool]:
        self._refuse_improper_posterior()
        return self.structure.mode(self.compressed, np.diag(self._variances))

    @cached_property
    def _space(self) -> Coordinates:
        mean, cov, _ = self._mode
        return Coordinates(self.compressed, self.structure, mean, np.linalg.cholesky(cov))

    @property
    def _crawls(self) -> bool:
        """Drawn cells hold a parameter where it is, for about as long as they outnumber its data."""
        data = self.compressed
        together = data.present.T * data.counts @ data.present
        least = (together if self.cov is None else np.diag(together)).min()
        return bool(data.count > MOST_IMBALANCE * (least + 1))

    def _refuse_improper_posterior(self) -> None:
        """The complete rows must make it proper: the others may or may not."""
        if "cov" not in self.structure.improper:
            return
        complete = complete_moments(self.table)
        belief: Any = replace(self.structure, sd=None).belief
        if (posterior := belief.updated(complete)).proper:
            return
        why = f"some of the columns ({listing(self.data.columns)}) are constant or collinear"
        if posterior.freedom <= 0 or complete.rows < len(complete.mean) + (self.mean is None):
            why = f"it has only {counted(complete.rows, 'complete row')}"
        raise DataError(
            f"With this prior the posterior of 'cov' is improper, as {why}. Use a proper prior, "
            "such as the default."
        )
