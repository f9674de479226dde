from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import make_smoothing_spline

import bayesmodels as bm
from bayesmodels import curve, priors
from bayesmodels.reports.canvas import png

BASES = ["polynomial", "rbf", "spline"]


def cubic(seed, rows=50):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 3, rows)
    return x, 1 + x - 2 * x**2 + 0.7 * x**3 + rng.normal(0, 0.5, rows)


x, y = cubic(0)


@pytest.mark.slow
def test_the_evidence_finds_a_cubic_nine_times_in_ten():
    assert np.mean([curve.fit(*cubic(seed)).size == 3 for seed in range(20)]) >= 0.9


@pytest.mark.parametrize(("name", "degree"), [("norris", 1), ("pontius", 2), ("filip", 10)])
def test_nist_to_seven_digits(reference, name, degree):
    rows, certified = reference(f"nist/{name}"), reference("nist/certified_coefficients")
    found = curve.fit(rows.x, rows.y, size=degree, method="mle").power_coefficients()
    np.testing.assert_allclose(found, certified.estimate[certified.dataset == name], rtol=1e-7)


def test_power_coefficients_give_the_same_curve():
    fit, new = curve.fit(x, y, size=5), np.linspace(-4, 5, 7)
    powers = np.vander(new, 6, increasing=True)
    np.testing.assert_allclose(powers @ fit.power_coefficients(), fit.predict(new).mean)
    assert fit.power_draws().shape == (4000, 6)
    with pytest.raises(bm.MethodError, match="Only a polynomial"):
        curve.fit(x, y, "spline", 5).power_coefficients()


def test_a_spline_with_a_knot_at_each_row_is_the_smoothing_spline():
    """They differ only by the wide prior on the line, whose pull falls with the noise variance."""
    order, new = np.argsort(x), np.linspace(x.min(), x.max(), 31)
    fit = curve.fit(10 * x, y, "spline", len(x), prior=priors.Ridge(30e4, 1e4))
    theirs = make_smoothing_spline(10 * x[order], y[order], lam=30.0)
    np.testing.assert_allclose(fit.predict(10 * new).mean, theirs(10 * new), atol=1e-5)
    beyond = fit.predict([40, 50, 60]).mean
    assert beyond[1] == pytest.approx(beyond[[0, 2]].mean())


@pytest.mark.parametrize("basis", BASES)
def test_the_evidence_at_fixed_precisions_is_a_dense_normal(basis):
    fit = curve.fit(x, y, basis, 6, prior=priors.Ridge(0.5, 4.0))
    columns = fit.model["X"].get_value()
    line, bends = 2.5 * y.std() * columns[:, :2], columns[:, 2:]
    cov = line @ line.T + bends @ bends.T / 0.5 + np.eye(len(x)) / 4
    assert fit.evidence().log == pytest.approx(
        stats.multivariate_normal.logpdf(y - y.mean(), cov=cov)
    )


def test_with_their_bends_off_all_bases_have_the_evidence_of_a_line():
    prior = priors.Ridge(1e14, 1.0)
    line = curve.fit(x, y, size=1, prior=prior).evidence().log
    for basis in BASES:
        assert curve.fit(x, y, basis, 6, prior=prior).evidence().log == pytest.approx(line)


def test_the_basis_is_chosen_under_one_prior(tmp_path):
    fit = curve.fit(x, y, BASES, range(3, 7))
    assert (fit.basis, fit.size, len(fit.comparison.fits)) == ("polynomial", 3, 12)
    assert len({each.prior for each in fit.comparison.fits.values()}) == 1
    loaded = bm.load(fit.save(tmp_path / "curve.nc"))
    pd.testing.assert_series_equal(loaded.comparison.probabilities, fit.comparison.probabilities)
    for figure in (loaded.plot(), loaded.plot_stiffness(), loaded.plot_evidence()):
        assert png(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize("basis", ["rbf", "spline"])
def test_the_automatic_range_grows_to_follow_fine_detail(basis):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 1, 600)
    fit = curve.fit(t, np.sin(130 * t) + rng.normal(0, 0.1, 600), basis)
    assert fit.size > 50
    assert fit.point()["sigma"] == pytest.approx(0.1, rel=0.15)


