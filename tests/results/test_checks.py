"""Checks fail on data that break a model, seldom on others, and never stop a fit from printing."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.results import checks
from benchmarks.calibration import checks as designs
from benchmarks.calibration.checks import BROKEN, SOUND, factors, failed


def test_limits_are_those_of_the_worst_of_several_things():
    """Of ten normals, the furthest passes 2.80 with a chance of 5%."""
    rng = np.random.default_rng(0)
    scales = np.arange(1.0, 11)
    simulated = 7 + scales * rng.normal(size=(20_000, 10))
    observed = 7 + scales * np.array([2.0, 0, 0, -3.1, 0, 0, 0, 0, 0, 2.5])
    statistic = checks.Statistic("s", observed, simulated, "{} low", "{} high", list("abcdefghij"))
    row = checks.table([statistic]).loc["s"]
    assert (row.observed, row.ok, row.advice) == (observed[3], False, "d low")
    reach = 4 * stats.norm.isf((1 - 0.95**0.1) / 2)
    assert [row.lower, row.upper] == pytest.approx([7 - reach, 7 + reach], abs=0.4)


def test_a_side_with_no_advice_has_no_limit_and_an_undefined_statistic_has_no_row():
    simulated = np.random.default_rng(0).normal(size=400)
    one_sided = checks.Statistic("a", -50.0, simulated, too_high="high")
    found = checks.table([one_sided, checks.Statistic("b", np.nan, simulated, "low", "high")])
    assert found.ok.to_dict() == {"a": True}
    assert found.lower["a"] == -np.inf


@pytest.mark.slow
def test_sound_fits_seldom_fail():
    found = {name: failed(fit, 6) for name, fit in SOUND.items()}
    alarms = {name: sum(map(bool, each)) for name, each in found.items()}
    assert sum(alarms.values()) <= 0.1 * 6 * len(SOUND), found
    assert max(alarms.values()) <= 3, found  # at a rate of 5%, passed once in 10,000


@pytest.mark.parametrize("name", BROKEN)
def test_a_misfit_fails_its_check(name):
    """At the least power here, about 75%, four misses in five come once in 60."""
    fit, check = BROKEN[name]
    assert sum(check in each for each in failed(fit, 5)) >= 2


def test_the_default_pca_notices_unequal_noise():
    x = factors(np.geomspace(0.2, 2, 8))(np.random.default_rng(0))
    fit = bm.pca.fit(x, random_seed=0)
    assert "factor.fit" in " ".join(repr(fit).split())


def test_a_prior_that_the_data_contradict_fails():
    fits = [
        bm.gamma_poisson.fit([9, 12, 8, 11], bm.priors.Gamma(100, 100), random_seed=0),
        bm.beta_bernoulli.fit([1] * 20, prior=bm.priors.Beta(50, 500), random_seed=0),
        bm.dirichlet_categorical.fit(list("a" * 30 + "b"), prior=bm.priors.Dirichlet([500, 500])),
    ]
    for fit in fits:
        assert "prior" in fit.check().advice.iloc[0]


@pytest.mark.parametrize(
    "fit",
    [
        lambda: bm.gamma_poisson.fit([0], random_seed=0),
        lambda: bm.gamma_poisson.fit([0] * 50, random_seed=0),
        lambda: bm.beta_bernoulli.fit([1] * 9, random_seed=0),
        lambda: bm.beta_bernoulli.fit([3, 0], trials=[10, 0], groups=["a", "b"], random_seed=0),
        lambda: bm.gamma_exponential.fit([2.0], random_seed=0),
        lambda: bm.normal.fit([[1, np.nan], [2, 5], [3, 5], [4, 8]], method="mle", random_seed=0),
        lambda: bm.linear.fit([1, 2], [1, 3], random_seed=0),
        lambda: bm.linear.fit(np.arange(30) / 7, 1 + np.arange(30) / 3, random_seed=0),
        lambda: bm.linear.fit("y ~ 1", {"y": [1.0, 2.5, 2.0]}, random_seed=0),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_scant_data_fail_nothing(fit):
    assert fit().check().ok.all()


def test_a_failure_is_shown_everywhere_and_labels_stay_text(tmp_path):
    x = pd.DataFrame({"<b>{}": np.random.default_rng(0).lognormal(size=200)})
    fit = bm.normal.fit(x, random_seed=0)
    page = fit.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "Failed check of skew" in repr(fit)
    for html in (fit._repr_html_(), page):
        assert "Failed check of skew" in html
        assert "&lt;b&gt;{}&#39; has more very" in html
    assert "does not suit the data" in page
    assert fit.diagnostics.ok  # which is about the computation


@pytest.mark.slow
def test_a_users_model_is_checked_when_asked_and_prints_when_it_cannot_be(tmp_path):
    import pymc as pm

    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=[0, 0, 1, 0, 25, 2, 31] * 301)
    fit = bm.fit(model, method="laplace", random_seed=0)
    assert "Failed check" not in repr(fit)  # which would have to compile
    assert not fit.check().ok[["dispersion", "zeros"]].any()
    assert "Failed check of zeros" in repr(fit)
    loaded = bm.load(fit.save(tmp_path / "fit.nc"))
    assert "rate" in repr(loaded)
    with pytest.raises(bm.BayesModelsError):
        loaded.check()


def test_a_model_with_no_unknowns_is_checked():
    y = np.random.default_rng(0).normal(0, 3, 50)
    assert not bm.normal.fit(y, mean=0, cov=1, random_seed=0).check().ok["dispersion"]


def test_printing_imports_no_pymc():
    script = """
