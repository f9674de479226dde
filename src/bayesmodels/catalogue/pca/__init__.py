"""Probabilistic PCA: x = loadings z + mean + noise, with z ~ N(0, I) and isotropic noise."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesmodels.catalogue.pca import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.pca.estimates import central_row
from bayesmodels.catalogue.pca.measurements import Measurements, read_measurements
from bayesmodels.catalogue.pca.prior import LowRank, default_prior
from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.catalogue.pca.result import PCAFit
from bayesmodels.catalogue.pca.selection import candidates, choose_components
from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.lazy import collected
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.priors.base import unusable_prior
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes, sweep

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["LowRank", "build", "fit"]

MOST_LOADINGS = 50_000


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
        "auto" is NUTS. "mle" is the closed form of Tipping and Bishop.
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
    data = read_measurements(x, standardize)
    prior = _prior(prior, data)
    problem = partial(PCAProblem, data, prior=prior)
    if sizes is None:
        if data.noise_free:
            raise data.no_noise(data.rank)
        most, costly = data.most_components, not data.complete  # each k then takes a run of EM
        return choose_components(PCAFit, problem, most, costly, method, sampling, executor)
    if isinstance(sizes, int):
        return fit_problem(PCAFit, _problem(data, sizes, prior), method, sampling)
    _require_room(data, max(sizes))
    if data.noise_free and max(sizes) >= data.rank:
        raise data.no_noise(data.rank)
    return sweep(PCAFit, candidates(map(problem, sizes)), method, sampling, executor)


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
    data = read_measurements(collected(x, "x"), standardize)
    return build_model(_problem(data, size, _prior(prior, data)))


def _problem(data: Measurements, k: int, prior: LowRank) -> PCAProblem:
    if k > data.most_components:
        raise data.no_noise(k)
    _require_room(data, k)
    return PCAProblem(data, k, prior)


def _require_room(data: Measurements, k: int) -> None:
    count = data.shape[1] * k
    limits.require_at_most("The number of loadings", count, MOST_LOADINGS, "Use a smaller k.")


def _prior(prior: Any, data: Measurements) -> LowRank:
    count, width = data.shape
    if prior is None:
        return default_prior(central_row(data), data.spectrum.sums[: data.rank] / count, count)
    if not isinstance(prior, LowRank):
        raise unusable_prior(prior, "pca", "None or pca.LowRank")
    prior = prior.matched(data.table.labels, data.table.named)
    prior.require_shapes(width)
    return prior
