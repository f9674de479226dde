"""log p(row | earlier rows), with the parameters too learned from the earlier rows alone.

One posterior is reweighted from row to row, and refitted whenever the weights grow too uneven
(Buerkner, Gabry and Vehtari 2020). A row that lies beyond the draws is mended as any held-out one.
"""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import (
    Array,
    Draws,
    Rows,
    count_draws,
    log_mean_exp,
    log_sum_exp,
    take,
    thin,
)
from bayesmodels.core.progress import progress
from bayesmodels.engines.importance import average_error, most_pareto_k, psis
from bayesmodels.errors import counted
from bayesmodels.problem import Problem
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.held_out import NewRows, held_out_terms, tail_doubts
from bayesmodels.scores.pointwise import TERM_SE, PredictiveScore, efficiency

MOST_CELLS = 2e7
FEWEST_DRAWS = 500


class Sequential(Problem):
    """A problem whose rows come in order."""

    independent = False

    def one_step(self, draws: Draws, rows: Rows) -> Array:
        """log p(row | earlier rows, parameters): (draws, rows)."""
        raise NotImplementedError


def leave_future_out(fitted: Fitted, whole: Sequential, start: int, refits: int) -> PredictiveScore:
    """Each row from `start` on, scored by its forecast. `whole` is the fitted problem."""
    rows = range(len(whole.observed) - 1, start - 1, -1)
    terms, used, doubts = one_step_ahead(fitted, whole, rows, refits)
    inside = whole.one_step(thin(fitted.draws, 1000), slice(start, None))
    p = float(np.sum(log_mean_exp(inside) - terms))
    note = f"One step ahead, after {counted(start, 'row')}, with {counted(used, 'refit')}."
    pointwise = pd.Series(terms, whole.observed.index[start:], name="lfo")
    return PredictiveScore("lfo", pointwise, p, not doubts, " ".join([note, *doubts]))


def one_step_ahead(
    fitted: Fitted, whole: Sequential, rows: range, most_refits: int
) -> tuple[Array, int, list[str]]:
    """The terms of these rows of `whole`, how many refits they took, and any doubts.

    `fitted` has seen the first rows of `whole`, and `rows` lead away from the last of those.
    """
    first, end = min(rows), max(rows) + 1
    if count_draws(fitted.draws) == 1:
        return whole.one_step(fitted.draws, slice(first, end))[0], 0, []
    terms, refits, uneven, unsure = np.empty(end - first), 0, 0, []
    doubts = list(fitted.posterior.diagnostics.problems)
    own, log_weights = _weighted_terms(fitted, whole, first, end)
    with progress("Leave-future-out", len(rows), fitted.sampling.progressbar) as advance:
        for row in rows:
            if rows.step < 0:
                log_weights = log_weights - own[row - first]
            smoothed, k = psis(log_weights)
            terms[row - first] = log_sum_exp(smoothed + own[row - first])
            even = k <= most_pareto_k(len(smoothed))
            shares = (smoothed + own[row - first])[:, None]
            if not (even and average_error(shares, efficiency(fitted.posterior))[0] <= TERM_SE):
                if len(fitted.problem.observed) != row and refits < most_refits:
                    fitted = fitted.refitted(whole.subset(np.arange(row)), "before", row)
                    problems, refits = fitted.posterior.diagnostics.problems, refits + 1
                    doubts = doubts or [f"In a refit: {problem}" for problem in problems]
                    own, log_weights = _weighted_terms(fitted, whole, first, end)
                if len(fitted.problem.observed) == row:
                    found = held_out_terms(fitted, _next_row(whole, row), most_refits - refits)
                    terms[row - first], refits = found.values[0], refits + found.refitted
                    unsure += [row] * bool(found.unsure[0])
                elif even:
                    unsure.append(row)
                else:
                    uneven += 1
            if rows.step > 0:
                log_weights = log_weights + own[row - first]
            advance(1)
    if uneven:
        doubts.append(f"The importance weights of {uneven:,} rows are uneven. Allow more refits.")
    return terms, refits, doubts + tail_doubts(whole.observed.index[sorted(unsure)])


def _next_row(whole: Sequential, row: int) -> NewRows:
    return NewRows(
        whole.observed.index[[row]],
        lambda draws, _: whole.one_step(draws, np.array([row])),
        lambda _: whole.subset(np.arange(row + 1)),
    )


def _weighted_terms(fitted: Fitted, whole: Sequential, first: int, end: int) -> tuple[Array, Array]:
    """The (rows, draws) terms given the parameters, and the draws' own log weights."""
    count = count_draws(fitted.draws)
    most = max(FEWEST_DRAWS, int(MOST_CELLS / (end - first)))
    thinned = slice(None, None, -(-count // most))
    terms = whole.one_step(take(fitted.draws, thinned), slice(first, end)).T
    approximate = fitted.posterior.kind == "approximation"
    log_weights = fitted.with_coordinates.posterior.log_weights if approximate else None
    return terms, (np.zeros(count) if log_weights is None else log_weights)[thinned]
