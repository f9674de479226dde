"""A placeholder for rows that were read a partition at a time, of which only statistics remain."""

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
    """Takes the place of an array that has a row for each observation.

    It gives its shape, and each column's sum, mean, variance and range over the values present,
    also through NumPy's functions. All else raises `RowsNotHeld`, so code that was written for rows
    is either right or says why it cannot run.
    """

    shape: tuple[int, ...]
    margins: Array | None = None
    """Shape (5, ...): each column's count of values, mean, variance, minimum and maximum."""
    fingerprint: Any = None
    """The rows' `digests.Fingerprint`, if one was taken."""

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
        """Select columns, as in `y[:, None]`, or no rows at all. Any other selection is refused."""
        if isinstance(key, slice) and key == slice(0):
            return np.empty((0, *self.shape[1:]))
        if self.margins is None or not (isinstance(key, tuple) and _is_every_row(key[0])):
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
        """Return one row of `margins`. Without an axis, there must be only one column."""
        is_by_column = axis == 0 or (axis is None and self.size <= len(self))
        if self.margins is None or not is_by_column:
            raise RowsNotHeld
        return self.margins[which].copy() if axis == 0 else self.margins[which].reshape(())[()]


_REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "ptp", "average")


def is_held(rows: object) -> bool:
    """Return whether these are real rows, rather than an `Unheld` placeholder."""
    return not isinstance(rows, Unheld)


def _is_every_row(rows: object) -> bool:
    return isinstance(rows, slice) and rows == slice(None)
