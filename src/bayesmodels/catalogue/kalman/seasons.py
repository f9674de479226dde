"""Seasons as users name them."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.records import record
from bayesmodels.errors import DataError

LONGEST_IN_FULL, USUAL_HARMONICS = 24, 10


@record(eq=True)
class Season:
    """A cycle, as a sum of sine waves.

    Parameters
    ----------
    period
        Its length in steps, which need not be whole.
    harmonics
        How many waves. By default, all that a period of up to 24 has, and otherwise 10.
    changing
        Whether its shape drifts, with the noise `sigma_seasonal`.

    Examples
    --------
    >>> bm.kalman.Season(365.25, changing=False).count
    10
    """

    period: float
    harmonics: int | None = None
    changing: bool = True

    def __post_init__(self) -> None:
        period = self.period
        if not (isinstance(period, numbers.Real) and 2 <= float(period) < np.inf):
            raise DataError(
                f"seasonal, the length of a cycle, must be a number of steps from 2 up, not {period!r}."
            )
        if not isinstance(self.changing, bool | np.bool_):
            raise DataError(f"changing must be True or False, not {self.changing!r}.")
        object.__setattr__(self, "period", float(period))
        object.__setattr__(self, "changing", bool(self.changing))
        if self.harmonics is not None:
            most = min(int(self.period // 2), limits.STATES // 2)
            object.__setattr__(
                self, "harmonics", limits.whole_number("harmonics", self.harmonics, 1, most)
            )

    @property
    def count(self) -> int:
        """The number of harmonics in force."""
        every = self.period <= LONGEST_IN_FULL
        return self.harmonics or (int(self.period // 2) if every else USUAL_HARMONICS)


def read_cycles(seasonal: Any) -> int | tuple[Season, ...]:
    """A user's option: a whole number for an effect at each step, zero for none, or harmonics."""
    if seasonal is None or (isinstance(seasonal, numbers.Real) and not seasonal):
        return 0
    seasons = read_seasons(seasonal)
    is_whole = isinstance(seasonal, numbers.Real) and seasons[0].period.is_integer()
    return int(seasons[0].period) if is_whole and seasons[0].period < limits.STATES else seasons


def read_seasons(seasonal: Any) -> tuple[Season, ...]:
    """One period or several, the shortest first."""
    given = seasonal if np.iterable(seasonal) and not isinstance(seasonal, str) else [seasonal]
    seasons = [each if isinstance(each, Season) else Season(each) for each in given]
    if len({f"{each.period:g}" for each in seasons}) < len(seasons):
        raise DataError("seasonal names the same period twice.")
    return tuple(sorted(seasons, key=lambda each: each.period))


def periods_of(cycles: int | tuple[Season, ...]) -> list[float]:
    if isinstance(cycles, int):
        return [cycles] * bool(cycles)
    return [season.period for season in cycles]


def distinct_orders(seasons: Sequence[Season]) -> list[tuple[int, ...]]:
    """Each season's harmonics, without any that a shorter one has: 168's seventh is 24's first."""
    found, taken = [], np.empty(0)
    for season in seasons:
        orders = np.arange(1, season.count + 1)
        own = orders[~np.isclose(orders[:, None] / season.period, taken, 1e-6, 0).any(axis=1)]
        found.append(tuple(own.tolist()))
        taken = np.append(taken, own / season.period)
    return found
