import numpy as np
import pandas as pd
import pytest
from cases.linear import CASES
from checks import assert_evidence
from scipy import stats
from scipy.signal import lfilter

import bayesmodels as bm
from bayesmodels.engines.base import Budget
from bayesmodels.scores.bridge import bridge_ratios, warp_bridge
from benchmarks.calibration.evidence import estimates

WIDE = next(case for case in CASES if case.label == "wide")


def test_the_bridges_error_allows_for_autocorrelation_and_skew():
    """Over many runs on a log-gamma density, the errors divided by their se have unit spread."""
    scores = []
    for rng in np.random.default_rng(0).spawn(150):
        normal = lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.standard_normal((4, 2, 600)))[
            ..., 100:
        ]
        chains = np.log(stats.expon.isf(stats.norm.sf(normal))).swapaxes(1, 2)
        found = warp_bridge(lambda x: np.sum(x - np.exp(x), axis=1) + 7, chains, rng)
        scores.append((found.log - 7) / found.se)
    assert abs(np.mean(scores)) < 4 / np.sqrt(150)
    assert np.std(scores) == pytest.approx(1, abs=4 / np.sqrt(300))


def test_the_bridge_doubts_chains_that_disagree_or_do_not_overlap():
    rng = np.random.default_rng(1)
    chains = rng.standard_normal((4, 1000, 2)) * np.array([1, 1, 1, 3])[:, None, None]
    assert warp_bridge(lambda x: -np.sum(x**2, axis=1) / 2, chains, rng).doubts
    far = rng.standard_normal((4, 1000, 6)) * 0.01 + rng.choice([-1, 1], (4, 1000, 6))
    assert (
        "tails"
        in warp_bridge(lambda x: -np.sum((np.abs(x) - 1) ** 2, axis=1) / 2e-4, far, rng).doubts[0]
    )


@pytest.mark.slow
@pytest.mark.xdist_group("calibration")
def test_a_quick_subset_of_the_calibration():
    names = ["correlated normal, 10-d", "skewed, 30-d", "simplex, 4-d"]
    names += ["two touching modes, 1-d", "two far modes, 1-d"]
    runs = pd.concat([estimates(range(3), name) for name in names])
    assert runs.reliable.all()
    assert (runs.error.abs() <= 4 * runs.se).all()
    assert (runs.error.abs() <= 2 * runs.se).sum() >= stats.binom.ppf(0.001, len(runs), 0.95)


@pytest.mark.slow
@pytest.mark.xdist_group("linear")
def test_each_estimator_says_what_it_is():
    exact, fit = WIDE.fit().evidence().log, WIDE.fit("nuts")
    for method in ("exact", "bridge", "importance"):
        assert fit.evidence(method).method == method
        assert_evidence(fit.evidence(method), exact)
    for method, tolerance in (("laplace", 0.1), ("smc", 0.25)):
        found = WIDE.fit(method).scores.evidence(method)
        assert "As a check" in found.note
        assert abs(found.log - exact) <= 2 * found.se
        assert abs(found.log - exact) <= tolerance  # its own se grows to cover any gap
        assert found.reliable
    bound = fit.evidence("elbo")
    assert not bound.reliable
    assert "lower bound" in bound.note
    assert exact - 0.5 < bound.log < exact + 4 * bound.se
    with pytest.raises(bm.MethodError, match="'bridge'"):
        fit.evidence("brige")


@pytest.mark.slow
@pytest.mark.xdist_group("linear")
def test_the_bridge_draws_more_to_meet_its_target_and_says_when_it_cannot(monkeypatch):
    fit = WIDE.fit("nuts")
    usual = fit.evidence("bridge")
    finer = fit.evidence("bridge", target_se=usual.se / 1.5)
    assert finer.se <= usual.se / 1.5
    assert "met its target" in finer.note
    monkeypatch.setattr("bayesmodels.scores.estimators.BUDGET", Budget(0))
    assert "budget was spent" in fit.evidence("bridge", target_se=1e-6).note


def test_the_bridge_doubts_a_proposal_draw_far_above_its_estimate():
    own, fresh = np.random.default_rng(0).normal(0, 0.1, (2, 1000))
    assert not bridge_ratios(own.reshape(4, -1), fresh).doubts
    assert "missed" in bridge_ratios(own.reshape(4, -1), np.r_[fresh, 30]).doubts[0]
