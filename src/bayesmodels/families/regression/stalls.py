"""Refuse, with the cause, the regressions on which the default method would run long and then fail."""

import numpy as np

from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.regression.problem import Regression

LARGE_COUNT = 1e9
"""Smaller counts leave a log density many more digits than it needs."""
MOST_ROUNDING = 0.01
"""With more nats of rounding error in the log density, the search for its mode cannot settle."""
MOST_SHAPE = 1e7
"""With such counts and a larger `alpha`, rounding hides the curvature in `alpha` from that search."""
PROBES = 16
"""The points, a few floating-point steps apart, at which the rounding error is measured."""
EXACT_SHARE = 1e-9
"""A residual below this share of the largest is rounding error."""


def refuse_stalls(problem: Regression) -> None:
    """Raise an error if the posterior of held rows, without group terms, cannot be sampled."""
    if isinstance(problem.data, StreamedRows | GroupedRows):
        return
    if problem.response.discrete:
        _refuse_rounding(problem)
    elif "noise" in problem.data.parts and not problem.response.has_zeros:
        _refuse_vanishing_noise(problem)


def _refuse_rounding(problem: Regression) -> None:
    """Refuse counts so large, and so precisely modelled, that the density is lost in rounding."""
    if (largest := problem.data.y.max()) < LARGE_COUNT:
        return
    mode = problem.surface.peaks[0].point
    nearby = mode + np.spacing(np.abs(mode).max()) * np.arange(PROBES)[:, None]
    log_shapes = mode[problem.coordinates.layout.n_coefficients :]
    if problem.surface.values(nearby).std() > MOST_ROUNDING or np.any(
        log_shapes > np.log(MOST_SHAPE)
    ):
        raise DataError(
            f"{problem.data.response!r} has counts up to {largest:.3g}, and under "
            f"family={problem.family!r} their noise is so small a share of them that the density is "
            "lost in rounding. Treat them as amounts: use linear.fit on the log, or family='gamma'."
        )


def _refuse_vanishing_noise(problem: Regression) -> None:
    """Refuse rows that the mean fits exactly, if `noise=` lets their noise alone shrink to nothing.

    The likelihood then has no bound, and the posterior is a funnel.
    """
    data, noise = problem.data, problem.data.part("noise").matrix
    target = problem.response.rough_eta(data) - data.offsets
    columns, noise = (
        matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300) for matrix in (data.matrix, noise)
    )
    residuals = np.abs(target - columns @ np.linalg.lstsq(columns, target)[0])
    is_exact = residuals < EXACT_SHARE * residuals.max()
    if is_exact.any() and np.linalg.matrix_rank(noise[~is_exact]) < np.linalg.matrix_rank(noise):
        raise DataError(
            f"The mean fits {counted(int(is_exact.sum()), 'row')} ({listing(data.index[is_exact])}) "
            f"exactly, and noise='~ {data.part_formula('noise')}' gives that a noise of its own, which "
            "the data cannot tell from zero. This happens when a level is seen once, or has one value. "
            "Merge or drop the level, or state a firm prior for 'noise_coef' and use method='nuts'."
        )
