"""Kernels for the missing cells of one component's rows.

With P the component's precision matrix and M a row's missing columns, the missing part of
row - mean is normal given the rest, with covariance P[M, M]^-1 and mean -P[M, M]^-1 P[M, :] r,
where r is row - mean with zeros in its gaps. Rows are sorted by M, so one factorisation serves many.
"""

from typing import NamedTuple

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import add_multiple, inlined, inner, whiten

LEAST_RUN = 8
"""With fewer rows of one pattern, loops along the rows cost more to start than they save."""


class GapFactor(NamedTuple):
    """What `fill` finds for one pattern of gaps. Only the leading entries are in use."""

    places: Array
    """The missing columns, M: (d,)."""
    factor: Array
    """Lower triangular, with factor' factor = P[M, M]^-1: (d, d)."""
    pulls: Array
    """P[M, :] r for each row of a block: (d, rows)."""


@inlined
def run_end(patterns: Array, first: int, size: int) -> int:
    """Return where the run of rows with the pattern of row `first` ends, among `size` rows."""
    last = first + 1
    while last < size and patterns[last] == patterns[first]:
        last += 1
    return last


@inner
def fill(
    precision: Array, is_absent: Array, residuals: Array, first: int, last: int, out: GapFactor
) -> tuple[int, float]:
    """Put their conditional mean in the gaps of `residuals[:, first:last]`, which are row - mean.

    It returns how many gaps each of those rows has, and what integrating them out adds to the log
    density at their conditional mean.
    """
    (places, factor, pulls), missing = out, 0
    for i in range(len(is_absent)):
        if is_absent[i]:
            places[missing] = i
            for b in range(missing + 1):
                factor[missing, b] = precision[i, places[b]]
            missing += 1
    log_volume = whiten(factor, missing) + missing * LOG_2PI / 2
    if last - first < LEAST_RUN:
        for n in range(first, last):
            _fill_one(precision, missing, residuals, n, out)
        return missing, log_volume
    for a in range(missing):  # the same steps as for one row, each along the run
        residuals[places[a], first:last] = 0.0
        pulls[a, first:last] = 0.0
        for i in range(len(is_absent)):
            if not is_absent[i]:
                add_multiple(pulls[a, first:last], precision[places[a], i], residuals[i, first:])
    for a in range(missing):
        for b in range(missing):
            covariance = 0.0
            for c in range(max(a, b), missing):
                covariance += factor[c, a] * factor[c, b]
            add_multiple(residuals[places[a], first:last], -covariance, pulls[b, first:])
    return missing, log_volume


@inlined
def _fill_one(precision: Array, missing: int, residuals: Array, n: int, gaps: GapFactor) -> None:
    """Fill the gaps of one row, in scalar loops."""
    places, factor, pulls = gaps
    for a in range(missing):
        residuals[places[a], n] = 0.0
    for a in range(missing):
        pull = 0.0
        for i in range(len(precision)):
            pull += precision[places[a], i] * residuals[i, n]
        pulls[a, 0] = pull
    for a in range(missing):
        projection = 0.0
        for b in range(a + 1):
            projection += factor[a, b] * pulls[b, 0]
        for b in range(a + 1):
            residuals[places[b], n] -= factor[a, b] * projection


@inner
def add_covariance(scatter: Array, weight: float, missing: int, gaps: GapFactor) -> None:
    """Add `weight` times the gaps' conditional covariance to the lower triangle of `scatter`."""
    places, factor, _ = gaps
    for a in range(missing):
        for b in range(a + 1):
            for c in range(b + 1):
                scatter[places[b], places[c]] += weight * factor[a, b] * factor[a, c]
