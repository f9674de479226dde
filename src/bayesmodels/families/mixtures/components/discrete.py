"""Components for counts and for categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.declared.parameters import Coords, Parameter, Positive, Simplex
from bayesmodels.errors import DataError
from bayesmodels.families.mixtures.components.base import Component, Priors, weighted_means
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import Prior, ScalarPrior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

PSEUDO_COUNT = 0.5
"""Added to each estimate's counts, as Jeffreys' prior would, to keep it off zero."""


class Poisson(Component):
    """Each column is an independent Poisson count, with `rates` of (draws, k, columns)."""

    name, equation, discrete, arguments = "poisson", "Poisson(rates[{c}])", True, ("rates",)

    def log_densities(self, draws: Draws, values: Array) -> Array:
        from scipy.special import gammaln

        counts, rates = np.nan_to_num(values), draws["rates"].T
        statistics = np.column_stack([counts, ~np.isnan(values), gammaln(counts + 1).sum(axis=1)])
        log_rates = np.log(np.maximum(rates, 1e-300))
        return np.tensordot(statistics, np.vstack([log_rates, -rates, -np.ones_like(rates[:1])]), 1)

    def log_density_graph(
        self,
        variables: Mapping[str, "TensorVariable"],
        y: "TensorVariable",
        present: "TensorVariable",
    ) -> "TensorVariable":
        import pymc as pm

        cells = pm.logp(pm.Poisson.dist(variables["rates"][None]), y[:, None])
        return (cells * present[:, None]).sum(axis=-1)

    def gap_marginals(self, draws: Draws, values: Array, weights: Array) -> Mixture:
        rows, columns = np.nonzero(np.isnan(values))
        rates = draws["rates"][..., columns].reshape(-1, len(rows))
        return Mixture("poisson", (rates,), weights[..., rows].reshape(rates.shape))

    def draw_gaps(
        self, draws: Draws, values: Array, labels: Array, rng: np.random.Generator
    ) -> Array:
        rates = np.take_along_axis(draws["rates"], labels[..., None], axis=1)
        return np.where(np.isnan(values), rng.poisson(rates), values)

    def check(self, table: Table) -> None:
        cells = np.nan_to_num(table.values)
        if (wrong := np.argwhere((cells < 0) | (cells % 1 != 0))).size:
            row, column = wrong[0]
            raise DataError(
                f"Poisson components need whole numbers from zero up, but {self.columns[column]!r} has "
                f"{cells[row, column]:g} in row {table.index[row]}. Fit with components='normal'."
            )

    def default_priors(self, table: Table) -> dict[str, Prior]:
        """An exponential prior allows a component with no events, and one far above the average."""
        typical = np.nanmean(table.values, axis=0) + np.nanstd(table.values, axis=0)
        return {"rates": priors.Exponential(1 / np.maximum(typical, 1 / len(table.values)))}

    def parameters(self, prior: Priors, table: Table, components: Coords) -> list[Parameter]:
        (labels,), rates = components.values(), prior["rates"]
        assert isinstance(rates, ScalarPrior)
        guess = self.estimate(table.values, np.ones((len(labels), len(table.values))))["rates"]
        return [Positive("rates", rates, guess, {**components, "feature": self.columns})]

    def estimate(self, values: Array, weights: Array) -> dict[str, Array]:
        return {"rates": weighted_means(values, weights, np.ones(1), PSEUDO_COUNT)}

    def profile(self, draws: Draws) -> dict[str, Array]:
        return {f"mean of {name}": draws["rates"][..., j] for j, name in enumerate(self.columns)}


@dataclass(frozen=True, eq=False)
class Categorical(Component):
    """One column of codes for `levels`, with `probabilities` of (draws, k, levels)."""

    levels: tuple[object, ...] = ()

    name, equation = "categorical", "Categorical(probabilities[{c}])"
    discrete, arguments = True, ("probabilities",)

    @classmethod
    def of(cls, table: Table, levels: Sequence[object] = ()) -> Self:
        return cls(table.columns, tuple(levels))

    def log_densities(self, draws: Draws, values: Array) -> Array:
        logs = np.log(np.maximum(draws["probabilities"].T, 1e-300))
        with_gap = np.vstack([logs, np.zeros_like(logs[:1])])
        return with_gap[np.nan_to_num(values[:, 0], nan=len(logs)).astype(int)]

    def log_density_graph(
        self,
        variables: Mapping[str, "TensorVariable"],
        y: "TensorVariable",
        present: "TensorVariable",
    ) -> "TensorVariable":
        import pytensor.tensor as pt

        logs = pt.log(variables["probabilities"]).T[y[:, 0].astype("int64")]
        return logs * present[:, 0, None]

    def gap_marginals(self, draws: Draws, values: Array, weights: Array) -> Mixture:
        """Each missing cell gets an indicator for every level, whose mean is its probability."""
        chances = np.tensordot(
            weights[..., np.isnan(values[:, 0])], draws["probabilities"], ((0, 1), (0, 1))
        )
        return Mixture("bernoulli", (np.clip(chances, 0, 1).ravel(),))

    def draw_gaps(
        self, draws: Draws, values: Array, labels: Array, rng: np.random.Generator
    ) -> Array:
        below = np.take_along_axis(draws["probabilities"].cumsum(axis=2), labels[..., None], axis=1)
        codes = np.sum(below[..., :-1] < rng.random((*labels.shape, 1)), axis=2, keepdims=True)
        return np.where(np.isnan(values), codes, values)

    @property
    def predicted_columns(self) -> tuple[str, ...]:
        return tuple(map(str, self.levels))

    def as_predicted(self, values: Array) -> Array:
        return 1.0 * (values == np.arange(len(self.levels)))

    def check(self, table: Table) -> None:
        codes = table.values[~np.isnan(table.values)]
        if len(self.columns) > 1 or not np.isin(codes, np.arange(len(self.levels))).all():
            raise DataError("Categorical components need one column of labels.")

    def default_priors(self, table: Table) -> dict[str, Prior]:
        return {"probabilities": priors.Dirichlet(1.0)}

    def parameters(self, prior: Priors, table: Table, components: Coords) -> list[Parameter]:
        (labels,), dirichlet = components.values(), prior["probabilities"]
        assert isinstance(dirichlet, priors.Dirichlet)
        guess = np.full((len(labels), len(self.levels)), 1 / len(self.levels))
        coords = {**components, "category": self.predicted_columns}
        return [Simplex("probabilities", dirichlet, guess, coords)]

    def estimate(self, values: Array, weights: Array) -> dict[str, Array]:
        counts = weights @ self.as_predicted(values) + PSEUDO_COUNT
        return {"probabilities": counts / counts.sum(axis=-1, keepdims=True)}

    def profile(self, draws: Draws) -> dict[str, Array]:
        chances = np.moveaxis(draws["probabilities"], 2, 0)
        return {f"share of {level}": p for level, p in zip(self.levels, chances, strict=True)}

    def sort_key(self, draws: Draws) -> Array:
        return draws["probabilities"] @ np.arange(len(self.levels))
