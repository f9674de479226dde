"""Factor analysis of ratings and yes-or-no answers, against quadrature, R's psych and known truths."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import SIGMAS, assert_evidence, assert_mean
from scipy import stats
from scipy.special import logsumexp, ndtr

import bayesmodels as bm
from bayesmodels.families.factors.factor import options
from bayesmodels.families.factors.factor.ordinal import gibbs_kernel, propagation
from bayesmodels.numerics.compiled import kernel

pytestmark = pytest.mark.xdist_group("factor")


def variables(rows, width, seed=0):
    """Normal variables that all load 0.75 on one trait."""
    rng = np.random.default_rng(seed)
    return 0.75 * rng.normal(size=(rows, 1)) + rng.normal(0, np.sqrt(1 - 0.75**2), (rows, width))


def by_quadrature(lower, upper, mean, loadings, noise, nodes=40):
    """The log probability of each row of intervals, with (..., columns, k) loadings: (..., rows)."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    k = loadings.shape[-1]
    grid = np.indices([nodes] * k).reshape(k, -1)
    centres = (mean[..., None] + loadings @ points[grid])[..., None, :, :]
    sds = np.sqrt(noise)[..., None, :, None]
    chances = ndtr((upper[..., None] - centres) / sds) - ndtr((lower[..., None] - centres) / sds)
    return np.log(chances.prod(axis=-2) @ (weights / weights.sum())[grid].prod(axis=0) + 1e-300)


@pytest.mark.parametrize(("thresholds", "error"), [([0.3], 5e-3), ([-1, -0.2, 0.5, 1.4], 1e-3)])
def test_the_likelihood_is_near_quadrature_and_has_its_gradient(thresholds, error):
    rng, edges = np.random.default_rng(0), np.r_[-np.inf, thresholds, np.inf]
    mean, loadings, noise = rng.normal(0, 0.3, 8), rng.normal(0, 0.55, (8, 2)), np.full(8, 0.5)
    drawn = mean + rng.normal(size=(200, 2)) @ loadings.T + rng.normal(0, 0.5**0.5, (200, 8))
    places = np.digitize(drawn, thresholds)
    lower, upper = edges[places], edges[places + 1]
    lower[:20, 0], upper[:20, 0] = -np.inf, np.inf
    logs = propagation.row_posteriors(lower, upper, mean[None], loadings[None], noise[None], False)[
        0
    ]
    assert np.abs(logs[0] - by_quadrature(lower, upper, mean, loadings, noise)).mean() < error

    data, point = np.c_[lower, upper, np.ones(200)], np.r_[mean, noise, loadings.ravel()]
    step = 1e-5 * rng.normal(size=len(point))
    (low, _), (_, gradient), (high, _) = (
        propagation.value_and_gradient(point + side * step, data, np.array([8, 2]))
        for side in (-1, 0, 1)
    )
    assert gradient @ step == pytest.approx((high - low) / 2, rel=1e-5)


def test_rows_of_measurements_have_the_exact_normal_density():
    rng = np.random.default_rng(0)
    loadings, noise, rows = rng.normal(size=(5, 2)), rng.uniform(0.1, 1, 5), rng.normal(size=(9, 5))
    logs = propagation.row_posteriors(
        rows, rows, np.zeros((1, 5)), loadings[None], noise[None], False
    )[0]
    expected = stats.multivariate_normal(cov=loadings @ loadings.T + np.diag(noise)).logpdf(rows)
    np.testing.assert_allclose(logs[0], expected, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ends",
    [(-np.inf, np.inf), (-0.5, 0.9), (-3, 1.5), (0.1, np.inf), (2, np.inf), (-7, -6.9), (1, 3)],
)
def test_each_proposal_gives_the_truncated_normal(ends):
    between = gibbs_kernel._normal_between
    draw = kernel(lambda low, high, rng: np.array([between(low, high, rng) for _ in range(5000)]))
    drawn = draw(*map(float, ends), np.random.default_rng(0))
    assert stats.kstest(drawn, stats.truncnorm(*ends).cdf).pvalue > 1e-5


@pytest.mark.slow
def test_evidence_and_posterior_agree_with_integration_over_the_prior():
    x = np.array([[0, 0, 1], [1, 1, 3], [0, 1, 2], [1, 1, 2], [0, 0, 1], [1, 0, 3], [0, 0, 2]])
    prior, size = bm.factor.CommonFactors(0.0, 2.0, 0.8, 3.0, 4.0), 100_000
    fit, rng = (
        bm.factor.fit(x, 1, items="ordinal", prior=prior, random_seed=0),
        np.random.default_rng(0),
    )
    loadings = 0.8 * rng.normal(size=(size, 3, 1)) / rng.normal(size=(size, 1, 1))
    noise = rng.gamma(3, 1 / 4, (size, 3))
    mean = (loadings[..., 0] * rng.normal(size=(size, 1)) + rng.normal(0, noise**0.5)) / np.sqrt(2)
    lower, upper = fit.problem.data.intervals(x.astype(float))
    logs = np.concatenate(
        [
            by_quadrature(lower, upper, mean[part], loadings[part], noise[part], 100).sum(axis=1)
            for part in np.split(np.arange(size), 100)
        ]
    )
    weights = np.exp(logs - logsumexp(logs))
    effective = 1 / (weights @ weights + 1 / fit.diagnostics.ess_bulk)
    assert_evidence(fit.evidence(), logsumexp(logs) - np.log(size), np.sqrt(weights @ weights))
    assert_mean(np.log(fit.draws["noise_sd"]), weights @ np.log(noise) / 2, effective)
    assert_mean(np.arctan(fit.draws["mean"]), weights @ np.arctan(mean), effective)


