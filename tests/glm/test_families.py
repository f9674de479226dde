"""Each family against a peer's maximum likelihood, and its options against what they stand for."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases.glm import CASES, frame
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.special import expit, gammaln
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import bayesmodels as bm
from bayesmodels import glm, priors

pytestmark = pytest.mark.xdist_group("glm")

rows = frame.assign(x=(frame.x - 500) / 30)
X, ARM = sm.add_constant(rows.x), sm.add_constant(1.0 * (rows.arm == "b"))
LINKS = {
    name.lower(): getattr(sm.families.links, name)() for name in ("Logit", "Probit", "CLogLog")
}
TIGHT = {"method": "bfgs", "gtol": 1e-8, "maxiter": 2000, "disp": False}


def best(formula, family, data=rows, **options):
    fit = glm.fit(formula, data, family=family, method="mle", **options)
    return fit.point(), fit.scores.best_fit()


def peer(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(**TIGHT)


def test_menarche(reference):
    """R's glm."""
    point, found = best("Menarche ~ Age", "binomial", reference("menarche"), trials="Total")
    np.testing.assert_allclose(point["coef"], [-21.2264, 1.6320], atol=1e-4)
    assert found.log_likelihood == pytest.approx(-55.3776, abs=1e-4)


def test_housing(reference):
    """MASS's polr."""
    homes, order = reference("housing"), ["Low", "Medium", "High"]
    homes["Sat"], homes["Infl"] = (pd.Categorical(homes[n], order, True) for n in ("Sat", "Infl"))
    fit = glm.fit("Sat ~ Infl + Type + Cont", homes, family="ordinal", weights="Freq", method="mle")
    assert fit.scores.best_fit().log_likelihood == pytest.approx(-1739.5746, abs=1e-4)
    assert fit.summary().iloc[:, 0]["coef[Infl[T.High]]"] == pytest.approx(1.2888, abs=1e-4)
    assert fit.bic() == pytest.approx(2 * 1739.5746 + 8 * np.log(1681), abs=1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_links_agree_with_statsmodels(link):
    family = sm.families.Binomial(LINKS[link])
    for ours, response, trials in (
        ("passed", 1.0 * (rows.passed == "yes"), None),
        ("hits", np.c_[rows.hits, rows.shots - rows.hits], "shots"),
    ):
        theirs = sm.GLM(response, X, family).fit(tol=1e-12)
        point, found = best(f"{ours} ~ x", "binomial", link=link, trials=trials)
        np.testing.assert_allclose(point["coef"], theirs.params, atol=1e-6)
        assert found.log_likelihood == pytest.approx(theirs.llf)


@pytest.mark.parametrize("link", LINKS)
def test_beta_with_a_formula_for_its_precision(link):
    theirs = peer(BetaModel(rows.share, X, ARM, LINKS[link]))
    point, found = best("share ~ x", "beta", link=link, noise="~ arm")
    np.testing.assert_allclose(
        [*point["coef"], *point["noise_coef"]], theirs.params.iloc[[0, 1, 3]], atol=1e-4
    )
    assert (found.log_likelihood, found.bic) == pytest.approx((theirs.llf, theirs.bic))


@pytest.mark.parametrize(
    ("link", "latent"), [("logit", "logit"), ("probit", "probit"), ("cloglog", stats.gumbel_l)]
)
def test_ordinal_agrees_with_statsmodels(link, latent):
    model = OrderedModel(rows.grade, rows[["x"]], offset=rows.log_hours.to_numpy(), distr=latent)
    theirs = peer(model)
    point, found = best("grade ~ x", "ordinal", link=link, offset="log_hours")
    np.testing.assert_allclose(point["coef"], theirs.params[:1], atol=1e-4)
    np.testing.assert_allclose(
        point["cutpoints"], model.transform_threshold_params(theirs.params)[1:-1], atol=1e-4
    )
    assert found.bic == pytest.approx(theirs.bic)


def test_categorical_agrees_with_statsmodels():
    theirs = peer(sm.MNLogit(rows.brand, X))
    fit = glm.fit("brand ~ x", rows, family="categorical", method="mle")
    np.testing.assert_allclose(fit.point()["coef"], theirs.params.T.to_numpy().ravel(), atol=1e-5)
    assert fit.predict(rows).columns == ("p", "q", "r")
    np.testing.assert_allclose(fit.predict(rows).mean, theirs.predict(X), atol=1e-5)
    assert fit.bic() == pytest.approx(theirs.bic)


def test_gamma_agrees_with_statsmodels():
    theirs = sm.GLM(rows.cost, X, sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-12)
    point, _ = best("cost ~ x", "gamma")
    np.testing.assert_allclose(point["coef"], theirs.params, atol=1e-6)
    ratios = rows.cost / theirs.fittedvalues
    assert point["shape"] == pytest.approx(stats.gamma.fit(ratios, floc=0)[0], rel=1e-5)


@pytest.mark.parametrize(
    ("family", "response", "model"),
    [
        ("zero_inflated_poisson", "fish", ZeroInflatedPoisson),
        ("zero_inflated_negative_binomial", "pests", ZeroInflatedNegativeBinomialP),
    ],
)
def test_inflation_agrees_with_statsmodels(family, response, model):
    theirs = peer(model(rows[response], X, exog_infl=X, exposure=rows.hours))
    fit = glm.fit(f"{response} ~ x", rows, family=family, exposure="hours", method="mle")
    point = fit.point()
    np.testing.assert_allclose([*point["zeros_coef"], *point["coef"]], theirs.params[:4], atol=1e-4)
    np.testing.assert_allclose(fit.predict(rows).mean, theirs.predict(), rtol=1e-3)
    assert fit.bic() == pytest.approx(-2 * theirs.llf + len(theirs.params) * np.log(len(rows)))


def test_a_hurdle_is_its_two_parts():
    """Under priors that are stated, so that each part alone can have the same."""
    each, noise = priors.Normal(0, 5), priors.HalfNormal(1)
    prior = {"coef": each, "zeros_coef": each, "sigma": noise}
    whole = glm.fit(
        "spent ~ x", rows, family="hurdle_lognormal", zeros="~ arm", prior=prior, random_seed=1
    )
    zeros = glm.fit("I(spent == 0) ~ arm", rows, prior={"coef": each}, random_seed=1).evidence()
    amounts = bm.linear.fit(
        "log(spent) ~ x", rows[rows.spent > 0], prior={"coef": each, "sigma": noise}
    )
    assert_evidence(whole.evidence(), zeros.log + amounts.evidence().log, zeros.se)
    with pytest.raises(bm.ComparisonError, match="density"):
        bm.compare([whole, bm.linear.fit("spent ~ x", rows)])


def test_unequal_noise_gives_each_arm_its_own_sd():
    fit = bm.linear.fit("yield ~ arm", rows, noise="~ arm", method="mle")
    np.testing.assert_allclose(
        fit.predict({"arm": ["a", "b"]}).sd, rows.groupby("arm")["yield"].std(ddof=0)
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_predictions_agree_with_their_draws(case):
    prediction = case.fit().predict(*case.inputs)
    draws = prediction.draws()
    assert_mean(draws, prediction.mean)
    for q in (0.05, 0.5, 0.95):
        end, error = prediction.quantile(q), 5 * np.sqrt(q * (1 - q) / len(draws))
        assert np.all((draws <= end).mean(axis=0) >= q - error)
        assert np.all((draws < end).mean(axis=0) <= q + error)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("yield ~ scale(x) * arm", {"family": "normal"}),
        ("log(cost) ~ 0 + arm + x", {"family": "normal"}),
        ("level ~ x", {"family": "student_t", "noise": "~ arm"}),
        ("passed ~ x", {}),
        ("share ~ cr(x, df=3) - 1", {"family": "beta"}),
        ("hits ~ x", {"family": "binomial", "trials": "shots"}),
        ("visits ~ x", {"family": "negative_binomial", "exposure": "hours"}),
        ("grade ~ x", {"family": "ordinal"}),
        ("brand ~ x", {"family": "categorical"}),
        ("spent ~ x", {"family": "hurdle_gamma"}),
    ],
)
def test_weights_equal_repeated_rows(formula, options):
    counted = rows.assign(times=rows.times * (rows.index != 3))
    repeated = counted.loc[counted.index.repeat(counted.times)]
    fits = [
        glm.fit(formula, counted, weights="times", random_seed=1, **options),
        glm.fit(formula, repeated, random_seed=2, **options),
    ]
    ours, theirs = fits
    assert_evidence(ours.evidence(), theirs.evidence().log, theirs.evidence().se)
    gaps = (ours.summary()["mean"] - theirs.summary()["mean"]) / theirs.summary()["sd"]
    assert gaps.abs().max() < 5 * np.sqrt(2 / 1500)
    assert ours.bic() == pytest.approx(theirs.bic())
    # The error of a sum of terms is about sqrt(p / draws), which is under 0.1 here.
    for score in ("loo", "waic"):
        first, second = (getattr(fit.scores, score)() for fit in fits)
        assert (first.elpd, first.se) == pytest.approx((second.elpd, second.se), abs=0.5)
    assert len(bm.compare({"weighted": ours, "repeated": theirs}).table) == 2


