"""The one decorator for compiled kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.registry import CPUDispatcher
from numba.extending import overload

from bayesmodels.numerics.caches import KernelCache, remember_source


def compiled_kernel(*, cache: bool = True, **options: Any) -> Callable[[Any], Any]:
    """`numba.njit` without the GIL, with NumPy's rules for division, and a cache that stays true.

    Use `cache=False` for what only other kernels call.
    """
    options = {"nogil": True, "error_model": "numpy"} | options

    def decorate(function: Any) -> Any:
        remember_source(function, options)
        kernel = njit(**options)(function)
        if isinstance(kernel, CPUDispatcher):  # else NUMBA_DISABLE_JIT is set
            kernel.__class__ = _Interruptible
            with suppress(RuntimeError, OSError):  # no folder is writable
                if cache:
                    kernel._cache = KernelCache(function)
        return kernel

    return decorate


def implements(generic: Any, kind: type) -> Callable[[Any], Any]:
    """Make a kernel the version of a `singledispatch` function for one class of named tuple.

    Other kernels may call `generic`. The choice is made as they compile, so it costs nothing.
    """

    def register(kernel: Any) -> Any:
        if isinstance(kernel, CPUDispatcher):

            @overload(generic, jit_options=kernel.targetoptions, strict=False)
            def choose(first: Any, *_: Any) -> Any:
                return kernel.py_func if first.instance_class is kind else None

        return generic.register(kind, kernel)

    return register


def cause_of(error: SystemError) -> BaseException:
    """What a signal raised, such as Ctrl-C's `KeyboardInterrupt`, if that is behind this error.

    Numba runs Python code to hand back an array, and does not expect that code to raise.
    """
    cause: BaseException = error
    while isinstance(cause, SystemError) and cause.__cause__ is not None:
        cause = cause.__cause__
    return cause


class _Interruptible(CPUDispatcher):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        try:
            return super().__call__(*arguments, **named)
        except SystemError as error:
            raise cause_of(error) from None
