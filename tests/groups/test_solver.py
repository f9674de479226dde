"""The sparse factorisation against dense algebra, and many effects against nested quadrature."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import gammaln, logsumexp

from bayesmodels import glm, linear, priors
from bayesmodels.engines import surrogates
from bayesmodels.families.regression.groups.solver import iterative, ordering
from bayesmodels.families.regression.groups.solver.normal import NormalMarginal
from bayesmodels.numerics.newton import Peak
from bayesmodels.problem import Batched

pytestmark = pytest.mark.xdist_group("groups")

ROWS = 300
DESIGNS = {
    "nested": "(x | pupil) + (x | room) + (1 | school)",
    "crossed": "s(x, k=4) + (1 | pupil) + (x | rater) + (1 | school)",
    "along a chain": "(1 | pupil) + (x || neighbour)",
    "a smooth alone": "s(x, k=5)",
}


def unsolved_marginal(terms, monkeypatch):
    """The exact solver of a normal model, with every factor that can be held sparse."""
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    rows = pd.DataFrame({"pupil": row // 3, "room": row // 9, "school": row // 45})
    rows["rater"], rows["neighbour"] = rng.integers(20, size=ROWS), (row + 1) // 6
    rows["x"], rows["y"] = rng.normal(size=(2, ROWS))
    monkeypatch.setattr(ordering, "FEW_EFFECTS", 4)
    monkeypatch.setattr(ordering, "STAGE_NS", 0.0)
    monkeypatch.setattr(ordering, "DENSE_SHARE", 1.0)
    monkeypatch.setattr(NormalMarginal, "peaks", property(lambda self: [_at_start(self)]))
    monkeypatch.setattr(NormalMarginal, "best", lambda self, goal: _at_start(self))
    options = {"weights": rng.integers(1, 4, ROWS), "prior": {"coef": priors.Normal(1, 3)}}
    return linear.fit(f"y ~ x + {terms}", rows, method="map", **options).problem.marginal


def _at_start(marginal):
    return Peak(start := marginal.starts[0], 0.0, np.eye(len(start)), True)


def dense_posterior(marginal, point):
    """The log likelihood, and the mean and covariance of `coef` and the effects, from the user's columns."""
    data, scales = marginal.design.data, marginal.scales(point[None])
    columns, variances = [data.matrix], [9 * np.eye(data.matrix.shape[1])]
    for term in marginal.terms:
        rows, root = data.random_rows[term.place], term.covariance.root(scales)[0]
        if rows.codes is None:
            columns.append(rows.columns)
        else:
            columns.append(
                (np.eye(term.count)[rows.codes, :, None] * rows.columns[:, None]).reshape(ROWS, -1)
            )
        variances.append(np.kron(np.eye(term.count), root @ root.T))

    columns, prior = np.hstack(columns)[data.cases], block_diag(*variances)
    centre = (np.arange(len(prior)) < data.matrix.shape[1]) * 1.0
    residuals = data.y[data.cases] - columns @ centre
    total = columns @ prior @ columns.T + np.exp(2 * point[0]) * np.eye(len(columns))
    gain = np.linalg.solve(total, columns @ prior).T
    quadratic = residuals @ np.linalg.solve(total, residuals)
    log_likelihood = -(quadratic + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    return log_likelihood, centre + gain @ residuals, prior - gain @ columns @ prior


def flattened(marginal, draws):
    names = ["coef", *(term.effect for term in marginal.terms)]
    return np.hstack([draws[name].reshape(len(draws[name]), -1) for name in names])


@pytest.mark.parametrize("design", DESIGNS)
def test_the_factorisation_is_dense_conditioning(design, monkeypatch):
    marginal, rng = unsolved_marginal(DESIGNS[design], monkeypatch), np.random.default_rng(1)
    stages = len(marginal.design.order.stages)
    assert stages >= {"nested": 3, "along a chain": 4}.get(design, 1)
    points = marginal.starts[0] + rng.normal(0, 0.5, (2, len(marginal.starts[0])))
    values = marginal.values(points) - marginal.log_prior_of_scales(points)
    means = flattened(marginal, marginal.draws(points, None))
    for point, value, mean in zip(points, values, means, strict=True):
        log_likelihood, exact_mean, _ = dense_posterior(marginal, point)
        assert value == pytest.approx(log_likelihood, abs=1e-7)
        np.testing.assert_allclose(mean, exact_mean, atol=1e-8)


@pytest.mark.parametrize("way", ["factorised", "iterated", "iteration fails"])
def test_each_way_of_drawing_has_the_dense_covariance(way, monkeypatch):
    marginal, rng = unsolved_marginal(DESIGNS["crossed"], monkeypatch), np.random.default_rng(2)
    monkeypatch.setattr(iterative.IterativeDraws, "pays", lambda *_: way != "factorised")
    monkeypatch.setattr(iterative, "MOST_STEPS", 0 if way == "iteration fails" else 60)
    point = marginal.starts[0] + rng.normal(0, 0.5, len(marginal.starts[0]))
    _, mean, covariance = dense_posterior(marginal, point)
    draws = flattened(marginal, marginal.draws(np.tile(point, (150, 1)), rng))
    normals = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T).ravel()
    assert_mean(normals, 0.0)
    assert_mean(normals**2, 1.0)


