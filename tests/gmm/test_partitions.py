"""Tables with several good partitions: the search for them, their weights, and what is said."""

import numpy as np
import pytest
from checks import assert_evidence
from gmm.oracles import log_marginal
from scipy.special import betaln, logsumexp
from sklearn.datasets import load_wine

from bayesmodels import gmm, priors
from bayesmodels.families.mixtures.gmm import choosing, sampler
from benchmarks.recovery.gmm import separated

pytestmark = pytest.mark.xdist_group("gmm")


def test_the_search_ignores_the_order_and_units_of_rows_and_columns():
    x, rng = load_wine().data, np.random.default_rng(0)
    other = 1000 * x[rng.permutation(178)][:, rng.permutation(13)]
    first, second = (
        gmm.fit(table, 1, method="mle", transform=None).problem for table in (x, other)
    )
    for k in (2, 3, 4):
        expected = first.with_k(k).bound - x.size * np.log(1000)
        assert second.with_k(k).bound == pytest.approx(expected, abs=0.01)


def test_partitions_that_no_chain_reaches_are_weighed_and_reported(monkeypatch):
    """Two components can pair three clusters in a flat triangle in two ways, each as good as the other."""
    monkeypatch.setattr(sampler, "MOVE_RATE", 0.0)
    cloud = np.random.default_rng(0).normal(0, 1, (1500, 2))
    left, apex = cloud - [40, 0], cloud[:750] + [0, 25]
    groups = [left, np.r_[apex, apex * [-1, 1]], left * [-1, 1]]
    prior = np.zeros(2), 0.01, np.eye(2), 4.0
    fit = gmm.fit(np.vstack(groups), 2, priors.NormalInverseWishart(*prior), random_seed=0)
    one_way = log_marginal(groups[0], *prior) + log_marginal(np.vstack(groups[1:]), *prior)
    assert_evidence(fit.evidence(), logsumexp([one_way + betaln(1501, 3001)] * 4))
    assert "about 50% of their probability" in repr(fit).replace("\n", " ")
    assert fit.stability().max() < 0.8  # each is whole half the time, and half itself otherwise


@pytest.mark.parametrize(
    ("rows", "note"), [(600, "several good partitions"), (1200, "cross slowly")]
)
def test_chains_that_drift_are_anchored_to_the_best_partition(rows, note):
    """Any turn of three arcs fits a ring about as well, and chains creep around it."""
    rng = np.random.default_rng(0)
    angles, radii = np.linspace(0, 2 * np.pi, rows, endpoint=False), rng.normal(1, 0.1, rows)
    fit = gmm.fit(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], 3, random_seed=0)
    assert (fit.method, fit.diagnostics.ok) == ("anchored gibbs", True)
    assert fit.summary().r_hat.max() < 1.05
    assert note in fit.notes[-1]
    assert fit.stability().max() < 0.95


def test_stability_tells_real_clusters_from_a_forced_split():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, (150, 2)), rng.normal(20, 1, (100, 2))]
    assert gmm.fit(x, 2, random_seed=0).stability().min() > 0.99
    forced = gmm.fit(x, 3, random_seed=0)
    assert forced.stability().min() < 0.6
    assert any("unstable" in note for note in forced.notes)


def test_a_choice_by_bounds_says_so_and_samples_its_evidence_on_request(monkeypatch):
    x = separated(2, 2, 150, seed=0)[0]
    sampled = gmm.fit(x, random_seed=0)
    monkeypatch.setattr(choosing, "RIVAL_DRAW_COST", 0)
    fit = gmm.fit(x, random_seed=0)
    assert set(fit.comparison.scores("evidence").columns.evidence_method) == {"variational"}
    assert "variational bounds" in fit.comparison.note
    assert fit.k == sampled.k == 2
    assert set(sampled.likely_k) <= set(fit.likely_k)
    assert_evidence(fit.evidence(), sampled.evidence().log, sampled.evidence().se)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_clusters_with_one_round_covariance_mix_freely_and_find_its_size(covariance):
    """Here nu is in the thousands, so that only a move without the covariances can shift their scale."""
    rng, labels = np.random.default_rng(0), np.arange(900) % 3
    x = rng.normal(size=(900, 20)) + rng.normal(0, 3, (3, 20))[labels]
    fit = gmm.fit(x, 3, covariance=covariance, random_seed=0)
    assert (fit.method, fit.diagnostics.ok) == ("gibbs", True)
    assert fit.summary().filter(like="scale", axis=0).ess_bulk.min() > 200
    pooled = np.mean([x[labels == c].var(axis=0, ddof=1) for c in range(3)], axis=0)
    variances = np.diagonal(fit.draws["covariances"], axis1=2, axis2=3).mean(axis=1)
    assert np.all(np.abs(variances.mean(axis=0) - pooled) < variances.std(axis=0))
