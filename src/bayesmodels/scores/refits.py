"""Cross-validation by fitting again without some rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, blocks, count_draws, log_mean_exp
from bayesmodels.core.executors import spread
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS
from bayesmodels.engines.diagnostics import check_chains, effective_size
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.engines.importance import smooth
from bayesmodels.errors import BayesModelsError, MethodError
from bayesmodels.problem import Divisible, Joint, Problem, Sweepable
from bayesmodels.scores.evidence import estimate
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.pointwise import PredictiveScore, require_draws, scored

MOST_REFITS = 20
REFIT_SECONDS = 90.0
TERM_SE = 0.2
"""The Monte Carlo error that one row's term may have: about what importance sampling allows."""


def affordable_refits(fitted: Fitted, refits: int | None) -> int:
    """The user's own limit, or as many fits like this one as the budget allows."""
    if refits is not None:
        return limits.whole_number("refits", refits, 0, limits.DRAWS)
    if isinstance(fitted.problem, Sweepable) and fitted.posterior.method != "nuts":
        cost = fitted.problem.sweep_cost
    else:  # half as much again, for the warm-up
        cost = (
            1.5
            * fitted.posterior.stats.get("n_steps", np.array(15)).mean()
            * fitted.target.step_cost
        )
    return int(
        np.clip(REFIT_SECONDS * 1e9 / (cost * DEFAULT_CHAINS * DEFAULT_DRAWS), 1, MOST_REFITS)
    )


def refit_rows(fitted: Fitted, rows: Array, executor: Any) -> list[tuple[float, bool]]:
    """For each row, its leave-one-out term and whether that can be trusted."""
    work = partial(_leave_out, fitted)
    return spread(work, rows.tolist(), executor, "Refitting", fitted.sampling.progressbar)


def kfold(fitted: Fitted, k: int | None, executor: Any) -> PredictiveScore:
    """log p(row | the rows outside its fold). Folds depend on the number of rows alone."""
    require_draws(fitted, "K-fold cross-validation")
    problem, count = fitted.problem, len(fitted.problem.observed)
    if not isinstance(problem, Divisible):
        raise MethodError(f"{problem.description.name} cannot be refitted on part of its rows.")
    k = limits.whole_number("k", min(10, count) if k is None else k, 2, count)
    # Not the fit's seed: models are compared row by row, so they must share their folds.
    folds = [
        np.sort(fold) for fold in np.array_split(np.random.default_rng(0).permutation(count), k)
    ]
    results = spread(
        partial(_hold_out, fitted), folds, executor, "K-fold", fitted.sampling.progressbar
    )
    terms, doubts = np.empty(count), list[str]()
    for fold, (values, problems) in zip(folds, results, strict=True):
        terms[fold] = values
        doubts = doubts or [f"In a refit: {problem}" for problem in problems]
    p = np.sum(_log_density(problem, fitted, np.arange(count)) - terms)
    return scored(fitted, "kfold", terms, p, f"{k}-fold cross-validation.", doubts)


def _without(fitted: Fitted, rows: Array, brief: bool = False) -> Fitted:
    problem = fitted.problem
    assert isinstance(problem, Divisible)
    kept = np.setdiff1d(np.arange(len(problem.observed)), rows)
    if brief and fitted.posterior.method == "gibbs":
        fitted = replace(fitted, engine=Gibbs(budget=0.5))
    return fitted.refitted(problem.subset(kept), "without", rows.tolist())


def _hold_out(fitted: Fitted, rows: Array) -> tuple[Array, tuple[str, ...]]:
    refit, problem = _without(fitted, rows), fitted.problem
    assert isinstance(problem, Divisible)
    solution, problems = refit.target.solution, refit.posterior.diagnostics.problems
    if isinstance(problem, Joint):
        # Its terms are given all other rows, so the rest of the fold must be taken away too.
        kept = np.setdiff1d(np.arange(len(problem.observed)), rows)
        terms = [
            _log_density(problem.subset(np.union1d(kept, row)), refit, np.searchsorted(kept, [row]))
            for row in rows
        ]
        return np.concatenate(terms), problems
    if isinstance(solution, str):
        return _log_density(problem, refit, rows), problems
    return solution.log_predictive(problem.subset(rows)), problems


def _log_density(problem: Problem, fitted: Fitted, rows: Array) -> Array:
    draws = fitted.draws
    parts = blocks(len(rows), count_draws(draws))
    return np.concatenate(
        [log_mean_exp(problem.log_likelihood(draws, rows[part])) for part in parts]
    )


def _leave_out(fitted: Fitted, row: int) -> tuple[float, bool]:
    try:
        refit = _without(fitted, np.array([row]), brief=True)
        values = fitted.problem.log_likelihood(refit.draws, np.array([row]))[:, 0]
        term, chains = float(log_mean_exp(values)), values.reshape(refit.posterior.shape)
        ratios = np.exp(chains - term)
        error = ratios.std() / np.sqrt(effective_size(ratios))
        # Only this one average is wanted, so it is its own chains that must agree.
        agree = not check_chains({"term": chains}).rhat > 1.05
        if agree and error < (TERM_SE if smooth(values)[1] <= 0.7 else TERM_SE / 4):
            return term, not refit.posterior.diagnostics.divergences
        # A gross outlier lies beyond every draw. Its term is also a ratio of two evidences.
        whole, rest = (estimate(each, "auto", TERM_SE / np.sqrt(2)) for each in (fitted, refit))
        return whole.log - rest.log, whole.reliable and rest.reliable
    except BayesModelsError:
        return np.nan, False
