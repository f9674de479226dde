"""Checking the data and the options of `gmm.fit` and `gmm.build`."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from bayesmodels.core import limits
from bayesmodels.data.tables.redundancy import redundant_columns
from bayesmodels.data.tables.table import Table, read_table
from bayesmodels.errors import DataError, counted, suggest
from bayesmodels.families.mixtures.gmm.coding import MOST_LEVELS, Coding
from bayesmodels.families.mixtures.gmm.default_prior import checked_prior, default_prior
from bayesmodels.families.mixtures.gmm.powers import POWERS
from bayesmodels.families.mixtures.gmm.prior import COMPONENTS, COVARIANCES, MOST_CONCENTRATION
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.skew import without_skew
from bayesmodels.results.selection import read_sizes

type Sizes = int | list[int] | None
"""One number of components, a sorted list of them to weigh, or None to weigh 1, 2, ..."""
type Words = str | Iterable[str] | None
type Transforms = str | Mapping[str, str | None] | Mapping[int, str | None] | None
""""auto", None, the name of one power for all the measurements, or a name for each of some columns."""


def checked_sizes(k: object) -> Sizes:
    return read_sizes("k", k, 1, limits.COMPONENTS)


def checked_kinds(
    x: object,
    sizes: Sizes,
    prior: object,
    concentration: float,
    covariance: Words,
    components: Words,
    transform: Transforms,
) -> list[MixtureProblem]:
    """Return a problem for each covariance with each kind of component. Their k is yet to be set.

    A user's own prior is about the numbers as they are, so with one nothing is decided unasked.
    """
    k = sizes if isinstance(sizes, int) else max(sizes or [1])
    all_rows = read_table(x, "x", limits.MIXTURE_COLUMNS, takes_labels=True)
    if prior is None:
        all_rows = all_rows.without(redundant_columns(all_rows, "gmm", through_logs=True))
    table = all_rows.without_empty_rows()
    if k > (rows := len(table.values)):
        raise DataError(f"k={k} is more than the {counted(rows, 'row')} of x. Use a smaller k.")
    is_number = isinstance(concentration, numbers.Real)
    if not (is_number and 0 < float(concentration) < MOST_CONCENTRATION):
        raise DataError(f"concentration must be a number above zero, not {concentration!r}.")
    is_auto = isinstance(transform, str) and transform == "auto"
    coding = _with_transforms(
        table, Coding.of(table, prior is None), None if is_auto else transform
    )
    cure = "Merge the rare ones, or leave out the columns that have most."
    limits.require_at_most("The number of levels", coding.level_starts[-1], MOST_LEVELS, cure)
    pairs = list(
        product(
            _words("covariance", covariance, COVARIANCES),
            _words("components", components, COMPONENTS),
        )
    )
    if not coding.measured:  # a table of categories has no covariances or tails to choose
        pairs = [(COVARIANCES[0], COMPONENTS[0])]

    def first_kind(coding: Coding) -> MixtureProblem:
        in_force = (
            default_prior(table, coding) if prior is None else checked_prior(prior, table, coding)
        )
        problem = MixtureProblem(all_rows, coding, 1, in_force, float(concentration), *pairs[0])
        _ = problem.hyperprior  # which checks the prior's shapes
        return problem

    first = first_kind(coding)
    if is_auto and prior is None and all(structure != "spherical" for structure, _ in pairs):
        first = without_skew(first, first_kind)  # spherical clusters need the columns' common unit
    return [
        first,
        *(replace(first, covariance=form, components=tails) for form, tails in pairs[1:]),
    ]


def single_problem(
    x: object,
    k: object,
    prior: object,
    concentration: float,
    covariance: Words,
    components: Words,
    transform: Transforms,
) -> MixtureProblem:
    """Return the one problem that the options describe, or refuse them if they describe several."""
    if not isinstance(size := checked_sizes(k), int):
        raise DataError(
            "build makes one model, so it needs one k, such as k=3. gmm.fit(x).k finds it."
        )
    kind, *others = checked_kinds(x, size, prior, concentration, covariance, components, transform)
    if others:
        raise DataError(
            "build makes one model, so it needs one covariance and one kind of components."
        )
    return kind.with_k(size)


def _with_transforms(table: Table, coding: Coding, transform: Transforms) -> Coding:
    """Apply the transforms that the user named, after checking that their columns can take them."""
    if transform is None:
        return coding
    if isinstance(transform, str):
        transform = {table.labels[j]: transform for j in coding.measured}
    if not isinstance(transform, Mapping):
        raise DataError(
            f"transform must be 'auto', None or such as {{'income': 'log'}}, not {transform!r}."
        )
    places = {
        name: j
        for names in (map(str, table.positions), table.columns)
        for j, name in enumerate(names)
    }
    columns, left_out = list(coding.columns), [column.name for column in table.left_out]
    for label, power in transform.items():
        if power is None or label in left_out:
            continue
        if not (isinstance(power, str) and power in POWERS):
            raise DataError(f"There is no transform {power!r}. {suggest(power, [*POWERS, 'auto'])}")
        if (j := places.get(str(label))) is None:
            raise DataError(
                f"transform names {label!r}, which is not a column of x. {suggest(label, table.columns)}"
            )
        name, column = table.columns[j], table.values[:, j]
        if not columns[j].is_measured:
            raise DataError(
                f"Column {name!r} is taken as categories, so it has no {POWERS[power].words}."
            )
        if np.nanmin(column) < 0 or len(np.unique(column[column > 0])) < 2:
            raise DataError(
                f"The {POWERS[power].words} needs amounts from zero up, of several sizes, "
                f"but column {name!r} "
                f"runs from {np.nanmin(column):g} to {np.nanmax(column):g}. Leave it out of transform."
            )
        columns[j] = columns[j].transformed(power, column)
    return Coding(tuple(columns))


def _words(name: str, value: object, valid: tuple[str, ...]) -> list[str]:
    """Read one or several of the valid words, and put them in that order. None means the first."""
    if value is None:
        return [valid[0]]
    words = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    for word in words or [words]:  # an empty list is refused too
        if not (isinstance(word, str) and word in valid):
            raise DataError(f"{name} cannot be {word!r}. {suggest(word, valid)}")
    return [word for word in valid if word in words]
