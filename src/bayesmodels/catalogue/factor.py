"""Factor analysis: x = loadings z + mean + noise, with z ~ N(0, I) and a noise for each column."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.tables.lazy import collected
from bayesmodels.data.tables.redundancy import refuse_collinear_columns
from bayesmodels.data.tables.table import require_width
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.families.factors.factor import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.factors.factor.prior import CommonFactors, default_prior
from bayesmodels.families.factors.factor.problem import FactorProblem, most_factors
from bayesmodels.families.factors.factor.result import FactorFit
from bayesmodels.families.factors.factor.rotation import ROTATIONS, Rotation
from bayesmodels.families.factors.gaussian.degeneracy import no_noise_error
from bayesmodels.families.factors.gaussian.measurements import Measurements, read_measurements
from bayesmodels.families.factors.gaussian.selection import candidates, choose_k
from bayesmodels.priors.base import unusable_prior
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes, sweep

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["CommonFactors", "build", "fit"]

MOST_COLUMNS = 1000
"""Each step of the search for a start costs up to the cube of the columns."""
MOST_LOADINGS = 10_000
"""Bridge sampling holds tens of thousands of draws of every loading."""


@entry
def fit(
    x: Any,
    k: int | Iterable[int] | None = None,
    rotation: Literal["varimax", "promax"] | None = "varimax",
    *,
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
        A table of numbers in any units, with a row for each observation. Missing cells are
        integrated out. A Dask or lazy Polars table is read a partition at a time.
    k
        The number of factors. Given several, each is fitted and the most probable is returned.
        None screens k from zero up, and fits those that could win.
    rotation
        It changes how the factors are described, and not the model. "promax" lets them correlate,
        and adds the variable `factor_corr`. None gives the principal axes of loadings / noise_sd.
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
        A `Fit` that also has `loadings`, `uniqueness`, and what a fit of `pca` adds.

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
    data = _checked_data(x)
    problem_for = partial(_checked_problem, data, _checked_prior(prior, data), rotation)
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
        only_winner_mixes=True,
    )


@entry
def build(x: Any, k: int, *, prior: CommonFactors | None = None) -> "pm.Model":
    """The PyMC model that `fit` fits, for one `k`. Its loadings are free to rotate.

    Parameters
    ----------
    x, k, prior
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
    data = _checked_data(collected(x, "x"))
    return build_model(_checked_problem(data, _checked_prior(prior, data), None, size))


def _checked_data(x: Any) -> Measurements:
    data = read_measurements(x, True, "factor")
    require_width(data.shape[1], MOST_COLUMNS)
    refuse_collinear_columns(data.nonempty, "factor")
    return data


def _checked_prior(prior: object, data: Measurements) -> CommonFactors:
    if prior is None:
        return default_prior(data)
    if not isinstance(prior, CommonFactors):
        raise unusable_prior(prior, "factor", "None or factor.CommonFactors")
    return prior.for_columns(data)


def _checked_problem(
    data: Measurements, prior: CommonFactors, rotation: Rotation, k: int
) -> FactorProblem:
    width, most = data.shape[1], most_factors(data)
    if k > most:
        if most == data.most_components < width - 1:  # the rows set the limit, not the columns
            raise no_noise_error(data, k)
        raise DataError(
            f"k={k} is too many for {width} columns: the factors and the noise would have more "
            f"parameters than there are covariances. Use k={most} or fewer, or pca.fit."
        )
    limits.require_at_most("The number of loadings", width * k, MOST_LOADINGS, "Use a smaller k.")
    return FactorProblem(data, k, prior, rotation)
