"""Stated limits, checked before anything large is allocated."""

import numbers
from pathlib import Path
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


def require_memory(what: str, cells: float, cure: str = "", copies: float = 1) -> None:
    """Refuse `cells` floats that cannot fit in memory, if the work holds `copies` of them at once."""
    needed = 8.0 * cells * copies
    if needed > 2**27 and needed > (most := memory()):
        working = f", and {needed / 1e9:,.1f} GB to work with" * (copies != 1)
        raise DataError(
            f"{what} would take {8 * cells / 1e9:,.1f} GB of memory{working}, and the limit here "
            f"is {most / 1e9:,.1f} GB. {cure}".strip()
        )


def memory() -> int:
    """The most bytes that this process can have: the machine's, or its container's."""
    import psutil

    bounds = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if path.is_file() and (text := path.read_text().strip()).isdigit():
            bounds.append(int(text))
    if hasattr(psutil, "RLIMIT_AS"):
        bounds.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(bound for bound in bounds if bound > 0)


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
