"""Leave-one-out cross-validation: exact where possible, else by importance sampling and repair.

A row's *term* is log p(row | the other rows). Its Pareto *k* measures the tail of its importance
weights, and the row *fails* if that is too heavy. A row is *even* if its weights vary so little
that they need no smoothing.
"""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.core.executors import Workers
from bayesmodels.engines.importance import most_pareto_k, psis, rough_pareto_k
from bayesmodels.errors import counted, listing
from bayesmodels.problem import Unavailable
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.moment_matching import MATCHING_BUDGET, match_moments
from bayesmodels.scores.pointwise import (
    PredictiveScore,
    affordable_refits,
    by_row,
    draw_log_weights,
    efficiency,
    is_even,
    require_draws,
    scored,
)
from bayesmodels.scores.refits import refit_rows

MOST_MATCHED = 100
"""With more failing rows than this, moment matching would be slow and unlikely to mend them all."""
PASSES_FOR_A_ROW = 40
"""Roughly the passes over the draws that matching one row takes. Each of about a dozen trial maps
needs the density, the variables and the row's term."""
FRUITLESS_ROWS = 3
"""If moment matching mends none of the first so many, the trouble is not one that it can mend. So it
is when the weights vary with a smooth's coefficients, which are drawn and not moved."""
SMOOTH_ALL_BELOW = 2000
"""With more rows, most have weights too even for smoothing to change them, and it is slow."""


def loo(
    fitted: Fitted, refits: int | None = None, executor: Workers = None, repair: bool = True
) -> PredictiveScore:
    """Estimate log p(row | all other rows) for every row.

    Without a closed form it uses Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry
    2017). If it may `repair` them, rows whose Pareto k is too high get moment matching, and then refits.
    """
    require_draws(fitted, "LOO")
    problem, solution = fitted.problem, fitted.problem.exact
    if not isinstance(solution, Unavailable):
        terms = solution.loo()
        effective_parameters = np.sum(solution.log_predictive(problem) - terms)
        note = "Exact leave-one-out."
        return scored(fitted, "loo", terms, effective_parameters, note, list(solution.problems))

    fitted = fitted.corrected
    terms, in_sample, k = _importance_sample(fitted)
    doubts = list(fitted.posterior.diagnostics.problems)
    most_k = most_pareto_k(int(np.prod(fitted.posterior.shape)))
    note = "Pareto-smoothed importance sampling"
    note += "." if fitted.posterior.log_weights is None else ", corrected for the approximation."

    # Refits cannot clear the doubts about the fit itself, so then they are made only if asked for.
    worthwhile = repair and problem.data is not None and (refits is not None or not doubts)
    allowed = affordable_refits(fitted, refits) if worthwhile else 0
    if repair and (mended := _mend_by_matching(fitted, terms, k, most_k, allowed)):
        note += f" Moment matching mended {counted(mended, 'row')}."
    # A few refits cannot clear the flag from many rows, so they would be time lost.
    if 0 < len(failing := _failing_rows(k, most_k)) <= allowed:
        for row, (term, trusted) in zip(
            failing, refit_rows(fitted, failing, executor), strict=True
        ):
            if np.isfinite(term):
                terms[row] = term
            if trusted:
                k[row] = np.nan
        note += f" Refitted without each of {counted(len(failing), 'row')}."
    if len(failing := _failing_rows(k, most_k)):
        cure = (
            "Use kfold(), or loo(refits=...) to allow more refits; a heavier-tailed model may suit."
            if repair
            else "Call loo() first, which takes the time to mend them."
        )
        doubts.append(
            f"Pareto k is above {most_k:.2f} in {counted(len(failing), 'row')} "
            f"({listing(problem.observed.index[failing])}), so their terms may be too high. {cure}"
        )
    pareto_k = pd.Series(k, problem.observed.index, name="pareto_k")
    return scored(fitted, "loo", terms, np.sum(in_sample - terms), note, doubts, pareto_k=pareto_k)


def _failing_rows(k: Array, most_k: float) -> Array:
    """Return the rows whose Pareto k is too high, the worst first."""
    return np.array([row for row in np.argsort(-np.nan_to_num(k)) if k[row] > most_k], dtype=int)


def _mend_by_matching(fitted: Fitted, terms: Array, k: Array, most_k: float, refits: int) -> int:
    """Improve the failing rows' `terms` and `k` in place, and return how many no longer fail.

    It stops once more rows have resisted it than the `refits` that follow could mend, or once it
    proves fruitless.
    """
    failing = _failing_rows(k, most_k)
    # The importance engine refits in fewer evaluations than moment matching takes.
    left_to_refits = refits if fitted.by_importance else 0
    if not left_to_refits < len(failing) <= MOST_MATCHED or fitted.target.is_summed:
        return 0
    # Where it could not mend enough rows in time, more refits are the quicker cure.
    needed = (len(failing) - refits) * PASSES_FOR_A_ROW * int(np.prod(fitted.posterior.shape))
    if fitted.by_importance and not MATCHING_BUDGET.allows(needed, fitted.space.cost):
        return 0
    fitted, evaluations = fitted.with_coordinates, 0
    if fitted.posterior.unconstrained is None:
        return 0
    for done, row in enumerate(failing):
        resisted = np.sum(k[failing[:done]] > most_k)
        beyond_repair = resisted > refits or resisted == done >= FRUITLESS_ROWS
        if beyond_repair or not MATCHING_BUDGET.allows(evaluations, fitted.space.cost):
            break
        term, new_k, spent = match_moments(fitted, int(row), most_k)
        evaluations += spent
        if new_k < k[row]:
            terms[row], k[row] = term, new_k
    return len(failing) - len(_failing_rows(k, most_k))


def _importance_sample(fitted: Fitted) -> Array:
    """Return each row's leave-one-out term, in-sample log density and Pareto k: (3, rows).

    A draw's weight for a row is one over that row's likelihood.
    """
    posterior, has_many_rows = fitted.posterior, len(fitted.problem.observed) >= SMOOTH_ALL_BELOW
    log_weights, relative_ess = draw_log_weights(fitted), efficiency(posterior)
    correction = 0.0 if posterior.log_weights is None else posterior.log_weights

    def measure(values: Array, draw_numbers: Array) -> Array:
        shares = np.exp(log_weights[draw_numbers] - log_sum_exp(log_weights[draw_numbers]))
        centre, even = values.mean(axis=0), is_even(values) & has_many_rows
        with np.errstate(all="ignore"):
            ratios = np.exp(values - centre)
            terms = centre - np.log(shares @ (1 / ratios))
            in_sample = centre + np.log(shares @ ratios)
            k = np.where(even, rough_pareto_k(-np.log(ratios.min(axis=0)), len(values)), 0.0)
        # On only some of the draws, uneven rows are skipped: `by_row` asks again with them all.
        for column in np.flatnonzero(~even) if len(draw_numbers) == len(log_weights) else ():
            if np.ptp(row_values := values[:, column]) != 0:
                smoothed, k[column] = psis(correction - row_values, relative_ess)
                terms[column] = log_sum_exp(smoothed + row_values)
                in_sample[column] = log_sum_exp(log_weights + row_values)
        return np.array([terms, in_sample, k])

    return by_row(fitted, "LOO", measure)
