"""Turn the modes of a regression's posterior into starts, transforms and point estimates."""

from collections.abc import Sequence

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import listing
from bayesmodels.families.regression.compressed import compress, not_unique
from bayesmodels.families.regression.priors import Shrinkage, within_support
from bayesmodels.families.regression.solvers.surface import Goal, PosteriorSurface
from bayesmodels.numerics.factors import r_factor
from bayesmodels.problem import Optimum

RUNAWAY_SHAPE = 1e5
"""A shape parameter this large has run off to its limit, as a t does towards a normal."""


def starts(surface: PosteriorSurface) -> list[dict[str, Array]]:
    """Return a value of every variable near each mode, within the support of the prior."""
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
    """Return what whitens each set of coefficients at the highest mode.

    That is a square root of their covariance, its inverse, and its log determinant.
    """
    by_variable = {}
    for frame, place in surface.coordinates.places:
        root = r_factor([surface.peaks[0].root[place].T]).T
        inverse = np.linalg.inv(root) @ np.linalg.inv(frame.to_coef)
        log_det = frame.log_det + float(np.log(np.abs(np.diag(root))).sum())
        by_variable[frame.predictor.variable] = frame.to_coef @ root, inverse, log_det
    return by_variable


def posterior_mode(surface: PosteriorSurface) -> Optimum | None:
    """Return the posterior mode, with any learned spread integrated out.

    It is None for a prior that is not normal or a scale mixture, which the general optimiser takes.
    """
    stated = (frame.predictor.prior for frame in surface.coordinates.frames)
    if not all(isinstance(prior, Shrinkage | priors.Normal) for prior in stated):
        return None
    return _best(surface, "map")


def maximum_likelihood(
    surface: PosteriorSurface, designs: Sequence[RegressionData], separation: str
) -> Optimum:
    """Return the maximum likelihood fit, flagged if it does not exist or is not unique.

    `designs` has the rows of each part, and `separation` any known reason why there is no maximum.
    """
    if separation:
        doubt = f"The likelihood has no maximum, as {separation}. Use method='auto'."
        return Optimum(_best(surface, "mle").point, (doubt,))
    doubts = tuple(
        doubt for design in designs for doubt in not_unique(compress(design), design.terms)
    )
    best = _best(surface, "mle")
    return Optimum(best.point, doubts[:1] or best.problems)


def _best(surface: PosteriorSurface, goal: Goal) -> Optimum:
    """Climb from every mode and return the highest end, flagged if it is not a true peak."""
    best = max((surface.climb(peak.point, goal) for peak in surface.peaks), key=lambda p: p.value)
    point = _named(surface, best.point)
    unsettled = [name for name, _ in surface.unbounded(best, goal)]
    if not (unsettled or best.converged):
        unsettled = list(point)
    # A shape that runs away stops the search from settling in the other directions too.
    runaway = [
        shape
        for shape in unsettled
        if shape in surface.coordinates.family.shape_priors and point[shape] > RUNAWAY_SHAPE
    ]
    doubt = (
        f"The optimum of {listing(list(dict.fromkeys(runaway or unsettled)))} lies on a boundary or is "
        "unbounded, so one point is a poor summary. Use method='auto' for the whole posterior."
    )
    return Optimum(point, (doubt,) if unsettled else ())


def _named(surface: PosteriorSurface, point: Array) -> dict[str, Array]:
    """Convert one point to values of the model's variables."""
    return {
        name: np.asarray(values[0])
        for name, values in surface.coordinates.named(point[None]).items()
    }
