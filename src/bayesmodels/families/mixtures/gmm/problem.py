"""A mixture bound to its data. Its kernels are imported only when they run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels.core import arrays
from bayesmodels.core.arrays import Array, Draws, Point, Rows
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.families.mixtures.gmm import predictions
from bayesmodels.families.mixtures.gmm.alignment import aligned
from bayesmodels.families.mixtures.gmm.coding import CodedRows, Coding
from bayesmodels.families.mixtures.gmm.description import describe
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.prior import Hyperprior, MixturePrior
from bayesmodels.families.mixtures.gmm.values import ColumnUnits, Mixtures
from bayesmodels.families.mixtures.gmm.variables import MixtureVariables
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Density, Description, Evidence, Objective, Observed, Optimum, Sweeps

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.families.mixtures.gmm.sampler import MixtureChain, MixtureSampler
    from bayesmodels.families.mixtures.gmm.search import ModeSearch

EVIDENCE_BUDGET = Budget(20.0)
"""The most work for an evidence that a user asks for."""
HYPERPARAMETERS = ("kappa", "nu", "scale")
"""The variables of the prior, which a maximum likelihood point does not have."""
SAME_FOR_ANY_K = (
    "table",
    "observed",
    "_coded",
    "units",
    "_packed",
    "hyperprior",
    "search",
    "heavy_tailed",
)
"""The cached properties that the candidates of one kind share."""


@dataclass(frozen=True, eq=False)
class MixtureProblem(MultivariateProblem):
    """A mixture of k components, with its table and its prior."""

    data: Table
    coding: Coding
    k: int
    prior: MixturePrior
    concentration: float
    covariance: str = "full"
    components: str = "normal"

    def with_k(self, k: int) -> Self:
        """Return the same kind of mixture with k components, which shares the work done so far."""
        other = replace(self, k=k)
        vars(other).update({name: getattr(self, name) for name in SAME_FOR_ANY_K})
        return other

    @cached_property
    def heavy_tailed(self) -> "MixtureProblem":
        """The same mixture with Student-t components."""
        return replace(self, components="student_t")

    @cached_property
    def description(self) -> Description:
        return describe(
            self.table, self.coding, self.variables, self.k, self.concentration, self.prior
        )

    @cached_property
    def observed(self) -> Observed:
        table = self.table
        # Booleans count as the numbers 0 and 1, for which a probability is also a density.
        is_text = [table.levels.get(name, (False, True)) != (False, True) for name in table.columns]
        kind = {"discrete": all(is_text), "discrete_cells": int(table.counts @ is_text)}
        return Observed(table.values, table.index, table.columns, variable="x", vector=True, **kind)  # type: ignore[arg-type]

    def build(self) -> "pm.Model":
        from bayesmodels.families.mixtures.gmm import model

        guess = self.variables.point(self._chains(1, arrays.stream(0, "guess"))[0].state)
        return model.build(self.table, self.coding, self.variables, self.concentration, guess)

    # Standard units

    @cached_property
    def units(self) -> ColumnUnits:
        return ColumnUnits.of(self._coded.cells, common=self.covariance == "spherical")

    @cached_property
    def hyperprior(self) -> Hyperprior:
        kind = self.covariance, self.components
        return Hyperprior.of(self.prior, self.units, *kind, self.coding.level_starts)

    @cached_property
    def variables(self) -> MixtureVariables:
        return MixtureVariables(self.hyperprior, self.units, self.covariance)

    @property
    def log_units(self) -> float:
        """What the log likelihood loses in going from standard units to the user's."""
        return float(self._packed[1].sum())

    @cached_property
    def _coded(self) -> CodedRows:
        return self.coding.coded(self.table.values)

    @cached_property
    def _packed(self) -> tuple[PackedRows, Array]:
        return self._pack(self._coded)

    def _pack(self, rows: CodedRows) -> tuple[PackedRows, Array]:
        """Put rows in standard units, and return what each one's log density loses in going back."""
        log_units = ~np.isnan(rows.cells) @ np.log(self.units.unit) - rows.log_jacobians
        return PackedRows.of(self.units.standard(rows.cells), rows.codes), log_units

    # The rows

    def read(self, x: Any) -> Table:
        table = self.all_rows.matching(x)
        self.coding.check(table)
        return table

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        packed, log_units = self._pack(self.coding.coded(self.table.values[rows]))
        terms = self.sampler.terms(self.variables.mixtures(draws), packed)
        terms = terms[:, np.argsort(packed.order)] if packed.has_gaps else terms
        return np.subtract(terms, log_units, out=terms)

    def memberships(self, mixtures: Mixtures, values: Array) -> Array:
        """Return each of these rows' probability of each component, averaged over the mixtures: (k, rows)."""
        packed, _ = self._pack(self.coding.coded(values))
        return self.sampler.memberships(mixtures, packed)[:, np.argsort(packed.order)]

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        return predictions.gap_marginals(self.table, self.coding, draws, values)

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        return predictions.draw_gaps(self.coding, draws, values, rng)

    # Inference

    @cached_property
    def sampler(self) -> "MixtureSampler":
        return replace(self.search.sampler, k=self.k)

    @cached_property
    def search(self) -> "ModeSearch":
        from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
        from bayesmodels.families.mixtures.gmm.search import ModeSearch

        return ModeSearch(MixtureSampler(self._packed[0], self.hyperprior, 1, self.concentration))

    @property
    def bound(self) -> float:
        """Roughly a lower bound on the log evidence, from variational fits."""
        return self.search.bound(self.k) - self.log_units

    @property
    def gibbs(self) -> Sweeps:
        def finish(draws: Draws) -> Draws:
            return self.variables.named(Mixtures.of(draws))

        def run(sampling: Sampling, budget: Budget) -> Posterior:
            from bayesmodels.families.mixtures.gmm.mixing import sample

            label = f"Gibbs sampling {self.description.name}"
            return sample(self.sampler, self.search.modes(self.k), finish, label, sampling, budget)

        return Sweeps(self._chains, self.sampler.step_cost, lambda draws, rng: finish(draws), run)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.families.mixtures.gmm.model import sampler_model

            return sampler_model(self.sampler, self.log_units)

        def starts(count: int, rng: np.random.Generator) -> Sequence[Point]:
            states = (aligned(chain.state)[0] for chain in self._chains(min(count, 4), rng))
            return [{"theta": self.sampler.coordinates.unconstrain(state)[0]} for state in states]

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            mixtures = self.sampler.coordinates.constrain(draws["theta"])
            occupied = self.sampler.occupied(mixtures, rng)
            return self.variables.named(mixtures._replace(occupied=occupied))

        return Density(
            model,
            starts=starts,
            finish=finish,
            cost=lambda: 2 * self.sampler.rows.pass_cost(self.k),
            log_copies=lgamma(self.k + 1),
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        from bayesmodels.families.mixtures.gmm.optimum import optimum

        mixture, problems = optimum(self.sampler, self.search.starts(self.k, rng), objective)
        point, unused = self.variables.point(mixture), HYPERPARAMETERS if objective == "mle" else ()
        return Optimum({name: point[name] for name in point if name not in unused}, problems)

    def estimate_evidence(
        self,
        method: str,
        chains: Draws | None,
        target_se: float,
        rng: np.random.Generator,
        budget: Budget = EVIDENCE_BUDGET,
        smaller: Callable[[int], Evidence] | None = None,
        floor: float = -np.inf,
    ) -> Evidence | None:
        """Estimate the evidence in the user's units. The later options are those of `evidence.estimate`."""
        from bayesmodels.families.mixtures.gmm.evidence import estimate

        if method not in ("auto", "bridge"):
            return None
        if chains is not None:
            mixtures = self.variables.mixtures(arrays.merge_chains(chains))
            chains = arrays.split_chains(mixtures._asdict(), len(chains["weights"]))
        options = target_se, budget, rng, smaller, floor + self.log_units
        evidence = estimate(self.search, self.k, chains, *options)
        return replace(evidence, log=evidence.log - self.log_units)

    def _chains(self, count: int, rng: np.random.Generator) -> list["MixtureChain"]:
        """Return so many free chains that have been warmed up from the best mode."""
        return self.sampler.chains(self.search.modes(self.k)[0].mixture, count, rng)
