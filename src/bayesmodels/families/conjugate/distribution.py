"""The conjugate distribution of a parameter theta, in exponential-family form."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Optimum

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type ArrayOrGraph = Array | TensorVariable
"""The argument of a formula that serves both NumPy and the PyMC model."""
type Frozen = Any
"""A SciPy distribution with its parameters set, for which SciPy has no public class."""


@dataclass(frozen=True, eq=False)
class ConjugateDistribution:
    """A prior or a posterior with the density exp(eta . phi(theta) - A(eta)).

    The density is on a measure of the subclass's choosing, such as that of log(theta).
    """

    eta: Array
    """The natural parameters. Shape (k,), or (groups, k) if each group has its own theta."""

    variable: ClassVar[str]
    """The name of theta in the model."""

    @property
    def proper(self) -> bool:
        """Whether the density has a finite integral."""
        return bool(np.all(self.eta > 0))

    def natural(self, theta: ArrayOrGraph, xp: ModuleType) -> ArrayOrGraph:
        """Return phi(theta), with shape (..., k). `xp` is NumPy or `pytensor.tensor`."""
        raise NotImplementedError

    def log_density(self, eta: Array, theta: Array) -> Array:
        """Return eta . phi(theta) - A(eta), for any `eta` of shape (..., k)."""
        raise NotImplementedError

    def centre(self, eta: Array) -> Array:
        """Return a theta in the bulk of the distribution that has this `eta`, such as its mean."""
        raise NotImplementedError

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Draw independent values of theta. Shape (size, ...)."""
        raise NotImplementedError

    def marginals(self) -> Mixture | None:
        """Return the distribution of each element of theta, if that has a closed form."""
        raise NotImplementedError

    def frozen(self) -> Frozen:
        """Return the same distribution as a SciPy object."""
        raise NotImplementedError

    def mode(self) -> Optimum:
        """Return the most probable theta, with a doubt if it lies on a boundary."""
        raise NotImplementedError
