"""A test is a fit like any other, whose PyMC model is its definition."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence, assert_same_posterior
from pymc.model.transform.conditioning import remove_value_transforms

import bayesmodels as bm
from bayesmodels.reports.canvas import png
from bayesmodels.scores.estimators import bridge
from bayesmodels.symbolic.compiling import interpreted

a, b = np.random.default_rng(0).normal([[1e4], [1e4 + 30]], 50, (2, 15))
TESTS = {
    "one": lambda **more: bm.hypotheses.ttest(a, mu=9990, **more),
    "two": lambda **more: bm.hypotheses.ttest(a, b[:9], alternative="less", mu=-5, **more),
    "paired": lambda **more: bm.hypotheses.ttest(a, b, True, alternative="greater", **more),
    "table": lambda **more: bm.hypotheses.contingency([[9, 2, 4], [3, 0, 11]], **more),
    "total": lambda **more: bm.hypotheses.contingency([[9, 2], [3, 8]], fixed="total", **more),
}


@pytest.mark.parametrize("name", TESTS)
def test_it_shows_saves_and_loads(name, tmp_path):
    fit = TESTS[name](random_seed=1)
    assert f"{fit.strength} evidence" in " ".join(repr(fit).split())
    assert fit.predict().draws().shape[1] == len(fit.problem.observed)
    for copy in (bm.load(fit.save(tmp_path / "test.nc")), pickle.loads(pickle.dumps(fit))):
        assert (type(copy), copy.log, repr(copy)) == (type(fit), fit.log, repr(fit))
        pd.testing.assert_series_equal(copy.loo().pointwise, fit.loo().pointwise)


@pytest.mark.parametrize("name", ["two", "table"])
def test_it_plots_and_reports(name, tmp_path):
    fit = TESTS[name](random_seed=1)
    assert png(fit.plot()).startswith(b"\x89PNG")
    assert "Bayes factor" in fit.to_html(tmp_path / "test.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", TESTS)
def test_the_likelihood_is_the_pymc_models(name):
    fit = TESTS[name](draws=1, chains=1, random_seed=1)
    model = remove_value_transforms(fit.model)
    logp = interpreted([model.rvs_to_values[rv] for rv in model.free_RVs], [model.observedlogp])
    (expected,) = logp(*(fit.draws[rv.name][0] for rv in model.free_RVs))
    assert fit.problem.joint_log_likelihood(fit.draws)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
def test_nuts_on_the_pymc_model_agrees():
    exact, sampled = (TESTS["two"](method=method, random_seed=1) for method in ("auto", "nuts"))
    assert sampled.diagnostics.ok, sampled.diagnostics
    assert_same_posterior(sampled, exact)
    assert_evidence(bridge(sampled.scores, 0.05), exact.evidence().log)
