"""What a mixture asks of its components. Its inference never knows which kind they are.

Every kind has a mean and a covariance, as in `Mixtures`. A new one gives this interface and the
kernels of `component_kernels.py`, as `gaussian/` does, and `MixtureProblem.component` chooses it.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayesmodels.catalogue.gmm.values import Mixtures, Packed
from bayesmodels.core.arrays import Array, Point
from bayesmodels.numerics.marginals import Marginals

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


class Component(Protocol):
    """A kind of component with its prior. It works in standard units, unless it says otherwise."""

    def n_parameters(self, k: int) -> int:
        """Of k components, without their weights."""

    def log_prior(self, mixtures: Mixtures) -> Array:
        """The density of the means and precisions, with the shared parameters integrated out."""

    def compiled(self, rows: int) -> tuple[Any, ...]:
        """The prior as a named tuple, whose class selects the kernels, for so many rows."""

    # The shared parameters

    @property
    def shared(self) -> Mapping[str, tuple[tuple[str, ...], Array]]:
        """Their names, in order, each with its dims and its unit in the user's terms."""

    @property
    def floors(self) -> Array:
        """The lower bound of each element."""

    def first_guess(self, variance: float) -> Array:
        """Values that suit round clusters with this variance."""

    # Inference

    def em_step(
        self, data: Packed, mixture: Mixtures, with_prior: bool
    ) -> tuple[float, Array, Mixtures | None]:
        """The objective, the expected counts, and better components, unless one has collapsed."""

    def conditionals(self, shared: Array, counts: Array, statistics: Array) -> Any:
        """The posteriors given labels: a named tuple of (mixtures, k, ...) arrays.

        It has a `log_normaliser`, and its class selects the last two kernels.
        """

    def unconstrain(self, mixtures: Mixtures) -> Array:
        """The means and roots as free vectors."""

    def constrain(self, points: Array, k: int) -> tuple[Array, Array, Array]:
        """The means and roots again, and the log Jacobian to what `log_prior` is a density of."""

    # Prediction, in the user's units, as in `numerics.gaussians`

    def log_densities(self, values: Array, mean: Array, cov: Array) -> Array: ...

    def gap_marginals(
        self, values: Array, mean: Array, cov: Array, weights: Array
    ) -> Marginals: ...

    def conditional_draws(
        self, values: Array, mean: Array, cov: Array, rng: np.random.Generator
    ) -> Array: ...

    # PyMC

    def observe(self, values: Array, weights: "TensorVariable", guess: Point) -> None:
        """Add the components and the rows to the open model, in the user's units."""

    def log_terms(
        self, free: "TensorVariable", log_weights: "TensorVariable", data: Packed, k: int
    ) -> tuple["TensorVariable", "TensorVariable"]:
        """The log prior and likelihood of `unconstrain`'s vector, then log(shared - floors)."""
