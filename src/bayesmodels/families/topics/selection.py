"""Choosing the number of topics: by evidence in a small corpus, and otherwise by held-out documents."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile

import numpy as np

from bayesmodels.core.arrays import thin
from bayesmodels.core.executors import Workers, spread
from bayesmodels.core.progress import progress
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.families.topics.alignment import align_topics
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.documents import filter_corpus
from bayesmodels.families.topics.evidence import MOST_RELIABLE_SE
from bayesmodels.families.topics.held_out import FOLDS, cross_validate, shared_starts
from bayesmodels.families.topics.problem import TopicProblem
from bayesmodels.families.topics.result import TopicFit
from bayesmodels.families.topics.sampler import TopicChain
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    ScreenedCandidate,
    Selection,
    with_evidence,
)
from bayesmodels.scores.pointwise import sum_error
from bayesmodels.scores.ranking import Ranking

PATIENCE = 2
"""Either search tries so many sizes beyond its choice, since one alone could be worse by chance."""

QUICK_TOKENS = 300
"""Up to so many tokens, annealing every candidate is quick. Its time grows with their square."""
FEWEST_HELD_OUT = 20
"""With fewer documents, the standard error of a held-out score is itself too unsure to choose by."""
MOST_BY_EVIDENCE = 12
"""The largest k that the evidence tries. A corpus that small has under 100 tokens for each topic."""
FIRST_SE = 1.0
"""The error of a first, quick log evidence, which is enough to rule out most candidates."""
RANKING_SE = 0.4
"""The error to which the others are sharpened. It is just within what counts as reliable."""
REACH_NATS = 2.0
"""A candidate stays in the running if it trails by less than this, and three of its errors."""

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 54, 76, 100)
"""The sizes that held-out documents try first. Each is about half as large again as the last."""
STARTING_SIZES = (16, 36, 100)
"""Each candidate is merged down from the chains of the next of these, so that few start from nothing."""
HASTE_NATS_PER_TOKEN = 0.02
"""On simulated corpora with faint topics, quick scores fell short of full ones by up to this much."""
RESOLUTION = 15
"""The search stops halving gaps at one part in so many of k, which held-out scores cannot resolve."""

AT_THE_LIMIT = "The best k is the largest that was tried, {}: more may fit better."
CHOSEN_BY_DOCUMENTS = (
    "The evidence would take too long, so k was chosen by held-out documents. It is the smallest that "
    "predicts them within two standard errors of the best."
)


def suits_evidence(corpus: Corpus) -> bool:
    """Say whether to choose by evidence: where that is quick, or where the documents are too few."""
    is_quick, has_few = corpus.token_count <= QUICK_TOKENS, corpus.shape[0] < FEWEST_HELD_OUT
    return corpus.is_small and (is_quick or has_few)


def choose_by_evidence(
    problem_for: Callable[[int], TopicProblem],
    sizes: Sequence[int] | None,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> TopicFit:
    """Return the most probable of these `sizes` or, without them, of k from 1 until it is past its peak."""

    def candidate(k: int) -> Candidate:
        return Candidate(f"k={k}", problem_for(k))

    if sizes:
        ladder = Ladder(sizes, candidate)
    else:
        ladder = Ladder(
            range(1, MOST_BY_EVIDENCE + 1),
            candidate,
            enough=lambda log_evidences: (
                int(np.argmax(log_evidences)) < len(log_evidences) - PATIENCE
            ),
            cap=AT_THE_LIMIT.format(MOST_BY_EVIDENCE),
        )
    selection = Selection(
        partial(_fit_with_rough_evidence, method, sampling),
        [Refinement(_rough_contenders, _sharpen_evidence)],
        "k was chosen by evidence.",
        reach=REACH_NATS,
    )
    return selection.run([ladder], sampling, executor)


def _fit_with_rough_evidence(method: Method, sampling: Sampling, candidate: Candidate) -> TopicFit:
    fit = fit_problem(TopicFit, candidate.problem, method, sampling)
    evidence = fit.scores.evidence(target_se=FIRST_SE)
    # The loose target was ours and not the user's, so meeting it does not make the figure reliable.
    is_reliable = evidence.reliable and evidence.se <= MOST_RELIABLE_SE
    return with_evidence(fit, replace(evidence, reliable=is_reliable))


def _rough_contenders(ranking: Ranking) -> list[str]:
    """Name the candidates that could win, and whose evidence is not yet sharp enough to tell."""
    errors = ranking.columns.log_evidence_se
    could_win = ranking.merit + REACH_NATS + 3 * errors > ranking.merit.max()
    return list(could_win.index[could_win & (errors > RANKING_SE)])


def _sharpen_evidence(fit: TopicFit) -> TopicFit:
    return with_evidence(fit, fit.scores.evidence(target_se=RANKING_SE))


def choose_by_documents(
    problem_for: Callable[[int], TopicProblem],
    sizes: Sequence[int] | None,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> TopicFit:
    """Screen these `sizes`, or those that a search asks for, and fit only the chosen one in full."""
    if problem_for(1).data.shape[0] < FOLDS:
        raise DataError(f"Choosing k takes at least {FOLDS} documents. Give k, or more documents.")

    @cache
    def starts_up_to(largest: int) -> list[TopicChain]:
        problem = problem_for(largest)
        with progress("Finding topics", 1, sampling.progressbar):
            return shared_starts(problem, FOLDS, sampling.bound(problem))

    def starts_for(k: int) -> list[TopicChain]:
        return starts_up_to(min(n for n in (*STARTING_SIZES, max(sizes or SIZES)) if n >= k))

    def search(fits: dict[int, TopicFit], is_quick: bool) -> dict[int, TopicFit]:
        screen, show = partial(_screen, sampling), sampling.progressbar
        while wanted := [k for k in sizes or _next_sizes(fits) if k not in fits]:
            candidates = [(problem_for(k), starts_for(k) if is_quick else None) for k in wanted]
            screened = spread(screen, candidates, executor, "Holding documents out", show)
            fits = dict(sorted((fits | dict(zip(wanted, screened, strict=True))).items()))
        return fits

    # A quick search settles the choice if the last topic is plain to see. If not, it only rules out
    # the sizes that are far too small. A small corpus has no plain topics, and no need of haste.
    fits = {} if problem_for(1).data.is_small else search({}, is_quick=True)
    too_small = _far_too_small(fits)
    if not too_small or list(fits)[len(too_small)] != _smallest_adequate(fits):
        fits = search(too_small, is_quick=False)
    k = _smallest_adequate(fits)
    fits[k] = replace(fit_problem(TopicFit, fits[k].problem, method, sampling), cache=fits[k].cache)
    doubts = (AT_THE_LIMIT.format(k),) if k == SIZES[-1] and not sizes else ()
    by_name = {f"k={size}": fit for size, fit in fits.items()}
    comparison = Comparison(by_name, "loo", doubts=doubts, note=CHOSEN_BY_DOCUMENTS)
    return replace(fits[k], candidates=comparison)


def _screen(
    sampling: Sampling, candidate: tuple[TopicProblem, list[TopicChain] | None]
) -> TopicFit:
    """Score a problem by cross-validation from its starts, and let one draw from a fold be its point."""
    problem, starts = candidate
    held_out = cross_validate(problem, FOLDS, sampling.bound(problem), starts=starts)
    draw = thin(held_out.draws, 1)
    draw["shares"] = filter_corpus(problem.data, draw, work=0).shares[None]
    point = align_topics(draw, problem.data)
    score = held_out.score(problem.data, FOLDS)
    return ScreenedCandidate(problem, point, score).as_fit(TopicFit, sampling)


def _far_too_small(fits: Mapping[int, TopicFit]) -> dict[int, TopicFit]:
    """Keep the smallest candidates, as long as they trail the choice by more than haste can explain."""
    if not fits:
        return {}
    choice = fits[_smallest_adequate(fits)]
    least = choice.scores.loo().elpd - HASTE_NATS_PER_TOKEN * choice.problem.data.token_count
    return dict(takewhile(lambda item: item[1].scores.loo().elpd < least, fits.items()))


def _smallest_adequate(fits: Mapping[int, TopicFit]) -> int:
    """Give the least k whose held-out score is within two standard errors of the best.

    Spare topics can stay empty, so they cost too little for the best score alone to decide.
    """
    by_document = {k: fit.scores.loo().pointwise.to_numpy() for k, fit in fits.items()}
    best = max(by_document.values(), key=np.sum)
    losses = {k: best - terms for k, terms in by_document.items()}
    return min(k for k, loss in losses.items() if loss.sum() <= 2 * sum_error(loss))


def _next_sizes(fits: Mapping[int, TopicFit]) -> Sequence[int]:
    """Climb `SIZES` until they stop paying, and then halve the gaps on each side of the choice."""
    if not fits:
        return SIZES[: PATIENCE + 1]
    tried, k = list(fits), _smallest_adequate(fits)
    place = tried.index(k)
    if len(tried) - place <= PATIENCE and tried[-1] < SIZES[-1]:
        return [next(size for size in SIZES if size > tried[-1])]
    neighbours = tried[max(place - 1, 0) : place + 2]
    return [(k + other) // 2 for other in neighbours if abs(k - other) > max(1, k // RESOLUTION)]
