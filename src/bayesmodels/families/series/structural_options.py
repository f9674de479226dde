"""Checking the options of a structural model, and refusing the data that it cannot fit."""

import numpy as np

from bayesmodels.core import limits
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import DAY, fixed_length
from bayesmodels.errors import DataError, listing
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.families.series.seasons import Season, periods_of
from bayesmodels.families.series.structural import (
    MOST_LAGS,
    MOST_ROWS_WITH_BREAKS,
    StructuralModel,
    TrendKind,
)


def structural_model(
    series: Series,
    trend: TrendKind,
    cycles: int | tuple[Season, ...],
    ar: int | None,
    log: bool,
    breaks: bool,
    calendar: Calendar,
) -> StructuralModel:
    """Check a user's options against the series, and return the model that they describe."""
    if len(columns := series.table.columns) > 1:
        raise DataError(
            f"y has {len(columns)} columns ({listing(columns)}). Pass the one to model, with any "
            "times as its index and any others as regressors=, or describe them all with "
            "system=kalman.System(...). kalman.auto fits each column on its own."
        )
    if not (isinstance(trend, str) and trend in ("drift", "damped")):
        trend = _flag("trend", trend, "True, False, 'drift' or 'damped'")
    order = limits.whole_number("ar", 0 if ar is None else ar, 0, MOST_LAGS)
    terms = series.regressors.columns if series.regressors else ()
    centre = series.inputs[series.table.has_data].mean(axis=0)
    cycle, seasons = (cycles, ()) if isinstance(cycles, int) else (0, cycles)
    periods = periods_of(cycles)
    local_clock = any(keeps_local_time(series, period) for period in periods)
    options = _flag("log", log), _flag("breaks", breaks)
    model = StructuralModel(
        trend, cycle, order, terms, centre, local_clock, seasons, *options, calendar=calendar
    )
    cure = "Give a long cycle in a list, as in seasonal=[365.25], to make it a few harmonics."
    limits.require_at_most("The number of states", model.states, limits.STATES, cure)
    if max(periods, default=0) > len(series):
        raise DataError(
            f"A cycle of {max(periods):g} steps is longer than the {len(series)} times in the data, "
            "which is the limit."
        )
    if breaks and calendar.terms:
        raise DataError("A model takes breaks=True or holidays=, and not both.")
    if breaks:
        rows = int(series.table.has_data.sum())
        cure = "Fit a part of the series at a time."
        limits.require_at_most("With breaks, the number of rows", rows, MOST_ROWS_WITH_BREAKS, cure)
    _refuse_confounded(series, model)
    return model


def refuse_constant(series: Series) -> None:
    """Refuse a series that never changes, since it shows no noise to learn."""
    values = series.table.values
    if np.nanmin(values) == np.nanmax(values):
        what = "has only one value" if series.table.has_data.sum() == 1 else "is constant"
        raise DataError(
            f"The series {series.table.columns[0]!r} {what}, so it shows no noise to learn. Give "
            "more data, or known variances with system=kalman.System(...)."
        )


def _flag(name: str, value: object, choices: str = "True or False") -> bool:
    if not isinstance(value, bool | np.bool_):
        raise DataError(f"{name} must be {choices}, not {value!r}.")
    return bool(value)


def keeps_local_time(series: Series, period: float) -> bool:
    """Return whether a cycle is whole days of shorter steps, in a zone whose clocks may change."""
    step = fixed_length(series.step)
    zone = getattr(series.table.index, "tz", None)
    return bool(zone and step and step < DAY and not (period * step) % DAY)


def _refuse_confounded(series: Series, model: StructuralModel) -> None:
    """Refuse regressors that cannot be told from the level, or from each other."""
    inputs = series.inputs[series.table.has_data]
    if (constant := np.ptp(inputs, axis=0) == 0).any():
        raise DataError(
            f"The regressors {listing(np.array(model.terms)[constant])} are constant, so they "
            "cannot be told from the level. Leave them out."
        )
    if 1 < len(model.terms) < len(inputs) - 1:
        variances, axes = np.linalg.eigh(np.corrcoef(inputs.T))
        if (involved := (np.abs(axes[:, variances < 1e-13]) > 1e-4).any(axis=1)).any():
            raise DataError(
                f"The regressors {listing(np.array(model.terms)[involved])} are duplicated or "
                "collinear, so their effects cannot be told apart. Leave one out."
            )
