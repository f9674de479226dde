"""Choosing the number of components: screen every k, then sample those that could win."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.prior import LowRank
from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.catalogue.pca.result import PCAFit
from bayesmodels.core import limits
from bayesmodels.core.arrays import split_chains
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.errors import DataError
from bayesmodels.problem import Evidence
from bayesmodels.results.scorecard import DEFAULT_EVIDENCE
from bayesmodels.results.sweep import (
    Candidate,
    Outcome,
    fit_and_weigh,
    most_probable,
    run_candidates,
)
from bayesmodels.results.verdict import OUT_OF_REACH_NATS

SHOWN_BEYOND = 2
"""How many larger candidates the table keeps after the last one that was sampled."""
PATIENCE = 3
SCREENED = "screened (Laplace)"
NOTE = (
    "Every k from zero up was screened by an approximation to its evidence, and those that could "
    "win were then fitted in full. `evidence_method` tells them apart."
)


def candidates(data: Measurements, prior: LowRank, sizes: Sequence[int]) -> list[Candidate]:
    return [Candidate(f"k={k}", PCAProblem(data, k, prior)) for k in sizes]


def choose_components(
    data: Measurements, prior: LowRank, method: Any, sampling: Sampling, executor: Any
) -> PCAFit:
    """The most probable fit over every k that leaves some noise."""
    work = partial(fit_and_weigh, PCAFit, choose(method) or "auto", sampling)
    if data.noise_free:
        raise data.no_noise(data.rank)
    every = candidates(data, prior, range(min(data.most_components, limits.COMPONENTS) + 1))
    # With missing cells each candidate costs a run of EM, so it pays to stop, and to share them.
    outcomes = run_candidates(
        partial(_screen, sampling),
        every,
        None if data.complete else executor,
        sampling.progressbar,
        None if data.complete else _past_the_peak,
    )
    for outcome in outcomes:
        if isinstance(outcome, DataError):  # missing cells hide noise-free data until EM runs
            raise outcome
    fitted: set[int] = set()
    while pending := [k for k in _contenders(outcomes) if k not in fitted]:
        done = run_candidates(work, [every[k] for k in pending], executor, sampling.progressbar)
        for k, outcome in zip(pending, done, strict=True):
            outcomes[k] = outcome
        fitted.update(pending)
    cap = ""
    if data.most_components > limits.COMPONENTS:
        cap = f"The most probable k is the limit, {limits.COMPONENTS}: more may fit better."
    return most_probable(every, outcomes[: max(fitted) + 1 + SHOWN_BEYOND], NOTE, cap)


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
    return PCAFit(
        problem, Posterior("screening", "point", point), sampling, kept={DEFAULT_EVIDENCE: found}
    )


def _contenders(outcomes: Sequence[Outcome[PCAFit]]) -> list[int]:
    found = {k: o.scores.evidence() for k, o in enumerate(outcomes) if isinstance(o, PCAFit)}
    best = np.fmax.reduce([evidence.log for evidence in found.values()], initial=-np.inf)
    return [k for k, each in found.items() if each.log + 3 * each.se + OUT_OF_REACH_NATS > best]


def _past_the_peak(logs: Sequence[float]) -> bool:
    return len(logs) > PATIENCE and max(logs[-PATIENCE:]) < max(logs) - 4 * OUT_OF_REACH_NATS
