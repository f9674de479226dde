"""Choosing a curve's basis and size by evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.curve.bases import BASES, Basis, Polynomials
from bayesmodels.catalogue.curve.design import Points
from bayesmodels.catalogue.curve.problem import CurveProblem
from bayesmodels.catalogue.curve.result import CurveFit
from bayesmodels.engines.base import Sampling
from bayesmodels.errors import DataError, suggest
from bayesmodels.results.sweep import (
    Candidate,
    Outcome,
    fit_and_weigh,
    most_probable,
    run_candidates,
)

STEP = 3
"""How many sizes are added at a time, for as long as the last ones gain more than `GAIN` nats."""
GAIN = 1.0
# Tuning can switch bends off, which makes candidates tie. The smaller one should then win.
TIE_BREAK = 1e-9


def read_bases(basis: Any) -> list[type[Basis]]:
    """One name or several, as their bases."""
    names = [basis] if isinstance(basis, str) or not np.iterable(basis) else list(basis)
    for name in names or [basis]:
        if not isinstance(name, str) or name not in BASES:
            raise DataError(f"There is no basis {name!r}. {suggest(name, BASES)}")
    return [BASES[name] for name in dict.fromkeys(names)]


def most_probable_curve(
    points: Points,
    sizes: dict[type[Basis], list[int] | None],
    problem: Callable[[type[Basis], int], CurveProblem],
    sampling: Sampling,
    executor: Any,
) -> CurveFit:
    """Weigh each basis at its sizes or, given None, at an automatic range of them."""
    work = partial(fit_and_weigh, CurveFit, "auto", sampling)
    candidates, outcomes, capped = list[Candidate](), list[Outcome[CurveFit]](), []
    for kind, listed in sizes.items():
        first = len(outcomes)
        for stage in [listed] if listed else _stages(kind, points):
            batch = [
                Candidate(each.description.name, each, -TIE_BREAK * len(each.data.terms))
                for each in (problem(kind, size) for size in stage)
            ]
            candidates += batch
            outcomes += run_candidates(work, batch, executor, sampling.progressbar)
            if not _still_rising(outcomes[first:]):
                break
        else:
            capped += [kind.name] if not listed and stage[-1] == kind.ladder[-1] else []
    note = "Every candidate has the same prior, and is equally probable beforehand."
    winner = most_probable(candidates, outcomes, note)
    if winner.basis not in capped:
        return winner
    doubt = (
        "The evidence was still rising at the end of the automatic range of sizes. Give larger "
        "ones with size=, or try another basis."
    )
    weighed = replace(winner.comparison, doubts=(*winner.comparison.doubts, doubt))
    return replace(winner, weighed=weighed)


def _stages(kind: type[Basis], points: Points) -> list[list[int]]:
    """The automatic range, in the batches in which it is tried."""
    most = len(points.distinct)
    if kind is Polynomials:  # no degree that the rows cannot tell apart, or that fits any rows
        most = max(1, min(most - 1, len(points.x) - 2))
    sizes = [size for size in kind.ladder if size <= most] or [kind.ladder[0]]
    first = [size for size in sizes if size <= kind.always_tried]
    return [first, *(sizes[at : at + STEP] for at in range(len(first), len(sizes), STEP))]


def _still_rising(outcomes: Sequence[Outcome[CurveFit]]) -> bool:
    logs = [each.scores.evidence().log for each in outcomes if isinstance(each, CurveFit)]
    return len(logs) > STEP and max(logs[-STEP:]) > max(logs[:-STEP]) + GAIN
