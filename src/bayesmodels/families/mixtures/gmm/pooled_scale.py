"""A move of the covariances' common scale, with the components integrated out.

When nu is large, the covariances and their scale pin each other down, and alternating draws of the
two barely move. Without the components, the likelihood of the scale is

    prod over components of  |prior scale|^(nu / 2) / |posterior scale|^(nu' / 2).

A change of one diagonal element by delta multiplies each determinant by 1 + delta times that
element of the inverse, so a Metropolis step costs only a few operations for each component.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm import conjugate
from bayesmodels.families.mixtures.gmm.conjugate import ComponentPosteriors, ComponentSummary
from bayesmodels.families.mixtures.gmm.prior import NU, SCALE, Hyperprior
from bayesmodels.numerics import compiled
from bayesmodels.numerics.compiled import inner

TRIES = 4
"""The Metropolis steps for each element, which leave it about independent of its last value."""
STEP_SDS = 2.4
"""The best length of a random walk's step in one dimension, in posterior sds."""


@inner
def move_scale(
    prior: Hyperprior,
    shared: Array,
    summary: ComponentSummary,
    scratch: ComponentPosteriors,
    rng: Generator,
) -> None:
    """Move each column's scale in `shared`, if the prior outweighs the average cluster's rows.

    The components must be drawn afresh afterwards. `scratch` is overwritten.
    """
    d, groups, rows = len(prior.centre), 1 if prior.tied else len(summary.counts), 0.0
    nu = shared[NU] - d + prior.block
    for count in summary.counts:
        rows += count
    if prior.spherical or nu * groups < rows:
        return
    conjugate.condition(prior, shared, summary, scratch)
    (_, inverses, nus), information = scratch, 0.0
    for c in range(groups):
        _invert(inverses[c])
        information += nu * (1 - nu / nus[c]) / 2
    step, stretch = STEP_SDS / np.sqrt(information + 1), nu / (prior.floors[NU] - d + prior.block)
    for j in range(d):
        at, start, log_density = SCALE + j, shared[SCALE + j], 0.0
        for _ in range(TRIES):
            new = shared[at] * np.exp(step * rng.standard_normal())
            proposed = (prior.shapes[at] + groups * nu / 2) * np.log(new / start)
            proposed -= prior.rates[at] * (new - start)
            for c in range(groups):
                proposed -= nus[c] / 2 * np.log1p(stretch * (new - start) * inverses[c, j, j])
            if new > prior.floors[at] and np.log(rng.random()) < proposed - log_density:
                shared[at], log_density = new, proposed
        for c in range(groups):
            _add_to_diagonal(inverses[c], j, stretch * (shared[at] - start))


@inner
def _invert(matrix: Array) -> None:
    """Replace the lower triangle of a positive definite matrix by that of its inverse."""
    size = len(matrix)
    compiled.whiten(matrix, size)
    for i in range(size):
        for j in range(i + 1):
            total = 0.0
            for m in range(i, size):
                total += matrix[m, i] * matrix[m, j]
            matrix[i, j] = total


@inner
def _add_to_diagonal(inverse: Array, j: int, change: float) -> None:
    """Update an inverse for a change in its matrix's element (j, j), by Sherman and Morrison's formula.

    Only the lower triangle beyond j is updated, since the earlier columns have had their turn.
    """
    factor = change / (1 + change * inverse[j, j])
    for i in range(j + 1, len(inverse)):
        for m in range(j + 1, i + 1):
            inverse[i, m] -= factor * inverse[i, j] * inverse[m, j]
