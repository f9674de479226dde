"""The fits of many separate series."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmodels.core.executors import Workers, spread
from bayesmodels.core.progress import with_progress
from bayesmodels.data.times.long_tables import LongTable
from bayesmodels.errors import BayesModelsError, DataError, DataWarning, listing, warn
from bayesmodels.families.series import finding
from bayesmodels.families.series.result import KalmanFit, band
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import COLLECTIONS
from bayesmodels.reports.cards import MOST_ROWS, Card, Carded
from bayesmodels.reports.question import Question
from bayesmodels.results.estimates import captioned
from bayesmodels.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PLOTTED = 12
"""The panels that stay legible on a page."""


@dataclass(frozen=True, eq=False, repr=False)
class SeriesFits(Carded, Mapping[Hashable, KalmanFit]):
    """A mapping from each series to its own fit."""

    fits: Mapping[Hashable, KalmanFit]
    failures: Mapping[Hashable, str]
    """The series that could not be fitted, each with the reason."""
    layout: LongTable | None = None
    """How the table was read, if it was a long one."""

    def __getitem__(self, name: Hashable) -> KalmanFit:
        if name in self.failures:
            raise KeyError(f"{name!r} could not be fitted. {self.failures[name]}")
        return self.fits[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def doubts(self) -> tuple[str, ...]:
        """A sentence on the fits whose computation has problems, if any has."""
        names = [name for name, fit in self.items() if not fit.diagnostics.ok]
        return (f"The fits of {listing(names)} have problems: see their .diagnostics.",) * bool(
            names
        )

    def forecast(
        self,
        steps: int | None = None,
        regressors: Any = None,
        *,
        prob: float = 0.95,
        executor: Workers = None,
    ) -> pd.DataFrame:
        """The forecasts of all the series, each from its own last time.

        Parameters
        ----------
        steps, regressors
            As for one fit. Regressors that were columns of a long table come in another such table.
        prob
            The mass of the interval.
        executor
            A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the series.

        Returns
        -------
        DataFrame
            By series and time: `mean`, `sd`, `lower`, `upper`, `median`, and whether it is `reliable`.

        Examples
        --------
        >>> fits = bm.kalman.auto({"a": [3.0] * 8, "b": list(range(8))})
        >>> fits.forecast(2)["median"].round(2).tolist()
        [3.0, 3.0, 8.0, 9.0]
        """
        work, pairs = partial(_forecast, steps, prob), self._with_regressors(regressors)
        tables = each_that_works(work, pairs, executor, "forecast", self._shows_progress)[0]
        return captioned(_stacked(tables), "", all(t.attrs["reliable"] for t in tables.values()))

    def backtest(self, horizon: int, origins: int = 4, *, executor: Workers = None) -> pd.DataFrame:
        """How well each series was forecast from earlier origins, beside its seasonal naive forecast.

        Parameters
        ----------
        horizon, origins
            As for one fit.
        executor
            As for `forecast`.

        Returns
        -------
        DataFrame
            The table of one fit for each series. `.groupby("forecast").mean()` pools them.

        Examples
        --------
        >>> fits = bm.kalman.auto({"a": [3.0] * 8, "b": list(range(8))})
        >>> fits.backtest(1, origins=1)["mae"].tolist()
        [0.0, 0.0, 0.0, 1.0]
        """
        work = partial(KalmanFit.backtest, horizon=horizon, origins=origins)
        tables = each_that_works(work, self.fits, executor, "backtest", self._shows_progress)[0]
        reliable = all(table.attrs["reliable"] for table in tables.values())
        return captioned(_stacked(tables), "", reliable)

    @with_progress("Drawing")
    def plot(self, steps: int | None = None, regressors: Any = None) -> "Figure":
        """The recent past and the forecast of each of the twelve largest series.

        Parameters
        ----------
        steps, regressors
            As for `forecast`. By default it is a fifth of the shortest series, up to 12 steps.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> len(bm.kalman.auto({"a": [3.0] * 8, "b": list(range(8))}).plot().axes)
        2
        """
        return self._figure(self._forecasts(self._largest_first[:MOST_PLOTTED], steps, regressors))

    def to_html(
        self,
        path: str | PathLike[str],
        focus: Hashable | None = None,
        title: str | None = None,
        *,
        steps: int | None = None,
        regressors: Any = None,
    ) -> Path:
        """Write one self-contained report on the forecasts of the largest series.

        Parameters
        ----------
        path
            The file.
        focus
            The series to lead with. By default it is the largest.
        title
            The page's heading, in place of the report's own.
        steps, regressors
            As for `plot`.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> bm.kalman.auto({"a": [3.0] * 8, "b": list(range(8))}).to_html("forecasts.html").name
        'forecasts.html'
        """
        from bayesmodels.results import report

        first = Question(focus).focus_among(self)
        names = sorted(self._largest_first, key=lambda name: name != first)[: report.MOST_SECTIONS]

        def gather() -> report.Report:
            forecasts = self._forecasts(names, steps, regressors)
            recent = {
                self._label(name): self[name].problem.data.table.values[-len(ahead) :, 0].sum()
                for name, ahead in forecasts.items()
            }
            by_label = {self._label(name): ahead for name, ahead in forecasts.items()}
            plot = partial(self._figure, dict(islice(forecasts.items(), MOST_PLOTTED)))
            answer = finding.totals_finding(by_label, recent, len(self), plot)
            fits = {self._label(name): self[name] for name in names}
            return report.about_series(fits, answer, len(self), self._cautions)

        return report.write(path, gather, title, self._shows_progress)

    @with_progress("Saving")
    def save(self, path: str | PathLike[str]) -> Path:
        """Write all the fits to one file, for `load` to read.

        Parameters
        ----------
        path
            The file. ArviZ sees in it the draws of the first series.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> list(bm.load(bm.kalman.auto({"a": [3.0] * 8, "b": list(range(8))}).save("fits.nc")))
        ['a', 'b']
        """
        from bayesmodels.files.writing import Collection, save

        fits, layout = list(self.values()), self.layout
        columns = (layout.time, layout.series, layout.regressors) if layout else None
        names = SavedNames([*self, *self.failures], tuple(self.failures.values()), columns)
        return save(Collection("kalman.many", fits, names), fits[0], path)

    def _forecasts(
        self, names: list[Hashable], steps: int | None, regressors: Any
    ) -> dict[Hashable, Prediction]:
        """Forecast these series for a picture or a report, by default for the usual number of steps."""
        pairs = self._with_regressors(regressors)
        steps = steps or (self._usual_steps if regressors is None else None)
        return {name: self[name].forecast(steps, pairs[name][1]) for name in names}

    def _figure(self, forecasts: Mapping[Hashable, Prediction]) -> "Figure":
        from bayesmodels.reports.series import forecasts_figure

        panels: dict[Hashable, Any] = {
            self._label(name): (self[name].problem.data.table.to_frame(), band(ahead))
            for name, ahead in forecasts.items()
        }
        return forecasts_figure(panels, len(self))

    def _label(self, name: Hashable) -> str:
        """Write the name of a series. A number or a letter follows the name of the column that it is from."""
        parts = list(map(str, name if isinstance(name, tuple) else [name]))
        columns = self.layout.series if self.layout else ()
        columns = columns if len(columns) == len(parts) else ("series",) * len(parts)
        return ", ".join(
            f"{column} {part}" if len(part) <= 2 or part.isdigit() else part
            for column, part in zip(columns, parts, strict=True)
        )

    def _with_regressors(self, regressors: Any) -> dict[Hashable, tuple[KalmanFit, Any]]:
        """Pair each fit with its future regressors."""
        if regressors is None or not (self.layout and self.layout.regressors):
            return {name: (fit, regressors) for name, fit in self.items()}
        own = self.layout.split(regressors, self.layout.regressors)
        return {name: (fit, own.get(name)) for name, fit in self.items()}

    @property
    def _shows_progress(self) -> bool:
        return any(fit.sampling.progressbar for fit in self.values())

    @property
    def _usual_steps(self) -> int:
        return finding.horizon(min(len(fit.problem.data) for fit in self.values()))

    @property
    def _largest_first(self) -> list[Hashable]:
        return sorted(self, key=lambda name: -abs(self[name].problem.observed.values).mean())

    @property
    def _cautions(self) -> tuple[str, ...]:
        failed = [f"{name!r} could not be fitted. {why}" for name, why in self.failures.items()]
        return (*failed[:5], *self.doubts)

    def _card(self) -> Card:
        chances = [fit.comparison.probabilities.max() for fit in self.values()]
        structures = [fit.comparison.best for fit in self.values()]
        table = pd.DataFrame({"structure": structures, "probability": chances}, list(self))
        failed = {name: _failed_checks(self[name]) for name in islice(self, MOST_ROWS)}
        if any(failed.values()):  # checks take time, so only the rows that are shown have them
            table["failed checks"] = [failed.get(name, "") for name in self]
        return Card("kalman", (f"{len(self):,} series",), (), self._cautions, table)


class SavedNames(Part):
    """What a file holds of many series, beside their fits."""

    names: list[Any]
    """Those of the fits, and then those of the failures."""
    reasons: Texts
    columns: tuple[Texts, Texts, Texts] | None
    """The fields of a `LongTable`."""


def _restore(fits: list[Any], data: Any) -> SeriesFits:
    saved = read(data, SavedNames)
    require(len({*saved.names}) == len(fits) + len(saved.reasons), "each series has a name")
    require(all(isinstance(fit, KalmanFit) for fit in fits), "the fits are of series")
    failures = dict(zip(saved.names[len(fits) :], saved.reasons, strict=True))
    layout = LongTable(*saved.columns) if saved.columns else None
    return SeriesFits(dict(zip(saved.names, fits, strict=False)), failures, layout)


COLLECTIONS["kalman.many"] = _restore


@dataclass(frozen=True)
class _Failure:
    """Why the work on one series failed, as text that any worker can send back."""

    reason: str


def each_that_works[T, R](
    work: Callable[[T], R], items: Mapping[Hashable, T], executor: Workers, verb: str, show: bool
) -> tuple[dict[Hashable, R], dict[Hashable, str]]:
    """Do the work for each series, and return the results and the reasons for any failures.

    It warns once of the failures, and raises only if there is no result.
    """
    label = f"{verb.capitalize()} each series"
    outcomes = spread(partial(_attempt, work), list(items.values()), executor, label, show)
    pairs = list(zip(items, outcomes, strict=True))
    results = {name: each for name, each in pairs if not isinstance(each, _Failure)}
    failures = {name: each.reason for name, each in pairs if isinstance(each, _Failure)}
    if failures:
        reason = next(iter(failures.values()))
        if not results:
            raise DataError(f"Could not {verb} any series. {reason}")
        warn(f"Could not {verb} {listing(failures)}. For the first: {reason}", DataWarning)
    return results, failures


def _attempt[T, R](work: Callable[[T], R], item: T) -> R | _Failure:
    try:
        return work(item)
    except Exception as error:  # whatever is wrong with one series, the others are wanted
        return _Failure(str(error) if isinstance(error, BayesModelsError) else repr(error))


def _forecast(steps: int | None, prob: float, pair: tuple[KalmanFit, Any]) -> pd.DataFrame:
    ahead = pair[0].forecast(steps, pair[1])
    return ahead.to_frame(prob).assign(median=ahead.quantile(0.5), reliable=ahead.reliable)


def _stacked(tables: Mapping[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """Stack the series' tables under their names, with a level for each part of a name that has several."""
    table = pd.concat(tables)
    is_plain = not isinstance(next(iter(tables)), tuple)
    return table.rename_axis(["series", *table.index.names[1:]]) if is_plain else table


def _failed_checks(fit: KalmanFit) -> str:
    checks = fit.check()
    return ", ".join(checks.index[~checks.ok])
