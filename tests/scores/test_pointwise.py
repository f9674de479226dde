import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels import linear, priors

pytestmark = pytest.mark.xdist_group("linear")

rng = np.random.default_rng(0)
X = rng.normal(size=30)
Y = np.round(1 + 2 * X + rng.normal(size=30), 2)
# Student's t with this many degrees of freedom is normal, but has no closed form here.
SAMPLED = {"coef": priors.StudentT(1e7, 0, 10), "sigma": priors.Normal(0, 5)}
EXACT = {"coef": priors.Normal(0, 10), "sigma": priors.HalfNormal(5)}


def test_waic_equals_its_definition():
    fit = linear.fit(X, Y, random_seed=0)
    coef, sigma = fit.draws["coef"], fit.draws["sigma"]
    terms = stats.norm.logpdf(Y, coef[:, :1] + coef[:, 1:] * X, sigma[:, None])
    expected = special.logsumexp(terms, axis=0, b=1 / len(terms)) - terms.var(axis=0, ddof=1)
    waic = fit.scores.waic()
    np.testing.assert_allclose(waic.pointwise, expected, rtol=1e-10)
    assert waic.p == pytest.approx(terms.var(axis=0, ddof=1).sum())
    assert waic.se == pytest.approx(np.sqrt(30 * expected.var()))


@pytest.mark.parametrize("outlier", [9.0, 60.0])
def test_sampled_loo_matches_brute_force_refits_despite_an_outlier(outlier):
    y = np.r_[Y[:-1], outlier]
    loo = linear.fit(X, y, prior=SAMPLED, random_seed=0).loo()
    whole = linear.fit(X, y, prior=EXACT).evidence().log
    refits = [
        whole - linear.fit(np.delete(X, i), np.delete(y, i), prior=EXACT).evidence().log
        for i in range(30)
    ]
    np.testing.assert_allclose(loo.pointwise[:-1], refits[:-1], atol=0.05)
    assert loo.pointwise.iloc[-1] == pytest.approx(refits[-1], abs=0.3)  # the error at k = 0.7
    assert loo.reliable


def test_rows_beyond_repair_are_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.scores.loo.MOST_MATCHED", 0)
    fit = linear.fit(X, np.r_[Y[:-1], 60.0], prior=SAMPLED, random_seed=0)
    with pytest.warns(bm.ConvergenceWarning, match=r"in 1 row \(29\)"):
        assert not fit.loo(refits=0).reliable
    assert "Refitted" in fit.loo(refits=1).note


def test_kfold_with_a_fold_for_each_row_is_loo():
    fit = linear.fit(X, Y, random_seed=0)
    np.testing.assert_allclose(fit.kfold(30).pointwise, fit.loo().pointwise, atol=1e-4)


def test_loo_never_holds_draws_by_rows():
    x = np.linspace(0, 1, 20_000)
    fit = linear.fit(
        x, x + np.random.default_rng(1).normal(size=len(x)), prior=SAMPLED, random_seed=0
    )
    tracemalloc.start()
    loo, peak = fit.loo(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * len(x) * 8 / 4
    assert loo.p == pytest.approx(3, abs=0.3)


def test_criteria_count_every_parameter():
    fit, residual = linear.fit(X, Y), Y - np.polyval(np.polyfit(X, Y, 1), X)
    best = stats.norm.logpdf(residual, 0, residual.std()).sum()
    assert fit.bic() == pytest.approx(-2 * best + 3 * np.log(30))
    assert fit.aic() == pytest.approx(-2 * best + 6)
    assert fit.occam().log_likelihood == pytest.approx(best)
    assert fit.occam().log_factor == pytest.approx(fit.evidence().log - best)
    code = fit.mdl()
    assert code.precision == (0.01,)
    assert code.model_bits == pytest.approx(1.5 * np.log2(30))
    assert code.data_bits == pytest.approx(-(best + 30 * np.log(0.01)) / np.log(2))
    assert fit.mdl(precision=0.02).bits == pytest.approx(code.bits - 30)
