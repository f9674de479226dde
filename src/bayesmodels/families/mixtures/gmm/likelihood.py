"""Kernels for the likelihood of a mixture of k components in d measured columns.

A component's `root` is lower triangular, and root' root is its precision. With the squared distance
q = |root (row - mean)|^2, a row's weighted log density under it is

    log weight + log |root| + constant - q / 2                           if df is infinite (a normal)
    log weight + log |root| + constant - (df + d) / 2 log(1 + q / df)    otherwise (a Student t)

plus the log probability of each of the row's levels. Missing cells are integrated out. Results are
in the order of the packed rows.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.mixtures.gmm import gaps
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary, empty_summary
from bayesmodels.families.mixtures.gmm.gaps import GapFactor
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.prior import DF
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.compiled import add_multiple, dot, fast_exp, inner, kernel

BLOCK = 248
"""The rows that are worked on together: enough to vectorise, and few enough to stay in the cache.
With a power of two, one row's cells would all compete for the same lines of it."""
NEGLIGIBLE_SHARE = 1e-13
"""A row with less probability than this for a component is left out of that one's statistics."""


class Components(NamedTuple):
    """The k components of one mixture, ready for their densities."""

    peaks: Array
    """log weight + log |root|, the log density at the mean but for a constant: (k,)."""
    means: Array
    roots: Array
    precisions: Array
    """The lower and upper triangles of root' root, if there are gaps to use them."""
    log_probabilities: Array
    df: float


class Workspace(NamedTuple):
    """The arrays in which one block of rows is worked on."""

    shares: Array
    """Each component's weighted log density of each row, and later that density: (k, BLOCK)."""
    squares: Array
    """Each row's squared distance from each component, over its present cells: (k, BLOCK)."""
    residuals: Array
    """(d, BLOCK)"""
    present: Array
    """The number of measurements that each row has: (BLOCK,)."""
    spare: Array
    """(4, BLOCK)"""
    members: Array
    """The positions in the block of some rows that have been gathered: (BLOCK,)."""
    patterns: Array
    """Their patterns of gaps: (BLOCK,)."""
    gaps: GapFactor


@kernel
def workspace(k: int, d: int) -> Workspace:
    """Allocate the arrays for k components in d columns."""
    by_row = np.empty((k, BLOCK)), np.empty((k, BLOCK)), np.empty((d, BLOCK)), np.empty(BLOCK)
    factor = GapFactor(np.empty(d, np.int64), np.empty((d, d)), np.empty((d, BLOCK)))
    return Workspace(
        *by_row, np.empty((4, BLOCK)), np.empty(BLOCK, np.uint64), np.empty(BLOCK, np.int64), factor
    )


@kernel
def components_of(mixtures: Mixtures, s: int, rows: PackedRows) -> Components:
    """Prepare mixture s for the densities of these rows."""
    (k, d), roots = mixtures.means.shape[1:], mixtures.roots[s]
    peaks, precisions = np.empty(k), np.zeros((k if len(rows.absent) > 1 else 0, d, d))
    for c in range(k):
        peaks[c] = mixtures.log_weights[s, c]
        for i in range(d):
            peaks[c] += np.log(roots[c, i, i])
    for c in range(len(precisions)):
        for i in range(d):
            for j in range(i + 1):
                add_multiple(precisions[c, j, : i + 1], roots[c, i, j], roots[c, i])
    log_probabilities, df = mixtures.log_probabilities[s], mixtures.shared[s, DF]
    return Components(peaks, mixtures.means[s], roots, precisions, log_probabilities, df)


@inner
def log_constant(df: float, cells: int) -> float:
    """Return the log normalising constant of a standard normal or Student t in so many dimensions."""
    if df == np.inf:
        return -cells * LOG_2PI / 2
    return lgamma((df + cells) / 2) - lgamma(df / 2) - cells * np.log(df * np.pi) / 2


