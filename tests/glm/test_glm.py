import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from checks import assert_evidence, assert_mean
from scipy import optimize, stats
from scipy.special import log_expit, logsumexp

import bayesmodels as bm
from bayesmodels import glm, priors

pytestmark = pytest.mark.xdist_group("glm")

rng = np.random.default_rng(0)
frame = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
frame["shift"] = rng.uniform(-1, 1, 150)
frame["won"] = (frame.a + rng.logistic(size=150) > 0).astype(int)
frame["count"] = rng.negative_binomial(2, 2 / (2 + np.exp(1 + frame.a / 2 + frame["shift"])))
frame["level"] = 2 * frame.a + rng.standard_t(3, 150)


@pytest.mark.parametrize(("extra", "published"), [([], -257.23), (["age"], -259.86)])
def test_pima_evidence(reference, extra, published):
    """Hubin and Storvik (2016)."""
    pima = reference("pima")
    X = pima[["npreg", "glu", "bmi", "ped", *extra]]
    prior = {"coef": priors.Normal(0, 10)}
    evidence = glm.fit(
        (X - X.mean()) / X.std(), pima.diabetes, prior=prior, random_seed=1
    ).evidence()
    assert evidence.log == pytest.approx(published, abs=0.02)
    assert evidence.se <= 0.01


def roaches(reference, family, **own):
    rows = reference("roaches")
    X = rows[["roach1", "treatment", "senior"]] / [100, 1, 1]
    prior = {"coef": priors.Normal(0, [5, 3.3217, 5.0999, 5.4179]), **own}
    offset = np.log(rows.exposure2)
    return glm.fit(X - X.mean(), rows.y, family=family, offset=offset, prior=prior, random_seed=1)


def test_roaches_negative_binomial_loo(reference):
    """The vignette of R's loo."""
    fit = roaches(reference, "negative_binomial", alpha=priors.Exponential(1))
    assert fit.loo().elpd == pytest.approx(-895.6, abs=1)


def test_roaches_poisson_loo_is_repaired(reference):
    """Plain importance sampling gives about -6247; refits by Laplace's method give -6303.7."""
    assert roaches(reference, "poisson").loo().elpd == pytest.approx(-6303.7, abs=5)


@pytest.mark.parametrize(
    ("family", "response", "peer"),
    [
        ("bernoulli", "won", smf.logit),
        ("poisson", "count", smf.poisson),
        ("negative_binomial", "count", smf.negativebinomial),
    ],
)
def test_maximum_likelihood_agrees_with_statsmodels(family, response, peer):
    formula = f"{response} ~ a + b"
    theirs = peer(formula, frame, offset=frame["shift"]).fit(method="bfgs", gtol=1e-8, disp=False)
    fit = glm.fit(formula, frame, family=family, offset="shift", method="mle")
    np.testing.assert_allclose(fit.point()["coef"], theirs.params[:3], atol=1e-5)
    assert fit.bic() == pytest.approx(theirs.bic)
    if family == "negative_binomial":
        assert fit.point()["alpha"] == pytest.approx(1 / theirs.params["alpha"], rel=1e-4)


def test_student_t_maximum_likelihood_agrees_with_scipy():
    best = glm.fit("level ~ 1", frame, family="student_t", method="mle").point()
    np.testing.assert_allclose(
        [best["nu"], *best["coef"], best["sigma"]], stats.t.fit(frame.level), rtol=2e-3
    )


def test_student_t_ignores_gross_outliers():
    spoilt = frame.assign(level=frame.level + 1e6 * (frame.index < 3))
    table = glm.fit("level ~ a + b", spoilt, family="student_t", random_seed=1).summary()[:3]
    assert np.all(np.abs(table["mean"] - [0, 2, 0]) < 4 * table["sd"])
    assert table["sd"].max() < 0.2


@pytest.mark.parametrize("precision", [priors.Gamma(1, 0.5), priors.Exponential(0.5)])
def test_the_mode_integrates_a_learned_precision_out(precision):
    """Both priors are the same, and leave the weights a Student's t with two degrees of freedom."""
    X, signs = frame[["a", "b"]].to_numpy(), 2 * frame.won.to_numpy() - 1
    prior = stats.multivariate_t(np.zeros(2), 0.5, df=2)
    expected = optimize.minimize(
        lambda w: -log_expit(signs * (X @ w)).sum() - prior.logpdf(w), [0, 0]
    ).x
    fit = glm.fit(X, frame.won, intercept=False, prior=priors.Ridge(precision), method="map")
    np.testing.assert_allclose(fit.point()["coef"], expected, atol=1e-5)


