"""Saving and restoring a state-space model. Its times keep the step that they were fitted with."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.data.times.holiday_dates import Holidays, local_days
from bayesmodels.data.times.series import Series
from bayesmodels.families.series.calendar import LAST_DAY, MOST_HOLIDAYS, Calendar
from bayesmodels.families.series.count_model import CountModel
from bayesmodels.families.series.count_problem import CountProblem
from bayesmodels.families.series.problem import KalmanProblem
from bayesmodels.families.series.profile_model import ProfileModel
from bayesmodels.families.series.profile_problem import ProfileProblem
from bayesmodels.families.series.result import KalmanFit
from bayesmodels.families.series.seasons import Season, read_seasons
from bayesmodels.families.series.structural import MOST_LAGS, StructuralModel
from bayesmodels.families.series.system import COVARIANCES, System
from bayesmodels.families.series.system_model import SystemModel
from bayesmodels.files.data import Cells, numbers, restore_table, store_table
from bayesmodels.files.document import Count, Part, Texts, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import built, named
from bayesmodels.priors.base import ScalarPrior, matched


class SavedCalendar(Part):
    """A calendar as it is saved. The fields are those of `Calendar`, with its holidays' own."""

    days: pd.Index
    names: Texts
    days_in_step: Literal[1, 7]
    by_name: bool
    days_of_month: tuple[int, ...]
    month_length: bool


class SavedProfiles(Part):
    """What a `ProfileModel` adds to its structure."""

    periods: tuple[Count, ...]
    weekends: bool
    step: float
    noise: np.ndarray
    shut_sd: np.ndarray
    spikes: tuple[Count, ...]


class ComponentOptions(Part, tag_field="kind", tag="components"):
    """A structural model as it is saved. The fields are those of `StructuralModel`."""

    trend: bool | Literal["drift", "damped"]
    seasonal: Count
    ar: Count
    regressor_means: np.ndarray
    """Where the first level has its prior."""
    local_clock: bool
    """Whether seasons follow the clock of the times' zone."""
    seasons: tuple[tuple[float, Count, bool], ...] = ()
    """Those that are harmonics: the period, how many, and whether they change."""
    log: bool = False
    breaks: bool = False
    weighed: tuple[float, ...] | None = None
    calendar: SavedCalendar | None = None
    may_be_negative: bool = True
    shrinks: bool = False
    count_unit: float | None = None
    """For a structure for counts, the amount that counts as one."""
    profiles: SavedProfiles | None = None


class SystemOptions(Part, tag_field="kind", tag="system"):
    """A user's system as it is saved."""

    system: Any
    diagonal: Texts
    """The learned covariances that have no correlations."""
    positive_loadings: tuple[tuple[Count, Count], ...]
    """The cells of a learned observation matrix that settle the signs of the states."""


type AnyProblem = KalmanProblem | CountProblem | ProfileProblem
StoredOptions: Any = ComponentOptions | SystemOptions


class StoredSeries(Part):
    """The series and its regressors as they are saved."""

    y: Cells
    regressors: Cells | None
    step: str | int | float | None
    notes: Texts


def stored_series(series: Series) -> StoredSeries:
    regressors = None if series.regressors is None else store_table(series.regressors)
    return StoredSeries(store_table(series.table), regressors, series.step, series.notes)


def restored_series(stored: Any) -> Series:
    data = read(stored, StoredSeries)
    table = restore_table(data.y, limits.STATES)
    regressors = None if data.regressors is None else restore_table(data.regressors, limits.STATES)
    series = Series(table, data.step, regressors, data.notes)
    require(np.isfinite(series.inputs[table.has_data]).all(), "each value has its regressors")
    return series


def store(problem: AnyProblem) -> tuple[Part, StoredSeries, Mapping[str, ScalarPrior]]:
    """Return the options, the data and the prior that a file holds."""
    series, specification = problem.data, problem.specification
    data = stored_series(series)
    if isinstance(specification, SystemModel):
        return (
            SystemOptions(
                named(specification.system), specification.diagonal, specification.anchors
            ),
            data,
            problem.prior,
        )
    unit, profiles = None, None
    if isinstance(specification, ProfileModel):
        model = specification
        profiles = SavedProfiles(
            model.profiles,
            model.weekends,
            model.step,
            model.noise,
            model.shut_sd,
            tuple(model.spikes.tolist()),
        )
        specification = specification.structure
    if isinstance(specification, CountModel):
        unit, specification = specification.unit, specification.structure
    seasons = tuple(
        (season.period, season.count, season.changing) for season in specification.seasons
    )
    options = ComponentOptions(
        specification.trend,
        specification.seasonal,
        specification.ar,
        specification.centre,
        specification.local_clock,
        seasons,
        specification.log,
        specification.breaks,
        specification.weighed,
        _stored_calendar(specification.calendar),
        specification.may_be_negative,
        specification.shrinks,
        unit,
        profiles,
    )
    return options, data, problem.prior


