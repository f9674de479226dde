"""A fitted state-space model: its states, breaks, forecasts and plot."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.data.times.series import Series
from bayesmodels.errors import DataError, MethodError, counted, require_known_options, warn_of
from bayesmodels.families.series import finding, innovations
from bayesmodels.families.series.backtest import backtest
from bayesmodels.families.series.choosing import choose
from bayesmodels.families.series.count_problem import CountProblem
from bayesmodels.families.series.observation_driven import ObservationDriven
from bayesmodels.families.series.prequential import (
    WeightedFits,
    leave_future_out_anew,
    prequential_terms,
)
from bayesmodels.families.series.problem import KalmanProblem
from bayesmodels.families.series.series_problem import AutoOptions, SeriesProblem
from bayesmodels.families.series.structures import FEWEST_ROWS, StructureSpace
from bayesmodels.families.series.support import Support
from bayesmodels.problem import Predictive
from bayesmodels.reports.cards import Card, Carded
from bayesmodels.reports.findings import Finding
from bayesmodels.results.checks import Statistic
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.prediction import SHOWN_ROWS, Prediction, averaged, noted
from bayesmodels.results.sequential import SequentialFit
from bayesmodels.scores.pointwise import MOST_REFITS, PredictiveScore

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED_DRAWS = 200
"""Each draw costs a run of the smoother, and more would not visibly move a band."""
LONGEST_PLOTTED = 60
"""The default forecast of a long series is no longer, so that its shape can be seen."""
FEWEST_PLOTTED = 40
"""A long series gets so few. Its parameters are well known, and the states' own sds make the band."""
PLOT_NANOSECONDS = 6e8
"""The time that a plot's smoothing may take."""
SMOOTHER_RUNS = 4
"""What one draw of a plot costs, in gradients: two each for the components and for their sum."""
POOLED_DRAWS = 2000
"""The draws that an average over structures shares among them, in proportion to their weights."""
FEWEST_POOLED = 50
"""The least share of one structure, so that even a minor one shows its parameters' uncertainty."""
NEGLIGIBLE = 1e-4
"""A structure with less probability is left out of averages: it could barely move a 99% interval."""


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

    problem: SeriesProblem

    @with_progress("Filtering")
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

    @with_progress("Smoothing")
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

    @with_progress("Finding breaks")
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
        from bayesmodels.families.series.breaks import OUTLIER, SHIFT

        if not (isinstance(self.problem, KalmanProblem) and self.problem.has_breaks):
            raise MethodError("This model has no breaks. Fit it with kalman.fit(y, breaks=True).")
        state_space = self.problem.state_space
        chances = np.minimum(
            state_space.break_filter.chances(state_space.affordable(self.posterior.draws, 0)), 1
        )
        columns = {"level_shift": chances[:, SHIFT], "outlier": chances[:, OUTLIER]}
        return pd.DataFrame(columns, self.problem.data.table.index.copy())

    @with_progress("Predicting")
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

    @with_progress("Backtesting")
    def backtest(self, horizon: int, origins: int = 4) -> pd.DataFrame:
        """How well forecasts from earlier origins did, beside the seasonal naive forecast.

        The model is fitted afresh to the rows before each origin. After `auto`, the structure and the
        priors are chosen from those rows too. Any regressors are taken as known.

        Parameters
        ----------
        horizon
            How many steps are forecast from each origin.
        origins
            How many there are. They are a horizon apart, or closer if half the series would not be left.

        Returns
        -------
        DataFrame
            For the "model" and the "seasonal naive" forecast: `mae` and `rmse` in the data's units;
            `mase`, which is the first over the naive error within the earlier rows; and the `coverage`
            of the 95% intervals.

        Examples
        --------
        >>> fit = bm.kalman.fit([2.0, 6.0, 5.0], system=bm.kalman.System(1, 0, 1, 1, 0, 1))
        >>> fit.backtest(1, origins=1)["mae"].round(2).tolist()
        [2.33, 1.0]
        """

        def forecast(early: Series, steps: int, regressors: Array | None) -> Prediction:
            return self._chosen_for(early).forecast(steps, regressors)

        table, doubts = backtest(
            self.problem, forecast, horizon, origins, self._fewest_rows_to_forecast
        )
        warn_of(doubts)
        return table

    @with_progress("Scoring")
    def log_predictive(  # type: ignore[override]
        self, y: Any, regressors: Any = None, *, refits: int = MOST_REFITS
    ) -> pd.Series:
        """The log density of each later row given all before it. Their sum is their joint one."""
        refits = limits.whole_number("refits", refits, 0, limits.DRAWS)
        data = self.problem.data.followed_by(self.problem.read(y, regressors))
        seen = len(self.problem.observed)
        index = data.table.without_empty_rows().index[seen:]
        terms, doubts = prequential_terms(self._members, data, seen, refits)
        return self._log_densities(terms, index, doubts)

    @with_progress("Updating")
    def update(self, y: Any, regressors: Any = None) -> Self:
        """A new fit with these later rows, under the same prior. From `auto`, it chooses anew."""
        longer = self.problem.followed_by(self.problem.read(y, regressors))
        if self._options is None:
            return fit_problem(type(self), longer, self.engine or "auto", self.sampling)
        fit = self._chosen_for(longer.data)
        warn_of(fit.diagnostics.problems)
        return fit

    @property
    def _fewest_rows_to_forecast(self) -> int:
        return 1 if self._options is None else FEWEST_ROWS

    def _leaving_future_out(
        self, start: int, refits: int, horizon: int
    ) -> Callable[[], PredictiveScore]:
        if horizon > 1 and self.problem.has_breaks:
            raise MethodError("With breaks, only forecasts of one step are scored. Use horizon=1.")
        if self._options is None:
            return super()._leaving_future_out(start, refits, horizon)

        def average(early: Series) -> WeightedFits:
            return self._chosen_for(early)._members

        return partial(leave_future_out_anew, self, average, start, refits, horizon)

    @with_progress("Drawing")
    def plot(self, steps: int | None = None, regressors: Any = None) -> "Figure":
        """The data with their smoothed values and a forecast, above each smoothed component.

        The forecast is a fifth as long as the data, and at most 60 steps, unless you give `steps`.
        With regressors it is drawn only if you give their future values.
        """
        from bayesmodels.reports.series import series_figure

        problem = self.problem
        affordable = PLOT_NANOSECONDS / (SMOOTHER_RUNS * problem.pass_cost)
        draws = thin(self.posterior.draws, int(np.clip(affordable, FEWEST_PLOTTED, PLOTTED_DRAWS)))
        series, forecast = problem.data, None
        if steps is None and series.regressors is None:
            steps = int(np.clip(len(series) // 5, 1, LONGEST_PLOTTED))
        if steps or regressors is not None:
            ahead = self._averaged(PLOTTED_DRAWS, steps=steps, regressors=regressors)
            forecast = band(self._prediction(ahead))
        states = self._states(draws, smoothed=True)
        in_sample = band(self._prediction(self._supported([problem.predictive(draws)], np.ones(1))))
        mean, sd = states.mean, states.sd * 1.96
        breaks = self.breaks() if problem.has_breaks else None
        components = mean, mean - sd, mean + sd
        of_log = problem.log and not isinstance(problem, CountProblem)
        return series_figure(
            series.table.to_frame(), in_sample, forecast, components, of_log, breaks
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
        """Average the structures' predictions, with about so many `draws` shared among them."""
        fits, weights = self._members
        parts = [
            fit.problem.predictive(
                thin(fit.posterior.draws, max(FEWEST_POOLED, int(weight * draws))), *new, **options
            )
            for fit, weight in zip(fits, weights, strict=True)
        ]
        if not self.candidates:
            return parts[0]
        note = (
            "It is an average over the most probable models of the series."
            if len(parts) > 1
            else ""
        )
        return noted(self._supported(parts, weights), note, parts[0].note)

    def _supported(self, parts: list[Predictive], weights: Array) -> Predictive:
        """Mix predictions and, after `auto`, keep them to the values that the series can take."""
        if self._options is None:
            return parts[0]
        support, mixed = (
            Support.of(self.problem.data, self._options.may_be_negative),
            averaged(parts, weights),
        )
        return replace(
            mixed,
            marginals=lambda rows: support.pooled(
                [part.marginals(rows) for part in parts], weights
            ),
            simulate=lambda rng: support.onto(mixed.simulate(rng)),
        )

    @property
    def _options(self) -> AutoOptions | None:
        """What the user told `auto`, or None if this fit is not its choice."""
        return self.problem.chosen_with if self.candidates else None

    def _chosen_for(self, series: Series) -> Self:
        """Fit other rows of the series: as `auto` did, with a new choice, or else under the same prior."""
        if self._options is None:
            problem = self.problem.with_data(series)
            return fit_problem(type(self), problem, self.engine or "auto", self.sampling)
        return choose(type(self), StructureSpace(series, self._options), self.sampling)

    def _finding(self) -> Finding:
        series = self.problem.data
        breaks = finding.likely_breaks(self.breaks()) if self.problem.has_breaks else ""
        if series.regressors is None:
            steps = finding.horizon(len(series))
            plot = partial(self.plot, steps)
            return finding.forecast_finding(
                series.table.to_frame(), self.forecast(steps), breaks, plot
            )
        slopes = pd.DataFrame(self.posterior.draws["coef"], columns=series.regressors.columns)
        ranges = np.nanmax(series.inputs, 0) - np.nanmin(series.inputs, 0)
        name = series.table.columns[0]
        return finding.regressors_finding(
            name, slopes, ranges, self.problem.log, breaks, self.plot, series.inputs
        )

    def _draw_prior(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        if isinstance(self.problem, ObservationDriven):
            return self.problem.prior_draws(count, rng)
        return super()._draw_prior(count, rng)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        return innovations.statistics(self.problem, self.posterior.draws, rng)

    @property
    def _checks_quickly(self) -> bool:
        return True

    def _card(self) -> Card:
        card = super()._card()
        if not self.candidates:
            return card
        is_average = len(self.candidates.fits) > 1
        first = (
            f"{card.lines[0]} Forecasts average over them, by probability." if is_average else ""
        )
        return replace(
            card, lines=tuple(filter(None, (first, self.candidates.note, *card.lines[1:])))
        )

    def _states(self, draws: Draws, smoothed: bool) -> States:
        mean, sd = self.problem.components(draws, smoothed)
        return States("Smoothed" if smoothed else "Filtered", mean, sd, self.diagnostics.problems)


def band(prediction: Prediction) -> tuple[pd.DataFrame, ...]:
    """Return a prediction's middle and the two ends of its interval, as tables."""
    parts = finding.middle(prediction), *prediction.interval()
    return tuple(pd.DataFrame(part, prediction.index, prediction.columns) for part in parts)
