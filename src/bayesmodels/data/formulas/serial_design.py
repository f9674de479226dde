"""The times and series of `ar1(time | id)`, and which rows follow which."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.random_designs import group_labels
from bayesmodels.data.formulas.random_terms import Written
from bayesmodels.data.tables.labels import is_declared
from bayesmodels.data.tables.numbers import as_numbers
from bayesmodels.errors import DataError

UNKNOWN_TIME = 1e100
"""The time of a new row that gives none. It is so far off that no fitted row bears on its error."""
MOST_USUAL_STEPS = 4
"""The least gap is the step if all are multiples of it, and the median is at most so many of it."""
WHOLE_WITHIN = 0.12
"""Gaps are whole steps if all are this near to it, as are months in days, or days as the clocks change."""


class Links(NamedTuple):
    """For each of some rows, one other row of its series. Both arrays have shape (rows,)."""

    rows: Array
    """The other row's position, or any position if there is none."""
    gaps: Array
    """How many steps apart the two are, which is infinite if there is none."""


@dataclass(frozen=True)
class SerialDesign:
    """A term `ar1(time | keys)`, with what it takes from the rows that were first fitted."""

    written: Written
    step: float = 1.0
    """The gap for which rho is stated, in the units of time, or in days for dates."""
    is_even: bool = False
    """Whether all gaps are whole steps. Only then does a negative correlation mean anything."""

    @classmethod
    def of(cls, written: Written, frame: pd.DataFrame) -> Self:
        """Find the step, having checked that the rows make series."""
        plain = cls(written)
        plain.require_distinct_times(frame)
        gaps = plain.previous(frame).gaps
        if not len(gaps := gaps[np.isfinite(gaps)]):
            raise DataError(
                f"In {written.text}, no series has two rows, so no correlation can be learned. Name "
                "the column whose rows belong together, or leave the term out."
            )
        usual, least = float(np.quantile(gaps, 0.5, method="lower")), float(gaps.min())
        steps = np.round(gaps / gaps[gaps < 1.5 * least].mean())
        step = float(f"{gaps.sum() / steps.sum():.12g}")
        if np.all(_is_whole(gaps / step)) and usual < (MOST_USUAL_STEPS + 0.5) * step:
            return replace(plain, step=step, is_even=True)
        return replace(plain, step=usual)

    @property
    def time(self) -> str:
        """The name of the column of times."""
        return self.written.left.strip("`")

    def require_distinct_times(self, frame: pd.DataFrame) -> None:
        """Refuse two rows of one series at one time, whose errors would have to be equal."""
        (series,), times = self._series([frame]), as_times(frame[self.time])
        is_repeat = pd.DataFrame({"series": series, "time": times}).duplicated().to_numpy()
        if is_repeat.any():
            cure = "ar1(time | id:site)" if self.written.keys else f"ar1({self.written.left} | id)"
            raise DataError(
                f"Row {frame.index[is_repeat][0]} has the same {self.time!r} as another row of its "
                f"series in {self.written.text}. Name the columns that tell series apart, as in {cure}, "
                "or average such rows."
            )

    def previous(self, frame: pd.DataFrame) -> Links:
        """Link each row to the one before it in its series."""
        return self.neighbours(frame, frame)[0]

    def neighbours(self, frame: pd.DataFrame, among: pd.DataFrame) -> tuple[Links, Links]:
        """Link each row to the nearest earlier row of its series `among` others, and the nearest later."""
        series, of_others = self._series([frame, among])
        times, others = as_times(frame[self.time]), as_times(among[self.time])
        # Complex numbers sort by their real part, and then by their imaginary part.
        order = np.argsort(keys := of_others + 1j * others, kind="stable")

        def links(places: Array) -> Links:
            rows = order[np.clip(places, 0, len(order) - 1)]
            is_linked = (places >= 0) & (places < len(order)) & (of_others[rows] == series)
            gaps = np.abs(times - others[rows]) / self.step
            gaps = np.where(self.is_even & _is_whole(gaps), np.round(gaps), gaps)
            return Links(rows, np.where(is_linked, gaps, np.inf))

        earlier, later = (
            np.searchsorted(keys[order], series + 1j * times, side) for side in ("left", "right")
        )
        return links(earlier - 1), links(later)

    def is_among(self, frame: pd.DataFrame, among: pd.DataFrame) -> Array:
        """Mark the rows that have the series and the time of one of the others."""
        series, of_others = self._series([frame, among])
        return np.isin(
            series + 1j * as_times(frame[self.time]), of_others + 1j * as_times(among[self.time])
        )

    def _series(self, frames: Sequence[pd.DataFrame]) -> list[Array]:
        """Number the series of each frame's rows, alike in all the frames."""
        if not self.written.keys:
            return [np.zeros(len(frame)) for frame in frames]
        numbers: dict[str, int] = {}
        by_frame = []
        for frame in frames:
            row_groups, labels = group_labels(frame, self.written.keys)
            codes = [numbers.setdefault(str(label), len(numbers)) for label in labels]
            by_frame.append(np.array(codes, float)[row_groups])
        return by_frame


def _is_whole(steps: Array) -> Array:
    return (steps > 0.5) & (np.abs(steps - np.round(steps)) < WHOLE_WITHIN)


def as_times(column: pd.Series) -> Array:
    """Read a column as times: numbers, dates and durations in days, or the places of ordered labels."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return np.where(column.isna(), np.nan, column.array.asi8)
    if column.dtype.kind in "mM":
        since = column if column.dtype.kind == "m" else column - pd.Timestamp(0, tz=column.dt.tz)
        return (since / pd.Timedelta(days=1)).to_numpy(float)
    if not is_declared(column):
        return as_numbers(column)
    if column.cat.categories.inferred_type in ("integer", "floating", "mixed-integer-float"):
        return column.astype(float).to_numpy()
    if not column.cat.ordered:
        raise DataError(
            f"Column {column.name!r} has labels whose order in time is not known. Give numbers, dates, "
            "or pandas.Categorical(column, [first, ..., last], ordered=True)."
        )
    return np.where(column.isna(), np.nan, column.cat.codes)
