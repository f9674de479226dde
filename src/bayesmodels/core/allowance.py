"""A bound on the work that reading an untrusted file may cause.

Work is counted in cells, where a cell is one number made or visited.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bayesmodels.errors import DataError

_CELLS_LEFT: ContextVar[float] = ContextVar("cells_left", default=float("inf"))


@contextmanager
def allowing(cells: float) -> Iterator[None]:
    """Limit the total that code inside this context may `spend`."""
    token = _CELLS_LEFT.set(cells)
    try:
        yield
    finally:
        _CELLS_LEFT.reset(token)


def spend(cells: float, what: str) -> None:
    """Count work that is about to be done. Outside `allowing` there is no bound."""
    if cells > (left := _CELLS_LEFT.get()):
        raise DataError(f"{what} would take far more time or memory than the file's size explains")
    _CELLS_LEFT.set(left - max(cells, 0))
