"""The posterior of a state-space model, as importance sampling takes it, and its modes for NUTS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import block_diag

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, Point, count_draws
from bayesmodels.engines.climbing import MINOR_NATS
from bayesmodels.engines.declared.coordinates import Coordinates
from bayesmodels.engines.declared.parameters import Parameter, Real
from bayesmodels.engines.declared.peaks import (
    NOISY,
    THOROUGH,
    Effort,
    Surface,
    find_peaks,
    with_shelves,
)
from bayesmodels.engines.modes import find_modes
from bayesmodels.families.series.averaging import StateSpace
from bayesmodels.families.series.layout import SystemLayout
from bayesmodels.numerics.compiled import add_multiple, cholesky, dot, kernel
from bayesmodels.problem import Batched, Unavailable

MOST_SEARCHED = 16
"""The most unknowns, coefficients aside. Beyond it NUTS is as quick, and surer of the modes."""
MOST_COEFFICIENTS = 60
"""The filter carries each as a further series, and their normal equations are solved at every point."""
GRADIENT_STARTS = 6
"""The guess and five random points. Each climb by the gradient takes some hundred passes."""
START_SD = 1.5
"""The sd of those points' coordinates, in which the plausible values lie within about one of zero."""
DIFFERENCE_STEP = 1e-5
"""About the cube root of the rounding error, which is best for a central difference."""


class LinearSystem(Protocol):
    """A model with a normal likelihood whose mean is linear in some coefficients."""

    @property
    def unknowns(self) -> Sequence[Parameter]: ...

    def coefficients(self, draws: Draws, /) -> Array:
        """Evaluate the coefficients at each draw: (draws, regressors)."""

    def cross_products(self, draws: Draws, /) -> tuple[Array, Array]:
        """Filter y, less the regression at the draws' coefficients, and then each regressor.

        It returns the log likelihood if every innovation were zero, (draws,), and the cross products
        of the standardised innovations, (draws, 1 + regressors, 1 + regressors).
        """

    def with_derived(self, draws: Draws, /) -> dict[str, Array]: ...


def batched(state_space: StateSpace, effort: Effort = THOROUGH) -> Batched | Unavailable:
    """Return the posterior of a state-space model for importance sampling, or why it does not suit."""
    layout = state_space.layout
    # With breaks the likelihood is an estimate, and the coefficients are not normal.
    linear, effort = ([], NOISY) if layout.breaks else (layout.linear, effort)
    terms, size = sum(parameter.size for parameter in linear), Coordinates(layout.unknowns).size
    if not 0 < size - terms <= MOST_SEARCHED or len(layout.centre) > MOST_COEFFICIENTS:
        return Unavailable(f"the model has {size:,} unknowns")
    if any(isinstance(parameter.prior, priors.PowerLaw) for parameter in layout.unknowns):
        return Unavailable(
            "a PowerLaw prior may leave the posterior improper, which weights would not show"
        )
    cost = state_space.batch.step_cost * len(state_space.data) * (1 + terms / 4)
    cost = state_space.break_filter.cost if layout.breaks else cost
    return collapsed(
        state_space, linear, effort, cost, ridges=bool(layout.lags) and effort is THOROUGH
    )


def collapsed(
    system: LinearSystem,
    linear: Sequence[Real],
    effort: Effort,
    cost: float,
    ridges: bool = False,
    may_anneal: bool = False,
) -> Batched | Unavailable:
    """Return a posterior in which the `linear` unknowns are integrated out, or else standardised.

    The proposal starts from the modes, and from the shelves on which a noise is all but zero. `cost` is
    in nanoseconds a point, and `ridges` is as for `with_shelves`.
    """
    coordinates = Coordinates([unknown for unknown in system.unknowns if unknown not in linear])
    posterior = _SeriesPosterior(system, coordinates, linear)
    peaks = find_peaks(Surface(coordinates, posterior.profile_likelihood), effort)
    if not len(peaks.points):
        return Unavailable("no mode was found")
    peaks = with_shelves(peaks, ridges)
    posterior, terms = replace(posterior, coordinates=peaks.surface.coordinates), posterior.terms
    modes = list(zip(peaks.points, peaks.roots, strict=True))
    if linear and all(isinstance(parameter.prior, priors.Normal) for parameter in linear):
        return Batched(
            posterior.log_marginal,
            modes,
            posterior.draws,
            cost,
            latent=posterior.with_drawn,
            may_anneal=may_anneal,
        )
    frames = [(np.pad(point, (0, terms)), block_diag(root, np.eye(terms))) for point, root in modes]
    return Batched(posterior.log_density, frames, posterior.draws, cost)


