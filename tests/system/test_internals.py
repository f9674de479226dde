"""The private parts of libraries that we rely on. A failure here means that one has changed."""

import ast
import gc
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba import njit
from numba.core import caching
from numba.core.codegen import JITCodeLibrary
from scipy import stats

import bayesmodels as bm
from bayesmodels.numerics import numba_internals
from bayesmodels.numerics.kernels import compiled_kernel
from bayesmodels.symbolic import pymc_internals, pytensor_internals


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_private_names_are_imported_only_by_the_files_for_that():
    for path in Path(bm.__file__).parent.rglob("*.py"):
        for name in imported_names(path):
            assert not name.startswith("ctypes"), path
            private = "._" in name or name.startswith(("numba.core", "llvmlite"))
            if private and not name.startswith(("bayesmodels", "numba.core.errors")):
                assert path.stem.endswith("_internals"), (path, name)


def test_pymcs_smc_tempers_our_likelihood():
    def log_terms(z):
        return -0.5 * z[0] ** 2, -0.5 * ((z[0] - 2) ** 2 + np.log(2 * np.pi))

    rng = np.random.default_rng(0)
    particles, log = pymc_internals.tempered(log_terms, rng.normal(size=(1000, 1)), rng, 0.01, 50)
    assert particles.mean() == pytest.approx(1, abs=0.15)
    assert log == pytest.approx(stats.norm.logpdf(2, 0, np.sqrt(2)), abs=0.2)


def test_pymc_tells_a_distributions_transform_and_who_wrote_its_density():
    assert pymc_internals.usual_transform(pm.HalfNormal.dist()).name == "log"
    assert pymc_internals.density_author(pm.Normal.dist().owner.op).startswith("pymc.")
    own = pm.CustomDist.dist(logp=imported_names)
    assert pymc_internals.density_author(own.owner.op) == __name__


def test_pytensor_gives_a_bare_function_that_releases_the_gil():
    x = pt.dvector()
    function = pytensor_internals.bare_function([x], [x.sum()])
    assert function.targetoptions["nogil"]
    assert function(np.ones(3))[0] == 3


@compiled_kernel()
def total(parameters, data, sizes):
    return parameters[0] + data[0, 0] + sizes[0], parameters


def test_numba_caches_a_kernel_under_our_key_and_survives_a_damaged_index(tmp_path):
    total(np.ones(1), np.ones((1, 1)), np.ones(1, np.int64))
    cache, (signature,) = total._cache, total.signatures
    assert cache._index_key(signature, total.targetctx.codegen()) in cache._cache_file._load_index()
    assert isinstance(cache, numba_internals.KernelCache)

    files = numba_internals.TolerantFiles(str(tmp_path), "kernel", 0)
    files.save("key", "value")
    assert files.load("key") == "value"
    for path in tmp_path.iterdir():
        path.write_bytes(b"damaged")
    assert files.load("key") is None
    with numba_internals.tolerant_caches():
        assert isinstance(
            caching.FunctionCache(total.py_func)._cache_file, numba_internals.TolerantFiles
        )


def test_numba_makes_machine_code_only_of_the_outermost_kernel():
    @compiled_kernel(cache=False)
    def doubled(x):
        return 2 * x

    @compiled_kernel(cache=False)
    def caller(x):
        return doubled(x) + doubled(1) + doubled(2)

    assert caller(4) == 14
    assert not doubled.signatures
    (compiled,) = doubled._unwrapped.overloads.values()  # one, whatever the constants
    assert not list(compiled.library.get_defined_functions())
    assert doubled(4) == 8
    assert type(caller.targetctx.codegen().create_library("a user's")) is JITCodeLibrary
    assert gc.isenabled()


def test_numba_calls_a_kernel_by_its_symbol():
    kernel, _ = numba_internals.by_symbol(total, "bayesmodels_test.total")
    caller = njit(lambda *arguments: kernel(*arguments)[0])
    assert caller(np.ones(1), np.full((1, 1), 2.0), np.full(1, 4, np.int64)) == 7
