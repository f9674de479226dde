"""Jeffreys and reference priors for your own likelihood.

A likelihood is a function from the parameters to a frozen SciPy distribution, such as
`lambda p: stats.binom(10, p)`. With `outcomes`, it is instead `f(y, *parameters)`, which gives the
log probability or log density at an array of outcomes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, MethodError

MOST_POINTS = 2_000
"""Each step towards a reference prior solves a system with a row for each point of the grid."""
MOST_OUTCOMES = 4_000
"""The bins into which outcomes are cut. With `MOST_POINTS`, their table takes 64 MB."""
MOST_TERMS = 200_000
"""A discrete distribution with more likely outcomes than this is integrated as if continuous."""
TAIL = 1e-15
"""The probability left out at each end of an expectation, which is about the rounding error of one."""
CAPACITY_STEPS = 200
"""An interior-point method usually needs a few tens."""
CAPACITY_TOLERANCE = 1e-8
"""The nats of information that may be left to gain: far less than moves a weight visibly."""

type FrozenDistribution = Any
"""A frozen `scipy.stats` distribution, for which SciPy has no public type."""


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A prior on a grid of values of one parameter."""

    grid: Array
    weights: Array
    """The probability of each point."""
    information: float | None = None
    """For a reference prior: what the data are expected to tell, in nats."""

    @property
    def density(self) -> Array:
        """Each weight, spread over its point's cell."""
        return self.weights / _widths(self.grid)

    def cdf(self, x: Array | float) -> Array:
        """Return the probability of a value at or below x."""
        return np.append(0.0, self.weights.cumsum())[np.searchsorted(self.grid, x, side="right")]


@dataclass(frozen=True, eq=False)
class Jeffreys:
    """Jeffreys' prior, sqrt(det(Fisher information)), as a function. It is not normalised."""

    likelihood: Callable[..., Any]
    outcomes: Array | None = None

    def __call__(self, *parameters: ArrayLike) -> Array:
        """Return the density at these values, given as one number or array for each parameter."""
        return np.sqrt(np.maximum(np.linalg.det(self.information(*parameters)), 0))

    def information(self, *parameters: ArrayLike) -> Array:
        """Return the Fisher information, E[score score']: (..., parameters, parameters)."""
        if not parameters:
            raise DataError("Give a value, or an array of them, for each parameter.")
        points = np.stack(np.broadcast_arrays(*parameters), axis=-1).astype(float)
        with np.errstate(all="ignore"):
            matrices = [self._information(point) for point in points.reshape(-1, len(parameters))]
        return np.reshape(matrices, (*points.shape, len(parameters)))

    def on(self, grid: ArrayLike) -> Tabulated:
        """Tabulate the prior of a single parameter, normalised over a grid."""
        grid = _checked_grid(grid)
        weights = self(grid) * _widths(grid)
        if not weights.any():
            raise DataError("The likelihood does not depend on the parameter anywhere on the grid.")
        return Tabulated(grid, weights / weights.sum())

    def _information(self, point: Array) -> Array:
        """Return the Fisher information at one point, as a weighted sum over the outcomes."""
        if self.outcomes is None:
            y, weights = _quadrature_nodes(_frozen(self.likelihood, point))
        else:
            y, weights = (
                self.outcomes,
                _outcome_probabilities(self.likelihood, self.outcomes, point),
            )

        def log_density(at: Array) -> Array:
            if self.outcomes is not None:
                return self.likelihood(y, *at)
            distribution = self.likelihood(*at)
            return (
                distribution.logpmf(y) if hasattr(distribution, "pmf") else distribution.logpdf(y)
            )

        used = (weights > 0) & np.isfinite(log_density(point))
        scores = np.array(
            [
                _score(lambda at: log_density(at)[used], point, axis, weights[used])
                for axis in range(len(point))
            ]
        )
        if self.outcomes is None:
            _refuse_moving_support(self.likelihood, point)
        return scores * weights[used] @ scores.T


def jeffreys(likelihood: Callable[..., Any], *, outcomes: Any = None) -> Jeffreys:
    """Jeffreys' prior for a likelihood of any number of parameters.

    Parameters
    ----------
    likelihood
        From the parameters to a frozen SciPy distribution. One with array arguments stands for
        independent observations.
    outcomes
        Every value that the data can take or, for a density, a fine grid that covers them.
        `likelihood` is then `f(y, *parameters)`, a log probability or log density.

    Returns
    -------
    Jeffreys
        Call it for the density, which is not normalised; `.on(grid)` normalises it.

    Examples
    --------
    >>> from scipy import stats
    >>> bm.priors.jeffreys(stats.norm)(0.0, 2.0).round(3)  # sqrt(2) / sigma^2
    0.354
    """
    return Jeffreys(_checked_function(likelihood), None if outcomes is None else np.array(outcomes))


