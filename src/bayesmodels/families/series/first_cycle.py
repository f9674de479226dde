"""The first cycle of a series with seasonal profiles, which only gives them their first values.

Its own density is that of a random walk with the series' typical step. That has no parameters, so the
shape of a season is not mistaken for the pattern of its errors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.series.profile_filter import SHARED_STATES
from bayesmodels.families.series.profile_model import ProfileModel

UNSEEN_VARIANCE = 100.0
"""That of a time of day which the first cycle lacks: so wide that its first value all but settles it."""


@dataclass(frozen=True, eq=False)
class FirstCycle:
    """The first values of the states, as functions of the columns and of the longer profile's variance.

    The level is the cycle's mean, and the shorter profile the mean of what is left at each time of day.
    The longer, with a prior variance v, takes the share v / (v + 1) of what is left after that.
    """

    model: ProfileModel
    times: Array
    """Those of the cycle's times that have a value."""
    table: Array
    """The series and then the design, at those times: (rows, columns)."""
    places: Array
    """Their places among the states: (rows, 2)."""
    teaches: Array
    """Which of the rows tell of the states: (rows,)."""

    def forecasts(self, count: int) -> Array:
        """Return the random walk's mean and sd at each of the first so many times: (2, count)."""
        is_used = self.teaches | (not self.teaches.any())
        times, seen, values = np.arange(count), self.times[is_used], self.table[is_used, 0]
        earlier = np.searchsorted(seen, times)
        since = times - np.append(-self.model.profiles[-1], seen)[earlier]
        return np.array(
            [np.append(values.mean(), values)[earlier], self.model.step * np.sqrt(since)]
        )

    def means(self, long_variance: Any) -> Any:
        """Return each column's states, (..., states, columns), for a (..., 1) variance."""
        fixed, left = self._means
        return fixed + (long_variance / (long_variance + 1))[..., None] * left

    def variances(self, long_variance: Any) -> Any:
        """Return the seasonal values' variances, (..., states - 4), for a (..., 1) variance.

        A time's two variances add up to the posterior variance of the sum of its two values.
        """
        visits = self._visits[SHARED_STATES:]
        is_short = np.arange(SHARED_STATES, len(self._visits)) < self.model.first_long_state
        share = long_variance / (long_variance + 1)
        short = (1 - share) / np.maximum(visits, 1) + UNSEEN_VARIANCE * (visits == 0)
        long = (visits > 0) * share + (visits == 0) * long_variance
        return is_short * short + ~is_short * long

    @cached_property
    def _visits(self) -> Array:
        states = self.model.first_long_state + self.model.profiles[-1]
        return np.bincount(self.places[self.teaches].ravel(), minlength=states)

    @cached_property
    def _means(self) -> Array:
        """The level and the shorter profile, and then what they leave: (2, states, columns)."""
        fixed, left = means = np.zeros((2, len(self._visits), self.table.shape[1]))
        table, (short, long) = self.table[self.teaches], self.places[self.teaches].T
        fixed[0] = table.sum(axis=0) / max(len(table), 1)
        np.add.at(fixed, short, (table - fixed[0]) / self._visits[short, None])
        left[long] = table - fixed[0] - fixed[short]
        return means
