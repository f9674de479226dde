"""Refusals and caveats of results and priors that no fuller example reaches."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.problem import Evidence, Observed
from bayesmodels.problem.outside import as_problem
from bayesmodels.results import estimates
from bayesmodels.results.same_data import pair_rows
from bayesmodels.results.selection import read_sizes, with_evidence


@pytest.fixture(scope="module")
def fit():
    return bm.gamma_poisson.fit([3, 1, 4], random_seed=0)


def rivals(fit, *evidences):
    fits = {name: with_evidence(fit, each) for name, each in zip("ab", evidences, strict=True)}
    return bm.compare(fits)


@pytest.mark.parametrize(
    ("lead", "se", "words", "has_winner"),
    [
        (3.0, 0.0, "most probable", True),
        (0.5, 0.0, "only a weak lead", False),
        (3.0, 2.0, "Monte Carlo error cannot", False),
    ],
)
def test_a_tie_has_no_winner(fit, lead, se, words, has_winner):
    comparison = rivals(fit, Evidence(lead, se, "bridge"), Evidence(0.0, 0.0, "exact"))
    assert words in comparison.verdict
    assert comparison._outcome.has_winner == has_winner


def test_a_tuned_evidence_is_ranked_only_against_its_like(fit):
    tuned = Evidence(5.0, 0.0, "exact", tuned=True)
    mixed = rivals(fit, tuned, Evidence(0.0, 0.0, "exact"))
    assert mixed.ranked == ["b"]
    assert "evidence of 'a' cannot be computed" in mixed.verdict
    assert "Every evidence here is at tuned" in rivals(fit, tuned, tuned).verdict


def test_rows_that_are_cut_differently_do_not_pair():
    column = Observed(np.arange(4.0)[:, None], pd.RangeIndex(4), ("y",))
    row = Observed(np.arange(4.0)[None], pd.RangeIndex(1), tuple("abcd"))
    assert pair_rows(column, row, ("a", "b")) is None
    shorter = replace(column, values=np.ones((3, 1)), index=pd.RangeIndex(3))
    with pytest.raises(bm.ComparisonError, match="same label differ"):
        pair_rows(column, shorter, ("a", "b"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: bm.compare(fit), "a list of fits"),
        (lambda fit: bm.compare([fit, 1]), "takes fits"),
        (lambda fit: bm.compare({"a": fit}, prior={"b": 1}), "not a model here"),
        (lambda fit: fit.decide(lambda action, draws: 0, (2, 1)), "range of actions"),
        (lambda fit: fit.decide(lambda action, draws: 0, "go"), "must be a list"),
        (lambda fit: fit.decide(lambda action, draws: np.nan, [1]), "never NaN"),
        (lambda _: estimates.require_pairs("g", ["one"]), "from 2 to 100"),
        (lambda _: estimates.ratio(np.ones(2), np.array([1, -1])), "surely above zero"),
        (lambda _: read_sizes("k", [], 1, 5), "empty range"),
        (lambda _: as_problem(SimpleNamespace(finish=None)), "five members"),
        (lambda _: bm.priors.jeffreys(stats.poisson)(), "for each parameter"),
        (lambda _: bm.priors.jeffreys(stats.poisson).on([2, 1]), "rising order"),
        (lambda _: bm.priors.jeffreys(lambda _: stats.norm()).on([1, 2]), "does not depend"),
        (lambda _: bm.priors.jeffreys(lambda y, p: 0.0, outcomes=[0, 1])(0.5), "for each"),
    ],
)
def test_bad_input_is_refused_in_words(fit, call, words):
    with pytest.raises(bm.errors.BayesModelsError, match=words):
        call(fit)
