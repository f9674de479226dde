import numpy as np
import pytest
from checks import assert_evidence, assert_mean
from gmm.oracles import by_labelling, enumerated_evidence, from_the_prior
from scipy import stats
from scipy.special import logsumexp

from bayesmodels import gmm, priors
from bayesmodels.engines.chains import advance_all
from bayesmodels.families.mixtures.gmm import bridges
from bayesmodels.families.mixtures.gmm import evidence as estimators
from bayesmodels.problem import Evidence
from bayesmodels.scores.bridge import bridge_to_target

pytestmark = pytest.mark.xdist_group("gmm")

rng = np.random.default_rng(0)
TWELVE = (rng.normal(size=(12, 2)) + 3 * rng.integers(3, size=(12, 1))) * [1, 50]
PRIOR = np.array([3, 100]), 0.2, np.array([[2, 20], [20, 4000]]), 3.6


@pytest.mark.parametrize(("k", "alpha"), [(1, 1.0), (2, 1.0), (3, 1.0), (3, 0.3)])
def test_twelve_rows_match_enumeration(k, alpha):
    fit = gmm.fit(TWELVE, k, priors.NormalInverseWishart(*PRIOR), alpha, random_seed=0)
    labels, logs = by_labelling(TWELVE, k, alpha, *PRIOR)
    assert_evidence(fit.evidence(), logsumexp(logs))
    occupied = sum((labels == c).any(axis=1) for c in range(k))
    effective = fit.summary().ess_bulk["occupied"]
    if k > 1:
        assert_mean(fit.draws["occupied"], np.exp(logs - logsumexp(logs)) @ occupied, effective)


def test_each_estimator_matches_enumeration():
    problem = gmm.fit(TWELVE, 3, priors.NormalInverseWishart(*PRIOR), random_seed=0).problem
    sampler, rng = problem.sampler, np.random.default_rng(1)
    chains = advance_all(problem.gibbs.chains(4, rng), 2000, 1, sampler.step_cost, "", False)
    truth = [enumerated_evidence(TWELVE, k, 1.0, *PRIOR) + problem.log_units for k in (1, 2, 3)]
    for found in (
        bridges.by_labels(sampler, chains, 1500, rng),
        bridges.by_parameters(sampler, chains, 1500, rng),
    ):
        assert found.log == pytest.approx(truth[2], abs=4 * found.se)
    h, ratio = estimators._by_empty_components(sampler, chains["tally"], 0.05)
    assert ratio.log == pytest.approx(truth[2] - truth[h - 1], abs=4 * ratio.se)


@pytest.mark.parametrize("is_stuck", [False, True])
def test_estimators_that_disagree_put_the_evidence_in_doubt(is_stuck):
    """Chains that seldom empty a component misjudge the chance of that, with a small stated error."""
    problem = gmm.fit(TWELVE, 3, priors.NormalInverseWishart(*PRIOR), random_seed=0).problem
    sampler, rng = problem.sampler, np.random.default_rng(1)
    chains = advance_all(problem.gibbs.chains(4, rng), 2000, 1, sampler.step_cost, "", False)
    tally = chains["tally"] + (np.array([0, 0, 0, 30]) if is_stuck else 0)

    def smaller(k):
        log = enumerated_evidence(TWELVE, k, 1.0, *PRIOR) + problem.log_units
        return Evidence(log, 0.0, "exact")

    linked = estimators._anchored(*estimators._by_empty_components(sampler, tally, 0.05), smaller)
    bridged = bridges.by_parameters(sampler, chains, 1500, rng)
    assert not linked.doubts and not bridged.doubts
    evidence = bridge_to_target([estimators._best(iter([linked, bridged]), 1e-3)], 0.2)
    assert evidence.reliable != is_stuck
    assert ("Another estimator gives" in evidence.note) == is_stuck


