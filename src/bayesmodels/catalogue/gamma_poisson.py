"""A rate of events, from counts: y ~ Poisson(rate x exposure)."""

from typing import TYPE_CHECKING, Any

from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.conjugate.poisson import poisson_problem
from bayesmodels.families.conjugate.result import ConjugateFit
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    y: Any,
    prior: Any = None,
    exposure: Any = None,
    *,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> ConjugateFit:
    """Fit the `rate` of events for each unit of exposure.

    Parameters
    ----------
    y
        Counts. Rows with missing values are left out, with a warning.
    prior
        None for the default, a wide Gamma that follows the exposure's units; `priors.Gamma`, or
        any other prior on one number; or "flat", "jeffreys" or "reference".
    exposure
        The time, area or population behind each count: one number, or one for each row.
    method
        "auto" is exact for a Gamma or objective prior, and otherwise NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    ConjugateFit

    Examples
    --------
    >>> fit = bm.gamma_poisson.fit([3, 0, 5], bm.priors.Gamma(2, 1), exposure=[1.5, 0.5, 2.0])
    >>> round(fit.distribution.mean(), 3)  # (2 + 8) / (1 + 4)
    2.0
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(ConjugateFit, poisson_problem(y, prior, exposure), method, sampling)


@entry
def build(y: Any, prior: Any = None, exposure: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, prior, exposure
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.gamma_poisson.build([3, 0, 5]).free_RVs
    [rate]
    """
    y, exposure = collected_together(y=y, exposure=exposure).values()
    return build_model(poisson_problem(y, prior, exposure))