import sys, numpy as np, bayesmodels as bm
x, y = np.random.default_rng(0).lognormal(size=(2, 100))
for fit in bm.linear.fit(x, y), bm.normal.fit(y), bm.gamma_exponential.fit(y**3):
    assert "Failed check" in repr(fit), fit
assert not {"pymc", "pytensor"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_lift_of_a_group_is_that_of_its_betas():
    fit = bm.beta_bernoulli.fit(
        [30, 45, 20], trials=[100] * 3, groups=list("abc"), prior="flat", random_seed=0
    )
    a, b = stats.beta(31, 71), stats.beta(46, 56)
    lift, gap = fit.effects(kind="ratio").loc["b / a"], fit.effects("arm").loc["b - a"]
    error = 5 / np.sqrt(200_000)
    assert lift["mean"] == pytest.approx(b.mean() * 101 / 30, abs=error * lift.sd)
    assert gap["mean"] == pytest.approx(b.mean() - a.mean(), abs=error * gap.sd)
    assert gap.sd == pytest.approx(np.hypot(a.std(), b.std()), rel=error)
    assert gap.probability_greater == pytest.approx(b.expect(a.cdf), abs=error / 2)
    assert list(fit.effects().index) == ["b - a", "c - a", "c - b"]
    assert fit.effects(at=["c", "a"])["mean"]["a - c"] > 0
    with pytest.raises(bm.MethodError, match="groups="):
        bm.beta_bernoulli.fit([1, 0]).effects()


def test_the_roaches_need_a_negative_binomial(reference):
    roaches = reference("roaches")
    options = {"exposure": "exposure2", "random_seed": 0}
    fit = bm.glm.fit("y ~ roach1 + treatment + senior", roaches, family="poisson", **options)
    found = fit.check()
    assert found.observed["zeros"] == pytest.approx(0.36, abs=0.005)
    assert found.upper["zeros"] < 0.03
    assert "negative_binomial" in found.advice["dispersion"]
    better = bm.glm.fit(
        "y ~ sqrt(roach1) + treatment + senior", roaches, family="negative_binomial", **options
    )
    assert better.check().ok[["dispersion", "zeros"]].all()


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        *product(["normal", "bernoulli", "poisson"], [["y"], ["arm", "y"], ["x"], ["arm", "x"]]),
        *product(["normal", "poisson"], [["site", "y"]]),  # which the model does not read
    ],
)
def test_sorting_is_not_taken_for_serial_correlation(family, keys):
    """Not even when the model misses a bend."""
    rng = np.random.default_rng(0)
    frame, eta = designs.rows(rng, 600)
    frame["y"] = designs.bent(getattr(designs, family), 0.2)(rng, eta, frame)
    frame = frame.assign(site=rng.integers(8, size=600)).sort_values(keys, ascending=False)
    fit = bm.glm.fit(designs.FORMULA, frame, family=family, method="mle", random_seed=0)
    assert fit.check().ok.get("serial correlation", True)


def test_serial_correlation_is_found_by_the_dates_in_a_growing_series_and_in_many_rows():
    rng = np.random.default_rng(0)
    noise = np.convolve(rng.normal(size=20_000), 0.7 ** np.arange(30), "same")
    t = np.arange(len(noise))
    frame = pd.DataFrame(
        {"t": t, "y": 9 * t + noise}, pd.date_range("2000", periods=len(t), freq="h")
    )
    for rows in (frame.reset_index(drop=True), frame.sample(frac=1, random_state=0)):
        found = bm.linear.fit("y ~ t", rows, random_seed=0).check().loc["serial correlation"]
        assert found.observed == pytest.approx(0.7, abs=0.12)  # 5 sds, from a thousand pairs
        assert "ar1(t)" in found.advice


def test_weighted_rows_are_checked_as_repeated_ones():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": list("ab") * 300, "y": rng.negative_binomial(2, 0.4, 600)})
    options = {"family": "poisson", "method": "mle", "random_seed": 0}
    rows = bm.glm.fit("y ~ arm", frame, **options).check()
    counted = bm.glm.fit("y ~ arm", frame.value_counts().reset_index(), weights="count", **options)
    names = ["dispersion", "zeros"]
    np.testing.assert_allclose(counted.check().observed[names], rows.observed[names], rtol=1e-4)
