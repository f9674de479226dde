"""log p(new row | fitted rows): an average over the draws, checked, and mended in the tails.

The parameters that explain a surprising row lie beyond every draw, so the average is then far too
low. Such a row gets draws that are moved towards it, or a ratio of evidences with and without it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, log_mean_exp
from bayesmodels.engines.importance import average_error
from bayesmodels.errors import BayesModelsError, MethodError, counted, listing
from bayesmodels.problem import Data, Evidence, Problem
from bayesmodels.scores.evidence import estimate
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.moment_matching import MATCHING_BUDGET, match_new_row
from bayesmodels.scores.pointwise import TERM_SE, affordable_refits, efficiency, rows_at_once

FINE_SE = TERM_SE / 4
"""A term with a larger error is worth moment matching, though not a refit."""
FAR_SDS = 6.0
"""A posterior that a row moves further may have other modes, which moved draws would miss."""


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows that a fit has not seen, numbered from zero."""

    index: pd.Index
    log_likelihood: Callable[[Draws, Array], Array]
    """log p(row | fitted rows, parameters): (draws, rows)."""
    joined: Callable[[int], Problem]
    """The fitted problem with one of these rows too."""
    alone: Callable[[Array], Problem] | None = None
    """Some of these rows as a problem, if a closed form can score them so."""


@dataclass(frozen=True, eq=False)
class Terms:
    """Log densities in the model's units, and what it took to get them."""

    values: Array
    unsure: Array
    """For each row, whether its term could not be mended."""
    matched: int = 0
    refitted: int = 0


def rows_of(whole: Problem, seen: Array, new: Array) -> NewRows:
    """The `new` rows of a problem, for a fit to its `seen` rows."""

    hidden = whole.hiding(seen)

    def joined(row: int) -> Problem:
        return whole.subset(np.union1d(seen, new[row]))

    def log_likelihood(draws: Draws, rows: Array) -> Array:
        if whole.independent:
            return hidden.log_likelihood(draws, new[rows])
        # Its terms are given all other rows, so the other new ones must be taken away.
        places = np.searchsorted(seen, new)[:, None]
        return np.hstack([joined(row).log_likelihood(draws, places[row]) for row in rows])

    alone = (lambda rows: whole.subset(new[rows])) if whole.independent else None
    return NewRows(whole.observed.index[new], log_likelihood, joined, alone)


def _users_rows(problem: Problem, held: Problem, data: Data) -> NewRows:
    count, index = len(problem.observed), held.observed.index

    @cache
    def among_all() -> NewRows:
        whole = problem.with_data(problem.data.followed_by(data))
        rows = _places(whole, count, held)
        return rows_of(whole, np.delete(np.arange(count + len(rows)), rows), rows)

    if not problem.independent:
        return NewRows(index, among_all().log_likelihood, among_all().joined)
    return NewRows(index, held.log_likelihood, lambda row: among_all().joined(row), held.subset)


def log_predictive(
    fitted: Fitted, held: Problem, data: Data, refits: int | None
) -> tuple[Array, list[str]]:
    """The terms of `held`, the problem with these new `data`, and any doubts."""
    if refits is not None:
        refits = affordable_refits(fitted, refits)
    if solution := fitted.closed_form:
        return solution.log_predictive(held), []
    found = held_out_terms(fitted, _users_rows(fitted.problem, held, data), refits)
    return found.values, tail_doubts(held.observed.index[found.unsure])