def modes_by_gradient(layout: SystemLayout, data: Array) -> list[Point]:
    """Return the modes that matter, the highest first. It suits any number of unknowns."""
    from bayesmodels.families.series.likelihood import log_likelihood

    coordinates = Coordinates(layout.unknowns)
    size = coordinates.size
    shifts = DIFFERENCE_STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def log_density(x: Array) -> tuple[float, Array]:
        # The kernel has its own gradient; differences serve for the cheap steps around it.
        values, log_prior = coordinates.constrain(x + shifts)
        learned = layout.learned(values)
        value, slope = log_likelihood(layout.parameters(learned[0]), data, layout.sizes)
        nearby = (learned - learned[0]) @ slope[: learned.shape[1]] + log_prior
        if not np.isfinite(value + nearby.sum()):
            return -np.inf, np.zeros(size)
        gradient = (nearby[1 : size + 1] - nearby[size + 1 :]) / (2 * DIFFERENCE_STEP)
        return value + log_prior[0], gradient

    starts = np.random.default_rng(0).normal(0, START_SD, (GRADIENT_STARTS, size))
    starts[0] = 0.0
    with np.errstate(all="ignore"):
        modes = sorted(find_modes(log_density, list(starts)), key=lambda mode: -mode.value)
        points = [m.gaussian.mean for m in modes if m.value > modes[0].value - MINOR_NATS]
        values = coordinates.constrain(np.array(points or starts[:1]))[0]
    return [{name: value[i] for name, value in values.items()} for i in range(len(points) or 1)]


