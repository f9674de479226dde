"""Silencing warnings without `catch_warnings`, whose uses in two threads undo each other wrongly."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _InThisThread:
    """Stands for a filter's pattern, and matches only in the thread that made it."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.thread: int | None = threading.get_ident()

    def match(self, text: str) -> bool:
        return threading.get_ident() == self.thread and bool(re.match(self.pattern, text))


@contextmanager
def ignoring(*categories: type[Warning], message: str = "", module: str = "") -> Iterator[None]:
    """Ignore these warnings for a while, in this thread only."""
    pattern = _InThisThread(message)
    source = re.compile(module) if module else None
    ours = [("ignore", pattern, category, source, 0) for category in categories or (Warning,)]
    first: Any = warnings.filters
    first[:0] = ours
    try:
        yield
    finally:
        pattern.thread = None
        last: Any = warnings.filters  # a library may have swapped the list
        for filters in (first, last):
            for each in ours:
                with suppress(ValueError):
                    filters.remove(each)


class _SteadyFilters:
    """Puts the list of filters back after uses that overlapped.

    pandas and others call `catch_warnings`, so fits in two threads can leave a copy in its place,
    or change the list that the other has just put back. So they work on a copy from the start.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._threads = threading.Lock(), 0, set[int]()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._filters: Any = warnings.filters
                warnings.filters, self._threads = list(self._filters), set()
            self._users += 1
            self._threads.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                if len(self._threads) == 1:  # what a library added when imported stays
                    self._filters[:] = warnings.filters
                warnings.filters = self._filters


steady_filters = _SteadyFilters()
