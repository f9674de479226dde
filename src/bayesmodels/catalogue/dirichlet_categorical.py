"""The shares of several categories, from a column of labels."""

from typing import TYPE_CHECKING, Any

from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.conjugate.dirichlet_categorical import saving  # noqa: F401  (lets fits be saved)
from bayesmodels.families.conjugate.dirichlet_categorical.arguments import categorical_problem
from bayesmodels.families.conjugate.dirichlet_categorical.result import CategoricalFit
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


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
    random_seed: Seed = None,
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

    Returns
    -------
    CategoricalFit

    Examples
    --------
    >>> fit = bm.dirichlet_categorical.fit({"red": 4, "green": 0, "blue": 3})
    >>> fit.distribution.mean().round(3).tolist()
    [0.5, 0.1, 0.4]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(
        CategoricalFit, categorical_problem(y, categories, prior, counts), method, sampling
    )


@entry
def build(y: Any, categories: Any = None, prior: Any = None, *, counts: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments. It observes category numbers.

    Parameters
    ----------
    y, categories, prior, counts
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.dirichlet_categorical.build(["red", "blue", "red"]).coords["category"]
    ('blue', 'red')
    """
    y, counts = collected_together(y=y, counts=counts).values()
    return build_model(categorical_problem(y, categories, prior, counts))
