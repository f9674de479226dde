"""The kinds of parameter that a model can declare, each with its map to unbounded coordinates.

Every map has its origin at the parameter's `guess`, and a unit of it is a large but plausible change.
Maps that end at a bound go through the normal distribution function, so that a posterior that piles
up against the bound has a normal tail in its coordinate.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, normal_log_density
from bayesmodels.numerics.scale_transform import coordinate_of, ratio_at

type Coords = Mapping[str, Sequence[Hashable]]
"""The dims of a variable, each with its labels."""
type Formula = Callable[[Mapping[str, Any], ModuleType], Any]
"""A function of the parameters by name, written with NumPy or `pytensor.tensor`, which it is given.
With NumPy, every parameter has a leading axis of draws."""

PROBIT_STEP = 0.5
"""A unit of a probability's coordinate, on the probit scale. It about triples a chance of 2%."""


@dataclass(frozen=True, eq=False)
class Parameter:
    """A free variable of a model.

    `guess` has the variable's shape. It only says where to start looking, and changes no result.
    """

    name: str
    prior: priors.ScalarPrior
    guess: Array
    coords: Coords = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.guess)

    @property
    def free_shape(self) -> tuple[int, ...]:
        """The shape of its coordinates."""
        return self.shape

    @property
    def size(self) -> int:
        """The number of its coordinates."""
        return int(np.prod(self.free_shape))

    def centred_on(self, value: Array) -> Self:
        """Return the same parameter with the origin of its coordinates at this value."""
        return replace(self, guess=value)

    def constrain(self, x: Array) -> tuple[Array, Array]:
        """Map (draws, *free_shape) coordinates to values, and give each coordinate's log prior.

        The log prior includes the Jacobian, and is normalised over the parameter's own range.
        """
        raise NotImplementedError

    def unconstrain(self, values: Array) -> Array:
        """Invert `constrain`."""
        raise NotImplementedError

    def log_prior(self, values: Array) -> Array:
        """Return the log prior of the values themselves, up to a constant, for the posterior mode."""
        return self.prior.log_density(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Real(Parameter):
    """Any real number: guess + scale x."""

    scale: Array

    def constrain(self, x: Array) -> tuple[Array, Array]:
        values = self.guess + self.scale * x
        return values, self.prior.log_density(values) + np.log(self.scale)

    def unconstrain(self, values: Array) -> Array:
        return (values - self.guess) / self.scale


@dataclass(frozen=True, eq=False, kw_only=True)
class SignFixed(Real):
    """Real numbers of which some are kept above zero, because the likelihood cannot tell their sign.

    The prior must be symmetric about zero. Keeping one sign at twice the density then leaves the
    evidence as it is.
    """

    is_positive: Array

    def constrain(self, x: Array) -> tuple[Array, Array]:
        ratio, log_slope = ratio_at(x)
        values = np.where(self.is_positive, self._typical * ratio, self.guess + self.scale * x)
        log_slope = np.where(
            self.is_positive, np.log(2 * self._typical) + log_slope, np.log(self.scale)
        )
        return values, self.prior.log_density(values) + log_slope

    def unconstrain(self, values: Array) -> Array:
        kept_positive = coordinate_of(np.abs(values) / self._typical)
        return np.where(self.is_positive, kept_positive, super().unconstrain(values))

    @property
    def _typical(self) -> Array:
        return np.where(self.is_positive, np.abs(self.guess), 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Positive(Parameter):
    """A number above zero, mapped as in `numerics.scale_transform`. A signed prior is cut at zero."""

    reach: Array | None = None
    """Given for a noise's sd, which may be anywhere from zero to about this. Searches for modes then
    spread it over orders of magnitude, and look for mass beside zero."""

    def constrain(self, x: Array) -> tuple[Array, Array]:
        ratio, log_slope = ratio_at(x)
        values = self.guess * ratio
        return values, self.prior.positive_log_density(values) + np.log(self.guess) + log_slope

    def unconstrain(self, values: Array) -> Array:
        return coordinate_of(values / self.guess)


@dataclass(frozen=True, eq=False)
class Probability(Parameter):
    """A number between zero and one, with a beta prior."""

    def constrain(self, x: Array) -> tuple[Array, Array]:
        values, log_slope = _probability_at(self.guess, x)
        return values, self.prior.log_density(values) + log_slope

    def unconstrain(self, values: Array) -> Array:
        return _probability_coordinate(self.guess, values)


@dataclass(frozen=True, eq=False)
class Correlation(Parameter):
    """A number between -1 and 1. A normal prior is cut to that range, and a beta stretched over it."""

    def constrain(self, x: Array) -> tuple[Array, Array]:
        from scipy.special import ndtr

        shares, log_slope = _probability_at((self.guess + 1) / 2, x)
        values = 2 * shares - 1
        if not self.prior.signed:
            return values, self.prior.log_density(shares) + log_slope
        mu, sigma = (
            np.abs(self.prior.array("mu", self.shape)),
            self.prior.array("sigma", self.shape),
        )
        mass = ndtr((1 - mu) / sigma) - ndtr((-1 - mu) / sigma)
        return values, self.prior.log_density(values) + log_slope + np.log(2 / mass)

    def unconstrain(self, values: Array) -> Array:
        return _probability_coordinate((self.guess + 1) / 2, (values + 1) / 2)

    def log_prior(self, values: Array) -> Array:
        return self.prior.log_density(values if self.prior.signed else (values + 1) / 2)


@dataclass(frozen=True, eq=False)
class Simplex(Parameter):
    """Probabilities that sum to one along the last axis, with a Dirichlet prior.

    They are made by breaking a stick: each takes a fraction of what the earlier ones have left.
    Under Dirichlet(a) those fractions are independent, and the j-th is Beta(a_j, sum of later a).
    """

    prior: priors.Dirichlet  # type: ignore[assignment]

    @property
    def free_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], self.shape[-1] - 1)

    def constrain(self, x: Array) -> tuple[Array, Array]:
        from scipy.special import betaln, log_ndtr

        probits = _stick_probits(self.guess) + PROBIT_STEP * x
        log_taken, log_left = log_ndtr(probits), log_ndtr(-probits)
        zeros = np.zeros((*x.shape[:-1], 1))
        log_stick = np.concatenate([zeros, np.cumsum(log_left, axis=-1)], axis=-1)
        values = np.exp(log_stick + np.concatenate([log_taken, zeros], axis=-1))

        concentration = self.prior.array("a", self.shape, self.name)
        first, later = concentration[..., :-1], _sum_of_later(concentration)
        log_prior = (first - 1) * log_taken + (later - 1) * log_left - betaln(first, later)
        return values, log_prior + normal_log_density(probits, 0.0, 1.0) + np.log(PROBIT_STEP)

    def unconstrain(self, values: Array) -> Array:
        return (_stick_probits(values) - _stick_probits(self.guess)) / PROBIT_STEP

    def log_prior(self, values: Array) -> Array:
        from scipy.special import xlogy

        return xlogy(self.prior.array("a", self.shape, self.name) - 1, values)


