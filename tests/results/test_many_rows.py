"""Calls on many rows take shortcuts, whose answers are those of all the draws and all the rows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.families.regression.answers.averages import Averages
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.linear.fitting import glm_family, regression_problem
from bayesmodels.numerics.condensed import condensed
from bayesmodels.numerics.marginals import Empirical, Interleaved, Mixture

MONTE_CARLO_ERROR = 4000**-0.5


def rows(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, count))
    mean = np.exp(1 + x / 2)
    return pd.DataFrame({"x": x, "z": z, "g": np.arange(count) % 30}).assign(
        amount=rng.gamma(3, mean / 3), event=1 * (rng.logistic(size=count) < x)
    )


def test_condensed_draws_have_the_moments_of_all():
    rng = np.random.default_rng(0)
    coef = rng.gamma(2, size=(500, 3)) @ rng.normal(size=(3, 3))
    effects = rng.normal(size=(500, 40)) - coef[:, :1]
    draws = {"coef": coef, "effect": effects, "sigma": np.exp(coef[:, 0] / 9 + rng.random(500))}

    def table(draws):
        return np.c_[draws["coef"], np.log(draws["sigma"]), draws["effect"]]

    few, every = table(condensed(draws, 16, ["coef", "effect"], ["sigma"])), table(draws)
    np.testing.assert_allclose(few.mean(0), every.mean(0), atol=1e-12)
    np.testing.assert_allclose(few.var(0), every.var(0))
    np.testing.assert_allclose(np.cov(few.T, ddof=0)[:4], np.cov(every.T, ddof=0)[:4], atol=1e-10)


def test_far_rows_keep_their_accuracy_among_many_ordinary_ones():
    fit = bm.glm.fit("event ~ x + z", rows(300), random_seed=1)
    new = rows(1500).assign(z=lambda table: table.z * np.where(table.index % 50, 1, 30))
    chances = special.expit(fit.posterior.draws["coef"] @ np.c_[np.ones(1500), new.x, new.z].T)
    expected = fit.expected(new)
    errors = np.array([expected.mean - chances.mean(0), expected.sd - chances.std(0, ddof=1)])
    assert 1e-9 < np.abs(errors / chances.std(0)).max() < 3 * MONTE_CARLO_ERROR


def test_the_interval_of_many_rows_has_its_mass_under_all_the_draws():
    fit = bm.glm.fit("amount ~ x", data := rows(600), family="gamma", random_seed=1)
    coef, shape = fit.posterior.draws["coef"], fit.posterior.draws["shape"][:, None]
    scales = np.exp(coef[:, :1] + coef[:, 1:] * data.x.to_numpy()[::20]) / shape
    for end, tail in zip(fit.predict(data).interval(), (0.025, 0.975), strict=True):
        masses = special.gammainc(shape, end[::20] / scales)
        assert np.abs((masses.mean(0) - tail) / masses.std(0)).max() < 3 * MONTE_CARLO_ERROR


@pytest.mark.parametrize("family", ["normal", "poisson", "ordinal"])
def test_rows_in_new_groups_and_in_known_ones_do_not_affect_each_other(family):
    data = rows(700).assign(g=lambda table: table.g % 5, y=lambda table: np.ceil(table.amount) % 4)
    fit = bm.glm.fit("y ~ x + (1 | g)", data, family=family, random_seed=1)
    is_new = data.index % 50 == 0
    mixed = data.assign(g=np.where(is_new, 99, data.g))
    for call in (fit.predict, fit.expected):
        together = call(mixed).to_frame()
        for some in (mixed[is_new], mixed[~is_new]):
            pd.testing.assert_frame_equal(together.loc[some.index], call(some).to_frame())


def test_interleaved_quantities_keep_their_places():
    draws, owners = np.random.default_rng(0).normal(size=(50, 5)), np.array([1, 0, 2, 0, 1])
    whole = Empirical(draws)
    parts = Interleaved([Empirical(draws[:, owners == owner]) for owner in range(3)], owners)
    x, which = np.array([0.3, -1, 0, 1]), np.array([4, 0, 3, 4])
    np.testing.assert_allclose(parts.cdf(x, which), whole.cdf(x, which))
    np.testing.assert_allclose(parts.quantile(0.2), whole.quantile(0.2))
    np.testing.assert_allclose([parts.mean, parts.sd], [whole.mean, whole.sd])


@pytest.mark.parametrize(("sd", "is_short"), [(0.2, True), (4.0, False)])
def test_an_average_takes_a_shortcut_only_where_it_is_accurate(sd, is_short):
    data, rng = rows(700), np.random.default_rng(1)
    family = glm_family("bernoulli", None, None)
    problem = regression_problem("event ~ x + z + (1 | g)", data, True, family, None, "integrate")
    coef, effects = rng.normal(0.5, sd / 4, (3000, 3)), rng.normal(0, sd, (3000, 30, 1))
    coef[:, 2] += rng.normal(0, sd, 3000)
    effects += np.linspace(-1, 1, 30)[:, None]
    draws = {"coef": coef, "effect_g": effects - effects.mean(axis=1, keepdims=True)}
    averages = Averages.of(MeanResponse.on(problem, "model"), draws, "x", None)
    found = averages.evaluated(lambda model: model.means([1.5])).ravel()
    codes = problem.data.random_rows[0].codes
    eta = coef @ np.c_[np.ones(700), np.full(700, 1.5), data.z].T + draws["effect_g"][:, codes, 0]
    exact = special.expit(eta).mean(axis=1)
    error = np.sqrt(np.mean((found - exact) ** 2)) / exact.std()
    assert error < 0.12
    assert (error > 1e-9) == is_short


@pytest.mark.parametrize("q", [1e-6, 0.025, 0.5, 0.975])
@pytest.mark.parametrize(
    ("family", "arguments"),
    [
        ("nbinom", ([[0.1, 50], [3, 60]], [[0.001, 1e-9], [0.9, 2e-9]])),
        ("binom", (20, [[0.01, 0.5], [0.999, 0.6]])),
        ("t", ([[0.5], [30]], [[0, 1e6], [5, -1e6]], 1.0)),
        ("gamma", ([[0.2], [4]], 0.0, [[1, 1e-9], [50, 1e-8]])),
    ],
)
def test_quantiles_of_awkward_mixtures(family, arguments, q):
    arguments = tuple(map(np.array, arguments))
    x = Mixture(family, arguments).quantile(q)

    def cdf(x):
        return getattr(stats, family).cdf(x, *arguments).mean(axis=0)

    if family in ("nbinom", "binom"):
        assert np.all((cdf(x - 1) < q) & (cdf(x) >= q * (1 - 1e-8)))
    else:
        np.testing.assert_allclose(cdf(x), q, rtol=1e-6)


def test_quantiles_of_draws_are_numpys():
    draws = np.random.default_rng(0).normal(size=(200, 3))
    counts = np.round(30 * draws).astype(int)
    for q in (0.001, 0.025, 0.5, 0.9999):
        np.testing.assert_allclose(Empirical(draws).quantile(q), np.quantile(draws, q, axis=0))
        lowest = np.quantile(counts, q, axis=0, method="inverted_cdf")
        np.testing.assert_array_equal(Empirical(counts).quantile(q), lowest)


def test_large_weights_are_not_written_out():
    data = rows(40)
    fit = bm.glm.fit("event ~ x", data, weights=10**6, random_seed=1)
    best = bm.glm.fit("event ~ x", data, method="mle").point()["coef"]
    np.testing.assert_allclose(fit.point()["coef"], best, atol=1e-3)
    assert "40,000,000 rows" in repr(fit)
    assert len(pickle.loads(pickle.dumps(fit.problem.observed))) == 4 * 10**7
    assert fit.evidence().reliable
    assert "values" not in vars(fit.problem.observed)
    assert "cases" not in vars(fit.problem.data)


def test_a_report_waits_for_no_slow_score(tmp_path, monkeypatch):
    fit = bm.gamma_poisson.fit([3, 1, 4], random_seed=1)
    monkeypatch.setattr(type(fit), "_pointwise_cost", 1e9)
    elpd = f"{fit.loo().elpd:.2f}".lstrip("-")
    page = fit.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert elpd in page
    assert "Call loo() or waic() first" in page
    assert "waic" not in {name for name, _ in fit.cache}


def test_a_report_repairs_no_row_of_loo_and_makes_no_second_run_of_nuts(tmp_path):
    x = np.linspace(-1, 1, 20)
    counts = np.append(np.arange(19) % 3, 40)
    fit = bm.glm.fit(x, counts, family="poisson", random_seed=1)
    assert "Call loo() first" in fit.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert fit.loo().reliable
    assert "Call loo()" not in fit.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")

    fit = bm.glm.fit(x, counts, family="poisson", random_seed=1)
    as_if_by_nuts = replace(fit, posterior=replace(fit.posterior, method="nuts"))
    page = as_if_by_nuts.to_html(tmp_path / "nuts.html").read_text(encoding="utf-8")
    assert "Call evidence() first" in page


def test_residuals_of_many_rows_are_those_of_all_the_draws():
    fit = bm.glm.fit("amount ~ x", data := rows(2500), family="gamma", random_seed=1)
    coef, shape = fit.posterior.draws["coef"], fit.posterior.draws["shape"][:, None]
    some = data[::100]
    scales = np.exp(coef[:, :1] + coef[:, 1:] * some.x.to_numpy()) / shape
    exact = special.ndtri(special.gammainc(shape, some.amount.to_numpy() / scales).mean(axis=0))
    np.testing.assert_allclose(fit.residuals()[::100], exact, atol=0.005)


def test_a_costly_series_scores_its_even_rows_on_some_draws(monkeypatch):
    fit = bm.kalman.fit(rows(150).x.cumsum() + rows(150).z, draws=250, random_seed=1)
    terms = fit.problem.log_likelihood(fit.posterior.draws, slice(None))
    exact = np.log(np.exp(terms).mean(axis=0)) - terms.var(axis=0, ddof=1)
    monkeypatch.setattr(type(fit.problem), "pass_cost", 1e9)
    assert 1e-9 < np.abs(fit.waic().pointwise - exact).max() < 0.02


def test_rare_ordinal_levels_keep_their_digits():
    eta, cutpoints = np.array([[-60.0, 0.0, 60.0]]), np.array([[-1.0, 0.5, 2.0]])
    shares = glm_family("ordinal", None, None).mean(eta, {"cutpoints": cutpoints})[0]
    np.testing.assert_allclose(shares[0, 1:], -np.diff(np.exp(-60 - cutpoints[0]), append=0))
    np.testing.assert_allclose(shares[2, :-1], np.diff(np.exp(cutpoints[0] - 60), prepend=0))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
