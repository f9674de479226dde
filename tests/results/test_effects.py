"""Means, effects and tests of a regression, against statsmodels, closed forms and refits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from checks import assert_mean
from scipy import stats
from scipy.special import expit

import bayesmodels as bm
from bayesmodels.reports.canvas import png
from benchmarks.calibration import checks as designs

rng = np.random.default_rng(0)
D, ETA = designs.rows(rng, 300)
D = D.assign(
    dummy=rng.integers(2, size=300),
    dose=rng.choice([0.5, 1, 2], 300),
    hours=rng.uniform(1, 3, 300),
    y=rng.normal(ETA),
    amount=rng.lognormal(ETA, 0.5),
    won=designs.bernoulli(rng, ETA, D),
    count=designs.poisson(rng, ETA, D),
    rating=designs.ordinal(rng, ETA, D),
    brand=designs.categorical(rng, ETA, D),
)


def linear(formula, frame=D, **options):
    return bm.linear.fit(formula, frame, random_seed=0, **options)


def best(formula, family, frame=D, **options):
    return bm.glm.fit(formula, frame, family=family, method="mle", random_seed=0, **options)


@pytest.mark.parametrize(
    ("response", "family", "options", "peer"),
    [
        ("won", "bernoulli", {}, smf.logit),
        ("won", "bernoulli", {"link": "probit"}, smf.probit),
        ("count", "poisson", {}, smf.poisson),
        ("rating", "categorical", {}, smf.mnlogit),
    ],
)
def test_slopes_and_dummies_are_statsmodels_marginal_effects(response, family, options, peer):
    formula = f"{response} ~ x + z + dummy"
    fit, theirs = best(formula, family, **options), peer(formula, D).fit(disp=False)
    ours = [fit.effects(name)["mean"].to_numpy() for name in ("x", "z", "dummy")]
    slopes, steps = (theirs.get_margeff(dummy=each).margeff for each in (False, True))
    np.testing.assert_allclose(np.squeeze(ours[:2]), slopes[:2], atol=2e-5)
    if family != "categorical":
        np.testing.assert_allclose(ours[2], steps[2], atol=2e-5)


def test_interactions_transforms_and_exposures_are_followed():
    formula = "count ~ x * arm + np.log(z) + I(x**2)"
    fit = best(formula.replace("np.", ""), "poisson", exposure="hours")
    theirs = smf.poisson(formula, D, exposure=D.hours).fit(disp=False)

    def at(**changes):
        return theirs.predict(D.assign(**changes), exposure=D.hours.to_numpy())

    for name in ("x", "z"):
        slopes = (at(**{name: D[name] + 1e-7}) - at(**{name: D[name] - 1e-7})) / 2e-7
        found = fit.effects(name, by="arm")["mean"]["slope"]
        np.testing.assert_allclose(found, slopes.groupby(D.arm).mean(), rtol=1e-4)
    means = pd.Series({arm: at(arm=arm).mean() for arm in "abc"})
    np.testing.assert_allclose(fit.means("arm")["mean"], means, rtol=1e-5)
    lift = fit.effects("arm", kind="ratio")["mean"]
    assert lift["c / b"] == pytest.approx(means.c / means.b, rel=1e-5)
    np.testing.assert_allclose(fit.expected(D).mean, at(), rtol=1e-4)


def test_a_slope_and_a_contrast_have_the_posterior_of_their_coefficient():
    fit = linear("y ~ x + arm", method="gibbs")
    coef = pd.DataFrame(fit.draws["coef"], columns=fit.problem.data.terms)
    for found, draws in (
        (fit.effects("x", prob=0.8).loc["slope"], coef.x),
        (fit.effects("arm", prob=0.8).loc["c - b"], coef["arm[T.c]"] - coef["arm[T.b]"]),
    ):
        wanted = [draws.mean(), draws.std(), *draws.quantile([0.1, 0.9]), np.mean(draws > 0)]
        np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_under_a_flat_prior_means_and_effects_have_the_classical_intervals():
    fit, theirs = linear("y ~ x * arm", prior="reference"), smf.ols("y ~ x * arm", D).fit()
    rows = {  # the average row of the design, with everyone in one arm
        "b": np.array([1, 1, 0, D.x.mean(), D.x.mean(), 0]),
        "c": np.array([1, 0, 1, D.x.mean(), 0, D.x.mean()]),
    }
    params = ["Intercept", "arm[T.b]", "arm[T.c]", "x", "x:arm[T.b]", "x:arm[T.c]"]
    for found, weights in (
        (fit.means("arm").loc["b"], rows["b"]),
        (fit.effects("arm").loc["c - b"], rows["c"] - rows["b"]),
    ):
        test = theirs.t_test(pd.Series(weights, params)[theirs.params.index].to_numpy())
        np.testing.assert_allclose([found.lower, found.upper], test.conf_int()[0], atol=1e-5)
    assert found.probability_greater == pytest.approx(stats.t.cdf(test.tvalue, 294), abs=1e-5)


def test_under_a_log_link_a_ratio_is_the_exponential_of_the_coefficient():
    fit = best("count ~ x + arm", "poisson")
    coef = dict(zip(fit.problem.data.terms, fit.point()["coef"], strict=True))
    assert fit.effects("x", kind="ratio")["mean"].item() == pytest.approx(np.exp(coef["x"]))
    assert fit.effects("x", kind="ratio").sd.isna().all()  # a point has no spread


def test_an_expected_probability_has_a_narrow_interval_and_a_prediction_has_not():
    fit = bm.glm.fit("won ~ x", D, random_seed=0)
    chances = expit(fit.draws["coef"] @ [1, 0.2])
    found = fit.expected({"x": [0.2]}).to_frame().iloc[0]
    assert [found.lower, found.upper] == pytest.approx(np.quantile(chances, [0.025, 0.975]))
    assert "extrapolates" in fit.expected({"x": [9]}).note


def test_weights_and_trials_give_the_answers_of_repeated_rows():
    formula, keys = "won ~ dose * arm", ["dose", "arm"]
    counted = D.groupby([*keys, "won"]).size().reset_index(name="n")
    totals = D.groupby(keys).won.agg(won="sum", n="size").reset_index()
    rows, weighted = best(formula, "bernoulli"), best(formula, "bernoulli", counted, weights="n")
    for fit in (weighted, best(formula, "binomial", totals, trials="n")):
        for name in keys:
            np.testing.assert_allclose(fit.effects(name), rows.effects(name), atol=1e-5)
            np.testing.assert_allclose(fit.means(name), rows.means(name), atol=1e-5)
    assert weighted.r2()["mean"] == pytest.approx(rows.r2()["mean"], abs=1e-5)


def test_categories_get_a_row_each_and_their_effects_cancel():
    for fit in (best("rating ~ x + arm", "ordinal"), best("brand ~ x + arm", "categorical")):
        response = fit.problem.data.response
        means, effects = fit.means("arm")["mean"], fit.effects("x", by="arm")["mean"]
        assert means.index.names == ["arm", response]
        np.testing.assert_allclose(means.groupby("arm").sum(), 1)
        np.testing.assert_allclose(effects.groupby("arm").sum(), 0, atol=1e-8)
        np.testing.assert_allclose(fit.expected(D.assign(arm="b")).mean.mean(0), means["b"])


def test_a_hurdle_counts_both_its_parts():
    sales = D.assign(revenue=D.amount * D.won)
    found = best("revenue ~ arm", "hurdle_gamma", sales).means("arm")["mean"]
    np.testing.assert_allclose(found, sales.groupby("arm").revenue.mean(), rtol=1e-4)


@pytest.mark.parametrize(("scale", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e7)])
def test_units_and_origins_change_nothing(scale, origin):
    formula, moved = "y ~ bs(x, df=5) + arm", D.assign(x=scale * D.x + origin)
    slopes = [
        linear(formula, each, method="mle").effects("x")["mean"].item() for each in (D, moved)
    ]
    assert slopes[1] * scale == pytest.approx(slopes[0], rel=1e-4)


def test_numbers_that_act_as_levels_are_compared_and_steps_have_no_slope():
    assert list(linear("y ~ C(dose)").effects("dose").index) == ["1 - 0.5", "2 - 0.5", "2 - 1"]
    assert linear("y ~ x + C(arm, Treatment('b'))").effects("x").attrs["caption"].endswith("of y")
    assert list(linear("y ~ dose").means("dose").index) == [0.5, 1, 2]
    for formula in ("y ~ I(x > 0)", "y ~ dose + I(dose > 1)", "y ~ sqrt(dose - 0.5)"):
        with pytest.raises(bm.DataError, match="at="):
            linear(formula).effects("dose" if "dose" in formula else "x")
    fit = linear("y ~ I(x > 0)", method="mle")
    step = np.diff(D.y.groupby(D.x > 0).mean()).item()
    assert fit.effects("x", at=[-1, 1])["mean"]["1 - -1"] == pytest.approx(step)
    assert "jumps" in linear("y ~ x + I(x > 0)").effects("x").attrs["caption"]


def test_arrays_and_curves_have_effects():
    fit = bm.linear.fit(D[["x", "z"]], D.y, method="mle")
    assert fit.effects("z")["mean"].item() == pytest.approx(fit.point()["coef"][2])
    curve = bm.curve.fit(D.x, D.y, size=2, method="mle")
    _, b, c = curve.power_coefficients()
    assert curve.effects("x")["mean"].item() == pytest.approx(b + 2 * c * D.x.mean(), rel=1e-5)


def test_a_chosen_curve_keeps_the_doubt_about_its_size():
    curve = bm.curve.fit(D.x, D.dummy, size=[0, 1], random_seed=0)
    line = bm.curve.fit(D.x, D.dummy, size=1, random_seed=0)
    chance, slopes = curve.comparison.probabilities[line.name], line.power_draws()[:, 1]
    found = curve.effects("x").iloc[0]
    assert curve.size == 0
    assert found.sd**2 + found["mean"] ** 2 == pytest.approx(
        chance * np.mean(slopes**2), rel=5 * np.sqrt(2 / (4000 * chance))
    )


def test_slips_are_named():
    fit = linear("y ~ log(z) + arm")
    for call, words in [
        (lambda: fit.effects("log(z)"), "not a term"),
        (lambda: fit.effects("arm", by="dose"), "no input 'dose'"),
        (lambda: fit.effects("arm", kind="lift"), "'ratio'"),
        (lambda: fit.means("arm", at=["d"]), "'d'"),
        (lambda: fit.expected(scale="dta"), "'data'"),
        (lambda: linear("I(y - 9) ~ arm").effects("arm", kind="ratio"), "above zero"),
        (lambda: linear("abs(y) ~ x").predict(scale="data"), "one-to-one"),
        (lambda: fit.test("arms"), "'arm'"),
    ]:
        with pytest.raises(bm.BayesModelsError, match=words):
            call()


def test_averages_hold_no_matrix_of_draws_by_rows():
    rng = np.random.default_rng(1)
    frame, eta = designs.rows(rng, 40_000)
    fit = linear("y ~ x * arm", frame.assign(y=eta + rng.normal(size=len(eta))))
    tracemalloc.start()
    fit.effects("x", by="arm"), fit.r2(), fit.residuals(), fit.check()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # a thousand draws of every row would take 320 MB


@pytest.mark.parametrize(
    ("formula", "term", "smaller"),
    [
        ("y ~ x + arm", "arm", "y ~ x"),
        ("y ~ x + C(arm, Sum)", "arm", "y ~ x"),
        ("y ~ 0 + arm + x", "arm", "y ~ x"),
        ("y ~ x * arm", "arm : x", "y ~ x + arm"),
        ("y ~ x * arm", "arm + x:arm", "y ~ x"),
        ("y ~ x + I(x**2)", "I(x ** 2)", "y ~ x"),
        ("log(amount) ~ bs(z, df=4)", "z", "log(amount) ~ 1"),
    ],
)
def test_a_test_is_against_the_model_fitted_without_the_term(formula, term, smaller):
    fit = linear(formula)
    assert fit.test(term).log == pytest.approx(fit.evidence().log - linear(smaller).evidence().log)


def test_a_test_keeps_the_rows_and_exposures():
    gappy = D.assign(z=D.z.mask(D.index < 30))
    options = {"family": "poisson", "exposure": "hours", "random_seed": 0}
    with pytest.warns(bm.DataWarning):
        fit = bm.glm.fit("count ~ x + z", gappy, **options)
    found, smaller = fit.test("z"), bm.glm.fit("count ~ x", D[30:], **options).evidence()
    error = 4 * np.hypot(found.se, smaller.se)
    assert found.log == pytest.approx(fit.evidence().log - smaller.log, abs=error)


def test_a_term_inside_an_interaction_is_not_tested_alone():
    with pytest.raises(bm.DataError, match="'x:arm'"):
        linear("y ~ x * arm").test("x")


def test_a_log_is_undone_as_a_lognormal():
    fit, new = linear("log(amount) ~ x"), {"x": [-1.0, 2.0]}
    eta, sigma = fit.draws["coef"] @ [[1, 1], new["x"]], fit.draws["sigma"][:, None]
    found, means = fit.predict(new, scale="data"), np.exp(eta + sigma**2 / 2)
    assert found.columns == ("amount",)
    np.testing.assert_allclose(found.mean, means.mean(axis=0))
    np.testing.assert_allclose(found.sd**2, np.exp(2 * eta + 2 * sigma**2).mean(0) - found.mean**2)
    np.testing.assert_allclose(found.quantile(0.9), np.exp(fit.predict(new).quantile(0.9)))
    np.testing.assert_allclose(fit.expected(new, scale="data").draws(), means)
    assert_mean(found.draws(), found.mean)


@pytest.mark.parametrize(
    "response",
    [
        "log10(amount + 1)",
        "log1p(amount / hours)",
        "sqrt(amount + 3)",
        "I(1 / (amount + 20))",
        "I(5 - log(amount))",
        "scale(amount)",
        "log(amount / (40 - amount))",
        "arcsinh(amount)",
        "I(amount ** (1 / 3))",
    ],
)
def test_any_transform_is_undone(response):
    fit, new = linear(f"{response} ~ x + hours"), D[:3]
    found = fit.predict(new, scale="data")
    draws = found.draws()
    again = fit.problem.read(new.assign(amount=found.quantile(0.5))).y
    np.testing.assert_allclose(again, fit.predict(new).quantile(0.5))
    assert_mean(draws, found.mean)
    assert_mean((draws - found.mean) ** 2, found.sd**2)
    assert_mean(draws <= found.quantile(0.2), 0.2)
    shares = found.predictive.marginals(slice(None)).cdf(found.quantile(0.2), np.arange(3))
    np.testing.assert_allclose(shares, 0.2, atol=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_fit_that_holds_no_rows_undoes_a_log_but_does_not_guess_a_sign():
    import dask.dataframe as dd

    parts = dd.from_pandas(D[["amount", "x", "y"]], 2)
    fits = (linear("log(amount) ~ x", each, method="mle") for each in (parts, D))
    np.testing.assert_allclose(*(fit.expected(D[:3], scale="data").mean for fit in fits))
    with pytest.raises(bm.BayesModelsError):
        linear("I(y**2) ~ x", parts).predict(D[:3], scale="data")


def test_fits_of_y_and_of_its_log_are_averaged_in_the_datas_units():
    mild, new = D.assign(amount=D.y + 40), {"x": [0.0]}
    fits = {name: linear(f"{name} ~ x", mild) for name in ("amount", "log(amount)")}
    comparison = bm.compare(fits)
    found, shares = comparison.predict(new), comparison.probabilities[list(fits)].to_numpy()
    assert shares.min() > 0.01
    parts = [fit.predict(new, scale="data") for fit in fits.values()]
    assert found.mean == pytest.approx(shares @ [part.mean for part in parts])
    assert_mean(found.draws() <= found.quantile(0.1), 0.1)
    # The units do not hang on the weights, though here the log has them all.
    lopsided = bm.compare([linear(f"{name} ~ x") for name in fits])
    assert lopsided.predict(new).columns == ("amount",)


def test_r2_and_residuals_of_least_squares_are_the_classical_ones():
    fit, theirs = linear("y ~ x + arm", method="mle"), smf.ols("y ~ x + arm", D).fit()
    assert fit.r2()["mean"] == pytest.approx(theirs.rsquared)
    np.testing.assert_allclose(fit.residuals(), theirs.resid / theirs.resid.std(ddof=0), atol=1e-8)
    whole = linear("y ~ x + arm").r2()
    assert whole.lower < theirs.rsquared < whole.upper


@pytest.mark.parametrize("name", [name for name in designs.SOUND if name.startswith("glm")])
def test_every_family_has_normal_residuals_an_r2_and_plots(name):
    fit = designs.SOUND[name](np.random.default_rng(0))
    assert stats.kstest(fit.residuals(), "norm").pvalue > 1e-4
    assert 0 < fit.r2().lower < fit.r2().upper < 1
    assert fit.plot("x", by="arm").axes
    assert fit.plot("arm").axes
    assert fit.plot_residuals("arm").axes
    assert png(fit.plot_residuals()).startswith(b"\x89PNG")


def test_the_plotted_line_and_band_are_the_means():
    fit = linear("y ~ x * arm + z")
    line = next(each for each in fit.plot("x", by="arm").axes[0].lines if each.get_label() == "b")
    means = fit.means("x", by="arm", at=line.get_xdata()).xs("b", level="arm")
    assert np.all(np.abs(line.get_ydata() - means["mean"]) < 5 * means.sd / np.sqrt(500))
