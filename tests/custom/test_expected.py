"""The mean response of a user's own model."""

import numpy as np
import pymc as pm
import pytest

import bayesmodels as bm

pytestmark = pytest.mark.xdist_group("custom")


def fitted(observe):
    with pm.Model() as model:
        x = pm.Data("x", [0.0, 1.0, 2.0])
        observe(pm.Normal("slope") * x, observed=pm.Data("y_data", [1.0, 2.0, 3.0]), shape=x.shape)
    return bm.fit(model, "laplace", draws=50, random_seed=1)


def test_it_is_the_distributions_mean_at_each_draw():
    fit = fitted(lambda eta, **rows: pm.LogNormal("y", eta, 0.5, **rows))
    means = np.exp(np.outer(fit.draws["slope"], [1.0, 4.0]) + 0.5**2 / 2)
    expected = fit.expected({"x": [1.0, 4.0]})
    np.testing.assert_allclose(
        [expected.mean, expected.sd], [means.mean(axis=0), means.std(axis=0, ddof=1)]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observe", "cause"),
    [
        (lambda eta, **rows: pm.Cauchy("y", eta, 1, **rows), "has no mean"),
        (lambda eta, **rows: pm.Censored("y", pm.Normal.dist(eta), 1, None, **rows), "no formula"),
        (lambda eta, **rows: pm.InverseGamma("y", 0.9, np.exp(eta), **rows), "no finite mean"),
    ],
)
def test_it_says_why_there_is_none(observe, cause):
    with pytest.raises(bm.MethodError, match=cause):
        fitted(observe).expected()
