"""One column of observations in a file, and the two rates, which have no options."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.rates import RateProblem
from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register


class Column(Part):
    name: str
    index: pd.Index
    y: np.ndarray
    sizes: np.ndarray | None
    """Trials or exposures, if any were given."""
    groups: np.ndarray | None
    """The number of each row's group."""
    notes: Texts


def store_outcomes(data: Outcomes) -> Column:
    sizes = data.sizes if data.sized else None
    return Column(data.name, data.index, data.values, sizes, data.groups, data.notes)


def restore_outcomes(data: Any, discrete: bool = True, groups: int = 0) -> Outcomes:
    """`groups` is how many there are, if any."""
    saved = read(data, Column)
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
    """Let the fits of a rate be saved."""

    def store(problem: RateProblem) -> tuple[Part, Column, Any]:
        return Part(), store_outcomes(problem.data), problem.prior

    def restore(options: Any, data: Any, prior: Any) -> RateProblem:
        read(options, Part)
        outcomes = restore_outcomes(data, kind.pair.discrete)
        require(outcomes.sizes.all(), "the exposures are above zero")
        require(isinstance(prior, priors.ScalarPrior), "the rate has a prior")
        prior.require_shape((), "rate")
        return kind(outcomes, prior).checked()

    register(Entry(kind.name, (kind,), ConjugateFit, store, restore))
