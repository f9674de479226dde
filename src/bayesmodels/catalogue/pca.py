"""Probabilistic PCA: x = loadings z + mean + noise, with z ~ N(0, I) and isotropic noise."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.tables.lazy import collected
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.families.factors.gaussian.degeneracy import is_noise_free, no_noise_error
from bayesmodels.families.factors.gaussian.selection import candidates, choose_k
from bayesmodels.families.factors.pca import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.factors.pca.options import (
    checked_data,
    checked_prior,
    checked_problem,
    require_room,
)
from bayesmodels.families.factors.pca.prior import LowRank
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.families.factors.pca.result import PCAFit
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes, sweep

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["LowRank", "build", "fit"]


@entry
def fit(
    x: Any,
    k: int | Iterable[int] | None = None,
    standardize: bool | Literal["auto"] = "auto",
    *,
    prior: LowRank | None = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> PCAFit:
    """Fit a probabilistic PCA. The posterior variables are `mean`, `loadings` and `sigma`.

    Parameters
    ----------
    x
        A table of numbers, with a row for each observation. Missing cells are integrated out.
        A Dask or lazy Polars table is read a partition at a time.
    k
        The number of components, which must be less than the number of columns. Given several,
        each is fitted and the most probable is returned. None screens every k from zero up, and
        fits those that could win. With k = 0 there are no `loadings`.
    standardize
        Whether to measure each column in its own standard deviations, as is right when their
        units differ. "auto" does if their scales plainly differ.
        `loadings` and `sigma` are then in those; `mean`, predictions and scores
        stay in the data's units.
    prior
        None for the default, which follows the data's units, or a `pca.LowRank`.
    method
        "auto" is Gibbs sampling or NUTS, whichever should be faster. "mle" is the closed form of
        Tipping and Bishop.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    PCAFit
        A `Fit` that also has `k`, `leading`, `above_chance`, `loadings`, `explained_variance`,
        `explained_variance_ratio`, `transform`,
        `reconstruct` and `impute`.

    Examples
    --------
    >>> fit = bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle")
    >>> fit.point()["loadings"].round(1).tolist()
    [[1.1], [2.2]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = read_sizes("k", k, 0, limits.COMPONENTS)
    largest = max(sizes) if isinstance(sizes, list) else sizes
    data = checked_data(x, standardize, largest, prior is not None)
    prior = checked_prior(prior, data)
    if isinstance(sizes, int):
        return fit_problem(PCAFit, checked_problem(data, sizes, prior), method, sampling)
    if sizes is not None:
        require_room(data, max(sizes))
    if (sizes is None or max(sizes) >= data.rank) and is_noise_free(data):
        raise no_noise_error(data, data.rank)  # that k has an infinite evidence
    problem_for = partial(PCAProblem, data, prior=prior)
    if sizes is not None:
        return sweep(PCAFit, candidates(map(problem_for, sizes)), method, sampling, executor)
    most, needs_em = data.most_components, not data.complete
    return choose_k(
        PCAFit, problem_for, most, method, sampling, executor, costly_screening=needs_em
    )


@entry
def build(
    x: Any, k: int, standardize: bool | Literal["auto"] = "auto", *, prior: LowRank | None = None
) -> "pm.Model":
    """The PyMC model that `fit` fits, for one `k`. Its loadings are free to rotate.

    Parameters
    ----------
    x, k, standardize, prior
        As in `fit`, but `k` must be one number.

    Returns
    -------
    pymc.Model
        With the rows as its observed variable, `x`.

    Examples
    --------
    >>> model = bm.pca.build([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1)
    >>> sorted(variable.name for variable in model.free_RVs)
    ['loadings', 'mean', 'sigma']
    """
    if not isinstance(size := read_sizes("k", k, 0, limits.COMPONENTS), int):
        raise DataError("A PyMC model has one k. Give a number, such as pca.fit(x).k.")
    data = checked_data(collected(x, "x"), standardize, size, prior is not None)
    return build_model(checked_problem(data, size, checked_prior(prior, data)))
