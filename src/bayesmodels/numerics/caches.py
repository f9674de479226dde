"""Numba's cache on disk, made safe against damaged files, full disks and upgrades."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching
from numba.extending import is_jitted

VERSIONS = numba.__version__, llvmlite.__version__, np.__version__


class TolerantFiles(caching.IndexDataCacheFile):
    """What cannot be read is compiled again, and what cannot be written is not kept."""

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
    """Give `TolerantFiles` to the functions that a library compiles meanwhile. Hold a lock."""
    usual, caching.IndexDataCacheFile = caching.IndexDataCacheFile, TolerantFiles
    try:
        yield
    finally:
        caching.IndexDataCacheFile = usual


class KernelCache(caching.FunctionCache):
    """Keyed on all that a kernel's code reaches. Numba's own key covers one file."""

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


def remember_source(function: Any, options: dict[str, Any]) -> None:
    """Note what a kernel was made from, now: its file may change while the process runs."""
    try:
        source = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()
    except OSError:
        source = function.__code__.co_code.hex()
    settings = {name: sorted(v) if isinstance(v, set) else v for name, v in options.items()}
    function.made_from = source, sorted(settings.items())


def _reached(function: Any, seen: set[Any]) -> Iterator[Any]:
    """The sources of the kernels that it calls, at any depth, and the constants that they read."""
    seen.add(function)
    yield getattr(function, "made_from", None)
    names = sorted(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType) and value is not np]
    values += [vars(module).get(name) for module in modules for name in names]
    for generic in [value for value in values if isinstance(value, FunctionType)]:
        values += chain(*vars(generic).get("registry", {}).items())  # see `kernels.implements`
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
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