@inner
def block_densities(
    rows: PackedRows, start: int, count: int, components: Components, space: Workspace
) -> None:
    """Set the `shares`, `squares` and `present` of the workspace, for `count` rows from `start`."""
    d, df, present = len(rows.cells), components.df, space.present
    for n in range(count):
        present[n] = d
    for c in range(len(components.peaks)):
        log_density, square = space.shares[c], space.squares[c]
        peak = components.peaks[c] + log_constant(df, d)
        for n in range(count):
            log_density[n] = peak
        for i in range(d):
            column, residual = rows.cells[i, start:], space.residuals[i]
            mean = components.means[c, i]
            for n in range(count):
                residual[n] = column[n] - mean
        if rows.patterns[start + count - 1]:
            _integrate_gaps(rows, start, count, components, c, space)
        _squared_distances(components.roots[c], space.residuals, square[:count], space.spare[0])
        if df == np.inf:
            for n in range(count):
                log_density[n] -= 0.5 * square[n]
        else:
            for n in range(count):
                log_density[n] -= (df + present[n]) / 2 * np.log(1 + square[n] / df)
        for j in range(len(rows.codes)):
            codes, log_probabilities = rows.codes[j, start:], components.log_probabilities[c]
            for n in range(count):
                if codes[n] >= 0:
                    log_density[n] += log_probabilities[np.uint64(codes[n])]


@inner
def _integrate_gaps(
    rows: PackedRows, start: int, count: int, components: Components, c: int, space: Workspace
) -> None:
    """Complete the block's residuals from component c, and correct its rows' constants."""
    d, df, precision = len(rows.cells), components.df, components.precisions[c]
    patterns, first = rows.patterns[start:], 0
    while first < count:
        last = gaps.run_end(patterns, first, count)
        missing, correction = gaps.fill(
            precision, rows.absent[patterns[first]], space.residuals, first, last, space.gaps
        )
        if df < np.inf:
            correction += (
                log_constant(df, d - missing) - log_constant(df, d) - missing * LOG_2PI / 2
            )
        for n in range(first, last):
            space.shares[c, n] += correction
            space.present[n] = d - missing
        first = last


@inner
def _squared_distances(root: Array, residuals: Array, squares: Array, z: Array) -> None:
    """Set `squares` to |root residual|^2 for the first so many residuals. `z` is scratch space."""
    count = len(squares)
    for n in range(count):
        squares[n] = 0.0
    for i in range(len(root)):
        last, factor = residuals[i], root[i, i]
        for n in range(count):
            z[n] = factor * last[n]
        # Four columns at a time, since loading and storing z costs more than the arithmetic.
        for j in range(0, i - 3, 4):
            a, b, c, e = root[i, j], root[i, j + 1], root[i, j + 2], root[i, j + 3]
            first, second, third, fourth = (
                residuals[j],
                residuals[j + 1],
                residuals[j + 2],
                residuals[j + 3],
            )
            for n in range(count if a or b or c or e else 0):
                z[n] += a * first[n] + b * second[n] + c * third[n] + e * fourth[n]
        for j in range(i - i % 4, i):
            if root[i, j]:
                add_multiple(z[:count], root[i, j], residuals[j])
        for n in range(count):
            squares[n] += z[n] * z[n]


@inner
def normalise_block(shares: Array, count: int, spare: Array) -> float:
    """Turn (k, BLOCK) log densities into densities relative to each row's largest, in place.

    It returns the rows' log likelihood. It leaves the log of each row's largest density in
    `spare[0]`, and the sum of its relative densities in `spare[1]`.
    """
    top, total, result = spare[0], spare[1], 0.0
    for c in range(len(shares)):
        component = shares[c]
        for n in range(count):
            top[n], total[n] = component[n] if c == 0 or component[n] > top[n] else top[n], 0.0
    for c in range(len(shares)):
        component = shares[c]
        for n in range(count):
            component[n] = fast_exp(component[n] - top[n])
            total[n] += component[n]
    for start in range(0, count, 64):  # each sum is at most k, so one log can serve 64 rows
        product = 1.0
        for n in range(start, min(start + 64, count)):
            product *= total[n]
            result += top[n]
        result += np.log(product)
    return result


