"""Least trimmed squares: fits to the best half of the rows, which no cluster of outliers can pull.

The search is Rousseeuw and Van Driessen's (2006). From each of many subsets it fits least squares,
takes the half of the rows with the smallest residuals, and fits again.
"""

import numpy as np

from bayesmodels.core.arrays import Array

MOST_ROWS = 1000
"""A sample of this size shows any cluster that is large enough to make a mode."""
MOST_SUBSETS = 150
"""With a third of the rows outlying, one of so many subsets of eight is nearly sure to be clean."""
MOST_PRODUCTS = 1e7
"""The multiplications allowed in one step for all subsets. Wide designs thus get fewer subsets, as
few of theirs would be clean anyway.
"""
STEPS = 4
"""The fits are only starts, and after a few steps their ranking hardly changes."""
RIDGE = 1e-13
"""This share of the mean square is added to the diagonal, so that a subset may lack a level."""
APART = 3.0
"""Two fits are distinct if the one's typical residual on the other's rows is this much the larger."""
MASKED = 7.5
"""In median absolute residuals, which is five sds of a normal."""


def trimmed_fits(columns: Array, y: Array, weights: Array) -> list[Array]:
    """Return the coefficients of the best fit and, if there is one, of the best that is far from it.

    `columns` has shape (rows, terms) and is about orthonormal; `weights` are frequencies.
    """
    rng, terms = np.random.default_rng(0), columns.shape[1]
    size = int(min(weights.sum(), max(MOST_ROWS, 5 * terms)))
    totals = np.cumsum(weights)
    cases = np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1])
    columns, y, half = columns[cases], y[cases], (size + terms + 1) // 2
    # The rows nearest the middle in x, those nearest in y, and random subsets that just fix a fit.
    distances = np.array([np.sum(columns**2, axis=1), np.abs(y - np.median(y))])
    subsets = min(MOST_SUBSETS, int(MOST_PRODUCTS / (size * terms**2)))
    chosen = np.vstack(
        [_smallest(distances, half), _smallest(rng.random((subsets, size)), terms + 1)]
    )
    for _ in range(STEPS):
        masked_columns = columns.T * chosen[:, None]
        grams = masked_columns @ columns + RIDGE * size * np.eye(terms)
        coef = np.linalg.solve(grams, (masked_columns @ y)[..., None])[..., 0]
        squares = (y - coef @ columns.T) ** 2
        chosen = _smallest(squares, half)
    order = np.argsort(np.sum(squares * chosen, axis=1))
    on_best_rows = np.sum(squares * chosen[order[0]], axis=1)[order]
    rivals = order[on_best_rows > APART**2 * on_best_rows[0]]
    return list(coef[[order[0], *rivals[:1]]])


def masked_rows(columns: Array, residuals: Array, weights: Array) -> Array:
    """Mark the outliers that a fit hides by passing near them, given its `residuals`.

    They are the rows from which the trimmed fit lies much farther than that fit does.
    """
    trimmed = np.abs(residuals - columns @ trimmed_fits(columns, residuals, weights)[0])
    return trimmed - np.abs(residuals) > MASKED * np.median(trimmed)


def _smallest(values: Array, count: int) -> Array:
    """Mark the `count` smallest of each row of `values`, and any that tie with them."""
    return values <= np.partition(values, count - 1, axis=1)[:, [count - 1]]
