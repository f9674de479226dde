"""Univariate distributions of m quantities side by side, such as parameters or predictions.

`Marginals` is what summaries need of them. The other classes provide it from closed forms, draws,
grids and averages over models.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp, normal_log_density
from bayesmodels.numerics.fences import fenced

SUBDIVISIONS = 16
"""A cdf is tabulated on a grid this many times finer than its density, so that straight lines
between its points add little error.
"""
NEGLIGIBLE_TERM = 1e-4
"""A moment on a grid has converged if its last term is less than this share of it."""
LEAST_TAIL = 1e-15
"""A probability is kept this far from 0 and 1, so that its probit is finite."""
ROOT_TOLERANCE = 1e-9
"""Quantiles are found to within this many spreads, far more finely than they are printed."""
LONGEST_STRIDE = 8.0
"""A step of the search is at most this many times the distance covered, plus as many spreads."""
MOST_STEPS = 400
"""A search takes about four steps. This many would halve any bracket down to rounding error."""
LOCAL_SCORE = 0.1
"""A distribution's spread at a quantile is measured this many normal scores to either side."""


class Marginals(Protocol):
    """The distributions of m quantities, each on its own. Results have shape (m,)."""

    @property
    def mean(self) -> Array: ...

    @property
    def sd(self) -> Array: ...

    @property
    def discrete(self) -> bool:
        """Whether the quantities take only whole values."""

    def cdf(self, x: Array, which: Array) -> Array:
        """Return P(quantity `which[i]` <= `x[i]`) for each i."""

    def quantile(self, q: float) -> Array:
        """Return, for each quantity, the least x whose cdf is at least `q`."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """Mixtures of one SciPy family. A closed form is a mixture of one.

    `family` names a distribution in `scipy.stats`, or is an object with the same methods. Its
    positional `arguments` broadcast to (components, m).
    `weights` are (components,) or (components, m), and equal when left out.
    """

    family: Any
    arguments: tuple[Any, ...]
    weights: Array | None = None
    finite_variance: bool = True
    """False if it stands for a continuous mixture whose variance is known to be infinite."""

    @cached_property
    def _distribution(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family) if isinstance(self.family, str) else self.family

    @cached_property
    def _arguments(self) -> Sequence[Array]:
        return np.broadcast_arrays(*(np.atleast_2d(argument) for argument in self.arguments))

    @cached_property
    def _weights(self) -> Array:
        shape = self._arguments[0].shape
        weights = np.full(shape[0], 1 / shape[0]) if self.weights is None else self.weights
        return np.broadcast_to(weights.reshape(shape[0], -1), shape)

    @cached_property
    def component_moments(self) -> tuple[Array, Array]:
        """The mean and the variance of every component: (components, m) each."""
        match self.family, self._arguments:  # SciPy's general route is slow
            case "norm", (mean, sd):
                return mean, sd**2
            case "poisson", (rate,):
                return rate, rate
            case "nbinom", (alpha, share):
                return alpha * (1 - share) / share, alpha * (1 - share) / share**2
        with np.errstate(all="ignore"):
            return self._distribution.stats(*self._arguments, moments="mv")

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return pooled_moments(self._weights, *self.component_moments)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1] + (0.0 if self.finite_variance else np.inf)

    @property
    def discrete(self) -> bool:
        return self.family != "norm" and hasattr(self._distribution, "pmf")

    def cdf(self, x: Array, which: Array) -> Array:
        arguments = [argument[:, which] for argument in self._arguments]
        if self.family == "norm":
            from scipy.special import ndtr

            with np.errstate(divide="ignore", invalid="ignore"):
                probabilities = ndtr((x - arguments[0]) / arguments[1])
            np.nan_to_num(probabilities, nan=1, copy=False)  # a point mass at x gives 0 / 0
        else:
            probabilities = self._distribution.cdf(x, *arguments)
        return np.einsum("cm,cm->m", self._weights[:, which], probabilities)

    def log_density(self, x: Array) -> Array:
        """Return the log density, or log mass, of each quantity at its own x. Shape (m,)."""
        if self.family == "norm":
            log = normal_log_density
        else:
            log = self._distribution.logpmf if self.discrete else self._distribution.logpdf
        with np.errstate(divide="ignore"):
            return log_sum_exp(log(x, *self._arguments) + np.log(self._weights), axis=0)

    def quantile(self, q: float) -> Array:
        return self.quantiles_at(q)

    def quantiles_at(self, q: float | Array) -> Array:
        """Return each quantity's quantile, at one probability or each at its own."""
        from scipy.special import ndtr, ndtri

        if len(self._weights) == 1:
            exact = self._distribution.ppf(q, *(argument[0] for argument in self._arguments))
            return np.where(self.sd == 0, self.mean, exact)
        if (self.family == "norm" or self.discrete) and np.all(np.isfinite(self.sd)):
            return invert_cdf(self, q, self.mean, self.sd)
        # The search starts from the quantile of a typical component, and from its spread there.
        typical = [
            np.quantile(argument, 0.5, axis=0, method="lower") for argument in self._arguments
        ]
        score = ndtri(q)
        low, high = (
            self._distribution.ppf(ndtr(score + side), *typical)
            for side in (-LOCAL_SCORE, LOCAL_SCORE)
        )
        spread = np.maximum(
            (high - low) / (2 * LOCAL_SCORE), ROOT_TOLERANCE * np.abs(high) + 1e-300
        )
        return invert_cdf(self, q, (low + high) / 2 - score * spread, spread)

    def at_score(self, z: float) -> Array:
        """Return every component's quantile at the probability Phi(z). Shape (components, m)."""
        from scipy.special import ndtr

        if self.family == "norm":
            return self._arguments[0] + z * self._arguments[1]
        return self._distribution.ppf(ndtr(z), *self._arguments)

    def sample(self, rng: np.random.Generator) -> Array:
        """Draw once from every component. Shape (components, m)."""
        shape = self._arguments[0].shape
        if self.family == "norm":
            return rng.normal(*self._arguments)
        return self._distribution.rvs(*self._arguments, size=shape, random_state=rng)


