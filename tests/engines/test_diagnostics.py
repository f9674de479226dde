import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayesmodels.core.convergence import convergence, mean_effective_size
from bayesmodels.engines.diagnostics import check_chains


@pytest.mark.parametrize("shape", [(4, 1000), (2, 301), (3, 20)])
def test_convergence_figures_equal_arvizs(shape):
    noise = np.random.default_rng(0).standard_normal((5, *shape))
    series = np.array(
        [lfilter([1], [1, -rho], z) for rho, z in zip([0, 0.9, -0.5, 0.5, 0.3], noise, strict=True)]
    )
    series[3] = np.round(series[3])
    series[4, 0] += 2
    expected = [
        array_stats.rhat(series),
        array_stats.ess(series, method="bulk"),
        array_stats.ess(series, method="tail", prob=(0.05, 0.95)),
    ]
    np.testing.assert_allclose(convergence(series), expected, rtol=1e-8)
    np.testing.assert_allclose(
        mean_effective_size(series), array_stats.ess(series, method="mean"), rtol=1e-8
    )


def test_each_kind_of_trouble_is_named():
    good = np.random.default_rng(1).standard_normal((4, 1000))
    assert check_chains({"a": good, "tiny": 1e-20 * good, "fixed": np.ones((4, 1000))}).ok
    assert (
        "disagree about 'b'"
        in check_chains({"a": good, "b": good + np.arange(4)[:, None]}).problems[0]
    )
    assert (
        "effective sample size" in check_chains({"a": good[:, :50].repeat(20, axis=1)}).problems[-1]
    )
    assert "3 of 4,000 transitions diverged" in check_chains({"a": good}, divergences=3).problems[0]
    assert "never moved" in check_chains({"a": np.ones((4, 1000))}).problems[0]
    assert "too few" in check_chains({"a": good[:, :3]}).problems[0]


@pytest.mark.parametrize(("shift", "passes"), [(0.1, True), (0.45, False)])
def test_chains_a_little_apart_fail_at_an_r_hat_of_1_01(shift, passes):
    """R-hat^2 is near 1 + the variance of the half-chains' means: here 1.001 and 1.02."""
    chains = np.random.default_rng(2).standard_normal((4, 4000)) + [[shift], [0], [0], [0]]
    assert any("disagree" in problem for problem in check_chains({"a": chains}).problems) != passes