def test_forward_substitution_is_the_transpose_of_backward(monkeypatch):
    marginal, rng = unsolved_marginal(DESIGNS["nested"], monkeypatch), np.random.default_rng(3)
    factorisation, size = (
        marginal.factorised(marginal.starts[0][None])[0],
        marginal.design.order.size,
    )
    normals, in_effects, in_whitened = rng.normal(size=(3, 1, 1, size))
    ended = rng.normal(size=(1, 1, 3))
    effects, whitened = factorisation.backward(ended, normals)
    in_normals, in_ended = factorisation.forward(np.append(in_effects, 0 * ended, -1), in_whitened)
    total = np.vdot(effects, in_effects) + np.vdot(whitened, in_whitened)
    assert total == pytest.approx(np.vdot(normals, in_normals) + np.vdot(ended, in_ended))


SCHOOLS, ROOMS, SDS = 250, 3, (1.0, 0.6)
KNOWN_SDS = {"effect_school": priors.Normal(0, SDS[0]), "effect_room": priors.Normal(0, SDS[1])}


@pytest.fixture(scope="module")
def rare_counts():
    """Two counts in each room, so small that every school's and room's effect is skewed."""
    rng, room = np.random.default_rng(0), np.repeat(np.arange(SCHOOLS * ROOMS), 2)
    eta = (
        rng.normal(-0.5, SDS[0], SCHOOLS)[room // ROOMS]
        + rng.normal(0, SDS[1], room.max() + 1)[room]
    )
    return pd.DataFrame({"school": room // ROOMS, "room": room, "y": rng.poisson(np.exp(eta))})


def counts_fit(rows, method):
    prior = KNOWN_SDS | {"coef": priors.Normal(0, 2)}
    formula = "y ~ 1 + (1 | school) + (1 | room)"
    return glm.fit(formula, rows, family="poisson", prior=prior, method=method, random_seed=1)


def test_hundreds_of_nested_effects_meet_nested_quadrature(rare_counts):
    fit = counts_fit(rare_counts, "auto")
    grid, step = np.linspace(-8, 6, 281, retstep=True)
    levels, level_step = np.linspace(-1.0, 0.0, 51, retstep=True)
    totals = rare_counts.groupby("room").y.sum().to_numpy()[:, None]
    of_rooms = np.exp(totals * grid - 2 * np.exp(grid)) @ stats.norm.pdf(
        grid[:, None], grid, SDS[1]
    )
    of_schools = (step * of_rooms).reshape(SCHOOLS, ROOMS, -1).prod(axis=1)
    joint = of_schools[:, None] * stats.norm.pdf(grid, levels[:, None], SDS[0]) * step
    logs = np.log(joint.sum(axis=2)).sum(axis=0) + stats.norm.logpdf(levels, 0, 2)
    assert fit.method == "importance"
    assert_evidence(
        fit.evidence(),
        logsumexp(logs) + np.log(level_step) - gammaln(rare_counts.y + 1).sum(),
        0.01,
    )
    shares, effective = np.exp(logs - logsumexp(logs)), fit.diagnostics.ess_bulk
    assert_mean(fit.draws["coef"][:, 0], shares @ levels, effective)
    # Each school's own distribution function makes its draws uniform, skew and all.
    densities = np.einsum("l,slg->sg", shares, joint / joint.sum(axis=2, keepdims=True))
    below = np.cumsum(densities, axis=1) - densities / 2
    etas = (fit.draws["coef"] + fit.draws["effect_school"][..., 0]).T
    normals = stats.norm.ppf(
        [np.interp(eta, grid, cdf) for eta, cdf in zip(etas, below, strict=True)]
    )
    for power, expected in ((1, 0.0), (2, 1.0), (3, 0.0)):
        assert_mean(np.mean(normals**power, axis=0), expected, effective)


def test_the_skew_map_is_what_keeps_their_weights_even(rare_counts):
    marginal, rng = counts_fit(rare_counts, "map").problem.marginal, np.random.default_rng(0)
    normals = rng.standard_normal((60, marginal.trailing))
    points = np.hstack([np.tile(marginal.peaks[0].point, (60, 1)), normals])
    plain, mapped = (
        np.var(posterior.values(points) + np.sum(normals**2, axis=1) / 2)
        for posterior in (marginal, marginal.for_sampling())
    )
    assert mapped < 0.5 < 2 < plain


@pytest.mark.parametrize(("rate", "is_single"), [(3.0, True), (3e6, False)])
def test_single_precision_is_used_only_where_it_holds(rate, is_single):
    rng, g = np.random.default_rng(0), np.arange(60) % 10
    rows = pd.DataFrame({"g": g, "y": rng.poisson(rate * np.exp(rng.normal(0, 0.5, 10))[g])})
    marginal = glm.fit("y ~ 1 + (1 | g)", rows, family="poisson", method="map").problem.marginal
    finest, point = marginal.coarse_versions()[-1], marginal.peaks[0].point[None]
    assert finest.rule.is_single == marginal.draws_of_levels.rule.is_single == is_single
    assert finest.values(point)[0] == pytest.approx(marginal.values(point)[0], abs=0.01)


def test_a_coarse_version_is_offered_only_if_its_error_is_linear():

    def normal_with(error):
        def log_density(x):
            return stats.norm.logpdf(x).sum(axis=1) + error(x)

        return Batched(log_density, [(np.zeros(2), np.eye(2))], dict, 1.0)

    exact, rng = normal_with(lambda x: 0.0), np.random.default_rng(0)
    versions = [normal_with(lambda x: 0.1 * x[:, 0] ** 2), normal_with(lambda x: 3 + x[:, 1] / 2)]
    (offered,) = surrogates.with_surrogates(exact, versions, np.arange(0)).shortcuts(rng)
    points = rng.normal(size=(5, 2))
    np.testing.assert_allclose(offered.values(points), exact.values(points))


def test_a_noise_for_each_of_many_groups_meets_quadrature():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    y = rng.normal(0, np.exp(rng.normal(0, 0.5, 60))[g])
    prior = {"coef": priors.Normal(0, 1), "sigma": priors.LogNormal(0, 1)}
    prior["effect_noise_g"] = priors.Normal(0, 0.5)
    fit = linear.fit("y ~ 1", {"g": g, "y": y}, noise="~ (1 | g)", prior=prior, random_seed=1)
    (means, mean_step), (levels, level_step), (logs, step) = (
        np.linspace(-reach, reach, count, retstep=True)
        for reach, count in ((0.3, 31), (0.6, 31), (3.5, 141))
    )
    squares = np.sum((y.reshape(60, 10) - means[:, None, None]) ** 2, axis=2)[..., None]
    of_groups = np.exp(-10 * (logs + np.log(2 * np.pi) / 2) - squares * np.exp(-2 * logs) / 2)
    total = np.log(of_groups @ stats.norm.pdf(logs[:, None], levels, 0.5) * step).sum(axis=1)
    total += stats.norm.logpdf(means)[:, None] + stats.norm.logpdf(levels)
    assert fit.method == "importance"
    assert_evidence(fit.evidence(), logsumexp(total) + np.log(mean_step * level_step), 0.005)
    shares = np.exp(total - logsumexp(total)).sum(axis=0)
    assert_mean(np.log(fit.draws["sigma"]), shares @ levels, fit.diagnostics.ess_bulk)
