"""Saving a column of observations, and the fits of the two rate models, which have no options."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.rates import RateProblem
from bayesmodels.families.conjugate.result import ConjugateFit
from bayesmodels.families.conjugate.streamed import PooledRows, StreamedOutcomes
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.streamed import SavedMargins, restore_unheld, store_unheld


class SavedOutcomes(Part):
    """The rows of `Outcomes`. Every array has shape (rows,)."""

    name: str
    index: pd.Index
    y: np.ndarray
    sizes: np.ndarray | None
    """Trials or exposures, if any were given."""
    groups: np.ndarray | None
    """The number of each row's group."""
    notes: Texts


class SavedTotals(Part):
    """What is kept of a streamed column: its `PooledRows`, and the moments of its values and sizes."""

    pooled: SavedOutcomes
    sized: bool
    counts: np.ndarray
    constant: float
    y: SavedMargins
    sizes: SavedMargins
    codes: np.ndarray | None


def store_outcomes(data: Outcomes) -> SavedOutcomes | SavedTotals:
    """Return the part of a document that holds these rows or, if they were streamed, their totals."""
    if not isinstance(data, StreamedOutcomes):
        return _store_rows(data)
    pool = data.pool
    return SavedTotals(
        pooled=_store_rows(replace(pool.rows, sized=True, notes=data.notes)),
        sized=data.sized,
        counts=pool.counts,
        constant=pool.constant,
        y=store_unheld(data.values),
        sizes=store_unheld(data.sizes),
        codes=data.codes,
    )


def _store_rows(data: Outcomes) -> SavedOutcomes:
    sizes = data.sizes if data.sized else None
    return SavedOutcomes(data.name, data.index, data.values, sizes, data.groups, data.notes)


def restore_outcomes(data: dict[str, object], pair: Pair, groups: int = 0) -> Outcomes:
    """Rebuild and check what `store_outcomes` saved. `groups` is their number, or 0 for none."""
    if "pooled" not in data:
        return _restore_rows(read(data, SavedOutcomes), pair.discrete, groups)
    saved = read(data, SavedTotals)
    rows = replace(_restore_rows(saved.pooled, pair.discrete, groups), sized=saved.sized)
    counts = numbers(saved.counts, rows.values.shape, "the counts")
    require(counts.min() > 0 and np.isfinite(saved.constant), "the totals are possible")
    y, sizes = restore_unheld(saved.y, ()), restore_unheld(saved.sizes, ())
    codes = None if saved.codes is None else numbers(saved.codes, pair.eta.shape, "the codes")
    return StreamedOutcomes.of(
        PooledRows(pair, rows, counts, saved.constant), y, sizes, rows.notes, codes
    )


def _restore_rows(saved: SavedOutcomes, discrete: bool, groups: int) -> Outcomes:
    shape, codes = (len(saved.index),), saved.groups
    y = numbers(saved.y, shape, "y")
    sizes = np.ones(shape) if saved.sizes is None else numbers(saved.sizes, shape, "the sizes")
    require(y.size and min(y.min(), sizes.min()) >= 0, "there are values, and none is negative")
    require(not discrete or np.all(y % 1 == 0), "the counts are whole")
    require((codes is None) == (not groups), "the rows have groups if the model does")
    if codes is not None:
        require(np.isin(numbers(codes, shape, "the groups"), range(groups)).all(), "groups exist")
        codes = codes.astype(np.int64)
    return Outcomes(y, sizes, saved.index, saved.name, saved.sizes is not None, codes, saved.notes)


def register_rate(kind: type[RateProblem]) -> None:
    """Register how the fits of one rate model are saved and loaded."""

    def store(problem: RateProblem) -> tuple[Part, Part, priors.ScalarPrior]:
        return Part(), store_outcomes(problem.data), problem.prior

    def restore(options: object, data: dict[str, object], prior: priors.ScalarPrior) -> RateProblem:
        read(options, Part)
        outcomes = restore_outcomes(data, kind.pair(np.ones(2)))
        require(outcomes.sizes.min() > 0, "the exposures are above zero")
        require(isinstance(prior, priors.ScalarPrior), "the rate has a prior")
        prior.require_shape((), "rate")
        return kind(outcomes, prior).checked()

    register(Entry(kind.name, (kind,), ConjugateFit, store, restore))
