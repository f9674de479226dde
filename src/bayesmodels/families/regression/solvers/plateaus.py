"""Give the proposal a component where the likelihood levels off, far from the posterior's mode.

A count model with a separate process for zeros has limits in which some parameters stop mattering:

- As extra zeros become rare, a zero-inflated likelihood tends to that of the plain count. The
  coefficients of the zeros then follow their prior, which is far wider than the mode suggests.
- As `alpha` falls, a negative binomial beyond a hurdle tends to a logarithmic distribution. Only the
  ratio of the mean to `alpha` then matters, so both run off along a ridge. As `alpha` rises, the
  ridge bends, and ends in a Poisson.

Such a plateau is low but wide, and may hold a tenth of the mass. It has no peak for a search to
find, and draws around the mode so seldom reach it that their weights look sound. So the posterior is
profiled along the quantity that leads there, and each point of the profile gets a component.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.regression.responses.zeros import CountHurdle, Inflated
from bayesmodels.families.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.numerics.newton import Peak
from bayesmodels.problem import Batched

SPACING = 2.0
"""The step by which the posterior is profiled: in the log odds of an extra zero, or in the log of the
negative binomial's shape `alpha`."""
STEPS = 3
"""The number of such steps away from the mode. Together they span about two sds of the default prior
of the log odds, or of the log of `alpha`."""
NEGLIGIBLE_NATS = float(np.log(1000))
"""A point whose rough mass is below the mode's by this much gets no component."""
HOPELESS_NATS = 20.0
"""A profile ends once it has fallen this far, since a plateau's width cannot make up for that."""
MOST_ZEROS_TERMS = 6
"""Extra zeros may also vanish from one level at a time. With more coefficients than this, too much
mass lies in such corners, which the profiles do not reach, and NUTS is needed."""

type Climb = Callable[[Array, Array], Peak]
"""Finds the maximum from a (size,) start, moving only along some orthonormal (free, size) axes."""


def with_plateaus(
    batched: Batched,
    coordinates: RegressionCoordinates,
    variables: Callable[[Array], Draws],
    climb: Climb,
) -> Batched:
    """Add components on the way to each plateau that may hold mass. Most families have none.

    `variables` turns the (points, size) coordinates of `batched` into the model's variables.
    """
    if not isinstance(coordinates.family, Inflated | CountHurdle):
        return batched
    mode, root = batched.peaks[0]
    nearby = variables(mode + np.vstack([0 * mode, root.T]))
    slopes = [np.linalg.solve(root.T, way[1:] - way[0]) for way in _ways_out(coordinates, nearby)]
    added = [component for slope in slopes for component in _profile(batched, slope, climb)]
    is_inflated = isinstance(coordinates.family, Inflated)
    if added and is_inflated and nearby["zeros_coef"].shape[1] > MOST_ZEROS_TERMS:
        reason = "the extra zeros may vanish from many levels, each in its own direction"
        return replace(batched, unsuited=reason)
    return replace(batched, peaks=[*batched.peaks, *added], plateaus=len(added))


def _ways_out(coordinates: RegressionCoordinates, draws: Draws) -> list[Array]:
    """Return the (draws,) values of each quantity that rises towards a plateau. The mode is first.

    Extra zeros may vanish from typical rows, and stay in those that have most; or from those too.
    """
    if isinstance(coordinates.family, Inflated):
        frame = next(frame for frame in coordinates.frames if frame.predictor.part == "zeros")
        # The first whitened column is constant, so this is the log odds at the centre of the data.
        whitened = np.linalg.solve(frame.to_coef, draws["zeros_coef"].T)
        typical, slopes = whitened[0] * np.sign(frame.to_coef[0, 0]), whitened[1:]
        if not slopes[:, 0].any():
            return [-typical]
        one_sd_higher = typical + slopes[:, 0] @ slopes / np.linalg.norm(slopes[:, 0])
        return [-typical, -one_sd_higher]
    if "alpha" in coordinates.layout.free:
        return [np.log(draws["alpha"]), -np.log(draws["alpha"])]
    return []


def _profile(batched: Batched, slope: Array, climb: Climb) -> Iterator[tuple[Array, Array]]:
    """Yield the best point at ever higher values of `slope @ point`, with a root of its covariance."""
    from scipy.linalg import null_space

    point, root = batched.peaks[0]
    top = batched.values(point[None])[0]
    least_log_mass = top + np.linalg.slogdet(root)[1] - NEGLIGIBLE_NATS
    axes = null_space(slope[None]).T
    for _ in range(STEPS):
        peak = climb(point + SPACING * slope / (slope @ slope), axes)
        if not peak.value > top - HOPELESS_NATS:
            return
        # Along the profile its sd is half a step, so that neighbours overlap.
        point, root = peak.point, np.column_stack([peak.root, (peak.point - point) / 2])
        if peak.value + np.linalg.slogdet(root)[1] > least_log_mass:
            yield point, root
