"""Refuse, with the cause, the regressions on which the default method would run long and then fail."""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.regression.compressed import rounding_error
from bayesmodels.families.regression.exact_fits import LEAST_ROUNDINGS, VANISHED_SHARE, no_noise
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.problem import Unavailable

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
LOG_ROUNDING = 1e-6
"""On a log scale, a smaller residual is the rounding of a column that was saved with seven digits."""


def refuse_stalls(problem: Regression) -> None:
    """Raise an error if the posterior of held rows cannot be sampled."""
    data, response = problem.data, problem.response
    if isinstance(data, StreamedRows):
        return
    if isinstance(problem, GroupedRegression):
        if not response.discrete:
            _refuse_groups_without_spread(problem)
    elif response.discrete:
        _refuse_rounding(problem)
    elif "noise" not in data.parts:
        if response is not NORMAL:  # whose closed form holds even without noise
            _refuse_exact_fit(problem)
    elif not response.has_zeros:
        _refuse_vanishing_noise(problem)


def levels_without_spread(y: Array, labels: Array | pd.Series) -> pd.Series:
    """Count the rows of each level in which the response has only one value."""
    by_level = pd.Series(y).groupby(np.asarray(labels), sort=False)
    return by_level.size()[by_level.nunique() == 1]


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
    data, residuals = problem.data, _rough_residuals(problem)
    noise = _rescaled(data.part("noise").matrix)
    is_exact = residuals < EXACT_SHARE * residuals.max()
    if is_exact.any() and np.linalg.matrix_rank(noise[~is_exact]) < np.linalg.matrix_rank(noise):
        raise DataError(
            f"The mean fits {counted(int(is_exact.sum()), 'row')} ({listing(data.index[is_exact])}) "
            f"exactly, and noise='~ {data.part_formula('noise')}' gives that a noise of its own, which "
            "the data cannot tell from zero. This happens when a level is seen once, or has one value. "
            "Merge or drop the level, or state a firm prior for 'noise_coef' and use method='nuts'."
        )


def _refuse_exact_fit(problem: Regression) -> None:
    """Refuse a response without noise, unless its prior has kept the noise from shrinking to nothing."""
    if problem.surface.unsuited:
        return
    data, response, layout = problem.data, problem.response, problem.coordinates.layout
    peak = problem.surface.peaks[0]
    parameters = layout.parameters(peak.point[None, layout.n_coefficients :], response)
    noise = response.noise_sd(parameters, data.y.mean())
    size = np.nanmax(np.abs(response.rough_eta(data)))
    rounding = LOG_ROUNDING if response.link_name == "log" else _rounding(data.y)
    if noise < VANISHED_SHARE * size and _rough_residuals(problem).max() <= rounding:
        raise no_noise(data.response)
    if peak.converged:
        return
    # The columns may give the response itself, and not its link, as a start date gives an age.
    if _residuals(data.matrix, data.y).max() <= _rounding(data.y):
        raise no_noise(data.response)
    if response.is_robust and noise < rounding:
        fitted = data.matrix @ problem.coordinates.named(peak.point[None])["coef"][0] + data.offsets
        is_exact = np.abs(data.y - fitted) <= rounding
        raise DataError(
            f"The mean can fit {np.average(is_exact, weights=data.weights):.0%} of the values of "
            f"{data.response!r} exactly. Student's t then takes all the rest for outliers, and its noise "
            "shrinks to nothing. If those values lie at a floor or a ceiling, use linear.fit with "
            "bounds=. If they are zeros, use family='hurdle_gamma'. Otherwise use family='normal'."
        )


def _refuse_groups_without_spread(problem: GroupedRegression) -> None:
    """Refuse groups whose own noise has shrunk to nothing in the search for the mode.

    Pooling usually holds up the noise of a group with one value, so such a group alone is no cause.
    """
    data = problem.data
    for term, rows in zip(data.random, data.random_rows, strict=True):
        if term.part != "noise" or rows.codes is None or problem.surface.unsuited:
            continue
        sizes = levels_without_spread(data.y, rows.codes).sort_values(ascending=False)
        marginal = problem.marginal
        if len(sizes) and (isinstance(marginal, Unavailable) or not marginal.peaks[0].converged):
            raise DataError(
                f"{data.response!r} has only one value in {counted(len(sizes), 'level')} "
                f"({listing(term.levels[code] for code in sizes.index)}), and {term.written.text} in "
                "noise= gives each a noise of its own, which the data cannot tell from zero. Merge or "
                "drop them, or state a firm prior for that term's sd."
            )


def _rounding(y: Array) -> float:
    """Return the largest residual that may be only rounding. A far origin adds just its own digits."""
    return max(EXACT_SHARE * float(np.ptp(y)), LEAST_ROUNDINGS * rounding_error(y))


def _rough_residuals(problem: Regression) -> Array:
    """Return the sizes of the least-squares residuals, on the link's scale, of the rows that have one."""
    target = problem.response.rough_eta(problem.data) - problem.data.offsets
    is_known = ~np.isnan(target)
    return _residuals(problem.data.matrix[is_known], target[is_known])


def _residuals(matrix: Array, target: Array) -> Array:
    """Return the sizes of the residuals of a least-squares fit of `target` on the matrix's columns."""
    columns = _rescaled(matrix)
    return np.abs(target - columns @ np.linalg.lstsq(columns, target)[0])


def _rescaled(matrix: Array) -> Array:
    """Divide each column by its largest size, so that units do not decide the matrix's rank."""
    return matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300)
