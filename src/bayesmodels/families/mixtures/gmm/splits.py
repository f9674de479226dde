"""Ways to divide some rows into groups, from which the search for a mixture's modes starts.

None depends on the order of the rows or of the columns, or on their units.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows

RIDGE = 1e-6
"""It is added to the eigenvalues of a correlation matrix before they are divided by."""
PRINCIPAL_AXES = 3
"""How many of a cluster's longest axes are looked along."""
CLEAREST_CUTS = 2
"""How many cuts are tried for being the clearest, besides those that are always tried."""
MOST_INDICATORS = 60
"""Only so many of the commonest levels place the rows. The fits that follow use them all."""


def centred(rows: PackedRows) -> tuple[PackedRows, Array]:
    """Put each gap at its column's mean. Return those rows, and the same as centred points.

    The points are (rows, features): the measurements, and then an indicator of each level.
    """
    is_absent = rows.is_absent
    present = np.maximum(np.sum(~is_absent, axis=1, keepdims=True), 1)
    means = np.sum(rows.cells, axis=1, where=~is_absent, keepdims=True) / present
    cells = np.where(is_absent, means, rows.cells)
    levels, counts = np.unique(rows.codes[rows.codes >= 0], return_counts=True)
    levels = levels[np.argsort(-counts, kind="stable")[:MOST_INDICATORS]]
    indicators = (rows.codes[..., None] == levels).any(axis=0)
    points = np.hstack([(cells - means).T, indicators - indicators.mean(axis=0)])
    return rows._replace(cells=cells), points


def canonical_order(rows: PackedRows) -> Array:
    """Return the rows' positions in an order that depends only on what they hold."""
    frequencies = np.bincount(rows.codes.ravel() + 1, minlength=1)[rows.codes + 1]
    return np.argsort(np.sum(rows.cells + rows.cells**2, axis=0) + np.log(frequencies).sum(axis=0))


def evenly_chosen(rows: PackedRows, most: int) -> PackedRows:
    """Return at most so many of the rows, spread evenly over their canonical order."""
    if rows.size <= most:
        return rows
    ranks = ((np.arange(most) + 0.5) * rows.size / most).astype(int)
    return rows.take(np.sort(canonical_order(rows)[ranks]))


def bisections(points: Array, d: int) -> list[Array]:
    """Propose ways to cut one cluster in two, each as (rows,) booleans. The first d features are measured.

    It cuts across the longest axis, across the directions that show the clearest gap, and between
    the core and the outskirts. Those directions are sought among the features, the principal axes,
    and the axes of most skew and least kurtosis, which find groups that a common factor such as size
    would hide (Peña and Prieto 2001).
    """
    sds = points.std(axis=0)
    is_varied = sds > 1e-12
    if not is_varied.any():
        return []
    standard = points[:, is_varied] / sds[is_varied]
    axes = np.linalg.eigh(standard.T @ standard)[1][:, ::-1]
    projections, cuts = [standard @ axes[:, :PRINCIPAL_AXES], standard], []
    if is_varied[:d].any():
        white = sphered(standard[:, : is_varied[:d].sum()])
        squares = np.sum(white**2, axis=1)
        flattest = np.linalg.eigh(white.T @ (squares[:, None] * white))[1][:, :2]
        projections.append(white @ np.column_stack([squares @ white, flattest]))
        cuts.append(squares > np.quantile(squares, 0.75))
    is_above, clarity = _best_cuts(np.hstack(projections))
    cuts += [is_above[:, j] for j in (0, *np.argsort(-clarity, kind="stable")[:CLEAREST_CUTS])]
    distinct = {(cut ^ cut[0]).tobytes(): cut for cut in cuts if cut.any() and not cut.all()}
    return list(distinct.values())


def scattered(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Label each point by the nearest of k that are far apart, chosen by greedy k-means++."""
    lengths = np.sum(points**2, axis=1)

    def distances(chosen: Array) -> Array:
        return np.maximum(lengths + lengths[chosen, None] - 2 * points[chosen] @ points.T, 1e-30)

    nearest, labels = distances(rng.integers(len(points), size=1))[0], np.zeros(len(points), int)
    for label in range(1, k):
        # Draw three points by their squared distance from the chosen, and keep the one that helps most.
        levels = rng.random(3) * nearest.sum() * (1 - 1e-12)
        after = np.minimum(nearest, distances(np.searchsorted(np.cumsum(nearest), levels)))
        best = after[np.argmin(after.sum(axis=1))]
        labels[best < nearest], nearest = label, best
    return labels


def sphered(points: Array) -> Array:
    """Turn centred points so that they are uncorrelated, with unit variance."""
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    return points @ (axes / np.sqrt(variances + RIDGE))


def _best_cuts(projections: Array) -> tuple[Array, Array]:
    """Cut each centred column where the two sides explain most of its variance (Otsu 1979).

    It returns which rows are above each cut, and the share of the variance that each explains.
    """
    ordered, count = np.sort(projections, axis=0), len(projections)
    below = np.arange(1, count)[:, None]
    between = np.cumsum(ordered, axis=0)[:-1] ** 2 * count / (below * (count - below))
    places, columns = between.argmax(axis=0), np.arange(projections.shape[1])
    cuts = (ordered[places, columns] + ordered[places + 1, columns]) / 2
    return projections > cuts, between.max(axis=0) / (np.sum(ordered**2, axis=0) + 1e-300)
