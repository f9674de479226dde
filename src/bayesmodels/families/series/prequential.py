"""Prequential scores of an average of structures: each later row is forecast from those before it.

The weights follow the rows as they come, by Bayes' rule:

    p(y_t | earlier) = sum_i w_i(t) p_i(y_t | earlier),    w_i(t + 1) ∝ w_i(t) p_i(y_t | earlier)
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp, thin
from bayesmodels.data.times.series import Series
from bayesmodels.errors import counted
from bayesmodels.families.series.series_problem import SeriesProblem
from bayesmodels.results.fit import Fit
from bayesmodels.scores.future import forecast_terms, horizon_in_words
from bayesmodels.scores.pointwise import PredictiveScore

MINOR = 0.05
"""A structure with less probability than this moves the score too little for its doubts to count."""
CHOICES = 4
"""How often leave-future-out chooses the structures anew. Each time costs a whole search."""

type WeightedFits = tuple[Sequence[Fit], Array]
"""Fits to the same rows, the most probable first, and their weights."""


def prequential_terms(
    average: WeightedFits, whole: Series, first: int, refits: int, horizon: int = 1
) -> tuple[Array, list[str]]:
    """Return the log predictive density of each row of `whole` from `first` on, and any doubts.

    None of those rows was fitted. Each is forecast from `horizon` steps before it, with the weights
    of that time.
    """
    fits, weights = average
    values = whole.table.without_empty_rows().values[:, 0]
    fitted_rows, doubts = len(fits[0].problem.observed), list[str]()
    one_step, terms = np.full((2, len(fits), len(values)), -np.inf)
    for i, fit in enumerate(fits):
        assert isinstance(fit.problem, SeriesProblem)
        # Beside others, a model is ruled out by a value that it cannot give, as one of the log is by zero.
        possible = fit.problem.allows(values) | (len(fits) == 1)
        end = int(np.logical_and.accumulate(possible).sum())
        problem = fit.problem.with_data(whole.subset(np.arange(end)))
        wanted = [(one_step, fitted_rows, 1)]  # the weights need these, whatever the horizon
        if horizon > 1:
            wanted.append((terms, first, horizon))
        for out, start, ahead in wanted:
            if start < end:
                rows = range(start, end)
                out[i, rows], _, new_doubts = forecast_terms(
                    fit.scores, problem, rows, refits, ahead
                )
                if weights[i] > MINOR or i == 0:
                    doubts += new_doubts
    times = np.flatnonzero(whole.table.has_data)
    origins = np.searchsorted(times, times[first:] - horizon, side="right")
    log_weights = np.cumsum(np.column_stack([np.log(weights), one_step[:, fitted_rows:]]), axis=1)
    log_weights = np.maximum(log_weights[:, origins - fitted_rows], -1e300)
    weighted_terms = (
        log_weights
        - log_sum_exp(log_weights, axis=0)
        + (terms if horizon > 1 else one_step)[:, first:]
    )
    return log_sum_exp(weighted_terms, axis=0), list(dict.fromkeys(doubts))


def leave_future_out_anew(
    fit: Fit, choose: Callable[[Series], WeightedFits], start: int, refits: int, horizon: int
) -> PredictiveScore:
    """Score the rows from `start` on, with structures that `choose` picks from earlier rows alone.

    The structures and their priors follow the data, so those of the whole fit would have
    seen the future.
    """
    problem = fit.problem
    assert isinstance(problem, SeriesProblem)
    origins = problem.origins(horizon)
    series = problem.data
    terms = []
    doubts = list[str]()
    cuts = np.unique(np.linspace(start, len(origins), CHOICES + 1).astype(int))
    for first, end in pairwise(cuts):
        early = choose(series.subset(np.arange(origins[first])))
        stretch_terms, new_doubts = prequential_terms(
            early, series.subset(np.arange(end)), first, refits, horizon
        )
        terms += list(stretch_terms)
        doubts += new_doubts
    in_sample = problem.ahead(thin(fit.posterior.draws, 1000), slice(start, None), horizon)
    note = (
        f"{horizon_in_words(horizon)} ahead, after {counted(start, 'row')}, by an average of structures that "
        f"were chosen {counted(len(cuts) - 1, 'time')} from earlier rows alone."
    )
    pointwise = pd.Series(terms, problem.observed.index[start:], name="lfo")
    effective_parameters = float(np.sum(log_mean_exp(in_sample) - terms))
    return PredictiveScore(
        "lfo", pointwise, effective_parameters, not doubts, " ".join([note, *doubts[:1]])
    )
