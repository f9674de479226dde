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
from bayesmodels.problem import Data, Evidence, Problem, Unavailable
from bayesmodels.scores.evidence import estimate
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.moment_matching import MATCHING_BUDGET, match_new_row
from bayesmodels.scores.pointwise import TERM_SE, affordable_refits, efficiency, rows_at_once

FINE_SE = TERM_SE / 4
"""A term with a larger error is worth moment matching, though not a refit."""
FAR_SDS = 6.0
"""A posterior that a row moves by more sds than this may have other modes, which moved draws would miss."""
UNSOUND_FIT_REFITS = 3
"""Refits cannot clear the doubts about a fit itself, so such a fit gets few, for its worst rows."""


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows that a fit has not seen, numbered from zero."""

    index: pd.Index
    log_likelihood: Callable[[Draws, Array], Array]
    """Gives log p(row | fitted rows, parameters) for some of these rows: (draws, rows)."""
    joined: Callable[[int], Problem]
    """Gives the fitted problem with one of these rows added."""
    alone: Callable[[Array], Problem] | None = None
    """Gives some of these rows as a problem, if they are independent, for a closed form to score."""


@dataclass(frozen=True, eq=False)
class HeldOutTerms:
    """The log densities of new rows, in the model's units, and how many needed each kind of repair."""

    values: Array
    unsure: Array
    """For each row, whether its term could not be mended."""
    matched: int = 0
    refitted: int = 0


def rows_of(whole: Problem, seen: Array, new: Array) -> NewRows:
    """Describe the `new` rows of a problem, for a fit to its `seen` rows. Both are row numbers."""

    hidden = whole.hiding(seen)

    def joined(row: int) -> Problem:
        return whole.subset(np.union1d(seen, new[row]))

    def log_likelihood(draws: Draws, rows: Array) -> Array:
        if whole.independent:
            return hidden.log_likelihood(draws, new[rows])
        return whole.log_likelihood_given(draws, seen, new[rows])

    alone = (lambda rows: whole.subset(new[rows])) if whole.independent else None
    return NewRows(whole.observed.index[new], log_likelihood, joined, alone)


def _users_rows(problem: Problem, held: Problem, data: Data) -> NewRows:
    """Describe a user's new `data`, where `held` is the fitted `problem` bound to them alone."""
    count, index = len(problem.observed), held.observed.index

    @cache
    def among_all() -> NewRows:
        """Join the old and new rows, which is put off until a row needs it."""
        whole = problem.with_data(problem.data.followed_by(data))
        rows = _positions_of_new_rows(whole, count, held)
        return rows_of(whole, np.delete(np.arange(count + len(rows)), rows), rows)

    if not problem.independent:
        return NewRows(index, among_all().log_likelihood, among_all().joined)
    return NewRows(index, held.log_likelihood, lambda row: among_all().joined(row), held.subset)


def log_predictive(
    fitted: Fitted, held: Problem, data: Data, refits: int | None
) -> tuple[Array, list[str]]:
    """Return the terms of `held`, which is the problem bound to these new `data`, and any doubts."""
    if refits is not None:
        refits = affordable_refits(fitted, refits)
    if solution := fitted.closed_form:
        return solution.log_predictive(held), []
    terms = held_out_terms(fitted, _users_rows(fitted.problem, held, data), refits)
    return terms.values, tail_doubts(held.observed.index[terms.unsure])


def held_out_terms(fitted: Fitted, new: NewRows, refits: int | None) -> HeldOutTerms:
    """Compute the term of each new row, with at most so many refits.

    Rows whose plain average is rough get the closed form if there is one. Otherwise they get moment
    matching, and then a ratio of evidences, with the least likely rows first.
    """
    terms, errors = _plain_averages(fitted, new)
    rough = np.array([row for row in np.argsort(-errors) if errors[row] > FINE_SE], dtype=int)
    if not len(rough):
        return HeldOutTerms(terms, errors > TERM_SE)
    if new.alone and not isinstance(solution := fitted.problem.exact, Unavailable):
        terms[rough] = solution.log_predictive(new.alone(rough))
        return HeldOutTerms(terms, np.zeros(len(terms), bool))

    rough = rough[np.lexsort((terms[rough], errors[rough] <= TERM_SE))]
    matched, moved_far = _mend_by_matching(fitted, new, rough, terms, errors)
    pending = [*rough[errors[rough] > TERM_SE], *moved_far]
    pending = pending[: allowed_refits(fitted, refits)] if pending else []
    refitted = _mend_by_evidences(fitted, new, pending, terms, errors)
    return HeldOutTerms(terms, errors > TERM_SE, matched, refitted)


def _mend_by_matching(
    fitted: Fitted, new: NewRows, rows: Array, terms: Array, errors: Array
) -> tuple[int, list[int]]:
    """Improve these rows' `terms` and `errors` in place by moment matching, within the budget.

    It returns how many were improved, and those that moved the draws too far to be sure of.
    """
    if not _can_match(fitted):
        return 0, []
    improved, moved_far, evaluations = 0, [], 0
    for row in rows.tolist():
        if not MATCHING_BUDGET.allows(evaluations, fitted.with_coordinates.space.cost):
            break
        matched = match_new_row(fitted.corrected.with_coordinates, partial(_one_row, new, row), row)
        evaluations += matched.evaluations
        if matched.error < errors[row]:
            terms[row], errors[row] = matched.term, matched.error
            improved += 1
            if matched.distance > FAR_SDS and matched.error <= TERM_SE:
                moved_far.append(row)
    return improved, moved_far