def held_out_terms(fitted: Fitted, new: NewRows, refits: int | None) -> Terms:
    """The term of each new row, with at most so many refits. The least likely rows come first."""
    terms, errors = _averages(fitted, new)
    rough = np.array([row for row in np.argsort(-errors) if errors[row] > FINE_SE], dtype=int)
    if not len(rough):
        return Terms(terms, errors > TERM_SE)
    if new.alone and not isinstance(solution := fitted.problem.exact, str):
        terms[rough] = solution.log_predictive(new.alone(rough))
        return Terms(terms, np.zeros(len(terms), bool))

    rough = rough[np.lexsort((terms[rough], errors[rough] <= TERM_SE))]
    matched, far, evaluations = 0, [], 0
    for row in rough if _can_match(fitted) else ():
        if not MATCHING_BUDGET.allows(evaluations, fitted.with_coordinates.space.cost):
            break
        found = match_new_row(
            fitted.corrected.with_coordinates, partial(_one_row, new, row), int(row)
        )
        evaluations += found.evaluations
        if found.error < errors[row]:
            terms[row], errors[row], matched = found.term, found.error, matched + 1
            far += [row] * (found.distance > FAR_SDS and found.error <= TERM_SE)

    pending = [*rough[errors[rough] > TERM_SE], *far]
    pending = pending[: allowed_refits(fitted, refits)] if pending else []
    before = _evidence(lambda: fitted) if pending else None
    refitted = 0
    for row in pending if before else ():
        after = _evidence(partial(_with_row, fitted, new, int(row)))
        refitted += after is not None
        if before and after and ((before.reliable and after.reliable) or errors[row] > TERM_SE):
            terms[row] = after.log - before.log
            errors[row] = 0.0 if before.reliable and after.reliable else np.inf
    return Terms(terms, errors > TERM_SE, matched, refitted)


def allowed_refits(fitted: Fitted, refits: int | None) -> int:
    """Refits cannot clear the doubts about a fit itself, so unasked it gets few, for the worst rows."""
    allowed = affordable_refits(fitted, refits)
    return allowed if refits is not None or fitted.posterior.diagnostics.ok else min(allowed, 3)


def repairs(matched: int, refitted: int) -> str:
    """The sentences that a score's note gains."""
    first = f" Moment matching mended {counted(matched, 'row')}." * bool(matched)
    return first + f" Refitted with each of {counted(refitted, 'row')}." * bool(refitted)


def tail_doubts(labels: pd.Index) -> list[str]:
    """What to say of the rows that could not be mended."""
    doubt = (
        f"The draws do not reach far enough into the tails for {counted(len(labels), 'row')} "
        f"({listing(labels)}), whose log density may be much too low. Allow more refits with "
        "refits=...; a heavier-tailed model may suit."
    )
    return [doubt] * bool(len(labels))


def _averages(fitted: Fitted, new: NewRows) -> tuple[Array, Array]:
    """Each row's plain average, and its error. A single point has no other value to miss."""
    draws, rows = fitted.draws, np.arange(len(new.index))
    terms, errors = np.zeros((2, len(rows)))
    for outer in rows_at_once(fitted.problem, len(rows), count_draws(draws)):
        values = new.log_likelihood(draws, rows[outer])
        for inner in blocks(values.shape[1], len(values)):
            terms[rows[outer][inner]] = log_mean_exp(values[:, inner])
            if len(values) > 1:
                found = average_error(values[:, inner], efficiency(fitted.posterior))
                errors[rows[outer][inner]] = found
    return terms, errors


def _places(whole: Problem, count: int, held: Problem) -> Array:
    """Where the new rows are among all. With several observed variables, each has its own at its end."""
    old, new = whole.observed.values, held.observed.values
    if len(old) != count + len(new):
        raise MethodError("The new rows cannot be told from the fitted ones once they are joined.")
    places, place = np.empty(len(new), int), len(old)
    if np.array_equal(old[count:], new, equal_nan=True) or old.shape[1] != new.shape[1]:
        return np.arange(count, len(old))
    for row in reversed(range(len(new))):
        same = (old[:place] == new[row]) | (np.isnan(old[:place]) & np.isnan(new[row]))
        if not same.all(axis=1).any():
            return np.arange(count, len(old))  # it codes its values anew
        places[row] = place = np.flatnonzero(same.all(axis=1))[-1]
    return places


def _can_match(fitted: Fitted) -> bool:
    if fitted.with_coordinates.posterior.unconstrained is None:
        return False
    return fitted.posterior.kind == "sample" or fitted.corrected.posterior.diagnostics.ok


def _one_row(new: NewRows, row: int, draws: Draws) -> Array:
    return new.log_likelihood(draws, np.array([row]))[:, 0]


def _with_row(fitted: Fitted, new: NewRows, row: int) -> Fitted:
    return fitted.unfitted(new.joined(row), "with", row)


def _evidence(source: Callable[[], Fitted]) -> Evidence | None:
    try:
        found = estimate(source(), "auto", TERM_SE / 2)
    except BayesModelsError:
        return None
    return found if np.isfinite(found.log) else None
