"""Rotations of (draws, columns, k) standardised loadings, which label every draw alike."""

from itertools import combinations

import numpy as np

from bayesmodels.catalogue.pca.coordinates import oriented
from bayesmodels.core.arrays import Array

ROTATIONS = ("varimax", "promax", None)
MOST_CYCLES, STARTS = 100, 12
SETTLED_RADIANS, DRAWS_SETTLED_RADIANS = 1e-7, 1e-3
PROMAX_POWER = 4


def varimax(loadings: Array) -> Array:
    """Kaiser's (1958) rotations of pairs of factors, with each column's loadings at unit length."""
    lengths = np.linalg.norm(loadings, axis=2, keepdims=True) + 1e-150
    unit, moving = (loadings / lengths).transpose(2, 0, 1).copy(), np.arange(len(loadings))
    settled = SETTLED_RADIANS if len(loadings) <= STARTS else DRAWS_SETTLED_RADIANS
    for _ in range(MOST_CYCLES):
        own, largest = unit[:, moving], np.zeros(len(moving))
        for a, b in combinations(range(len(unit)), 2):
            pair = own[a] + 1j * own[b]
            square = pair * pair
            spread = np.einsum("dc,dc->d", square, square) - square.sum(1) ** 2 / pair.shape[1]
            angle = np.angle(spread) / 4
            pair *= np.exp(-1j * angle)[:, None]
            own[a], own[b], largest = pair.real, pair.imag, np.maximum(largest, np.abs(angle))
        unit[:, moving] = own
        if not len(moving := moving[largest > settled]):
            break
    return unit.transpose(1, 2, 0) * lengths


def promax(loadings: Array) -> tuple[Array, Array]:
    """From varimax loadings, the oblique pattern and the factors' correlations, as in R."""
    target = loadings * np.abs(loadings) ** (PROMAX_POWER - 1)
    target /= np.linalg.norm(target, axis=1, keepdims=True) + 1e-150
    # A factor that has vanished at an optimum is left as it is.
    ridge = 1e-12 * np.eye(loadings.shape[2])
    turn = np.linalg.solve(loadings.mT @ loadings + ridge, loadings.mT @ target + ridge)
    back = np.linalg.inv(turn)
    lengths = np.linalg.norm(back, axis=2, keepdims=True)
    correlations = (back / lengths) @ (back / lengths).mT
    return loadings @ turn * lengths.mT, np.where(ridge > 0, 1.0, correlations)


def best_varimax(loadings: Array, tie_break: Array) -> Array:
    """Of one (columns, k) matrix: the largest factor first, each with its largest loading positive."""
    k = loadings.shape[1]
    turns = np.linalg.qr(np.random.default_rng(0).standard_normal((STARTS, k, k)))[0]
    found = varimax(loadings @ turns)
    shares = found**2 / (np.sum(found**2, axis=2, keepdims=True) + 1e-300)
    best = found[np.argmax(shares.var(axis=1).sum(axis=1))]
    return oriented(best.T[np.argsort(-np.sum(best**2, axis=0))], tie_break).T


def varimax_like(loadings: Array, reference: Array) -> Array:
    """Each draw's own varimax solution: that nearest the reference, in its order and signs."""
    from scipy.optimize import linear_sum_assignment

    left, _, right = np.linalg.svd(loadings.mT @ reference)
    found = varimax(loadings @ (left @ right))
    orders = [linear_sum_assignment(-np.abs(each))[1] for each in reference.T @ found]
    found = np.take_along_axis(found, np.array(orders)[:, None], axis=2)
    return found * np.where(np.sum(found * reference, axis=1, keepdims=True) < 0, -1, 1)
