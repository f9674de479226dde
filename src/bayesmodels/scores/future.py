"""log p(row | earlier rows), with the parameters too learned from the earlier rows alone.

One posterior is reweighted from row to row, and refitted whenever the weights grow too uneven
(Buerkner, Gabry and Vehtari 2020). A row that lies beyond the draws is mended as any held-out one.
"""

from functools import cached_property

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

    @cached_property
    def times(self) -> Array:
        """The position of each row among all the times, of which some may be gaps."""
        return np.flatnonzero(self.data.table.has_data)

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        """log p(row | the rows at least `horizon` steps before it, parameters): (draws, rows)."""
        raise NotImplementedError

    def origins(self, horizon: int) -> Array:
        """For each row, how many rows are at least `horizon` steps before it."""
        return np.searchsorted(self.times, self.times - horizon, side="right")


def leave_future_out(
    fitted: Fitted, whole: Sequential, start: int, refits: int, horizon: int = 1
) -> PredictiveScore:
    """Each row from `start` on, scored by its forecast. `whole` is the fitted problem."""
    rows = range(len(whole.observed) - 1, start - 1, -1)
    terms, used, doubts = forecast_terms(fitted, whole, rows, refits, horizon)
    inside = whole.ahead(thin(fitted.draws, 1000), slice(start, None), horizon)
    p = float(np.sum(log_mean_exp(inside) - terms))
    note = f"{reach(horizon)} ahead, after {counted(start, 'row')}, with {counted(used, 'refit')}."
    pointwise = pd.Series(terms, whole.observed.index[start:], name="lfo")
    return PredictiveScore("lfo", pointwise, p, not doubts, " ".join([note, *doubts]))


def reach(horizon: int) -> str:
    return "One step" if horizon == 1 else f"{horizon:,} steps"


def forecast_terms(
    fitted: Fitted, whole: Sequential, rows: range, most_refits: int, horizon: int = 1
) -> tuple[Array, int, list[str]]:
    """The terms of these rows of `whole`, how many refits they took, and any doubts.

    `fitted` has seen the first rows of `whole`, and `rows` lead away from the last of those.
    """
    first, end = min(rows), max(rows) + 1
    if count_draws(fitted.draws) == 1:
        return whole.ahead(fitted.draws, slice(first, end), horizon)[0], 0, []
    terms, refits, uneven, unsure = np.empty(end - first), 0, 0, []
    doubts = list(fitted.posterior.diagnostics.problems)
    origins = whole.origins(horizon)
    own, log_weights = _weighted_terms(fitted, whole, first, end, horizon)
    with progress("Leave-future-out", len(rows), fitted.sampling.progressbar) as advance:
        for row in rows:
            known = int(origins[row])
            smoothed, k = psis(log_weights[known - origins[first]])
            terms[row - first] = log_sum_exp(smoothed + own[row - first])
            even = k <= most_pareto_k(len(smoothed))
            shares = (smoothed + own[row - first])[:, None]
            if not (even and average_error(shares, efficiency(fitted.posterior))[0] <= TERM_SE):
                if len(fitted.problem.observed) != known and refits < most_refits:
                    fitted = fitted.refitted(whole.subset(np.arange(known)), "before", known)
                    problems, refits = fitted.posterior.diagnostics.problems, refits + 1
                    doubts = doubts or [f"In a refit: {problem}" for problem in problems]
                    own, log_weights = _weighted_terms(fitted, whole, first, end, horizon)
                if len(fitted.problem.observed) == known:
                    new = _later_row(whole, known, row, horizon)
                    found = held_out_terms(fitted, new, most_refits - refits)
                    terms[row - first], refits = found.values[0], refits + found.refitted
                    unsure += [row] * bool(found.unsure[0])
                elif even:
                    unsure.append(row)
                else:
                    uneven += 1
            advance(1)
    if uneven:
        doubts.append(f"The importance weights of {uneven:,} rows are uneven. Allow more refits.")
    return terms, refits, doubts + tail_doubts(whole.observed.index[sorted(unsure)])


def _later_row(whole: Sequential, known: int, row: int, horizon: int) -> NewRows:
    return NewRows(
        whole.observed.index[[row]],
        lambda draws, _: whole.ahead(draws, np.array([row]), horizon),
        lambda _: whole.subset(np.append(np.arange(known), row)),
    )


def _weighted_terms(
    fitted: Fitted, whole: Sequential, first: int, end: int, horizon: int
) -> tuple[Array, Array]:
    """The (rows, draws) terms given the parameters, and the draws' log weights at each origin."""
    count, origin = count_draws(fitted.draws), whole.origins(horizon)[first]
    most = max(FEWEST_DRAWS, int(MOST_CELLS / (end - origin) / 2))
    thinned = slice(None, None, -(-count // most))
    draws, seen = take(fitted.draws, thinned), len(fitted.problem.observed) - origin
    steps = whole.ahead(draws, slice(origin, end)).T
    terms = steps if horizon == 1 else whole.ahead(draws, slice(first, end), horizon).T
    approximate = fitted.posterior.kind == "approximation"
    own = fitted.with_coordinates.posterior.log_weights if approximate else None
    earlier, later = -np.cumsum(steps[:seen][::-1], axis=0)[::-1], np.cumsum(steps[seen:], axis=0)
    log_weights = np.vstack([earlier, np.zeros(steps.shape[1]), later])
    return terms, log_weights if own is None else log_weights + own[thinned]
