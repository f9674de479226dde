"""A rate of events, from the waiting times between them: y ~ Exponential(rate)."""

from typing import TYPE_CHECKING, Any

from bayesmodels.data.tables.lazy import collected
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.conjugate.exponential import exponential_problem
from bayesmodels.families.conjugate.result import ConjugateFit
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    y: Any,
    prior: Any = None,
    *,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> ConjugateFit:
    """Fit the `rate` of events: one over the mean waiting time.

    Parameters
    ----------
    y
        Waiting times, none below zero. Missing values are left out, with a warning.
    prior
        None for the default, a Gamma worth half an observation; `priors.Gamma`, or any other
        prior on one number; or "flat", "jeffreys" or "reference".
    method
        "auto" is exact for a Gamma or objective prior, and otherwise NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    ConjugateFit

    Examples
    --------
    >>> fit = bm.gamma_exponential.fit([0.8, 2.4, 0.3], bm.priors.Gamma(1, 0.5))
    >>> round(fit.distribution.mean(), 3)  # (1 + 3) / (0.5 + 3.5)
    1.0
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(ConjugateFit, exponential_problem(y, prior), method, sampling)


@entry
def build(y: Any, prior: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, prior
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.gamma_exponential.build([0.8, 2.4, 0.3]).free_RVs
    [rate]
    """
    return build_model(exponential_problem(collected(y, "y"), prior))
