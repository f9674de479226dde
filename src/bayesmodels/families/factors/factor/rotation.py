"""Rotations of the loadings that make factors easy to name, and that label every draw alike.

Unless a function says otherwise, `loadings` are standardised and have the shape (draws, columns, k).
"""

from itertools import combinations
from typing import Literal

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.axes import oriented, principal_axes
from bayesmodels.families.factors.gaussian.parameters import FactorParameters

type Rotation = Literal["varimax", "promax"] | None

ROTATIONS = ("varimax", "promax", None)
MOST_CYCLES = 100
"""A bound on the passes over all pairs of factors. Varimax mostly settles in a few."""
RANDOM_STARTS = 12
"""The varimax criterion has local maxima, so the reference is the best from so many rotations."""
POINT_RADIANS = 1e-7
"""A point estimate is rotated until no angle is larger than this, since users read all its digits."""
DRAWS_RADIANS = 1e-3
"""Posterior draws vary by far more than this angle, so they stop sooner."""
PROMAX_POWER = 4
"""The power to which promax raises the loadings for its target, as R's `promax` does by default."""
TINY_LENGTH = 1e-150
"""It keeps a vector of zeros from being divided by zero, and its square does not underflow."""
RIDGE = 1e-12
"""It leaves a factor that has vanished at an optimum as it is, where promax would be singular."""


def rotate(
    parameters: FactorParameters, reference: FactorParameters, rotation: Rotation, tie_break: Array
) -> tuple[Array, Array | None]:
    """Rotate each draw's loadings, with the factors' order and signs taken from one `reference` draw.

    It gives loadings in the units of `parameters` and, for promax, the (draws, k, k) correlations
    of the factors. `tie_break` is as for `oriented`.
    """
    if rotation is None:
        noise_sd, units = reference.noise_sd, parameters.noise_sd[..., None]
        axes = np.linalg.svd(reference.loadings[0] / noise_sd.T, full_matrices=False)[0]
        facing = oriented(axes.T * noise_sd, tie_break) / noise_sd
        return principal_axes(parameters.loadings / units, facing) * units, None
    target = _best_varimax((reference.loadings / reference.column_sds)[0], tie_break)
    units = parameters.column_sds
    loadings = _varimax_near(parameters.loadings / units, target)
    if rotation == "varimax":
        return loadings * units, None
    pattern, correlations = _promax(loadings)
    return pattern * units, correlations


def _varimax(loadings: Array) -> Array:
    """Rotate pairs of factors in turn (Kaiser 1958), with each column's loadings at unit length.

    If a pair's loadings are the complex numbers u, the best angle is a quarter of the argument of
    sum(u^4) - sum(u^2)^2 / columns.
    """
    draws, width, k = loadings.shape
    lengths = np.linalg.norm(loadings, axis=2, keepdims=True) + TINY_LENGTH
    by_factor = (loadings / lengths).transpose(2, 0, 1).copy()
    tolerance = POINT_RADIANS if draws <= RANDOM_STARTS else DRAWS_RADIANS
    unsettled = np.arange(draws)
    for _ in range(MOST_CYCLES):
        factors, largest_angle = by_factor[:, unsettled], np.zeros(len(unsettled))
        for a, b in combinations(range(k), 2):
            pair = factors[a] + 1j * factors[b]
            squares = pair * pair
            fourth_powers = np.einsum("dc,dc->d", squares, squares)
            angle = np.angle(fourth_powers - squares.sum(axis=1) ** 2 / width) / 4
            pair *= np.exp(-1j * angle)[:, None]
            factors[a], factors[b] = pair.real, pair.imag
            largest_angle = np.maximum(largest_angle, np.abs(angle))
        by_factor[:, unsettled] = factors
        unsettled = unsettled[largest_angle > tolerance]
        if not len(unsettled):
            break
    return by_factor.transpose(1, 2, 0) * lengths


def _best_varimax(loadings: Array, tie_break: Array) -> Array:
    """Find the best varimax solution for one (columns, k) matrix.

    The factor with the most variance comes first, and each factor's largest loading is positive.
    """
    k = loadings.shape[1]
    # The stream is fixed, so that the factors' labels do not depend on the user's seed.
    starts = np.linalg.qr(np.random.default_rng(0).standard_normal((RANDOM_STARTS, k, k)))[0]
    solutions = _varimax(loadings @ starts)
    shares = solutions**2 / (np.sum(solutions**2, axis=2, keepdims=True) + TINY_LENGTH**2)
    best = solutions[np.argmax(shares.var(axis=1).sum(axis=1))]
    return oriented(best.T[np.argsort(-np.sum(best**2, axis=0))], tie_break).T


def _varimax_near(loadings: Array, target: Array) -> Array:
    """Find each draw's varimax solution nearest the (columns, k) `target`, in its order and signs."""
    from scipy.optimize import linear_sum_assignment

    left, _, right = np.linalg.svd(loadings.mT @ target)  # the Procrustes rotation is the start
    rotated = _varimax(loadings @ (left @ right))
    orders = [linear_sum_assignment(-np.abs(overlap))[1] for overlap in target.T @ rotated]
    rotated = np.take_along_axis(rotated, np.array(orders)[:, None], axis=2)
    return rotated * np.where(np.sum(rotated * target, axis=1, keepdims=True) < 0, -1, 1)


def _promax(loadings: Array) -> tuple[Array, Array]:
    """Turn varimax loadings into an oblique pattern and the factors' correlations, as R does.

    The transformation is the least-squares fit to the loadings raised to a power, with their signs
    kept. It is then rescaled so that each factor has unit variance.
    """
    identity = np.eye(loadings.shape[2])
    target = loadings * np.abs(loadings) ** (PROMAX_POWER - 1)
    target /= np.linalg.norm(target, axis=1, keepdims=True) + TINY_LENGTH
    ridge = RIDGE * identity
    transformation = np.linalg.solve(loadings.mT @ loadings + ridge, loadings.mT @ target + ridge)
    inverse = np.linalg.inv(transformation)
    factor_sds = np.linalg.norm(inverse, axis=2, keepdims=True)
    correlations = (inverse / factor_sds) @ (inverse / factor_sds).mT
    return loadings @ transformation * factor_sds.mT, np.where(identity, 1.0, correlations)
