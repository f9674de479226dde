"""What the peaks of a regression's surface give: starts, transforms and point estimates."""

from collections.abc import Sequence

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import compress, not_unique
from bayesmodels.catalogue.regression.priors import Shrinkage, within_support
from bayesmodels.catalogue.regression.solvers.surface import Goal, PosteriorSurface
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import listing
from bayesmodels.numerics.factors import r_factor
from bayesmodels.problem import Optimum


def starts(surface: PosteriorSurface) -> list[dict[str, Array]]:
    """A value of every variable near each mode, where the prior allows it."""
    points = [_named(surface, peak.point) for peak in surface.peaks]
    for point in points:
        for frame in surface.coordinates.frames:
            name, prior = frame.predictor.variable, frame.predictor.prior
            if isinstance(prior, priors.ScalarPrior):
                point[name] = within_support(prior, point[name])[0]
            elif isinstance(prior, Shrinkage) and prior.spread.shown:
                point[prior.spread.name] = prior.conditional_normal(point[name])[1][-1] ** -2
    return points


def transforms(surface: PosteriorSurface) -> dict[str, tuple[Array, Array, float]]:
    """For each set of coefficients: a root of its covariance, the inverse, and the log determinant."""
    found = {}
    for frame, place in surface.coordinates.places:
        root = r_factor([surface.peaks[0].root[place].T]).T
        inverse = np.linalg.inv(root) @ np.linalg.inv(frame.to_coef)
        log_det = frame.log_det + float(np.log(np.abs(np.diag(root))).sum())
        found[frame.predictor.variable] = frame.to_coef @ root, inverse, log_det
    return found


def posterior_mode(surface: PosteriorSurface) -> Optimum | None:
    """With any learned spread integrated out. Other priors are left to the general optimiser."""
    stated = (frame.predictor.prior for frame in surface.coordinates.frames)
    if not all(isinstance(prior, Shrinkage | priors.Normal) for prior in stated):
        return None
    return _best(surface, "map")


def maximum_likelihood(
    surface: PosteriorSurface, designs: Sequence[RegressionData], separation: str
) -> Optimum:
    if separation:
        doubt = f"The likelihood has no maximum, as {separation}. Use method='auto'."
        return Optimum(_best(surface, "mle").point, (doubt,))
    doubts = tuple(doubt for each in designs for doubt in not_unique(compress(each), each.terms))
    found = _best(surface, "mle")
    return Optimum(found.point, doubts[:1] or found.problems)


def _best(surface: PosteriorSurface, goal: Goal) -> Optimum:
    best = max((surface.climb(peak.point, goal) for peak in surface.peaks), key=lambda p: p.value)
    point = _named(surface, best.point)
    lacking = [name for name, _ in surface.unbounded(best, goal)] or list(point) * (
        not best.converged
    )
    # A shape that runs away stops the search from settling in the other directions too.
    runaway = [n for n in lacking if n in surface.coordinates.family.shapes and point[n] > 1e5]
    doubt = (
        f"The optimum of {listing(list(dict.fromkeys(runaway or lacking)))} lies on a boundary or is "
        "unbounded, so one point is a poor summary. Use method='auto' for the whole posterior."
    )
    return Optimum(point, (doubt,) if lacking else ())


def _named(surface: PosteriorSurface, point: Array) -> dict[str, Array]:
    return {
        name: np.asarray(each[0]) for name, each in surface.coordinates.named(point[None]).items()
    }
