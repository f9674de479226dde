"""The one decorator for compiled kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import is_jitted, overload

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


def implements(generic: Any, kind: type) -> Callable[[Any], Any]:
    """Make a kernel the version of a `singledispatch` function for one class of named tuple.

    Other kernels may call `generic`. The choice is made as they compile, so it costs nothing.
    """

    def register(kernel: Any) -> Any:
        if is_jitted(kernel):  # else NUMBA_DISABLE_JIT is set

            @overload(generic, jit_options=kernel.targetoptions, strict=False)
            def choose(first: Any, *_: Any) -> Any:
                return kernel.py_func if first.instance_class is kind else None

        return generic.register(kind, kernel)

    return register
