"""Scores whose every part has a value that can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.scores.ranking import Ranking


def test_criteria_of_a_logged_response_are_those_of_a_log_normal():
    y = np.random.default_rng(0).lognormal(3, 0.5, 30)
    best = stats.lognorm.logpdf(y, np.log(y).std(), scale=np.exp(np.log(y).mean())).sum()
    assert bm.linear.fit("log(y) ~ 1", {"y": y}).aic() == pytest.approx(4 - 2 * best)


def test_a_bayes_factor_has_the_errors_of_both_evidences():
    columns = pd.DataFrame(
        {"log_evidence": [-1.0, -3.0], "log_evidence_se": [0.3, 0.4]}, ["a", "b"]
    )
    ranking = Ranking("evidence", columns, columns.log_evidence, pd.Series(True, columns.index), {})
    factor = ranking.bayes_factor("a", "b")
    assert (factor.log, factor.se) == pytest.approx((2.0, 0.5))


def test_sensitivity_scores_the_priors_that_it_names():
    """Gamma(a / f^2, b / f^2) has the same mean, and f times the sd."""
    fits = {"counts": bm.gamma_poisson.fit([7], prior=bm.priors.Gamma(18, 9))}
    fits["other"] = bm.gamma_poisson.fit([7], prior=bm.priors.Gamma(1, 1))
    found = bm.compare(fits).sensitivity().log_evidence
    assert found[3.0, "counts"] == pytest.approx(stats.nbinom.logpmf(7, 2, 1 / 2))
    assert found[1 / 3, "counts"] == pytest.approx(stats.nbinom.logpmf(7, 162, 81 / 82))


def test_a_prior_cut_off_at_zero_is_renormalised():
    x, y = [1.0, 2.0, 3.0, 5.0], [1.2, 1.9, 3.4, 4.8]
    cut, half = (
        bm.linear.fit(x, y, prior={"sigma": prior}).evidence().log
        for prior in (bm.priors.Normal(0, 2), bm.priors.HalfNormal(2))
    )
    assert cut == pytest.approx(half)