def test_folds_and_updates_count_cases():
    few = rows[:30]
    repeated = few.loc[few.index.repeat(few.times)]
    ours, theirs = (
        bm.linear.fit("yield ~ x", few, weights="times"),
        bm.linear.fit("yield ~ x", repeated),
    )
    assert ours.kfold(5).elpd == pytest.approx(theirs.kfold(5).elpd)
    assert ours.loo().elpd == pytest.approx(theirs.loo().elpd)
    assert ours.log_predictive(few).sum() == pytest.approx(theirs.log_predictive(repeated).sum())
    assert ours.update(few).evidence().log == pytest.approx(theirs.update(repeated).evidence().log)


def test_millions_of_cases_are_a_few_rows():
    table = {"arm": list("aabb"), "won": [1, 0, 1, 0], "n": [50_000, 950_000, 52_000, 948_000]}
    fit = glm.fit("won ~ arm", table, weights="n", random_seed=1)
    assert_mean(expit(fit.draws["coef"] @ [1, 1]), 0.052, fit.diagnostics.ess_bulk)


def test_totals_have_the_posterior_and_evidence_of_their_trials():
    single = rows.loc[rows.index.repeat(rows.shots)]
    single = single.assign(hits=single.groupby(level=0).cumcount() < single.hits)
    totals = glm.fit("hits ~ x", rows, family="binomial", trials="shots", random_seed=1)
    trials = glm.fit("hits ~ x", single, random_seed=1).evidence()
    orders = gammaln(rows.shots + 1) - gammaln(rows.hits + 1) - gammaln(rows.shots - rows.hits + 1)
    assert_evidence(totals.evidence(), trials.log + orders.sum(), trials.se)
    chance = totals.predict({"x": [0.0]}).mean
    np.testing.assert_allclose(totals.predict({"x": [0.0], "shots": [10]}).mean, 10 * chance)


