"""Catch an exposure that was passed as an offset, without its log."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import DataError
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import RESPONSES, Response

SAMPLE_ROWS = 3000
"""Two trial fits to this many rows are quick, and enough to show a plain difference."""
PLAIN_RATIO = 1.5
"""Where a true offset's log could fit better, the offset's deviance must be this many times its
log's."""
PLAIN_CHI_SQUARE = 25.0
"""The deviance must also be higher by this many dispersions, which is five standard errors."""
MOST_BETWEEN_GROUPS = 0.5
"""An offset with more than this share of its variance between groups may stand for their effects."""


def refuse_raw_exposure(data: RegressionData, family: Response) -> None:
    """Refuse an offset whose log fits plainly better than it does."""
    offset = data.offset
    if family.link_name != "log" or offset is None or "exposure" in data.sources:
        return
    if offset.min() <= 0 or len(offset) < 2 * len(data.terms) + 2:
        return
    # The two readings differ little unless one of them spans a factor of e, as shares of a year do.
    if max(np.ptp(offset), np.log(offset.max() / offset.min())) < 1:
        return
    sample = data.statistics.sample if isinstance(data, StreamedRows) else None
    rows = sample.rows if sample else data
    spaced = rows.take(np.unique(np.linspace(0, len(rows.y) - 1, SAMPLE_ROWS).astype(int)))
    raw, logged = (
        _deviance(replace(spaced, offset=reading, parts={}))
        for reading in (spaced.offsets, np.log(spaced.offsets))
    )
    dispersion = max(logged / (spaced.n_cases - len(data.terms)), 1.0 if family.discrete else 0.0)
    least_ratio = PLAIN_RATIO if _log_may_win_anyway(spaced) else 1.0
    if raw > max(least_ratio * logged, logged + PLAIN_CHI_SQUARE * dispersion):
        raise DataError(
            f"The offset ({offset.min():g} to {offset.max():g}) is added on the log scale, and its log "
            "fits far better than it does. If it is an exposure, pass it as exposure=. If it is a log "
            "already, pass exposure=np.exp(offset)."
        )


def _log_may_win_anyway(data: RegressionData) -> bool:
    """Return whether the log of this positive offset could fit better even if it is a log already.

    Counts often grow less than in proportion to their exposure, which favours whichever reading
    varies less. That is the log for large offsets, but not for shares of a year. And the trial fits
    have no group effects, so an offset that follows the groups may win or lose by their luck.
    """
    offset = data.offsets
    if np.log(offset).var() <= offset.var():
        return True
    for term in data.random_rows if isinstance(data, GroupedRows) else ():
        if term.codes is not None:
            group_means = pd.Series(offset).groupby(term.codes).transform("mean").to_numpy()
            if group_means.var() > MOST_BETWEEN_GROUPS * offset.var():
                return True
    return False


def _deviance(data: RegressionData) -> float:
    """Return the deviance of a Poisson fit, which is consistent for any mean on the log scale."""
    poisson = RESPONSES["poisson"]
    surface = Regression(data, poisson, {"coef": priors.Flat()}).surface
    saturated = (
        poisson.log_density(data.y, np.log(np.maximum(data.y, 1e-300)), {}) @ data.frequencies
    )
    return float(2 * (saturated - surface.values(surface.peaks[0].point[None], "mle")[0]))
