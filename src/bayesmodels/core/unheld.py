"""Rows that were read a partition at a time, and of which only statistics are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayesmodels.core.arrays import Array
from bayesmodels.errors import MethodError


class RowsNotHeld(MethodError):
    """The call needs the rows of a fit that kept only their statistics."""

    def __init__(self, message: str = "", what: str = "This") -> None:
        super().__init__(
            message
            or f"{what} needs the rows, and a fit to a Dask or lazy Polars table holds only their "
            "statistics. Use evidence() to compare models, and pass the rows that you want to "
            "predict() or log_predictive(); or fit in memory, after .compute() or .collect()."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Unheld(NDArrayOperatorsMixin):
    """In place of an array with a row for each observation.

    It gives its shape, and each column's sum, mean, variance and range over the cells present. All
    else raises `RowsNotHeld`, so code that was written for rows is either right or says why not.
    """

    shape: tuple[int, ...]
    margins: Array | None = None
    """(5, ...): for each column its cells present, mean, variance, lowest and highest."""
    fingerprint: Any = None

    @classmethod
    def zeros(cls, rows: int) -> Any:
        return cls((rows,), np.array([rows, 0.0, 0.0, 0.0, 0.0]))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def count(self, axis: int | None = None) -> Any:
        return self._margin(0, axis)

    def mean(self, axis: int | None = None) -> Any:
        return self._margin(1, axis)

    def var(self, axis: int | None = None) -> Any:
        return self._margin(2, axis)

    def min(self, axis: int | None = None) -> Any:
        return self._margin(3, axis)

    def max(self, axis: int | None = None) -> Any:
        return self._margin(4, axis)

    def sum(self, axis: int | None = None) -> Any:
        return self.count(axis) * self.mean(axis)

    def std(self, axis: int | None = None) -> Any:
        return np.sqrt(self.var(axis))

    def ptp(self, axis: int | None = None) -> Any:
        return self.max(axis) - self.min(axis)

    def average(self, axis: int | None = None, weights: None = None) -> Any:
        return self.mean(axis)

    def __getitem__(self, key: Any) -> Any:
        """Only columns can be chosen, as in `y[:, None]`; or no rows at all."""
        if isinstance(key, slice) and key == slice(0):
            return np.empty((0, *self.shape[1:]))
        if self.margins is None or not (isinstance(key, tuple) and _is_whole(key[0])):
            raise RowsNotHeld
        margins = self.margins[key]
        return replace(self, shape=(len(self), *margins.shape[1:]), margins=margins)

    def __array_function__(
        self, function: Callable[..., Any], _: Any, args: Any, named: Any
    ) -> Any:
        name = function.__name__.removeprefix("nan")
        if args[0] is not self or name not in _REDUCTIONS or named.keys() - {"axis", "weights"}:
            raise RowsNotHeld
        return getattr(self, name)(*args[1:], **named)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else RowsNotHeld()

    def __repr__(self) -> str:
        return f"<{len(self):,} rows, not held>"

    def _refuse(self, *args: Any, **named: Any) -> NoReturn:
        raise RowsNotHeld

    __array__ = __array_ufunc__ = __iter__ = _refuse

    def _margin(self, which: int, axis: int | None) -> Any:
        if (
            self.margins is None
            or axis not in (0, None)
            or (axis is None and self.size > len(self))
        ):
            raise RowsNotHeld
        return self.margins[which].copy() if axis == 0 else self.margins[which].reshape(())[()]


_REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "ptp", "average")


def is_held(rows: Any) -> bool:
    return not isinstance(rows, Unheld)


def _is_whole(rows: Any) -> bool:
    return isinstance(rows, slice) and rows == slice(None)
