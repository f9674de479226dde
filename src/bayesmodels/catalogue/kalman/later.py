"""Scoring later rows by an average of structures, whose weights follow the rows as they come."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp, thin
from bayesmodels.data.series import Series
from bayesmodels.errors import counted
from bayesmodels.results.fit import Fit
from bayesmodels.scores.future import forecast_terms, reach
from bayesmodels.scores.pointwise import PredictiveScore

MINOR = 0.05
"""The probability of a structure whose doubts do not count."""
CHOICES = 4
"""How often leave-future-out chooses the structures anew."""

type Average = tuple[Sequence[Fit], Array]
"""Fits to the same rows, the most probable first, and their weights."""


def later_terms(
    average: Average, whole: Series, first: int, refits: int, horizon: int = 1
) -> tuple[Array, list[str]]:
    """The terms of the rows of `whole` from `first` on, none of them fitted, and any doubts."""
    (fits, weights), values = average, whole.table.without_empty_rows().values[:, 0]
    seen, doubts = len(fits[0].problem.observed), list[str]()
    steps, terms = np.full((2, len(fits), len(values)), -np.inf)
    for i, fit in enumerate(fits):
        assert isinstance(fit.problem, KalmanProblem)
        # Beside others, a model of the log is ruled out by a value that is not above zero.
        possible = (values > 0) | (not fit.problem.layout.log or len(fits) == 1)
        end = int(np.logical_and.accumulate(possible).sum())
        problem = fit.problem.with_data(whole.subset(np.arange(end)))
        for found, start, ahead in [(steps, seen, 1), (terms, first, horizon)][: 1 + (horizon > 1)]:
            if start < end:
                rows = range(start, end)
                found[i, rows], _, more = forecast_terms(fit.scores, problem, rows, refits, ahead)
                doubts += more * bool(weights[i] > MINOR or i == 0)
    times = np.flatnonzero(whole.table.has_data)
    origins = np.searchsorted(times, times[first:] - horizon, side="right")
    before = np.cumsum(np.column_stack([np.log(weights), steps[:, seen:]]), axis=1)
    before = np.maximum(before[:, origins - seen], -1e300)
    shares = before - log_sum_exp(before, axis=0) + (terms if horizon > 1 else steps)[:, first:]
    return log_sum_exp(shares, axis=0), list(dict.fromkeys(doubts))


def leave_future_out_anew(
    fit: Fit, choose: Callable[[Series], Average], start: int, refits: int, horizon: int
) -> PredictiveScore:
    """The structures and their priors follow the data, so they too are taken from earlier rows."""
    problem = fit.problem
    assert isinstance(problem, KalmanProblem)
    origins, series, terms, doubts = problem.origins(horizon), problem.data, [], list[str]()
    cuts = np.unique(np.linspace(start, len(origins), CHOICES + 1).astype(int))
    for first, end in pairwise(cuts):
        early = choose(series.subset(np.arange(origins[first])))
        found, more = later_terms(early, series.subset(np.arange(end)), first, refits, horizon)
        terms += list(found)
        doubts += more
    inside = problem.ahead(thin(fit.posterior.draws, 1000), slice(start, None), horizon)
    note = (
        f"{reach(horizon)} ahead, after {counted(start, 'row')}, by an average of structures that "
        f"were chosen {counted(len(cuts) - 1, 'time')} from earlier rows alone."
    )
    pointwise = pd.Series(terms, problem.observed.index[start:], name="lfo")
    p = float(np.sum(log_mean_exp(inside) - terms))
    return PredictiveScore("lfo", pointwise, p, not doubts, " ".join([note, *doubts[:1]]))
