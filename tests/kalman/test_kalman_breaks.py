"""Outliers and shifts of level, against a sum over every history."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from kalman.oracle import problem, structural
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.core.arrays import thin
from bayesmodels.symbolic.compiling import interpreted

pytestmark = pytest.mark.xdist_group("kalman")

Y = np.array([0.3, -0.5, 4.0, np.nan, 0.6, 3.5, 4.4, 3.1, 4.9])
POINT = {"sigma_obs": 0.7, "sigma_level": 0.3, "sigma_seasonal": 0.1}
POINT |= {"outlier_rate": 0.1, "sigma_outlier": 3.0, "shift_rate": 0.05, "sigma_shift": 4.0}
COPIES = 2000


def every_history(model, y):
    """The kinds of break at each observed time, their log joint densities, and the last levels."""
    t = np.flatnonzero(~np.isnan(y))
    kinds = np.array(list(product(range(3), repeat=len(t))))
    first, season = model.prior["initial_level"], model.prior["initial_seasonal"].sigma
    steps, later = np.minimum.outer(t, t), np.tri(len(t))
    level = (
        first.sigma**2 + 0.09 * steps + 16 * np.einsum("ik,hk,jk->hij", later, kinds == 2, later)
    )
    cov = level + (-1.0) ** np.add.outer(t, t) * (season**2 / 2 + 0.01 * steps)
    cov += (0.49 + 9 * (kinds == 1))[..., None] * np.eye(len(t))
    solved = np.linalg.solve(cov, y[t] - first.mu)
    logs = -(solved @ (y[t] - first.mu) + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2
    logs += np.log([0.95 * 0.9, 0.95 * 0.1, 0.05])[kinds].sum(axis=1)
    return kinds, logs, first.mu + np.einsum("hij,hj->hi", level, solved)


@pytest.fixture(scope="module")
def small():
    """Copies of one point that differ only enough to seed the particles differently."""
    model, jitter = problem(Y, seasonal=2, breaks=True), 1 + 1e-12 * np.arange(COPIES)
    return model, {name: value * jitter for name, value in POINT.items()}, *every_history(model, Y)


@pytest.mark.slow
def test_the_likelihood_is_estimated_without_bias(small):
    model, draws, _, logs, _ = small
    ratios = np.exp(model.joint_log_likelihood(draws) - logsumexp(logs))
    assert 0 < ratios.std() < 0.2
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(COPIES)
    np.testing.assert_allclose(
        model.ahead(draws, slice(None)).sum(1), np.log(ratios) + logsumexp(logs)
    )


def test_the_chances_and_the_smoothed_level_average_over_histories(small):
    model, draws, kinds, logs, levels = small
    weights, seen = np.exp(logs - logsumexp(logs)), ~np.isnan(Y)
    expected = np.einsum("h,htk->tk", weights, kinds[..., None] == range(3))
    found = model.state_space.break_filter.chances(draws)
    np.testing.assert_allclose(found[seen], expected, atol=4 * 0.5 / np.sqrt(COPIES))
    mean, sd = (each[seen, 0] for each in model.state_space.components(draws, smoothed=True))
    assert np.all(np.abs(mean - weights @ levels) < 4 * sd / np.sqrt(COPIES))


def test_leaving_an_outlier_out_charges_for_its_rarity(small):
    model, draws, _, logs, _ = small
    exact = logsumexp(logs) - logsumexp(every_history(model, np.where(Y == 4, np.nan, Y))[1])
    inverses = np.exp(exact - model.log_likelihood(draws, np.array([2]))[:, 0])
    # The gap after it hides whether a shift came there, which moves the answer a little.
    assert abs(inverses.mean() - 1) < 0.05 + 4 * inverses.std() / np.sqrt(COPIES)


def test_the_built_model_has_the_same_likelihood_and_can_simulate(small):
    model, draws = small[0], thin(small[1], 1)
    built = pm.model.transform.conditioning.remove_value_transforms(model.build())
    logp = interpreted([built.rvs_to_values[rv] for rv in built.free_RVs], [built.observedlogp])
    found = logp(*(draws[rv.name][0] for rv in built.free_RVs))[0]
    assert found == pytest.approx(model.joint_log_likelihood(draws)[0])
    assert np.isfinite(pm.draw(built["y"], random_seed=0, mode="FAST_COMPILE")).all()
    with pytest.raises(bm.MethodError, match="no gradient"):
        kalman.fit(Y, breaks=True, method="nuts")


def test_the_nile_drops_in_1899(reference, tmp_path):
    fit = kalman.fit(reference("nile", index_col=0), breaks=True, random_seed=0)
    breaks = fit.breaks()
    assert breaks.level_shift.idxmax() == 1899 and breaks.outlier.idxmax() == 1913
    assert fit.evidence().reliable
    loaded = bm.load(fit.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.breaks(), breaks, check_index_type=False)


def test_breaks_are_found_and_do_not_widen_the_intervals():
    y = structural(np.random.default_rng(0), 100, 1.0, 0.1)[0]
    y[[20, 70]] += 15, -12
    y[45:] += 10
    fit, plain = (kalman.fit(y, breaks=breaks, random_seed=0) for breaks in (True, False))
    found = fit.breaks() > 0.9
    assert list(found.index[found.outlier]) == [20, 70]
    assert list(found.index[found.level_shift]) == [45]
    assert abs(fit.point()["sigma_obs"] - 1) < 4 * fit.draws["sigma_obs"].std() < 0.5
    own, other = (np.ptp(each.forecast(1).interval(0.9)) for each in (fit, plain))
    assert own < 0.6 * other and fit.evidence().log > plain.evidence().log + 10
    assert fit.check().ok.all() and not plain.check().ok["tails"]
    with pytest.raises(bm.MethodError, match="breaks=True"):
        plain.breaks()
