"""A quick subset of `make calibrate`."""

import pytest

from benchmarks.calibration import simulators
from benchmarks.calibration.ranks import LEVEL, calibrate, dropped_jacobian


@pytest.mark.slow
@pytest.mark.parametrize(
    "simulate",
    [
        pytest.param(s, marks=pytest.mark.xdist_group(s.__name__), id=s.__name__)
        for s in simulators.SIMULATORS
    ],
)
def test_the_default_method_is_calibrated(simulate):
    sampled = simulate in (simulators.glm, simulators.pca, simulators.kalman)
    result = calibrate(simulate, "auto", 50 if sampled else 100)
    assert result.passed, result
    assert result.narrowed < LEVEL, "so few data sets could not show a fault"


@pytest.mark.slow
@pytest.mark.xdist_group("gamma_exponential")
def test_it_catches_a_dropped_jacobian():
    assert calibrate(simulators.gamma_exponential, "nuts", 120).passed
    with dropped_jacobian():
        assert not calibrate(simulators.gamma_exponential, "nuts", 120).passed