def test_an_exposure_is_the_log_of_an_offset():
    fits = [
        glm.fit("calls ~ x", rows, family="poisson", method="map", **option)
        for option in ({"exposure": "hours"}, {"offset": "log_hours"}, {"exposure": rows.hours})
    ]
    means = [fit.predict(rows[:3]).mean for fit in fits[:2]]
    np.testing.assert_allclose(means, [fits[2].predict(rows[:3], exposure=rows.hours[:3]).mean] * 2)
    with pytest.raises(bm.DataError, match="exposure="):
        fits[2].predict(rows[:3])


def test_a_raw_exposure_as_an_offset_is_caught_and_a_log_is_not():
    rng = np.random.default_rng(1)
    days = rng.integers(2, 30, 100)
    counts = {"x": rows.x[:100], "days": days, "y": rng.poisson(0.3 * days)}
    for formula in ("y ~ x", "y ~ x + (1 | ward)"):
        with pytest.raises(bm.DataError, match="pass it as exposure="):
            glm.fit(formula, counts | {"ward": np.arange(100) % 5}, family="poisson", offset="days")
    assert not glm.fit("y ~ x", counts, family="poisson", offset=np.log(days), method="mle").notes


def test_a_raw_exposure_below_one_is_caught_and_a_log_in_that_range_is_not():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=500), "t": rng.uniform(0.1, 1, 500), "ward": np.arange(500) % 5}
    options = {"family": "poisson", "offset": "t", "method": "mle"}
    for formula in ("y ~ x", "y ~ x + (1 | ward)"):
        with pytest.raises(bm.DataError, match="pass it as exposure="):
            glm.fit(formula, table | {"y": rng.poisson(5 * table["t"])}, **options)
    for elasticity in (0, 0.5, 1, 1.3):
        glm.fit("y ~ x", table | {"y": rng.poisson(2 * np.exp(elasticity * table["t"]))}, **options)
    # The wards' own effects happen to follow the log of their offset.
    by_ward = np.linspace(0.1, 1, 5)[table["ward"]]
    counts = rng.poisson(3 * by_ward)
    glm.fit("y ~ x + (1 | ward)", table | {"t": by_ward, "y": counts}, **options)


def test_the_order_of_categories_changes_nothing():
    plain = glm.fit("brand ~ x * arm", rows, family="categorical", random_seed=1)
    other = rows.assign(brand=pd.Categorical(rows.brand, ["r", "p", "q"]))
    moved = glm.fit("brand ~ x * arm", other, family="categorical", random_seed=2)
    assert_evidence(moved.evidence(), plain.evidence().log, plain.evidence().se)
    assert len(bm.compare({"one": plain, "other": moved}).table) == 2


