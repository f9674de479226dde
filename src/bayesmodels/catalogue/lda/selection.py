"""Choosing the number of topics: by evidence in a small corpus, and else by held-out documents."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmodels.catalogue.lda import topics
from bayesmodels.catalogue.lda.held_out import FOLDS, cross_validate, fold_score
from bayesmodels.catalogue.lda.problem import TopicProblem
from bayesmodels.catalogue.lda.result import TopicFit
from bayesmodels.catalogue.lda.sampler import MOST_SE
from bayesmodels.core.arrays import split_chains, thin
from bayesmodels.core.executors import Workers, spread
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import Candidate, Ladder, Refinement, Selection, with_evidence
from bayesmodels.scores.pointwise import sum_error
from bayesmodels.scores.ranking import Ranking
from bayesmodels.scores.scorecard import DEFAULT_LOO

RUNGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 54, 76, 100)
PATIENCE, MOST_BY_EVIDENCE = 2, 12
FIRST_SE, RANKING_SE, REACH_NATS = 1.0, 0.4, 2.0
QUICK_TOKENS, FEWEST_HELD_OUT = 300, 20
CAP = "The best k is the largest that was tried, {}: more may fit better."
HELD_OUT = (
    "The evidence would take too long, so k was chosen by held-out documents. It is the smallest that "
    "predicts them within two standard errors of the best."
)


def by_evidence(
    problem: Callable[[int], TopicProblem],
    sizes: Sequence[int] | None,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> TopicFit:
    ladder = Ladder(
        sizes or range(1, MOST_BY_EVIDENCE + 1),
        lambda k: Candidate(f"k={k}", problem(k)),
        enough=None if sizes else lambda logs: int(np.argmax(logs)) < len(logs) - PATIENCE,
        cap="" if sizes else CAP.format(MOST_BY_EVIDENCE),
    )
    first_fit, steps = partial(_first_fit, method, sampling), [Refinement(_contenders, _sharpened)]
    selection = Selection(first_fit, steps, "k was chosen by evidence.", reach=REACH_NATS)
    return selection.run([ladder], sampling, executor)


def suits_evidence(problem: TopicProblem) -> bool:
    """Annealing costs the square of the words, so it serves only where documents cannot."""
    corpus = problem.data
    few = corpus.counts.sum() <= QUICK_TOKENS or corpus.shape[0] < FEWEST_HELD_OUT
    return bool(problem.sampler.small and few)


def _first_fit(method: Method, sampling: Sampling, candidate: Candidate) -> TopicFit:
    fit = fit_problem(TopicFit, candidate.problem, method, sampling)
    found = fit.scores.evidence(target_se=FIRST_SE)
    return with_evidence(fit, replace(found, reliable=found.reliable and found.se <= MOST_SE))


def _contenders(ranking: Ranking) -> list[str]:
    errors = ranking.columns.log_evidence_se
    near = ranking.merit + REACH_NATS + 3 * errors > ranking.merit.max()
    return list(near.index[near & (errors > RANKING_SE)])


def _sharpened(fit: TopicFit) -> TopicFit:
    return with_evidence(fit, fit.scores.evidence(target_se=RANKING_SE))


def by_documents(
    problem: Callable[[int], TopicProblem],
    sizes: Sequence[int] | None,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> TopicFit:
    """Climb the rungs until they stop paying, then halve the gaps on each side of the choice."""
    if problem(1).data.shape[0] < FOLDS:
        raise DataError(f"Choosing k takes at least {FOLDS} documents. Give k, or more documents.")
    fits: dict[int, TopicFit] = {}
    while wanted := [k for k in sizes or _next_sizes(fits) if k not in fits]:
        work, problems = partial(_screened, sampling), list(map(problem, wanted))
        found = spread(work, problems, executor, "Holding documents out", sampling.progressbar)
        fits = dict(sorted((fits | dict(zip(wanted, found, strict=True))).items()))
    k = _smallest_good(fits)
    fits[k] = replace(fit_problem(TopicFit, fits[k].problem, method, sampling), cache=fits[k].cache)
    doubts = (CAP.format(k),) * (k == RUNGS[-1] and not sizes)
    named = {f"k={size}": fit for size, fit in fits.items()}
    return replace(fits[k], candidates=Comparison(named, "loo", doubts=doubts, note=HELD_OUT))


def _screened(sampling: Sampling, problem: TopicProblem) -> TopicFit:
    """One draw from a fold, with the candidate's score."""
    terms, doubts, draws = cross_validate(problem, FOLDS, sampling.bound(problem))
    draw = thin(draws, 1)
    draw["shares"] = topics.filtered(problem.data, draw, work=0)[1][None]
    point = split_chains(topics.aligned(draw, problem.data), 1)
    fit = TopicFit(problem, Posterior("screening", "point", point), sampling)
    fit.cache[DEFAULT_LOO] = fold_score(fit.scores, FOLDS, terms, doubts)
    return fit


def _smallest_good(fits: dict[int, TopicFit]) -> int:
    """Spare topics can stay empty, so that they cost too little for the best score to decide."""
    terms = {k: fit.scores.loo().pointwise.to_numpy() for k, fit in fits.items()}
    best = max(terms.values(), key=np.sum)
    return min(k for k, own in terms.items() if np.sum(best - own) <= 2 * sum_error(best - own))


def _next_sizes(fits: dict[int, TopicFit]) -> Sequence[int]:
    if not fits:
        return RUNGS[: PATIENCE + 1]
    sizes = list(fits)
    place = sizes.index(k := _smallest_good(fits))
    if len(sizes) - place <= PATIENCE and sizes[-1] < RUNGS[-1]:
        return [next(rung for rung in RUNGS if rung > sizes[-1])]
    neighbours = sizes[max(place - 1, 0) : place + 2]
    return [(k + other) // 2 for other in neighbours if abs(k - other) > max(1, k // 15)]