@kernel
def evaluate(rows: PackedRows, mixtures: Mixtures, terms: Array, memberships: Array) -> Array:
    """Return each mixture's log likelihood: (mixtures,).

    Unless it is empty, `terms` gets each row's part of that, (mixtures, rows). Likewise, each row's
    probability of each component under each mixture is added to `memberships`, (k, rows).
    """
    size, k, d = mixtures.means.shape
    totals, space = np.zeros(size), workspace(k, d)
    top, norm = space.spare[0], space.spare[1]
    for s in range(size):
        components = components_of(mixtures, s, rows)
        for start in range(0, len(rows.patterns), BLOCK):
            count = min(BLOCK, len(rows.patterns) - start)
            block_densities(rows, start, count, components, space)
            totals[s] += normalise_block(space.shares, count, space.spare)
            for n in range(count if len(terms) else 0):
                terms[s, start + n] = top[n] + np.log(norm[n])
            for c in range(len(memberships)):
                membership, share = memberships[c, start:], space.shares[c]
                for n in range(count):
                    membership[n] += share[n] / norm[n]
    return totals


@kernel
def expected_summary(rows: PackedRows, mixture: Mixtures) -> tuple[float, ComponentSummary]:
    """Take the E step of EM: return one mixture's log likelihood, and the rows' expected statistics.

    Unlike a usual summary, its `means` are weighted sums of row - mean, and its scatters are about
    those same present means. A Student-t row has the expected precision (df + d) / (df + q).
    """
    k, d = mixture.means.shape[1:]
    summary, space = empty_summary(k, d, mixture.log_probabilities.shape[2]), workspace(k, d)
    components, total = components_of(mixture, np.int64(0), rows), 0.0
    for start in range(0, len(rows.patterns), BLOCK):
        count = min(BLOCK, len(rows.patterns) - start)
        block_densities(rows, start, count, components, space)
        total += normalise_block(space.shares, count, space.spare)
        for c in range(k):
            _add_block(rows, start, count, components, c, space, summary)
    return total, summary


@inner
def gather(rows: PackedRows, start: int, size: int, mean: Array, space: Workspace) -> None:
    """Set the `residuals` and `patterns` of the workspace to those of its first `size` members."""
    members, patterns = space.members, rows.patterns[start:]
    for m in range(size):
        space.patterns[m] = patterns[members[m]]
    for i in range(len(mean)):
        column, residual, centre = rows.cells[i, start:], space.residuals[i], mean[i]
        for m in range(size):
            residual[m] = column[members[m]] - centre


@inner
def _add_block(
    rows: PackedRows,
    start: int,
    count: int,
    components: Components,
    c: int,
    space: Workspace,
    summary: ComponentSummary,
) -> None:
    """Add a block's rows to the expected statistics of component c, gathering those that matter."""
    df, members, residuals = components.df, space.members, space.residuals
    weighted, norm, shares, weights = space.spare[0], space.spare[1], space.spare[2], space.spare[3]
    size = 0
    for n in range(count):
        members[size], shares[size] = n, space.shares[c, n] / norm[n]
        size += shares[size] > NEGLIGIBLE_SHARE
    expected_rows, total = 0.0, 0.0
    for m in range(size):
        weights[m] = shares[m]
        if df < np.inf:
            weights[m] *= (df + space.present[members[m]]) / (df + space.squares[c, members[m]])
        expected_rows += shares[m]
        total += weights[m]
    summary.counts[c] += expected_rows
    summary.totals[c] += total
    for j in range(len(rows.codes)):
        codes = rows.codes[j, start:]
        for m in range(size):
            if codes[members[m]] >= 0:
                summary.level_counts[c, codes[members[m]]] += shares[m]
    gather(rows, start, size, components.means[c], space)
    first = 0
    while first < size and rows.patterns[start + count - 1]:
        last, is_absent = (
            gaps.run_end(space.patterns, first, size),
            rows.absent[space.patterns[first]],
        )
        missing, _ = gaps.fill(
            components.precisions[c], is_absent, residuals, first, last, space.gaps
        )
        alike = 0.0
        for m in range(first, last):
            alike += shares[m]
        gaps.add_covariance(summary.scatters[c], alike, missing, space.gaps)
        first = last
    for i in range(len(residuals)):
        residual, value = residuals[i], 0.0
        for m in range(size):
            weighted[m] = weights[m] * residual[m]
            value += weighted[m]
        summary.means[c, i] += value
        for j in range(i + 1):
            summary.scatters[c, i, j] += dot(weighted[:size], residuals[j])
