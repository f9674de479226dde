"""Running kernels that release the GIL side by side."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` applied to each item, in order. Ctrl-C drops the items not yet begun."""
    if len(items) < 2 or cores() < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(min(len(items), cores()))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _OneBlasThread:
    """While our own threads fill the cores, BLAS must not start more. Uses may overlap."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(1, "blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread()
