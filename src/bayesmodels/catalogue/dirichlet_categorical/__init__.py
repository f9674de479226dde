"""The shares of several categories, from a column of labels.

>>> fit = dirichlet_categorical.fit(["red", "blue", "red"], categories=["red", "green", "blue"])
>>> fit = dirichlet_categorical.fit({"red": 40, "green": 7, "blue": 25})
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.problem import only_prior
from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.catalogue.dirichlet_categorical.problem import (
    CategoricalProblem,
    coded,
    read_labels,
)
from bayesmodels.catalogue.dirichlet_categorical.saving import register_shares
from bayesmodels.core import limits
from bayesmodels.core.records import record
from bayesmodels.data.frames import as_column
from bayesmodels.data.labels import as_labels, with_levels
from bayesmodels.data.numbers import is_text
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError, listing
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

__all__ = ["build", "fit"]

MOST_CATEGORIES = 2_000


@record()
class CategoricalFit(ConjugateFit):
    """The fitted shares of several categories."""

    def plot(self) -> "Figure":
        """Each category's share, beside the prior's mean and the observed share."""
        from bayesmodels.reports.updating import groups_figure

        problem = self.problem
        seen = problem.flat.total(problem.data) / len(problem.data.values)
        return groups_figure(
            problem.categories, self._spans("p"), seen, self._title, prior=problem.belief.mean
        )


register_shares(CategoricalFit)


@entry
def fit(
    y: Any,
    categories: Any = None,
    prior: Any = None,
    *,
    counts: Any = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> CategoricalFit:
    """Fit `p`, the probability of each category.

    Parameters
    ----------
    y
        One label for each case, or counts by label: a mapping, or a Series such as
        `value_counts()` gives. Missing labels are left out, with a warning.
    categories
        Every label that could occur, in order. By default, those of a pandas categorical, or else
        the labels seen, sorted.
    prior
        None for the default, which is uniform for up to six categories; `priors.Dirichlet`, whose
        argument may be a Series or a mapping by category; or "flat", "jeffreys" or "reference".
        The reference prior takes the categories in order of interest.
    counts
        How many cases have each label in `y`.
    method
        "auto" is exact.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(CategoricalFit, _problem(y, categories, prior, counts), method, sampling)


@entry
def build(y: Any, categories: Any = None, prior: Any = None, *, counts: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments. It observes category numbers."""
    return build_model(_problem(y, categories, prior, counts))


def _problem(y: Any, categories: Any, prior: Any, counts: Any) -> CategoricalProblem:
    listed = () if categories is None else _listed(categories)
    column, repeats = read_labels(y, counts, listed)
    if categories is None and isinstance(column.dtype, pd.CategoricalDtype):
        column = as_labels(declared := column)
        levels = _with_unused(declared, column)
    elif categories is None:
        _refuse_measurements(column)
        levels = tuple((column := as_labels(column)).cat.categories)
    else:
        levels = listed
    limits.require_at_most("The number of categories", len(levels), MOST_CATEGORIES)
    data = coded(with_levels(column, levels), repeats)
    if len(levels) < 2:
        raise DataError(
            f"Column {column.name!r} only has the label {listing(levels)}. List every label that "
            "could occur with categories=."
        )
    return CategoricalProblem(data, _checked_prior(prior, levels), levels)


def _listed(categories: Any) -> tuple[Any, ...]:
    if np.isscalar(categories):
        raise DataError(f"categories must list the labels, such as range(6), not {categories!r}.")
    column = as_column(categories, "categories").frame.iloc[:, 0]
    labels = as_labels(column.astype("category"))
    if labels.isna().any() or not labels.is_unique:
        raise DataError(f"categories must name each label once, not {listing(column)}.")
    return tuple(labels)


def _with_unused(declared: pd.Series, tidy: pd.Series) -> tuple[Any, ...]:
    """The labels of a categorical, with those that no row has."""
    if declared.nunique() == len(declared.cat.categories):
        return tuple(tidy.cat.categories)
    return _listed(declared.cat.categories)


def _refuse_measurements(column: pd.Series) -> None:
    if column.dtype.kind == "f" and not is_text(column):
        if len(odd := column[column.notna() & (column % 1 != 0)]):
            raise DataError(
                f"Column {column.name!r} has values such as {odd.iloc[0]:g}, which look like "
                "measurements or shares. If they are labels, list them with categories=."
            )


def _checked_prior(prior: Any, levels: tuple[Any, ...]) -> Any:
    prior = only_prior(prior, "p")
    if isinstance(prior, priors.Dirichlet):
        prior = prior.matched(levels)
        prior.require_shape((len(levels),), "p")
        return prior
    if is_objective(prior):
        named = {"flat": priors.Dirichlet(1), "jeffreys": priors.Dirichlet(0.5)}
        return named.get(prior, prior)
    if prior is None:
        # Worth at most six rows, so that many rare categories do not drain the common ones.
        return priors.Dirichlet(min(1, 6 / len(levels)))
    if isinstance(prior, priors.Flat):
        return priors.Dirichlet(1)
    takes = "Dirichlet, 'flat', 'jeffreys' or 'reference'"
    raise unusable_prior(prior, "dirichlet_categorical", takes, OBJECTIVE)
