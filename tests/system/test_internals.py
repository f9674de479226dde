"""The private parts of libraries that we rely on. A failure here means that one has changed."""

import ast
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba import njit
from numba.core import caching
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


def test_pymcs_random_walk_follows_our_density_and_not_the_stand_ins():
    rng = np.random.default_rng(0)
    walk = pymc_internals.RandomWalk(lambda z: -0.5 * (z[0] - 5) ** 2, np.zeros(1), rng)
    walk.advance(300)
    walk.stop_tuning()
    assert np.mean([walk.advance(5) for _ in range(400)]) == pytest.approx(5, abs=0.3)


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


def test_numba_calls_a_kernel_by_its_symbol():
    kernel, _ = numba_internals.by_symbol(total, "bayesmodels_test.total")
    caller = njit(lambda *arguments: kernel(*arguments)[0])
    assert caller(np.ones(1), np.full((1, 1), 2.0), np.full(1, 4, np.int64)) == 7
