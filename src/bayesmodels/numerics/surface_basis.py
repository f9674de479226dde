"""The basis of a surface in two inputs: a low-rank Gaussian process, less its plane.

The basis functions are thin-plate splines, recombined to be uncorrelated over the data and ordered
from the slowest to the fastest. One that turns with the frequency w gets the prior variance

    (8 / range^2 + w^2)^-2,

which is the spectrum of a Matern process of smoothness one (Lindgren, Rue and Lindstrom 2011). The
correlation has fallen to about 0.14 at a distance of one range, and an infinite range gives the
thin-plate spline itself. Each input is measured in its own sds, so that units change nothing.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmodels.core.arrays import Array

FEWEST_PLACES = 6
"""Three places determine the plane, and a few more are needed to show any bend."""
MOST_PLACES = 2000
"""The distinct places that the basis is made from. More would hardly change it."""
EMPTY_SHARE = 0.2
"""This share of the knots lies where there are no data, so that the surface is uncertain there."""
EMPTY_WEIGHT = 0.1
"""The weight of the whole box, beside the data, in the mean square of a basis function."""
MARGIN = 0.15
"""The box reaches so far beyond the data on each side, as a share of their range."""
GRID_SIDE = 24
"""The box is represented by a grid with so many points along each side."""
USUAL_RANGE = 2.0
"""The range, in sds, at which the basis is scaled. It is also the median of the default prior."""
DIGITS = 9
"""Places are rounded to so many digits of an sd, so that no change of units breaks a tie otherwise."""


def spans_a_surface(x: Array) -> bool:
    """Say whether (rows, 2) inputs have enough places, and those are not on one line."""
    places = np.unique(x, axis=0)
    if len(places) < FEWEST_PLACES or not np.ptp(places, axis=0).all():
        return False
    return bool(abs(np.corrcoef(places.T)[0, 1]) < 1 - 1e-9)


def spectrum(squared_frequencies: Any, length: Any) -> Any:
    """Return each basis function's sd at a range, from arrays or graphs. Their squares sum to one."""
    sds = 1 / (8 / length**2 + squared_frequencies)
    return sds / (sds**2).sum(axis=-1, keepdims=True) ** 0.5


@dataclass(frozen=True, eq=False)
class SurfaceBasis:
    """A function from (points, 2) inputs to the (points, functions) basis at `USUAL_RANGE`."""

    centre: Array
    scale: Array
    knots: Array
    """In standard units. Shape (knots, 2)."""
    weights: Array
    """Those of a constant, the two inputs and each knot's radial function. Shape (3 + knots, functions)."""
    squared_frequencies: Array

    @classmethod
    def of(cls, x: Array, count: int) -> Self:
        """Make the basis for the fitted (rows, 2) inputs, with at most so many knots."""
        from scipy.linalg import eigh, null_space

        centre, scale = x.mean(axis=0), x.std(axis=0)
        places = np.unique(np.round((x - centre) / scale, DIGITS), axis=0)
        places = places[np.unique(np.linspace(0, len(places) - 1, MOST_PLACES).round().astype(int))]
        low, high = places.min(axis=0), places.max(axis=0)
        sides = np.linspace(low - MARGIN * (high - low), high + MARGIN * (high - low), GRID_SIDE)
        box = np.reshape(np.meshgrid(*sides.T), (2, -1)).T
        middle = places[[np.argmin(np.round(np.sum(places**2, axis=1), DIGITS))]]
        knots = _spread_out(middle, places, max(round((1 - EMPTY_SHARE) * count), FEWEST_PLACES))
        knots = _spread_out(knots, box, round(len(knots) / (1 - EMPTY_SHARE)))

        # Weights that are orthogonal to the plane make the bending energy finite and positive.
        at_knots, at_places, in_box = (_columns(points, knots) for points in (knots, places, box))
        bends = null_space(at_knots[:, :3].T)
        plane = np.linalg.lstsq(at_places[:, :3], at_places[:, 3:] @ bends)[0]
        weights = np.vstack([-plane, bends])
        squares = sum(
            share * (columns @ weights).T @ (columns @ weights) / len(columns)
            for share, columns in ((1 - EMPTY_WEIGHT, at_places), (EMPTY_WEIGHT, in_box))
        )
        sizes, axes = eigh(squares, bends.T @ at_knots[:, 3:] @ bends)
        sizes, axes = np.maximum(sizes[::-1], 1e-14 * sizes[-1]), axes[:, ::-1]
        # A function's energy is area * w^4 times its mean square. By Weyl's law the jth has
        # w^2 = 4 pi j / area, which gives the area that the data cover.
        j = len(sizes) // 2
        root_area = 4 * np.pi * (j + 4) * np.sqrt(sizes[j])
        squared_frequencies = 1 / (np.sqrt(sizes) * root_area)
        gains = spectrum(squared_frequencies, USUAL_RANGE) / np.sqrt(sizes)
        # An eigenvector's sign is arbitrary, and saved effects must mean the same on any machine.
        weights = weights @ axes * gains
        signs = np.sign(np.cos(np.arange(len(box))) @ in_box @ weights)
        return cls(centre, scale, knots, weights * signs, squared_frequencies)

    def __call__(self, points: Array) -> Array:
        return _columns((points - self.centre) / self.scale, self.knots) @ self.weights


def _columns(points: Array, knots: Array) -> Array:
    """Return a constant, the inputs, and r^2 log(r) / (8 pi) at the distance r from each knot."""
    from scipy.spatial.distance import cdist
    from scipy.special import xlogy

    squares = cdist(points, knots, "sqeuclidean")
    return np.column_stack([np.ones(len(points)), points, xlogy(squares, squares) / (16 * np.pi)])


def _spread_out(knots: Array, candidates: Array, count: int) -> Array:
    """Add the candidate that is farthest from every knot, until there are `count` or none is left."""
    from scipy.spatial.distance import cdist

    distances = cdist(candidates, knots).min(axis=1)
    while len(knots) < count and distances.max() > 10.0 ** (4 - DIGITS):
        knots = np.vstack([knots, candidates[np.argmax(np.round(distances, DIGITS - 3))]])
        distances = np.minimum(distances, cdist(candidates, knots[-1:])[:, 0])
    return knots