def _mend_by_evidences(
    fitted: Fitted, new: NewRows, rows: list[int], terms: Array, errors: Array
) -> int:
    """Replace these rows' `terms` in place by log p(fitted rows, row) - log p(fitted rows).

    An unreliable ratio replaces only a term that is unreliable too. It returns the refits made.
    """
    if not rows or (before := _evidence_or_none(lambda: fitted)) is None:
        return 0
    refitted = 0
    for row in rows:
        if (after := _evidence_or_none(partial(_with_row, fitted, new, int(row)))) is None:
            continue
        refitted += 1
        reliable = before.reliable and after.reliable
        if reliable or errors[row] > TERM_SE:
            terms[row], errors[row] = after.log - before.log, 0.0 if reliable else np.inf
    return refitted


def allowed_refits(fitted: Fitted, refits: int | None) -> int:
    """Return the most refits for held-out rows: the user's limit, or what is affordable and useful."""
    allowed = affordable_refits(fitted, refits)
    return (
        allowed
        if refits is not None or fitted.posterior.diagnostics.ok
        else min(allowed, UNSOUND_FIT_REFITS)
    )


def repairs(matched: int, refitted: int) -> str:
    """Write the sentences on repairs that a score's note gains, each after a space."""
    matching = f" Moment matching mended {counted(matched, 'row')}." if matched else ""
    refitting = f" Refitted with each of {counted(refitted, 'row')}." if refitted else ""
    return matching + refitting


def tail_doubts(labels: pd.Index) -> list[str]:
    """Write the doubt about the rows that could not be mended, if there are any."""
    if not len(labels):
        return []
    return [
        f"The draws do not reach far enough into the tails for {counted(len(labels), 'row')} "
        f"({listing(labels)}), whose log density may be much too low. Allow more refits with "
        "refits=...; a heavier-tailed model may suit."
    ]


def _plain_averages(fitted: Fitted, new: NewRows) -> tuple[Array, Array]:
    """Return the log of each row's mean likelihood over the draws, and its error, which is zero for
    a point fit."""
    draws, rows = fitted.draws, np.arange(len(new.index))
    terms, errors = np.zeros((2, len(rows)))
    for outer in rows_at_once(fitted.problem, len(rows), count_draws(draws)):
        log_likelihoods = new.log_likelihood(draws, rows[outer])
        for inner in blocks(log_likelihoods.shape[1], len(log_likelihoods)):
            terms[rows[outer][inner]] = log_mean_exp(log_likelihoods[:, inner])
            if len(log_likelihoods) > 1:
                block_errors = average_error(
                    log_likelihoods[:, inner], efficiency(fitted.posterior)
                )
                errors[rows[outer][inner]] = block_errors
    return terms, errors


def _positions_of_new_rows(whole: Problem, count: int, held: Problem) -> Array:
    """Find the rows of `held` in `whole`, which joins them to `count` fitted rows.

    They are usually last. But if a model has several observed variables, each has its new rows at
    its own end, so they are looked up by value, from the last backwards.
    """
    joined, new = whole.observed.values, held.observed.values
    if len(joined) != count + len(new):
        raise MethodError("The new rows cannot be told from the fitted ones once they are joined.")
    positions, position = np.empty(len(new), int), len(joined)
    if np.array_equal(joined[count:], new, equal_nan=True) or joined.shape[1] != new.shape[1]:
        return np.arange(count, len(joined))
    for row in reversed(range(len(new))):
        same = (joined[:position] == new[row]) | (np.isnan(joined[:position]) & np.isnan(new[row]))
        if not same.all(axis=1).any():
            return np.arange(count, len(joined))  # it codes its values anew
        positions[row] = position = np.flatnonzero(same.all(axis=1))[-1]
    return positions


def _can_match(fitted: Fitted) -> bool:
    """Whether the fit has draws in coordinates that moment matching can move."""
    if fitted.target.is_summed or fitted.with_coordinates.posterior.unconstrained is None:
        return False
    return fitted.posterior.kind == "sample" or fitted.corrected.posterior.diagnostics.ok


def _one_row(new: NewRows, row: int, draws: Draws) -> Array:
    return new.log_likelihood(draws, np.array([row]))[:, 0]


def _with_row(fitted: Fitted, new: NewRows, row: int) -> Fitted:
    return fitted.unfitted(new.joined(row), "with", row)


def _evidence_or_none(make_fit: Callable[[], Fitted]) -> Evidence | None:
    """Estimate the evidence of a fit that is made on demand, to half a term's error, if that can be done."""
    try:
        evidence = estimate(make_fit(), "auto", TERM_SE / 2)
    except BayesModelsError:
        return None
    return evidence if np.isfinite(evidence.log) else None
