"""Each doubt and refusal of the scores, on the smallest input that calls for it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.target import Target
from bayesmodels.problem import Description, Evidence, Observed
from bayesmodels.scores.bridge import bridge_ratios, mixture_bridge, warp_bridge
from bayesmodels.scores.estimators import checked_against
from bayesmodels.scores.future import Sequential, leave_future_out
from bayesmodels.scores.held_out import _positions_of_new_rows
from bayesmodels.scores.pointwise import scored
from bayesmodels.scores.scorecard import Scorecard


@dataclass(frozen=True, eq=False)
class Level(Sequential):
    """y ~ N(level, 1), under a flat prior."""

    y: np.ndarray
    data = None
    description = Description("level", "", {"level": ()}, 1)

    @property
    def observed(self):
        return Observed(self.y[:, None], pd.RangeIndex(len(self.y)), ("y",))

    @property
    def times(self):
        return np.arange(len(self.y))

    def log_likelihood(self, draws, rows):
        return stats.norm.logpdf(self.y[rows], draws["level"][:, None])

    def ahead(self, draws, rows, horizon=1):
        return self.log_likelihood(draws, rows)


def scores_of(*y):
    noise = np.random.default_rng(0).normal(size=(4, 500))
    chains = {"level": np.mean(y) + noise / np.sqrt(len(y)) if y else noise}
    posterior = Posterior("gibbs", "sample", chains)
    return Scorecard(Target(Level(np.array(y)), 0), posterior, Sampling(0, progressbar=False))


def test_the_bridge_doubts_draws_that_it_cannot_use():
    rng = np.random.default_rng(0)
    chains, mixture = rng.normal(size=(4, 100, 2)), ModeMixture([Gaussian(np.r_[0], np.r_[1])], [1])

    def normal(x):
        return -(x**2).sum(axis=1) / 2

    assert "at least 100" in warp_bridge(normal, chains[:, :20], rng).doubts[0]
    assert "at least 100" in mixture_bridge(normal, chains[:, :20], rng, mixture).doubts[0]
    assert "do not vary" in warp_bridge(normal, chains * [1, 0], rng).doubts[0]
    assert "not finite" in bridge_ratios(chains[..., 0], np.full(100, np.nan)).doubts[0]


def test_the_bridges_error_covers_chains_that_give_different_estimates():
    at_posterior, at_proposal = np.random.default_rng(0).normal(0, 0.1, (2, 4, 500))
    skewed = at_posterior.copy()  # its last chain has the same mean ratio, in another shape
    skewed[3] += np.where(np.arange(500) % 10, 1.0, -9.0)
    apart = bridge_ratios(skewed, at_proposal.ravel())
    assert "different estimates" in apart.doubts[-1]
    assert apart.se > 10 * bridge_ratios(at_posterior, at_proposal.ravel()).se


def test_an_estimate_is_reliable_only_if_a_reliable_check_agrees():
    estimate, check = Evidence(0.0, 0.0, "laplace", False), Evidence(0.05, 0.01, "importance")
    assert checked_against(estimate, check, 0.1).reliable
    assert not checked_against(estimate, replace(check, reliable=False), 0.1).reliable
    far = checked_against(estimate, replace(check, log=1.0), 0.1)
    assert not far.reliable
    assert far.se >= 1


def test_waic_doubts_a_row_that_moves_the_posterior():
    assert scores_of(*[0.0] * 20).waic().reliable
    waic = scores_of(*[0.0] * 20, 6.0).waic()
    assert not waic.reliable
    assert "variance above 0.4 in 1 row" in waic.note


def test_a_row_with_no_density_is_doubted():
    assert not scored(scores_of(0.0), "loo", np.array([-np.inf]), 1.0, "", []).reliable


def test_leave_future_out_doubts_uneven_weights_that_it_may_not_refit():
    scores = scores_of(*[0.0] * 10, *[5.0] * 10)
    score = leave_future_out(scores, scores.problem, start=10, refits=0)
    assert not score.reliable
    assert "uneven" in score.note


def test_scores_refuse_a_model_without_what_they_need():
    with pytest.raises(bm.MethodError, match="has none"):
        scores_of().waic()
    with pytest.raises(bm.MethodError, match="no observations"):
        scores_of().best_fit()
    with pytest.raises(bm.MethodError, match="cannot be refitted"):
        scores_of(1.0, 2.0).kfold()
    with pytest.raises(bm.EvidenceError, match="no exact evidence"):
        scores_of(1.0, 2.0).evidence("exact")


def test_new_rows_are_found_among_the_old_or_refused():
    whole, new = Level(np.array([1.0, 7.0, 2.0, 8.0])), Level(np.array([7.0, 8.0]))
    assert _positions_of_new_rows(whole, 2, new).tolist() == [1, 3]
    with pytest.raises(bm.MethodError, match="cannot be told"):
        _positions_of_new_rows(whole, 3, new)