@dataclass(frozen=True, eq=False)
class Derived:
    """A posterior variable that is a function of the parameters."""

    name: str
    coords: Coords
    formula: Formula


def positive(
    name: str,
    prior: priors.ScalarPrior,
    guess: Array,
    coords: Coords | None = None,
    reach: Array | None = None,
) -> Parameter:
    """Declare a positive parameter under a user's prior, which may also bound it by one."""
    if isinstance(prior, priors.Beta):
        inside = guess if np.all(np.asarray(guess) < 1) else np.full_like(guess, 0.5)
        return Probability(name, prior, inside, coords or {})
    return Positive(name, prior, guess, coords or {}, reach=reach)


def real(
    name: str, prior: priors.ScalarPrior, guess: Array, scale: Array, coords: Coords | None = None
) -> Parameter:
    """Declare a real parameter under a user's prior, which may rule out negative values."""
    if prior.signed:
        return Real(name, prior, guess, coords or {}, scale=scale)
    return positive(name, prior, np.maximum(np.abs(guess), scale), coords, reach=scale)


def _probability_at(guess: Array, x: Array) -> tuple[Array, Array]:
    """Return the probability at each coordinate, and the log of its derivative there."""
    from scipy.special import ndtr, ndtri

    probits = ndtri(guess) + PROBIT_STEP * x
    return ndtr(probits), normal_log_density(probits, 0.0, 1.0) + np.log(PROBIT_STEP)


def _probability_coordinate(guess: Array, values: Array) -> Array:
    from scipy.special import ndtri

    return (ndtri(values) - ndtri(guess)) / PROBIT_STEP


def _sum_of_later(values: Array) -> Array:
    """For all but the last element along the last axis, the sum of those after it."""
    return np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]


def _stick_probits(probabilities: Array) -> Array:
    """The probit of each fraction, from its smaller side so that one near 1 keeps its digits."""
    from scipy.special import ndtri

    taken, left = probabilities[..., :-1], _sum_of_later(probabilities)
    return np.sign(left - taken) * ndtri(np.minimum(taken, left) / (taken + left))
