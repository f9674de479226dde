"""A normal distribution in any dimension, with an unknown mean, covariance or both."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import in_order
from bayesmodels.data.streams.table import read_any_table
from bayesmodels.data.tables.lazy import collected
from bayesmodels.data.tables.table import Table
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.families.factors.normal import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.factors.normal.prior import completed_prior
from bayesmodels.families.factors.normal.problem import NormalProblem
from bayesmodels.families.factors.normal.result import NormalFit
from bayesmodels.priors.base import matched, require_positive_definite
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    x: Any,
    mean: Any = None,
    cov: Any = None,
    prior: Any = None,
    *,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> NormalFit:
    """Fit a normal distribution. The posterior variables are `mean` and `cov`, unless given.

    Parameters
    ----------
    x
        One column of numbers, or a table of them. Missing cells are integrated out. A Dask or
        lazy Polars table is read a partition at a time.
    mean
        The mean, if it is known: one number, or one for each column.
    cov
        The covariance, if it is known: one variance, one for each column, or a matrix.
    prior
        None for the default, which follows the data's units; `priors.NormalInverseWishart`, of
        which the part for anything known is unused; `{"mean": Normal(mu, sigma)}`; or "flat",
        "jeffreys" or "reference".
    method
        "auto" is exact for complete rows and a conjugate prior, and otherwise Gibbs sampling.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    NormalFit
        A `Fit` that also has `distribution` and `impute`.

    Examples
    --------
    >>> fit = bm.normal.fit([9.8, 10.1, 10.4, 9.7], cov=0.25, prior="flat")
    >>> fit.summary()[["mean", "sd"]].round(2).to_numpy().tolist()
    [[10.0, 0.25]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(NormalFit, _checked_problem(x, mean, cov, prior), method, sampling)


@entry
def build(x: Any, mean: Any = None, cov: Any = None, prior: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    x, mean, cov, prior
        As in `fit`.

    Returns
    -------
    pymc.Model
        With the rows as its observed variable, `x`.

    Examples
    --------
    >>> model = bm.normal.build([9.8, 10.1, 10.4, 9.7], cov=0.25)
    >>> sorted(variable.name for variable in model.free_RVs)
    ['mean']
    """
    return build_model(_checked_problem(collected(x, "x"), mean, cov, prior))


def _checked_problem(x: Any, mean: object, cov: object, prior: object) -> NormalProblem:
    table = read_any_table(x, "x", limits.MIXTURE_COLUMNS)
    known_mean = None if mean is None else _read_known("mean", mean, table, most_axes=1)
    known_cov = None if cov is None else _read_known_cov(cov, table)
    prior = matched(prior, table.labels, table.named)
    stated = completed_prior(prior, table, known_mean, known_cov)
    return NormalProblem(table, stated, known_mean, known_cov)


def _read_known_cov(value: object, table: Table) -> Array:
    """Read one variance, d of them or a matrix, as a symmetric positive definite (d, d) matrix."""
    cov = _read_known("cov", value, table, most_axes=2)
    if cov.ndim == 1:
        cov = np.diag(cov)
    require_positive_definite(cov, "cov")
    return (cov + cov.T) / 2


def _read_known(name: str, value: Any, table: Table, most_axes: int) -> Array:
    """Read a user's vector or matrix in the order of the table's columns, matching any labels."""
    d, labels = len(table.columns), table.labels
    if isinstance(value, pd.Series | pd.DataFrame) and set(labels) < set(value.index):
        value = value.loc[(list(labels),) * value.ndim]  # such as the means of a wider frame
    value = in_order(value, [labels] * 2, name, table.named)
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be numbers, not {value!r:.60}.") from None
    if numbers.ndim > most_axes or numbers.shape != (d,) * numbers.ndim:
        matrix = f", or a {d} x {d} matrix" if most_axes == 2 else ""
        raise DataError(
            f"{name} has shape {numbers.shape}, but x needs one number, or {d} of them{matrix}."
        )
    if not np.isfinite(numbers).all():
        raise DataError(f"{name} must be finite. To learn it, leave it out.")
    return numbers if numbers.ndim else np.full(d, numbers)
