"""What all models of a series share, whether their noise is normal or they are for counts."""

import numbers
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.peaks import Effort
from bayesmodels.errors import DataError
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.problem import Batched, Observed, Predictive, Unavailable
from bayesmodels.results.prediction import noted
from bayesmodels.scores.future import Sequential

MOST_STEPS = 100_000
"""The longest forecast. It is over ten years of hours, and 4,000 paths of it would fill 3 GB."""


@record()
class AutoOptions:
    """What the user told `auto`, which it needs to choose again on other rows."""

    periods: tuple[float, ...] = ()
    """The seasons to weigh. If there are none, the dates suggest them."""
    calendar: Calendar = Calendar()
    """The holidays."""
    may_be_negative: bool = False
    shrinks: bool = False
    """Whether the regressors' coefficients share a learned scale."""


class SeriesProblem(Sequential):
    """A model with its series and priors. Its rows are the times with an observation."""

    data: Series
    prior: Mapping[str, Any]

    # What each kind gives

    @property
    def chosen_with(self) -> AutoOptions | None:
        """The options of `auto`, if that made this model."""
        raise NotImplementedError

    @property
    def calendar(self) -> Calendar:
        raise NotImplementedError

    @property
    def periods(self) -> list[float]:
        """The periods of its seasons."""
        raise NotImplementedError

    @property
    def log(self) -> bool:
        """Whether the coefficients add to the log of the series, or of its mean."""
        raise NotImplementedError

    @property
    def has_breaks(self) -> bool:
        return False

    def allows(self, values: Array) -> Array:
        """Say which of these values the model could give."""
        raise NotImplementedError

    def batched(self, effort: Effort) -> Batched | Unavailable:
        """Return the posterior as importance sampling takes it, or the reason that it cannot."""
        raise NotImplementedError

    def components(self, draws: Draws, smoothed: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the mean and the sd of each component, time x component."""
        raise NotImplementedError

    def innovations(self, draws: Draws, rng: np.random.Generator) -> tuple[Array, int]:
        """Return the errors of one-step forecasts, and how many first rows only settle the states.

        The errors, (draws, times, series), are standard normal if the model is right, and NaN at gaps.
        """
        raise NotImplementedError

    def at_fitted_times(self, draws: Draws, times: Array) -> Predictive:
        """Predict fresh observations at these positions among the fitted times."""
        raise NotImplementedError

    def forecast(self, draws: Draws, inputs: Array, index: pd.Index) -> Predictive:
        """Predict the next observations, at times whose regressors are `inputs`: (steps, regressors)."""
        raise NotImplementedError

    # What follows

    @cached_property
    def observed(self) -> Observed:
        table = self.data.table.without_empty_rows()
        return Observed(table.values, table.index, table.columns)

    def read(self, y: Any, regressors: Any = None) -> Series:
        return self.data.later(y, regressors)

    def followed_by(self, later: Series) -> Self:
        """Return the same model and prior, with these rows from `read` after its own."""
        return self.with_data(self.data.followed_by(later))

    def predictive(
        self, draws: Draws, new: Any = None, *, steps: Any = None, regressors: Any = None
    ) -> Predictive:
        """Forecast or, with no arguments, predict fresh observations at the fitted times.

        `new` is a number of steps to forecast, or the regressors at those steps.
        """
        series = self.data
        if isinstance(new, numbers.Number) or (new is not None and series.regressors is None):
            steps = new
        elif new is not None:
            regressors = new
        if steps is None and regressors is None:
            return self.at_fitted_times(draws, np.flatnonzero(~np.isnan(series.inputs).any(axis=1)))
        if steps is not None:
            steps = limits.whole_number("steps, the length of the forecast,", steps, 1, MOST_STEPS)
        inputs = series.future_inputs(regressors, steps)
        if np.isnan(inputs).any():
            raise DataError("The new regressors have missing values. A forecast needs them all.")
        index = series.following(len(inputs))
        return noted(self.forecast(draws, inputs, index), self.calendar.note_on(index))
