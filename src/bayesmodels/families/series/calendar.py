"""Effects of the calendar: holidays, days of the month, and the length of a month.

Each is a column that follows from the dates, so forecasts need no future values. All holidays share
one effect, and each departs from it by a normal amount whose sd is learned. So a holiday that was seen
once, or never, borrows from the others. The days before and after are pooled in the same way.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.times.holiday_dates import Holidays, local_days
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import DAY, YEAR
from bayesmodels.engines.declared.parameters import Derived, positive, real
from bayesmodels.errors import DataError
from bayesmodels.families.series.components import Priors, StateComponent
from bayesmodels.families.series.layout import Learned, MatrixCells
from bayesmodels.families.series.scales import units
from bayesmodels.priors import HalfNormal, Normal, ScalarPrior

MOST_HOLIDAYS = 40
"""The names that get effects of their own. Each is a further column for the filter."""
MOST_WITH_OWN_NEIGHBOURS = 14
"""With more names, the days beside them all share two effects, to keep the columns under fifty."""
LAST_DAY = -1
"""The last day of a month, whatever its number."""
MONTH = YEAR / 12
SIDES = {0: "", -1: "before ", 1: "after "}
MONTH_LENGTH_SD = 0.25
"""A total grows in proportion to the days in its month, give or take this share."""


class Term(NamedTuple):
    """One column of a calendar."""

    label: str
    prior: str
    """The name of the prior or, if it starts with "sigma", of the unknown that gives its sd."""
    shared: str = ""
    """The label of the term that it departs from, if it is one holiday's own."""


@record()
class Calendar:
    """The effects that a model has. The default is none."""

    holidays: Holidays | None = None
    days_in_step: int = 1
    """Seven for a weekly series, in which a holiday marks its week. For hours it marks their day."""
    by_name: bool = False
    """Whether each holiday has effects of its own."""
    days_of_month: tuple[int, ...] = ()
    month_length: bool = False

    @classmethod
    def of(cls, holidays: Holidays | None, series: Series) -> Self:
        """Return the calendar in which these holidays are all alike."""
        if holidays is None:
            return cls()
        if (days := days_in_step(series)) > 1 and days != 7:
            raise DataError(
                "holidays= needs a weekly, daily or finer series. In longer steps the season holds "
                "the fixed holidays; give a moving one, such as Easter, as a regressor."
            )
        cure = "Give the minor ones one name."
        limits.require_at_most(
            "The number of holidays", len({*holidays.names}), MOST_HOLIDAYS, cure
        )
        return cls(holidays, max(days, 1))

    @property
    def named(self) -> Self:
        """The same calendar, in which each holiday has effects of its own, if there are several."""
        return replace(self, by_name=bool(self.holidays and len({*self.holidays.names}) > 1))

    @property
    def name(self) -> str:
        parts = {
            "holidays" if self.by_name else "holidays alike": self.holidays,
            "days of the month": self.days_of_month,
            "month length": self.month_length,
        }
        return " + ".join(name for name, is_present in parts.items() if is_present)

    @cached_property
    def terms(self) -> list[Term]:
        return [term for term, _ in self._columns(pd.DatetimeIndex([]), False)]

    def columns(self, times: pd.Index, log: bool) -> Array:
        """Return the value of each term at these times, for a model of y or its log: (times, terms)."""
        if not self.terms:
            return np.empty((len(times), 0))
        days = local_days(times)
        assert days is not None
        return np.column_stack([column for _, column in self._columns(days, log)]).astype(float)

    def note_on(self, future: pd.Index) -> str:
        """Say if a forecast reaches times for which no holiday was listed."""
        if self.holidays is None or (days := local_days(future)) is None:
            return ""
        if (last := self.holidays.days[-1]) >= days[0] and last + YEAR * DAY > days[-1]:
            return ""
        return f"No holiday is listed after {last:%Y-%m-%d}, so later days are taken as ordinary."

    def _columns(self, days: pd.DatetimeIndex, log: bool) -> Iterator[tuple[Term, Array]]:
        if self.holidays:
            yield from self._holiday_columns(self.holidays, days)
        for day in self.days_of_month:
            is_last = day == LAST_DAY
            label = "last day of the month" if is_last else f"day {day} of the month"
            yield Term(label, "calendar"), days.is_month_end if is_last else days.day == day
        if self.month_length:
            lengths = days.days_in_month.to_numpy() / MONTH
            yield Term("month length", "month_length"), np.log(lengths) if log else lengths - 1

    def _holiday_columns(
        self, holidays: Holidays, days: pd.DatetimeIndex
    ) -> Iterator[tuple[Term, Array]]:
        step = self.days_in_step * DAY

        def beside(dates: pd.DatetimeIndex, side: int) -> Array:
            """Mark the steps that hold one of these dates or, if they hold none, are next to one."""
            starts = days - side * step
            is_marked = dates.searchsorted(starts + step) > dates.searchsorted(starts)
            return is_marked & ~beside(holidays.days, 0) if side else is_marked

        names = sorted({*holidays.names}) if self.by_name else []
        for side, word in SIDES.items():
            yield Term(shared := f"{word}a holiday", "calendar"), beside(holidays.days, side)
            if not side or len(names) <= MOST_WITH_OWN_NEIGHBOURS:
                sd = "sigma_beside_holiday" if side else "sigma_holiday"
                for name in names:
                    yield Term(word + name, sd, shared), beside(holidays.of(name), side)
        if self.days_in_step == 1:  # a day off changes less when few would have worked
            at_weekend = beside(holidays.days, 0) & (days.day_of_week > 4)
            yield Term("extra at a weekend", "calendar"), at_weekend


