"""Cross-validation by fitting again without some rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.core.executors import Workers, spread
from bayesmodels.engines.diagnostics import check_chains, effective_size
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.engines.importance import psis
from bayesmodels.errors import BayesModelsError, MethodError
from bayesmodels.scores.evidence import estimate
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.held_out import (
    Terms,
    allowed_refits,
    held_out_terms,
    repairs,
    rows_of,
    tail_doubts,
)
from bayesmodels.scores.pointwise import TERM_SE, PredictiveScore, by_row, require_draws, scored

FOLD_REFITS = 0.25
"""The share of the usual refits that the rows of one fold may have."""


def refit_rows(fitted: Fitted, rows: Array, executor: Workers) -> list[tuple[float, bool]]:
    """For each row, its leave-one-out term and whether that can be trusted."""
    work = partial(_leave_out, fitted)
    return spread(work, rows.tolist(), executor, "Refitting", fitted.sampling.progressbar)


def kfold(
    fitted: Fitted,
    k: int | None,
    refits: int | None,
    executor: Workers,
    groups: Array | None = None,
) -> PredictiveScore:
    """log p(row | the rows outside its fold). Folds hold whole `groups`, numbered from zero, or else rows."""
    require_draws(fitted, "K-fold cross-validation")
    problem, count = fitted.problem, len(fitted.problem.observed)
    if problem.data is None:
        raise MethodError(f"{problem.description.name} cannot be refitted on part of its rows.")
    units = np.arange(count) if groups is None else groups
    most = int(units.max()) + 1
    k = limits.whole_number("k", min(10, most) if k is None else k, 2, most)
    # Not the fit's seed: models are compared row by row, so they must share their folds.
    chosen = np.array_split(np.random.default_rng(0).permutation(most), k)
    folds = [np.flatnonzero(np.isin(units, each)) for each in chosen]
    results = spread(
        partial(_hold_out, fitted, refits), folds, executor, "K-fold", fitted.sampling.progressbar
    )
    terms, unsure, doubts = np.empty(count), np.empty(count, bool), list[str]()
    for fold, (found, problems) in zip(folds, results, strict=True):
        terms[fold], unsure[fold] = found.values, found.unsure
        doubts = doubts or [f"In a refit: {problem}" for problem in problems]
    p = np.sum(by_row(fitted, "K-fold", lambda values, _: log_mean_exp(values)[None]) - terms)
    mended = repairs(sum(f.matched for f, _ in results), sum(f.refitted for f, _ in results))
    doubts += tail_doubts(problem.observed.index[unsure])
    whole = (
        {}
        if groups is None
        else {"predicted": "Folds hold whole groups, so it scores a row of a new group."}
    )
    return scored(fitted, "kfold", terms, p, f"{k}-fold cross-validation.{mended}", doubts, **whole)


def _without(fitted: Fitted, rows: Array, brief: bool = False) -> Fitted:
    problem = fitted.problem
    rest = np.setdiff1d(np.arange(len(problem.observed)), rows)
    if brief and fitted.posterior.method == "gibbs":
        fitted = replace(fitted, engine=Gibbs(budget=0.5))
    return fitted.refitted(problem.subset(rest), "without", rows.tolist())


def _hold_out(fitted: Fitted, refits: int | None, rows: Array) -> tuple[Terms, tuple[str, ...]]:
    refit, problem = _without(fitted, rows), fitted.problem
    new = rows_of(problem, np.delete(np.arange(len(problem.observed)), rows), rows)
    solution, problems = refit.problem.exact, refit.posterior.diagnostics.problems
    if not isinstance(solution, str):
        if new.alone:
            terms = solution.log_predictive(new.alone(np.arange(len(rows))))
            return Terms(terms, np.zeros(len(rows), bool)), problems
    elif refits is None:
        refits = int(np.ceil(FOLD_REFITS * allowed_refits(refit, None)))
    return held_out_terms(refit, new, refits), problems


def _leave_out(fitted: Fitted, row: int) -> tuple[float, bool]:
    try:
        refit = _without(fitted, np.array([row]), brief=True)
        values = fitted.problem.log_likelihood(refit.draws, np.array([row]))[:, 0]
        term, chains = float(log_mean_exp(values)), values.reshape(refit.posterior.shape)
        ratios = np.exp(chains - term)
        error = ratios.std() / np.sqrt(effective_size(ratios))
        # Only this one average is wanted, so it is its own chains that must agree.
        agree = not check_chains({"term": chains}).rhat > 1.05
        if agree and error < (TERM_SE if psis(values)[1] <= 0.7 else TERM_SE / 4):
            return term, not refit.posterior.diagnostics.divergences
        # A gross outlier lies beyond every draw. Its term is also a ratio of two evidences.
        whole, rest = (estimate(each, "auto", TERM_SE / np.sqrt(2)) for each in (fitted, refit))
        return whole.log - rest.log, whole.reliable and rest.reliable
    except BayesModelsError:
        return np.nan, False
