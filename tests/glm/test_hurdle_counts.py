"""Counts with a hurdle at zero, against statsmodels and their own probabilities."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_mean
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson

import bayesmodels as bm
from bayesmodels.families.regression.responses import RESPONSES

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=500)})
ROWS["y"] = (1 + rng.negative_binomial(2, 2 / (2 + np.exp(ROWS.x / 2)))) * (rng.random(500) < 0.95)
PEERS = {
    "hurdle_poisson": TruncatedLFPoisson,
    "hurdle_negative_binomial": TruncatedLFNegativeBinomialP,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", PEERS)
def test_the_counts_beyond_the_hurdle_have_statsmodels_truncated_fit(family):
    fit = bm.glm.fit("y ~ x", ROWS, family=family, zeros="~ 1", method="mle")
    counts = ROWS[ROWS.y > 0]
    peer = PEERS[family](counts.y.to_numpy(), np.c_[np.ones(len(counts)), counts.x]).fit(
        [0, 0, 0.5][: 2 + family.endswith("binomial")],
        method="nm",
        disp=False,
        maxiter=2000,
        xtol=1e-6,
    )
    np.testing.assert_allclose(fit.point()["coef"], peer.params[:2], atol=2e-3)

    values, new = np.arange(200), {"x": [0.5]}
    chances = np.exp(fit.log_predictive(pd.DataFrame({"x": 0.5, "y": values})).to_numpy())
    assert (chances[0], chances.sum()) == pytest.approx((np.mean(ROWS.y == 0), 1))
    prediction, mean = fit.predict(new), chances @ values
    assert (fit.expected(new).mean[0], prediction.mean[0]) == pytest.approx((mean, mean))
    assert prediction.sd[0] ** 2 == pytest.approx(chances @ (values - mean) ** 2)
    assert prediction.quantile(0.9)[0] == np.searchsorted(chances.cumsum(), 0.9)
    many = {name: draws.repeat(20_000, axis=0) for name, draws in fit.draws.items()}
    assert_mean(fit.problem.predictive(many, new).simulate(rng) == values[:4], chances[:4])


@pytest.mark.parametrize("family", PEERS)
@pytest.mark.parametrize("eta", [-30.0, -45.0, -900.0])
def test_the_density_stays_right_where_the_chance_of_any_count_underflows(family, eta):
    """As the rate goes to zero, P(1) goes to 1, and P(2) to the rate times (1 + 1 / alpha) / 2."""
    shapes = {"alpha": np.array(2.0)} if family.endswith("binomial") else {}
    density = RESPONSES[family].rest.log_density(np.array([1.0, 2.0]), np.array(eta), shapes)
    expected = [0.0, eta + np.log(0.75 if shapes else 0.5)]
    np.testing.assert_allclose(density, expected, atol=1e-9)


def test_too_few_zeros_are_advised_a_hurdle_which_then_fits():
    plain, hurdle = (
        bm.glm.fit("y ~ x", ROWS, family=f, random_seed=1) for f in ("poisson", "hurdle_poisson")
    )
    assert "family='hurdle_poisson'" in plain.check().advice["zeros"]
    assert hurdle.check().ok["zeros"] and hurdle.evidence().log > plain.evidence().log


@pytest.mark.parametrize(("y", "cause"), [(0, "no counts"), (ROWS.y + 0.5, "counts")])
def test_what_is_not_counts_is_refused(y, cause):
    with pytest.raises(bm.DataError, match=cause):
        bm.glm.fit("y ~ x", ROWS.assign(y=y), family="hurdle_poisson")
