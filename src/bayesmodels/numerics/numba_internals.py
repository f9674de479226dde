"""All that we use of Numba's private parts. tests/system/test_internals.py fails if they change.

They make its cache on disk safe against damaged files, full disks and upgrades, let Ctrl-C through,
and keep a kernel from being compiled again inside every kernel and graph that calls it.
"""

import _signal  # `signal` wraps this in conversions to enums, which cost more than a short kernel
import gc
import hashlib
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite.binding import Linkage, add_symbol, parse_assembly
from numba import types
from numba.core import caching, cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import intrinsic, is_jitted

from bayesmodels.core.threads import stop_if_abandoned

VERSIONS = numba.__version__, llvmlite.__version__, np.__version__
WRAPPERS = "_ZN7cpython", "cfunc."
"""How the names begin of the functions through which Python and C call compiled code."""
RAISING_SIGNALS = [
    getattr(_signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGVTALRM", "SIGPROF")
    if hasattr(_signal, name)
]
"""The signals whose handlers usually raise, to stop a call: Ctrl-C, a request to end, and timers."""


class TolerantFiles(caching.IndexDataCacheFile):
    """A cache's files, where one that cannot be read is a miss and a failed write is ignored."""

    def _load_index(self) -> Any:
        with suppress(Exception):  # a damaged pickle can raise almost anything
            return super()._load_index()
        return {}

    def _load_data(self, name: str) -> Any:
        with suppress(Exception):
            return super()._load_data(name)

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):
            super().save(key, data)


@contextmanager
def tolerant_caches() -> Iterator[None]:
    """Give `TolerantFiles` to the functions that a library compiles within this block.

    It replaces a global of Numba's, so the caller must hold a lock.
    """
    usual, caching.IndexDataCacheFile = caching.IndexDataCacheFile, TolerantFiles
    try:
        yield
    finally:
        caching.IndexDataCacheFile = usual


class KernelCache(caching.FunctionCache):
    """A cache whose key covers all the code that a kernel reaches. Numba's own covers one file."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = TolerantFiles(self._cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        reached = repr([VERSIONS, *_reached(self._py_func, set())]).encode()
        return super()._index_key(signature, codegen), hashlib.sha256(reached).hexdigest()

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # the folder has gone
            super().save_overload(signature, data)


def hardened(kernel: Any, cached: bool) -> Any:
    """Make a kernel safe to interrupt and, if `cached`, give it a `KernelCache`."""
    if isinstance(kernel, CPUDispatcher):  # else NUMBA_DISABLE_JIT is set
        kernel.__class__ = _Interruptible
        with suppress(RuntimeError, OSError):  # no folder is writable
            if cached:
                kernel._cache = KernelCache(kernel.py_func)
    return kernel


def cause_of(error: SystemError) -> BaseException:
    """What a signal raised, such as Ctrl-C's `KeyboardInterrupt`, if that is behind this error.

    Numba runs Python code to hand back an array, and does not expect that code to raise.
    """
    cause: BaseException = error
    while isinstance(cause, SystemError) and cause.__cause__ is not None:
        cause = cause.__cause__
    return cause


class _Interruptible(CPUDispatcher):
    """Holds Ctrl-C and timers back until the kernel's result has been handed over.

    Python handles a signal in the next Python code that runs, which is the code with which Numba
    rebuilds a result's class. Numba does not check that for failure, and for a named tuple goes on
    to call a null pointer.
    """

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        stop_if_abandoned()
        try:
            with _signals_held_back():
                return super().__call__(*arguments, **named)
        except SystemError as error:  # another signal's handler raised
            raise cause_of(error) from None

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _optimising_once(self.targetctx):
            return super().compile(signature)

    def get_call_template(self, arguments: Any, named: Any) -> Any:
        """Type a call from another kernel. Numba would compile anew for each constant argument."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), named)

    @cached_property
    def _numba_type_(self) -> Any:
        """What other kernels call: the same function, without the wrapper that Python needs."""
        if self.targetoptions.get("no_cpython_wrapper"):
            return types.Dispatcher(self)
        options = self.targetoptions | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        self._unwrapped = type(self)(self.py_func, targetoptions=options)
        return types.Dispatcher(self._unwrapped)


