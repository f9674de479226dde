"""All that we use of PyTensor's private parts. tests/system/test_internals.py fails if they change."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.basic import Variable
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.linker import NumbaLinker


class _ThreadedLinker(NumbaLinker):
    """PyTensor's Numba linker, changed so that its functions release the GIL."""

    def jit_compile(self, fn_and_cache: tuple[Any, str | None]) -> Callable[..., Any]:
        function, key = fn_and_cache
        return numba_njit(function.py_func, final_function=True, cache=key is not None, nogil=True)


def bare_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Any]:
    """Compile a graph to a Numba function that releases the GIL and skips PyTensor's input checks."""
    mode = Mode(_ThreadedLinker(), get_mode("NUMBA").provided_optimizer)
    return pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
