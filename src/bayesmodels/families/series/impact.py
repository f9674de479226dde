"""The effect of an intervention, as what happened less what the earlier rows forecast.

It follows Brodersen and others (2015). The forecast is the counterfactual if nothing else changed at that
time, and the controls were not affected.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import with_progress
from bayesmodels.data.times.grid import as_fitted_kind, as_times
from bayesmodels.data.times.series import Series
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.errors import DataError, counted
from bayesmodels.families.series import finding
from bayesmodels.families.series.result import KalmanFit, band
from bayesmodels.families.series.saving import restored_series, stored_series
from bayesmodels.files.document import require
from bayesmodels.files.entries import COLLECTIONS
from bayesmodels.numerics.marginals import Fenced
from bayesmodels.reports.cards import Card, Carded
from bayesmodels.reports.findings import Finding, Span
from bayesmodels.reports.question import Question
from bayesmodels.results import checks
from bayesmodels.results.estimates import captioned, estimates
from bayesmodels.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_BEFORE = 8
"""Fewer rows could not show how far the series usually strays."""
EFFECTS = ("average", "cumulative", "relative")
STRAY_TOTALS = 0.01
"""A relative effect needs a counterfactual total that is above zero in all but this share of the draws."""


def steps_before(series: Series, start: Any) -> int:
    """Count the times before `start`, which is a time like the series' own, or text that names one."""
    times = series.table.index
    if series.step is None:
        count = int(times.get_indexer([start])[0])
    else:
        given = as_times(pd.Index([start]), ordered=False)
        given = None if given is None else as_fitted_kind(given, times)
        if isinstance(given, pd.PeriodIndex) and isinstance(times, pd.DatetimeIndex):
            given = as_fitted_kind(
                given.to_timestamp(), times
            )  # a year or a month stands for its start
        count = -1 if given is None else int(times.searchsorted(given[0]))
    if count < 0:
        raise DataError(
            f"start must be a time like those of the series, such as {times[len(times) // 2]}, not {start!r}."
        )
    before, after = (int(part.sum()) for part in np.split(series.table.has_data, [count]))
    if before < FEWEST_BEFORE or not after:
        raise DataError(
            f"There are {counted(before, 'value')} before {start}, and {after:,} from then on. An impact "
            f"needs {FEWEST_BEFORE} before, and one after. The series runs from {times[0]} to {times[-1]}."
        )
    return count