def test_reversed_levels_reverse_an_ordinal_model():
    plain = glm.fit("grade ~ x", rows, family="ordinal", random_seed=1)
    numbers = rows.assign(grade=-10 * rows.grade.cat.codes, x=2015 + rows.x)
    reverse = glm.fit("grade ~ 0 + x", numbers, family="ordinal", random_seed=2)
    assert_evidence(reverse.evidence(), plain.evidence().log, plain.evidence().se)
    assert plain.point()["coef"][0] > 0 > reverse.point()["coef"][0]


def test_ordinal_without_predictors_is_a_dirichlet():
    fit = glm.fit("grade ~ 1", rows, family="ordinal", link="probit", random_seed=1)
    counts = rows.grade.value_counts(sort=False).to_numpy()
    assert_evidence(fit.evidence(), gammaln(4) + gammaln(counts + 1).sum() - gammaln(len(rows) + 4))
    assert_mean(
        stats.norm.cdf(fit.draws["cutpoints"]),
        np.cumsum(counts + 1)[:-1] / (len(rows) + 4),
        fit.diagnostics.ess_bulk,
    )


@pytest.mark.parametrize(
    "entry", [bm.linear.fit, lambda *a, **k: glm.fit(*a, family="student_t", **k)]
)
@pytest.mark.parametrize("name", ["x", "Intercept", "arm"])
def test_a_prior_by_name_is_that_coefficients_own(entry, name):
    fit = entry(
        "yield ~ x + arm", rows, prior={"coef": {name: priors.Normal(3, 0.01)}}, random_seed=1
    )
    place = ["Intercept", "x", "arm"].index(name)
    draws = fit.draws["coef"]
    assert draws[:, place].mean() == pytest.approx(3, abs=0.01)
    assert draws[:, place].std() == pytest.approx(0.01, rel=0.1)
    assert f"coef[{name}" in str(getattr(fit.prior, "get", lambda _: fit.prior)("coef"))


def test_the_others_keep_the_default_given_the_named_one():
    """So stating the default's own marginal changes nothing."""
    plain = bm.linear.fit("yield ~ x + I(x**2) + arm", rows, prior="wide")
    whitening = plain.prior.scale[1:, 1:] / plain.prior.effect
    sd = np.sqrt(np.linalg.inv(whitening.T @ whitening)[0, 0])
    named = bm.linear.fit(
        "yield ~ x + I(x**2) + arm", rows, prior={"coef": {"x": priors.Normal(0, sd)}}
    )
    assert named.evidence().log == pytest.approx(plain.evidence().log, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (
            "spent ~ x",
            {"family": "gamma"},
            "'spent' must hold values above zero, but it has 0 .*hurdle_gamma",
        ),
        ("yield ~ x", {"family": "beta"}, "divide by 100"),
        ("x ~ arm", {"family": "hurdle_gamma"}, "below zero, use linear.fit"),
        ("cost ~ x", {"family": "zero_inflated_poisson"}, "'cost' must hold counts.*'gamma'"),
        ("share ~ x", {"family": "binomial", "trials": "shots"}, "multiply them by the trials"),
        ("shots ~ x", {"family": "binomial", "trials": "hits"}, "no more than its trials"),
        ("hits ~ x", {"family": "binomial"}, "trials="),
        ("brand ~ x", {"family": "ordinal"}, r"ordered=True"),
        ("cost ~ x", {"family": "ordinal"}, "limit for categories"),
        ("passed ~ x", {"weights": "hours"}, "frequencies"),
        ("passed ~ x", {"link": "log"}, "no link 'log'"),
        ("passed ~ x", {"noise": "~ arm"}, "takes no noise="),
        ("passed ~ x", {"exposure": "hours"}, "takes no exposure="),
        ("calls ~ x", {"family": "poisson", "zeros": "~ 1"}, "zero_inflated_poisson"),
        ("calls ~ x", {"family": "poisson", "exposure": "log_hours"}, "above zero"),
        ("cost ~ x", {"family": "gamma", "noise": "~ amr"}, "Did you mean 'arm'"),
        ("cost ~ x", {"family": "gamma", "noise": "cost ~ arm"}, "no response"),
        ("passed ~ x", {"prior": {"coef": {"z": priors.Normal()}}}, "no coefficient"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(bm.DataError, match=message):
        glm.fit(formula, rows, **options)