class _OptimisedOnce(JITCodeLibrary):
    """The code of one function, which is optimised and made machine code only if Python can call it.

    Numba does both for every function, and again for each copy of it in a caller, at every level.
    Yet only the copy in the outermost caller ever runs.
    """

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        """Leave this to the passes over the whole module, which repeat it."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module = self._final_module
        if any(function.name.startswith(WRAPPERS) for function in module.functions):
            # Numba's cheap first round of passes is left out too. It makes our kernels no faster.
            passes, builder = self._codegen._module_pass_manager()
            passes.run(module, builder)
            return
        # Callers link to all the code. The engine gets only the pointers that Numba sets at once.
        self._finalized = True
        self._get_module_for_linking()
        pointers = self._codegen._create_empty_module(self.name)
        for variable in module.global_variables:
            if variable.linkage == Linkage.common:
                cpu_target.target_context.declare_env_global(pointers, variable.name)
        self._final_module = parse_assembly(str(pointers))


@contextmanager
def _optimising_once(context: Any) -> Iterator[None]:
    """Compile into `_OptimisedOnce` libraries within this block, which must hold the compiler's lock."""
    context.refresh()  # this compiles Numba's own runtime, which must be machine code
    codegen = context.codegen()
    usual, codegen._library_class = codegen._library_class, _OptimisedOnce
    collects = gc.isenabled()
    gc.disable()  # the compiler makes millions of objects, and collecting among them frees few
    try:
        yield
    finally:
        codegen._library_class = usual
        if collects:
            gc.enable()


@contextmanager
def _signals_held_back() -> Iterator[None]:
    """Handle a Ctrl-C or a timer's signal only on leaving, unless it comes while Numba compiles."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {n: h for n in RAISING_SIGNALS if is_main and callable(h := _signal.getsignal(n))}
    held: dict[int, FrameType | None] = {}

    def hold(number: int, frame: FrameType | None) -> None:
        if _is_compiling(frame):  # which takes seconds, and is safe to interrupt
            handlers[number](number, frame)
        else:
            held.setdefault(number, frame)

    for number in handlers:
        _signal.signal(number, hold)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            _signal.signal(number, handler)
        for number, frame in held.items():
            handlers[number](number, frame)


def _is_compiling(frame: FrameType | None) -> bool:
    """Tell whether this frame, or one of its callers, is Numba's compiler."""
    compiler = CPUDispatcher._compile_for_args.__code__
    return any(caller.f_code is compiler for caller, _ in traceback.walk_stack(frame))


@cache
def by_symbol(kernel: Any, symbol: str) -> tuple[Any, Any]:
    """Return an intrinsic that calls the kernel's machine code by name, and the kernel's signature.

    Called directly, a kernel would be copied into every graph and optimised again at each level.
    """
    arguments = types.float64[::1], types.float64[:, ::1], types.int64[::1]
    kernel.compile(arguments)
    compiled = kernel.overloads[arguments]
    add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    result = compiled.signature.return_type

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(result, arguments)
        function = cgutils.get_or_insert_function(builder.module, kind, symbol)
        status, value = convention.call_function(builder, function, result, arguments, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    @intrinsic
    def call(_: Any, parameters: Any, data: Any, sizes: Any) -> Any:
        return compiled.signature, generate

    return call, compiled.signature


def remember_source(function: Any, options: dict[str, Any]) -> None:
    """Record a hash of the function's file, and its options, for `KernelCache`'s key.

    This is done at import, since the file may change while the process runs.
    """
    try:
        source = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()
    except OSError:
        source = function.__code__.co_code.hex()
    settings = {name: sorted(v) if isinstance(v, set) else v for name, v in options.items()}
    function.made_from = source, sorted(settings.items())


def _reached(function: Any, seen: set[object]) -> Iterator[object]:
    """Yield the source hash of every kernel that a function reaches, and the constants they read."""
    seen.add(function)
    yield getattr(function, "made_from", None)
    names = sorted(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType) and value is not np]
    values += [vars(module).get(name) for module in modules for name in names]
    for value in values:
        if is_jitted(value) and value.py_func not in seen:
            yield from _reached(value.py_func, seen)
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, int | float | str | tuple | np.generic):
            yield value
        elif isinstance(value, type):
            yield getattr(value, "_fields", None)


def _names(code: CodeType) -> set[str]:
    """Return the global and attribute names that some code uses, with its nested functions."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
