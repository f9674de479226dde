"""Stated limits, checked before anything large is allocated."""

import numbers
from typing import Any

from bayesmodels.errors import DataError

COMPONENTS = 100
MIXTURE_COLUMNS = 200
COLUMNS = 5_000
DESIGN_COLUMNS = 5_000
STATES = 400
GRID_CELLS = 5_000_000
FORMULA_LENGTH = 20_000
DRAWS = 10_000_000
CHAINS = 1_000
DRAWN_CELLS = 200_000_000


def require_at_most(what: str, size: float, limit: int, cure: str = "") -> None:
    """Refuse a size past its limit."""
    if size > limit:
        raise DataError(f"{what} would be {size:,.0f}, and the limit is {limit:,}. {cure}".strip())


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, if it is a whole number in range."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1 != 0 or value < least:
        raise DataError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    require_at_most(name, value, most)
    return int(value)


def probability(name: str, value: Any) -> float:
    """`value` as a float, if it is strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise DataError(f"{name} must be between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)
