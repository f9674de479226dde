from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from checks import assert_evidence, assert_mean
from gmm.oracles import by_labelling, enumerated_evidence
from scipy import stats
from scipy.special import logsumexp

from bayesmodels import gmm, priors
from bayesmodels.catalogue.gmm import evidence as estimators
from bayesmodels.catalogue.gmm.proposal import Proposal, _permanents
from bayesmodels.engines.chains import advance_all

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
    chains = advance_all(sampler.chains(4, rng), 2000, 3, sampler.sweep_cost, "", False)
    truth = [
        enumerated_evidence(TWELVE, k, 1.0, *PRIOR) + problem.log_units.sum() for k in (1, 2, 3)
    ]
    for found in (
        estimators._by_labels(sampler, chains, 1, rng),
        estimators._by_gaussian(sampler, chains, rng),
    ):
        assert found.log == pytest.approx(truth[2], abs=4 * found.se)
    h, ratio = estimators._by_empty_components(sampler, chains["tally"], 0.05)
    assert ratio.log == pytest.approx(truth[2] - truth[h - 1], abs=4 * ratio.se)


def test_the_default_prior_matches_enumeration_and_quadrature_with_ties():
    x = np.array([0.0, 0, 0, 1, 1, 6, 7, 7, 9])[:, None]
    fit = gmm.fit(x, 2, random_seed=0)
    prior, (floor,), (rate,) = fit.prior, fit.prior.scale_floor, fit.prior.scale_rate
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


def test_permanents_equal_the_sum_over_permutations():
    logs = -np.random.default_rng(0).exponential(3, (5, 5, 4))
    logs[1, 2:4] = -500
    buffers = np.zeros(32, np.int32), np.empty((2, 10), np.int64), np.empty((2, 10, 4))
    expected = sum(np.exp(logs[range(5), order].sum(axis=0)) for order in permutations(range(5)))
    np.testing.assert_allclose(_permanents(logs, *buffers), expected, rtol=1e-9)


GALAXIES = priors.NormalInverseWishart(mean=20, kappa=0.05, scale=6, nu=4)


@pytest.mark.parametrize("seed", range(5))
def test_the_galaxies(reference, seed):
    x = reference("galaxies").velocity_mass / 1000
    for k, known in enumerate([-248.96, -235.58, -225.89, -223.92, -222.36], 1):
        evidence = gmm.fit(x, k, GALAXIES, random_seed=seed).evidence()
        assert evidence.reliable
        assert evidence.log == pytest.approx(known, abs=0.15)


def test_the_galaxies_error_stays_small_when_k_is_too_large(reference):
    table = gmm.fit(
        reference("galaxies").velocity_mass / 1000, range(5, 9), GALAXIES, random_seed=0
    ).comparison.scores("evidence")
    assert (table.columns.log_evidence_se < 0.1).all()
    assert table.reliable.all()


@pytest.mark.parametrize("d", [2, 12])
def test_the_proposals_density_equals_its_definition_when_clusters_overlap(d):
    """Many rows in components of unequal weight are where a scaled permanent could underflow."""
    rng = np.random.default_rng(0)
    sampler = replace(gmm.fit(rng.normal(size=(2000, d)), 1, random_seed=0).problem.sampler, k=4)
    proposal = Proposal.around(sampler, sampler.search(1, rng).run(5, 20).mixtures, rng)
    fresh = proposal.sample(6, rng)
    fresh = fresh.relabelled(rng.permuted(np.tile(np.arange(4), (6, 1)), axis=1))
    for log_weights, means, roots, found in zip(
        *fresh[:3], proposal.log_density(fresh), strict=True
    ):
        precisions, logs = roots.swapaxes(1, 2) @ roots, []
        for alphas, centres, kappas, scales, nus in zip(
            proposal.alphas, *proposal.components, strict=True
        ):
            table = np.array(
                [
                    [
                        stats.wishart.logpdf(precision, nu, np.linalg.inv(scale))
                        + stats.multivariate_normal.logpdf(
                            mean, centre, np.linalg.inv(kappa * precision)
                        )
                        for mean, precision in zip(means, precisions, strict=True)
                    ]
                    for centre, kappa, scale, nu in zip(centres, kappas, scales, nus, strict=True)
                ]
            )
            for order in map(list, permutations(range(4))):
                logs.append(
                    table[range(4), order].sum()
                    + stats.dirichlet.logpdf(np.exp(log_weights[order]), alphas)
                )
        assert found == pytest.approx(logsumexp(logs) - np.log(len(logs)), abs=1e-5)
