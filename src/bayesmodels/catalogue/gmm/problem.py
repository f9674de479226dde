"""A mixture bound to its data. Its kernels are imported only when they run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from bayesmodels.catalogue.gmm.alignment import aligned
from bayesmodels.catalogue.gmm.component import Component
from bayesmodels.catalogue.gmm.gaussian.component import FullGaussian
from bayesmodels.catalogue.gmm.gaussian.prior import MixturePrior
from bayesmodels.catalogue.gmm.notes import notes
from bayesmodels.catalogue.gmm.values import Mixtures, Packed, Units
from bayesmodels.catalogue.multivariate.problem import MultivariateProblem
from bayesmodels.core import arrays
from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws, thin
from bayesmodels.data.table import Table
from bayesmodels.engines.base import Budget
from bayesmodels.numerics.factors import outer
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum, Sweeps

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.catalogue.gmm.sampler import Sampler

EVIDENCE_BUDGET = Budget(20.0)
VARIABLES = {
    "weights": ("component",),
    "means": ("component", "feature"),
    "covariances": ("component", "feature", "other_feature"),
    "occupied": (),
}
_STANDARDISED: WeakKeyDictionary[Table, tuple[Units, Packed, Array]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class MixtureProblem(MultivariateProblem):
    data: Table
    k: int
    prior: MixturePrior
    concentration: float

    @cached_property
    def component(self) -> Component:
        return FullGaussian.of(self.prior, self.units)

    @property
    def units(self) -> Units:
        return self._standardised[0]

    @property
    def log_units(self) -> Array:
        """For each row, what its log density loses in going to the user's units."""
        return self._standardised[2]

    @cached_property
    def sampler(self) -> "Sampler":
        from bayesmodels.catalogue.gmm.sampler import Sampler

        return Sampler(self._standardised[1], self.component, self.k, self.concentration)

    @cached_property
    def description(self) -> Description:
        k, columns = self.k, self.table.columns
        return Description(
            name=f"gmm k={k}",
            equation=(
                f"row ~ Σ weights[c] Normal(means[c], covariances[c]), with k = {k}; "
                f"weights ~ Dirichlet({self.concentration:g})"
            ),
            variables=VARIABLES | {name: dims for name, (dims, _) in self.component.shared.items()},
            n_parameters=k - 1 + self.component.n_parameters(k),
            coords={"component": range(k), "feature": columns, "other_feature": columns},
            prior=self.prior,
            notes=notes(self.table),
        )

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.gmm import model

        guess = self._point(self.sampler.search(3, arrays.stream(0, "guess")).state)
        return model.build(self.table, self.component, self.concentration, guess)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        data = Packed.of(self.units.standard(self.table.values[rows]))
        values = self.sampler.log_likelihood(self._mixtures(draws), data)
        values = values if data.incomplete is None else values[:, np.argsort(data.order)]
        return np.subtract(values, self.log_units[rows], out=values)

    # Clusters and missing cells

    def memberships(self, draws: Draws, values: Array) -> Array:
        """The probability of each component for each row, under each draw: (draws, k, rows)."""
        logs = self.component.log_densities(values, draws["means"], draws["covariances"])
        with np.errstate(divide="ignore"):
            logs += np.log(draws["weights"])[:, :, None]
        return np.exp(logs - arrays.log_sum_exp(logs, axis=1)[:, None])

    def responsibilities(self, draws: Draws, values: Array) -> Array:
        """`memberships`, averaged over the posterior: (rows, k)."""
        few = thin(draws, int(np.clip(2e7 / len(values), 100, 1000)))
        parts = arrays.blocks(len(values), few["weights"].size)
        return np.vstack([self.memberships(few, values[rows]).mean(axis=0).T for rows in parts])

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        few = thin(draws, 1000)
        weights = self.memberships(few, values) / count_draws(few)
        return self.component.gap_marginals(values, few["means"], few["covariances"], weights)

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        chances = self.memberships(draws, values)
        labels = np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random(chances[:, :1].shape), axis=1)
        result = np.empty((*labels.shape, values.shape[1]))
        for c in range(self.k):
            own = draws["means"][:, c], draws["covariances"][:, c]
            result[labels == c] = self.component.conditional_draws(values, *own, rng)[labels == c]
        return result

    # Inference

    @property
    def gibbs(self) -> Sweeps:
        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self._named(Mixtures.of(draws))

        return Sweeps(self.sampler.chains, self.sampler.sweep_cost, finish)

    @property
    def density(self) -> Density:
        floors = self.component.floors

        def model() -> "pm.Model":
            from bayesmodels.catalogue.gmm.model import sampler_model

            return sampler_model(self.sampler, self.log_units.sum())

        def starts(count: int, rng: np.random.Generator) -> Sequence[Point]:
            return [start(aligned(each.state)) for each in self.sampler.chains(min(count, 4), rng)]

        def start(state: Mixtures) -> Point:
            excess = np.maximum(state.shared - floors, 1e-3 * floors)
            return {"theta": np.append(self.sampler.unconstrain(state), np.log(excess))}

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            points, log_excess = np.hsplit(draws["theta"], [self.description.n_parameters])
            found = self.sampler.constrain(points)[0]._replace(shared=floors + np.exp(log_excess))
            return self._named(found._replace(occupied=self.sampler.occupied(found, rng)))

        return Density(
            model,
            starts=starts,
            finish=finish,
            cost=lambda: 2 * self.sampler.data.pass_cost(self.k),
            log_copies=lgamma(self.k + 1),
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        from bayesmodels.catalogue.gmm.optimum import optimum

        mixture, problems = optimum(self.sampler, objective, rng)
        point = self._point(mixture)
        return Optimum(point if objective == "map" else {n: point[n] for n in VARIABLES}, problems)

    def estimate_evidence(
        self,
        method: str,
        chains: Draws | None,
        target_se: float,
        rng: np.random.Generator,
        budget: Budget = EVIDENCE_BUDGET,
    ) -> Evidence | None:
        from bayesmodels.catalogue.gmm.evidence import estimate

        if method not in ("auto", "bridge"):
            return None
        if chains is not None:
            mixtures = self._mixtures(arrays.merge_chains(chains))
            chains = arrays.split_chains(mixtures._asdict(), len(chains["weights"]))
        found = estimate(self.sampler, chains, target_se, budget, rng)
        return replace(found, log=found.log - float(self.log_units.sum()))

    def rough_fit(self, rng: np.random.Generator) -> tuple[Draws, float]:
        """One plausible draw, and minus half of the BIC as a rough log evidence."""
        chain, count = self.sampler.search(2, rng), self.description.n_parameters
        # A posterior draw falls short of the maximum by about half a nat for each parameter.
        best = chain.run(5, 1).log_likelihoods[2:].mean() + count / 2 - self.log_units.sum()
        return self._named(chain.state), float(best - count / 2 * np.log(len(self.log_units)))

    # Between the user's units and the kernels'

    @property
    def _standardised(self) -> tuple[Units, Packed, Array]:
        """Made once for a table, whatever the number of candidates for k."""
        if self.data not in _STANDARDISED:
            units = Units.of(values := self.table.values)
            log_units = ~np.isnan(values) @ np.log(units.unit)
            _STANDARDISED[self.data] = units, Packed.of(units.standard(values)), log_units
        return _STANDARDISED[self.data]

    def _named(self, mixtures: Mixtures) -> dict[str, Array]:
        """As posterior variables, with their labels aligned."""
        mixtures, units = aligned(mixtures), self.units
        weights, rest = np.exp(mixtures.log_weights), mixtures.shared
        named = {
            "weights": weights / weights.sum(axis=1, keepdims=True),
            "means": units.origin + units.unit * mixtures.means,
            "covariances": mixtures.covariances * outer(units.unit),
            "occupied": mixtures.occupied.astype(int),
        }
        for name, (_, unit) in self.component.shared.items():
            own, rest = np.hsplit(rest, [unit.size])
            named[name] = own.reshape(-1, *unit.shape) * unit
        return named

    def _point(self, mixture: Mixtures) -> Point:
        return {name: np.asarray(values[0]) for name, values in self._named(mixture).items()}

    def _mixtures(self, draws: Draws) -> Mixtures:
        """The inverse of `_named`. A maximum likelihood point has nothing `shared`."""
        shared = [draws[n] / unit for n, (_, unit) in self.component.shared.items() if n in draws]
        size = len(draws["means"])
        return Mixtures(
            np.log(np.maximum(draws["weights"], 1e-300)),
            self.units.standard(draws["means"]),
            self.units.roots(draws["covariances"]),
            np.column_stack([np.empty((size, 0)), *shared]),
            np.array(draws.get("occupied", np.full(size, self.k)), dtype=float),
        )
