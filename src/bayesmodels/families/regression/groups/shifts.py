"""What group terms and smooths add to a regression's linear predictors, at any rows."""

from collections.abc import Collection, Sequence

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.terms import GroupTerm

PARTS = ("mean", "noise", "zeros")
"""The linear predictors that can have group terms."""


def group_shifts(
    terms: Sequence[GroupTerm], draws: Draws, rows: GroupedRows, drawn: Collection[str]
) -> dict[str, Array]:
    """Return what the terms add to each part. Each array has shape (draws, rows).

    A new group's effects are drawn in the parts that are named in `drawn`, and are zero elsewhere.
    """
    by_part: dict[str, Array] = {}
    for term in terms:
        shift, part = term.shift(draws, rows), term.design.part
        if part in drawn and len(new := term.unseen(rows)):
            shift[:, new] = term.new_shift(draws, rows, new)
        by_part[part] = shift + by_part[part] if part in by_part else shift
    return by_part


def new_group_variance(
    terms: Sequence[GroupTerm], draws: Draws, rows: GroupedRows, averaged: Collection[int] = ()
) -> Array:
    """Return the variance that new groups add to the mean's predictor. Shape (draws, rows).

    Every group counts as new for the terms whose places are in `averaged`.
    """
    variance = np.zeros((count_draws(draws), len(rows.y)))
    for term in terms:
        if term.design.part != "mean":
            continue
        new = np.arange(len(rows.y)) if term.place in averaged else term.unseen(rows)
        if len(new):
            variance[:, new] += np.sum(term.loadings(draws, rows, new) ** 2, axis=2)
    return variance
