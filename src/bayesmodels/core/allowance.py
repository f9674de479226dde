"""A bound on the work that a task may cause, for a task whose input is not trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bayesmodels.errors import DataError

_CELLS_LEFT: ContextVar[float] = ContextVar("cells_left", default=float("inf"))


@contextmanager
def allowing(cells: float) -> Iterator[None]:
    """Let the work inside `spend` this much in all. A cell is one number made or visited."""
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
