"""Checking the options of `gmm.fit` and `gmm.build`."""

import numbers
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from bayesmodels.core import limits
from bayesmodels.data.tables.table import read_table
from bayesmodels.errors import DataError, counted, suggest
from bayesmodels.families.mixtures.gmm.default_prior import completed
from bayesmodels.families.mixtures.gmm.prior import COMPONENTS, COVARIANCES, MOST_CONCENTRATION
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.results.selection import read_sizes

type Sizes = int | list[int] | None
"""One number of components, a sorted list of them to weigh, or None to weigh 1, 2, ..."""
type Words = str | Iterable[str] | None


def checked_sizes(k: object) -> Sizes:
    return read_sizes("k", k, 1, limits.COMPONENTS)


def checked_kinds(
    x: object,
    sizes: Sizes,
    prior: object,
    concentration: float,
    covariance: Words,
    components: Words,
) -> list[MixtureProblem]:
    """Return a problem, at the largest k named, for each covariance with each kind of component."""
    k = sizes if isinstance(sizes, int) else max(sizes or [1])
    all_rows = read_table(x, "x", limits.MIXTURE_COLUMNS)
    table = all_rows.without_empty_rows()
    if k > (rows := len(table.values)):
        raise DataError(f"k={k} is more than the {counted(rows, 'row')} of x. Use a smaller k.")
    is_number = isinstance(concentration, numbers.Real)
    if not (is_number and 0 < float(concentration) < MOST_CONCENTRATION):
        raise DataError(f"concentration must be a number above zero, not {concentration!r}.")
    problem = MixtureProblem(all_rows, k, completed(prior, table), float(concentration))
    _ = problem.hyperprior  # which checks the prior's shapes
    pairs = product(
        _words("covariance", covariance, COVARIANCES), _words("components", components, COMPONENTS)
    )
    return [replace(problem, covariance=first, components=second) for first, second in pairs]


def single_problem(
    x: object, k: object, prior: object, concentration: float, covariance: Words, components: Words
) -> MixtureProblem:
    """Return the one problem that the options describe, or refuse them if they describe several."""
    if not isinstance(size := checked_sizes(k), int):
        raise DataError(
            "build makes one model, so it needs one k, such as k=3. gmm.fit(x).k finds it."
        )
    problem, *others = checked_kinds(x, size, prior, concentration, covariance, components)
    if others:
        raise DataError(
            "build makes one model, so it needs one covariance and one kind of components."
        )
    return problem


def _words(name: str, value: object, valid: tuple[str, ...]) -> list[str]:
    """Read one or several of the valid words, and put them in that order. None means the first."""
    if value is None:
        return [valid[0]]
    words = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    for word in words or [words]:  # an empty list is refused too
        if not (isinstance(word, str) and word in valid):
            raise DataError(f"{name} cannot be {word!r}. {suggest(word, valid)}")
    return [word for word in valid if word in words]