@dataclass(frozen=True, eq=False)
class Empirical:
    """Distributions that are known only by their draws, of shape (draws, m)."""

    draws: Array

    @property
    def mean(self) -> Array:
        return self._origin + (self.draws - self._origin).mean(axis=0)

    @property
    def sd(self) -> Array:
        return (self.draws - self._origin).std(axis=0, ddof=min(1, len(self.draws) - 1))

    @property
    def _origin(self) -> Array:
        """The first draw. Measured from it, a constant has exactly its value and no spread."""
        return np.nan_to_num(self.draws[0].astype(float), posinf=0, neginf=0)

    @property
    def discrete(self) -> bool:
        return self.draws.dtype.kind in "biu"

    def cdf(self, x: Array, which: Array) -> Array:
        return (self.draws[:, which] <= x).mean(axis=0)

    def quantile(self, q: float) -> Array:
        ordered = self._ordered
        count = ordered.shape[-1]
        if self.discrete:
            return ordered[..., max(int(np.ceil(q * count)) - 1, 0)].astype(float)
        place = q * (count - 1)
        neighbours = ordered[..., int(place) : int(place) + 2]
        return np.where(
            np.isnan(ordered[..., -1]), np.nan, np.quantile(neighbours, place % 1, axis=-1)
        )

    @cached_property
    def _ordered(self) -> Array:
        """Each quantity's draws in order: (m, draws). A sort along rows is faster than a selection."""
        ordered = np.array(self.draws.T, order="C")
        ordered.sort()
        return ordered


class Fenced(Empirical):
    """Draws of quantities that may have no mean, summarised as `numerics.fences` describes."""

    @cached_property
    def _within_fences(self) -> Empirical:
        return Empirical(fenced(self.draws))

    @property
    def mean(self) -> Array:
        return self._within_fences.mean

    @property
    def sd(self) -> Array:
        return self._within_fences.sd


@dataclass(frozen=True, eq=False)
class WithMoments:
    """Distributions whose means and sds are worked out in another way, when they are first asked for."""

    distributions: Marginals
    moments: Callable[[], tuple[Array, Array]]

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return self.moments()

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    @property
    def discrete(self) -> bool:
        return self.distributions.discrete

    def cdf(self, x: Array, which: Array) -> Array:
        return self.distributions.cdf(x, which)

    def quantile(self, q: float) -> Array:
        return self.distributions.quantile(q)


