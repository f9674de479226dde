"""Linear-Gaussian state-space models: hidden states that move in time, seen through noise."""

from typing import TYPE_CHECKING, Any

from bayesmodels.catalogue.kalman import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.kalman.general import General, general
from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.result import KalmanFit
from bayesmodels.catalogue.kalman.structural import Components, cycle_length, structural
from bayesmodels.catalogue.kalman.system import System
from bayesmodels.data.series import read_series
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["System", "build", "fit"]


@entry
def fit(
    y: Any,
    trend: bool = False,
    seasonal: int | None = None,
    ar: int = 0,
    regressors: Any = None,
    prior: Any = None,
    *,
    system: System | None = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> KalmanFit:
    """Fit a local level and any further components, or a `System` of your own.

    The posterior variables are `sigma_obs`, a `sigma_` for each component, `ar` and `coef`; or
    the learned parts of the system.

    Parameters
    ----------
    y
        The series, or with `system` a column for each series. Missing values and missing dates
        are gaps. A date index is kept, and forecasts continue it.
    trend
        Whether the level has a slope, which itself drifts.
    seasonal
        The number of steps in a cycle, such as 12 for monthly data. Cycles of whole days follow
        the local clock of a zoned index. With 24 or 168 on working hours, or 7 on working days,
        the nights and weekends count as steps.
    ar
        The order of a stationary autoregressive component.
    regressors
        Columns with fixed coefficients, and a row for each row of `y`.
    prior
        A mapping such as `{"sigma_obs": HalfNormal(5)}`. The defaults follow the data's units, and
        `fit.prior` shows them under the names that they take here.
    system
        Any linear-Gaussian system, in place of the components.
    method
        "auto" is the exact filter if nothing is learned, and otherwise importance sampling, which
        hands over to NUTS when in doubt.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    KalmanFit

    Examples
    --------
    >>> constant = bm.kalman.System(1, 0, 1, 1, initial_mean=0, initial_cov=1)
    >>> fit = bm.kalman.fit([2.0, np.nan, 4.0], system=constant)
    >>> fit.forecast(1).mean.round(2).tolist()  # (0 + 2 + 4) / 3
    [2.0]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    problem = _problem(y, trend, seasonal, ar, regressors, prior, system)
    return fit_problem(KalmanFit, problem, method, sampling)


@entry
def build(
    y: Any,
    trend: bool = False,
    seasonal: int | None = None,
    ar: int = 0,
    regressors: Any = None,
    prior: Any = None,
    *,
    system: System | None = None,
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, trend, seasonal, ar, regressors, prior, system
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.kalman.build([1.0, 3.0, 2.0, 5.0, 4.0], trend=True).free_RVs
    [sigma_obs, sigma_level, sigma_trend]
    """
    return build_model(_problem(y, trend, seasonal, ar, regressors, prior, system))


def _problem(
    y: Any, trend: Any, seasonal: Any, ar: Any, regressors: Any, prior: Any, system: Any
) -> KalmanProblem:
    if system is not None and (trend or seasonal or ar or regressors is not None):
        raise DataError(
            "A system is the whole model, so it cannot be combined with trend, seasonal, ar or "
            "regressors. Write them into its matrices, or leave it out."
        )
    cycle = cycle_length(seasonal) if system is None else 0
    series = read_series(y, regressors, cycle)
    form: Components | General = (
        structural(series, trend, cycle, ar) if system is None else general(system, series)
    )
    return KalmanProblem(series, form, form.completed(prior, series))
