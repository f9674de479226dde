"""Checking the options of `kalman.fit`, `kalman.build` and `kalman.auto`."""

import numbers
from collections.abc import Sequence

from bayesmodels.data.times.holiday_dates import read_holidays
from bayesmodels.data.times.series import read_series
from bayesmodels.errors import DataError
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.families.series.problem import KalmanProblem
from bayesmodels.families.series.seasons import (
    Season,
    SeasonalOption,
    periods_of,
    read_cycles,
    read_seasons,
)
from bayesmodels.families.series.structural import StructuralModel, TrendKind
from bayesmodels.families.series.structural_options import refuse_constant, structural_model
from bayesmodels.families.series.structures import NO_SEASON
from bayesmodels.families.series.system import System
from bayesmodels.families.series.system_model import SystemModel, system_model


def checked_problem(
    y: object,
    trend: TrendKind = False,
    seasonal: SeasonalOption = None,
    ar: int = 0,
    regressors: object = None,
    prior: object = None,
    system: System | None = None,
    log: bool = False,
    breaks: bool = False,
    holidays: object = None,
) -> KalmanProblem:
    """Bind the model that the arguments of `kalman.fit` describe to its series."""
    cycles = read_cycles(seasonal)
    has_columns = regressors is not None or holidays is not None
    if system is not None and (trend or cycles or ar or log or breaks or has_columns):
        raise DataError(
            "A system is the whole model, so it cannot be combined with trend, seasonal, ar, "
            "regressors, holidays, log or breaks. Write them into its matrices, or leave it out."
        )
    series = read_series(y, regressors, periods_of(cycles))
    specification: StructuralModel | SystemModel
    if system is None:
        calendar = Calendar.of(read_holidays(holidays, series.table.index), series).named
        specification = structural_model(series, trend, cycles, ar, log, breaks, calendar)
        refuse_constant(series)
    else:
        specification = system_model(system, series)
    return KalmanProblem(series, specification, specification.completed(prior, series))


def checked_periods(seasonal: float | Sequence[float] | None) -> tuple[float, ...]:
    """Return the periods that `kalman.auto` is to weigh. An empty tuple leaves them to the dates."""
    if seasonal is None:
        return ()
    if isinstance(seasonal, numbers.Real) and seasonal in (0, 1):
        return NO_SEASON
    seasons = read_seasons(seasonal)
    if any(season != Season(season.period) for season in seasons):
        raise DataError("auto chooses the harmonics itself. Give seasonal= only the periods.")
    return tuple(periods_of(seasons)) or NO_SEASON
