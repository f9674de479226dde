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
from bayesmodels.families.mixtures.hidden_markov.drift import drifts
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
DRIFTING_CAP = 4
"""The most for a series that drifts. They show its range, and each further one is several times as slow."""
FALLEN_NATS = float(np.log(5))
"""Once a k is this far behind the best, larger ones are not tried: each spare state costs more."""
REACH_NATS = 4.0
"""A rough evidence falls short by the mass that its draws missed, which is seldom more than this."""
NOTE = "The prior probability of k states is proportional to 1 / k!."
CAP_DOUBT = (
    f"The most probable k is the cap of {CAP}, so a larger one may be better. Give a range of k."
)
DRIFT_DOUBT = (
    f"More states keep helping, so k was stopped at {DRIFTING_CAP}, and they are only bands of the "
    f"series' range: its last few values predict it better than even {CAP} states do. It has a trend, "
    "a season or a long memory, which kalman.auto suits. To weigh more states, give a range of k."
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
    drifting: list[str] = []

    def enough(kind: HiddenMarkovProblem, log_weights: Sequence[float]) -> bool:
        if len(log_weights) == DRIFTING_CAP == np.argmax(log_weights) + 1:
            if len(every) == CAP and drifts(replace(kind, k=CAP)):
                drifting.append(kind.component.name)
                return True
        return max(log_weights) - log_weights[-1] > FALLEN_NATS

    ladders = [
        Ladder(sizes, partial(_candidate, kind))
        if sizes
        else Ladder(every, partial(_candidate, kind), partial(enough, kind), cap=CAP_DOUBT)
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
    fit = selection.run(ladders, sampling, executor)
    if fit.problem.component.name not in drifting:
        return fit
    doubts = (DRIFT_DOUBT, *fit.comparison.doubts)
    return replace(fit, candidates=replace(fit.comparison, doubts=doubts))


def _candidate(kind: HiddenMarkovProblem, k: int) -> Candidate:
    problem = replace(kind, k=k)
    return Candidate(problem.description.name, problem, -lgamma(k + 1))


def _rough(sampling: Sampling, candidate: Candidate) -> HiddenMarkovFit:
    assert isinstance(candidate.problem, HiddenMarkovProblem)
    return rough_fit(HiddenMarkovFit, candidate, candidate.problem.batched(HASTY), sampling)


def _annealed(sampling: Sampling, fit: HiddenMarkovFit) -> HiddenMarkovFit:
    return annealed_fit(fit, fit.problem.batched(HASTY))
