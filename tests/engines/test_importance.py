"""The engine for few unknowns: it is right on awkward posteriors, or it hands them over."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.special import gammaln, logsumexp

import bayesmodels as bm
from bayesmodels.engines.emulator import emulated
from bayesmodels.engines.log_scales import with_normal_tails
from bayesmodels.engines.weighted_draws import weighted_draws
from bayesmodels.errors import Refusal
from bayesmodels.numerics.pareto import smoothed
from bayesmodels.problem import Batched


@dataclass
class Stated:
    batched: Batched


def weighed(log_density, *peaks, seed=0):
    peaks = [(np.array(mean, float), sd * np.eye(len(mean))) for mean, sd in peaks]
    return weighted_draws(
        Stated(Batched(log_density, peaks, dict, 1e4)), 3200, np.random.default_rng(seed)
    )


def banana(x):
    return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2 / 2, 0.5)


def two_modes(x):
    return logsumexp(stats.norm.logpdf(x, [-20, 20], [0.1, 3]) + np.log([0.8, 0.2]), axis=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("log_density", "peaks", "mean"),
    [
        (banana, [([0, 0], 0.7)], [0, 0.5]),
        (two_modes, [([-20], 0.1), ([20], 3)], [-12]),
        # The logs of standard deviations that may be zero: each tail is only exponential.
        (
            lambda x: np.sum(stats.halfnorm.logpdf(np.exp(x)) + x, axis=1),
            [([0] * 4, 0.7)],
            [-0.63518] * 4,
        ),
        (lambda x: stats.t.logpdf(x, 5, 1, 3).sum(axis=1), [([0] * 3, 0.3)], [1] * 3),
        (lambda x: stats.norm.logpdf(x, 0.2).sum(axis=1), [([0] * 60, 1)], [0.2] * 60),
    ],
)
def test_awkward_densities_integrate_to_one(log_density, peaks, mean, seed):
    found = weighed(log_density, *peaks, seed=seed)
    assert_evidence(found.evidence, 0.0)
    chosen = found.resampled(4000, np.random.default_rng(0))
    assert_mean(
        found.points[chosen],
        mean,
        array_stats.ess(found.points[chosen].T[:, None], method="mean").min(),
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_funnel_is_refused(seed):
    def funnel(x):
        return stats.norm.logpdf(x[:, 0], 0, 3) + stats.norm.logpdf(
            x[:, 1:], 0, np.exp(x[:, :1] / 2)
        ).sum(1)

    with pytest.raises(Refusal, match="nuts"):
        weighed(funnel, ([0] * 10, 1), seed=seed)


def test_a_wrong_surrogate_is_not_used():
    def normal(x, centre=0.0):
        return stats.norm.logpdf(x, centre).sum(axis=1)

    exact = Batched(normal, [(np.zeros(2), np.eye(2))], dict, 1e4)
    wrong, lower = (
        replace(exact, log_density=f) for f in (lambda x: normal(x, 0.05), lambda x: normal(x) - 7)
    )
    for shortcuts, used in (([wrong], False), ([wrong, lower], True)):
        target = Stated(replace(exact, shortcuts=lambda rng, each=shortcuts: each))
        found = weighted_draws(target, 3200, np.random.default_rng(0))
        assert ("surrogate" in found.note) == used
        assert_evidence(found.evidence, 0.0)


@pytest.mark.parametrize("seed", range(3))
def test_a_costly_density_is_emulated_from_few_values(seed):
    shapes, calls = np.array([4.0, 30, 500]), []

    def log_density(x):  # the logs of gamma variables, of which the last is shifted by the second
        calls.append(len(x))
        return stats.loggamma.logpdf(x - np.outer(x[:, 1], [0, 0, 0.1]), shapes).sum(axis=1)

    mode = np.log(shapes) + [0, 0, 0.1 * np.log(30)]
    root = np.array([[1, 0, 0], [0, 1, 0], [0, 0.1, 1]]) * shapes**-0.5
    target = Stated(
        with_normal_tails(emulated(Batched(log_density, [(mode, root)], dict, 1e7)), np.arange(1))
    )
    assert_evidence(weighted_draws(target, 3200, np.random.default_rng(seed)).evidence, 0.0)
    assert sum(calls) < 500


def test_a_rare_level_among_many_rows_keeps_its_skewed_posterior():
    """Under a flat prior each level's rate is Gamma, and the integral has a closed form."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"g": np.where(np.arange(40_000) < 3, "rare", rng.choice(["a", "b"], 40_000))}
    )
    rows["hours"] = rng.uniform(0.5, 2, len(rows))
    rows["y"] = np.append([1, 0, 1], rng.poisson(rows.hours[3:]))
    fit = bm.glm.fit(
        "y ~ 0 + g", rows, family="poisson", exposure="hours", prior="flat", random_seed=1
    )
    assert "surrogate" in str(fit.diagnostics)
    counts, hours = rows.groupby("g")[["y", "hours"]].sum().to_numpy().T
    places = stats.gamma.cdf(np.exp(fit.draws["coef"]) * hours, counts)
    for q in (0.025, 0.5, 0.975):
        assert_mean(places < q, q, fit.diagnostics.ess_bulk)
    constant = np.sum(rows.y * np.log(rows.hours) - gammaln(rows.y + 1))
    assert_evidence(
        fit.posterior.evidence, constant + np.sum(gammaln(counts) - counts * np.log(hours))
    )


def test_scores_from_some_draws_match_those_from_all(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 3))
    y = rng.logistic(size=5000) < x[:, 0] / 10
    x[0], y[0] = 25, False
    fit = bm.glm.fit(x, y, random_seed=1)
    every = fit.loo(), fit.scores.waic()  # which rightly doubts the outlier
    fit.scores.cache.clear()
    monkeypatch.setattr("bayesmodels.scores.pointwise.MANY_CELLS", 1)
    for some, whole in zip((fit.loo(), fit.scores.waic()), every, strict=True):
        assert some.elpd == pytest.approx(whole.elpd, abs=4 * np.sqrt(4 / 500))
        assert some.pointwise[0] == pytest.approx(whole.pointwise[0], abs=1e-12)
        assert some.pointwise[1] != whole.pointwise[1]


@pytest.mark.slow
def test_auto_goes_on_to_nuts_where_it_refuses():
    options = {"prior": {"coef": bm.priors.HalfNormal(1)}, "family": "poisson", "random_seed": 1}
    with pytest.raises(bm.MethodError, match="boundary"):
        bm.glm.fit([1, 2, 3, 4], [0, 2, 1, 7], method="importance", **options)
    assert bm.glm.fit([1, 2, 3, 4], [0, 2, 1, 7], **options).method == "nuts"


@pytest.mark.parametrize("shape", [0.1, 0.6, 1.2])
def test_pareto_smoothing_equals_arvizs(shape):
    logs = np.log(stats.genpareto.rvs(shape, size=2000, random_state=0))
    ours, theirs = smoothed(logs, 0.7), array_stats.psislw(-logs, r_eff=0.7)
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-10)
    assert ours[1] == pytest.approx(theirs[1])


def test_a_glm_with_its_scores_imports_no_compiler():
    script = """import sys, bayesmodels as bm
fit = bm.glm.fit(range(40), [0, 2, 1, 7] * 10, family="negative_binomial", random_seed=1)
fit.evidence(), fit.loo(), fit.summary(), str(fit)
print(*{"pymc", "pytensor", "arviz", "numba"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
