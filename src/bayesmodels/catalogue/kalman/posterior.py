"""The posterior of a state-space model, as importance sampling takes it, and its modes for NUTS."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bayesmodels import priors
from bayesmodels.catalogue.kalman.averaging import Passes
from bayesmodels.catalogue.kalman.layout import Layout
from bayesmodels.core.arrays import Array, Draws, Point, count_draws
from bayesmodels.engines.climbing import MINOR_NATS
from bayesmodels.engines.declared.coordinates import Coordinates
from bayesmodels.engines.declared.parameters import Real
from bayesmodels.engines.declared.peaks import (
    NOISY,
    THOROUGH,
    Effort,
    Surface,
    find_peaks,
    with_shelves,
)
from bayesmodels.engines.modes import find_modes
from bayesmodels.problem import Batched

MOST_SEARCHED = 16
"""The most unknowns, coefficients aside. Beyond it NUTS is as quick, and surer of the modes."""
MOST_COEFFICIENTS = 60
"""The filter carries each as a further series, and their normal equations are solved at every point."""
GRADIENT_STARTS = 6
"""The guess and five random points. Each climb by the gradient takes some hundred passes."""
DIFFERENCE_STEP = 1e-5
"""About the cube root of the rounding error, which is best for a central difference."""


def batched(passes: Passes, effort: Effort = THOROUGH) -> Batched | str:
    """Return the posterior for importance sampling, or the reason that it does not suit."""
    layout = passes.layout
    coef = next((p for p in layout.unknowns if p.name == "coef" and isinstance(p, Real)), None)
    if layout.breaks:  # the likelihood is an estimate, and the coefficients are not normal
        coef, effort = None, NOISY
    coordinates = Coordinates([parameter for parameter in layout.unknowns if parameter is not coef])
    if not 0 < coordinates.size <= MOST_SEARCHED or len(layout.centre) > MOST_COEFFICIENTS:
        return f"the model has {Coordinates(layout.unknowns).size:,} unknowns"
    if any(isinstance(parameter.prior, priors.PowerLaw) for parameter in layout.unknowns):
        return "a PowerLaw prior may leave the posterior improper, which weights would not show"

    posterior = _Posterior(passes, coordinates, coef)
    peaks = find_peaks(Surface(coordinates, posterior.profile_likelihood), effort)
    if not len(peaks.points):
        return "no mode was found"
    peaks = with_shelves(peaks, ridges=bool(layout.lags) and effort is THOROUGH)
    posterior, terms = replace(posterior, coordinates=peaks.surface.coordinates), posterior.terms
    frames = [
        (np.pad(point, (0, terms)), block_diag(root, np.eye(terms)))
        for point, root in zip(peaks.points, peaks.roots, strict=True)
    ]
    cost = passes.batch.step_cost * len(passes.data) * (1 + terms / 4)
    return Batched(
        posterior.log_density,
        frames,
        posterior.draws,
        passes.particles.cost if layout.breaks else cost,
    )


def modes_by_gradient(layout: Layout, data: Array) -> list[Point]:
    """Return the modes that matter, the highest first. It suits any number of unknowns."""
    from bayesmodels.catalogue.kalman.kernel import log_likelihood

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

    starts = np.random.default_rng(0).normal(0, 1.5, (GRADIENT_STARTS, size))
    starts[0] = 0.0
    with np.errstate(all="ignore"):
        modes = sorted(find_modes(log_density, list(starts)), key=lambda mode: -mode.value)
        points = [m.gaussian.mean for m in modes if m.value > modes[0].value - MINOR_NATS]
        values = coordinates.constrain(np.array(points or starts[:1]))[0]
    return [{name: value[i] for name, value in values.items()} for i in range(len(points) or 1)]


@dataclass(frozen=True, eq=False)
class _Posterior:
    """A point has the `coordinates` first, and then one for each regression coefficient.

    Given the rest, the coefficients are normal, with a mean and covariance that the filter gives.
    Their coordinates are standardised by those, so that they depend on nothing else.
    """

    passes: Passes
    coordinates: Coordinates
    coef: Real | None

    @property
    def terms(self) -> int:
        return self.coef.size if self.coef else 0

    def log_density(self, points: Array) -> Array:
        values, log_prior = self.coordinates.constrain(points)
        total = log_prior + self._with_coefficients(values, points[:, self.coordinates.size :])[1]
        return np.where(np.isfinite(total), total, -np.inf)

    def profile_likelihood(self, values: Draws) -> Array:
        """With the coefficients at their mean. Under a normal prior it has their marginal's shape."""
        return self._with_coefficients(values, np.zeros((1, self.terms)))[1]

    def draws(self, points: Array) -> Draws:
        values: Draws = self.coordinates.constrain(points)[0]
        if self.coef:
            values = self._with_coefficients(values, points[:, self.coordinates.size :])[0]
        return self.passes.layout.with_derived(values)

    def _with_coefficients(self, others: Draws, standardised: Array) -> tuple[Draws, Array]:
        """Return all the variables, and the log likelihood plus the coefficients' log prior."""
        if not (coef := self.coef):
            return others, self.passes.log_likelihood(others)
        values = {**others, "coef": np.broadcast_to(coef.guess, (count_draws(others), self.terms))}
        passed = self.passes.batch.run(values, self.passes.data, regress=True)
        squares, (mean, sd) = np.nan_to_num(passed.squares, posinf=0, neginf=0), self._normal_prior
        precision, pull = squares[:, 1:, 1:] + np.diag(sd**-2.0), squares[:, 1:, 0] + mean / sd**2
        scale = np.abs(np.einsum("cii->ci", precision)) ** -0.5
        eigenvalues, axes = np.linalg.eigh(precision * scale[..., None] * scale[:, None])
        # The symmetric root, which changes smoothly from point to point.
        widths = np.maximum(eigenvalues, 1e-14) ** -0.5
        root = scale[..., None] * (axes * widths[:, None]) @ axes.mT
        shift = np.einsum("cij,cj->ci", root, np.einsum("cji,cj->ci", root, pull) + standardised)
        values["coef"] = coef.guess + shift
        log_prior = (coef.prior.log_density(values["coef"]) + np.log(scale * widths)).sum(axis=1)
        weights = np.column_stack([np.ones(len(shift)), -shift])
        residual = np.einsum("ci,cij,cj->c", weights, passed.squares, weights)
        return values, log_prior + passed.log_scale - residual / 2 + self.passes.log_jacobian.sum()

    @cached_property
    def _normal_prior(self) -> tuple[Array, Array]:
        """The coefficients' mean, from their guess, and sd. Another prior counts as vague here."""
        assert self.coef is not None
        prior, guess = self.coef.prior, self.coef.guess
        if isinstance(prior, priors.Normal):
            return prior.array("mu", guess.shape) - guess, prior.array("sigma", guess.shape)
        return 0 * guess, 100 * np.asarray(self.coef.scale)
