"""From the arguments of `curve` to its fit, choosing the basis and the size by evidence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.errors import DataError, suggest
from bayesmodels.families.regression.curve import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.regression.curve.bases import BASES, Basis, Polynomials
from bayesmodels.families.regression.curve.design import CurvePoints, read_points
from bayesmodels.families.regression.curve.problem import CurveProblem
from bayesmodels.families.regression.curve.result import CurveFit
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import Candidate, Ladder, Selection, full_fit, read_sizes

STEP = 3
"""The sizes that are added at a time. With three, a polynomial gets past a degree that adds nothing."""
GAIN = 1.0
"""The rise in log evidence that earns a further step. Less than one nat hardly changes a choice."""

TIE_BREAK = 1e-9
"""The log prior penalty for each column. Tuning can switch bends off, which makes candidates tie,
and the smaller one should then win."""
NOTE = "Every candidate has the same prior, and is equally probable beforehand."
CAP_DOUBT = (
    "The evidence was still rising at the end of the automatic range of sizes. Give larger ones "
    "with size=, or try another basis."
)


def fit_curve(
    x: object,
    y: object,
    basis: str | Sequence[str],
    size: int | Iterable[int] | None,
    prior: object,
    hyper: Hyper,
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> CurveFit:
    """Fit the one basis and size that were given, or else the most probable of the candidates."""
    engine, kinds, points = choose(method), _read_bases(basis), read_points(x, y)
    problem = partial(CurveProblem.through, points, prior=prior, hyper=hyper)
    if isinstance(size, Iterator):  # each basis reads the sizes, and the first would use them up
        size = list(size)
    sizes = {kind: _sizes_of(kind, size) for kind in kinds}
    if len(kinds) == 1 and isinstance(only := sizes[kinds[0]], int):
        return fit_problem(CurveFit, problem(kinds[0], only), method, sampling)
    listed = {kind: [asked] if isinstance(asked, int) else asked for kind, asked in sizes.items()}
    winner = _most_probable(points, listed, problem, sampling, executor)
    if engine is None:
        return winner
    refitted = fit_problem(CurveFit, winner.problem, engine, sampling)
    return replace(refitted, candidates=winner.candidates)


def one_curve(
    x: object, y: object, basis: str, size: int | None, prior: object, hyper: Hyper
) -> CurveProblem:
    """Return the problem of one basis and one size, and refuse a choice among several."""
    kind, *others = _read_bases(basis)
    only = _sizes_of(kind, size)
    if others or not isinstance(only, int):
        raise DataError(
            "A model has one basis and one size, such as size=3. For the most probable, use "
            "curve.fit(...).model."
        )
    return CurveProblem.through(read_points(x, y), kind, only, prior, hyper)


def _sizes_of(kind: type[Basis], size: object) -> int | list[int] | None:
    """Check the option `size` against the limits of one basis."""
    return read_sizes(f"The {kind.name}'s size", size, *kind.limits)


def _read_bases(basis: str | Sequence[str]) -> list[type[Basis]]:
    """Return the distinct bases that one name or several stand for."""
    names: Sequence[object] = (
        [basis] if isinstance(basis, str) or not np.iterable(basis) else list(basis)
    )
    for name in names or [basis]:
        if not isinstance(name, str) or name not in BASES:
            raise DataError(f"There is no basis {name!r}. {suggest(name, BASES)}")
    return [BASES[str(name)] for name in dict.fromkeys(names)]


def _most_probable(
    points: CurvePoints,
    sizes: dict[type[Basis], list[int] | None],
    problem: Callable[[type[Basis], int], CurveProblem],
    sampling: Sampling,
    executor: Workers,
) -> CurveFit:
    """Compare each basis at its listed sizes or, given None, at an automatic range of them."""

    def candidate(kind: type[Basis], size: int) -> Candidate:
        curve = problem(kind, size)
        return Candidate(curve.description.name, curve, -TIE_BREAK * len(curve.data.terms))

    def ladder(kind: type[Basis], listed: list[int] | None) -> Ladder:
        if listed:
            return Ladder(listed, partial(candidate, kind))
        sizes = _automatic_sizes(kind, points)
        return Ladder(
            sizes,
            partial(candidate, kind),
            enough=lambda log_evidences: not _still_rising(log_evidences),
            stops=range(sum(size <= kind.always_tried for size in sizes), len(sizes), STEP),
            cap=CAP_DOUBT if sizes[-1] == kind.ladder[-1] else "",
            rising=_still_rising,
        )

    selection = Selection(partial(full_fit, CurveFit, "auto", sampling), note=NOTE)
    return selection.run(
        [ladder(kind, listed) for kind, listed in sizes.items()], sampling, executor
    )


def _automatic_sizes(kind: type[Basis], points: CurvePoints) -> list[int]:
    """Return the sizes on the basis's ladder that these points can support."""
    most = len(points.distinct)
    if kind is Polynomials:  # no degree that the rows cannot tell apart, or that fits any rows
        most = max(1, min(most - 1, len(points.x) - 2))
    return [size for size in kind.ladder if size <= most] or [kind.ladder[0]]


def _still_rising(log_evidences: Sequence[float]) -> bool:
    """Return whether the last step of sizes beat all the earlier ones by more than `GAIN`."""
    log_evidences = [log for log in log_evidences if log > -np.inf]
    return (
        len(log_evidences) > STEP and max(log_evidences[-STEP:]) > max(log_evidences[:-STEP]) + GAIN
    )
