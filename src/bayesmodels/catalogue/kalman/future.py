"""log p(row | earlier rows), with the parameters too learned from the earlier rows alone.

One posterior is reweighted from row to row, and refitted whenever the weights grow too uneven
(Buerkner, Gabry and Vehtari 2020).
"""

import numpy as np

from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.core.arrays import Array, count_draws, log_sum_exp, take
from bayesmodels.core.progress import progress
from bayesmodels.engines.importance import most_pareto_k, smooth
from bayesmodels.scores.fitted import Fitted

MOST_CELLS = 2e7
FEWEST_DRAWS = 500


def one_step_ahead(
    fitted: Fitted, whole: KalmanProblem, rows: range, most_refits: int
) -> tuple[Array, int, list[str]]:
    """The terms of these rows of `whole`, how many refits they took, and any doubts.

    `fitted` has seen the first rows of `whole`, and `rows` lead away from the last of those.
    """
    first, end = min(rows), max(rows) + 1
    if count_draws(fitted.draws) == 1:
        return whole.one_step(fitted.draws, slice(first, end))[0], 0, []
    terms, refits, uneven = np.empty(end - first), 0, 0
    doubts = list(fitted.posterior.diagnostics.problems)
    own, log_weights = _weighted_terms(fitted, whole, first, end)
    with progress("Leave-future-out", len(rows), fitted.sampling.progressbar) as advance:
        for row in rows:
            if rows.step < 0:
                log_weights = log_weights - own[row - first]
            smoothed, k = smooth(log_weights)
            if k > most_pareto_k(len(smoothed)) and refits < most_refits:
                refit = fitted.refitted(whole.subset(np.arange(row)), "before", row)
                problems = refit.posterior.diagnostics.problems
                doubts = doubts or [f"In a refit: {problem}" for problem in problems]
                own, log_weights = _weighted_terms(refit, whole, first, end)
                smoothed, k, refits = log_weights - np.log(len(log_weights)), 0.0, refits + 1
            uneven += k > most_pareto_k(len(smoothed))
            terms[row - first] = log_sum_exp(smoothed + own[row - first])
            if rows.step > 0:
                log_weights = log_weights + own[row - first]
            advance(1)
    if uneven:
        doubts.append(f"The importance weights of {uneven:,} rows are uneven. Allow more refits.")
    return terms, refits, doubts


def _weighted_terms(
    fitted: Fitted, whole: KalmanProblem, first: int, end: int
) -> tuple[Array, Array]:
    """The (rows, draws) terms given the parameters, and the draws' own log weights."""
    count = count_draws(fitted.draws)
    most = max(FEWEST_DRAWS, int(MOST_CELLS / (end - first)))
    kept = slice(None, None, -(-count // most))
    terms = whole.one_step(take(fitted.draws, kept), slice(first, end)).T
    log_weights = fitted.posterior.log_weights
    return terms, (np.zeros(count) if log_weights is None else log_weights)[kept]
