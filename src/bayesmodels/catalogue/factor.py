"""Factor analysis: x = loadings z + mean + noise, with z ~ N(0, I) and a noise for each column."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.tables.lazy import collected
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method, choose
from bayesmodels.engines.optimum import MLE
from bayesmodels.errors import DataError
from bayesmodels.families.factors.factor import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.factors.factor.options import (
    MOST_LOADINGS,
    Items,
    checked_data,
    checked_prior,
    checked_problem,
)
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.factor.problem import most_factors
from bayesmodels.families.factors.factor.result import FactorFit
from bayesmodels.families.factors.factor.rotation import ROTATIONS
from bayesmodels.families.factors.gaussian.selection import candidates, choose_k
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes, sweep

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["CommonFactors", "build", "fit"]


@entry
def fit(
    x: Any,
    k: int | Iterable[int] | None = None,
    rotation: Literal["varimax", "promax"] | None = "varimax",
    *,
    items: Items = "auto",
    prior: CommonFactors | None = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> FactorFit:
    """Fit a factor analysis. The posterior variables are `mean`, `loadings` and `noise_sd`.

    Parameters
    ----------
    x
        A table of numbers in any units, of ordered categoricals or of yes-or-no answers, with a row
        for each observation. Missing cells are integrated out.
        A Dask or lazy Polars table is read a partition at a time.
    k
        The number of factors. Given several, each is fitted and the most probable is returned.
        None screens k from zero up, and fits those that could win.
    rotation
        It changes how the factors are described, and not the model. "promax" lets them correlate,
        and adds the variable `factor_corr`. None gives the principal axes of loadings / noise_sd.
    items
        "ordinal" takes each column of at most 11 values as cut from a normal variable, as a
        polychoric analysis does. "normal" takes all values as measurements. "auto" is "ordinal"
        where there are such columns, except under `method="mle"` and for a lazy table of over
        2 million cells.
    prior
        None for the default, or a `factor.CommonFactors`.
    method
        "auto" is Gibbs sampling. "mle" is the classical solution, as from R's `factanal`.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    FactorFit
        A `Fit` that also has `k`, `loadings`, `uniqueness`, `explained_variance`, `transform`,
        `reconstruct` and `impute`.

    Examples
    --------
    >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 4, 5000)
    >>> bm.factor.fit(x, 1, method="mle").point()["loadings"].round().tolist()
    [[2.0], [2.0], [2.0]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = read_sizes("k", k, 0, limits.COMPONENTS)
    if not isinstance(rotation, str | None) or rotation not in ROTATIONS:
        raise DataError(f"rotation must be 'varimax', 'promax' or None, not {rotation!r}.")
    is_classical = items == "auto" and isinstance(choose(method), MLE)
    data = checked_data(x, "normal" if is_classical else items, prior is not None)
    problem_for = partial(checked_problem, data, checked_prior(prior, data), rotation)
    if isinstance(sizes, int):
        return fit_problem(FactorFit, problem_for(sizes), method, sampling)
    if sizes is not None:
        return sweep(FactorFit, candidates(map(problem_for, sizes)), method, sampling, executor)
    return choose_k(
        FactorFit,
        problem_for,
        min(most_factors(data), MOST_LOADINGS // data.shape[1]),
        method,
        sampling,
        executor,
        costly_screening=True,
    )


@entry
def build(
    x: Any, k: int, *, items: Items = "auto", prior: CommonFactors | None = None
) -> "pm.Model":
    """The PyMC model that `fit` fits, for one `k`. Its loadings are free to rotate.

    Parameters
    ----------
    x, k, items, prior
        As in `fit`, but `k` must be one number.

    Returns
    -------
    pymc.Model
        With the rows as its observed variable, `x`.

    Examples
    --------
    >>> model = bm.factor.build(np.random.default_rng(0).normal(size=(20, 3)), 1)
    >>> sorted(variable.name for variable in model.free_RVs)
    ['loadings', 'mean', 'noise_sd']
    """
    if not isinstance(size := read_sizes("k", k, 0, limits.COMPONENTS), int):
        raise DataError("A PyMC model has one k. Give a number, such as factor.fit(x).k.")
    data = checked_data(collected(x, "x"), items, prior is not None)
    return build_model(checked_problem(data, checked_prior(prior, data), None, size))
