"""A Gaussian mixture bound to its data. Its kernels are imported only when they run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.gmm import coordinates, predictive
from bayesmodels.catalogue.gmm.alignment import aligned
from bayesmodels.catalogue.gmm.notes import notes
from bayesmodels.catalogue.gmm.values import Hyperprior, MixturePrior, Mixtures, Packed, Units
from bayesmodels.core.arrays import Array, Draws, Point, Rows, merge_chains, split_chains, stream
from bayesmodels.core.threads import in_threads
from bayesmodels.data.table import Table
from bayesmodels.engines.base import Budget
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    Sweeps,
)

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.catalogue.gmm.sampler import Sampler

EVIDENCE_BUDGET = Budget(20.0)


@dataclass(frozen=True, eq=False)
class MixtureProblem(Problem):
    data: Table
    k: int
    prior: MixturePrior
    concentration: float

    @cached_property
    def table(self) -> Table:
        """The rows that are scored: those with at least one cell."""
        return self.data.without_empty_rows()

    @cached_property
    def units(self) -> Units:
        values = self.table.values
        count = np.maximum(np.sum(~np.isnan(values), axis=0), 1)
        origin = np.nansum(values, axis=0) / count
        sd = np.sqrt(np.nansum((values - origin) ** 2, axis=0) / count)
        return Units(origin, np.where(sd > 0, sd, 1.0))

    @cached_property
    def hyperprior(self) -> Hyperprior:
        return self.units.hyperprior(self.prior, self.concentration)

    @cached_property
    def sampler(self) -> "Sampler":
        from bayesmodels.catalogue.gmm.sampler import Sampler

        return Sampler(self._packed(self.table.values), self.hyperprior, self.k)

    @cached_property
    def log_units(self) -> Array:
        """For each row, what its log density loses in going to the user's units."""
        return ~np.isnan(self.table.values) @ np.log(self.units.unit)

    @cached_property
    def description(self) -> Description:
        k, columns = self.k, self.table.columns
        variables = {
            "weights": ("component",),
            "means": ("component", "feature"),
            "covariances": ("component", "feature", "other_feature"),
            "occupied": (),
        }
        return Description(
            name=f"gmm k={k}",
            equation=(
                f"row ~ Σ weights[c] Normal(means[c], covariances[c]), with k = {k}; "
                f"weights ~ Dirichlet({self.concentration:g})"
            ),
            variables=variables
            | ({"kappa": (), "scale": ("feature",)} if self.hyperprior.learned else {}),
            n_parameters=k * (len(columns) + 1) * (len(columns) + 2) // 2 - 1,
            coords={"component": range(k), "feature": columns, "other_feature": columns},
            prior=self.prior,
            notes=notes(self.table),
        )

    @cached_property
    def observed(self) -> Observed:
        return Observed(
            self.table.values, self.table.index, self.table.columns, variable="x", vector=True
        )

    @property
    def gibbs(self) -> Sweeps:
        return Sweeps(self.sampler.walkers, self.sampler.sweep_cost, self._finish)

    @property
    def density(self) -> Density:
        return Density(
            self._sampler_model,
            starts=self._starts,
            finish=self._finish,
            cost=lambda: 2 * self.sampler.data.pass_cost(self.k),
            log_copies=lgamma(self.k + 1),
        )

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.gmm import model

        guess = self.units.named(aligned(self.sampler.search(3, stream(0, "guess")).state))
        return model.build(
            self.table, self.prior, self.concentration, {n: v[0] for n, v in guess.items()}
        )

    def _sampler_model(self) -> "pm.Model":
        from bayesmodels.catalogue.gmm import model

        return model.sampler_model(self.sampler.data, self.hyperprior, self.k, self.log_units.sum())

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        from bayesmodels.catalogue.gmm.likelihood import log_likelihoods

        data, mixtures = (
            self._packed(self.table.values[rows]),
            self.units.standard(draws, self.hyperprior),
        )

        def terms(part: slice) -> Array:
            return log_likelihoods(data.complete, data.incomplete, *mixtures.take(part)[:3], True)

        half = len(mixtures.kappa) // 2
        values = np.vstack(in_threads(terms, [slice(half), slice(half, None)]))
        values = values if data.incomplete is None else values[:, np.argsort(data.order)]
        return np.subtract(values, self.log_units[rows], out=values)

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        return predictive.predictive(self.table.to_predict(new), draws)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return predictive.simulate(np.full(self.table.values.shape, np.nan), draws, rng)

    def _starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        states = [aligned(walker.state) for walker in self.sampler.walkers(min(count, 4), rng)]
        floor = self.hyperprior.scale_floor
        return [
            {
                "theta": coordinates.pack(state)[0],
                "kappa": state.kappa[0],
                "excess": np.maximum(state.scale[0] - floor, 1e-3 * floor),
            }
            for state in states
        ]

    def _finish(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """From the Gibbs sampler's arrays or the gradient methods' vector, to aligned draws."""
        from bayesmodels.catalogue.gmm.sampler import as_mixtures

        if "theta" not in draws:
            return self.units.named(aligned(as_mixtures(draws)))
        mixtures = coordinates.unpack(draws["theta"], self.k, len(self.table.columns))
        if self.hyperprior.learned:
            mixtures = mixtures._replace(
                kappa=draws["kappa"], scale=draws["excess"] + self.hyperprior.scale_floor
            )
        return self.units.named(
            aligned(mixtures._replace(occupied=self.sampler.occupied(mixtures, rng)))
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        from bayesmodels.catalogue.gmm.optimum import optimum

        mixture, problems = optimum(self.sampler, objective, rng)
        names = list(self.description.variables)[: 4 if objective == "mle" else None]
        draws = self.units.named(aligned(mixture))
        return Optimum({name: np.asarray(draws[name][0]) for name in names}, problems)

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
            mixtures: Mixtures = self.units.standard(merge_chains(chains), self.hyperprior)
            chains = split_chains(mixtures._asdict(), len(chains["weights"]))
        found = estimate(self.sampler, chains, target_se, budget, rng)
        return replace(found, log=found.log - float(self.log_units.sum()))

    def read(self, new: Any) -> Table:
        return self.data.matching(new)

    def _packed(self, values: Array) -> Packed:
        return Packed.of((values - self.units.origin) / self.units.unit)
