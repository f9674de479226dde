import re

import numpy as np
from numba import types

from bayesmodels.catalogue.gmm.likelihood import fast_exp, inner, weigh_block


def test_the_inner_loops_vectorise():
    """The distances and the exponential both run on several rows at once, with no call to libm."""
    vector, matrix, cube = (types.Array(types.float64, axes, "C") for axes in (1, 2, 3))
    fresh = inner(weigh_block.py_func)
    fresh.compile((matrix, types.int64, types.int64, vector, matrix, cube, matrix, matrix))
    code = fresh.inspect_llvm(fresh.signatures[0])
    assert re.search(r"fmul [\w ]*<\d+ x double>.*-?5\.0+e-01", code), "the squared distance"
    assert re.search(r"<\d+ x double>.*-4\.0+e\+01", code), "the exponential's cut-off"
    assert "@llvm.exp" not in code


def test_the_fast_exponential_has_eleven_digits():
    x = -np.geomspace(1e-9, 39.9, 500)
    found = [fast_exp.py_func(value) for value in x]
    np.testing.assert_allclose(found, np.exp(x), rtol=2e-11)
    assert fast_exp.py_func(-40.5) == 0