def reference(
    likelihood: Callable[..., Any], grid: ArrayLike, *, outcomes: Any = None
) -> Tabulated:
    """The prior on `grid` under which the data are expected to tell most about one parameter.

    It maximises the mutual information between the two. For a finite sample the optimum is
    discrete; as the sample grows, its distribution function approaches that of Jeffreys' prior.

    Parameters
    ----------
    likelihood, outcomes
        As for `jeffreys`, but of the whole experiment: the distribution of a sufficient statistic.
    grid
        The values that the parameter may take, in rising order.

    Returns
    -------
    Tabulated
        With `.weights`, `.density`, `.cdf(x)` and the expected `.information`, in nats.

    Examples
    --------
    >>> from scipy import stats
    >>> bm.priors.reference(stats.bernoulli, [0, 0.5, 1]).weights.round(2).tolist()
    [0.5, 0.0, 0.5]
    """
    grid, likelihood = _checked_grid(grid), _checked_function(likelihood)
    limits.require_at_most("The number of grid points", len(grid), MOST_POINTS)
    with np.errstate(all="ignore"):
        if outcomes is None:
            channel = _bin_probabilities([_frozen(likelihood, point) for point in grid[:, None]])
        else:
            limits.require_at_most("The number of outcomes", len(outcomes), 10 * MOST_OUTCOMES)
            channel = np.array(
                [_outcome_probabilities(likelihood, np.array(outcomes), p) for p in grid[:, None]]
            )
    return Tabulated(grid, *_capacity(channel[:, channel.max(axis=0) > 1e-200]))


def _capacity(channel: Array) -> tuple[Array, float]:
    """Return the weights that maximise the mutual information of a (points, outcomes) table P, and
    that maximum.

    With q = w P, they are proportional to the w >= 0 that maximises the concave function
    sum w (1 + sum P log P) - sum q log q. A primal-dual interior-point method finds it.
    """
    from scipy.special import xlogy

    negentropy = xlogy(channel, channel).sum(axis=1)
    weights, slack = np.full(len(channel), 1 / len(channel)), np.ones(len(channel))
    for _ in range(CAPACITY_STEPS):
        marginal, total = weights @ channel, weights.sum()
        gains = negentropy - channel @ np.log(marginal)
        if gains.max() - weights @ gains / total < CAPACITY_TOLERANCE:  # it bounds the gain left
            return weights / total, float(weights @ gains / total + np.log(total))
        barrier = 0.2 * (weights @ slack) / len(weights) / weights
        curvature = channel / marginal @ channel.T + np.diag(slack / weights)
        step = np.linalg.solve(curvature, gains + barrier)
        change = barrier - slack - slack / weights * step
        length = 1 / max(1.0, np.max(-step / weights) / 0.95, np.max(-change / slack) / 0.95)
        weights, slack = weights + length * step, slack + length * change
    raise MethodError("The expected information did not converge. Try a coarser grid.")


def _score(log_density: Callable[[Array], Array], point: Array, axis: int, weights: Array) -> Array:
    """Return the derivative of each outcome's log density in one parameter, by a central difference.

    The step shrinks or grows tenfold until the change is small and nearly linear, but well above
    rounding error. So the likelihood itself sets it, whatever the units.
    """
    middle, step, shrunk = log_density(point), 1e-4 * (abs(point[axis]) or 1.0), False
    for _ in range(40):
        above, below = (point + sign * step * np.eye(len(point))[axis] for sign in (1, -1))
        high, low = log_density(above), log_density(below)
        change, curvature = (
            np.sqrt(weights @ difference**2) for difference in (high - low, high + low - 2 * middle)
        )
        if not change < 1e-2 or (curvature > 1e-3 * change and change > 1e-11):
            step, shrunk = step / 10, True
        elif change < 1e-6 and not shrunk:
            step *= 10
        else:
            break
    if not (np.isfinite(change) and above[axis] > point[axis] > below[axis]):
        raise DataError(
            f"The likelihood has no derivative at {point.tolist()}, so there is no Fisher "
            "information. Keep the parameters strictly inside their range."
        )
    return (high - low) / (above[axis] - below[axis])


