"""The safeguards of the group solvers, each triggered and checked against an independent answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, expit, log_expit, logsumexp

from bayesmodels import glm, linear, priors
from bayesmodels.errors import DataError
from bayesmodels.families.regression.groups.covariance import (
    IsotropicCovariance,
    SeparateCovariance,
)
from bayesmodels.families.regression.groups.solver import quadrature
from bayesmodels.families.regression.groups.solver.marginal import (
    where_factorisable,
)
from bayesmodels.families.regression.groups.solver.several_modes import SeveralModes
from bayesmodels.families.regression.term_scales.group_conditionals import group_conditional
from bayesmodels.problem import Unavailable

pytestmark = pytest.mark.xdist_group("groups")


@pytest.fixture(scope="module")
def one_sided():
    """A binary model whose large sd leaves most groups with all successes or all failures."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(60), 4)
    rows = pd.DataFrame({"g": g, "y": 1 * (rng.random(240) < expit(rng.normal(0, 5, 60)[g]))})
    return glm.fit("y ~ 1 + (1 | g)", rows, family="bernoulli", method="map").problem


def test_the_nodes_are_enough_for_one_sided_groups(one_sided):
    marginal = one_sided.marginal
    point = marginal.peaks[0].point[None]
    draws = marginal.draws(point, None)
    z, step = np.linspace(-9, 9, 2001, retstep=True)
    eta = draws["coef"][0, 0] + draws["sd_g"][0, 0] * z
    successes = one_sided.data.y.reshape(60, 4).sum(axis=1, keepdims=True)
    terms = successes * log_expit(eta) + (4 - successes) * log_expit(-eta) + stats.norm.logpdf(z)
    exact = np.sum(logsumexp(terms, axis=1) + np.log(step))
    assert marginal.values(point, "mle")[0] == pytest.approx(exact, abs=0.02)
    assert (
        abs(replace(marginal, rule=replace(marginal.rule, nodes=9)).values(point, "mle")[0] - exact)
        > 0.02
    )


def test_quadrature_that_does_not_settle_is_refused(one_sided, monkeypatch):
    monkeypatch.setitem(quadrature.NODE_COUNTS, 1, (3, 5))
    assert "does not settle" in replace(one_sided).marginal.batched().reason


def test_a_doubt_at_a_lower_mode_stops_the_default_evidence_too(one_sided):
    marginal = one_sided.marginal
    modes = marginal, replace(marginal, doubt=Unavailable("it does not settle"))
    doubted = SeveralModes(
        marginal.coordinates, marginal.design, marginal.terms, marginal.plain, modes
    )
    assert doubted.batched().reason == group_conditional(doubted).reason == "it does not settle"


def log_jacobian(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.linalg.slogdet((function(point + moves) - function(point - moves)) / (2 * step))[1]


@pytest.mark.parametrize("width", [2, 3, 4, 5])
@pytest.mark.parametrize("eta", [1.0, 2.5])
def test_correlations_have_the_lkj_density(width, eta):
    """It is det(R)^(eta - 1) over the constant in Lewandowski, Kurowicka and Joe (2009)."""
    covariance = SeparateCovariance("g", width, True, priors.HalfNormal(1.0), eta)
    point = np.random.default_rng(width).normal(size=covariance.size)

    def variables(points):
        draws = covariance.named(points)
        return np.hstack([draws["sd_g"], draws["corr_g"]])

    sds, correlations = np.split(variables(point[None])[0], [width])
    matrix = np.zeros((width, width))
    matrix[np.triu_indices(width, 1)] = correlations
    k = np.arange(1, width)
    shapes = eta + (k - 1) / 2
    constant = k @ ((2 * eta - 2 + k) * np.log(2) + betaln(shapes, shapes))
    expected = (eta - 1) * np.linalg.slogdet(np.eye(width) + matrix + matrix.T)[1] - constant
    expected += stats.halfnorm.logpdf(sds).sum() + log_jacobian(variables, point)
    assert covariance.log_prior(point[None])[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_an_isotropic_covariance_is_a_wishart_with_a_half_normal_size(width):
    covariance = IsotropicCovariance("g", width, True, np.eye(width))
    point = np.random.default_rng(width).normal(0, 0.5, covariance.size)

    def matrices(points):
        root = covariance.root(covariance.free(points))
        return root @ root.mT

    matrix = matrices(point[None])[0]
    size = np.sqrt(np.trace(matrix))
    expected = stats.wishart(width, np.eye(width)).logpdf(matrix)
    expected += stats.halfnorm.logpdf(size) - stats.chi(width**2).logpdf(size)
    expected += log_jacobian(lambda points: matrices(points)[:, *np.tril_indices(width)], point)
    assert covariance.log_prior(point[None])[0] == pytest.approx(expected, abs=1e-6)


def test_a_failed_factorisation_costs_only_its_own_point():
    def log_roots(points):
        return np.log(np.linalg.cholesky(points[..., None])[:, 0, 0])

    values = where_factorisable(log_roots, np.array([[4.0], [-1.0], [9.0]]))
    np.testing.assert_allclose(values, [np.log(2), -np.inf, np.log(3)])


@pytest.mark.parametrize("group_sd", [0.0, 1.0])
def test_a_response_without_noise_is_refused_and_one_with_little_is_fitted(group_sd):
    rng, g = np.random.default_rng(0), np.arange(200) % 20
    x, noise = rng.normal(size=(2, 200))
    exact = 2 * x + group_sd * rng.normal(size=20)[g]
    with pytest.raises(DataError, match="no noise to learn"):
        linear.fit("y ~ x + (1 | g)", {"x": x, "g": g, "y": exact})
    fit = linear.fit("y ~ x + (1 | g)", {"x": x, "g": g, "y": exact + 1e-4 * noise}, random_seed=1)
    assert fit.draws["sigma"].mean() == pytest.approx(1e-4 * noise.std(), rel=0.1)