@dataclass(frozen=True, eq=False, repr=False)
class Impact(Carded):
    """The estimated effect of an intervention on a series, as `kalman.impact` returns it."""

    before: KalmanFit
    """The fit to the times before the intervention, with its `summary`, `comparison` and `backtest`."""
    series: Series

    @property
    def diagnostics(self) -> Diagnostics:
        """The method's checks on the fit to the earlier times."""
        return self.before.diagnostics

    @cached_property
    def counterfactual(self) -> Prediction:
        """The forecast of what would have happened from the intervention on."""
        # A time that lacks a control is a gap, so any value can stand in for it.
        inputs = np.nan_to_num(self.series.inputs[self._later]) if self.series.regressors else None
        return self.before.forecast(len(self._actual), inputs)

    @with_progress("Simulating")
    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """What happened, against the counterfactual, over all the observed times from the intervention on.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        DataFrame
            The `average` and the `cumulative` difference, and the `relative` one as a share, which is
            blank if the counterfactual may not be above zero. Each has its `mean`, `sd`, `lower`,
            `upper`, and `probability_greater` than no effect.

        Examples
        --------
        >>> y = np.r_[np.full(20, 50.0), np.full(5, 60.0)]
        >>> bm.kalman.impact(y, start=20).effects()["mean"].round(1).tolist()
        [10.0, 50.0, 0.2]
        """
        draws = self._effects
        table = estimates(
            Fenced(np.column_stack(list(draws.values()))), pd.Index(draws), prob, "difference"
        )
        table = table.reindex(pd.Index(EFFECTS, name="effect"))
        return captioned(table, "", self.diagnostics.ok)

    def check(self) -> pd.DataFrame:
        """Whether the model suits the times before the intervention.

        Returns
        -------
        DataFrame
            As for any fit.

        Examples
        --------
        >>> y = np.random.default_rng(0).normal(size=40)
        >>> "autocorrelation" in bm.kalman.impact(y, start=30, random_seed=0).check().index
        True
        """
        return self.before.check()

    def plot(self) -> "Figure":
        """The data over the counterfactual, above their difference as it accumulates.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> len(bm.kalman.impact(np.r_[np.full(20, 50.0), np.full(5, 60.0)], start=20).plot().axes)
        2
        """
        from bayesmodels.reports.series import impact_figure

        sums = np.quantile(np.nancumsum(self._differences, axis=1), [0.5, 0.025, 0.975], axis=0)
        return impact_figure(self.series.table.to_frame(), band(self.counterfactual), sums)

    def to_html(
        self, path: str | PathLike[str], focus: str | None = None, title: str | None = None
    ) -> Path:
        """Write a self-contained report: the effect, and whether the model suits the earlier times.

        Parameters
        ----------
        path
            The file.
        focus
            The effect to lead with: "average", which is the default, "cumulative" or "relative".
        title
            The page's heading, in place of the report's own.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> impact = bm.kalman.impact(np.r_[np.full(20, 50.0), np.full(5, 60.0)], start=20)
        >>> impact.to_html("impact.html").name
        'impact.html'
        """
        from bayesmodels.results import report

        def gather() -> report.Report:
            page = report.about_fit(self.before, lambda: self._finding().answering(Question(focus)))
            return replace(page, subtitle=f"A Bayesian analysis of {' and '.join(self._sizes)}.")

        return report.write(path, gather, title, self._shows_progress)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the fit and the whole series, for `load` to read.

        Parameters
        ----------
        path
            The file.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> impact = bm.kalman.impact(np.r_[np.full(20, 50.0), np.full(5, 60.0)], start=20)
        >>> len(bm.load(impact.save("impact.nc")).counterfactual)
        5
        """
        from bayesmodels.files.writing import Collection, save

        return save(
            Collection("kalman.impact", [self.before], stored_series(self.series)),
            self.before,
            path,
        )

    @property
    def _shows_progress(self) -> bool:
        return self.before.sampling.progressbar

    @property
    def _later(self) -> slice:
        return slice(len(self.before.problem.data), None)

    @property
    def _actual(self) -> Array:
        return self.series.table.values[self._later, 0]

    @cached_property
    def _differences(self) -> Array:
        """What happened less each whole simulated path, whose errors go together: (draws, times)."""
        return self._actual - self.counterfactual.draws()

    @cached_property
    def _effects(self) -> dict[str, Array]:
        cumulative = np.nansum(self._differences, axis=1)
        draws = {"average": cumulative / np.sum(~np.isnan(self._actual)), "cumulative": cumulative}
        totals = np.nansum(self._actual) - cumulative
        if np.mean(totals <= 0) < STRAY_TOTALS:
            draws["relative"] = cumulative / np.maximum(totals, 1e-9 * np.median(totals))
        return draws

    def _finding(self) -> Finding:
        spans = {name: Span.of(Fenced(draws[:, None])) for name, draws in self._effects.items()}
        return finding.impact_finding(self.counterfactual, spans, self.plot)

    @property
    def _sizes(self) -> tuple[str, str]:
        before, after = len(self.before.problem.observed), np.sum(~np.isnan(self._actual))
        return f"{counted(before, 'row')} before", f"{after:,} after"

    def _card(self) -> Card:
        start = self.series.table.index[self._later][0]
        lines = (f"What happened, less the forecast of {self.before.name} and its rivals.",)
        cautions = (*self.diagnostics.problems, *checks.brief_failures(self.check()))
        title = f"Impact on {self.series.table.columns[0]} from {start}"
        return Card(
            title, self._sizes, lines, cautions, self.effects(), answer=self._finding().sentence
        )


def _restore(fits: list[Any], data: Any) -> Impact:
    series, (before, *others) = restored_series(data), fits
    require(isinstance(before, KalmanFit) and not others, "an impact has one fit")
    early = before.problem.data
    is_start = len(early) < len(series) and series.inputs.shape[1] == early.inputs.shape[1]
    require(
        is_start and series.table.index[: len(early)].equals(early.table.index),
        "it is of the earlier times",
    )
    return Impact(before, series)


COLLECTIONS["kalman.impact"] = _restore
