"""Fitting candidates of one family, such as k = 1, 2, ..., and keeping the most probable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.executors import as_executor, spread
from bayesmodels.core.progress import progress
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.errors import BayesModelsError, DataError, listing
from bayesmodels.problem import Problem
from bayesmodels.results import verdict
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.fit import Fit

BATCH = 4
"""How many candidates an executor gets at a time, when the sweep may stop early."""


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    problem: Problem
    log_prior: float = 0.0


type Outcome[F] = F | BayesModelsError
type Enough = Callable[[Sequence[float]], bool]
"""Given each log posterior weight so far (minus infinity for a failure), whether to stop."""


def read_sizes(name: str, value: Any, least: int, most: int) -> int | list[int] | None:
    """An option such as `k`: one number, a sorted list of candidates, or None for automatic."""
    if value is None:
        return None
    if isinstance(value, str) or not np.iterable(value):
        return limits.whole_number(name, value, least, most)
    sizes = sorted({limits.whole_number(name, each, least, most) for each in value})
    if not sizes:
        raise DataError(f"{name} is an empty range. Give a number, a range, or None.")
    return sizes


def fit_and_weigh[F: Fit](
    kind: type[F], method: Any, sampling: Sampling, candidate: Candidate
) -> F:
    """The usual work on a candidate: a fit, with its evidence computed and kept."""
    fit = fit_problem(kind, candidate.problem, method, sampling)
    fit.scores.evidence()
    return fit


def run_candidates[F: Fit](
    work: Callable[[Candidate], F],
    candidates: Sequence[Candidate],
    executor: Any,
    show: bool,
    enough: Enough | None = None,
) -> list[Outcome[F]]:
    """The outcomes of the candidates, in order, up to the one after which there are `enough`.

    `work` must pickle. With an executor it may run further, but what it returns is the same.
    """
    step = 1 if as_executor(executor) is None else BATCH if enough else len(candidates)
    outcomes: list[Outcome[F]] = []
    weights = []
    with progress("Weighing candidates", len(candidates), show) as advance:
        for start in range(0, len(candidates), step):
            batch = candidates[start : start + step]
            done = spread(partial(_attempt, work), batch, executor, "", show)
            for candidate, outcome in zip(batch, done, strict=True):
                log = outcome.scores.evidence().log if isinstance(outcome, Fit) else np.nan
                outcomes.append(outcome)
                weights.append(-np.inf if np.isnan(log) else log + candidate.log_prior)
                advance(1)
                if enough and enough(weights):
                    return outcomes
    return outcomes


def most_probable[F: Fit](
    candidates: Sequence[Candidate], outcomes: Sequence[Outcome[F]], note: str = "", cap: str = ""
) -> F:
    """The winner, carrying the comparison. `cap` is the doubt to raise if it is the last one."""
    named = {c.name: outcome for c, outcome in zip(candidates, outcomes, strict=False)}
    fits = {name: outcome for name, outcome in named.items() if isinstance(outcome, Fit)}
    failures = {name: error for name, error in named.items() if not isinstance(error, Fit)}
    if not fits:
        raise next(iter(failures.values()))
    top = max(candidate.log_prior for candidate in candidates)
    prior = {c.name: float(np.exp(c.log_prior - top)) for c in candidates if c.name in fits}
    comparison = Comparison(
        fits, "evidence", prior, {n: str(e) for n, e in failures.items()}, (), note, swept=True
    )
    doubts = [cap] if cap and comparison.best == candidates[-1].name else []
    if shaky := verdict.shaky_contenders(comparison):
        why = comparison.scores("evidence").remarks[shaky[0]]
        doubts.append(
            f"The choice may be wrong: the evidence of {listing(shaky)} is in doubt. {why}"
        )
    return replace(fits[comparison.best], weighed=replace(comparison, doubts=tuple(doubts)))


def sweep[F: Fit](
    kind: type[F],
    candidates: Sequence[Candidate],
    method: Any,
    sampling: Sampling,
    executor: Any,
    *,
    enough: Enough | None = None,
    note: str = "",
    cap: str = "",
) -> F:
    """Fit the candidates in turn, and return the most probable."""
    work = partial(fit_and_weigh, kind, choose(method) or "auto", sampling)
    outcomes = run_candidates(work, candidates, executor, sampling.progressbar, enough)
    return most_probable(candidates, outcomes, note, cap)


def _attempt[F: Fit](work: Callable[[Candidate], F], candidate: Candidate) -> Outcome[F]:
    try:
        return work(candidate)
    except BayesModelsError as error:
        return error
