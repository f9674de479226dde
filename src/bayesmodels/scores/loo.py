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
    draw_weights,
    efficiency,
    require_draws,
    row_blocks,
    scored,
)
from bayesmodels.scores.refits import refit_rows

MOST_MATCHED = 100
SMOOTH_ALL_BELOW = 2000
# With many rows, most have weights too even for smoothing to change them, and it is slow.
EVEN_SD, EVEN_REACH = 0.15, 1.5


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
    if (
        0 < len(bad := worst()) <= MOST_MATCHED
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


def _importance_sample(fitted: Fitted) -> tuple[Array, Array, Array]:
    """For each row: its leave-one-out term, its in-sample log density, and its Pareto k."""
    posterior, count = fitted.posterior, len(fitted.problem.observed)
    log_weights = draw_weights(fitted)[0][:, None]
    correction = 0.0 if posterior.log_weights is None else posterior.log_weights
    worth = efficiency(posterior)
    terms, density, k = np.zeros((3, count))
    for rows, values in row_blocks(fitted, "LOO"):
        weighted = values + log_weights
        density[rows] = log_sum_exp(weighted, axis=0)
        with np.errstate(invalid="ignore"):
            terms[rows] = -log_sum_exp(log_weights - values, axis=0)
            spread, reach = values.std(axis=0), values.mean(axis=0) - values.min(axis=0)
        even = (spread < EVEN_SD) & (reach < EVEN_REACH) & (count >= SMOOTH_ALL_BELOW)
        k[rows] = np.where(even, rough_pareto_k(reach, len(values)), 0.0)
        for column in np.flatnonzero(~even & (spread != 0)):
            own = values[:, column]
            smoothed, k[rows.start + column] = psis(correction - own, worth)
            terms[rows.start + column] = log_sum_exp(smoothed + own)
    return terms, density, k
