"""The normal model against SciPy's densities, numerical integration and known posteriors."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from checks import SIGMAS, assert_evidence, assert_mean, assert_same_posterior
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels import normal
from bayesmodels.core.arrays import log_mean_exp
from bayesmodels.data.tables.table import read_table
from bayesmodels.families.factors.normal.gaps import IncompleteSample
from bayesmodels.priors import Normal, NormalGamma, NormalInverseWishart
from bayesmodels.symbolic.compiling import interpreted

rng = np.random.default_rng(0)
COV = np.array([[2, 1.3, -0.1], [1.3, 1, 0], [-0.1, 0, 3]])
X = rng.multivariate_normal([1, -2, 0], COV, 14)
PRIOR = NormalInverseWishart([0, -1, 0.5], 0.7, COV + 0.5, 4.6)
KNOWN = {"neither": {}, "mean": {"mean": [1, -2, 0]}, "cov": {"cov": COV}}


@pytest.mark.parametrize("known", KNOWN)
def test_bayes_rule_holds_at_every_point(known):
    """evidence = likelihood x prior / posterior, anywhere, only if all of them are right."""
    fit = normal.fit(X, prior=PRIOR, random_seed=0, **KNOWN[known])
    posterior = fit.distribution
    for mean, cov in list(zip(*fit.problem.parameters(fit.draws), strict=True))[:3]:
        log = stats.multivariate_normal.logpdf(X, mean, cov).sum()
        if known != "cov":
            log += stats.invwishart.logpdf(cov, 4.6, COV + 0.5) - posterior["cov"].logpdf(cov)
        if known != "mean":
            log += stats.multivariate_normal.logpdf(mean, PRIOR.mean, cov / 0.7)
            centre = fit.point()["mean"]
            log -= stats.multivariate_normal.logpdf(mean, centre, cov / 14.7)
        assert fit.evidence().log == pytest.approx(log)
    for name, draws in fit.draws.items():
        assert_mean(draws, fit.point()[name])


@pytest.mark.parametrize("known", KNOWN)
def test_loo_and_the_predictive_are_ratios_of_evidences(known):
    def fitted(x):
        return normal.fit(x, prior=PRIOR, draws=1, **KNOWN[known])

    x = np.vstack([X, [3e4, 0, 0]])  # the outlier holds up a direction by itself
    whole = fitted(x)
    for row in (0, 14):
        rest = fitted(np.delete(x, row, axis=0))
        ratio = whole.evidence().log - rest.evidence().log
        assert whole.loo().pointwise[row] == pytest.approx(ratio, rel=1e-6)
        assert rest.log_predictive(x[[row]]).item() == pytest.approx(ratio, rel=1e-6)
    pieces = fitted(X[:1]).update(X[1:5]).update(X[5:])
    pd.testing.assert_frame_equal(pieces.summary(), fitted(X).summary())


@pytest.mark.parametrize(
    ("prior", "density", "method"),
    [
        ("flat", lambda mean, var: 1, "exact"),
        ("jeffreys", lambda mean, var: var**-1.5, "exact"),
        ("reference", lambda mean, var: 1 / var, "exact"),
        (
            NormalGamma(0, 2, 3, 4),
            lambda m, v: stats.invgamma.pdf(v, 3, scale=4) * stats.norm.pdf(m, 0, (v / 2) ** 0.5),
            "exact",
        ),
        (
            {"mean": Normal(0, 0.5), "cov": NormalInverseWishart(0, 1, 8, 6)},
            lambda m, v: stats.invgamma.pdf(v, 3, scale=4) * stats.norm.pdf(m, 0, 0.5),
            "gibbs",
        ),
    ],
)
def test_one_column_equals_its_integral(prior, density, method):
    fit = normal.fit(X[:, 0], prior=prior, random_seed=0)
    mean, log_var = np.mgrid[-9:11:0.02, -3:7:0.02]
    var = np.exp(log_var)
    joint = stats.norm.pdf(X[:, :1, None], mean, var**0.5).prod(axis=0) * density(mean, var)
    weights = joint * var / (joint * var).sum()
    expected = {"mean": (weights * mean).sum(), "cov": (weights * var).sum()}
    assert fit.method == method
    for name, draws in fit.draws.items():
        assert_mean(draws, expected[name], np.nan_to_num(fit.diagnostics.ess_bulk, nan=4000))
        if method == "exact":
            assert fit.distribution[name].mean() == pytest.approx(expected[name], rel=1e-4)
    mode = fit.point("map")
    assert mode["mean"].item() == pytest.approx(mean.flat[joint.argmax()], abs=0.02)
    assert mode["cov"].item() == pytest.approx(var.flat[joint.argmax()], rel=0.02)
    if not isinstance(prior, str):
        assert_evidence(fit.evidence(), np.log((joint * var).sum() * 0.02**2), 1e-6)


def test_the_reference_prior_gives_students_interval(reference):
    sleep = reference("sleep")
    gains = sleep.extra.to_numpy()[10:] - sleep.extra.to_numpy()[:10]
    found = normal.fit(gains, prior="reference").interval("mean").iloc[0]
    np.testing.assert_allclose(found, stats.ttest_1samp(gains, 0).confidence_interval())


def test_the_marginals_of_cov_are_those_of_the_inverse_wishart():
    fit, size = normal.fit(X, prior=PRIOR), 100_000
    table, wishart = fit.summary(0.8).iloc[3:], fit.distribution["cov"]
    np.testing.assert_allclose(table["mean"], wishart.mean().ravel())
    np.testing.assert_allclose(table["sd"] ** 2, wishart.var().ravel())
    draws = wishart.rvs(size, random_state=0).reshape(size, -1)
    for column, share in (("10%", 0.1), ("90%", 0.9)):
        below = (draws <= table[column].to_numpy()).mean(axis=0)
        np.testing.assert_allclose(below, share, atol=SIGMAS * np.sqrt(0.09 / size))


@pytest.mark.parametrize("known", KNOWN)
def test_gibbs_agrees_with_the_closed_form(known):
    exact, gibbs = (
        normal.fit(X, method=m, random_seed=0, **KNOWN[known]) for m in ("auto", "gibbs")
    )
    assert_same_posterior(gibbs, exact)
    assert_evidence(gibbs.evidence("bridge"), exact.evidence().log)


def test_missing_cells_are_integrated_out():
    """The complete rows' exact posterior, weighted by the other rows' likelihood, is the answer."""
    rng = np.random.default_rng(1)
    gappy = np.vstack([X, rng.multivariate_normal([1, -2, 0], COV, 10)])
    gappy[14:21, 1:], gappy[21:23, 0], gappy[23] = np.nan, np.nan, np.nan
    fit = normal.fit(gappy, prior=PRIOR, random_seed=0)
    complete = normal.fit(X, prior=PRIOR, draws=25_000, random_seed=0)
    logs = fit.problem.log_likelihood(complete.draws, np.arange(14, 23)).sum(axis=1)
    weights = np.exp(logs - log_mean_exp(logs))
    assert (fit.method, len(fit.problem.observed)) == ("gibbs", 23)
    error = weights.std() / np.sqrt(len(weights))
    assert_evidence(fit.evidence(), complete.evidence().log + log_mean_exp(logs), error)
    for name, draws in fit.draws.items():
        expected = np.average(complete.draws[name], axis=0, weights=weights)
        assert_mean(draws, expected, fit.diagnostics.ess_bulk * 0.8)
    filled = fit.impute()
    np.testing.assert_allclose(filled.mean[:14], X)
    assert np.array_equal(filled.sd > 1e-12, np.isnan(gappy))


@pytest.mark.slow
def test_columns_that_are_never_seen_together_fall_to_nuts():
    x = np.random.default_rng(2).normal(size=(200, 2))
    x[:100, 0], x[100:, 1] = np.nan, np.nan
    fit = normal.fit(x, random_seed=0)
    assert fit.method == "nuts"
    assert_mean(fit.draws["mean"], np.nanmean(x, axis=0), fit.diagnostics.ess_bulk)


def test_the_default_interval_is_close_to_students():
    x = X[:6, 0]
    half = stats.t.ppf(0.975, 7) * x.std(ddof=1) / np.sqrt(6.1)
    np.testing.assert_allclose(
        normal.fit(x).interval("mean").iloc[0], [x.mean() - half, x.mean() + half]
    )


def test_compressed_rows_keep_the_likelihood_and_the_expected_statistics():
    rng = np.random.default_rng(1)
    x = rng.multivariate_normal([1, -2, 0], COV, 60)
    x[:20, :2], x[20:22, 1], x[22:40, 2] = np.nan, np.nan, np.nan
    data, mean, precision = (
        IncompleteSample.of(read_table(x)),
        np.array([1.5, -2, 0.3]),
        np.linalg.inv(COV),
    )
    direct = sum(
        stats.multivariate_normal.logpdf(row[seen], mean[seen], COV[seen][:, seen])
        for row, seen in zip(x, ~np.isnan(x), strict=True)
    )
    root = np.linalg.inv(np.linalg.cholesky(COV))
    assert data.log_likelihood(mean[None], root[None]) == pytest.approx(direct)
    drawn = [data.drawn_moments(mean, precision, rng).scatter_about(mean) for _ in range(2000)]
    assert_mean(np.array(drawn), data.expected_moments(mean, precision).scatter_about(mean))


def test_maximum_likelihood_with_a_monotone_gap_is_andersons():
    x = X[:, :2].copy()
    x[9:, 1] = np.nan
    slope, intercept = np.polyfit(*x[:9].T, 1)
    point = normal.fit(x, method="mle").point()
    np.testing.assert_allclose(point["mean"], [x[:, 0].mean(), intercept + slope * x[:, 0].mean()])
    np.testing.assert_allclose(point["cov"][0], x[:, 0].var() * np.array([1, slope]), rtol=1e-6)


def test_a_missing_cell_is_predicted_from_the_rest_of_its_row():
    fit = normal.fit(pd.DataFrame(X, columns=list("abc")))
    prediction = fit.predict(pd.DataFrame({"c": [1.0], "b": [np.nan], "a": [5.0], "extra": ["z"]}))
    b = np.linspace(-20, 20, 20_001)
    density = np.exp(fit.log_predictive(pd.DataFrame({"a": 5.0, "b": b, "c": 1.0})).to_numpy())
    mean = np.average(b, weights=density)
    sd = np.sqrt(np.average((b - mean) ** 2, weights=density))
    np.testing.assert_allclose([prediction.mean[0], prediction.sd[0]], [[5, mean, 1], [0, sd, 0]])
    margin = fit.log_predictive([[5, np.nan, 1]]).item()
    assert margin == pytest.approx(np.log(integrate.trapezoid(density, b)))


@pytest.mark.parametrize("share", [0.0, 0.45])
def test_the_default_prior_does_not_swamp_small_noise(share):
    own = np.random.default_rng(1)
    x = own.normal(0, 1e3, (400, 1)) + own.normal(0, [1e-6, 1, 1, 1, 1, 1, 1], (400, 7))
    x[:, 2:][own.random((400, 5)) < share] = np.nan
    x[:, 0] += 1e3
    cov = normal.fit(x, method="map").point()["cov"]
    assert np.sqrt(cov[1, 1] - cov[0, 1] ** 2 / cov[0, 0]) == pytest.approx(1, rel=0.15)


def test_norris(reference):
    cov = normal.fit(reference("nist/norris")[["x", "y"]]).point()["cov"]
    assert np.sqrt(cov[1, 1] - cov[0, 1] ** 2 / cov[0, 0]) == pytest.approx(0.885, rel=0.15)


@pytest.mark.parametrize("gaps", [0, 3])
def test_units_and_offsets_change_nothing(gaps):
    x, units, offsets = X.copy(), np.array([1e-9, 1e9, 1]), np.array([0, 0, 1e9])
    x[:gaps, 1] = np.nan
    plain, moved = (normal.fit(each, random_seed=0) for each in (x, x * units + offsets))
    kind = "map" if gaps else "mean"  # other data have other draws
    before, after = plain.point(kind), moved.point(kind)
    np.testing.assert_allclose((after["mean"] - offsets) / units, before["mean"], atol=1e-5)
    np.testing.assert_allclose(after["cov"] / np.outer(units, units), before["cov"], atol=1e-5)
    jacobian = np.sum(~np.isnan(x) * np.log(units))
    error = 4 * np.hypot(plain.evidence().se, moved.evidence().se) + 1e-4
    assert moved.evidence().log + jacobian == pytest.approx(plain.evidence().log, abs=error)
    again = normal.fit(x, prior=plain.prior, random_seed=0)
    pd.testing.assert_frame_equal(again.summary(), plain.summary())


def test_scant_data_give_finite_answers():
    rng = np.random.default_rng(1)
    wide = normal.fit(rng.normal(size=(4, 7)))
    assert np.isfinite([wide.evidence().log, wide.loo().elpd, *wide.summary()["mean"]]).all()
    assert normal.fit([3.0], cov=4).summary().iloc[0, :2].tolist() == pytest.approx(
        [3, 2], rel=0.01
    )
    with pytest.warns(bm.ConvergenceWarning, match="boundary"):
        wide.bic()


def test_a_sharp_hypothesis_has_its_likelihood_as_evidence():
    columns = pd.Index(list("abc"))
    frame, cov = pd.DataFrame(X, columns=columns), pd.DataFrame(COV, columns, columns)
    sharp = normal.fit(frame, {"c": 0, "b": -2, "a": 1}, cov.iloc[::-1, ::-1])
    expected = stats.multivariate_normal.logpdf(X, [1, -2, 0], COV).sum()
    assert sharp.evidence().log == pytest.approx(expected)
    assert bm.compare([sharp, normal.fit(frame)]).best == sharp.name


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1.0], {}, "only one row"),
        ({"a": [0, 0, 0], "b": [1, 2, 4]}, {}, "constant columns 'a'"),
        ({"a": X[:, 0], "b": 2 * X[:, 0]}, {}, "collinear"),
        ({"a": X[:, 0], "b": 2 * X[:, 0]}, {"prior": "jeffreys"}, "improper"),
        (X[:3], {"prior": "reference", "method": "nuts"}, "only 3 complete rows"),
        (X[:7], {"prior": "flat", "method": "gibbs"}, "only 7 complete rows"),
        (X, {"mean": [1, 2]}, "mean has shape"),
        (X, {"mean": "middle"}, "must be numbers"),
        (X, {"mean": np.nan}, "must be finite"),
        ([2.0, 2.0], {"mean": 2}, "never differ from the given mean"),
        (X, {"mean": 0, "cov": 1, "prior": "flat"}, "nothing is unknown"),
        (X, {"prior": {"cov": Normal()}}, "normal's cov cannot use"),
        (X, {"cov": -1}, "positive definite"),
        (X, {"prior": NormalInverseWishart(0, 1, 1, 2)}, "nu must be above 2"),
        (X, {"prior": {"maen": Normal()}}, "Did you mean 'mean'"),
        (X, {"prior": "referense"}, "Did you mean 'reference'"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises(bm.DataError, match=message):
        normal.fit(x, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": PRIOR},
        {"prior": "flat"},
        {"prior": {"mean": Normal(1, 2)}},
        {"cov": COV},
        {"mean": 1},
    ],
)
def test_the_samplers_density_is_the_built_models(options):
    rng = np.random.default_rng(1)
    x = X.copy()
    x[:2, 0], x[2, 1:] = np.nan, np.nan
    fit = normal.fit(x, method="map", **options)
    space, fast = fit.problem._coordinates, fit.problem.density.model()
    slow = pm.model.transform.conditioning.remove_value_transforms(fit.model)
    theta = rng.normal(0, 0.3, (1, space.size))
    named = space.constrain(theta)
    (found,) = interpreted(fast.value_vars, [fast.logp()])(theta[0])
    (built,) = interpreted(slow.value_vars, [slow.logp()])(
        *(named[v.name][0] for v in slow.free_RVs)
    )

    def distinct(point):
        parts = space.constrain(point[None])
        return np.concatenate(
            [v[0][np.tril_indices(3)] if n == "cov" else v[0] for n, v in parts.items()]
        )

    steps = 1e-6 * np.eye(theta.size)
    slopes = [(distinct(theta[0] + h) - distinct(theta[0] - h)) / 2e-6 for h in steps]
    assert found == pytest.approx(built + np.linalg.slogdet(slopes)[1], abs=1e-6)
    assert found == pytest.approx(space.log_density(theta)[0])


@pytest.mark.parametrize("options", [{}, {"cov": COV}, {"method": "gibbs", "random_seed": 0}])
def test_an_empty_row_changes_no_score_and_keeps_its_place_when_imputed(options):
    holed = np.insert(X, 3, np.nan, axis=0)
    fit, plain = normal.fit(holed, **options), normal.fit(X, **options)
    assert fit.evidence().log == plain.evidence().log
    assert list(fit.loo().pointwise.index) == list(fit.log_predictive(holed).index)
    filled = fit.impute()
    lower, upper = filled.interval()
    np.testing.assert_allclose(filled.mean[3], plain.predict().mean[0])
    for each in (filled.mean, lower, upper):
        np.testing.assert_array_equal(np.delete(each, 3, axis=0), X)
    assert fit.update(holed).impute().mean.shape == (30, 3)


def test_two_rows_give_about_students_interval():
    """The conjugate default would give a third of its width, and cover three times in four."""
    fit = normal.fit([1.0, 2.0], random_seed=1)
    errors = np.abs(fit.draws["mean"][:, 0] - 1.5) / 0.5
    # The intervals scale with the rows, so Student's t with one degree of freedom gives coverage.
    assert 0.92 < 1 - 2 * stats.t.sf(np.quantile(errors, 0.95), 1) < 0.97
    assert fit.diagnostics.ok


def test_em_that_runs_out_of_steps_is_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.factors.normal.mode.MOST_EM_STEPS", 2)
    with pytest.warns(bm.ConvergenceWarning, match="did not converge"):
        normal.fit(np.where(X > 2, np.nan, X), method="mle")


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ([1.0, 2.0], {"prior": "reference"}),
        ([1.0, 1.0, 1.0, 5.0], {"prior": "reference"}),
        ([1.0], {"prior": "flat", "cov": 1}),
    ],
)
def test_loo_is_refused_if_the_other_rows_leave_the_posterior_improper(x, options):
    with pytest.raises(bm.MethodError, match="given the others is improper"):
        normal.fit(x, **options).loo()


def test_the_kernel_gives_minus_infinity_where_it_overflows():
    from bayesmodels.families.factors.normal.kernel import value_and_gradient

    data = np.array([[1.0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0], [1, 1, 1]])
    value, gradient = value_and_gradient(np.array([0.0, 1e4]), data, np.array([1, 1, 1]))
    assert (value, gradient.tolist()) == (-np.inf, [0, 0])
