"""The one policy for choosing among candidates, on fits whose evidences are made up."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.engines.base import Sampling
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    ScreenedCandidate,
    Selection,
    with_evidence,
)

FIT = bm.gamma_poisson.fit([3, 1, 4], random_seed=0)
SAMPLING = Sampling(0, progressbar=False)


def claiming(log, method="rough", reliable=True):
    return with_evidence(FIT, bm.Evidence(log, 0.0, method, reliable))


def first_fit(candidate):
    if candidate.name == "bad":
        raise bm.DataError("No.")
    return claiming(float(candidate.name))


def ladder(*names, **options):
    return Ladder(names, lambda name: Candidate(str(name), FIT.problem), **options)


def falling(weights):
    return weights[-1] < max(weights)


def test_a_ladder_ends_where_there_are_enough_with_or_without_an_executor():
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            for stops, fitted in ((None, ["1", "3", "2"]), ([2, 5], ["1", "3", "2", "9", "4"])):
                rungs = ladder(1, 3, 2, 9, 4, 20, enough=falling, stops=stops)
                winner = Selection(first_fit).run([rungs], SAMPLING, executor)
                assert list(winner.comparison.fits) == fitted
                assert winner.evidence().log == max(map(float, fitted))


@pytest.mark.parametrize(
    ("names", "doubts"), [((1, 7), ("Go on.",)), ((8, 7), ()), ((1, 2), ())], ids=str
)
def test_only_a_winner_at_the_end_of_its_own_ladder_is_doubted(names, doubts):
    winner = Selection(first_fit).run([ladder(*names, cap="Go on."), ladder(5)], SAMPLING, None)
    assert winner.diagnostics.problems == doubts


@pytest.mark.parametrize(("repeat", "best", "refined"), [(True, "3", 2), (False, "2", 1)])
def test_a_refinement_follows_the_lead_and_visits_none_twice(repeat, best, refined):
    def refit(fit):
        return claiming(fit.evidence().log - 1.5, "full")

    step = Refinement(lambda ranking: ranking.ranked[:1], refit, repeat)
    selection = Selection(first_fit, [step], shown_beyond=1)
    comparison = selection.run([ladder(2, 3, 0, -1)], SAMPLING, None).comparison
    assert comparison.best == best
    assert list(comparison.fits) == ["2", "3", "0"]
    assert (comparison.scores("evidence").columns.evidence_method == "full").sum() == refined


def test_a_failure_is_listed_unless_it_is_fatal_or_alone():
    selection = Selection(first_fit)
    assert selection.run([ladder("bad", 1)], SAMPLING, None).comparison.failures == {"bad": "No."}
    with pytest.raises(bm.DataError, match="No"):
        selection.run([ladder("bad")], SAMPLING, None)
    with pytest.raises(bm.DataError, match="No"):
        replace(selection, fatal=(bm.DataError,)).run([ladder(1, "bad")], SAMPLING, None)


@pytest.mark.parametrize(("log", "ok"), [(-5, False), (-50, True)])
def test_an_unreliable_rival_is_a_doubt_only_within_reach(log, ok):
    selection = Selection(lambda c: claiming(float(c.name), reliable=c.name == "0"))
    assert selection.run([ladder(0, log)], SAMPLING, None).diagnostics.ok == ok


def test_a_screened_candidate_says_that_it_has_no_posterior(tmp_path):
    def screen(candidate):
        if candidate.name == "20":
            return claiming(20.0)
        score = bm.Evidence(float(candidate.name), 0.5, "rough", False)
        point = {"rate": np.array([2.0])}
        return ScreenedCandidate(FIT.problem, point, score).as_fit(type(FIT), SAMPLING)

    winner = Selection(screen).run([ladder(1, 20)], SAMPLING, None)
    for fit in (winner, bm.load(winner.save(tmp_path / "fit.nc"))):
        loser = fit.comparison.fits["1"]
        assert fit.diagnostics.ok
        assert (loser.posterior.screened, loser.scores.evidence().log) == (True, 1.0)
        assert "screened, and not sampled" in loser.diagnostics.problems[0]
