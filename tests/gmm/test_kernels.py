import re

import numpy as np
from numba import types

from bayesmodels.families.mixtures.gmm.likelihood import _squared_distances, normalise_block
from bayesmodels.numerics.compiled import fast_exp
from bayesmodels.numerics.kernels import compiled_kernel


def machine_code(function, *signature):
    # Only what Python can call is optimised, and cached code cannot be inspected.
    fresh = compiled_kernel(cache=False, fastmath=function.targetoptions["fastmath"])(
        function.py_func
    )
    fresh.compile(signature)
    return fresh.inspect_llvm(signature)


def test_the_inner_loops_vectorise():
    """The distances and the exponential both run on several rows at once, with no call to libm."""
    vector, matrix = (types.Array(types.float64, axes, "C") for axes in (1, 2))
    code = machine_code(_squared_distances, matrix, matrix, vector, vector)
    assert re.search(r"fmul [\w ]*<\d+ x double>", code), "the squared distance"
    code = machine_code(normalise_block, matrix, types.int64, matrix)
    assert re.search(r"<\d+ x double>.*-4\.0+e\+01", code), "the exponential's cut-off"
    assert "@llvm.exp" not in code


def test_the_fast_exponential_has_eleven_digits():
    x = -np.geomspace(1e-9, 39.9, 500)
    found = [fast_exp.py_func(value) for value in x]
    np.testing.assert_allclose(found, np.exp(x), rtol=2e-11)
    assert fast_exp.py_func(-40.5) == 0
