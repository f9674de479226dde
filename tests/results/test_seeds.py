"""One seed gives one result, and independent streams to different data and models."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels import gamma_poisson, linear, priors

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "b", "y"])
PRIOR = {"coef": priors.Normal(0, 10), "sigma": priors.HalfNormal(5)}
GAMMA = priors.Gamma(1, 0.01)


def assert_independent(a, b):
    a, b = (np.reshape(each, (len(each), -1))[:, 0] for each in (a, b))
    assert abs(np.corrcoef(a, b)[0, 1]) < 5 / np.sqrt(len(a))


def rate(y, prior=GAMMA, **options):
    return gamma_poisson.fit(y, prior, random_seed=1, **options)


def regression(formula, frame=FRAME, prior=PRIOR):
    return linear.fit(formula, frame, prior=prior, random_seed=1)


def test_the_chance_that_one_rate_exceeds_another():
    low, high = rate([120]), rate([130])
    exact = stats.beta.sf(0.5, 131, 121)
    chance = np.mean(high.draws["rate"] > low.draws["rate"])
    assert chance == pytest.approx(exact, abs=4 * np.sqrt(exact * (1 - exact) / 4000))
    assert low.sampling.seed == high.sampling.seed == 1


@pytest.mark.parametrize(
    "other",
    [
        lambda: rate([120], exposure=1.1),
        lambda: rate([120], priors.Gamma(2, 0.01)),
        lambda: rate([120]).update([125]),
    ],
)
def test_other_exposures_priors_and_updates_draw_independently(other):
    assert_independent(rate([120]).draws["rate"], other().draws["rate"])


@pytest.mark.parametrize(
    "other",
    [
        lambda: regression("y ~ b"),
        lambda: regression("y ~ a", FRAME.assign(a=FRAME.a.to_numpy()[::-1])),
        lambda: regression("y ~ a", prior=PRIOR | {"coef": priors.Normal(0, 9)}),
    ],
)
def test_other_predictors_draw_independently(other):
    assert_independent(regression("y ~ a").draws["sigma"], other().draws["sigma"])


def test_approximations_draw_independently():
    assert_independent(*(rate([y], method="laplace").draws["rate"] for y in (120, 130)))


@pytest.mark.parametrize("seed", [None, 5])
def test_predictions_draw_independently(seed):
    one, other = regression("y ~ a"), regression("y ~ a", FRAME.assign(y=FRAME.y + 1))
    here, there = FRAME[:1], FRAME[:1].assign(a=-FRAME.a[0] + 0.1)
    draws = one.predict(here).draws(seed)
    assert_independent(draws, other.predict(here).draws(seed))
    assert_independent(draws, one.predict(there).draws(seed))
    np.testing.assert_array_equal(draws, one.predict(here).draws(seed))


def test_containers_labels_and_row_order_change_no_draw():
    expected = regression("y ~ a + b").draws["coef"]
    for fit in (
        regression("y ~ a + b", pl.from_pandas(FRAME)),
        regression("y ~ a + b", FRAME.set_axis([f"r{i}" for i in range(40)]).assign(unused=1)),
        regression("z ~ u + v", FRAME.set_axis(["u", "v", "z"], axis="columns")),
        regression(FRAME[["a", "b"]], FRAME.y),
        regression(np.asfortranarray(FRAME[["a", "b"]]), FRAME.y.tolist()),
    ):
        np.testing.assert_array_equal(fit.draws["coef"], expected)
    expected = rate([3, 1, 4], None).draws["rate"]
    for counts in (np.float32([3, 1, 4]), pd.Series([3, 1, 4], list("abc"), name="n"), [4, 3, 1]):
        np.testing.assert_array_equal(rate(counts, None).draws["rate"], expected)


def test_a_prior_that_takes_the_columns_labels_changes_no_draw():
    named, plain = (bm.gmm.fit(x, 1, random_seed=1) for x in (FRAME, FRAME.to_numpy()))
    np.testing.assert_array_equal(named.draws["means"], plain.draws["means"])


def test_another_process_draws_the_same():
    code = (
        "import bayesmodels as b; print(b.gamma_poisson.fit([7], random_seed=1).draws['rate'][0])"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert float(printed) == rate([7], None).draws["rate"][0]


def test_a_saved_fit_keeps_its_streams(tmp_path):
    fit = regression("y ~ a")
    for copy in (bm.load(fit.save(tmp_path / "fit.nc")), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(copy.predict().draws(), fit.predict().draws())
        new = FRAME[:2]
        np.testing.assert_array_equal(copy.update(new).draws["coef"], fit.update(new).draws["coef"])


def test_an_average_of_point_fits_has_draws_as_wide_as_it_says():
    fits = [linear.fit(f, FRAME, prior=PRIOR, method="mle") for f in ("y ~ a", "y ~ b")]
    prediction = bm.compare(fits).predict(FRAME[:3])
    draws = prediction.draws(random_seed=0)
    np.testing.assert_allclose(draws.std(axis=0), prediction.sd, rtol=4 / np.sqrt(2 * len(draws)))
    assert "point estimate" in prediction.note
