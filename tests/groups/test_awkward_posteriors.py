"""Smooths with two modes or a far input, and group effects that are far from normal."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

import bayesmodels as bm
from bayesmodels import glm, linear, priors
from bayesmodels.errors import Refusal
from bayesmodels.families.regression.groups.solver import level_draws

pytestmark = pytest.mark.xdist_group("groups")

LOG_SDS, LOG_STEP = np.linspace(-7, 6, 66, retstep=True)
COEF_SD, SIGMA = 3.0, 0.45
STATED = {"coef": priors.Normal(0, COEF_SD), "sd_s(x)": priors.HalfCauchy(1)}
GRID = np.linspace(-1.5, 1.5, 7)


def poisson_log_evidence(columns, sds, y, rng):
    """Given the prior sds of all coefficients, by importance sampling from Laplace's Gaussian."""
    columns, identity = columns * sds, np.eye(len(sds))
    mode = np.linalg.solve(columns.T @ columns + identity, columns.T @ np.log(y + 0.5))
    for _ in range(12):
        rates = np.exp(columns @ mode)
        precision = (columns.T * rates) @ columns + identity
        mode = mode + np.linalg.solve(precision, columns.T @ (y - rates) - mode)
    root, normals = np.linalg.cholesky(precision), rng.normal(size=(500, len(sds)))
    points = mode + np.linalg.solve(root.T, normals.T).T
    eta = points @ columns.T
    heights = eta @ y - np.exp(eta).sum(axis=1) + np.sum(stats.poisson.logpmf(y, 1) + 1)
    heights += np.sum(normals**2 - points**2, axis=1) / 2 - np.log(np.diag(root)).sum()
    return logsumexp(heights) - np.log(len(points))


def normal_log_evidence(columns, sds, y, log_sigmas):
    """With sigma ~ HalfNormal(1), on a grid."""
    variances, axes = np.linalg.eigh((columns * sds**2) @ columns.T)
    totals = np.maximum(variances, 0) + np.exp(2 * log_sigmas)[:, None]
    heights = stats.norm.logpdf(y @ axes, 0, np.sqrt(totals)).sum(axis=1)
    heights += stats.halfnorm.logpdf(np.exp(log_sigmas)) + log_sigmas
    return logsumexp(heights) + np.log(log_sigmas[1] - log_sigmas[0])


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        pytest.param(family, seed, marks=[pytest.mark.slow] * (seed > 1))
        for family in ("poisson", "normal")
        for seed in range(10)
    ],
)
def test_a_fast_wave_meets_quadrature_over_the_whole_range_of_its_sd(family, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(200)
    eta = 1.5 + 0.4 * np.sin(16 * np.pi * x)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, SIGMA)
    stated = STATED if family == "poisson" else STATED | {"sigma": priors.HalfNormal(1)}
    fit = glm.fit("y ~ s(x)", {"x": x, "y": y}, family=family, prior=stated, random_seed=seed)
    bends = fit.problem.data.random_rows[0].columns
    columns, heights = np.c_[np.ones(200), x, bends], []
    for sd in np.exp(LOG_SDS):
        sds = np.r_[COEF_SD, COEF_SD, np.full(bends.shape[1], sd)]
        heights.append(
            poisson_log_evidence(columns, sds, y, rng)
            if family == "poisson"
            else normal_log_evidence(columns, sds, y, np.linspace(-1.3, -0.2, 45))
        )
    heights = heights + stats.halfcauchy.logpdf(np.exp(LOG_SDS)) + LOG_SDS
    assert_evidence(fit.evidence(), logsumexp(heights) + np.log(LOG_STEP), known_to=0.005)
    expected = np.exp(heights - logsumexp(heights)) @ np.arcsinh(np.exp(LOG_SDS))
    assert_mean(np.arcsinh(fit.draws["sd_s(x)"][:, 0]), expected, effective=2000)


def beside_a_far_x(far):
    rng = np.random.default_rng(0)
    x = np.append(far, rng.normal(size=199))
    return pd.DataFrame({"x": x, "y": rng.normal(np.sin(2 * x), 0.3)})


@pytest.mark.parametrize("far", [1e7, -1e3])
def test_one_far_x_leaves_a_smooth_its_shape(far):
    frame = beside_a_far_x(far)
    ours, without = (
        linear.fit("y ~ s(x)", rows, random_seed=1).expected({"x": GRID})
        for rows in (frame, frame[1:])
    )
    assert np.all(np.abs(ours.mean - without.mean) < without.sd)
    np.testing.assert_allclose(ours.sd, without.sd, rtol=0.3)


def test_such_a_smooth_is_saved_with_its_axis(tmp_path):
    fit = linear.fit("y ~ s(x)", beside_a_far_x(1e7), random_seed=1)
    loaded, new = bm.load(fit.save(tmp_path / "smooth.nc")), {"x": [*GRID, 50, 2e7]}
    np.testing.assert_allclose(loaded.expected(new).mean, fit.expected(new).mean)


@pytest.mark.parametrize("term", ["(0 + x | g)", "(x | g)"])
def test_one_far_x_does_not_bound_the_slopes_of_the_other_groups(term):
    rng, g = np.random.default_rng(0), np.arange(400) % 20
    x, slopes = np.append(1e4, rng.normal(size=399)), np.append(0, rng.normal(size=19))
    frame = pd.DataFrame({"x": x, "g": g, "y": rng.normal(slopes[g] * x)})
    ours, without = (
        linear.fit(f"y ~ {term}", rows, random_seed=1).summary().loc["sd_g[x]"]
        for rows in (frame, frame[1:])
    )
    assert abs(ours["mean"] - without["mean"]) < without["sd"]


def in_threes():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    return pd.DataFrame({"g": g, "y": rng.binomial(1, expit(rng.normal(0, 5, 60)[g]))})


def test_the_effects_of_groups_without_a_failure_meet_quadrature():
    frame = in_threes()
    fit = glm.fit("y ~ 1 + (1 | g)", frame, random_seed=1)
    level, sd, z = fit.draws["coef"], fit.draws["sd_g"], np.linspace(-8, 8, 641)
    weights = np.exp(3 * log_expit(level + sd * z) - z**2 / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    # Given the scales, each effect's own distribution function makes it uniform and independent.
    below = np.cumsum(weights, axis=1) - weights / 2
    effects = fit.draws["effect_g"][:, frame.groupby("g").y.min() == 1, 0] / sd
    ranks = np.ravel([np.interp(row, z, cdf) for row, cdf in zip(effects, below, strict=True)])
    assert (
        stats.kstest(ranks, "uniform").statistic < level_draws.MOST_DISTANCE + 2 / len(ranks) ** 0.5
    )
    assert_mean(stats.norm.ppf(ranks) ** 2, 1.0)


def test_draws_of_effects_that_cannot_be_trusted_are_refused(monkeypatch):
    monkeypatch.setattr(level_draws, "MOST_QUICK_JUMPS", 2)
    monkeypatch.setattr(level_draws, "MOST_JUMPS", 2)
    with pytest.raises(Refusal, match="too far from normal"):
        glm.fit("y ~ 1 + (1 | g)", in_threes(), method="importance", random_seed=1)
