"""Choosing a curve's basis and size by evidence."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.curve.bases import BASES, Basis, Polynomials
from bayesmodels.catalogue.curve.design import Points
from bayesmodels.catalogue.curve.problem import CurveProblem
from bayesmodels.catalogue.curve.result import CurveFit
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.errors import DataError, suggest
from bayesmodels.results.selection import Candidate, Ladder, Selection, full_fit

STEP = 3
"""How many sizes are added at a time, for as long as the last ones gain more than `GAIN` nats."""
GAIN = 1.0
# Tuning can switch bends off, which makes candidates tie. The smaller one should then win.
TIE_BREAK = 1e-9
NOTE = "Every candidate has the same prior, and is equally probable beforehand."
CAP_DOUBT = (
    "The evidence was still rising at the end of the automatic range of sizes. Give larger ones "
    "with size=, or try another basis."
)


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
    executor: Workers,
) -> CurveFit:
    """Compare each basis at its sizes or, given None, at an automatic range of them."""

    def candidate(kind: type[Basis], size: int) -> Candidate:
        each = problem(kind, size)
        return Candidate(each.description.name, each, -TIE_BREAK * len(each.data.terms))

    def ladder(kind: type[Basis], listed: list[int] | None) -> Ladder:
        if listed:
            return Ladder(listed, partial(candidate, kind))
        sizes = _automatic_sizes(kind, points)
        return Ladder(
            sizes,
            partial(candidate, kind),
            enough=lambda logs: not _still_rising(logs),
            stops=range(sum(size <= kind.always_tried for size in sizes), len(sizes), STEP),
            cap=CAP_DOUBT if sizes[-1] == kind.ladder[-1] else "",
            rising=_still_rising,
        )

    selection = Selection(partial(full_fit, CurveFit, "auto", sampling), note=NOTE)
    return selection.run([ladder(*each) for each in sizes.items()], sampling, executor)


def _automatic_sizes(kind: type[Basis], points: Points) -> list[int]:
    most = len(points.distinct)
    if kind is Polynomials:  # no degree that the rows cannot tell apart, or that fits any rows
        most = max(1, min(most - 1, len(points.x) - 2))
    return [size for size in kind.ladder if size <= most] or [kind.ladder[0]]


def _still_rising(logs: Sequence[float]) -> bool:
    logs = [log for log in logs if log > -np.inf]
    return len(logs) > STEP and max(logs[-STEP:]) > max(logs[:-STEP]) + GAIN
