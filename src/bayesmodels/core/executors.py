"""Spreading independent fits over an executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from typing import Protocol, runtime_checkable

from bayesmodels.core.progress import progress
from bayesmodels.errors import DataError


@runtime_checkable
class Client(Protocol):
    """The part of a Dask `Client` that is used here, so that Dask need not be imported."""

    def get_executor(self, *, pure: bool) -> Executor: ...


type Workers = Executor | Client | None


def as_executor(executor: Workers) -> Executor | None:
    """Check the user's `executor` argument, turning a Dask `Client` into an `Executor`."""
    if isinstance(executor, Client):
        return executor.get_executor(pure=False)
    if executor is None or isinstance(executor, Executor):
        return executor
    raise DataError(
        f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
    )


def spread[T, R](
    work: Callable[[T], R], items: Sequence[T], executor: Workers, label: str, show: bool
) -> list[R]:
    """Apply `work` to each item, on the executor if there is one, and return the results in order.

    The work and the items must pickle, and each item must carry its own seed. `label` and `show`
    are for the progress bar.
    """
    pool = as_executor(executor)
    with progress(label, len(items), show) as advance:
        if pool is None:
            results = []
            for item in items:
                results.append(work(item))
                advance(1)
            return results
        futures = [pool.submit(work, item) for item in items]
        try:
            for _ in as_completed(futures):
                advance(1)
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()
