"""Running kernels that release the GIL side by side, and the settings that threads share."""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, ExitStack
from contextvars import ContextVar

_ABANDONED: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())
"""In a worker thread, an event for each `in_threads` that it works for, set when that has ended."""


def cores() -> int:
    """Count the cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `work` to each item in a pool of threads, and return the results in order.

    Ctrl-C, or an error in one item, drops the items not yet begun and stops the rest at
    their next `stop_if_abandoned`.
    """
    if len(items) < 2 or cores() < 2:
        return [work(item) for item in items]
    abandoned = threading.Event()
    signals = (*_ABANDONED.get(), abandoned)
    pool = ThreadPoolExecutor(min(len(items), cores()), "", _ABANDONED.set, (signals,))
    try:
        return list(pool.map(work, items))
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def stop_if_abandoned() -> None:
    """End the work of a thread whose result nobody waits for. Every call of a kernel checks this."""
    for abandoned in _ABANDONED.get():
        if abandoned.is_set():
            raise CancelledError


class Shared(ContextDecorator):
    """A context that changes the whole process, and so is shared by threads that overlap.

    The first of its users enters it, and the last leaves it.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[object]]) -> None:
        self._context, self._entered = context, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._entered.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._entered.close()


def _limit_blas() -> AbstractContextManager[object]:
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


one_blas_thread = Shared(_limit_blas)
"""A context that limits BLAS to one thread, for use while our own threads fill the cores."""

restored_filters = Shared(warnings.catch_warnings)
"""A context that restores the warning filters at its end.

If each thread saved and restored them for itself, as pandas does in most operations, one thread's
changes could stay for good.
"""