def test_separation_gives_the_finite_posterior_of_quadrature():
    x = frame.a.to_numpy()[:40]
    fit = glm.fit(x, x > 0, prior="wide", random_seed=1)
    level, slope = np.meshgrid(np.linspace(-40, 40, 401), np.linspace(-5, 150, 311))
    eta = level[..., None] + slope[..., None] * (x - x.mean()) / x.std()
    heights = log_expit(np.sign(x) * eta).sum(axis=2) + stats.t.logpdf(
        slope, 7, 0, fit.prior["coef"].effect
    )
    heights += stats.norm.logpdf(level, fit.prior["coef"].intercept.mu, 10)
    mean = np.sum(np.exp(heights - logsumexp(heights)) * slope) / x.std()
    assert_mean(fit.draws["coef"][:, 1], mean, fit.diagnostics.ess_bulk)
    assert_evidence(fit.evidence(), logsumexp(heights) + np.log(0.2 * 0.5))


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("bernoulli", frame.b > 0),
        ("bernoulli", frame.won | (frame.b > 0)),
        ("poisson", frame["count"] * (frame.b < 0)),
    ],
)
def test_separation_has_no_flat_posterior_and_no_maximum(family, y):
    X = pd.DataFrame({"a": frame.a, "high": frame.b > 0})
    with pytest.raises(bm.DataError, match=r"improper.*'high'"):
        glm.fit(X, y, family=family, prior="flat")
    with pytest.warns(bm.ConvergenceWarning, match="separation"):
        glm.fit(X, y, family=family, method="mle")


def test_a_flat_prior_gives_a_rate_its_gamma_posterior():
    fit = glm.fit("count ~ 1", frame, family="poisson", offset="shift", prior="flat", random_seed=1)
    rate = frame["count"].sum() / np.exp(frame["shift"]).sum()
    assert_mean(np.exp(fit.draws["coef"]), rate, fit.diagnostics.ess_bulk)


def test_units_and_offsets_change_nothing():
    X = frame[["a", "b", "shift"]]
    plain, moved = (
        glm.fit(each, frame.won, random_seed=1) for each in (X, X * [1e-9, 1e9, 1] + [0, 0, 1e9])
    )
    assert_evidence(moved.evidence(), plain.evidence().log, plain.evidence().se)


def test_an_offset_is_a_name_or_numbers_wherever_rows_are_given():
    rows, options = frame[["a", "shift", "count"]], {"family": "poisson", "method": "map"}
    old, new = rows[:100], rows[100:]
    named = glm.fit("count ~ .", old, offset="shift", **options)
    given = glm.fit(old[["a"]], old["count"], offset=old["shift"], **options)
    expected = np.exp(np.c_[np.ones(50), new.a] @ named.point()["coef"] + new["shift"])
    np.testing.assert_allclose(named.predict(new).mean, expected)
    np.testing.assert_allclose(given.predict(new, offset=new["shift"]).mean, expected)
    np.testing.assert_allclose(named.predict(new, offset=0).mean, expected / np.exp(new["shift"]))
    np.testing.assert_allclose(
        named.log_predictive(new), stats.poisson.logpmf(new["count"], expected)
    )
    updated = given.update(new, new["count"], offset=new["shift"])
    np.testing.assert_allclose(updated.point()["coef"], named.update(new).point()["coef"])
    with pytest.raises(bm.DataError, match="offset="):
        given.predict(new)


def test_the_summary_says_what_a_success_is():
    rows = frame.assign(won=np.where(frame.won, "cured", "ill"))
    fit = glm.fit("won ~ a", rows, success="cured", method="map")
    assert fit.summary().attrs["caption"] == "success = 'cured'"
    assert fit.point()["coef"][1] > 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("won ~ a", {"family": "poison"}, "Did you mean 'poisson'"),
        ("level ~ a", {"family": "poisson"}, "must hold counts"),
        ("count ~ a", {}, "0 and 1"),
        ("won ~ a", {"offset": "shfit"}, "Did you mean 'shift'"),
        ("count ~ a", {"family": "poisson", "offset": 1e3}, "pass its log"),
        ("won ~ a", {"prior": {"sigma": priors.HalfNormal()}}, "not a variable"),
        ("won ~ a", {"prior": "jeffreys"}, "cannot use the prior"),
        ("won ~ a", {"hyper": "ml2"}, "hyper"),
        (
            "count ~ a",
            {"family": "negative_binomial", "prior": {"alpha": priors.Flat()}},
            "improper",
        ),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(bm.DataError, match=message):
        glm.fit(formula, frame, **options)