@pytest.mark.slow
@pytest.mark.parametrize(
    "x",
    [
        variables(800, 12) > np.linspace(-1.6, 1.6, 12),
        np.digitize(variables(800, 10) + np.resize([-1.3, 1.3], 10), [-0.9, -0.3, 0.3, 0.9]),
    ],
    ids=["yes or no, of varied difficulty", "ratings skewed both ways"],
)
def test_items_of_one_trait_give_one_factor(x):
    fit = bm.factor.fit(x, random_seed=0)
    assert (fit.k, fit.diagnostics.ok) == (1, True)
    loadings = fit.loadings(0.95)
    assert np.all(np.abs(loadings["mean"] - 0.75) < SIGMAS * loadings.sd)
    assert bm.factor.fit(x, items="normal", random_seed=0).k > 1


def test_answers_as_words_numbers_or_categories_give_one_fit():
    numbers = pd.DataFrame(np.digitize(variables(120, 3), [-0.4, 0.6]), columns=["a", "b", "c"])
    numbers["c"] = 1 * (numbers.c > 0)
    words = numbers.assign(
        a=pd.Categorical.from_codes(numbers.a, ["never", "at times", "always"], ordered=True),
        b=(10 + numbers.b**2).astype("category"),
        c=numbers.c.map({0: "no", 1: "yes"}),
    )
    first, second = (bm.factor.fit(x, 1, method="map") for x in (numbers, words))
    pd.testing.assert_frame_equal(first.loadings(), second.loadings())
    pd.testing.assert_frame_equal(first.transform(), second.transform())
    assert set(first.predict(50).draws().ravel()) == {0, 1, 2}
    assert first.reconstruct().to_numpy().max() < 2


def test_only_the_classical_solution_and_a_huge_lazy_table_take_ratings_as_numbers(monkeypatch):
    x = pd.DataFrame(np.digitize(variables(120, 3), [-0.4, 0.6]), columns=["a", "b", "c"])
    assert bm.factor.fit(x, 1, method="mle").name == "factor k=1"
    lazy = pl.from_pandas(x).lazy()
    held, loaded = (bm.factor.fit(table, 1, method="map") for table in (x, lazy))
    pd.testing.assert_frame_equal(held.loadings(), loaded.loadings())
    monkeypatch.setattr(options, "MOST_COLLECTED_CELLS", 100)
    assert "items='ordinal' loads it" in bm.factor.fit(lazy, 1, method="map").notes[0]
    assert bm.factor.fit(lazy, 1, items="ordinal", method="map").name == "factor k=1 ordinal"


@pytest.mark.slow
def test_the_personality_items_have_the_polychoric_loadings_of_psych(reference):
    """The figures are from psych's `fa(cor = "poly", fm = "ml")`, turned by varimax: each item's largest."""
    largest = [
        [0.46, 0.65, 0.69, 0.48, 0.61],
        [0.56, 0.65, 0.58, 0.70, 0.61],
        [0.62, 0.71, 0.52, 0.66, 0.52],
        [0.85, 0.82, 0.74, 0.58, 0.55],
        [0.58, 0.49, 0.65, 0.45, 0.57],
    ]
    items = reference("bfi").filter(regex="^[ACENO][1-5]$").dropna()
    table = bm.factor.fit(items, 5, random_seed=0).loadings(0.95)
    ours = table.loc[table["mean"].abs().groupby("feature", sort=False).idxmax()]
    # Two estimators on the same rows should differ by less than the error of either.
    assert np.all(np.abs(ours["mean"].abs() - np.ravel(largest)) < 0.005 + ours["sd"])


@pytest.mark.filterwarnings("ignore::bayesmodels.errors.DataWarning")
def test_an_answer_that_was_never_fitted_is_named_and_never_rewritten_by_an_update():
    fit = bm.factor.fit(np.digitize(variables(120, 3), [-0.4, 0.6]), 1, method="map")
    with pytest.warns(bm.DataWarning, match="did not: 99. Each counts as the nearest"):
        fit.log_predictive([[0, 1, 99]])
    with pytest.raises(bm.DataError, match="fit all the rows afresh"):
        fit.update([[0, 1, 3]])
