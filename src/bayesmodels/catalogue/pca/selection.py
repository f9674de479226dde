"""Choosing the number of components: screen every k, then sample those that could win."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.prior import LowRank
from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.catalogue.pca.result import PCAFit
from bayesmodels.core import limits
from bayesmodels.core.arrays import split_chains
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.errors import DataError
from bayesmodels.problem import Evidence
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
SCREENED = "screened (Laplace)"
NOTE = (
    "Every k from zero up was screened by an approximation to its evidence, and those that could "
    "win were then fitted in full. `evidence_method` tells them apart."
)
CAP_DOUBT = "The most probable k is the limit, {}: more may fit better."


def candidates(data: Measurements, prior: LowRank, sizes: Sequence[int]) -> list[Candidate]:
    return [Candidate(f"k={k}", PCAProblem(data, k, prior)) for k in sizes]


def choose_components(
    data: Measurements, prior: LowRank, method: Any, sampling: Sampling, executor: Workers
) -> PCAFit:
    """The most probable fit over every k that leaves some noise."""
    in_full = partial(full_fit, PCAFit, choose(method) or "auto", sampling)
    if data.noise_free:
        raise data.no_noise(data.rank)
    # With missing cells each candidate costs a run of EM, so it pays to stop, and to share them.
    ladder = Ladder(
        candidates(data, prior, range(min(data.most_components, limits.COMPONENTS) + 1)),
        enough=None if data.complete else _past_the_peak,
        cap=CAP_DOUBT.format(limits.COMPONENTS) if data.most_components > limits.COMPONENTS else "",
    )
    selection = Selection(
        partial(_screen, sampling),
        [Refinement(lambda ranking: ranking.contenders, in_full)],
        NOTE,
        spread_first=not data.complete,
        fatal=(DataError,),  # missing cells hide noise-free data until EM runs
        shown_beyond=SHOWN_BEYOND,
    )
    return selection.run([ladder], sampling, executor)


def screening_error(problem: PCAProblem) -> float:
    """About how far the approximation is from bridge sampling, in nats, on simulated tables."""
    (count, width), k = problem.data.shape, problem.k
    missing = 1 - problem.data.cells / (count * width)
    return float(0.5 + 0.1 * k + k * k / count + missing * (k + 1) * width / 4)


def _screen(sampling: Sampling, candidate: Candidate) -> PCAFit:
    problem = candidate.problem
    assert isinstance(problem, PCAProblem)
    point = split_chains(problem.named(problem.typical.parameters), 1)
    note = f"An approximation, not checked by sampling. For a full fit, ask for k={problem.k}."
    found = Evidence(problem.rough_log_evidence(), screening_error(problem), SCREENED, False, note)
    return with_evidence(PCAFit(problem, Posterior("screening", "point", point), sampling), found)


def _past_the_peak(logs: Sequence[float]) -> bool:
    return len(logs) > PATIENCE and max(logs[-PATIENCE:]) < max(logs) - 4 * OUT_OF_REACH_NATS
