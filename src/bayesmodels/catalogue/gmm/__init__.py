"""Gaussian mixtures with full covariances: clustering, and density estimation."""

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bayesmodels.catalogue.gmm import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.gmm.choosing import choose_k, require_room
from bayesmodels.catalogue.gmm.gaussian.default_prior import completed
from bayesmodels.catalogue.gmm.gaussian.prior import MixturePrior
from bayesmodels.catalogue.gmm.problem import MixtureProblem
from bayesmodels.catalogue.gmm.result import MixtureFit
from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.table import read_table
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError, counted
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    x: Any,
    k: int | Iterable[int] | None = None,
    prior: MixturePrior | None = None,
    concentration: float = 1.0,
    *,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> MixtureFit:
    """Fit a Gaussian mixture. The posterior variables are `weights`, `means` and `covariances`.

    Parameters
    ----------
    x
        Rows by columns of numbers, or one column. Missing cells are integrated out.
    k
        The number of components. Given a range, or None for 1, 2, ..., the result is the most
        probable fit, and its `.comparison` holds them all.
    prior
        None for the default, which follows the data's units, or `priors.NormalInverseWishart`.
    concentration
        That of the symmetric Dirichlet prior on the weights.
    method
        "auto" is Gibbs sampling.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    MixtureFit
        A `Fit` that also has `k`, `labels`, `responsibilities` and `impute`.

    Examples
    --------
    >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
    >>> fit.point()["means"].round(2).tolist()
    [[1.0], [11.0]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = read_sizes("k", k, 1, limits.COMPONENTS)
    if isinstance(sizes, int):
        problem = _problem(x, sizes, prior, concentration)
        _limit_draws(problem, sampling)
        require_room(problem, [sizes], sampling)
        return fit_problem(MixtureFit, problem, method, sampling)
    problem = _problem(x, max(sizes or [1]), prior, concentration)
    _limit_draws(problem, sampling)
    return choose_k(problem, sizes, method, sampling, executor)


@entry
def build(
    x: Any, k: int | None = None, prior: MixturePrior | None = None, concentration: float = 1.0
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments and one `k`.

    Parameters
    ----------
    x, k, prior, concentration
        As in `fit`, but `k` must be one number.

    Returns
    -------
    pymc.Model
        With the rows as its observed variable, `x`.

    Examples
    --------
    >>> model = bm.gmm.build([0, 1, 2, 10, 11, 12], 2)
    >>> sorted(variable.name for variable in model.free_RVs)
    ['covariances', 'kappa', 'means', 'scale', 'weights']
    """
    if not isinstance(size := read_sizes("k", k, 1, limits.COMPONENTS), int):
        raise DataError(
            "build makes one model, so it needs one k, such as k=3. gmm.fit(x).k finds it."
        )
    return build_model(_problem(x, size, prior, concentration))


def _problem(x: Any, k: int, prior: Any, concentration: Any) -> MixtureProblem:
    all_rows = read_table(x, "x", limits.MIXTURE_COLUMNS)
    table = all_rows.without_empty_rows()
    if k > (rows := len(table.values)):
        raise DataError(f"k={k} is more than the {counted(rows, 'row')} of x. Use a smaller k.")
    if not (isinstance(concentration, numbers.Real) and 0 < float(concentration) < 1e12):
        raise DataError(f"concentration must be a number above zero, not {concentration!r}.")
    problem = MixtureProblem(all_rows, k, completed(prior, table), float(concentration))
    _ = problem.component  # which checks the prior's shapes
    return problem


def _limit_draws(problem: MixtureProblem, sampling: Sampling) -> None:
    cells = sampling.total * problem.k * len(problem.table.columns) ** 2
    cure = "Use fewer draws, components or columns; pca can reduce the columns."
    limits.require_at_most(
        "The number of covariance entries drawn", cells, limits.DRAWN_CELLS, cure
    )
