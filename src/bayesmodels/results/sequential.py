"""What every fitted model of rows in the order of time offers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.errors import DataError, counted
from bayesmodels.results.fit import Fit
from bayesmodels.results.scored_fit import flagged
from bayesmodels.scores.future import Sequential, forecast_terms, leave_future_out
from bayesmodels.scores.pointwise import MOST_REFITS, PredictiveScore, require_draws

QUICK_PASS_COST = 1e5
"""In nanoseconds. A forecast passes over the series for some 2,000 draws, so then takes 0.2 seconds."""


@record()
class SequentialFit(Fit):
    """A fit whose rows are scored by their forecasts."""

    problem: Sequential

    @with_progress("Scoring the rows")
    def log_predictive(self, *new: Any, refits: int | None = None, **options: Any) -> pd.Series:
        """The log density of each later row given all before it. Their sum is their joint one."""
        refits = limits.whole_number(
            "refits", MOST_REFITS if refits is None else refits, 0, limits.DRAWS
        )
        whole = self.problem.with_data(self.problem.data.followed_by(self._read(*new, **options)))
        rows = range(len(self.problem.observed), len(whole.observed))
        terms, _, doubts = (
            forecast_terms(self.scores, whole, rows, refits) if rows else (np.empty(0), 0, [])
        )
        return self._log_densities(terms, whole.observed.index[rows.start :], doubts)

    @with_progress("Scoring the forecasts")
    def lfo(
        self, start: int | None = None, *, horizon: int = 1, refits: int = MOST_REFITS
    ) -> PredictiveScore:
        """Leave-future-out: each row scored by its forecast from the earlier rows alone.

        Importance sampling takes the place of a fit at each row. After `kalman.auto`, the structures
        and their priors are also chosen anew from earlier rows, at four evenly spaced origins.

        Parameters
        ----------
        start
            How many of the first rows are not scored. The default is half.
        horizon
            How many steps ahead each forecast is made.
        refits
            The most refits to make where importance sampling fails.

        Returns
        -------
        PredictiveScore

        Examples
        --------
        >>> fit = bm.kalman.fit([2.0, 6.0], system=bm.kalman.System(1, 0, 1, 1, 0, 1))
        >>> round(fit.lfo().elpd, 2)  # log Normal(6; 1, variance 1.5)
        -9.46
        """
        require_draws(self.scores, "Leave-future-out")
        if (count := len(self.problem.observed)) < 2:
            raise DataError("Leave-future-out needs at least two rows.")
        horizon = limits.whole_number("horizon", horizon, 1, int(np.ptp(self.problem.times)))
        origins, fewest = self.problem.origins(horizon), self._fewest_rows_to_forecast
        if origins[-1] < fewest:
            raise DataError(f"The series is too short: a forecast needs {counted(fewest, 'row')}.")
        least = int(np.argmax(origins >= fewest))
        start = max(least, count // 2) if start is None else start
        start = limits.whole_number("start", start, least, count - 1)
        refits = limits.whole_number("refits", refits, 0, limits.DRAWS)
        compute = self._leaving_future_out(start, refits, horizon)
        options = {"horizon": horizon} if horizon > 1 else {}  # saved files key one step without it
        return flagged(self.scores.cached("lfo", compute, start=start, refits=refits, **options))

    @property
    def _fewest_rows_to_forecast(self) -> int:
        """The rows that the model must have seen before its first forecast."""
        return 1

    @property
    def _answers_quickly(self) -> bool:
        fits = self.candidates.fits.values() if self.candidates else [self]
        return max(fit.problem.pass_cost for fit in fits) <= QUICK_PASS_COST

    @property
    def _pointwise_cost(self) -> float:
        return self.problem.pass_cost

    def _leaving_future_out(
        self, start: int, refits: int, horizon: int
    ) -> Callable[[], PredictiveScore]:
        """Return the computation of `lfo`, for checked arguments."""
        return partial(leave_future_out, self.scores, self.problem, start, refits, horizon)