def _quadrature_nodes(distribution: FrozenDistribution) -> tuple[Array, Array]:
    """Return outcomes and weights for an expectation, each (nodes, observations).

    A discrete distribution is summed. A continuous one takes the trapezoid rule in its normal scores.
    """
    from scipy.special import ndtr

    low, high = (np.ravel(end) for end in (distribution.ppf(TAIL), distribution.isf(TAIL)))
    shape = np.shape(distribution.support()[0])
    if hasattr(distribution, "pmf") and (width := np.max(high - low)) < MOST_TERMS:
        # A rare outcome can carry most of the information.
        y = (low + np.arange(-3, width + 4)[:, None]).reshape(-1, *shape)
        return y, distribution.pmf(y)
    z = np.linspace(-7.5, 7.5, 601).reshape(-1, *[1] * len(shape))
    y = np.where(z < 0, distribution.ppf(ndtr(z)), distribution.isf(ndtr(-z)))
    return y, np.broadcast_to(np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum(), y.shape)


def _bin_probabilities(distributions: list[FrozenDistribution]) -> Array:
    """Return the probability of each of a common set of bins: (distributions, bins)."""
    from scipy.special import ndtr

    if np.ndim(distributions[0].support()[0]):
        raise DataError(
            "The likelihood must describe one number. For several observations, give the "
            "distribution of a sufficient statistic, such as their sum."
        )
    levels = ndtr(np.linspace(-5, 5, 201))
    edges = np.unique([distribution.ppf(levels) for distribution in distributions])
    edges = edges[:: -(-len(edges) // MOST_OUTCOMES)]
    if hasattr(distributions[0], "pmf") and np.ptp(edges) < MOST_OUTCOMES:
        edges = np.arange(edges[0], edges[-1] + 1)
    return np.maximum(
        np.diff([distribution.cdf(edges) for distribution in distributions], prepend=0, append=1), 0
    )


def _outcome_probabilities(likelihood: Callable[..., Any], outcomes: Array, point: Array) -> Array:
    """Return the probability of each outcome or, if the likelihood is a density, of its cell."""
    densities = np.exp(np.asarray(likelihood(outcomes, *point), dtype=float))
    if densities.shape != outcomes.shape[:1]:
        raise DataError("With outcomes=, the likelihood must give one log density for each.")
    candidates = [densities]
    if outcomes.ndim == 1 and outcomes.dtype.kind in "fiu" and len(outcomes) > 1:
        candidates.append(densities * _widths(outcomes))
    for probabilities in candidates:
        if abs(probabilities.sum() - 1) < 1e-4:
            return probabilities / probabilities.sum()
    raise DataError(
        f"At {point.tolist()} the likelihood neither sums nor integrates to 1 over the outcomes. "
        "Give its log, with every constant, and outcomes that cover all that can happen."
    )


def _frozen(likelihood: Callable[..., Any], point: Array) -> FrozenDistribution:
    """Return the likelihood's SciPy distribution at a point, or say what is wrong with it."""
    distribution = likelihood(*point)
    if not hasattr(distribution, "ppf"):
        raise DataError(
            "The likelihood must give a frozen, univariate SciPy distribution, such as "
            "stats.poisson(rate). For a log density of your own, pass outcomes=."
        )
    if np.isnan(distribution.support()).any():
        raise DataError(f"The likelihood is not defined at {point.tolist()}.")
    return distribution


def _refuse_moving_support(likelihood: Callable[..., Any], point: Array) -> None:
    """Refuse a likelihood, such as a uniform's, whose support moves with its parameters."""
    here = np.array(likelihood(*point).support())
    for step in np.diag(1e-6 * np.where(point == 0, 1, point)):
        there = np.array(likelihood(*(point - step)).support())
        if np.any((there != here) & ~np.isnan(there)):
            raise DataError(
                "The range of the data depends on the parameters, so there is no Fisher "
                "information. For one parameter, priors.reference still applies."
            )


def _checked_function(likelihood: object) -> Callable[..., Any]:
    if not callable(likelihood):
        raise DataError(
            "The likelihood must be a function of the parameters, such as "
            f"lambda rate: stats.poisson(rate), not {likelihood!r:.60}."
        )
    return likelihood


def _checked_grid(grid: ArrayLike) -> Array:
    try:
        values = np.array(grid, dtype=float)
    except (TypeError, ValueError):
        values = np.empty((0, 0))
    if values.ndim != 1:
        raise DataError(
            "The grid must be the values of one parameter. With several, the reference prior "
            "depends on which is of interest: the catalogue's prior='reference' has the known ones."
        )
    if len(values) < 2 or not (np.isfinite(values).all() and np.all(np.diff(values) > 0)):
        raise DataError("The grid must have at least two finite values, in rising order.")
    return values


def _widths(grid: Array) -> Array:
    """Return the trapezoid rule's weights, which are the widths of the points' cells."""
    return np.convolve(np.diff(grid), [0.5, 0.5])
