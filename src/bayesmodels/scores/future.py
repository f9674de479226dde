"""Leave-future-out: log p(row | earlier rows), with the parameters too learned from those alone.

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
"""The rows x draws numbers that are held at once, or 160 MB. A long series gets fewer draws."""
FEWEST_DRAWS = 500
"""However long the series, Pareto smoothing needs about this many."""
SMOOTHING_ROW_COST = 150.0
"""Roughly the nanoseconds that a forward and a backward pass spend on a row, with a few states."""
IN_SAMPLE_DRAWS = 1000
"""The draws for the effective number of parameters, which need not be precise."""


class Sequential(Problem):
    """A problem whose rows come in the order of time."""

    independent = False

    @cached_property
    def times(self) -> Array:
        """The position of each row among all the times, of which some may be gaps."""
        return np.flatnonzero(self.data.table.has_data)

    @property
    def pass_cost(self) -> float:
        return SMOOTHING_ROW_COST * len(self.times)

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        """Return log p(row | the rows at least `horizon` steps before it, parameters): (draws, rows)."""
        raise NotImplementedError

    def origins(self, horizon: int) -> Array:
        """Return, for each row, how many rows are at least `horizon` steps before it."""
        return np.searchsorted(self.times, self.times - horizon, side="right")


def leave_future_out(
    fitted: Fitted, whole: Sequential, start: int, refits: int, horizon: int = 1
) -> PredictiveScore:
    """Score each row from `start` on by its forecast. `whole` is the fitted problem."""
    rows = range(len(whole.observed) - 1, start - 1, -1)
    terms, refits_used, doubts = forecast_terms(fitted, whole, rows, refits, horizon)
    in_sample = whole.ahead(thin(fitted.draws, IN_SAMPLE_DRAWS), slice(start, None), horizon)
    p = float(np.sum(log_mean_exp(in_sample) - terms))
    note = (
        f"{horizon_in_words(horizon)} ahead, after {counted(start, 'row')}, with "
        f"{counted(refits_used, 'refit')}."
    )
    pointwise = pd.Series(terms, whole.observed.index[start:], name="lfo")
    return PredictiveScore("lfo", pointwise, p, not doubts, " ".join([note, *doubts]))


def horizon_in_words(horizon: int) -> str:
    """Put a forecast's horizon in words, to start a sentence."""
    return "One step" if horizon == 1 else f"{horizon:,} steps"


def forecast_terms(
    fitted: Fitted, whole: Sequential, rows: range, most_refits: int, horizon: int = 1
) -> tuple[Array, int, list[str]]:
    """Return the terms of these rows of `whole`, how many refits they took, and any doubts.

    `fitted` has seen the first rows of `whole`, and `rows` lead away from the last of those.
    """
    first, end = min(rows), max(rows) + 1
    if count_draws(fitted.draws) == 1:
        return whole.ahead(fitted.draws, slice(first, end), horizon)[0], 0, []
    terms, refits, uneven_count, unsure_rows = np.empty(end - first), 0, 0, []
    doubts = list(fitted.posterior.diagnostics.problems)
    origins = whole.origins(horizon)
    log_likelihoods, log_weights = _weighted_terms(fitted, whole, first, end, horizon)
    with progress("Leave-future-out", len(rows), fitted.sampling.progressbar) as advance:
        for row in rows:
            rows_known = int(origins[row])
            smoothed, k = psis(log_weights[rows_known - origins[first]])
            terms[row - first] = log_sum_exp(smoothed + log_likelihoods[row - first])
            is_even = k <= most_pareto_k(len(smoothed))
            log_summands = (smoothed + log_likelihoods[row - first])[:, None]
            if not (
                is_even and average_error(log_summands, efficiency(fitted.posterior))[0] <= TERM_SE
            ):
                # Reweighting has failed. Fit the rows before this one, and score it as a new row.
                if len(fitted.problem.observed) != rows_known and refits < most_refits:
                    fitted = fitted.refitted(
                        whole.subset(np.arange(rows_known)), "before", rows_known
                    )
                    problems, refits = fitted.posterior.diagnostics.problems, refits + 1
                    doubts = doubts or [f"In a refit: {problem}" for problem in problems]
                    log_likelihoods, log_weights = _weighted_terms(
                        fitted, whole, first, end, horizon
                    )
                if len(fitted.problem.observed) == rows_known:
                    new = _later_row(whole, rows_known, row, horizon)
                    held_out = held_out_terms(fitted, new, most_refits - refits)
                    terms[row - first], refits = held_out.values[0], refits + held_out.refitted
                    if held_out.unsure[0]:
                        unsure_rows.append(row)
                elif is_even:
                    unsure_rows.append(row)
                else:
                    uneven_count += 1
            advance(1)
    if uneven_count:
        doubts.append(
            f"The importance weights of {uneven_count:,} rows are uneven. Allow more refits."
        )
    return terms, refits, doubts + tail_doubts(whole.observed.index[sorted(unsure_rows)])


def _later_row(whole: Sequential, known: int, row: int, horizon: int) -> NewRows:
    """Describe one row of `whole` as new to a fit of its first `known` rows."""
    return NewRows(
        whole.observed.index[[row]],
        lambda draws, _: whole.ahead(draws, np.array([row]), horizon),
        lambda _: whole.subset(np.append(np.arange(known), row)),
    )


def _weighted_terms(
    fitted: Fitted, whole: Sequential, first: int, end: int, horizon: int
) -> tuple[Array, Array]:
    """Return the log likelihood of each forecast, (rows, draws), and the log weights, (origins, draws).

    The weights at an origin divide out the rows after it that the fit has seen, or multiply in the
    rows before it that the fit has not.
    """
    count, origin = count_draws(fitted.draws), whole.origins(horizon)[first]
    most_draws = max(FEWEST_DRAWS, int(MOST_CELLS / (end - origin) / 2))
    thinned = slice(None, None, -(-count // most_draws))
    draws, seen = take(fitted.draws, thinned), len(fitted.problem.observed) - origin
    one_step = whole.ahead(draws, slice(origin, end)).T
    terms = one_step if horizon == 1 else whole.ahead(draws, slice(first, end), horizon).T
    approximate = fitted.posterior.kind == "approximation"
    correction = fitted.with_coordinates.posterior.log_weights if approximate else None
    earlier, later = (
        -np.cumsum(one_step[:seen][::-1], axis=0)[::-1],
        np.cumsum(one_step[seen:], axis=0),
    )
    log_weights = np.vstack([earlier, np.zeros(one_step.shape[1]), later])
    return terms, log_weights if correction is None else log_weights + correction[thinned]
