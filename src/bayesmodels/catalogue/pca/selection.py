"""Choosing the number of components: screen every k, then sample those that could win."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bayesmodels.catalogue.pca.latent import LatentProblem
from bayesmodels.catalogue.pca.result import LatentFit
from bayesmodels.core import limits
from bayesmodels.core.arrays import split_chains
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import DataError
from bayesmodels.problem import Evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    Selection,
    full_fit,
    with_evidence,
)
from bayesmodels.scores.ranking import OUT_OF_REACH_NATS

SHOWN_BEYOND = 2
"""How many larger candidates the table keeps after the last one that was sampled."""
PATIENCE = 3
RANKING_SE = 0.25
SCREENED = "screened (Laplace)"
NOTE = (
    "Every k from zero up was screened by an approximation to its evidence, and those that could "
    "win were then fitted in full. `evidence_method` tells them apart."
)
CAP_DOUBT = "The most probable k is the limit, {}: more may fit better."


def candidates(problems: Iterable[LatentProblem]) -> list[Candidate]:
    return [Candidate(f"k={problem.k}", problem) for problem in problems]


def choose_components[F: LatentFit](
    kind: type[F],
    problem: Callable[[int], LatentProblem],
    most: int,
    costly: bool,
    method: Any,
    sampling: Sampling,
    executor: Workers,
) -> F:
    """The most probable fit up to k = `most`. If screening is `costly`, it stops past the peak."""
    engine = choose(method)
    in_full = partial(full_fit, kind, engine or "auto", sampling)
    refinements = [Refinement(lambda ranking: ranking.contenders, in_full)]
    if engine is None and not isinstance(problem(0).gibbs, str):
        refinements = [
            Refinement(lambda ranking: ranking.contenders, partial(_sampled_once, sampling)),
            Refinement(lambda ranking: ranking.ranked[:1], partial(_mixed, in_full)),
        ]
    ladder = Ladder(
        candidates(map(problem, range(min(most, limits.COMPONENTS) + 1))),
        enough=_past_the_peak if costly else None,
        cap=CAP_DOUBT.format(limits.COMPONENTS) if most > limits.COMPONENTS else "",
    )
    selection = Selection(
        partial(_screen, kind, sampling),
        refinements,
        NOTE,
        spread_first=costly,
        fatal=(DataError,),  # missing cells hide noise-free data until EM runs
        shown_beyond=SHOWN_BEYOND,
    )
    return selection.run([ladder], sampling, executor)


def _screen[F: LatentFit](kind: type[F], sampling: Sampling, candidate: Candidate) -> F:
    problem = candidate.problem
    assert isinstance(problem, LatentProblem)
    point, log, error = problem.screened()
    note = f"An approximation, not checked by sampling. For a full fit, ask for k={problem.k}."
    fit = kind(problem, Posterior("screening", "point", split_chains(point, 1)), sampling)
    return with_evidence(fit, Evidence(log, error, SCREENED, False, note))


def _sampled_once[F: LatentFit](sampling: Sampling, rough: F) -> F:
    """A spare factor's labelled loadings are slow to mix, and the evidence does not need them to."""
    fit = replace(fit_problem(type(rough), rough.problem, Gibbs(budget=0), sampling), engine=None)
    return with_evidence(fit, fit.scores.evidence(target_se=RANKING_SE))


def _mixed[F: LatentFit](in_full: Callable[[F], F], fit: F) -> F:
    return fit if fit.diagnostics.ok else in_full(fit)


def _past_the_peak(logs: Sequence[float]) -> bool:
    return len(logs) > PATIENCE and max(logs[-PATIENCE:]) < max(logs) - 4 * OUT_OF_REACH_NATS
