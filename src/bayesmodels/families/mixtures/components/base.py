"""What a mixture needs of the distribution of its components.

A component's variables have the draws along their first axis, and the k components along their
second unless all share them. `values` are (rows, columns), with NaN for a missing cell.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.declared.parameters import Coords, Derived, Parameter
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import Prior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Priors = Mapping[str, Prior]


@dataclass(frozen=True, eq=False)
class Component:
    """One kind of distribution, for rows with these columns."""

    columns: tuple[str, ...]

    name: ClassVar[str]
    equation: ClassVar[str]
    """The distribution of a row, with {c} for the index of its component."""
    discrete: ClassVar[bool] = False
    shared: ClassVar[tuple[str, ...]] = ()
    """The variables that have no axis of components."""
    hidden: ClassVar[tuple[str, ...]] = ()
    """The variables that a summary leaves out, since others say the same more plainly."""
    arguments: ClassVar[tuple[str, ...]]
    """The variables that its density reads."""

    # The distribution

    def log_densities(self, draws: Draws, values: Array) -> Array:
        """Return the log density of each row's present cells: (rows, k, draws).

        The draws are the last axis so that a recursion along the rows can take them all at once.
        """
        raise NotImplementedError

    def log_density_graph(
        self,
        variables: Mapping[str, "TensorVariable"],
        y: "TensorVariable",
        present: "TensorVariable",
    ) -> "TensorVariable":
        """The same in PyTensor, for one draw: (rows, k). `present` is 0 for a missing cell, else 1."""
        raise NotImplementedError

    def gap_marginals(self, draws: Draws, values: Array, weights: Array) -> Mixture:
        """Return the distribution of each missing cell, given its row, in row-major order.

        `weights` are (draws, k, rows), and sum to one for each row.
        """
        raise NotImplementedError

    def draw_gaps(
        self, draws: Draws, values: Array, labels: Array, rng: np.random.Generator
    ) -> Array:
        """Fill the missing cells, given each row's (draws, rows) component: (draws, rows, columns)."""
        raise NotImplementedError

    @property
    def predicted_columns(self) -> tuple[str, ...]:
        """What `gap_marginals` has a distribution for, in a row that is wholly missing."""
        return self.columns

    def as_predicted(self, values: Array) -> Array:
        """Put (..., columns) values in those terms."""
        return values

    # Learning it

    @classmethod
    def of(cls, table: Table, levels: Sequence[object] = ()) -> Self:
        """Make the component for these rows, whose cells are codes if there are `levels`."""
        return cls(table.columns)

    def check(self, table: Table) -> None:
        """Refuse values that it cannot give."""

    def default_priors(self, table: Table) -> dict[str, Prior]:
        """Return a prior, the same for every component, for each variable that a user may set."""
        raise NotImplementedError

    def parameters(self, prior: Priors, table: Table, components: Coords) -> list[Parameter]:
        """Declare the free variables. `components` is the dim of the components, with its labels."""
        raise NotImplementedError

    def derived(self, components: Coords) -> list[Derived]:
        return []

    def estimate(self, values: Array, weights: Array) -> dict[str, Array]:
        """Estimate the free variables from rows with (starts, k, rows) weights, as an EM step does.

        Estimates are nudged off their bounds, since they are starts for a search.
        """
        raise NotImplementedError

    # Describing it

    def profile(self, draws: Draws) -> dict[str, Array]:
        """Return what tells the components apart, by a label for each figure: (draws, k) each."""
        raise NotImplementedError

    def sort_key(self, draws: Draws) -> Array:
        """Return a (draws, k) figure by which the components are numbered."""
        return next(iter(self.profile(draws).values()))


def weighted_means(values: Array, weights: Array, otherwise: Array, pull: float) -> Array:
    """Average the present cells under (..., rows) weights, with `pull` rows' worth of `otherwise`."""
    totals = weights @ ~np.isnan(values) + pull
    return (weights @ np.nan_to_num(values) + pull * otherwise) / totals
