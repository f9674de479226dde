"""A mixture bound to its data. Its kernels are imported only when they run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import lgamma
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

import numpy as np

from bayesmodels.core import arrays
from bayesmodels.core.arrays import Array, Draws, Point, Rows
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.base import Budget
from bayesmodels.families.mixtures.gmm import rows as by_row
from bayesmodels.families.mixtures.gmm.alignment import aligned
from bayesmodels.families.mixtures.gmm.notes import notes
from bayesmodels.families.mixtures.gmm.prior import Hyperprior, MixturePrior
from bayesmodels.families.mixtures.gmm.values import ColumnUnits, Mixtures, PackedRows
from bayesmodels.families.mixtures.gmm.variables import MixtureVariables
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum, Sweeps

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler

EVIDENCE_BUDGET = Budget(20.0)
"""The most work for the evidence of a fit that a user is given."""
HYPERPARAMETERS = ("kappa", "nu", "scale")
"""The variables of the prior, which a maximum likelihood point does not have."""
_STANDARDISED: WeakKeyDictionary[Table, dict[bool, tuple[ColumnUnits, PackedRows, Array]]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True, eq=False)
class MixtureProblem(MultivariateProblem):
    """A mixture of k components, with its table and its prior."""

    data: Table
    k: int
    prior: MixturePrior
    concentration: float
    covariance: str = "full"
    components: str = "normal"
    near: Mixtures | None = field(default=None, compare=False)
    """A good fit from which searches also start. It is no part of the model, and is not saved."""

    gap_marginals = staticmethod(by_row.gap_marginals)
    draw_gaps = staticmethod(by_row.draw_gaps)

    @cached_property
    def hyperprior(self) -> Hyperprior:
        return Hyperprior.of(self.prior, self.units, self.covariance, self.components)

    @property
    def units(self) -> ColumnUnits:
        return self._standardised[0]

    @property
    def log_units(self) -> Array:
        """What each row's log density loses in going from standard units to the user's: (rows,)."""
        return self._standardised[2]

    @cached_property
    def sampler(self) -> "MixtureSampler":
        from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler

        return MixtureSampler(
            self._standardised[1], self.hyperprior, self.k, self.concentration, near=self.near
        )

    @cached_property
    def variables(self) -> MixtureVariables:
        return MixtureVariables(self.hyperprior, self.units, self.covariance)

    @cached_property
    def description(self) -> Description:
        k, columns = self.k, self.table.columns
        unusual = [
            word for word in (self.covariance, self.components) if word not in ("full", "normal")
        ]
        density = "Normal(" if self.components == "normal" else "StudentT(df, "
        structure = "" if self.covariance == "full" else f" and {self.covariance} covariances"
        df_prior = "" if self.components == "normal" else "; df ~ Gamma(2, 0.1), above 1"
        return Description(
            name=" ".join([f"gmm k={k}", *unusual]),
            equation=(
                f"row ~ Σ weights[c] {density}means[c], covariances[c]), with k = {k}{structure}; "
                f"weights ~ Dirichlet({self.concentration:g}){df_prior}"
            ),
            variables=self.variables.dims,
            n_parameters=k - 1 + self.hyperprior.n_parameters(k),
            coords={"component": range(k), "feature": columns, "other_feature": columns},
            prior=self.prior,
            notes=notes(self.table),
        )

    def build(self) -> "pm.Model":
        from bayesmodels.families.mixtures.gmm import model

        guess = self.variables.point(self.sampler.search(3, arrays.stream(0, "guess")).state)
        return model.build(self.table, self.hyperprior, self.units, self.concentration, guess)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        data = PackedRows.of(self.units.standard(self.table.values[rows]))
        values = self.sampler.log_likelihood(self.variables.mixtures(draws), data)
        values = values if data.incomplete is None else values[:, np.argsort(data.order)]
        return np.subtract(values, self.log_units[rows], out=values)

    # Inference

    @property
    def gibbs(self) -> Sweeps:
        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.variables.named(Mixtures.of(draws))

        return Sweeps(self.sampler.chains, self.sampler.step_cost, finish)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.families.mixtures.gmm.model import sampler_model

            return sampler_model(self.sampler, self.log_units.sum())

        def starts(count: int, rng: np.random.Generator) -> Sequence[Point]:
            states = (aligned(chain.state) for chain in self.sampler.chains(min(count, 4), rng))
            return [{"theta": self.sampler.coordinates.unconstrain(state)[0]} for state in states]

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            mixtures = self.sampler.coordinates.constrain(draws["theta"])
            return self.variables.named(
                mixtures._replace(occupied=self.sampler.occupied(mixtures, rng))
            )

        return Density(
            model,
            starts=starts,
            finish=finish,
            cost=lambda: 2 * self.sampler.data.pass_cost(self.k),
            log_copies=lgamma(self.k + 1),
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        from bayesmodels.families.mixtures.gmm.optimum import optimum

        mixture, problems = optimum(self.sampler, objective, rng)
        unused = HYPERPARAMETERS if objective == "mle" else ()
        return Optimum(
            {
                name: value
                for name, value in self.variables.point(mixture).items()
                if name not in unused
            },
            problems,
        )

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
        units = float(self.log_units.sum())
        evidence = estimate(self.sampler, chains, target_se, budget, rng, smaller, floor + units)
        return replace(evidence, log=evidence.log - units)

    def starting_near(self, mixture: Mixtures | None) -> Self:
        """Return the same model, whose searches also start from this fit, which may have another k."""
        return replace(self, near=mixture)

    def continuing(self, draws: Draws) -> Self:
        """Return the same model, whose searches also start from the last of these draws."""
        return self.starting_near(self.variables.mixtures(arrays.take(draws, slice(-1, None))))

    def screened(self, tries: int, rng: np.random.Generator) -> tuple[Mixtures, float]:
        """Return a variational fit from so many `tries`, and roughly a lower bound on the log evidence."""
        from bayesmodels.families.mixtures.gmm.optimum import variational

        mixture, bound = variational(self.sampler, self.sampler.search(tries, rng).state)
        return mixture, bound - float(self.log_units.sum())

    @property
    def _standardised(self) -> tuple[ColumnUnits, PackedRows, Array]:
        """The units, the rows in them, and `log_units`. All the candidates for a table share one copy."""
        by_common = _STANDARDISED.setdefault(self.data, {})
        common = self.covariance == "spherical"
        if common not in by_common:
            units = ColumnUnits.of(values := self.table.values, common)
            log_units = ~np.isnan(values) @ np.log(units.unit)
            by_common[common] = units, PackedRows.of(units.standard(values)), log_units
        return by_common[common]
