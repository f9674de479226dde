"""Mass on a plateau of the likelihood, far from the mode, is found. The answers are by brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.engines.base import Budget
from bayesmodels.engines.target import Target
from bayesmodels.families.regression.linear.fitting import glm_family, regression_problem

PRIOR = {"coef": bm.priors.Normal(0, 2), "zeros_coef": bm.priors.Normal(-1, 2.5)}
FAMILY = "zero_inflated_negative_binomial"


def sparse_counts(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = rng.poisson(1.1, rows) * (rng.random(rows) > special.expit(0.6 - 0.5 * x))
    return pd.DataFrame({"x": x, "y": y, "g": np.arange(rows) % 10})


def batched(formula, data, family=FAMILY):
    problem = regression_problem(
        formula, data, True, glm_family(family, None, None), None, "integrate"
    )
    return Target(problem, 0).batched


@pytest.mark.parametrize("seed", range(3))
def test_the_mass_where_extra_zeros_are_rare_is_that_of_a_grid(seed):
    data = sparse_counts(200)
    fit = bm.glm.fit(
        "y ~ 1", data, family=FAMILY, prior=PRIOR, method="importance", random_seed=seed
    )
    axes = np.linspace(-3, 1.5, 120), np.linspace(-12, 3, 120), np.linspace(-4, 13, 120)
    eta, zeros, log_alpha = np.meshgrid(*axes, indexing="ij", sparse=True)
    alpha, extra = np.exp(log_alpha), special.expit(zeros)
    log_density = stats.norm.logpdf(eta, 0, 2) + stats.norm.logpdf(zeros, -1, 2.5)
    log_density = log_density + stats.norm.logpdf(log_alpha, 1.5, 3)
    for value, count in data.y.value_counts().items():
        chance = stats.nbinom.pmf(value, alpha, alpha / (alpha + np.exp(eta)))
        log_density = log_density + count * np.log((1 - extra) * chance + extra * (value == 0))
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    evidence = fit.evidence()
    assert abs(evidence.log - special.logsumexp(log_density) - np.log(cell)) < 4 * evidence.se

    edge = axes[1][80:82].mean()
    share = special.softmax(log_density)[:, :81].sum()
    drawn = np.mean(fit.draws["zeros_coef"] < edge)
    assert share > 0.01
    assert abs(drawn - share) < 4 * np.sqrt(share * (1 - share) / 1600)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
@pytest.mark.parametrize("family", [FAMILY, "hurdle_negative_binomial"])
def test_few_counts_keep_draws_for_the_plateau(formula, family):
    assert batched(formula, sparse_counts(200), family).plateaus


def test_zeros_that_are_plainly_extra_need_no_plateau():
    data = sparse_counts(2000)
    assert not batched("y ~ x", data.assign(y=(data.y > 0) * (5 + data.y))).plateaus


def test_a_saved_fit_whose_weights_would_now_be_refused_still_scores_and_reports(
    tmp_path, monkeypatch
):
    fit = bm.glm.fit("y ~ x", sparse_counts(200), family=FAMILY, method="importance", random_seed=1)
    path = fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr("bayesmodels.families.regression.solvers.plateaus.MOST_ZEROS_TERMS", 1)
    loaded = bm.load(path)
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)
    monkeypatch.setattr("bayesmodels.results.report_parts.SCORE_BUDGET", Budget(0.0))
    assert "Call evidence() first" in loaded.to_html(tmp_path / "fit.html").read_text("utf-8")
