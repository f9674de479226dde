"""Normal and Student-t components, for columns of measurements.

Their densities read `means` of (draws, k, columns) and `covariances` of (draws, k, columns, columns).
`gmm` draws those under a conjugate prior of its own. Where they are declared, a covariance is

    diag(sds) correlations diag(sds) + diag(rounding variances).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.data.tables.redundancy import refuse_collinear_columns, refuse_constant_columns
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.declared.parameters import (
    Coords,
    Correlation,
    Derived,
    Parameter,
    Positive,
    Real,
)
from bayesmodels.families.mixtures.components.base import Component, Priors, weighted_means
from bayesmodels.families.mixtures.ties import rounding_step
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.factors import (
    correlation_root,
    diagonal,
    lkj_beta_shapes,
    log_diagonal,
    outer,
    whitener,
)
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import Prior, ScalarPrior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

MEAN_SDS = 2.0
"""The prior sd of a mean, in sds of its column. A component with 2% of the rows can lie 7 sds out."""
LOG_SD_SPREAD = 1.5
"""The prior sd of a log sd. A component 1,000 times narrower than its column then costs 9 nats."""
TYPICAL_DF = 10.0
"""About the mode of the prior of a t's degrees of freedom."""
PSEUDO_ROWS = 1.0
"""An estimated sd has so many typical rows added, lest a component collapse onto one of its own."""
NEARLY_NOTHING = 1e-9
"""The weight of the table's mean in a component's, so that an empty component has one too."""


