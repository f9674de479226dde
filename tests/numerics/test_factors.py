import numpy as np
import pytest

from bayesmodels.numerics.factors import r_factor


@pytest.mark.parametrize("shape", [(3000, 4), (3, 7)])
def test_factors_of_parts_merge_into_that_of_the_whole(shape):
    x = np.random.default_rng(0).normal(size=shape)
    merged = r_factor(r_factor([part]) for part in np.split(x, [0, 2, 2500]))
    np.testing.assert_allclose(np.abs(merged), np.abs(np.linalg.qr(x, mode="r")), atol=1e-10)