@dataclass(frozen=True, eq=False)
class _SeriesPosterior:
    """The posterior at points that have the `coordinates` first, and then one for each coefficient.

    Given the rest, the regression coefficients are normal, with a mean and covariance that the
    filter gives. Their coordinates are standardised by those, so that they depend on nothing else.
    """

    system: LinearSystem
    coordinates: Coordinates
    linear: Sequence[Real]
    """The unknowns that give the coefficients, in their order."""

    @property
    def terms(self) -> int:
        """The number of coefficients that are standardised so."""
        return sum(parameter.size for parameter in self.linear)

    def log_density(self, points: Array) -> Array:
        """Evaluate the unnormalised log posterior at (draws, size) points."""
        values, log_prior = self.coordinates.constrain(points)
        total = log_prior + self._with_coefficients(values, points[:, self.coordinates.size :])[1]
        return np.where(np.isfinite(total), total, -np.inf)

    def log_marginal(self, points: Array) -> Array:
        """Evaluate it at points that lack the coefficients, whose normal prior is integrated out."""
        return (
            self.log_density(np.pad(points, ((0, 0), (0, self.terms)))) + self.terms * LOG_2PI / 2
        )

    def with_drawn(self, points: Array, rng: np.random.Generator) -> Draws:
        """Turn points that lack the coefficients into all the variables, by drawing those."""
        return self.draws(np.hstack([points, rng.standard_normal((len(points), self.terms))]))

    def profile_likelihood(self, values: Draws) -> Array:
        """Evaluate the log likelihood with the coefficients at their conditional mean.

        Under a normal prior, it differs from their marginal likelihood only by a constant.
        """
        return self._with_coefficients(values, np.zeros((1, self.terms)))[1]

    def draws(self, points: Array) -> Draws:
        """Turn (draws, size) points into the variables. Coefficients that they lack are at their mean."""
        points = np.pad(points, ((0, 0), (0, self.coordinates.size + self.terms - points.shape[1])))
        values: Draws = self.coordinates.constrain(points)[0]
        if self.linear:
            values = self._with_coefficients(values, points[:, self.coordinates.size :])[0]
        return self.system.with_derived(values)

    def _with_coefficients(self, others: Draws, standardised: Array) -> tuple[Draws, Array]:
        """Return all the variables, and the log likelihood plus the log prior of the `standardised`.

        The filter gives the cross products of the innovations of y and of the regressors X. Then

            precision = X'X + prior precision        coef = guess + precision^-1 information + root z

        where information is X'y plus the prior's pull, root root' is precision^-1, and
        z is `standardised`.
        """
        count, system = count_draws(others), self.system
        if not self.linear:
            assert isinstance(system, StateSpace)
            return others, system.log_likelihood(others)
        values = {**others} | {
            p.name: np.broadcast_to(p.guess, (count, p.size)) for p in self.linear
        }
        log_scale, products = system.cross_products(values)
        # A score's column is its regressor times its prior sd, which may be among the other unknowns.
        moved = values | {p.name: values[p.name] + p.scale for p in self.linear}
        slopes = (system.coefficients(moved) - system.coefficients(values)) / np.hstack(
            [p.scale for p in self.linear]
        )
        slopes = np.column_stack([np.ones(count), slopes])
        products = products * slopes[..., None] * slopes[:, None]
        squares = np.where(np.isfinite(products).all(axis=(1, 2), keepdims=True), products, 0.0)
        mean, sd = self._normal_prior
        precision = squares[:, 1:, 1:] + np.diag(sd**-2.0)
        information = squares[:, 1:, 0] + mean / sd**2
        shift, log_prior = _normal_draws(precision, information, standardised)
        ends = np.cumsum([parameter.size for parameter in self.linear])
        for parameter, part in zip(self.linear, np.split(shift, ends[:-1], axis=1), strict=True):
            values[parameter.name] = parameter.guess + part
            log_prior += parameter.prior.log_density(values[parameter.name]).sum(axis=1)
        weights = np.column_stack([np.ones(len(shift)), -shift])
        residual = np.einsum("ci,cij,cj->c", weights, products, weights)
        return values, log_prior + log_scale - residual / 2

    @cached_property
    def _normal_prior(self) -> tuple[Array, Array]:
        """The prior mean of the coefficients, less their guess, and their prior sd.

        A prior that is not normal counts as vague here. That changes only the coordinates.
        """
        moments = [
            (p.prior.array("mu", p.shape) - p.guess, p.prior.array("sigma", p.shape))
            if isinstance(p.prior, priors.Normal)
            else (0 * p.guess, 100 * p.scale)
            for p in self.linear
        ]
        mean, sd = np.hstack(moments)
        return mean, sd


def _normal_draws(precision: Array, information: Array, standardised: Array) -> tuple[Array, Array]:
    """Return precision^-1 information + root z for each of a stack, and the log determinant of the root.

    With precision = L L', the root is the inverse of L'. The shapes are (draws, terms, terms),
    (draws, terms) and, for z, that or (1, terms).
    """
    shift, log_determinant = information.copy(), np.empty(len(precision))
    _solve_each(
        precision, shift, np.broadcast_to(standardised, shift.shape).copy(), log_determinant
    )
    return shift, log_determinant


@kernel
def _solve_each(
    precision: Array, vectors: Array, standardised: Array, log_determinant: Array
) -> None:
    """Factorise each precision and solve for its vector, in place."""
    size = vectors.shape[1]
    for draw in range(len(vectors)):
        lower, vector = precision[draw], vectors[draw]
        cholesky(lower, size)
        log_determinant[draw] = 0.0
        for i in range(size):
            vector[i] = (vector[i] - dot(lower[i, :i], vector[:i])) / lower[i, i]
            log_determinant[draw] -= np.log(lower[i, i])
        add_multiple(vector, 1.0, standardised[draw])
        for i in range(size - 1, -1, -1):
            vector[i] /= lower[i, i]
            add_multiple(vector[:i], -vector[i], lower[i, :i])
