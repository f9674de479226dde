"""The one decorator for compiled kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit

from bayesmodels.numerics.numba_internals import hardened, remember_source


def compiled_kernel(*, cache: bool = True, **options: Any) -> Callable[[Any], Any]:
    """`numba.njit` without the GIL, with NumPy's rules for division, and a cache that stays true.

    Use `cache=False` for what only other kernels call.
    """
    options = {"nogil": True, "error_model": "numpy"} | options

    def decorate(function: Any) -> Any:
        remember_source(function, options)
        return hardened(njit(**options)(function), cache)

    return decorate
