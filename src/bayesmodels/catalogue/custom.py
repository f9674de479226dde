"""Your own models: any `pm.Model`, draws that you already have, or a `Problem`."""

from typing import Any

from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.custom import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.custom.fitting import fit_from_draws, fit_model
from bayesmodels.results.entry import entry
from bayesmodels.results.fit import Fit


@entry
def fit(
    model: Any,
    method: Method = "auto",
    *,
    assume_normalized: bool = False,
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Fit any PyMC model, and get everything that a catalogue fit offers.

    Parameters
    ----------
    model
        A `pm.Model`, which is copied as it stands, or a `bayesmodels.extend.Problem`.
    method
        "auto" is NUTS for a smooth model. Discrete unknowns with few values are summed out. Others,
        and a density that jumps, get Metropolis steps.
    assume_normalized
        Vouches that the prior integrates to one where that cannot be checked, as with a
        `pm.Potential`. Only the evidence needs it.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", 0, 1)
    ...     y = pm.Normal("y", mu, 1, observed=[1.0, 2.0, 3.0])
    >>> bm.fit(model, "map").point()["mu"].round(3)
    1.5
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_model(model, method, assume_normalized, sampling)


@entry
def from_pymc(
    model: Any,
    idata: Any,
    *,
    assume_normalized: bool = False,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Wrap draws that you already have, from any sampler, as a `Fit`.

    The draws are checked: for convergence, and for being from this model's posterior.

    Parameters
    ----------
    model
        The `pm.Model` that they were drawn from.
    idata
        What `pm.sample` returns, or its posterior group.
    assume_normalized, random_seed, progressbar
        As for `fit`. The seed is for the scores.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import xarray as xr
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", 0, 1)
    ...     y = pm.Normal("y", mu, 1, observed=[1.0, 2.0, 3.0])
    >>> draws = np.random.default_rng(0).normal(1.5, 0.5, (4, 1000))  # the true posterior
    >>> bm.from_pymc(model, xr.Dataset({"mu": (("chain", "draw"), draws)})).diagnostics.ok
    True
    """
    sampling = Sampling.checked(None, None, random_seed, progressbar)
    return fit_from_draws(model, idata, assume_normalized, sampling)