def _stored_calendar(calendar: Calendar) -> SavedCalendar | None:
    if not calendar.terms:
        return None
    holidays = calendar.holidays or Holidays(pd.DatetimeIndex([]), ())
    return SavedCalendar(
        holidays.days,
        holidays.names,
        7 if calendar.days_in_step == 7 else 1,
        calendar.by_name,
        calendar.days_of_month,
        calendar.month_length,
    )


def restore(options: Any, data: Any, prior: Any) -> AnyProblem:
    """Rebuild the problem from a file's options, data and prior, none of which is trusted."""
    options, series = read(options, StoredOptions), restored_series(data)
    specification = (
        _system(options, series)
        if isinstance(options, SystemOptions)
        else _components(options, series)
    )
    if isinstance(specification, StructuralModel) and options.count_unit is not None:
        return _count_problem(CountModel(specification, options.count_unit), series, prior)
    if isinstance(specification, StructuralModel) and options.profiles is not None:
        return _profile_problem(specification, options.profiles, series, prior)
    unlabelled = matched(prior, (), named=False)  # it is in the model's order already
    require(
        specification.completed(unlabelled, series).keys() == prior.keys(),
        "each unknown has a prior",
    )
    return KalmanProblem(series, specification, prior)


def _count_problem(model: CountModel, series: Series, prior: Any) -> CountProblem:
    structure = model.structure
    is_plain = not (structure.trend or structure.seasonal or structure.ar or structure.breaks)
    require(is_plain and 0 < model.unit < np.inf, "it is a structure for counts")
    _require_priors_like(model.default_priors(series), prior)
    return CountProblem(series, model, prior)


def _profile_problem(
    structure: StructuralModel, saved: SavedProfiles, series: Series, prior: Any
) -> ProfileProblem:
    is_plain = structure.trend in (False, "drift") and not (
        structure.seasonal or structure.ar or structure.breaks
    )
    are_cycles = len(saved.periods) in (1, 2) and all(
        2 <= period <= len(series) for period in saved.periods
    )
    require(max(saved.spikes, default=0) < len(series), "the spikes are among the times")
    require(is_plain and are_cycles, "it is a structure with profiles")
    noise = numbers(saved.noise, saved.periods[:1], "the noise at each time of day")
    shut_sd = numbers(saved.shut_sd, saved.periods[-1:], "the noise while shut")
    require(
        0 < saved.step < np.inf and noise.min() > 0 and shut_sd.min() >= 0,
        "the noises are above zero",
    )
    model = ProfileModel(
        structure,
        saved.periods,
        saved.weekends,
        saved.step,
        noise,
        shut_sd,
        np.array(saved.spikes, int),
    )
    _require_priors_like(model.default_priors(series), prior)
    return ProfileProblem(series, model, prior)


def _require_priors_like(defaults: Mapping[str, ScalarPrior], prior: Any) -> None:
    kinds = {name: type(default) for name, default in defaults.items()}
    require(kinds == {name: type(each) for name, each in prior.items()}, "each unknown has a prior")


def _calendar(saved: SavedCalendar | None, series: Series) -> Calendar:
    if saved is None:
        return Calendar()
    require(local_days(series.table.index) is not None, "a calendar has dates")
    require({*saved.days_of_month} <= {LAST_DAY, *range(1, 32)}, "the days are of a month")
    holidays = None
    if saved.names:
        days = pd.DatetimeIndex(saved.days)
        are_days = (
            days.tz is None and days.is_monotonic_increasing and len(days) == len(saved.names)
        )
        require(are_days and len({*saved.names}) <= MOST_HOLIDAYS, "each holiday has its day")
        holidays = Holidays(days, saved.names)
    days_of_month = tuple(dict.fromkeys(saved.days_of_month))
    return Calendar(holidays, saved.days_in_step, saved.by_name, days_of_month, saved.month_length)


def _components(options: ComponentOptions, series: Series) -> StructuralModel:
    terms = series.regressors.columns if series.regressors else ()
    centre = numbers(options.regressor_means, (len(terms),), "the regressors' means")
    seasons = read_seasons([Season(*fields) for fields in options.seasons])
    specification = StructuralModel(
        options.trend,
        options.seasonal,
        options.ar,
        terms,
        centre,
        options.local_clock,
        seasons,
        options.log,
        options.breaks,
        options.weighed,
        _calendar(options.calendar, series),
        options.may_be_negative,
        options.shrinks,
    )
    require(not (specification.seasonal and seasons), "seasons are of one kind")
    require(
        len(series.table.columns) == 1 != specification.seasonal, "components describe one series"
    )
    require(
        specification.ar <= MOST_LAGS and specification.states <= limits.STATES,
        "the states are within limits",
    )
    return specification


def _system(options: SystemOptions, series: Series) -> SystemModel:
    system = built(options.system)
    require(isinstance(system, System) and series.regressors is None, "the system is the model")
    require(set(options.diagonal) <= set(COVARIANCES), "only covariances are diagonal")
    return SystemModel(system, options.diagonal, options.positive_loadings)


register(Entry("kalman", (KalmanProblem, CountProblem, ProfileProblem), KalmanFit, store, restore))
