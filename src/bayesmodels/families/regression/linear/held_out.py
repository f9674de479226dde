"""The exact log densities of left-out and of new rows under a linear regression.

Given the scales both are normal, and they are averaged over the nodes of the scales' posterior. A
gross outlier calls for scales that the nodes do not cover, and is then dealt with separately.
"""

from functools import partial

import numpy as np

from bayesmodels.core.arrays import Array, blocks, log_sum_exp, normal_log_density
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.linear.scale_posterior import ScalePosterior

RARE_WEIGHT = 1e-8
"""A node of less weight than this is in the far tail, which the nodes cover poorly."""
MOST_LOST = 3e-4
"""The share of an average that such nodes may carry. It is roughly the error allowed in a row's log."""
FULL_LEVERAGE = 1e-10
"""Where one minus the leverage is below this, too few of its digits are left to divide by."""


def leave_one_out(scales: ScalePosterior, data: RegressionData) -> tuple[Array, list[int]]:
    """Return log p(y_i | the other rows) for each row, and the rows that need a refit instead.

    Given the scales, a row with residual e and leverage h is predicted by the others with the error
    e / (1 - h) and the variance sigma^2 / (1 - h). Over the scales' posterior,

        1 / p(y_i | others) = E[1 / p(y_i | others, scales)].
    """
    compressed, (tau, sigma, weights) = scales.compressed, scales.nodes
    log_densities, is_rare = np.empty(len(data.y)), weights < RARE_WEIGHT
    doubtful: list[int] = []
    for rows in blocks(len(data.y), 8 * max(len(weights), len(compressed.center))):
        mean, variance = scales.conditional.moments(
            tau, sigma, data.matrix[rows] - compressed.center
        )
        one_minus_leverage = np.maximum(1 - variance / sigma[:, None] ** 2, 1e-15)
        errors = (data.y[rows] - compressed.level - mean) / one_minus_leverage
        sds = sigma[:, None] / np.sqrt(one_minus_leverage)
        log_terms = np.log(weights)[:, None] - normal_log_density(errors, 0.0, sds)
        is_unresolved = one_minus_leverage < FULL_LEVERAGE
        log_terms[is_unresolved] = -np.inf
        log_densities[rows] = -log_sum_exp(log_terms, axis=0)
        with np.errstate(invalid="ignore"):
            lost = is_rare @ np.exp(log_terms + log_densities[rows]) + weights @ is_unresolved
        doubtful.extend(rows.start + np.flatnonzero(~(lost < MOST_LOST)))
    return log_densities, doubtful


def log_predictive(scales: ScalePosterior, new: RegressionData) -> Array:
    """Return log p(new row | fitted rows) for each of the new rows.

    If the outermost nodes carry a row's average, the scales are integrated again with the mildest
    such row added. The new nodes, reweighted to the posterior without it, then serve for the rest.
    """
    log_scales, weights = scales.log_nodes
    log_weights, columns = np.log(weights), len(scales.compressed.center)
    log_densities, pending = np.empty(len(new.y)), np.arange(len(new.y))
    while True:
        at_edge = (log_scales == log_scales.min(axis=0)) | (log_scales == log_scales.max(axis=0))
        is_outer = at_edge.any(axis=1) | (weights < RARE_WEIGHT)
        is_off_grid = np.empty(len(pending), bool)
        for part in blocks(len(pending), 8 * max(len(log_scales), columns)):
            rows = pending[part]
            log_terms = log_weights[:, None] + _given_scales(scales, new, rows, log_scales)
            log_densities[rows] = log_sum_exp(log_terms, axis=0)
            is_off_grid[part] = is_outer @ np.exp(log_terms - log_densities[rows]) > MOST_LOST
        if scales.grid is None or scales.problems or not is_off_grid.any():
            return log_densities
        pending = pending[is_off_grid]
        mildest, pending = np.split(pending[np.argsort(-log_densities[pending])], [1])
        of_mildest = partial(_one_row_given_scales, scales, new, mildest)
        with_mildest = scales.tilted(of_mildest)
        log_densities[mildest] = with_mildest.log_integral - scales.grid.log_integral
        log_scales, weights = with_mildest.few_nodes()
        log_weights = np.log(weights) + log_densities[mildest] - of_mildest(log_scales)


def _given_scales(
    scales: ScalePosterior, new: RegressionData, rows: Array, log_scales: Array
) -> Array:
    """Return log p(new row | scales, fitted rows). Shape (points, rows)."""
    compressed, (tau, sigma) = scales.compressed, scales.structure.sds(log_scales)
    mean, variance = scales.conditional.moments(tau, sigma, new.matrix[rows] - compressed.center)
    sds = np.sqrt(variance + sigma[:, None] ** 2)
    return normal_log_density(new.y[rows] - compressed.level, mean, sds)


def _one_row_given_scales(
    scales: ScalePosterior, new: RegressionData, row: Array, log_scales: Array
) -> Array:
    """Return the same for one row, on a whole grid of scales. Shape (points,)."""
    return scales.in_blocks(lambda part: _given_scales(scales, new, row, part)[:, 0], log_scales)
