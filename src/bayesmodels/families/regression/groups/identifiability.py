"""Refuse group terms whose effects the data cannot tell from the rest of the model."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import INTERCEPT
from bayesmodels.data.formulas.random_designs import RandomDesign
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression.compressed import RANK_TOLERANCE
from bayesmodels.families.regression.responses import Response


def require_informative_groups(data: GroupedRows, family: Response) -> None:
    """Refuse a factor whose effects could not be told from the intercept, or from the noise."""
    has_single_trials = data.trials is None or data.trials.max() <= 1
    has_noise = (
        not family.discrete
        or family.outcome in ("binary", "ordered")
        or (family.has_trials and has_single_trials)
    )
    for design, rows in zip(data.random, data.random_rows, strict=True):
        if rows.codes is None:
            continue
        name = ":".join(design.written.keys)
        count = len(design.levels)
        if count < 2:
            raise DataError(
                f"The grouping {name!r} has only one level ({listing(design.levels)}), so its effect "
                f"cannot be told from the intercept. Leave {design.written.text} out."
            )
        if count == data.n_cases and has_noise:
            raise DataError(
                f"The grouping {name!r} has a level for each of the {count:,} rows, so its effects "
                f"cannot be told from the noise. Leave {design.written.text} out, or name a coarser group."
            )
        first_rows = np.unique(rows.codes, return_index=True)[1]
        _require_variation_within(design, rows.columns, rows.columns[first_rows][rows.codes])
        if not family.discrete and np.array_equal(data.y, data.y[first_rows][rows.codes]):
            raise DataError(
                f"{data.response!r} is constant within each level of {name!r}, so there is no noise to "
                "learn. It is one measurement of each: keep one row for each, and leave the term out."
            )


def _require_variation_within(design: RandomDesign, columns: Array, of_first_row: Array) -> None:
    """Refuse a group's slope along something that does not change within any group.

    Both arrays are (rows, terms); the second has the columns of the first row of each row's group.
    With no intercept and no correlations, as in (0 + kind || item), the term only lets the groups'
    sd depend on the input, which the data can show.
    """
    if columns.shape[1] == 1 or not (design.written.correlated or INTERCEPT in design.terms):
        return
    overall = columns - columns[0]
    within = columns - of_first_row
    sizes = np.maximum(np.abs(overall).max(axis=0), 1e-300)
    ranks = [
        np.linalg.matrix_rank(differences / sizes, rtol=RANK_TOLERANCE)
        for differences in (within, overall)
    ]
    if ranks[0] == ranks[1]:
        return
    name = ":".join(design.written.keys)
    inputs = design.design.input_names
    constant = [
        term
        for term, moves, varies in zip(
            design.terms, within.any(axis=0), overall.any(axis=0), strict=True
        )
        if varies and not moves
    ]
    what = (
        listing(inputs if len(inputs) == 1 else constant) or f"A combination of {listing(inputs)}"
    )
    raise DataError(
        f"{what} does not change within any level of {name!r}, so the data cannot show a slope of "
        f"each level's own along it. Take it out of {design.written.text}, and keep it as an "
        f"ordinary term. For an sd of {name!r} in each level of a factor, use (0 + factor || {name})."
    )