def test_an_evidence_that_still_rises_at_the_cap_is_flagged():
    t = np.linspace(-1, 1, 400)
    with pytest.warns(bm.ConvergenceWarning, match="still rising"):
        curve.fit(t, np.abs(t) + np.random.default_rng(0).normal(0, 1e-4, 400))


@pytest.mark.parametrize("options", [{"method": "mle"}, {"hyper": "ml2"}, {"hyper": "map2"}])
def test_a_sweep_takes_point_estimates_and_tuning(options):
    fit = curve.fit(x, y, size=range(6), **options)
    assert fit.size == 3
    assert fit.evidence().tuned == ("hyper" in options)
    tolerance = 1e-9 if "method" in options else 0.02
    np.testing.assert_allclose(fit.power_coefficients()[::-1], np.polyfit(x, y, 3), atol=tolerance)


def test_an_executor_changes_nothing():
    with ThreadPoolExecutor(2) as pool:
        spread = curve.fit(x, y, size=range(5), random_seed=1, executor=pool)
    serial = curve.fit(x, y, size=range(5), random_seed=1)
    np.testing.assert_array_equal(spread.draws["coef"], serial.draws["coef"])


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_offsets_change_nothing(basis, unit, shift):
    plain, moved = (
        curve.fit(x, y, basis, 6),
        curve.fit(x / unit + shift, y * unit + shift, basis, 6),
    )
    assert moved.evidence().log == pytest.approx(plain.evidence().log - 50 * np.log(unit), abs=1e-3)


@pytest.mark.parametrize("basis", BASES)
def test_tied_rows_and_more_functions_than_values(basis):
    tied = np.round(x / 2)
    fit = curve.fit(tied, y, basis, 8)
    means = pd.Series(y).groupby(tied).mean()
    prediction = fit.predict(means.index)
    assert np.all(np.abs(prediction.mean - means) < prediction.sd)
    assert curve.fit(tied, y, basis).size <= len(means)


def test_names_and_gaps_reach_the_fit():
    frame = pd.DataFrame({"dose": x, "yield": y}).mask(lambda f: f == x[3])
    with pytest.warns(bm.DataWarning, match="dose") as caught:
        fit = curve.fit(frame.dose, frame["yield"], size=range(4))
    assert len(caught) == 1
    assert fit.predict(frame.dropna().iloc[:, ::-1]).index.equals(frame.index.drop(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((x, y, "splines"), "Did you mean 'spline'"),
        ((x, y, "spline", 2), "at least 3"),
        ((x, y, "polynomial", 10**6), "limit"),
        ((np.c_[x, x], y), "one column"),
        ((0 * x + 0.1, y), "constant"),
        ((x[:1], y[:1]), "one row"),
        ((x, y[1:]), "lengths"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(bm.DataError, match=message):
        curve.fit(*arguments)


def test_the_band_of_a_chosen_curve_allows_for_the_choice():
    """Its ends are quantiles of the mixture of the candidates' posteriors."""
    own = np.random.default_rng(5)
    x = own.uniform(0, 6, 15)
    fit = curve.fit(x, own.normal(np.sin(x), 0.3), size=range(2, 8), random_seed=1)
    lower, upper = fit.band([x.max()]).iloc[0][["mean_lower", "mean_upper"]]
    inside = 0.0
    for name, chance in fit.comparison.probabilities.items():
        values = np.polynomial.polynomial.polyval(
            x.max(), fit.comparison.fits[name].power_draws().T
        )
        inside += chance * np.mean((lower < values) & (values < upper))
    assert inside == pytest.approx(0.95, abs=4 * np.sqrt(0.05 * 0.95 / 1000))


@pytest.mark.parametrize("inputs", [x, pd.Series(x, name="dose")], ids=["array", "named"])
def test_a_labelled_prior_is_matched_to_the_terms_of_the_basis(inputs):
    means = pd.Series({"degree 2": 3.0, "Intercept": 1.0, "slope": 2.0})
    fit = curve.fit(inputs, y, size=2, prior={"coef": priors.Normal(means, 1e-6)}, random_seed=0)
    np.testing.assert_allclose(fit.posterior.draws["coef"].mean(axis=0), [1, 2, 3], atol=1e-5)
