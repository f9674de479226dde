"""A state-space model in a file. Its times keep the step that they were fitted with."""

from typing import Any, Literal

import numpy as np

from bayesmodels.catalogue.kalman.general import General
from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.result import KalmanFit
from bayesmodels.catalogue.kalman.seasons import Season, read_seasons
from bayesmodels.catalogue.kalman.structural import MOST_LAGS, Components
from bayesmodels.catalogue.kalman.system import COVARIANCES, System
from bayesmodels.core import limits
from bayesmodels.data.series import Series
from bayesmodels.files.data import Cells, numbers, restore_table, store_table
from bayesmodels.files.document import Count, Part, Texts, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import built, named
from bayesmodels.priors.base import matched


class ComponentOptions(Part, tag_field="kind", tag="components"):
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


class SystemOptions(Part, tag_field="kind", tag="system"):
    system: Any
    diagonal: Texts
    """The learned covariances that have no correlations."""
    positive_loadings: tuple[tuple[Count, Count], ...]
    """The cells of a learned observation matrix that settle the signs of the states."""


Options: Any = ComponentOptions | SystemOptions


class Data(Part):
    y: Cells
    regressors: Cells | None
    step: str | int | float | None
    notes: Texts


def store(problem: KalmanProblem) -> tuple[Part, Data, Any]:
    series, form = problem.data, problem.form
    regressors = None if series.regressors is None else store_table(series.regressors)
    data = Data(store_table(series.table), regressors, series.step, series.notes)
    if isinstance(form, General):
        return SystemOptions(named(form.system), form.diagonal, form.anchors), data, problem.prior
    seasons = tuple((each.period, each.count, each.changing) for each in form.seasons)
    options = ComponentOptions(
        form.trend,
        form.seasonal,
        form.ar,
        form.centre,
        form.local_clock,
        seasons,
        form.log,
        form.breaks,
        form.weighed,
    )
    return options, data, problem.prior


def restore(options: Any, data: Any, prior: Any) -> KalmanProblem:
    options, data = read(options, Options), read(data, Data)
    table = restore_table(data.y, limits.STATES)
    regressors = None if data.regressors is None else restore_table(data.regressors, limits.STATES)
    series = Series(table, data.step, regressors, data.notes)
    require(np.isfinite(series.inputs[table.has_data]).all(), "each value has its regressors")
    form = (
        _system(options, series)
        if isinstance(options, SystemOptions)
        else _components(options, series)
    )
    unlabelled = matched(prior, (), named=False)  # it is in the model's order already
    require(form.completed(unlabelled, series).keys() == prior.keys(), "each unknown has a prior")
    return KalmanProblem(series, form, prior)


def _components(options: ComponentOptions, series: Series) -> Components:
    terms = series.regressors.columns if series.regressors else ()
    centre = numbers(options.regressor_means, (len(terms),), "the regressors' means")
    seasons = read_seasons([Season(*each) for each in options.seasons])
    form = Components(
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
    )
    require(not (form.seasonal and seasons), "seasons are of one kind")
    require(len(series.table.columns) == 1 != form.seasonal, "components describe one series")
    require(form.ar <= MOST_LAGS and form.states <= limits.STATES, "the states are within limits")
    return form


def _system(options: SystemOptions, series: Series) -> General:
    system = built(options.system)
    require(isinstance(system, System) and series.regressors is None, "the system is the model")
    require(set(options.diagonal) <= set(COVARIANCES), "only covariances are diagonal")
    return General(system, options.diagonal, options.positive_loadings)


register(Entry("kalman", (KalmanProblem,), KalmanFit, store, restore))
