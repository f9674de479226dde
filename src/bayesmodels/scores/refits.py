"""Cross-validation by fitting again without some rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.core.executors import Workers, spread
from bayesmodels.engines.diagnostics import check_chains, effective_size
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.engines.importance import MOST_K, psis
from bayesmodels.errors import BayesModelsError, MethodError
from bayesmodels.problem import Unavailable
from bayesmodels.scores.evidence import estimate
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.held_out import (
    HeldOutTerms,
    allowed_refits,
    held_out_terms,
    repairs,
    rows_of,
    tail_doubts,
)
from bayesmodels.scores.pointwise import TERM_SE, PredictiveScore, by_row, require_draws, scored

DEFAULT_FOLDS = 10
"""The usual number: each fit sees nine tenths of the rows."""
FOLD_REFITS = 0.25
"""The share of the usual refits that the rows of one fold may have, since every fold may need some."""
BRIEF_GIBBS = Gibbs(budget=0.5)
"""A refit for one row needs only that row's average, and not for every variable to mix."""
MOST_TERM_RHAT = 1.05
"""The limit for that one average. It is looser than a fit's, as its error is checked too."""


def refit_rows(fitted: Fitted, rows: Array, executor: Workers) -> list[tuple[float, bool]]:
    """Refit without each row in turn, and return its term and whether that can be trusted."""
    work = partial(_leave_out, fitted)
    return spread(work, rows.tolist(), executor, "Refitting", fitted.sampling.progressbar)


def kfold(
    fitted: Fitted,
    k: int | None,
    refits: int | None,
    executor: Workers,
    groups: Array | None = None,
) -> PredictiveScore:
    """Estimate log p(row | the rows outside its fold) for every row.

    `groups` numbers each row's group from zero, if folds are to hold whole groups.
    """
    require_draws(fitted, "K-fold cross-validation")
    problem, count = fitted.problem, len(fitted.problem.observed)
    if problem.data is None:
        raise MethodError(f"{problem.description.name} cannot be refitted on part of its rows.")
    units = np.arange(count) if groups is None else groups
    unit_count = int(units.max()) + 1
    k = limits.whole_number("k", min(DEFAULT_FOLDS, unit_count) if k is None else k, 2, unit_count)
    # Not the fit's seed: models are compared row by row, so they must share their folds.
    units_by_fold = np.array_split(np.random.default_rng(0).permutation(unit_count), k)
    folds = [np.flatnonzero(np.isin(units, fold_units)) for fold_units in units_by_fold]
    results = spread(
        partial(_hold_out, fitted, refits), folds, executor, "K-fold", fitted.sampling.progressbar
    )
    terms, unsure, doubts = np.empty(count), np.empty(count, bool), list[str]()
    for fold, (held_out, problems) in zip(folds, results, strict=True):
        terms[fold], unsure[fold] = held_out.values, held_out.unsure
        doubts = doubts or [f"In a refit: {problem}" for problem in problems]
    p = np.sum(by_row(fitted, "K-fold", lambda values, _: log_mean_exp(values)[None]) - terms)
    mended = repairs(
        sum(part.matched for part, _ in results), sum(part.refitted for part, _ in results)
    )
    doubts += tail_doubts(problem.observed.index[unsure])
    note = f"{k}-fold cross-validation.{mended}"
    new_groups = "Folds hold whole groups, so it scores a row of a new group."
    predicted = None if groups is None else new_groups
    return scored(fitted, "kfold", terms, p, note, doubts, predicted=predicted)


def _without(fitted: Fitted, rows: Array, brief: bool = False) -> Fitted:
    """Fit the problem again without these rows."""
    problem = fitted.problem
    rest = np.setdiff1d(np.arange(len(problem.observed)), rows)
    if brief and fitted.posterior.method == "gibbs":
        fitted = replace(fitted, engine=BRIEF_GIBBS)
    return fitted.refitted(problem.subset(rest), "without", rows.tolist())


def _hold_out(
    fitted: Fitted, refits: int | None, rows: Array
) -> tuple[HeldOutTerms, tuple[str, ...]]:
    """Score one fold's rows by a fit to the others. Return their terms, and that fit's problems."""
    refit, problem = _without(fitted, rows), fitted.problem
    new = rows_of(problem, np.delete(np.arange(len(problem.observed)), rows), rows)
    solution, problems = refit.problem.exact, refit.posterior.diagnostics.problems
    if not isinstance(solution, Unavailable):
        if new.alone:
            terms = solution.log_predictive(new.alone(np.arange(len(rows))))
            return HeldOutTerms(terms, np.zeros(len(rows), bool)), problems
    elif refits is None:
        refits = int(np.ceil(FOLD_REFITS * allowed_refits(refit, None)))
    return held_out_terms(refit, new, refits), problems


def _leave_out(fitted: Fitted, row: int) -> tuple[float, bool]:
    """Score one row by a fit to the others. Return its term, and whether that can be trusted."""
    try:
        refit = _without(fitted, np.array([row]), brief=True)
        values = fitted.problem.log_likelihood(refit.draws, np.array([row]))[:, 0]
        term, chains = float(log_mean_exp(values)), values.reshape(refit.posterior.shape)
        ratios = np.exp(chains - term)
        error = ratios.std() / np.sqrt(effective_size(ratios))
        # Only this one average is wanted, so it is its own chains that must agree.
        agree = not check_chains({"term": chains}).rhat > MOST_TERM_RHAT
        if agree and error < (TERM_SE if psis(values)[1] <= MOST_K else TERM_SE / 4):
            return term, not refit.posterior.diagnostics.divergences
        # A gross outlier lies beyond every draw. Its term is also a ratio of two evidences.
        with_row, without_row = (
            estimate(fit, "auto", TERM_SE / np.sqrt(2)) for fit in (fitted, refit)
        )
        return with_row.log - without_row.log, with_row.reliable and without_row.reliable
    except BayesModelsError:
        return np.nan, False
