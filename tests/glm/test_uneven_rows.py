"""The wide prior and the search for modes, where rows carry very unequal information."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from checks import assert_evidence, assert_mean
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp

import bayesmodels as bm
from bayesmodels import glm, linear, priors
from bayesmodels.families.regression.solvers import surface
from benchmarks.calibration import uneven_designs as designs

pytestmark = pytest.mark.xdist_group("glm")

NO_EVENTS_IN_B = pd.DataFrame(
    {"g": np.repeat(["a", "b"], [20_000, 10]), "y": 1 * (np.arange(20_010) < 400)}
)


def coef_prior(fit):
    return fit.prior["coef"] if isinstance(fit.prior, dict) else fit.prior


def slope_covariance(fit):
    """The prior's scale matrix for the coefficients other than the intercept."""
    prior = coef_prior(fit)
    root = np.asarray(prior.scale)[1:, 1:] / prior.effect
    return np.linalg.inv(root.T @ root)


def drawn(kind, family, seed):
    rng = np.random.default_rng(seed)
    formula, frame, eta, term, truth = kind(designs.FAMILIES[family], rng)
    return formula, frame.assign(y=designs.FAMILIES[family].draw(rng, np.asarray(eta))), term, truth


# Rare levels


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negative_binomial"])
def test_no_events_in_ten_rows_do_not_show_a_lower_rate(family):
    fit = glm.fit("y ~ g", NO_EVENTS_IN_B, family=family, random_seed=1)
    effect, rate = fit.effects("g").iloc[0], fit.means("g").loc["b"]
    assert effect.lower < 0 < effect.upper
    assert 1e-7 < rate.lower < 0.02 < rate.upper < stats.beta.ppf(0.975, 1, 10)


def test_a_rare_level_meets_quadrature():
    fit = glm.fit("y ~ g", NO_EVENTS_IN_B, random_seed=1)
    gaps = np.linspace(-60, 15, 3001)  # a's log odds are as good as known
    prior = stats.t.logpdf(gaps, 7, scale=np.sqrt(slope_covariance(fit)[0, 0]))
    weights = np.exp(prior + 10 * log_expit(-np.log(400 / 19_600) - gaps))
    assert_mean(fit.draws["coef"][:, 1], np.average(gaps, weights=weights), effective=2000)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_the_prior_of_a_level_does_not_widen_as_it_grows_rarer(family):
    def width(rows):
        frame = {"g": np.where(np.arange(rows) < 5, "b", "a"), "y": np.arange(rows) % 2}
        return slope_covariance(glm.fit("y ~ g", frame, family=family, method="map"))[0, 0] ** 0.5

    assert width(10_000) == pytest.approx(width(200), rel=0.01)
    assert 2 < width(200) < 5


def test_a_rare_level_with_a_clear_effect_keeps_it():
    frame = NO_EVENTS_IN_B.assign(y=NO_EVENTS_IN_B.y.mask(NO_EVENTS_IN_B.index >= 20_003, 1))
    rate = glm.fit("y ~ g", frame, random_seed=1).means("g").loc["b"]
    jeffreys = stats.beta(7.5, 3.5)
    np.testing.assert_allclose([rate.lower, rate.upper], jeffreys.interval(0.95), atol=0.08)


# Skewed and far predictors


@pytest.mark.parametrize("kind", [designs.skewed, designs.far_x])
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_slope_is_the_bulks_where_the_link_saturates(family, kind):
    for seed in range(3):
        formula, frame, term, _ = drawn(kind, family, seed)
        ours = glm.fit(formula, frame, family=family, random_seed=seed).summary()
        bulk = (smf.logit if family == "bernoulli" else smf.poisson)(formula, frame[frame.x < 100])
        wald = bulk.fit(disp=False, maxiter=200)
        assert abs(ours["mean"][f"coef[{term}]"] - wald.params[term]) < wald.bse[term]


