"""Leave-one-out cross-validation: exact where possible, else by importance sampling and repair."""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.core.executors import Workers
from bayesmodels.engines.importance import most_pareto_k, psis, rough_pareto_k
from bayesmodels.errors import counted, listing
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.moment_matching import MATCHING_BUDGET, match_moments
from bayesmodels.scores.pointwise import (
    PredictiveScore,
    affordable_refits,
    by_row,
    draw_weights,
    efficiency,
    is_even,
    require_draws,
    scored,
)
from bayesmodels.scores.refits import refit_rows

MOST_MATCHED = 100
# With many rows, most have weights too even for smoothing to change them, and it is slow.
SMOOTH_ALL_BELOW = 2000


def loo(fitted: Fitted, refits: int | None = None, executor: Workers = None) -> PredictiveScore:
    """log p(row | all other rows), for every row."""
    require_draws(fitted, "LOO")
    problem, solution = fitted.problem, fitted.problem.exact
    if not isinstance(solution, str):
        terms = solution.loo()
        p = np.sum(solution.log_predictive(problem) - terms)
        doubts = list(solution.problems)
        return scored(fitted, "loo", terms, p, "Exact leave-one-out.", doubts)

    fitted = fitted.corrected
    terms, density, k = _importance_sample(fitted)
    doubts = draw_weights(fitted)[1]
    limit = most_pareto_k(int(np.prod(fitted.posterior.shape)))
    note = "Pareto-smoothed importance sampling"
    note += "." if fitted.posterior.log_weights is None else ", corrected for the approximation."

    def worst() -> Array:
        return np.array([row for row in np.argsort(-np.nan_to_num(k)) if k[row] > limit], dtype=int)

    # Refits cannot clear the doubts about the fit itself, so then they are made only if asked for.
    worthwhile = problem.data is not None and (refits is not None or not doubts)
    allowed = affordable_refits(fitted, refits) if worthwhile else 0
    # Importance sampling refits in fewer points than moment matching takes.
    if (
        allowed * fitted.by_importance < len(bad := worst()) <= MOST_MATCHED
        and fitted.with_coordinates.posterior.unconstrained is not None
    ):
        evaluations = 0
        for done, row in enumerate(bad):
            beyond_repair = np.sum(k[bad[:done]] > limit) > allowed
            if beyond_repair or not MATCHING_BUDGET.allows(
                evaluations, fitted.with_coordinates.space.cost
            ):
                break
            term, shape, work = match_moments(fitted.with_coordinates, int(row), limit)
            evaluations += work
            if shape < k[row]:
                terms[row], k[row] = term, shape
        if mended := len(bad) - len(worst()):
            note += f" Moment matching mended {counted(mended, 'row')}."
    # A few refits cannot clear the flag from many rows, so they would be time lost.
    if 0 < len(bad := worst()) <= allowed:
        for row, (term, trusted) in zip(bad, refit_rows(fitted, bad, executor), strict=True):
            if np.isfinite(term):
                terms[row] = term
            k[row] = np.nan if trusted else k[row]
        note += f" Refitted without each of {counted(len(bad), 'row')}."
    if len(bad := worst()):
        doubts.append(
            f"Pareto k is above {limit:.2f} in {counted(len(bad), 'row')} "
            f"({listing(problem.observed.index[bad])}), so their terms may be too high. Use "
            "kfold(), or loo(refits=...) to allow more refits; a heavier-tailed model may suit."
        )
    shapes = pd.Series(k, problem.observed.index, name="pareto_k")
    return scored(fitted, "loo", terms, np.sum(density - terms), note, doubts, pareto_k=shapes)


def _importance_sample(fitted: Fitted) -> Array:
    """For each row: its leave-one-out term, its in-sample log density, and its Pareto k."""
    posterior, many = fitted.posterior, len(fitted.problem.observed) >= SMOOTH_ALL_BELOW
    log_weights, worth = draw_weights(fitted)[0], efficiency(posterior)
    correction = 0.0 if posterior.log_weights is None else posterior.log_weights

    def measure(values: Array, which: Array) -> Array:
        shares = np.exp(log_weights[which] - log_sum_exp(log_weights[which]))
        middle, even = values.mean(axis=0), is_even(values) & many
        with np.errstate(all="ignore"):
            ratios = np.exp(values - middle)
            terms, density = (
                middle - np.log(shares @ (1 / ratios)),
                middle + np.log(shares @ ratios),
            )
            k = np.where(even, rough_pareto_k(-np.log(ratios.min(axis=0)), len(values)), 0.0)
        for column in np.flatnonzero(~even) if len(which) == len(log_weights) else ():
            if np.ptp(own := values[:, column]) != 0:
                smoothed, k[column] = psis(correction - own, worth)
                terms[column] = log_sum_exp(smoothed + own)
                density[column] = log_sum_exp(log_weights + own)
        return np.array([terms, density, k])

    return by_row(fitted, "LOO", measure)
