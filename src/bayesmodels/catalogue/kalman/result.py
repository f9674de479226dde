"""What a state-space fit offers beyond every other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman import finding, innovations
from bayesmodels.catalogue.kalman.choosing import choose
from bayesmodels.catalogue.kalman.later import Average, later_terms, leave_future_out_anew
from bayesmodels.catalogue.kalman.log_scale import pooled
from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.structural import Components
from bayesmodels.catalogue.kalman.structures import FEWEST_ROWS, Structures
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.core.records import record
from bayesmodels.data.series import Series
from bayesmodels.errors import DataError, MethodError, counted, require_known_options, warn_of
from bayesmodels.problem import Predictive
from bayesmodels.reports.cards import Card, Carded
from bayesmodels.reports.findings import Finding
from bayesmodels.results.checks import Statistic
from bayesmodels.results.prediction import SHOWN_ROWS, Prediction, averaged, noted
from bayesmodels.results.sequential import SequentialFit
from bayesmodels.scores.pointwise import MOST_REFITS, PredictiveScore

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED_DRAWS = 200
POOLED_DRAWS, FEWEST_POOLED = 2000, 50
"""The draws that an average over structures shares out among them, and the fewest for one."""
NEGLIGIBLE = 1e-4
"""The probability of a structure that an average leaves out."""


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
class KalmanFit(SequentialFit):
    """A fitted state-space model. From `auto` it is the most probable, but it predicts with all."""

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

    def breaks(self) -> pd.DataFrame:
        """Where the series has outliers, and where its level shifts. It needs `breaks=True`.

        Returns
        -------
        DataFrame
            The probabilities `level_shift` and `outlier`, by time. A shift is dated by the first
            observation at the new level.

        Examples
        --------
        >>> y = [1.0, 1.2, 0.9, 1.1, 1.0, 0.8, 9.0, 9.1, 8.8, 9.2, 9.0, 9.1]
        >>> int(bm.kalman.fit(y, breaks=True, random_seed=0).breaks().level_shift.idxmax())
        6
        """
        passes = self.problem.passes
        if not passes.layout.breaks:
            raise MethodError("This model has no breaks. Fit it with kalman.fit(y, breaks=True).")
        chances = np.minimum(
            passes.particles.chances(passes.affordable(self.posterior.draws, 0)), 1
        )
        columns = {"level_shift": chances[:, 2], "outlier": chances[:, 1]}
        return pd.DataFrame(columns, self.problem.data.table.index.copy())

    def predict(self, new: Any = None, **options: Any) -> Prediction:
        """A `forecast` of `new` steps or, by default, fresh observations at the fitted times."""
        if not self.candidates:
            return super().predict(new, **options)
        require_known_options(partial(self.problem.predictive, {}), options)
        return self._prediction(self._averaged(POOLED_DRAWS, new, **options))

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
        refits = limits.whole_number("refits", refits, 0, limits.DRAWS)
        data = self.problem.data.followed_by(self.problem.read(y, regressors))
        seen = len(self.problem.observed)
        index = data.table.without_empty_rows().index[seen:]
        terms, doubts = later_terms(self._members, data, seen, refits)
        return self._log_densities(terms, index, doubts)

    def update(self, y: Any, regressors: Any = None) -> Self:
        """A new fit with these later rows, under the same prior. From `auto`, it chooses anew."""
        if self._periods is None:
            return super().update(y, regressors)
        fit = self._chosen_for(self.problem.data.followed_by(self.problem.read(y, regressors)))
        warn_of(fit.diagnostics.problems)
        return fit

    @property
    def _fewest_rows_to_forecast(self) -> int:
        return 1 if self._periods is None else FEWEST_ROWS

    def _leaving_future_out(
        self, start: int, refits: int, horizon: int
    ) -> Callable[[], PredictiveScore]:
        if horizon > 1 and self.problem.layout.breaks:
            raise MethodError("With breaks, only forecasts of one step are scored. Use horizon=1.")
        if self._periods is None:
            return super()._leaving_future_out(start, refits, horizon)

        def average(early: Series) -> Average:
            return self._chosen_for(early)._members

        return partial(leave_future_out_anew, self, average, start, refits, horizon)

    def plot(self, steps: int | None = None, regressors: Any = None) -> "Figure":
        """The data with their smoothed values and a forecast, above each smoothed component.

        The forecast is a fifth as long as the data, unless you give `steps`. With regressors it
        is drawn only if you give their future values.
        """
        from bayesmodels.reports.series import series_figure

        problem, draws = self.problem, thin(self.posterior.draws, PLOTTED_DRAWS)
        series, forecast = problem.data, None
        if steps is None and series.regressors is None:
            steps = max(1, len(series) // 5)
        if steps or regressors is not None:
            ahead = self._averaged(PLOTTED_DRAWS, steps=steps, regressors=regressors)
            forecast = _band(self._prediction(ahead))
        states, layout = self._states(draws, smoothed=True), problem.layout
        inside = _band(self._prediction(problem.predictive(draws)))
        mean, sd = states.mean, states.sd * 1.96
        breaks = self.breaks() if layout.breaks else None
        components = mean, mean - sd, mean + sd
        return series_figure(
            series.table.to_frame(), inside, forecast, components, layout.log, breaks
        )

    @property
    def _members(self) -> tuple[list["KalmanFit"], Array]:
        """The fits that predictions average over, the most probable first, and their weights."""
        if not self.candidates:
            return [self], np.ones(1)
        chances = self.candidates.probabilities.sort_values(ascending=False)
        chances = chances[chances > NEGLIGIBLE]
        fits = [self.candidates.fits[name] for name in chances.index]
        return fits, (chances / chances.sum()).to_numpy()

    def _averaged(self, draws: int, *new: Any, **options: Any) -> Predictive:
        fits, weights = self._members
        parts = [
            fit.problem.predictive(
                thin(fit.posterior.draws, max(FEWEST_POOLED, int(weight * draws))), *new, **options
            )
            for fit, weight in zip(fits, weights, strict=True)
        ]
        if not self.candidates:
            return parts[0]
        whole = replace(
            averaged(parts, weights),
            marginals=lambda rows: pooled([part.marginals(rows) for part in parts], weights),
        )
        return noted(whole, f"An average over {len(parts)} structures." * (len(parts) > 1))

    @property
    def _periods(self) -> tuple[float, ...] | None:
        """Those that the user named to `auto`, or None if this fit is not its choice."""
        form = self.problem.form
        return form.weighed if self.candidates and isinstance(form, Components) else None

    def _chosen_for(self, series: Series) -> Self:
        return choose(type(self), Structures(series, self._periods or ()), self.sampling)

    def _finding(self) -> Finding:
        series, layout = self.problem.data, self.problem.layout
        breaks = finding.likely_breaks(self.breaks()) if layout.breaks else ""
        if series.regressors is None:
            steps = finding.horizon(len(series))
            plot = partial(self.plot, steps)
            return finding.forecast_finding(
                series.table.to_frame(), self.forecast(steps), breaks, plot
            )
        slopes = pd.DataFrame(self.posterior.draws["coef"], columns=series.regressors.columns)
        about = (
            series.table.columns[0],
            slopes,
            np.nanmax(series.inputs, 0) - np.nanmin(series.inputs, 0),
        )
        return finding.regressors_finding(*about, layout.log, breaks, self.plot)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        return innovations.statistics(self.problem, self.posterior.draws, rng)

    @property
    def _checks_quickly(self) -> bool:
        return True

    def _card(self) -> Card:
        card = super()._card()
        if not self.candidates:
            return card
        averages = "Forecasts average over them all." * (len(self.candidates.fits) > 1)
        first = f"{card.lines[0]} {averages}" if averages else ""
        return replace(
            card, lines=tuple(filter(None, (first, self.candidates.note, *card.lines[1:])))
        )

    def _states(self, draws: Draws, smoothed: bool) -> States:
        problem = self.problem
        found = problem.passes.components(draws, smoothed)
        names = [*problem.layout.components, *["regression"] * bool(problem.data.regressors)]
        mean, sd = (pd.DataFrame(each, problem.data.table.index.copy(), names) for each in found)
        return States("Smoothed" if smoothed else "Filtered", mean, sd, self.diagnostics.problems)


def _band(prediction: Prediction) -> tuple[pd.DataFrame, ...]:
    parts = prediction.quantile(0.5), *prediction.interval()
    return tuple(pd.DataFrame(each, prediction.index, prediction.columns) for each in parts)