@dataclass(frozen=True, eq=False)
class Interleaved:
    """The distributions of m quantities that were worked out in separate sets, in their first order.

    For example, predictions for the rows of known groups are one part, and for new groups another.
    """

    parts: Sequence[Marginals]
    owners: Array
    """For each of the m quantities, the index of the part that has its distribution. Shape (m,)."""

    @property
    def mean(self) -> Array:
        return self._gathered([part.mean for part in self.parts])

    @property
    def sd(self) -> Array:
        return self._gathered([part.sd for part in self.parts])

    @property
    def discrete(self) -> bool:
        return self.parts[0].discrete

    def cdf(self, x: Array, which: Array) -> Array:
        within_part = self._gathered([np.arange(size) for size in np.bincount(self.owners)])
        chances, owners = np.empty(len(which)), self.owners[which]
        for owner in np.unique(owners):
            asked = owners == owner
            chances[asked] = self.parts[owner].cdf(x[asked], within_part[which[asked]])
        return chances

    def quantile(self, q: float) -> Array:
        return self._gathered([part.quantile(q) for part in self.parts])

    def _gathered(self, by_part: Sequence[Array]) -> Array:
        """Join one array for each part into one of shape (m,), in the quantities' first order."""
        return np.concatenate(by_part)[np.argsort(np.argsort(self.owners, kind="stable"))]


