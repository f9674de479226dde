"""What a state-space fit offers beyond every other."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.core import limits
from bayesmodels.core.arrays import Draws, thin
from bayesmodels.core.records import record
from bayesmodels.errors import DataError, counted
from bayesmodels.reports.cards import Card, Carded
from bayesmodels.results.fit import Fit, flagged
from bayesmodels.results.prediction import SHOWN_ROWS, Prediction
from bayesmodels.scores.future import leave_future_out, one_step_ahead
from bayesmodels.scores.pointwise import MOST_REFITS, PredictiveScore, require_draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED_DRAWS = 200


@dataclass(frozen=True, eq=False, repr=False)
class States(Carded):
    """The states' `mean` and `sd`, time x state, with the parameters averaged over."""

    kind: str
    mean: pd.DataFrame
    sd: pd.DataFrame
    problems: tuple[str, ...] = ()
    """The doubts about the fit that they came from."""

    @property
    def reliable(self) -> bool:
        return not self.problems

    def to_frame(self) -> pd.DataFrame:
        """A `mean` and an `sd` column under each state."""
        both = pd.concat({"mean": self.mean, "sd": self.sd}, axis=1).swaplevel(axis=1)
        return both[list(self.mean.columns)]

    def _card(self) -> Card:
        table = self.to_frame().iloc[:SHOWN_ROWS, :12]
        table.columns = [" ".join(pair) for pair in table.columns]
        facts = (counted(len(self.mean), "time"),)
        return Card(f"{self.kind} states", facts, (), self.problems, table, len(self.mean))


@record()
class KalmanFit(Fit):
    """A fitted state-space model."""

    problem: KalmanProblem

    def filtered(self) -> States:
        """Each state given the rows up to its time. The parameters have seen all the rows.

        Returns
        -------
        States
            With `mean` and `sd`, time x state.

        Examples
        --------
        >>> fit = bm.kalman.fit([2.0, 6.0], system=bm.kalman.System(1, 0, 1, 1, 0, 1))
        >>> fit.filtered().mean["state0"].round(2).tolist()
        [1.0, 2.67]
        """
        return self._states(self.posterior.draws, smoothed=False)

    def smoothed(self) -> States:
        """Each state given all the rows.

        Returns
        -------
        States
            With `mean` and `sd`, time x state.

        Examples
        --------
        >>> fit = bm.kalman.fit([2.0, 6.0], system=bm.kalman.System(1, 0, 1, 1, 0, 1))
        >>> fit.smoothed().mean["state0"].round(2).tolist()
        [2.67, 2.67]
        """
        return self._states(self.posterior.draws, smoothed=True)

    def forecast(self, steps: int | None = None, regressors: Any = None) -> Prediction:
        """The next observations.

        Parameters
        ----------
        steps
            How many. By default, as many as `regressors` has rows.
        regressors
            Their values at those times, if the model has any.

        Returns
        -------
        Prediction
            Labelled by the following times.

        Examples
        --------
        >>> fit = bm.kalman.fit([2.0, 6.0], system=bm.kalman.System(1, 0, 1, 1, 0, 1))
        >>> fit.forecast(2).mean.round(2).tolist()
        [2.67, 2.67]
        """
        if steps is None and regressors is None:
            raise DataError("Say how far to forecast, as in forecast(12).")
        return self.predict(steps, regressors=regressors)

    def log_predictive(  # type: ignore[override]
        self, y: Any, regressors: Any = None, *, refits: int = MOST_REFITS
    ) -> pd.Series:
        """The log density of each later row given all before it. Their sum is their joint one."""
        problem, seen = self.problem, len(self.problem.observed)
        whole = problem.with_data(problem.data.followed_by(problem.read(y, regressors)))
        rows, terms, doubts = range(seen, len(whole.observed)), np.empty(0), list[str]()
        refits = limits.whole_number("refits", refits, 0, limits.DRAWS)
        if rows:
            terms, _, doubts = one_step_ahead(self.scores, whole, rows, refits)
        return self._log_densities(terms, whole.observed.index[seen:], doubts)

    def lfo(self, start: int | None = None, *, refits: int = MOST_REFITS) -> PredictiveScore:
        """Leave-future-out: each row scored by its forecast from the earlier rows alone.

        Importance sampling stands in for a fit at each row.

        Parameters
        ----------
        start
            How many of the first rows are not scored. The default is half.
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
        fitted, count = self.scores, len(self.problem.observed)
        require_draws(fitted, "Leave-future-out")
        if count < 2:
            raise DataError("Leave-future-out needs at least two rows.")
        start = limits.whole_number("start", count // 2 if start is None else start, 1, count - 1)
        refits = limits.whole_number("refits", refits, 0, limits.DRAWS)
        compute = partial(leave_future_out, fitted, self.problem, start, refits)
        return flagged(self.scores.cached("lfo", compute, start=start, refits=refits))

    def plot(self, steps: int | None = None, regressors: Any = None) -> "Figure":
        """The data with their smoothed values and a forecast, above the smoothed states.

        The forecast is a fifth as long as the data, unless you give `steps`. With regressors it
        is drawn only if you give their future values.
        """
        from bayesmodels.reports.series import series_figure

        problem, draws = self.problem, thin(self.posterior.draws, PLOTTED_DRAWS)
        series, forecast = problem.data, None
        if steps is None and series.regressors is None:
            steps = max(1, len(series) // 5)
        if steps or regressors is not None:
            ahead = problem.predictive(draws, steps=steps, regressors=regressors)
            forecast = _band(self._prediction(ahead))
        states = self._states(draws, smoothed=True)
        inside = _band(self._prediction(problem.predictive(draws)))
        return series_figure(series.table.to_frame(), inside, forecast, states.mean, states.sd)

    def _states(self, draws: Draws, smoothed: bool) -> States:
        problem = self.problem
        found = problem.passes.components(draws, smoothed)
        names = [*problem.layout.components, *["regression"] * bool(problem.data.regressors)]
        mean, sd = (pd.DataFrame(each, problem.data.table.index.copy(), names) for each in found)
        return States("Smoothed" if smoothed else "Filtered", mean, sd, self.diagnostics.problems)


def _band(prediction: Prediction) -> tuple[pd.DataFrame, pd.DataFrame]:
    mean, sd = (
        pd.DataFrame(each, prediction.index, prediction.columns)
        for each in (prediction.mean, prediction.sd)
    )
    return mean, sd
