"""The scikit-learn estimators keep its contract, and give the catalogue's answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesmodels as bm
from bayesmodels.estimators import Classifier, Factors, Mixture, Regressor

IRIS = load_iris(as_frame=True)
SPECIES = IRIS.target.map(dict(enumerate(IRIS.target_names))).rename("species")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(),
        Classifier(),
        pytest.param(Mixture(), marks=pytest.mark.xdist_group("gmm")),
        pytest.param(Factors(), marks=pytest.mark.xdist_group("factor")),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_a_regressor_under_a_flat_prior_is_least_squares():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    ours, theirs = (
        Regressor(prior="reference", random_state=0).fit(X, y),
        LinearRegression().fit(X, y),
    )
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
    mean, sd = ours.predict(X[:5], return_std=True)
    np.testing.assert_allclose(mean, theirs.predict(X[:5]))
    np.testing.assert_allclose(sd, bm.linear.fit(X, y, prior="reference").predict(X[:5]).sd)
    assert "coef[bmi]" in ours.fit_.summary().index


@pytest.mark.parametrize("classes", [["no", "No"], [-1, 1], [30, 10, 20], ["b", "NA", "a"]])
def test_a_classifiers_maximum_likelihood_is_logistic_regression(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    codes = np.argmax(
        X @ rng.normal(size=(2, len(classes))) + rng.gumbel(size=(200, len(classes))), 1
    )
    y = np.array(classes)[codes]
    ours = Classifier(method="mle").fit(X, y)
    theirs = LogisticRegression(alpha=0.0, tol=1e-10, max_iter=1000).fit(X, y)
    assert list(ours.classes_) == list(theirs.classes_)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    coef = theirs.coef_ - theirs.coef_[0] * (len(classes) > 2)
    np.testing.assert_allclose(ours.coef_, coef, atol=1e-3)


def test_a_pipeline_with_dummies_for_every_level_is_cross_validated():
    frame, y = IRIS.data.iloc[:, 1:].assign(species=SPECIES, one=1.0), IRIS.data.iloc[:, 0]
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["species"]), remainder=StandardScaler()
    )
    ours, theirs = (
        cross_val_score(
            make_pipeline(columns, each),
            frame.sample(frac=1, random_state=0),
            y.sample(frac=1, random_state=0),
        )
        for each in (Regressor(random_state=0), LinearRegression())
    )
    assert ours.mean() > theirs.mean() - ours.std() / np.sqrt(5)


def test_a_constant_column_changes_nothing():
    X, y = IRIS.data.iloc[:, 1:], IRIS.data.iloc[:, 0]
    plain, padded = (Regressor(random_state=0).fit(each, y) for each in (X, X.assign(one=1.0)))
    np.testing.assert_allclose(padded.predict(X.assign(one=1.0)), plain.predict(X), rtol=1e-6)


@pytest.mark.xdist_group("gmm")
def test_a_mixtures_maximum_likelihood_is_scikit_learns():
    x = IRIS.data.iloc[:, 2:] + np.random.default_rng(0).uniform(-0.05, 0.05, (150, 2))
    ours = Mixture(2, method="mle", random_state=0).fit(x)
    theirs = GaussianMixture(2, tol=1e-10, reg_covar=0, random_state=0).fit(x)
    np.testing.assert_allclose(ours.score_samples(x), theirs.score_samples(x), atol=1e-3)
    np.testing.assert_array_equal(ours.labels_, SPECIES != "setosa")
    gaps = x[:2].copy()
    gaps.iloc[0] = np.nan
    assert ours.score_samples(gaps).tolist() == [0, pytest.approx(ours.score_samples(x)[1])]


@pytest.mark.xdist_group("gmm")
def test_a_mixtures_means_stay_in_the_datas_units_whatever_is_done_to_a_column():
    rng, group = np.random.default_rng(0), np.arange(400) // 200
    x = np.c_[rng.normal(20 * group), rng.random(400) < 0.3, np.ones(400), rng.normal(size=400)]
    mixture = Mixture(2, random_state=0).fit(x)
    for cluster in range(2):
        rows = x[mixture.labels_ == cluster]
        np.testing.assert_allclose(mixture.means_[cluster], rows.mean(axis=0), atol=1e-8)
        np.testing.assert_allclose(mixture.covariances_[cluster], np.cov(rows.T, ddof=0), atol=1e-8)


@pytest.mark.xdist_group("factor")
def test_factors_keep_a_place_for_a_column_that_is_left_out():
    x = IRIS.data.to_numpy()
    plain, wider = (Factors(1, method="map").fit(rows) for rows in (x, np.c_[np.ones(150), x]))
    np.testing.assert_allclose(wider.components_, np.c_[np.nan, plain.components_], atol=1e-8)


@pytest.mark.xdist_group("factor")
def test_factors_give_labelled_frames_in_a_pipeline():
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    x = pd.DataFrame(z[:, None] + 0.5 * rng.normal(size=(300, 5)), range(5, 305), list("abcde"))
    factors = Factors(random_state=0).set_output(transform="pandas")
    scores = factors.fit_transform(x)
    assert list(scores) == ["factors0"] and scores.index.equals(x.index)
    # Five columns with this noise give a correlation of sqrt(20 / 21), to within 0.003.
    assert abs(np.corrcoef(scores.factors0, z)[0, 1]) > np.sqrt(20 / 21) - 0.012
    pipeline = make_pipeline(clone(factors).set_params(k=1), Classifier(random_state=0))
    assert cross_val_score(pipeline, x, z > 0, cv=2).mean() > 0.88


@pytest.mark.xdist_group("gmm")
def test_a_row_far_from_the_data_gets_the_density_of_the_closed_form():
    """With one component under a conjugate prior, the predictive is Student's t."""
    x, far = np.random.default_rng(0).normal(size=(30, 1)), np.array([[0.0], [25.0]])
    prior = bm.priors.NormalInverseWishart(mean=0, kappa=1, scale=1, nu=3)
    squares = 1 + np.sum((x - x.mean()) ** 2) + 30 / 31 * x.mean() ** 2
    exact = stats.t(33, x.sum() / 31, np.sqrt(squares * 32 / (31 * 33))).logpdf(far[:, 0])
    scores = Mixture(1, prior=prior, random_state=0).fit(x).score_samples(far)
    np.testing.assert_allclose(scores, exact, atol=0.3)  # the error that a mended term may have


def test_each_estimator_refuses_a_response_that_does_not_suit_it():
    with pytest.raises(ValueError, match="Use Classifier"):
        Regressor("bernoulli").fit([[1], [2]], [0, 1])
    with pytest.raises(ValueError, match="only one class"):
        Classifier().fit([[1], [2]], ["a", "a"])
