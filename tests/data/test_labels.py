"""What has labels is matched by label, whatever their type, or refused."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesmodels as bm
from bayesmodels import beta_bernoulli, dirichlet_categorical, kalman, linear, priors
from bayesmodels.data.times.series import read_series
from bayesmodels.families.series.options import checked_problem

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 2))
Y = X @ [1.0, -3.0] + rng.normal(0, 0.1, 30)
NAMED = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [5, 2], ["a", "b"], [400.5, 401.5]])
def test_columns_are_matched_whatever_their_labels(labels):
    frame = pd.DataFrame(X, columns=labels)
    fit, swapped = linear.fit(frame, Y, method="mle"), frame[labels[::-1]]
    expected = fit.predict().mean
    for new in (swapped, swapped.assign(extra=1.0), dict(swapped.items())):
        np.testing.assert_allclose(fit.predict(new).mean, expected)
    np.testing.assert_allclose(fit.predict(swapped.iloc[3]).mean, expected[3:4])
    np.testing.assert_allclose(fit.predict(X).mean, expected)
    for wrong in (frame.set_axis([7, 8], axis="columns"), pd.Series([1.0, 2.0], [7, 8])):
        with pytest.raises(bm.DataError, match="no column"):
            fit.predict(wrong)
    rows = bm.normal.fit(frame)
    np.testing.assert_allclose(rows.log_predictive(swapped), rows.log_predictive(frame))


def test_an_array_has_no_labels_to_match():
    frame = pd.DataFrame(X, columns=[1, 0])
    fit = linear.fit(X, Y, method="mle")
    np.testing.assert_allclose(fit.predict(frame).mean, fit.predict().mean)


def test_a_formula_reads_numbered_columns():
    frame = pd.DataFrame(np.c_[X, Y])
    fit = linear.fit("`2` ~ .", frame, method="mle")
    np.testing.assert_allclose(fit.predict(frame[[1, 0]]).mean, fit.predict().mean)


@pytest.mark.parametrize("wrap", [dict, pd.Series, lambda d: pd.Series(d).to_xarray()])
@pytest.mark.parametrize("labels", ["xyz", (0, 1, 2), (2.0, 3.0, 7.0)])
def test_a_dirichlet_prior_is_matched_by_category(wrap, labels):
    x, y, z = labels
    prior = priors.Dirichlet(wrap({z: 100, y: 1, x: 2}))
    for each, total in ((prior, [4, 2, 101]), (prior.widened(0.5), [10, 5, 401])):
        fit = dirichlet_categorical.fit([x, x, y, z], prior=each)
        np.testing.assert_allclose(fit.distribution.alpha, total)
    with pytest.raises(bm.DataError, match="has the unknown"):
        dirichlet_categorical.fit([x, y], prior=prior)


def test_a_prior_for_groups_is_matched_by_label_and_printed_with_it():
    def fit(alpha):
        return beta_bernoulli.fit([1, 2], [10, 10], ["B", "A"], priors.Beta(alpha, 1))

    for each in (fit(pd.Series({"B": 50, "A": 3})), fit([3, 50])):
        np.testing.assert_allclose(each.summary()["mean"], [5 / 14, 51 / 61])
        assert "alpha={'A': 3, 'B': 50}" in str(each.prior)
    with pytest.raises(bm.DataError, match="lacks 'A'"):
        fit({"B": 50, "C": 3})


@pytest.mark.parametrize("wrap", [dict, pd.Series])
def test_trials_to_predict_are_matched_by_group(wrap):
    fit = beta_bernoulli.fit([1, 7], [8, 8], ["A", "B"], priors.Beta(1, 1))
    trials = wrap({"B": 100, "A": 10})
    np.testing.assert_allclose(fit.predict(trials=trials).mean, [2, 80])
    np.testing.assert_allclose(fit.predict(["A", "B", "A"], trials=trials).mean, [2, 80, 2])
    np.testing.assert_allclose(fit.predict(pd.Series(["A", "B"]), trials=trials).mean, [2, 80])
    with pytest.raises(bm.DataError, match="'C'"):
        fit.predict(trials=wrap({"C": 100, "A": 10}))


MEAN = pd.Series({"a": 5.0, "b": -5.0})
SCALE = pd.DataFrame([[1.0, 0.5], [0.5, 9.0]], MEAN.index, MEAN.index)
COEF = pd.Series({"Intercept": 1.0, "a": 5.0, "b": -5.0})
OPTIONS = {"method": "map", "random_seed": 0}
FITS = {
    "linear": lambda f: linear.fit(NAMED, Y, prior={"coef": priors.Normal(f(COEF), 0.01)}),
    "conjugate": lambda f: linear.fit(NAMED, Y, prior=priors.NormalGamma(f(COEF), 50, 1, 1)),
    "glm": lambda f: bm.glm.fit(NAMED, Y > 0, prior={"coef": priors.Normal(f(COEF))}, **OPTIONS),
    "normal": lambda f: bm.normal.fit(
        NAMED, prior=priors.NormalInverseWishart(f(MEAN), 9, f(SCALE), 4)
    ),
    "gmm": lambda f: bm.gmm.fit(
        NAMED, 1, prior=priors.NormalInverseWishart(f(MEAN), 9, f(SCALE), 4)
    ),
    "pca": lambda f: bm.pca.fit(NAMED, 0, prior=bm.pca.LowRank(f(MEAN), 9, 1, 1), **OPTIONS),
}


@pytest.mark.parametrize("entry", FITS)
def test_a_prior_on_terms_or_columns_is_matched_by_label(entry):
    def backwards(value):
        return value.iloc[::-1] if value.ndim == 1 else value.iloc[::-1, ::-1]

    plain, labelled = FITS[entry](np.asarray), FITS[entry](backwards)
    assert labelled.prior == plain.prior
    assert "'a': 5, 'b': -5" in str(plain.prior)
    with pytest.raises(bm.DataError, match="lacks 'a'"):
        FITS[entry](lambda value: value.rename({"a": "c"}))


def test_the_parts_of_a_system_and_its_priors_are_matched_by_label():
    states = ["level", "slope"]
    transition = pd.DataFrame([[1, 1], [0, 1]], states, states)
    loadings = pd.DataFrame([[1, 0], [2, 3]], MEAN.index, states)
    start = pd.Series([4.0, 0.1], states)
    parts = transition, 1, loadings, SCALE, start, 1, 0, MEAN
    plain = kalman.System(*map(np.asarray, parts))
    mixed = kalman.System(transition, 1, loadings.iloc[::-1, ::-1], SCALE, start[::-1], 1, 0, MEAN)
    expected = kalman.fit(X, system=plain).evidence().log
    for y in (NAMED, NAMED[["b", "a"]]):
        assert kalman.fit(y, system=mixed).evidence().log == pytest.approx(expected)
    with pytest.raises(bm.DataError, match="lacks 'c'"):
        kalman.fit(NAMED.rename(columns={"a": "c"}), system=mixed)
    noise = {"observation_sd": priors.HalfNormal({"b": 2, "a": 1})}
    learned = checked_problem(NAMED, 0, 0, 0, None, noise, kalman.System(1, 1, 1, None, 0, 1))
    assert learned.prior["observation_sd"].sigma == (1, 2)
    model = checked_problem(Y, False, None, 0, NAMED, {"coef": priors.Normal(MEAN[::-1])}, None)
    assert model.prior["coef"].mu == (5, -5)


CASES = pd.DataFrame({"c": ["red"] * 40 + ["green"] * 7 + ["blue"] * 25})
SIZES = CASES.groupby("c").size()


@pytest.mark.parametrize(
    "table",
    [SIZES, SIZES.to_frame(), SIZES.to_xarray(), CASES.c.value_counts(), CASES.value_counts()],
)
def test_a_table_of_counts_is_read_as_counts(table):
    fit = dirichlet_categorical.fit(table)
    counts = dict(zip(fit.problem.categories, fit.distribution.alpha - 1, strict=True))
    assert counts == {"red": 40, "green": 7, "blue": 25}
    np.testing.assert_array_equal(
        fit.update(table).distribution.alpha, 2 * fit.distribution.alpha - 1
    )


@pytest.mark.parametrize("wrap", [dict, pd.Series])
def test_the_keys_of_a_table_are_labels_in_its_order(wrap):
    fit = dirichlet_categorical.fit(wrap({"01": 5, "00": 3, "2020-01": 0}))
    assert fit.problem.categories == ("01", "00", "2020-01")
    np.testing.assert_array_equal(fit.distribution.alpha, [6, 4, 1])


def test_counts_are_told_from_the_labels_of_cases():
    ratings = pd.Series(np.resize([1, 2, 2], 30), [f"p{i}" for i in range(30)], name="rating")
    np.testing.assert_array_equal(dirichlet_categorical.fit(ratings).distribution.alpha, [11, 21])
    listed = dirichlet_categorical.fit(["red", "green", "blue"], counts=SIZES)
    np.testing.assert_array_equal(listed.distribution.alpha, [26, 8, 41])
    with pytest.raises(bm.DataError, match="to_dict"):
        dirichlet_categorical.fit(SIZES.rename("votes"))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda v: pl.Series(v, dtype=pl.Categorical),
        lambda v: pa.chunked_array([v]).dictionary_encode(),
    ],
)
def test_the_order_of_rows_does_not_choose_the_success_or_the_baseline(wrap):
    pets = ["dog", "cat", "cat"] * 10
    for rows in (slice(None), slice(None, None, -1)):
        fit = beta_bernoulli.fit(wrap(pets[rows]))
        assert fit.distribution.args == (11, 21)
        by_pet = linear.fit("y ~ pet", {"y": Y[rows], "pet": wrap(pets[rows])}, method="mle")
        assert by_pet.problem.data.terms == ("Intercept", "pet[T.dog]")
    declared = pl.Series(pets, dtype=pl.Enum(["dog", "cat"]))
    assert beta_bernoulli.fit(declared).distribution.args == (21, 11)


YEARS = np.arange(1990, 2024)
STARTS = pd.date_range("1990", periods=34, freq="YS")
LABELS = {
    "years": pd.Index(YEARS),
    "text": pd.Index(YEARS.astype(str)),
    "dates": pd.Index([datetime.date(year, 1, 1) for year in YEARS]),
    "timestamps": STARTS,
    "zoned": STARTS.tz_localize("Asia/Tokyo"),
    "periods": STARTS.to_period("Y"),
    "arrow": pd.Index(STARTS.date, dtype=pd.ArrowDtype(pa.date32())),
}


@pytest.mark.parametrize("new", LABELS)
@pytest.mark.parametrize("fitted", LABELS)
def test_new_rows_of_a_series_are_matched_by_time(fitted, new):
    series = read_series(pd.Series(Y, LABELS[fitted][:30]), NAMED.set_axis(LABELS[fitted][:30]))
    future = pd.DataFrame({"b": YEARS * 2.0, "a": YEARS * 1.0}, LABELS[new])
    expected = np.c_[YEARS, 2 * YEARS][30:33]
    for rows in ([32, 30, 31], slice(None)):
        np.testing.assert_array_equal(series.future_inputs(future.iloc[rows], 3), expected)
    with pytest.raises(bm.DataError, match="must be for the times"):
        series.future_inputs(future[31:], 3)
    later = series.followed_by(series.later(future.a.iloc[[33, 31]], future.iloc[[33, 31]]))
    np.testing.assert_array_equal(later.table.values[30:, 0], [np.nan, 2021, np.nan, 2023])
    assert later.table.index.dtype == series.table.index.dtype


def test_regressors_are_paired_with_a_series_by_date():
    series = read_series(pd.Series(Y, STARTS[:30]), NAMED.set_axis(STARTS[:30])[::-1])
    np.testing.assert_array_equal(series.inputs, X)