@pytest.mark.parametrize("seed", range(4))
def test_a_posterior_that_ends_in_a_cliff_meets_quadrature(seed):
    """A success at x = 1e7 rules out the negative slopes that the other rows lean towards."""
    rng = np.random.default_rng(seed)
    x = np.append(1e7, rng.normal(size=199))
    y = np.append(1, rng.binomial(1, expit(-0.2 * x[1:])))
    stated = {"coef": priors.Normal(0, 2)}
    fit = glm.fit(x, y, prior=stated, method="importance", random_seed=seed)
    levels, slopes = np.linspace(-1, 1, 41), np.linspace(0, 0.8, 400, endpoint=False) + 0.001
    eta = levels[:, None, None] + slopes[:, None] * x
    heights = log_expit((2 * y - 1) * eta).sum(axis=2)
    heights += stats.norm.logpdf(levels, 0, 2)[:, None] + stats.norm.logpdf(slopes, 0, 2)
    assert_evidence(fit.evidence(), logsumexp(heights) + np.log(0.05 * 0.002))
    expected = np.exp(heights - logsumexp(heights)).sum(axis=0) @ slopes
    assert_mean(fit.draws["coef"][:, 1], expected, effective=2000)


def uneven_frame(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(0, 2, rows), "h": rng.choice(list("pq"), rows)})
    frame["g"] = np.where(np.arange(rows) < 8, "c", rng.choice(list("ab"), rows))
    return frame.assign(y=rng.binomial(1, expit(frame.x / 2 - 1)))


def test_the_prior_does_not_depend_on_coding_units_or_order():
    frame = uneven_frame(300)
    other = frame.assign(x=50 - 1000 * frame.x, g=frame.g.map({"a": "z", "b": "y", "c": "a"}))
    ours, theirs = (glm.fit("y ~ x + g * h", d, method="map") for d in (frame, other[::-1]))
    np.testing.assert_allclose(ours.expected(frame).mean, theirs.expected(other).mean, atol=1e-3)


def test_a_lazy_table_gets_the_same_prior():
    frame = uneven_frame(3000)
    held, lazy = (glm.fit("y ~ x + g", d, method="map") for d in (frame, dd.from_pandas(frame, 4)))
    np.testing.assert_allclose(slope_covariance(lazy), slope_covariance(held), 1e-6, 1e-9)


def test_short_tailed_columns_are_whitened_plainly():
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1, 10, 100]
    fit = glm.fit(X, np.arange(200) % 3, family="poisson", method="map")
    expected = coef_prior(fit).effect ** 2 * np.linalg.inv(np.cov(X.T, ddof=0))
    np.testing.assert_allclose(slope_covariance(fit), expected, rtol=1e-8)


# Gross outliers in the response


def line(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "g": np.arange(rows) % 10, "y": rng.normal(1 + 2 * x)})


def spoilt(frame, rows, **values):
    return frame.assign(**{n: frame[n].mask(frame.index < rows, v) for n, v in values.items()})


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: linear.fit("y ~ x", d, draws=1),
        lambda d: linear.fit("y ~ x", dd.from_pandas(d, 3), draws=1),
        lambda d: linear.fit("y ~ x", d, prior="shrinkage", draws=1),
        lambda d: glm.fit("y ~ x + (1 | g)", d, family="student_t", method="map"),
        lambda d: bm.curve.fit(d.x, d.y, "polynomial", size=2, draws=1),
    ],
    ids=["linear", "lazy", "shrinkage", "student_t with groups", "curve"],
)
@pytest.mark.parametrize("outlier", [9999, -1e9])
def test_one_gross_outlier_sets_no_scale(fit, outlier):
    frame = spoilt(line(), 1, y=outlier)
    assert coef_prior(fit(frame)).sigma.beta == pytest.approx(frame.y[1:].std(ddof=0))


def test_under_students_t_nor_do_ten():
    frame = spoilt(line(), 10, y=9999)
    fit = glm.fit("y ~ x", frame, family="student_t", method="map")
    assert coef_prior(fit).sigma.beta == pytest.approx(frame.y[10:].std(ddof=0))


def test_far_values_that_the_model_explains_do_set_the_scale():
    frame = spoilt(line(), 2, y=9999, g=-1)
    fit = linear.fit("y ~ x + I(g < 0)", frame, draws=1)
    assert fit.prior.sigma.beta == pytest.approx(frame.y.std(ddof=0))


def test_rare_huge_values_are_a_part_of_the_mean():
    rng, arm = np.random.default_rng(0), np.arange(2000) % 2
    spent = rng.normal(20, 5, 2000) + 1000 * (rng.random(2000) < 0.02 + 0.06 * arm)
    frame = pd.DataFrame({"arm": arm, "y": spent})
    classical = smf.ols("y ~ arm", frame).fit().conf_int()
    np.testing.assert_allclose(linear.fit("y ~ arm", frame).interval("coef"), classical, rtol=0.01)


