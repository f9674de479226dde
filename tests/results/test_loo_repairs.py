"""Work that cannot pay is not done: hopeless repairs of LOO, and spare draws of a costly density."""

from dataclasses import replace

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.engines.base import Budget
from bayesmodels.engines.target import Target
from bayesmodels.scores import loo as loo_module

COUNTS = np.append(np.arange(20) % 3, [60, 70, 80, 90, 100, 110])


@pytest.fixture
def fit():
    return bm.glm.fit("y ~ 1", {"y": COUNTS}, family="poisson", random_seed=1)


@pytest.fixture
def tried(monkeypatch):
    """The rows given to a moment matching that mends none."""
    rows = []

    def fruitless(fitted, row, most_k):
        rows.append(row)
        return np.nan, np.inf, 0

    monkeypatch.setattr(loo_module, "match_moments", fruitless)
    return rows


def test_matching_stops_once_it_proves_fruitless(fit, tried):
    score = fit.scores.loo(refits=4)
    assert np.sum(score.pareto_k > 0.7) > 4 and not score.reliable
    assert len(tried) == loo_module.FRUITLESS_ROWS


def test_matching_does_not_start_if_it_could_not_finish(fit, tried, monkeypatch):
    monkeypatch.setattr(loo_module, "MATCHING_BUDGET", Budget(1e-6))
    assert "loo(refits=...)" in fit.scores.loo(refits=0).note
    assert not tried


def test_a_costly_density_gets_fewer_effective_draws_unless_the_draws_are_stated(fit):
    def evidence_se(sampling):
        target = Target(fit.problem, 1)
        target.batched = replace(target.batched, cost=1e6, shortcuts=None)
        return bm.Importance().run(target, sampling).evidence.se

    # The error falls as the root of the effective draws, so twice as many give a ratio of 1.41.
    stated = replace(fit.sampling, fixed_draws=1000)
    assert 1.2 < evidence_se(fit.sampling) / evidence_se(stated) < 1.7