@dataclass(frozen=True, eq=False)
class NormalComponent(Component):
    """Multivariate normal rows, whose missing cells are integrated out."""

    steps: tuple[float, ...] = ()
    """What each column is rounded to. With a variance of step^2 / (2 pi) added for that, no density
    gives a recorded value a probability above one, so a spike on tied values gains nothing."""

    spread: ClassVar[str] = "sd"
    """What the root of a diagonal entry of `covariances` is called."""

    name, equation = "normal", "Normal(means[{c}], sds[{c}])"
    hidden: ClassVar[tuple[str, ...]] = ("partial_correlations", "covariances")
    arguments: ClassVar[tuple[str, ...]] = ("means", "covariances")

    def log_densities(self, draws: Draws, values: Array) -> Array:
        patterns = list(gaussians.patterns(values))
        if len(patterns) == 1:
            return self._of_like_rows(draws, values, patterns[0][1])
        logs = np.empty((len(values), *draws["means"].shape[1::-1]))
        for rows, is_present in patterns:
            logs[rows] = self._of_like_rows(draws, values[rows], is_present)
        return logs

    def _of_like_rows(self, draws: Draws, values: Array, is_present: Array) -> Array:
        """The log densities of rows that all have these cells."""
        if not is_present.any():
            return np.zeros((len(values), *draws["means"].shape[1::-1]))
        # Residuals W (y - mean) / sqrt(2) of all draws are one matrix product. A typical row is the
        # origin, so that a column's large offset does not cancel digits in it.
        cells = values[:, is_present]
        origin = np.median(cells[:: len(cells) // 15 + 1], axis=0)
        roots = whitener(draws["covariances"][..., is_present, :][..., is_present])
        offsets = roots @ (origin - draws["means"][..., is_present])[..., None]
        maps = np.concatenate([roots, offsets], axis=3).T / np.sqrt(2)
        residuals = np.tensordot(np.column_stack([cells - origin, np.ones(len(cells))]), maps, 1)
        squares = np.square(residuals, out=residuals)
        halves = squares[:, 0] if cells.shape[1] == 1 else squares.sum(axis=1)
        return self._from_distances(draws, halves, log_diagonal(roots).T, cells.shape[1])

    def _from_distances(self, draws: Draws, halves: Array, log_roots: Array, cells: int) -> Array:
        """Turn half the squared Mahalanobis distances into log densities, in place."""
        return np.subtract(
            np.ascontiguousarray(log_roots - cells * LOG_2PI / 2), halves, out=halves
        )

    def log_density_graph(
        self,
        variables: Mapping[str, "TensorVariable"],
        y: "TensorVariable",
        present: "TensorVariable",
    ) -> "TensorVariable":
        import pytensor.tensor as pt

        from bayesmodels.symbolic.covariance import masked_normal_log_density

        means, covariances = variables["means"], variables["covariances"]
        if len(self.columns) > 1:
            return masked_normal_log_density(y[:, None], means, covariances, present[:, None])
        variances = covariances[:, 0, 0]  # which saves factoring a matrix for each row
        squares = (y[:, 0, None] - means[:, 0]) ** 2 / variances
        return -(squares + pt.log(variances) + LOG_2PI) / 2 * present[:, 0, None]

    def gap_marginals(self, draws: Draws, values: Array, weights: Array) -> Mixture:
        return gaussians.gap_marginals(values, draws["means"], draws["covariances"], weights)

    def draw_gaps(
        self, draws: Draws, values: Array, labels: Array, rng: np.random.Generator
    ) -> Array:
        completed = np.empty((*labels.shape, values.shape[1]))
        for c in range(draws["means"].shape[1]):
            completed[labels == c] = self._draw_gaps_of(c, draws, values, rng)[labels == c]
        return completed

    def _draw_gaps_of(self, c: int, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        means, covariances = draws["means"][:, c], draws["covariances"][:, c]
        return gaussians.conditional_draws(values, means, covariances, rng)

    @classmethod
    def of(cls, table: Table, levels: Sequence[object] = ()) -> Self:
        refuse_constant_columns(table, f"a model with {cls.name} components")
        refuse_collinear_columns(table, f"a model with {cls.name} components")
        return cls(table.columns, tuple(rounding_step(column)[0] for column in table.values.T))

    def default_priors(self, table: Table) -> dict[str, Prior]:
        centres, sds = np.nanmean(table.values, axis=0), np.nanstd(table.values, axis=0)
        return {
            "means": priors.Normal(centres, MEAN_SDS * sds),
            "sds": priors.LogNormal(np.log(sds / 2), LOG_SD_SPREAD),
        }

    def parameters(self, prior: Priors, table: Table, components: Coords) -> list[Parameter]:
        (labels,), size, for_means, for_sds = (
            components.values(),
            len(self.columns),
            prior["means"],
            prior["sds"],
        )
        assert isinstance(for_means, ScalarPrior) and isinstance(for_sds, ScalarPrior)
        guess = self.estimate(table.values, np.ones((len(labels), len(table.values))))
        coords = {**components, "feature": self.columns}
        declared = [
            Real("means", for_means, guess["means"], coords, scale=guess["sds"]),
            Positive("sds", for_sds, guess["sds"], coords),
        ]
        if size == 1:
            return declared
        shapes = lkj_beta_shapes(size, eta=2.0)  # which keeps a small component from being flat
        partials = np.zeros((len(labels), len(shapes)))
        by_pair = {**components, "pair": self._pairs}
        return [
            *declared,
            Correlation("partial_correlations", priors.Beta(shapes, shapes), partials, by_pair),
        ]

    def derived(self, components: Coords) -> list[Derived]:
        square = {**components, "feature": self.columns, "other_feature": self.columns}
        derived = [Derived("covariances", square, self._covariances)]
        if len(self.columns) > 1:
            derived.append(
                Derived("correlations", {**components, "pair": self._pairs}, self._correlations)
            )
        return derived

    def _correlation_matrices(self, variables: Mapping[str, Any], xp: ModuleType) -> Any:
        if len(self.columns) == 1:
            return 1.0
        root = correlation_root(variables["partial_correlations"], len(self.columns), xp)
        return root @ xp.swapaxes(root, -1, -2)

    def _correlations(self, variables: Mapping[str, Any], xp: ModuleType) -> Any:
        rows, columns = np.tril_indices(len(self.columns), -1)
        return self._correlation_matrices(variables, xp)[..., rows, columns]

    def _covariances(self, variables: Mapping[str, Any], xp: ModuleType) -> Any:
        rounding = np.diag(np.square(self.steps) / (2 * np.pi))
        return outer(variables["sds"]) * self._correlation_matrices(variables, xp) + as_data(
            rounding, xp
        )

    @property
    def _pairs(self) -> list[str]:
        later, earlier = np.tril_indices(len(self.columns), -1)
        return [
            f"{self.columns[j]} & {self.columns[i]}" for i, j in zip(later, earlier, strict=True)
        ]

    def estimate(self, values: Array, weights: Array) -> dict[str, Array]:
        means = weighted_means(values, weights, np.nanmean(values, axis=0), NEARLY_NOTHING)
        residuals = np.nan_to_num(values - means[..., None, :])
        # The geometric mean square over all components, which a far one cannot inflate.
        logs = np.log(residuals**2 + np.square(self.steps)) * weights[..., None]
        typical = np.exp(logs.sum(axis=(-3, -2)) / weights.sum(axis=(-2, -1))[..., None])
        scatters = (residuals * weights[..., None]).mT @ residuals
        diagonal(scatters)[...] += PSEUDO_ROWS * typical[..., None, :]
        sds = np.sqrt(diagonal(scatters) / (weights @ ~np.isnan(values) + PSEUDO_ROWS))
        if len(self.columns) == 1:
            return {"means": means, "sds": sds}
        # Each entry of a correlation's Cholesky factor is a partial correlation times what is left.
        root = np.linalg.cholesky(scatters / outer(np.sqrt(diagonal(scatters))))
        left = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        rows, columns = np.tril_indices(len(self.columns), -1)
        partials = root[..., rows, columns] / left[..., rows, columns]
        return {"means": means, "sds": sds, "partial_correlations": partials}

    def profile(self, draws: Draws) -> dict[str, Array]:
        figures = {"mean": draws["means"], self.spread: np.sqrt(diagonal(draws["covariances"]))}
        return {
            f"{figure} of {name}": values[..., j]
            for j, name in enumerate(self.columns)
            for figure, values in figures.items()
        }

    def sort_key(self, draws: Draws) -> Array:
        """The first column's mean or, if the components differ more in that, its sd."""
        means, sds = draws["means"][..., 0], np.sqrt(draws["covariances"][..., 0, 0])
        by_mean = np.ptp(means, axis=1) / sds.mean(axis=1) > np.ptp(np.log(sds), axis=1)
        return np.where(by_mean[:, None], means, sds)


class StudentTComponent(NormalComponent):
    """Multivariate Student-t rows, with one `df` for all components.

    `covariances` are scale matrices: a row is a normal one whose covariance is divided by a
    Gamma(df / 2, df / 2) precision.
    """

    name, equation = "student_t", "StudentT(df, means[{c}], sds[{c}])"
    shared, hidden = ("df", "df_above_two"), (*NormalComponent.hidden, "df_above_two")
    arguments, spread = (*NormalComponent.arguments, "df"), "scale"

    def _from_distances(self, draws: Draws, halves: Array, log_roots: Array, cells: int) -> Array:
        from scipy.special import gammaln

        df = draws["df"]
        constant = gammaln((df + cells) / 2) - gammaln(df / 2) - cells * np.log(df * np.pi) / 2
        halves *= 2 / df
        np.log1p(halves, out=halves)
        halves *= (df + cells) / 2
        return np.subtract(np.ascontiguousarray(log_roots + constant), halves, out=halves)

    def log_density_graph(
        self,
        variables: Mapping[str, "TensorVariable"],
        y: "TensorVariable",
        present: "TensorVariable",
    ) -> "TensorVariable":
        import pytensor.tensor as pt

        # The normal density at a row, and that with every mean on the row, give the distance.
        normal = super().log_density_graph(variables, y, present)
        centred = {**variables, "means": pt.zeros_like(variables["means"])}
        peak, half = (
            super().log_density_graph(centred, pt.zeros_like(y), present),
            variables["df"] / 2,
        )
        power = half + present.sum(axis=-1)[:, None] / 2
        constant = pt.gammaln(power) - pt.gammaln(half) - (power - half) * pt.log(half)
        return peak + constant - power * pt.log1p((peak - normal) / half)

    def gap_marginals(self, draws: Draws, values: Array, weights: Array) -> Mixture:
        normal, rows = (
            super().gap_marginals(draws, values, weights),
            np.nonzero(np.isnan(values))[0],
        )
        means, sds = normal.arguments
        given = np.broadcast_arrays(*_given_row(draws, values, slice(None)))
        df, widening = (part[..., rows].reshape(sds.shape) for part in given)
        return Mixture("t", (df, means, sds * np.sqrt(widening)), normal.weights)

    def _draw_gaps_of(self, c: int, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        completed, is_absent = super()._draw_gaps_of(c, draws, values, rng), np.isnan(values)
        df, widening = (part[:, 0] for part in _given_row(draws, values, slice(c, c + 1)))
        stretch = np.sqrt(widening * df / rng.chisquare(df))[:, np.nonzero(is_absent)[0]]
        normal = gaussians.gap_marginals(values, draws["means"][:, c], draws["covariances"][:, c])
        centres = normal.arguments[0]
        completed[:, is_absent] = centres + stretch * (completed[:, is_absent] - centres)
        return completed

    def default_priors(self, table: Table) -> dict[str, Prior]:
        """The prior of Juárez and Steel (2010), moved up by two so that forecasts have a variance."""
        return super().default_priors(table) | {"df_above_two": priors.Gamma(2.0, 0.1)}

    def parameters(self, prior: Priors, table: Table, components: Coords) -> list[Parameter]:
        excess = prior["df_above_two"]
        assert isinstance(excess, ScalarPrior)
        normal = super().parameters(prior, table, components)
        return [*normal, Positive("df_above_two", excess, np.array(TYPICAL_DF - 2))]

    def derived(self, components: Coords) -> list[Derived]:
        df = Derived("df", {}, lambda variables, xp: 2 + variables["df_above_two"])
        return [*super().derived(components), df]

    def estimate(self, values: Array, weights: Array) -> dict[str, Array]:
        """The normal estimates. The search for modes goes on from there to the df and the scales."""
        excess = np.full(weights.shape[:-2], TYPICAL_DF - 2)
        return super().estimate(values, weights) | {"df_above_two": excess}


def as_data(values: Array, xp: ModuleType) -> Any:
    """Return numbers from the data as they are or, for a graph, as its inputs."""
    if xp is np:
        return values
    from bayesmodels.symbolic.inputs import as_input

    return as_input(values)


def _given_row(draws: Draws, values: Array, components: slice) -> tuple[Array, Array]:
    """Given a row's cells, the df of its gaps and the factor on their scale matrix: (draws, k, rows)."""
    means, covariances = draws["means"][:, components], draws["covariances"][:, components]
    prior_df = draws["df"][:, None, None]
    df = prior_df + np.sum(~np.isnan(values), axis=1)
    return df, (prior_df + gaussians.squared_distances(values, means, covariances)) / df
