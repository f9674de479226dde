"""Running `kalman.auto` on one series, or on many separate series at once."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from bayesmodels.core.executors import Workers, spread
from bayesmodels.data.times.series import read_series, separate_series
from bayesmodels.engines.base import Sampling
from bayesmodels.errors import BayesModelsError, DataError, DataWarning, listing, warn, warn_of
from bayesmodels.families.series.choosing import choose
from bayesmodels.families.series.result import KalmanFit
from bayesmodels.families.series.structures import StructureSpace
from bayesmodels.reports.cards import MOST_ROWS, Card, Carded


@dataclass(frozen=True, eq=False, repr=False)
class SeriesFits(Carded, Mapping[Hashable, KalmanFit]):
    """A mapping from each column to its own fit."""

    fits: Mapping[Hashable, KalmanFit]
    failures: Mapping[Hashable, str]
    """The columns that could not be fitted, each with the reason."""

    def __getitem__(self, column: Hashable) -> KalmanFit:
        if column in self.failures:
            raise KeyError(f"{column!r} could not be fitted. {self.failures[column]}")
        return self.fits[column]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def forecast(
        self,
        steps: int | None = None,
        regressors: Any = None,
        *,
        prob: float = 0.95,
        executor: Workers = None,
    ) -> pd.DataFrame:
        """The forecasts of all the series.

        Parameters
        ----------
        steps, regressors
            As for one fit.
        prob
            The mass of the interval.
        executor
            A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the series.

        Returns
        -------
        DataFrame
            By series and time: `mean`, `sd`, `lower`, `upper`, `median`, and whether it is `reliable`.

        Examples
        --------
        >>> fits = bm.kalman.auto({"a": [3.0] * 8, "b": list(range(8))})
        >>> fits.forecast(2)["median"].round(2).tolist()
        [3.0, 3.0, 8.0, 9.0]
        """
        work = partial(_forecast, steps, regressors, prob)
        tables = spread(work, list(self.values()), executor, "Forecasting", False)
        return pd.concat(tables, keys=pd.Index(list(self), tupleize_cols=False), names=["series"])

    def _card(self) -> Card:
        chances = [fit.comparison.probabilities.max() for fit in self.values()]
        structures = [fit.comparison.best for fit in self.values()]
        table = pd.DataFrame({"structure": structures, "probability": chances}, list(self))
        failed = {name: _failed_checks(self[name]) for name in islice(self, MOST_ROWS)}
        if any(failed.values()):  # checks take time, so only the rows that are shown have them
            table["failed checks"] = [failed.get(name, "") for name in self]
        problems = [f"{name!r} could not be fitted. {why}" for name, why in self.failures.items()]
        return Card(
            "kalman", (f"{len(self):,} series",), (), (*problems[:5], *_doubts(self)), table
        )


@dataclass(frozen=True)
class _FailedSeries:
    """Why one series could not be fitted, as text that any worker can send back."""

    reason: str


def fit_automatically(
    y: object, periods: tuple[float, ...], regressors: object, sampling: Sampling, executor: Workers
) -> KalmanFit | SeriesFits:
    """Choose the structure of `y` or, if it has several columns, of each on its own.

    It warns once of the columns that could not be fitted, and raises only if none could.
    """
    if len(columns := separate_series(y)) == 1:
        return _fit_one(periods, regressors, sampling, y)
    fit_quietly = partial(_fit_one, periods, regressors, replace(sampling, progressbar=False))
    attempt = partial(_attempt, fit_quietly)
    show = sampling.progressbar
    outcomes = spread(attempt, list(columns.values()), executor, "Fitting series", show)
    fits = dict[Hashable, KalmanFit]()
    failures = dict[Hashable, str]()
    for name, outcome in zip(columns, outcomes, strict=True):
        if isinstance(outcome, _FailedSeries):
            failures[name] = outcome.reason
        else:
            fits[name] = outcome
    if failures:
        reason = next(iter(failures.values()))
        if not fits:
            raise DataError(f"No series could be fitted. {reason}")
        warn(f"Could not fit {listing(failures)}; see .failures. {reason}", DataWarning)
    result = SeriesFits(fits, failures)
    warn_of(_doubts(result))
    return result


def _fit_one(
    periods: tuple[float, ...], regressors: object, sampling: Sampling, y: object
) -> KalmanFit:
    return choose(KalmanFit, StructureSpace(read_series(y, regressors, periods), periods), sampling)


def _attempt(fit: Callable[[pd.Series], KalmanFit], y: pd.Series) -> KalmanFit | _FailedSeries:
    try:
        return fit(y)
    except Exception as error:  # whatever is wrong with one series, the others are wanted
        return _FailedSeries(str(error) if isinstance(error, BayesModelsError) else repr(error))


def _forecast(steps: int | None, regressors: object, prob: float, fit: KalmanFit) -> pd.DataFrame:
    ahead = fit.forecast(steps, regressors)
    return ahead.to_frame(prob).assign(median=ahead.quantile(0.5), reliable=ahead.reliable)


def _failed_checks(fit: KalmanFit) -> str:
    checks = fit.check()
    return ", ".join(checks.index[~checks.ok])


def _doubts(fits: SeriesFits) -> tuple[str, ...]:
    names = [name for name, fit in fits.items() if not fit.diagnostics.ok]
    if not names:
        return ()
    return (f"The fits of {listing(names)} have problems: see their .diagnostics.",)
