"""Many separate series at once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from bayesmodels.catalogue.kalman.result import KalmanFit
from bayesmodels.core.executors import Workers, spread
from bayesmodels.errors import BayesModelsError, DataError, DataWarning, listing, warn, warn_of
from bayesmodels.reports.cards import MOST_ROWS, Card, Carded


@dataclass(frozen=True, eq=False, repr=False)
class SeriesFits(Carded, Mapping[Any, KalmanFit]):
    """A mapping from each column to its own fit."""

    fits: Mapping[Any, KalmanFit]
    failures: Mapping[Any, str]
    """The columns that could not be fitted, each with the reason."""

    def __getitem__(self, column: Any) -> KalmanFit:
        if column in self.failures:
            raise KeyError(f"{column!r} could not be fitted. {self.failures[column]}")
        return self.fits[column]

    def __iter__(self) -> Iterator[Any]:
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
        if any(failed.values()):  # of those that are shown
            table["failed checks"] = [failed.get(name, "") for name in self]
        problems = [f"{name!r} could not be fitted. {why}" for name, why in self.failures.items()]
        return Card(
            "kalman", (f"{len(self):,} series",), (), (*problems[:5], *_doubts(self)), table
        )


def fit_each(
    fit: Callable[[pd.Series], KalmanFit],
    columns: Mapping[Any, pd.Series],
    executor: Workers,
    show: bool,
) -> SeriesFits:
    """It warns once of the series that failed, and raises only if all did."""
    done = spread(partial(_attempt, fit), list(columns.values()), executor, "Fitting series", show)
    outcomes = dict(zip(columns, done, strict=True))
    failures = {name: each for name, each in outcomes.items() if isinstance(each, str)}
    fits = {name: each for name, each in outcomes.items() if not isinstance(each, str)}
    if failures:
        why = next(iter(failures.values()))
        if not fits:
            raise DataError(f"No series could be fitted. {why}")
        warn(f"Could not fit {listing(failures)}; see .failures. {why}", DataWarning)
    found = SeriesFits(fits, failures)
    warn_of(_doubts(found))
    return found


def _attempt(fit: Callable[[pd.Series], KalmanFit], y: pd.Series) -> KalmanFit | str:
    try:
        return fit(y)
    except Exception as error:  # whatever is wrong with one series, the others are wanted
        return str(error) if isinstance(error, BayesModelsError) else repr(error)


def _forecast(steps: int | None, regressors: Any, prob: float, fit: KalmanFit) -> pd.DataFrame:
    ahead = fit.forecast(steps, regressors)
    return ahead.to_frame(prob).assign(median=ahead.quantile(0.5), reliable=ahead.reliable)


def _failed_checks(fit: KalmanFit) -> str:
    checks = fit.check()
    return ", ".join(checks.index[~checks.ok])


def _doubts(fits: SeriesFits) -> tuple[str, ...]:
    names = [name for name, fit in fits.items() if not fit.diagnostics.ok]
    return (f"The fits of {listing(names)} have problems: see their .diagnostics.",) * bool(names)
