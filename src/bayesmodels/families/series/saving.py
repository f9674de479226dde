"""Saving and restoring a state-space model. Its times keep the step that they were fitted with."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from bayesmodels.core import limits
from bayesmodels.data.times.series import Series
from bayesmodels.families.series.problem import KalmanProblem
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


class SystemOptions(Part, tag_field="kind", tag="system"):
    """A user's system as it is saved."""

    system: Any
    diagonal: Texts
    """The learned covariances that have no correlations."""
    positive_loadings: tuple[tuple[Count, Count], ...]
    """The cells of a learned observation matrix that settle the signs of the states."""


StoredOptions: Any = ComponentOptions | SystemOptions


class StoredSeries(Part):
    """The series and its regressors as they are saved."""

    y: Cells
    regressors: Cells | None
    step: str | int | float | None
    notes: Texts


def store(problem: KalmanProblem) -> tuple[Part, StoredSeries, Mapping[str, ScalarPrior]]:
    """Return the options, the data and the prior that a file holds."""
    series, specification = problem.data, problem.specification
    regressors = None if series.regressors is None else store_table(series.regressors)
    data = StoredSeries(store_table(series.table), regressors, series.step, series.notes)
    if isinstance(specification, SystemModel):
        return (
            SystemOptions(
                named(specification.system), specification.diagonal, specification.anchors
            ),
            data,
            problem.prior,
        )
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
    )
    return options, data, problem.prior


def restore(options: Any, data: Any, prior: Any) -> KalmanProblem:
    """Rebuild the problem from a file's options, data and prior, none of which is trusted."""
    options, data = read(options, StoredOptions), read(data, StoredSeries)
    table = restore_table(data.y, limits.STATES)
    regressors = None if data.regressors is None else restore_table(data.regressors, limits.STATES)
    series = Series(table, data.step, regressors, data.notes)
    require(np.isfinite(series.inputs[table.has_data]).all(), "each value has its regressors")
    specification = (
        _system(options, series)
        if isinstance(options, SystemOptions)
        else _components(options, series)
    )
    unlabelled = matched(prior, (), named=False)  # it is in the model's order already
    require(
        specification.completed(unlabelled, series).keys() == prior.keys(),
        "each unknown has a prior",
    )
    return KalmanProblem(series, specification, prior)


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


register(Entry("kalman", (KalmanProblem,), KalmanFit, store, restore))
