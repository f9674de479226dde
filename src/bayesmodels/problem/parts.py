"""The optional parts of a `Problem`, each of which makes some engines faster or possible."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem.values import Evidence, Predictive

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

type Finish = Callable[[Draws, np.random.Generator], Draws]
"""From a sampler's variables to the problem's, with labels, signs and rotations resolved."""


@dataclass(frozen=True)
class Unavailable:
    """What a problem gives in place of a part that it lacks."""

    reason: str
    """A clause that can follow "it cannot be used:", such as "some cells are missing"."""

    def __str__(self) -> str:
        return self.reason


class Solution(Protocol):
    """A posterior that is known in closed form or by quadrature, as `Problem.exact` gives it."""

    @property
    def problems(self) -> tuple[str, ...]:
        """Any doubts about its own accuracy."""

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Return `size` independent draws of each variable."""

    def marginals(self, name: str) -> Marginals | None:
        """Return the distribution of each element of a variable, in row-major order, if it is known."""

    def evidence(self) -> Evidence:
        """Return the log marginal likelihood, in the model's units."""

    def loo(self) -> Array:
        """Return log p(row | all other rows) for every row."""

    def log_predictive(self, held_out: Any) -> Array:
        """Return log p(row | fitted data) for each row of `held_out`, the same problem with other data."""

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        """Return what `Problem.predictive` does, but with exact marginals."""


class Chain:
    """One Markov chain, already warmed up."""

    releases_gil = False
    """Whether `advance` releases the GIL, so that chains can run in threads."""

    def advance(self, draws: int, thin: int) -> Draws:
        """Run `draws * thin` sweeps, and return every `thin`-th state."""
        raise NotImplementedError


@dataclass(frozen=True)
class Sweeps:
    """A Gibbs sampler, as `Problem.gibbs` gives it."""

    chains: Callable[[int, np.random.Generator], Sequence[Chain]]
    """Starts so many chains, and warms them up."""
    cost: float
    """Roughly the nanoseconds that a sweep takes. Budgets use it, and never a clock."""
    finish: Finish | None = None
    run: Callable[[Any, Any], Any] | None = None
    """From a `Sampling` and a `Budget` to a `Posterior`, for a family that runs its own chains."""


@dataclass(frozen=True, eq=False)
class Batched:
    """The posterior in NumPy, at many points at once. It is all that importance sampling needs.

    Points are rows of unbounded coordinates, of the family's choosing. The nearer to normal the
    posterior is in them, the fewer are needed.
    """

    log_density: Callable[[Array], Array]
    """Prior, Jacobian and likelihood with every constant, so that its integral is the evidence."""
    peaks: Sequence[tuple[Array, Array]]
    """Each mode that may matter, with a square root of the covariance around it."""
    draws: Callable[[Array], Draws]
    """Turns points into the variables of the model that the general engines run. `Density.finish`
    is applied to them afterwards."""
    cost: float
    """Roughly the nanoseconds that a point takes."""
    shortcuts: "Callable[[np.random.Generator], Iterable[Batched]] | None" = None
    """Yields cheap surrogates, each closer than the last. They are checked against `log_density`."""
    latent: Callable[[Array, np.random.Generator], Draws] | None = None
    """If `log_density` integrates variables out, this draws them and returns all the variables."""
    may_anneal: bool = False
    """Whether to anneal, and not to refuse, if the weights stay uneven. Mass that is far from every
    peak is found only in coordinates whose plausible values lie within a few units of zero.
    A regression's are not so, and it would lose the long tails that made its weights uneven."""
    gradient: Callable[[Array], Array] | None = None
    """The gradient of `log_density` at each point, if the posterior has one mode and no funnel. Where
    the weights stay uneven, the draws then come from Hamiltonian steps."""
    is_screened: bool = False
    """Whether this is a surrogate that is known to be close, so that uneven weights are not its fault."""
    long_tailed: Sequence[int] = ()
    """The coordinates that may have a long tail of their own, as the sd of a few groups has."""
    plateaus: int = 0
    """So many of the last `peaks` stand for low, wide regions. A proposal always keeps some draws for
    them, since a round that meets little of their mass would otherwise forget them."""
    unsuited: str = ""
    """Why importance weights would miss part of this posterior, if they would. The density can still
    be evaluated, as the scores of a saved fit need."""
    trailing: int = 0
    """So many more coordinates follow those of a peak. Their posterior is about standard normal, so a
    proposal need not learn them. The density also takes points without them, to locate a peak."""

    def sample(self, points: Array, rng: np.random.Generator) -> Draws:
        """Turn (draws, size) points into draws of every variable, latent ones included."""
        return self.latent(points, rng) if self.latent else self.draws(points)

    def values(self, points: Array) -> Array:
        """Evaluate `log_density`, with -inf where it is undefined, as it may be far out in the tails."""
        with np.errstate(all="ignore"):
            log_densities = self.log_density(points)
        return np.where(np.isnan(log_densities), -np.inf, log_densities)


@dataclass(frozen=True)
class Density:
    """What the general engines run, as `Problem.density` gives it. By default, the model of `build`."""

    model: "Callable[[], pm.Model] | None" = None
    """The same model, with the same evidence, in variables that are easier to sample."""
    log_likelihood: "Callable[[pm.Model], TensorVariable] | None" = None
    """A faster graph for the total. With data passed through `as_input`, new data compile nothing."""
    starts: Callable[[int, np.random.Generator], Sequence[Point]] | None = None
    """Gives up to so many values of the free variables, near every mode that may matter."""
    finish: Finish | None = None
    cost: Callable[[], float] | None = None
    """Roughly the nanoseconds that a gradient takes."""
    log_copies: float | None = None
    """If the density is symmetric, the log of how many copies it has of each mode."""
    batched: Callable[[], Batched | Unavailable] | None = None
    """With this, "auto" tries importance sampling before NUTS."""
    is_users: bool = False
    """Whether the model may be any at all. Its discrete unknowns are then summed out if they have
    few values, and it is searched for jumps."""
