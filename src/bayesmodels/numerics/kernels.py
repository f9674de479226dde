"""The decorator from which every Numba kernel in the package is made."""

from collections.abc import Callable
from typing import Any

from numba import njit

from bayesmodels.numerics.numba_internals import hardened, remember_source


def compiled_kernel(*, cache: bool = True, **options: Any) -> Callable[[Any], Any]:
    """Compile as `numba.njit` does, releasing the GIL and dividing by zero as NumPy does.

    The cache on disk is renewed when any kernel or constant that the function reaches changes. Use
    `cache=False` for a function that only other kernels call.
    """
    options = {"nogil": True, "error_model": "numpy"} | options

    def decorate(function: Any) -> Any:
        remember_source(function, options)
        return hardened(njit(**options)(function), cache)

    return decorate