@dataclass(frozen=True, eq=False)
class LogGridded:
    """The distribution of one positive quantity, from an evenly spaced grid on its log.

    `weights` are the probabilities of the points `logs`. Both have shape (points,).
    """

    logs: Array
    weights: Array
    discrete = False

    def moment(self, order: int) -> float:
        """Return E[x^order], or infinity if the grid ends before the terms have died away."""
        terms = self.weights * np.exp(order * self.logs)
        has_converged = terms[np.argmax(self.logs)] < NEGLIGIBLE_TERM * terms.sum()
        return float(terms.sum()) if has_converged else np.inf

    @property
    def mean(self) -> Array:
        return np.array([self.moment(1)])

    @property
    def sd(self) -> Array:
        if np.isinf(self.moment(2)):
            return np.array([np.inf])
        return np.sqrt([self.weights @ (np.exp(self.logs) - self.moment(1)) ** 2])

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """A finer grid of logs, and the cdf at each of its points."""
        from scipy.interpolate import CubicSpline

        order = np.argsort(self.logs)
        logs = np.linspace(self.logs.min(), self.logs.max(), SUBDIVISIONS * len(self.logs))
        density = np.maximum(CubicSpline(self.logs[order], self.weights[order])(logs), 0)
        below = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
        return logs, below / below[-1]

    def cdf(self, x: Array, which: Array) -> Array:
        return np.interp(np.log(np.maximum(x, 1e-300)), *self._table)

    def quantile(self, q: float) -> Array:
        return np.exp([np.interp(q, *self._table[::-1])])


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mixture of other marginals, as in an average over models."""

    parts: Sequence[Marginals]
    weights: Array

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        means = np.array([part.mean for part in self.parts])
        return pooled_moments(self.weights, means, np.array([part.sd for part in self.parts]) ** 2)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    @property
    def discrete(self) -> bool:
        return all(part.discrete for part in self.parts)

    def cdf(self, x: Array, which: Array) -> Array:
        return self.weights @ np.array([part.cdf(x, which) for part in self.parts])

    def quantile(self, q: float) -> Array:
        heaviest = self.parts[int(np.argmax(self.weights))]
        if len(self.parts) == 1:
            return heaviest.quantile(q)
        if np.all(np.isfinite(self.sd)):
            return invert_cdf(self, q, self.mean, self.sd)
        spread = heaviest.quantile(0.75) - heaviest.quantile(0.25)
        return invert_cdf(self, q, heaviest.quantile(0.5), spread)


def probability_greater(quantities: Marginals, value: float) -> Array:
    """Return the probability that each quantity is above `value`. A mass at it counts half."""
    which = np.arange(len(quantities.mean))
    up_to, below = (
        quantities.cdf(np.full(len(which), x), which) for x in (value, np.nextafter(value, -np.inf))
    )
    return np.clip(1 - (up_to + below) / 2, 0, 1)


def pooled_moments(weights: Array, means: Array, variances: Array) -> tuple[Array, Array]:
    """Return the mean and sd of m mixtures, by the law of total variance.

    `means` and `variances` have shape (components, m), and `weights` that or (components,).
    """
    weights = np.broadcast_to(weights.reshape(len(means), -1), means.shape)
    # Measured from the first component, so that components that all agree give exactly their value.
    origin = np.where(np.isfinite(means[0]), means[0], 0.0)
    with np.errstate(invalid="ignore"):
        mean = origin + np.einsum("cm,cm->m", weights, means - origin)
        variance = np.einsum("cm,cm->m", weights, variances + (means - mean) ** 2)
    return mean, np.sqrt(np.where(np.isnan(variance), np.inf, variance))


def invert_cdf(marginals: Marginals, q: float | Array, centre: Array, spread: Array) -> Array:
    """Find the least x with cdf(x) >= q for each quantity. Shape (m,).

    The search starts from a rough `centre` and `spread`, each (m,). A spread of zero marks a constant.
    It takes secant steps on the probit scale, where a bell-shaped distribution is nearly a line, and
    halves the bracket whenever those leave it or gain little.
    """
    from scipy.special import ndtri

    discrete, result = marginals.discrete, np.array(centre, dtype=float)
    which = np.flatnonzero(spread > 0)
    goal, scale = np.broadcast_to(ndtri(q), result.shape)[which], spread[which]
    x = result[which] + goal * scale
    if discrete:
        x, scale = _count_at_score(result[which], scale, goal), np.maximum(scale, 1.0)
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    start, last_x, last_error = x, x, np.full(len(x), np.nan)
    for _ in range(MOST_STEPS):
        if not len(which):
            break
        error = ndtri(np.clip(marginals.cdf(x, which), LEAST_TAIL, 1 - LEAST_TAIL)) - goal
        is_reached = error >= -ROOT_TOLERANCE
        low, high = np.where(is_reached, low, x), np.where(is_reached, x, high)
        with np.errstate(all="ignore"):
            run = np.where(np.isnan(last_error), scale, np.abs((x - last_x) / (error - last_error)))
            longest = LONGEST_STRIDE * (np.abs(x - start) + scale)
            following = x - np.sign(error) * np.fmin(np.abs(error) * run, longest)
            if discrete:
                following = np.clip(np.ceil(following), low + 1, high - 1)
            is_inside = (low < following) & (following < high)
            is_slow = np.abs(error) > np.abs(last_error) / 2
            middle = np.ceil((low + high) / 2) if discrete else (low + high) / 2
            halves = np.isfinite(middle) & (is_slow | ~is_inside)
            following = np.where(halves, middle, following)
            narrowest = (1.0 if discrete else ROOT_TOLERANCE * scale) + np.spacing(np.abs(x))
        is_done, answers = (high - low <= narrowest) | np.isnan(error), high + 0 * error
        if not discrete:  # the error after a secant step is about the product of the last two
            is_root = np.abs(error) <= ROOT_TOLERANCE
            is_near = ~halves & (np.abs(error * last_error) <= ROOT_TOLERANCE / 10)
            answers = np.where(is_root, x, np.where(is_near, following, answers))
            is_done |= is_root | is_near
        result[which] = np.where(is_done, answers, following)
        which, goal, scale, start, low, high, last_x, last_error, x = (
            values[~is_done]
            for values in (which, goal, scale, start, low, high, x, error, following)
        )
    return result + 0.0  # which turns -0.0 into 0.0


def _count_at_score(mean: Array, sd: Array, score: Array) -> Array:
    """Guess a count's quantile as a gamma's with its moments, by Wilson and Hilferty's cube."""
    relative_sd = sd / (3 * np.maximum(mean, sd / 2))
    return np.round(mean * np.maximum(1 - relative_sd**2 + score * relative_sd, 0) ** 3)
