"""Leave-one-out densities of a normal regression, with its surface integrated out.

A flexible surface follows single rows, so importance weights that condition on it have heavy tails.
Given everything else it is Gaussian. If e is a row's residual from its conditional mean, and h is
the row's leverage on it, then

    y | the other rows  ~  Normal(y - e / (1 - h), sigma^2 / (1 - h)).
"""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, normal_log_density, take
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.held_out import Arguments
from bayesmodels.families.regression.groups.terms import GroupTerm

MOST_ROWS_FOR_AN_EFFECT = 3
"""With more rows for each basis function, leverages are small, and plain weights are quicker."""


def follows_single_rows(term: GroupTerm, data: GroupedRows) -> bool:
    """Say whether a term is a surface in the mean, with few enough rows to need integrating out."""
    is_surface = term.design.is_surface and term.design.part == "mean"
    return is_surface and data.n_cases <= MOST_ROWS_FOR_AN_EFFECT * term.size


def left_out(
    surface: GroupTerm, arguments: Arguments, draws: Draws, data: GroupedRows, rows: Array
) -> Array:
    """Return log p(one case of a row | all other cases, and the draw's other variables): (draws, rows).

    `arguments` gives the mean without the surface, and the one sigma of all the rows.
    """
    columns = data.random_rows[surface.place].columns * surface.whitening.item()
    weighted = columns * data.frequencies[:, None]
    gram, parts = columns.T @ weighted, []
    for part in blocks(count_draws(draws), surface.size * (surface.size + len(rows))):
        block = take(draws, part)
        mean, params = arguments(block, data)
        sigma, residuals = params["sigma"], data.y - mean
        # The effects are measured in their prior sds, and the rows in sigmas.
        ratios = surface.root(block)[:, 0] / sigma
        precision = np.eye(surface.size) + ratios[:, :, None] * gram * ratios[:, None]
        covariance = ratios[:, :, None] * np.linalg.inv(precision) * ratios[:, None]
        influences = columns[rows] @ covariance
        errors = residuals[:, rows] - np.einsum("dre,de->dr", influences, residuals @ weighted)
        spare = np.maximum(1 - np.einsum("dre,re->dr", influences, columns[rows]), 1e-15)
        parts.append(normal_log_density(errors / spare, 0.0, sigma / np.sqrt(spare)))
    return np.vstack(parts)
