"""The seasons that users name, and the harmonics that each one gets."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.records import record
from bayesmodels.errors import DataError

LONGEST_IN_FULL = 24
"""A period up to this long, such as the hours of a day, has all its harmonics by default."""
USUAL_HARMONICS = 10
"""The default for a longer period. More would draw a finer shape, but each adds two states."""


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
        has_all = self.period <= LONGEST_IN_FULL
        return self.harmonics or (int(self.period // 2) if has_all else USUAL_HARMONICS)


type SeasonalOption = float | Season | Sequence[float | Season] | None


def read_cycles(seasonal: object) -> int | tuple[Season, ...]:
    """Read `seasonal=`: zero for none, a whole period for an effect at each step, or else harmonics."""
    if seasonal is None or (isinstance(seasonal, numbers.Real) and not seasonal):
        return 0
    seasons = read_seasons(seasonal)
    is_whole = isinstance(seasonal, numbers.Real) and seasons[0].period.is_integer()
    return int(seasons[0].period) if is_whole and seasons[0].period < limits.STATES else seasons


def read_seasons(seasonal: object) -> tuple[Season, ...]:
    """Read one period or several as seasons of harmonics, the shortest first."""
    given: Any = seasonal if np.iterable(seasonal) and not isinstance(seasonal, str) else [seasonal]
    seasons = [season if isinstance(season, Season) else Season(season) for season in given]
    if len({f"{season.period:g}" for season in seasons}) < len(seasons):
        raise DataError("seasonal names the same period twice.")
    return tuple(sorted(seasons, key=lambda season: season.period))


def periods_of(cycles: int | tuple[Season, ...]) -> list[float]:
    """Return the periods in a result of `read_cycles`."""
    if isinstance(cycles, int):
        return [cycles] if cycles else []
    return [season.period for season in cycles]


def distinct_orders(seasons: Sequence[Season]) -> list[tuple[int, ...]]:
    """Return each season's harmonics, less any that a shorter one has: 168's seventh is 24's first."""
    by_season, frequencies = [], np.empty(0)
    for season in seasons:
        orders = np.arange(1, season.count + 1)
        distinct = orders[
            ~np.isclose(orders[:, None] / season.period, frequencies, 1e-6, 0).any(axis=1)
        ]
        by_season.append(tuple(distinct.tolist()))
        frequencies = np.append(frequencies, distinct / season.period)
    return by_season
