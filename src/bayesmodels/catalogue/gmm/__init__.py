"""Mixtures of normal or Student-t components: clustering, and density estimation."""

import numbers
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.gmm import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.gmm.choosing import choose_mixture
from bayesmodels.catalogue.gmm.contenders import require_room
from bayesmodels.catalogue.gmm.default_prior import completed
from bayesmodels.catalogue.gmm.prior import COMPONENTS, COVARIANCES, MixturePrior
from bayesmodels.catalogue.gmm.problem import MixtureProblem
from bayesmodels.catalogue.gmm.result import MixtureFit
from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.data.table import read_table
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError, counted, suggest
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
    covariance: str | Iterable[str] = "full",
    components: str | Iterable[str] | None = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> MixtureFit:
    """Fit a mixture. The posterior variables are `weights`, `means` and `covariances`.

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
    covariance
        "full", "tied" (one for all components), "diag" or "spherical"; or several, to weigh them.
        `covariances` always holds a whole matrix for each component.
    components
        "normal" or "student_t", or both, to weigh them. None is "normal" but, when k is chosen under
        the default prior, "student_t" too if that fits better. A t has the variable `df`, and its
        `covariances` are scale matrices.
    method
        "auto" is Gibbs sampling.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    MixtureFit
        A `Fit` that also has `k`, `labels`, `responsibilities`, `humps` and `impute`.

    Examples
    --------
    >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
    >>> fit.point()["means"].round(2).tolist()
    [[1.0], [11.0]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = read_sizes("k", k, 1, limits.COMPONENTS)
    listed = [sizes] if isinstance(sizes, int) else sizes
    kinds = _kinds(_problem(x, max(listed or [1]), prior, concentration), covariance, components)
    _limit_draws(kinds[0], sampling)
    if isinstance(sizes, int) and len(kinds) == 1:
        require_room(kinds[0], [sizes], sampling)
        return fit_problem(MixtureFit, kinds[0], method, sampling)
    unstated = components is None and prior is None and not isinstance(sizes, int)
    reserves = [replace(kind, components="student_t") for kind in kinds if unstated]
    return choose_mixture(kinds, reserves, listed, method, sampling, executor)


@entry
def build(
    x: Any,
    k: int | None = None,
    prior: MixturePrior | None = None,
    concentration: float = 1.0,
    *,
    covariance: str = "full",
    components: str | None = None,
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments and one `k`.

    Parameters
    ----------
    x, k, prior, concentration, covariance, components
        As in `fit`, but each must be one value.

    Returns
    -------
    pymc.Model
        With the rows as its observed variable, `x`.

    Examples
    --------
    >>> model = bm.gmm.build([0, 1, 2, 10, 11, 12], 2)
    >>> sorted(variable.name for variable in model.free_RVs)
    ['covariances', 'kappa', 'means', 'nu', 'scale', 'weights']
    """
    if not isinstance(size := read_sizes("k", k, 1, limits.COMPONENTS), int):
        raise DataError(
            "build makes one model, so it needs one k, such as k=3. gmm.fit(x).k finds it."
        )
    problem, *others = _kinds(_problem(x, size, prior, concentration), covariance, components)
    if others:
        raise DataError(
            "build makes one model, so it needs one covariance and one kind of components."
        )
    return build_model(problem)


def _problem(x: Any, k: int, prior: Any, concentration: Any) -> MixtureProblem:
    all_rows = read_table(x, "x", limits.MIXTURE_COLUMNS)
    table = all_rows.without_empty_rows()
    if k > (rows := len(table.values)):
        raise DataError(f"k={k} is more than the {counted(rows, 'row')} of x. Use a smaller k.")
    if not (isinstance(concentration, numbers.Real) and 0 < float(concentration) < 1e12):
        raise DataError(f"concentration must be a number above zero, not {concentration!r}.")
    problem = MixtureProblem(all_rows, k, completed(prior, table), float(concentration))
    _ = problem.hyperprior  # which checks the prior's shapes
    return problem


def _kinds(problem: MixtureProblem, covariance: Any, components: Any) -> list[MixtureProblem]:
    pairs = product(
        _words("covariance", covariance, COVARIANCES), _words("components", components, COMPONENTS)
    )
    return [replace(problem, covariance=first, components=second) for first, second in pairs]


def _words(name: str, value: Any, valid: tuple[str, ...]) -> list[str]:
    """One or several of the valid words, in their order. None is the first."""
    if value is None:
        return [valid[0]]
    words = [value] if isinstance(value, str) or not np.iterable(value) else list(value)
    for word in words or [words]:
        if not (isinstance(word, str) and word in valid):
            raise DataError(f"{name} cannot be {word!r}. {suggest(word, valid)}")
    return [word for word in valid if word in words]


def _limit_draws(problem: MixtureProblem, sampling: Sampling) -> None:
    cells = sampling.total * problem.k * len(problem.table.columns) ** 2
    cure = "Use fewer draws, components or columns; pca can reduce the columns."
    limits.require_at_most(
        "The number of covariance entries drawn", cells, limits.DRAWN_CELLS, cure
    )