# The modes of a Student's t


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "moved"), [(100, 3), (2000, 60)])
def test_outliers_with_leverage_do_not_hide_the_dominant_mode(rows, moved, seed):
    frame = spoilt(line(rows, seed), moved, x=30, y=0)

    def loss(point):
        return -stats.t.logpdf(frame.y, np.exp(point[3]), x @ point[:2], np.exp(point[2])).sum()

    x = np.c_[np.ones(rows), frame.x]
    steep, flat = (optimize.minimize(loss, [1, slope, 0, 1]) for slope in (2, 0))
    assert steep.fun < flat.fun - 5
    fit = glm.fit("y ~ x", frame, family="student_t", method="mle")
    np.testing.assert_allclose(fit.point()["coef"], steep.x[:2], atol=1e-3)


@pytest.mark.parametrize("way", ["groups", "lazy"])
def test_nor_do_they_with_groups_or_in_a_lazy_table(way):
    frame = spoilt(line(), 3, x=30, y=0)
    clean = smf.ols("y ~ x", frame[3:]).fit()
    formula = "y ~ x + (1 | g)" if way == "groups" else "y ~ x"
    data = frame if way == "groups" else dd.from_pandas(frame, 3)
    slope = glm.fit(formula, data, family="student_t", random_seed=1).point()["coef"][1]
    assert abs(slope - clean.params.x) < 2 * clean.bse.x


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
@pytest.mark.parametrize("term", ["(1 | g)", "s(z)"])
def test_nor_where_it_dominates_only_once_the_effects_are_known(term, seed):
    rng = np.random.default_rng(seed)
    frame = line(seed=seed + 10).assign(z=rng.normal(size=100))
    effects = 5 * np.sin(2 * frame.z) if term == "s(z)" else rng.normal(0, 4, 10)[frame.g]
    frame["y"] = rng.normal(1 + effects + 2 * frame.x * (frame.index >= 3), 0.5)
    formula, frame = f"y ~ x + {term}", spoilt(frame, 3, x=30)
    fit = glm.fit(formula, frame, family="student_t", method="map")
    assert fit.point()["coef"][1] == pytest.approx(2, abs=0.3)  # the other mode is near zero


def test_it_is_the_trimmed_fits_that_find_that_mode(monkeypatch):
    frame = spoilt(line(400), 130, x=6, y=0)
    arguments = {"family": "student_t", "method": "map", "prior": {"nu": priors.Gamma(100, 100)}}
    frame["y"] = np.where(frame.x == 6, frame.y, 1 + 2 * frame.x + (frame.y - 1 - 2 * frame.x) / 20)
    assert glm.fit("y ~ x", frame, **arguments).point()["coef"][1] == pytest.approx(2, abs=0.05)
    monkeypatch.setattr(surface, "trimmed_fits", lambda *_: [])
    assert glm.fit("y ~ x", frame, **arguments).point()["coef"][1] < 0.5


@pytest.mark.slow
def test_two_modes_are_weighed_as_on_a_grid():
    """Half of the rows lie on y = 2 x and half on y = -2 x, so that neither mode is negligible."""
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=15), 2)
    y = np.tile([1, -1], 15) * (2 * x + np.repeat(rng.normal(0, 0.1, 15), 2))
    stated = {"coef": priors.Normal(1, 2), "sigma": priors.LogNormal(-2, 0.3)}
    stated["nu"] = priors.LogNormal(0, 0.01)
    fit = glm.fit("y ~ 0 + x", {"x": x, "y": y}, family="student_t", prior=stated, random_seed=1)
    (slopes, slope_step), (logs, log_step) = (
        np.linspace(*ends, retstep=True) for ends in ((-4, 4, 801), (-4, 1, 51))
    )
    nodes, shares = np.polynomial.hermite_e.hermegauss(5)
    nu = np.exp(0.01 * nodes)[:, None, None, None]
    terms = stats.t.logpdf(y, nu, slopes[:, None, None] * x, np.exp(logs)[:, None]).sum(axis=-1)
    heights = logsumexp(terms, axis=0, b=(shares / shares.sum())[:, None, None])
    heights += stats.norm.logpdf(slopes, 1, 2)[:, None] + stats.norm.logpdf(logs, -2, 0.3)
    assert_evidence(fit.evidence(), logsumexp(heights) + np.log(slope_step * log_step))
    rising = np.exp(logsumexp(heights[slopes > 0]) - logsumexp(heights))
    assert 0.6 < rising < 0.9
    assert_mean(fit.draws["coef"][:, 0] > 0, rising, effective=2000)