def test_a_learned_scale_matches_enumeration_and_quadrature_with_ties():
    x = np.array([0.0, 0, 0, 1, 1, 6, 7, 7, 9])[:, None]
    floor, rate = 0.5, 0.03
    prior = priors.LearnedNormalInverseWishart(3.0, 3, 0.25, 1, 0.25, rate, floor)
    fit = gmm.fit(x, 2, prior, random_seed=0)
    kappa, excess = np.meshgrid(np.exp(np.linspace(-25, 4, 60)), np.exp(np.linspace(-14, 8, 60)))
    scales = stats.gamma(prior.scale_shape, scale=1 / rate)
    logs = enumerated_evidence(
        x, 2, 1.0, np.array(prior.mean), kappa, (floor + excess)[..., None, None], prior.nu
    )
    logs += stats.gamma.logpdf(kappa, prior.kappa_shape, scale=1 / prior.kappa_rate) + np.log(
        kappa * excess
    )
    logs += scales.logpdf(floor + excess) - scales.logsf(floor)
    assert_evidence(fit.evidence(), logsumexp(logs) + np.log(29 / 59 * 22 / 59), known_to=1e-3)


@pytest.mark.parametrize(
    ("covariance", "components", "gaps"),
    [
        *((covariance, "normal", 0) for covariance in ("full", "tied", "diag", "spherical")),
        ("full", "student_t", 0),
        ("tied", "student_t", 2),
    ],
)
def test_each_kind_matches_weighted_draws_of_its_prior(covariance, components, gaps):
    x = np.array([[-1.0, -1.2], [-0.6, -0.4], [1.4, 0.9], [1.0, 1.5], [0.2, 3.5]])
    x[:gaps, 1] = np.nan
    prior = priors.PooledNormalInverseWishart(0.3, 3.5, 4, 6, 3, 0.8, 1.5, 1.5, 0.2)
    heavy, rng = components == "student_t", np.random.default_rng(0)
    drawn, weights = from_the_prior(x, prior, covariance, heavy, 200_000, rng)
    fit = gmm.fit(x, 2, prior, covariance=covariance, components=components, random_seed=0)
    error = weights.std() / weights.mean() / np.sqrt(len(weights))
    assert_evidence(fit.evidence(), np.log(weights.mean()), known_to=error)
    for name, values in drawn.items():
        effective = 1 / (error**2 + 1 / fit.summary().ess_bulk[name])
        assert_mean(fit.draws[name], np.average(values, weights=weights), effective)


def test_the_variational_figure_lies_a_little_below_the_evidence():
    x = np.random.default_rng(0).normal(size=(120, 3)) + np.resize([0, 9], 120)[:, None]
    for covariance in ("full", "tied", "diag", "spherical"):
        fit = gmm.fit(x, 2, covariance=covariance, random_seed=0)
        assert -0.5 < fit.evidence().log - fit.problem.bound < 6


def test_a_missing_cell_is_integrated_out():
    gappy, grid = TWELVE[:7].copy(), np.sinh(np.linspace(-5, 5, 121)) * 60 + TWELVE[2, 1]
    gappy[2, 1] = np.nan
    logs = np.array(
        [enumerated_evidence(np.nan_to_num(gappy, nan=value), 2, 1.0, *PRIOR) for value in grid]
    )
    logs += np.log(np.gradient(grid))
    fit = gmm.fit(gappy, 2, priors.NormalInverseWishart(*PRIOR), random_seed=0)
    assert_evidence(fit.evidence(), logsumexp(logs), known_to=2e-3)
    imputed = fit.impute()
    assert_mean(
        imputed.draws()[:, 2, 1], np.exp(logs - logsumexp(logs)) @ grid, fit.diagnostics.ess_bulk
    )
    assert np.count_nonzero(imputed.sd) == 1


GALAXIES = priors.NormalInverseWishart(mean=20, kappa=0.05, scale=6, nu=4)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3, 4))]
)
@pytest.mark.slow
def test_the_galaxies(reference, seed):
    x = reference("galaxies").velocity_mass / 1000
    for k, known in enumerate([-248.96, -235.50, -225.89, -223.92, -222.36], 1):
        evidence = gmm.fit(x, k, GALAXIES, random_seed=seed).evidence()
        assert evidence.reliable
        assert evidence.log == pytest.approx(known, abs=0.15)


@pytest.mark.slow
def test_the_galaxies_error_stays_small_when_k_is_too_large(reference):
    table = gmm.fit(
        reference("galaxies").velocity_mass / 1000, range(5, 9), GALAXIES, random_seed=0
    ).comparison.scores("evidence")
    assert (table.columns.log_evidence_se < 0.1).all()
    assert table.reliable.all()
