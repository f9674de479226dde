"""Probabilistic PCA: x = loadings z + mean + noise, with z ~ N(0, I) and isotropic noise."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.tables.lazy import collected
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.families.factors.gaussian.degeneracy import is_noise_free, no_noise_error
from bayesmodels.families.factors.gaussian.measurements import Measurements, read_measurements
from bayesmodels.families.factors.gaussian.selection import candidates, choose_k
from bayesmodels.families.factors.pca import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.factors.pca.prior import LowRank, default_prior
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.families.factors.pca.result import PCAFit
from bayesmodels.priors.base import unusable_prior
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes, sweep

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["LowRank", "build", "fit"]

MOST_LOADINGS = 50_000
"""The default 4,000 draws of so many loadings take 1.6 GB."""


@entry
def fit(
    x: Any,
    k: int | Iterable[int] | None = None,
    standardize: bool = False,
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
        units differ. `loadings` and `sigma` are then in those; `mean`, predictions and scores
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
        A `Fit` that also has `k`, `explained_variance`, `explained_variance_ratio`, `transform`,
        `reconstruct` and `impute`.

    Examples
    --------
    >>> fit = bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle")
    >>> fit.point()["loadings"].round(1).tolist()
    [[1.1], [2.2]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = read_sizes("k", k, 0, limits.COMPONENTS)
    data = read_measurements(x, standardize, "pca")
    prior = _checked_prior(prior, data)
    if isinstance(sizes, int):
        return fit_problem(PCAFit, _checked_problem(data, sizes, prior), method, sampling)
    if sizes is not None:
        _require_room(data, max(sizes))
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
def build(x: Any, k: int, standardize: bool = False, *, prior: LowRank | None = None) -> "pm.Model":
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
    data = read_measurements(collected(x, "x"), standardize, "pca")
    return build_model(_checked_problem(data, size, _checked_prior(prior, data)))


def _checked_problem(data: Measurements, k: int, prior: LowRank) -> PCAProblem:
    if k > data.most_components:
        raise no_noise_error(data, k)
    _require_room(data, k)
    return PCAProblem(data, k, prior)


def _require_room(data: Measurements, k: int) -> None:
    count = data.shape[1] * k
    limits.require_at_most("The number of loadings", count, MOST_LOADINGS, "Use a smaller k.")


def _checked_prior(prior: object, data: Measurements) -> LowRank:
    if prior is None:
        return default_prior(data)
    if not isinstance(prior, LowRank):
        raise unusable_prior(prior, "pca", "None or pca.LowRank")
    return prior.for_columns(data)
