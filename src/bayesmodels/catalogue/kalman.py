"""Linear-Gaussian state-space models: hidden states that move in time, seen through noise."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bayesmodels.core.executors import Workers, as_executor
from bayesmodels.data.times.long_tables import separate_series
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import warn_of
from bayesmodels.families.series import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.series.automatic import Automatic
from bayesmodels.families.series.impact import Impact, steps_before
from bayesmodels.families.series.many_series import SeriesFits
from bayesmodels.families.series.options import checked_periods, checked_problem
from bayesmodels.families.series.result import KalmanFit
from bayesmodels.families.series.seasons import Season, SeasonalOption
from bayesmodels.families.series.series_problem import AutoOptions
from bayesmodels.families.series.structural import TrendKind
from bayesmodels.families.series.system import System
from bayesmodels.priors import ScalarPrior
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["Season", "System", "auto", "build", "fit", "impact"]


@entry
def fit(
    y: Any,
    trend: TrendKind = False,
    seasonal: SeasonalOption = None,
    ar: int = 0,
    regressors: Any = None,
    prior: Mapping[str, ScalarPrior] | None = None,
    *,
    log: bool = False,
    breaks: bool = False,
    holidays: Any = None,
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
        The level's slope: True for one that wanders, "damped" for one that also dies away, or
        "drift" for a fixed one.
    seasonal
        The number of steps in a cycle, such as 12 for monthly data. A fraction, a list or a
        `Season` gives smooth cycles, as harmonics. Cycles of whole days follow the local clock of a
        zoned index. With 24 or 168 on working hours, or 7 or 365.25 on working days, the nights and
        weekends count as steps.
    ar
        The order of a stationary autoregressive component.
    regressors
        Columns with fixed coefficients, and a row for each row of `y`.
    prior
        A mapping such as `{"sigma_obs": HalfNormal(5)}`. The defaults follow the data's units, and
        `fit.prior` shows them under the names that they take here.
    log
        Whether the components add up to log y. Priors and states are then on that scale, but
        forecasts and scores stay in the data's units.
    breaks
        Whether to allow rare outliers and shifts of level. `fit.breaks()` dates them.
    holidays
        A country's code such as "US" or "GB-SCT"; dates; or a table of names and dates, which should
        reach as far as the forecast. Each holiday, and the days beside it, get partly pooled effects.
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
    problem = checked_problem(
        y, trend, seasonal, ar, regressors, prior, system, log, breaks, holidays
    )
    return fit_problem(KalmanFit, problem, method, sampling)


@entry
def auto(
    y: Any,
    seasonal: float | Sequence[float] | None = None,
    regressors: Any = None,
    *,
    holidays: Any = None,
    may_be_negative: bool = False,
    time: str | Sequence[str] | None = None,
    value: str | None = None,
    series: str | Sequence[str] | None = None,
    executor: Workers = None,
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> KalmanFit | SeriesFits:
    """Weigh trends, seasons, the log scale and other structures, and forecast with their average.

    Parameters
    ----------
    y
        The series, as in `fit`, or many separate ones: a table with a column for each, a long table,
        or a Series that is indexed by series and time.
    seasonal
        The periods to weigh, in steps. By default they are the day, week and year of the dates.
        False is none.
    regressors
        As in `fit`, or the names of columns in a long table. Every structure has them all.
    holidays
        As in `fit`.
    may_be_negative
        Whether a series that has never been below zero could go there, as a balance or a temperature
        can. By default its forecasts stay at or above zero, and those of small counts are whole.
    time, value, series
        The columns of a long table. Those called `ds`, `y` and `unique_id` need no naming.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread many series.
    draws, chains, random_seed, progressbar
        As in `fit`.

    Returns
    -------
    KalmanFit
        That of the most probable structure, with the others in `.comparison`. For many series, a
        mapping from each to its fit, with `forecast`, `backtest`, `plot`, `to_html`, `save` and `failures`.

    Examples
    --------
    >>> y = np.resize([10.0, 30, 20, 40], 24) + np.random.default_rng(0).normal(0, 1, 24)
    >>> fit = bm.kalman.auto(y, seasonal=4, random_seed=0)
    >>> fit.forecast(4).quantile(0.5).round(-1).tolist()
    [10.0, 30.0, 20.0, 40.0]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    pool = as_executor(executor)
    options = AutoOptions(checked_periods(seasonal), may_be_negative=bool(may_be_negative))
    separated, layout = separate_series(y, regressors, time, value, series)
    return Automatic(options, holidays, sampling).fit_all(separated, layout, pool)


@entry
def impact(
    y: Any,
    start: Any,
    regressors: Any = None,
    *,
    seasonal: float | Sequence[float] | None = None,
    holidays: Any = None,
    may_be_negative: bool = False,
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Impact:
    """Estimate an intervention's effect, against what `auto` forecasts from the times before it.

    Parameters
    ----------
    y
        The series, before and after.
    start
        The first time that the intervention could affect, such as "1983-02". Without times, its position.
    regressors
        Control series, at all the times, which the intervention did not affect. Their coefficients are
        shrunk as far as the earlier times suggest, so useless ones do little harm.
    seasonal, holidays, may_be_negative, draws, chains, random_seed, progressbar
        As in `auto`.

    Returns
    -------
    Impact
        With `effects()`, `plot()`, the `counterfactual`, and the fit `before`.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(100, 1, 50) + 10 * (np.arange(50) >= 40)
    >>> round(bm.kalman.impact(y, start=40, random_seed=0).effects().loc["relative", "mean"], 1)
    0.1
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    options = AutoOptions(
        checked_periods(seasonal), may_be_negative=bool(may_be_negative), shrinks=True
    )
    automatic = Automatic(options, holidays, sampling)
    whole = automatic.read(y, regressors)
    before = automatic.fit(whole.head(steps_before(whole, start)), whole)
    warn_of(before.diagnostics.problems)
    return Impact(before, whole)


@entry
def build(
    y: Any,
    trend: TrendKind = False,
    seasonal: SeasonalOption = None,
    ar: int = 0,
    regressors: Any = None,
    prior: Mapping[str, ScalarPrior] | None = None,
    *,
    log: bool = False,
    breaks: bool = False,
    holidays: Any = None,
    system: System | None = None,
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, trend, seasonal, ar, regressors, prior, log, breaks, holidays, system
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.kalman.build([1.0, 3.0, 2.0, 5.0, 4.0], trend=True).free_RVs
    [sigma_obs, sigma_level, sigma_trend]
    """
    return build_model(
        checked_problem(y, trend, seasonal, ar, regressors, prior, system, log, breaks, holidays)
    )
