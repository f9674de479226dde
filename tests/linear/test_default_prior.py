"""The default prior of `linear` and `glm`: as least squares where the rows suffice, in any coding."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from checks import assert_mean
from scipy import stats
from scipy.special import logsumexp
from sklearn.linear_model import RidgeCV

import bayesmodels as bm
from bayesmodels import glm, linear, priors
from bayesmodels.reports.regression import calibration_points
from benchmarks.calibration import regression_designs as designs

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60)})
FRAME = FRAME.assign(a=rng.choice(list("abc"), 60), b=rng.choice(list("pqr"), 60))
FRAME["y"] = FRAME.x * (FRAME.a == "b") + (FRAME.b == "q") + rng.normal(size=60)
EMPTY_CELL = FRAME[(FRAME.a != "a") | (FRAME.b != "p")]


def recoded(frame):
    """Other names, in another order, and other origins and units."""
    a, b = frame.a.map({"a": "n", "b": "z", "c": "k"}), frame.b.map({"p": "s", "q": "e", "r": "j"})
    return frame.assign(a=a, b=b, x=2015 + 3 * frame.x, z=frame.z - 40)


@pytest.mark.parametrize("design", list(designs.SHARED.values()))
def test_intervals_are_those_of_least_squares(design):
    formula, frame, eta, _, _ = design(own := np.random.default_rng(1))
    frame["y"] = own.normal(eta)
    ours, theirs = linear.fit(formula, frame).summary()[:-1], smf.ols(formula, frame).fit()
    ours.index = ours.index.str[5:-1]
    np.testing.assert_allclose((ours["mean"] - theirs.params) / theirs.bse, 0, atol=0.1)
    np.testing.assert_allclose(ours["sd"] / theirs.bse, 1, atol=0.03)


@pytest.mark.xdist_group("glm")
@pytest.mark.parametrize("design", [designs.years, designs.confounded_sites])
def test_a_poisson_effect_is_that_of_maximum_likelihood(design):
    formula, frame, eta, term, _ = design(own := np.random.default_rng(1))
    frame["y"] = own.poisson(np.exp(eta))
    ours = glm.fit(formula, frame, family="poisson", random_seed=1).summary().loc[f"coef[{term}]"]
    theirs = smf.poisson(formula, frame).fit(disp=False)
    assert ours["mean"] == pytest.approx(theirs.params[term], abs=0.15 * theirs.bse[term])
    assert ours["sd"] == pytest.approx(theirs.bse[term], rel=0.1)


@pytest.mark.parametrize(
    ("formula", "same", "rows"),
    [
        ("y ~ a * b", "y ~ C(a, Sum) * C(b, Helmert)", FRAME),
        ("y ~ a * b", "y ~ 0 + a:b", FRAME),
        ("y ~ x * a + I(x**2)", "y ~ a / x + I(center(x)**2)", FRAME),
        ("y ~ x * z", "y ~ z * x", FRAME),
        ("y ~ a * b + x", "y ~ x + C(b, Sum) * a", EMPTY_CELL),
        ("y ~ a * b", "y ~ 0 + a:b", EMPTY_CELL),
        ("y ~ x * a * b", "y ~ 0 + a:b + a:b:x", FRAME[:14]),
        ("y ~ x * a * b", "y ~ b * x * C(a, Helmert)", FRAME[:14]),
        ("y ~ (x + z + a + b)**2 + I(x**2)", "y ~ (b + a + z + x)**2 + I(x**2)", FRAME[:14]),
    ],
    ids=[
        "contrasts",
        "cell means",
        "nested",
        "origins",
        "empty cell",
        "empty cell mean",
        "crowded means",
        "crowded",
        "crowded pairs",
    ],
)
def test_coding_changes_no_evidence_or_prediction(formula, same, rows):
    plain, other = linear.fit(formula, rows), linear.fit(same, recoded(rows))
    assert other.evidence().log == pytest.approx(plain.evidence().log, abs=1e-5)
    ours, theirs = plain.predict(FRAME), other.predict(recoded(FRAME))
    np.testing.assert_allclose([theirs.mean, theirs.sd], [ours.mean, ours.sd], rtol=1e-4, atol=1e-5)


def test_renaming_warpbreaks_levels_keeps_the_bayes_factor(reference):
    rows = reference("warpbreaks")
    renamed = rows.replace({"wool": {"A": "Z"}, "tension": {"H": "X", "M": "A"}})
    first, second = (
        linear.fit("breaks ~ wool * tension", each).evidence().log
        - linear.fit("breaks ~ wool + tension", each).evidence().log
        for each in (rows, renamed)
    )
    assert first == pytest.approx(second, abs=1e-8)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_coding_does_not_move_a_glms_mode(family):
    rows = EMPTY_CELL.assign(y=(EMPTY_CELL.y > 0.3).astype(int))
    plain, other = (
        glm.fit("y ~ a * b + x * a", change(rows), family=family, method="map").predict(
            change(FRAME)
        )
        for change in (lambda frame: frame, recoded)
    )
    np.testing.assert_allclose(other.mean, plain.mean, rtol=1e-3)


@pytest.mark.parametrize("copies", [1, 2])
def test_the_evidence_equals_dense_quadrature(copies):
    """The surface is normal, with n s^2 times the projection on the centred columns as covariance."""
    X, y = np.tile(FRAME[["x", "z"]], copies), FRAME.y.to_numpy()
    centred, s = X - X.mean(axis=0), y.std()
    prior = (2.5 * s) ** 2 + 60 * s**2 * centred @ np.linalg.pinv(centred)
    sds = np.exp(logs := np.linspace(-2, 2, 81))
    heights = [
        stats.multivariate_normal.logpdf(y - y.mean(), cov=prior + sd**2 * np.eye(60)) for sd in sds
    ]
    expected = logsumexp(
        heights + stats.halfcauchy.logpdf(sds, scale=s) + logs, b=logs[1] - logs[0]
    )
    assert linear.fit(X, y, prior="wide").evidence().log == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("repeats", [1, 2])
def test_with_more_columns_than_rows_it_predicts_as_ridge_does(repeats):
    own, errors = np.random.default_rng(2), []
    for _ in range(6):
        X = own.normal(size=(240, 80))
        X[:40] = np.tile(X[: 40 // repeats], (repeats, 1))
        y = X @ own.normal(0, 0.2, 80) + own.normal(size=240)
        fit = linear.fit(X[:40], y[:40])
        ridge = RidgeCV(np.logspace(-2, 4, 30)).fit(X[:40], y[:40])
        ours = fit.point()["coef"][0] + X[40:] @ fit.point()["coef"][1:]
        errors.append([np.mean((each - y[40:]) ** 2) for each in (ours, ridge.predict(X[40:]))])
    assert np.divide(*np.mean(errors, axis=0)) < 1.1
    assert "40 rows cannot determine 81 columns" in fit.notes[0]


def test_collinear_and_separating_columns_are_named():
    (note,) = linear.fit("y ~ x + z + total + a", FRAME.assign(total=FRAME.x + FRAME.z)).notes
    assert "'x', 'z', 'total' are collinear" in note
    rows = FRAME.assign(y=(FRAME.y > 0) & (FRAME.a != "c"))
    (note,) = glm.fit("y ~ x + a", rows, method="map").notes
    assert "'a[T.c]' can predict" in note
    assert not glm.fit("y ~ x", FRAME.assign(y=6 * FRAME.x + FRAME.z > 0), method="map").notes


@pytest.mark.parametrize("entry", [linear, glm])
def test_shared_shrinkage_is_there_by_name(entry):
    rows = FRAME.assign(y=1 * (FRAME.y > 0))
    prior = entry.fit("y ~ x + z", rows, prior="shrinkage", method="map").prior
    prior = prior if entry is linear else prior["coef"]
    assert type(prior) is priors.Standardized
    np.testing.assert_allclose(prior.scale[1:], rows[["x", "z"]].std(ddof=0))


@pytest.mark.parametrize("prior", ["wide", "shrinkage"])
def test_a_fits_prior_follows_the_names_of_the_terms(prior):
    rows = FRAME.assign(z=100 * FRAME.z + 500)
    fit = linear.fit("y ~ x + z", rows, prior=prior)
    again = linear.fit("y ~ z + x", rows, prior=fit.prior)
    assert again.evidence().log == pytest.approx(fit.evidence().log, abs=1e-6)
    with pytest.raises(bm.DataError, match="'z'"):
        linear.fit("y ~ x + I(x**2)", rows, prior=fit.prior)


def test_a_prediction_says_when_it_extrapolates(reference):
    rows = reference("mcycle")
    fit = bm.curve.fit(rows.times, rows.accel, size=12)
    assert not fit.predict([2.4, 30, 57.6]).note
    assert "1 row (1), outside the fitted range of 'times' (2.4 to 57.6)" in repr(
        fit.predict([30, 60])
    ).replace("\n", " ")
    far = FRAME[:2].assign(z=[0, 50])
    assert "'z'" in linear.fit("y ~ x + z + a", FRAME).predict(far).note
    assert "'z'" in glm.fit(FRAME[["x", "z"]], FRAME.y > 0, method="map").predict(far).note
    assert not linear.fit("y ~ x + sin(z)", FRAME).predict(far).note


def test_the_calibration_plot_keeps_tied_chances_together():
    chances, outcomes = np.repeat([0.3, 0.6], 200), np.repeat([0, 1, 0, 1], [140, 60, 80, 120])
    np.testing.assert_allclose(calibration_points(chances, outcomes), [[0.3, 0.6]] * 2)
    fit = glm.fit("y ~ arm", {"arm": np.repeat(["a", "b"], 200), "y": outcomes}, method="map")
    dots = fit.plot().axes[0].lines[1]
    np.testing.assert_allclose(dots.get_ydata(), [0.3, 0.6])


@pytest.mark.parametrize("columns", [3, 40])
def test_a_column_of_ones_is_an_intercept(columns):
    X = np.random.default_rng(3).normal(size=(35, columns))
    y, ones = 100 + X[:30, 0] + FRAME.z[:30].to_numpy(), np.c_[X, np.ones(35)]
    plain, own = linear.fit(X[:30], y), linear.fit(ones[:30], y, intercept=False)
    assert own.evidence().log == pytest.approx(plain.evidence().log, abs=1e-5)
    np.testing.assert_allclose(own.predict(ones[30:]).mean, plain.predict(X[30:]).mean, rtol=1e-6)


def test_centring_does_not_hide_that_columns_outnumber_rows():
    X = np.random.default_rng(3).normal(size=(40, 45))
    X, y = X - X.mean(axis=0), FRAME.y[:40].to_numpy() - FRAME.y[:40].mean()
    default, shrunk = (linear.fit(X, y, False, prior=prior) for prior in (None, "shrinkage"))
    np.testing.assert_allclose(default.point()["coef"], shrunk.point()["coef"])
    assert "prior='shrinkage' predicts better" in linear.fit(X[:, :35], y).notes[0]


@pytest.mark.parametrize("slopes", [1, 12])
def test_the_logistic_default_has_the_density_in_the_manual(slopes):
    own = np.random.default_rng(4)
    X, y = own.normal(size=(50, slopes)) @ own.normal(size=(slopes, slopes)), np.arange(50) < 15
    share, coef = 15.5 / 51, own.normal(0, 0.1, slopes + 1)
    balance = 4 * share * (1 - share)
    squared_scale = (7 + slopes) / 7 / (balance * slopes / 2.4 + 1 - balance)
    shape = squared_scale * np.linalg.inv(np.atleast_2d(np.cov(X.T, bias=True)))
    expected = stats.multivariate_t.logpdf(coef[1:], shape=shape, df=7, loc=np.zeros(slopes))
    expected += stats.norm.logpdf(
        coef[0] + X.mean(axis=0) @ coef[1:], np.log(share / (1 - share)), 10
    )
    prior = glm.fit(X, y, method="map").problem.structure.coef
    assert prior.log_density(coef) == pytest.approx(expected)


@pytest.mark.parametrize("formula", ["y ~ x * a", "y ~ 0 + a + a:x"])
def test_prior_draws_of_the_surface_have_the_stated_spread(formula):
    """Each of the five whitened slopes adds s^2 to its variance over the rows."""
    fit, s = linear.fit(formula, recoded(FRAME)), FRAME.y.std(ddof=0)
    surfaces = fit.prior_predictive(2000, random_seed=1)["coef"] @ fit.problem.data.matrix.T
    assert_mean(surfaces.var(axis=1), 5 * s**2)
    assert_mean((surfaces.mean(axis=1) - FRAME.y.mean()) ** 2, (2.5 * s) ** 2)