def days_in_step(series: Series) -> int:
    """Return the usual whole days from one time to the next. It is zero for hours, or without dates."""
    days = local_days(series.table.index)
    return 0 if days is None or len(days) < 2 else int(np.median(np.diff(days) / DAY))


@dataclass(frozen=True, eq=False, kw_only=True)
class CalendarComponent(StateComponent):
    """A calendar's coefficients. Each is its prior mean plus its sd times a standard normal score."""

    calendar: Calendar
    log: bool

    @property
    def label(self) -> str:
        return self.calendar.name

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        proportional = 1.0 if self.log else float(np.nanmean(series.table.values))
        priors = {
            "calendar": Normal(0, 2.5 * spread),
            "sigma_holiday": HalfNormal(2.5 * spread),
            "sigma_beside_holiday": HalfNormal(spread),
            "month_length": Normal(proportional, MONTH_LENGTH_SD * abs(proportional) or step),
        }
        return {term.prior: priors[term.prior] for term in self.calendar.terms}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        prior.require_shape((), name)
        return prior if name.startswith("sigma") else super().checked(name, prior, series)

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        terms, step = self.calendar.terms, units(series)[1][0]
        labels = [term.label for term in terms]
        members = {
            t.prior: np.array([other.prior == t.prior for other in terms], float) for t in terms
        }
        learned = [name for name in members if name.startswith("sigma")]
        fixed = [name for name in members if name not in learned]
        means = sum(prior[name].mu * members[name] for name in fixed)
        sds = sum(prior[name].sigma * members[name] for name in fixed)
        # A holiday is reported by its whole effect, which is its own and the shared one.
        totals = np.eye(len(terms)) + [[term.shared == label for term in terms] for label in labels]

        def coefficients(values: Mapping[str, Any], xp: ModuleType) -> Any:
            own_sds = (values[name][..., None] * members[name] for name in learned)
            return means + sum(own_sds, sds) * values["calendar_score"]

        coords = {"calendar_term": labels}
        yield from (positive(name, prior[name], step, reach=step) for name in learned)
        yield real(
            "calendar_score", Normal(0, 1), np.zeros(len(terms)), np.ones(len(terms)), coords
        )
        yield Derived("calendar", coords, lambda values, xp: coefficients(values, xp) @ totals)
        yield MatrixCells("coef", slice(-len(terms), None), coefficients)
