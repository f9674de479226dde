"""Limits on the sizes of models and data, which are checked before anything large is allocated.

The limits lie beyond ordinary use. They turn a slip, such as swapped rows and columns, into a
message rather than an exhausted machine.
"""

import numbers
from pathlib import Path
from typing import Any

from bayesmodels.errors import DataError

COMPONENTS = 100
"""The most clusters, factors or topics. Choosing their number may fit every smaller one too."""
MIXTURE_COLUMNS = 200
"""The most columns of a normal or a mixture, each draw of which holds whole covariances."""
COLUMNS = 5_000
"""The most columns of a table. A covariance matrix of this order takes 200 MB."""
DESIGN_COLUMNS = 5_000
"""The most columns of a design matrix. Its cross-products then take 200 MB."""
STATES = 400
"""The most states of a time series. It allows a season of 365 days, with a trend and more."""
GRID_CELLS = 5_000_000
"""The most points of a grid, at each of which the density is evaluated and kept."""
FORMULA_LENGTH = 20_000
"""The most characters of a formula, which bounds the work of parsing one from a file."""
DRAWS = 10_000_000
"""The most draws of a call: 80 MB for each number that is drawn."""
CHAINS = 1_000
"""The most chains. A larger number was probably meant for the draws."""
DRAWN_CELLS = 200_000_000
"""The most covariance entries in all of a mixture's draws together: 1.6 GB."""


ALWAYS_AVAILABLE_BYTES = 2**27
"""Any machine has these 128 MB, so a smaller request skips the cost of asking the system."""


def require_at_most(what: str, size: float, limit: int, cure: str = "") -> None:
    """Refuse a size past its limit."""
    if size > limit:
        raise DataError(f"{what} would be {size:,.0f}, and the limit is {limit:,}. {cure}".strip())


def require_memory(what: str, cells: float, cure: str = "", copies: float = 1) -> None:
    """Refuse `cells` floats that cannot fit in memory, if the work holds `copies` of them at once."""
    needed = 8.0 * cells * copies
    if needed > ALWAYS_AVAILABLE_BYTES and needed > (most := memory()):
        working = f", and {needed / 1e9:,.1f} GB to work with" if copies != 1 else ""
        raise DataError(
            f"{what} would take {8 * cells / 1e9:,.1f} GB of memory{working}, and the limit here "
            f"is {most / 1e9:,.1f} GB. {cure}".strip()
        )


def memory() -> int:
    """Return the most bytes that this process can have, by the machine's or its container's limit."""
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
    """Return the argument `name` as an int, refusing it unless it is a whole number in range."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1 != 0 or value < least:
        raise DataError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    require_at_most(name, value, most)
    return int(value)


def probability(name: str, value: Any) -> float:
    """Return the argument `name` as a float, refusing it unless it is strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise DataError(f"{name} must be between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)
