"""The posterior of a state-space model, as importance sampling takes it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bayesmodels import priors
from bayesmodels.catalogue.kalman import pilot
from bayesmodels.catalogue.kalman.averaging import Passes
from bayesmodels.catalogue.kalman.chart import Chart
from bayesmodels.catalogue.kalman.layout import Unknown
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.problem import Batched

MOST_SEARCHED = 16
"""The most unknowns, coefficients aside. Beyond it NUTS is as quick, and surer of the modes."""
MOST_COEFFICIENTS = 60
FEW_STARTS = 3
NOISY_WIDTH, NOISY_STEPS = 2.0, 5
"""The width of differences, and the most steps, where the likelihood is an estimate."""
SHELF, SHELF_SD = -1.3, 0.6
"""Where a chart has the sds between zero and half their mode."""


def batched(passes: Passes, hasty: bool = False) -> Batched | str:
    """Or the reason that importance sampling does not suit. A `hasty` search may miss a mode."""
    unknowns = passes.layout.unknowns
    coef = next((each for each in unknowns if (each.name, each.kind) == ("coef", "real")), None)
    if noisy := passes.layout.breaks:  # and the coefficients are not normal, given the rest
        coef = None
    chart, terms = Chart([each for each in unknowns if each is not coef]), len(passes.layout.centre)
    if not 0 < chart.size <= MOST_SEARCHED or terms > MOST_COEFFICIENTS:
        return f"the model has {sum(np.size(each.guess) for each in unknowns):,} unknowns"
    if any(isinstance(each.prior, priors.PowerLaw) for each in unknowns):
        return "a PowerLaw prior may leave the posterior improper, which weights would not show"
    found, size = _Posterior(passes, chart, coef), chart.size
    width, steps = (NOISY_WIDTH, NOISY_STEPS) if noisy else (0.3, pilot.MOST_STEPS)
    with np.errstate(all="ignore"):
        points = pilot.screened(chart, found.profile)[: FEW_STARTS if noisy or hasty else None]
        roots = np.broadcast_to(np.eye(size) / 4, (len(points), size, size))
        points, roots = pilot.climb(
            found.profile, points, roots, width, steps, 0.3 if hasty else 0.02
        )
        if not len(points):
            return "no mode was found"
        # Again, with each sd measured in units of its own mode.
        chart, points, roots = _recentred(chart, points, roots)
        found, steps = replace(found, chart=chart), 1 if hasty else steps
        points, roots = pilot.climb(found.profile, points, roots, max(width, 1.0), steps)
        ridges = bool(passes.layout.lags) and not (noisy or hasty)
        points, roots = _with_shelves(found, points, roots, ridges)
    extra = terms if coef else 0
    peaks = [
        (np.pad(point, (0, extra)), block_diag(root, np.eye(extra)))
        for point, root in zip(points, roots, strict=True)
    ]
    cost = passes.batch.step_cost * len(passes.data) * (1 + extra / 4)
    cost = passes.particles.cost if noisy else cost
    return Batched(found.log_density, peaks, found.draws, cost)


def _recentred(chart: Chart, points: Array, roots: Array) -> tuple[Chart, Array, Array]:
    """The chart whose origin is the first peak, and the peaks in it."""
    step, size = 1e-4, chart.size
    nearby = points[:, None] + step * np.eye(size + 1, size, -1)
    values = chart.place(nearby.reshape(-1, size))[0]
    chart = chart.centred({name: each[0] for name, each in values.items()})
    moved = chart.locate(values).reshape(nearby.shape)
    return chart, moved[:, 0], (moved[:, 1:] - moved[:, :1]).mT / step @ roots


def _with_shelves(
    posterior: "_Posterior", points: Array, roots: Array, ridges: bool
) -> tuple[Array, Array]:
    """The peaks, and one more for each sd whose density levels off towards zero beside its mode."""
    unknowns = posterior.chart.unknowns
    sds = np.concatenate([np.full(np.size(each.guess), each.is_noise) for each in unknowns])
    cov, found = roots[0] @ roots[0].T, list(zip(points, roots, strict=True))
    for k in np.flatnonzero(sds & (np.diag(cov) < SHELF_SD**2)):
        # The others make up for the variance that is lost, as its slope at the mode says.
        centre = points[0] - 0.45 * cov[k] / cov[k, k]
        rest = cov - np.outer(cov[k], cov[k]) / cov[k, k]
        centre[k], rest[k, k] = SHELF, SHELF_SD**2
        sizes, axes = np.linalg.eigh(rest)
        found.append((centre, axes * np.sqrt(np.abs(sizes))))
        for far in (SHELF / 2, SHELF) if ridges else ():
            found += zip(*_along_ridge(posterior, centre, int(k), far), strict=True)
    centres, roots = map(np.array, zip(*found, strict=True))
    masses = posterior.profile(centres) + np.linalg.slogdet(roots)[1]
    kept = masses > masses.max() - pilot.MINOR_NATS
    return centres[kept], roots[kept]


def _along_ridge(posterior: "_Posterior", near: Array, k: int, far: float) -> tuple[Array, Array]:
    """The peaks with coordinate `k` tethered to `far`.

    An autoregression can stand in for the level or the noise, along a curved ridge with no peak.
    """

    def tethered(points: Array) -> Array:
        return posterior.profile(points) - 8 * (points[:, k] / far - 1) ** 2

    starts = np.array([near, near + 1])
    starts[:, k] = far
    return pilot.climb(tethered, starts, np.array([np.eye(len(near)) / 4] * 2), 0.3, gain=0.3)


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The chart's coordinates come first, and then those of any coefficients.

    Given the rest, the coefficients are normal, with a mean and covariance that the filter gives.
    Their coordinates are measured by those, so that they depend on nothing else.
    """

    passes: Passes
    chart: Chart
    coef: Unknown | None

    def log_density(self, points: Array) -> Array:
        found = self._evaluate(points)[1]
        return np.where(np.isfinite(found), found, -np.inf)

    def profile(self, points: Array) -> Array:
        """At the chart's coordinates alone. Under a normal prior, it is their marginal's shape."""
        extra = np.size(self.coef.guess) if self.coef else 0
        return self.log_density(np.hstack([points, np.zeros((len(points), extra))]))

    def draws(self, points: Array) -> Draws:
        values = self._evaluate(points)[0] if self.coef else self.chart.place(points)[0]
        return self.passes.layout.with_derived(values)

    def _evaluate(self, points: Array) -> tuple[Draws, Array]:
        """The variables, and the log density."""
        (values, log_prior), coef = self.chart.place(points), self.coef
        if not coef:
            return values, log_prior + self.passes.log_likelihood(values)
        values["coef"] = np.broadcast_to(coef.guess, (len(points), len(coef.guess)))
        passed = self.passes.batch.run(values, self.passes.data, regress=True)
        squares, (mean, sd) = np.nan_to_num(passed.squares, posinf=0, neginf=0), self._normal_prior
        precision, pull = squares[:, 1:, 1:] + np.diag(sd**-2.0), squares[:, 1:, 0] + mean / sd**2
        scale = np.abs(np.einsum("cii->ci", precision)) ** -0.5
        sizes, axes = np.linalg.eigh(precision * scale[..., None] * scale[:, None])
        # The symmetric root, which changes smoothly from point to point.
        sizes = np.maximum(sizes, 1e-14) ** -0.5
        root = scale[..., None] * (axes * sizes[:, None]) @ axes.mT
        shift = np.einsum(
            "cij,cj->ci", root, np.einsum("cji,cj->ci", root, pull) + points[:, self.chart.size :]
        )
        values["coef"] = coef.guess + shift
        log_prior += (coef.prior.log_density(values["coef"]) + np.log(scale * sizes)).sum(axis=1)
        weights = np.column_stack([np.ones(len(shift)), -shift])
        left = np.einsum("ci,cij,cj->c", weights, passed.squares, weights)
        return values, log_prior + passed.log_scale - left / 2 + self.passes.log_jacobian.sum()

    @cached_property
    def _normal_prior(self) -> tuple[Array, Array]:
        """The coefficients' mean, from their guess, and sd. Another prior counts as vague here."""
        assert self.coef is not None
        prior, guess = self.coef.prior, self.coef.guess
        if isinstance(prior, priors.Normal):
            return prior.array("mu", guess.shape) - guess, prior.array("sigma", guess.shape)
        return 0 * guess, 100 * np.asarray(self.coef.scale)
