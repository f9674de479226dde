"""All that we use of PyTensor's private parts. tests/system/test_internals.py fails if they change."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
from pytensor.compile.mode import Mode, get_mode
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.linker import NumbaLinker


class _ThreadedLinker(NumbaLinker):
    def jit_compile(self, fn_and_cache: Any) -> Any:
        function, key = fn_and_cache
        return numba_njit(function.py_func, final_function=True, cache=key is not None, nogil=True)


def bare_function(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """A graph as a Numba function that releases the GIL, without PyTensor's checks on each call."""
    mode = Mode(_ThreadedLinker(), get_mode("NUMBA").provided_optimizer)
    return pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
