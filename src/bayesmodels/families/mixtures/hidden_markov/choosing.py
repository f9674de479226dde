"""Choosing the number of states by evidence: roughly for all, and sharply only where it matters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import lgamma

import numpy as np

from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.engines.declared.peaks import HASTY
from bayesmodels.families.mixtures.hidden_markov.problem import HiddenMarkovProblem
from bayesmodels.families.mixtures.hidden_markov.result import HiddenMarkovFit
from bayesmodels.results.rough_fits import annealed_fit, rough_fit
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    Selection,
    full_fit,
    in_doubt,
)

CAP = 8
"""The most states that are weighed unasked. They have 56 free transitions."""
FALLEN_NATS = float(np.log(5))
"""Once a k is this far behind the best, larger ones are not tried: each spare state costs more."""
REACH_NATS = 4.0
"""A rough evidence falls short by the mass that its draws missed, which is seldom more than this."""
NOTE = "The prior probability of k states is proportional to 1 / k!."
CAP_DOUBT = (
    f"The most probable k is the cap of {CAP}, so a larger one may be better. Give a range of k."
)


def choose_states(
    kinds: Sequence[HiddenMarkovProblem],
    sizes: Sequence[int] | None,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> HiddenMarkovFit:
    """Return the most probable of these kinds of component and numbers of states, or of 1, 2, ..."""
    every = range(1, min(CAP, len(kinds[0].observed)) + 1)
    ladders = [
        Ladder(sizes, partial(_candidate, kind))
        if sizes
        else Ladder(every, partial(_candidate, kind), _has_fallen, cap=CAP_DOUBT)
        for kind in kinds
    ]
    refinements = [
        Refinement(lambda ranking: in_doubt(ranking, REACH_NATS), partial(_annealed, sampling)),
        Refinement(
            lambda ranking: ranking.ranked[:1],  # until one keeps its lead
            partial(full_fit, HiddenMarkovFit, choose(method) or "auto", sampling),
        ),
    ]
    selection = Selection(partial(_rough, sampling), refinements, NOTE, reach=REACH_NATS)
    return selection.run(ladders, sampling, executor)


def _candidate(kind: HiddenMarkovProblem, k: int) -> Candidate:
    problem = replace(kind, k=k)
    return Candidate(problem.description.name, problem, -lgamma(k + 1))


def _has_fallen(log_weights: Sequence[float]) -> bool:
    return max(log_weights) - log_weights[-1] > FALLEN_NATS


def _rough(sampling: Sampling, candidate: Candidate) -> HiddenMarkovFit:
    assert isinstance(candidate.problem, HiddenMarkovProblem)
    return rough_fit(HiddenMarkovFit, candidate, candidate.problem.batched(HASTY), sampling)


def _annealed(sampling: Sampling, fit: HiddenMarkovFit) -> HiddenMarkovFit:
    return annealed_fit(fit, fit.problem.batched(HASTY))
