"""Separate modes are found and weighed, and the scores and predictions follow."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from checks import SIGMAS, assert_evidence, assert_mean
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture, Overlay
from bayesmodels.engines.target import Target
from bayesmodels.families.custom.problem import CustomProblem
from benchmarks.calibration.known_evidence import MULTIMODAL, frequency

pytestmark = [pytest.mark.xdist_group("calibration"), pytest.mark.slow]  # each model is compiled


def test_the_high_mode_among_a_hundred_is_found_under_every_seed():
    model, grid, logs = frequency(0.7)
    problem = CustomProblem.of(model)
    for seed in range(4):
        top = 10 * special.expit(Target(problem, seed).modes.main.gaussian.mean[0])
        assert top == pytest.approx(grid[logs.argmax()], abs=1e-3)


@pytest.mark.parametrize("noise", [0.7, 1.0, 1.5])
def test_a_frequency_matches_quadrature(noise):
    model, grid, logs = frequency(noise)
    fit, weights = bm.fit(model, random_seed=0), special.softmax(logs)
    assert_evidence(fit.evidence(), special.logsumexp(logs) + np.log(grid[1]))
    exact = stats.rv_histogram((weights, np.r_[grid, 10 + grid[1]] - grid[1] / 2), density=False)
    gap = stats.kstest(fit.draws["frequency"], exact.cdf).statistic
    assert gap < SIGMAS * 0.5 / np.sqrt(fit.diagnostics.ess_bulk)


def test_loo_and_predictions_weigh_the_modes():
    x, y = np.array([0.0, 0.02, 0.04, 0.06, 0.08]), np.array([4.1, 3.8, 4.2, 3.9, 4.3])
    with pm.Model() as model:
        root = pm.Normal("root", 0, 1.5)
        pm.Normal("y", root**2 + root * pm.Data("x", x), 0.2, observed=y)
    fit, grid = bm.fit(model, random_seed=0), np.linspace(-4, 4, 8001)[:, None]
    rows = stats.norm.logpdf(y, grid**2 + grid * x, 0.2)
    logs = rows.sum(axis=1) + stats.norm.logpdf(grid[:, 0], 0, 1.5)
    exact = special.logsumexp(logs) - special.logsumexp(logs[:, None] - rows, axis=0)
    assert "weigh 2 separate modes" in fit.diagnostics.notes[-1]
    np.testing.assert_allclose(fit.loo().pointwise, exact, atol=0.1)
    expected = special.softmax(logs) @ (grid**2 + 3 * grid)
    assert_mean(fit.predict({"x": [3.0]}).draws(), expected, fit.diagnostics.ess_bulk)


def test_draws_from_one_of_two_modes_are_flagged_and_their_evidence_is_mended():
    model, truth = MULTIMODAL["two far modes, 1-d"]()
    draws = bm.fit(model, random_seed=0).draws["root"]
    one = xr.Dataset({"root": (("chain", "draw"), draws[draws > 0][:2000].reshape(4, -1))})
    with pytest.warns(bm.ConvergenceWarning, match="miss modes that hold about 3"):
        fit = bm.from_pymc(model, one, random_seed=0)
    assert_evidence(fit.evidence(), truth)


def test_an_overlay_keeps_the_mass_and_has_the_right_gradient():
    def density(x):
        return -((x[0] ** 2 - 1) ** 2) - (x[1] - x[0]) ** 2, np.array(
            [-4 * x[0] * (x[0] ** 2 - 1) + 2 * (x[1] - x[0]), -2 * (x[1] - x[0])]
        )

    frames = [Gaussian(np.full(2, s), np.array([[0.5, 0.1 * s], [0.4, 0.8]])) for s in (-1.0, 1.2)]
    overlay = Overlay(density, ModeMixture(frames, np.array([0.9, 0.1])))
    axis, z = np.linspace(-7, 7, 71), np.array([0.7, -1.1])
    ours, theirs = (
        sum(np.exp(f(np.array([a, b]))[0]) for a in axis for b in axis) for f in (overlay, density)
    )
    assert ours == pytest.approx(theirs, rel=1e-4)
    slopes = [(overlay(z + h)[0] - overlay(z - h)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(overlay(z)[1], slopes, rtol=1e-5)


@dataclass(frozen=True)
class Signless(CustomProblem):
    @property
    def density(self):
        return replace(
            super().density,
            starts=lambda count, rng: [{"root": np.array(1.0)}],
            finish=lambda draws, rng: {"root": np.abs(draws["root"])},
            log_copies=np.log(2),
        )


def test_copies_are_counted_only_if_the_draws_stay_in_one():
    def fit(y):
        with pm.Model() as model:
            root = pm.Normal("root", 0, 1.5)
            pm.Normal("y", root**2, 0.5, observed=pm.Data("value", [y]))
        return bm.fit(Signless(**vars(CustomProblem.of(model))), random_seed=0)

    grid = np.linspace(-6, 6, 6001)
    joint = stats.norm.pdf(grid, 0, 1.5) * stats.norm.pdf(9, grid**2, 0.5)
    assert_evidence(fit(9.0).evidence(), np.log(np.trapezoid(joint, grid)))
    with pytest.warns(bm.ConvergenceWarning, match="counted twice"):
        fit(0.0).evidence()
