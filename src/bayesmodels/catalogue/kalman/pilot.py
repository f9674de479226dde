"""Quick searches for the posterior's modes, which set the coordinates that samplers work in."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from bayesmodels.catalogue.kalman.chart import Chart
from bayesmodels.catalogue.kalman.layout import Layout
from bayesmodels.core.arrays import Array, Point

SCREENED, MOST_STARTS = 256, 12
STARTS = 6
STEP = 1e-5
MINOR_NATS = 8.0
MOST_STEPS = 60
STRIDES = np.array([0.0, 0.03, 0.1, 0.3, 0.6, 1.0, 1.6, 3.0])
"""The multiples of Newton's step that are tried."""


def screened(chart: Chart, log_density: Callable[[Array], Array]) -> Array:
    """Starts, from a wide scatter: its best points with each coordinate low, and with each high.

    Modes differ in which noises explain the series, so sds are spread over orders of magnitude.
    """
    rng = np.random.default_rng(0)
    values = chart.place(rng.normal(0, 1.8, (SCREENED, chart.size)))[0]
    for each in chart.unknowns:
        if each.is_noise:
            values[each.name] = (
                1.5 * rng.uniform(0.08, 1, values[each.name].shape) ** 3 * np.asarray(each.scale)
            )
    points = chart.locate(values)
    heights, ranks = log_density(points), np.argsort(points, axis=0).T
    ends = np.vstack([ranks[:, : SCREENED // 4], ranks[:, -SCREENED // 4 :]])
    best = np.unique(ends[np.arange(len(ends)), heights[ends].argmax(axis=1)])
    return np.vstack([np.zeros(chart.size), points[best[np.argsort(-heights[best])[:MOST_STARTS]]]])


def climb(
    log_density: Callable[[Array], Array],
    points: Array,
    roots: Array,
    width: float,
    steps: int = MOST_STEPS,
    gain: float = 0.02,
) -> tuple[Array, Array]:
    """The peaks that matter, the highest first, and a root of the covariance around each.

    It is Newton's method from all the points at once, with derivatives from differences that are
    `width` sds apart. That needs no gradient, and only two calls of the density for a step. A climb
    ends once its curvature is settled and a step adds less than `gain`.
    """
    size, unit = points.shape[1], np.eye(points.shape[1])
    i, j = np.array(list(combinations(range(size), 2)), int).reshape(-1, 2).T
    arms = width * np.vstack([unit, unit[i] + unit[j]])
    points, roots, heights = points.copy(), roots.copy(), log_density(points)
    kept, climbing = np.isfinite(heights), np.isfinite(heights)

    def around(centres: Array, offsets: Array) -> Array:
        return log_density((centres[:, None] + offsets).reshape(-1, size)).reshape(len(centres), -1)

    for _ in range(steps):
        if not (own := np.flatnonzero(climbing & kept)).size:
            break
        near = around(points[own], np.vstack([arms, -arms]) @ roots[own].mT) - heights[own, None]
        # A frame that reaches where there is no density learns nothing, and shrinks.
        up, down = np.split(np.where(np.isfinite(near).all(1, keepdims=True), near, 0.0), 2, axis=1)
        bends = -(up + down) / width**2
        hessian = np.where(bends.any(axis=1)[:, None], bends[:, :size], 16.0)[..., None] * unit
        hessian[:, i, j] = hessian[:, j, i] = (bends[:, size:] - bends[:, i] - bends[:, j]) / 2
        curvatures, axes = np.linalg.eigh(hessian)
        turn = axes / np.sqrt(np.maximum(np.abs(curvatures), 0.25))[:, None]
        roots[own] = roots[own] @ turn
        slope = (up - down)[:, None, :size] / (2 * width) @ turn
        moves = STRIDES[:, None] * (slope @ roots[own].mT)
        tried = around(points[own], moves)
        points[own] += moves[np.arange(len(own)), tried.argmax(axis=1)]
        settled = (np.abs(curvatures).min(axis=1) > 0.3) & (curvatures.max(axis=1) < 3)
        climbing[own] = ~settled | (tried.max(axis=1) > heights[own] + gain)
        heights[own] = tried.max(axis=1)
        # One that has come close to a higher one, by the measure of both, is done.
        gaps = np.sum(np.linalg.solve(roots, (points - points[:, None]).mT) ** 2, axis=1)
        rank = np.argsort(np.argsort(heights))
        kept &= ~((np.maximum(gaps, gaps.T) < 1) & (rank > rank[:, None]) & kept).any(axis=1)
    masses = np.where(kept, heights + np.linalg.slogdet(roots)[1], -np.inf)
    order = [k for k in np.argsort(-heights) if kept[k] and masses[k] > masses.max() - MINOR_NATS]
    return points[order], roots[order]


def rough_modes(layout: Layout, data: Array) -> list[Point]:
    """The modes that matter, the highest first, by the gradient. It suits any number of unknowns."""
    from scipy.optimize import minimize

    from bayesmodels.catalogue.kalman.kernel import log_likelihood

    chart = Chart(layout.unknowns)
    size = chart.size
    shifts = STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def loss(x: Array) -> tuple[float, Array]:
        # The kernel has its own gradient; differences serve for the cheap steps around it.
        values, log_prior = chart.place(x + shifts)
        learned = layout.learned(values)
        value, slope = log_likelihood(layout.parameters(learned[0]), data, layout.sizes)
        near = (learned - learned[0]) @ slope[: learned.shape[1]] + log_prior
        if not np.isfinite(value + near.sum()):
            return 1e30, np.zeros(size)
        gradient = (near[1 : size + 1] - near[size + 1 :]) / (2 * STEP)
        return -(value + log_prior[0]) / len(data), -gradient / len(data)

    starts = np.random.default_rng(0).normal(0, 1.5, (STARTS, size))
    starts[0] = 0.0
    options = {"maxiter": 300, "gtol": 0.02 / len(data), "ftol": 1e-12}
    with np.errstate(all="ignore"):
        ends = [minimize(loss, x, jac=True, method="L-BFGS-B", options=options) for x in starts]
        ends.sort(key=lambda end: end.fun)
        modes = [ends[0]]
        for end in ends[1:]:
            above = (end.fun - modes[-1].fun) * len(data)
            if above > 0.01 and (end.fun - ends[0].fun) * len(data) < MINOR_NATS:
                modes.append(end)
        values = chart.place(np.array([end.x for end in modes]))[0]
    return [{name: value[i] for name, value in values.items()} for i in range(len(modes))]
