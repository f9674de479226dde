"""Each doubt and refusal of the general engines, on densities in NumPy that compile nothing."""

from types import SimpleNamespace

import numpy as np
import pytest
from checks import assert_evidence
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.engines import advi, search
from bayesmodels.engines.approximation import approximate_posterior, for_correction
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import run_until_mixed
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import Mode, find_modes
from bayesmodels.engines.nutpie_chains import run_chains
from bayesmodels.engines.optimum import doubts_about
from bayesmodels.engines.target import Target
from bayesmodels.engines.weighted_draws import weighted_draws
from bayesmodels.errors import Refusal
from bayesmodels.problem import Batched, Chain, Density, Description, Problem
from bayesmodels.scores import estimators
from bayesmodels.scores.fitted import Fitted

SAMPLING = Sampling(0, progressbar=False)


class NumpyDensity:
    """What the engines use of a compiled density. Its prior's draws are N(0, 5^2)."""

    data_cells = 1

    def __init__(self, log_density, size):
        self.values, self.size, self.initial = log_density, size, np.full(size, 0.1)
        self.owners, self.shapes = np.full(size, "x"), {"x": (size,)}

    def function(self, objective="posterior"):
        steps = 1e-6 * np.vstack([np.zeros(self.size), np.eye(self.size), -np.eye(self.size)])

        def with_gradient(x):
            values = self.values(x + steps)
            return values[0], (values[1 : self.size + 1] - values[self.size + 1 :]) / 2e-6

        return with_gradient

    def parts(self, x):
        return stats.norm.logpdf(x, 0, 5).sum(), self.values(x[None])[0], 0.0

    def prior_points(self, count, rng):
        return rng.normal(0, 5, (count, self.size))

    def constrain(self, points, rng=None):
        return {"x": points}

    def unconstrain(self, draws):
        return draws["x"]


def stated(density, **flags):
    description = Description("stated", "", {"x": ("axis",)}, 1, **flags)
    return type("Stated", (Problem,), {"density": density, "description": description})()


def target_of(log_density, size=1, starts=None, **options):
    """With `starts`, no wider search for modes is made."""
    points = None if starts is None else [{"x": np.full(size, float(x))} for x in starts]
    density = Density(starts=points and (lambda *_: points), **options)
    target = Target(stated(density), 0)
    target.density, target.model = NumpyDensity(log_density, size), SimpleNamespace(free_RVs=["x"])
    return target


def normal(x):
    return -0.5 * (x**2 + np.log(2 * np.pi)).sum(axis=1)


def bumps(centres, shares=None):
    """A normalised mixture of unit normals in the first coordinate."""
    logs = np.log(np.full(len(centres), 1 / len(centres)) if shares is None else shares)
    return lambda x: (
        np.logaddexp.reduce(logs - (x[:, :1] - centres) ** 2 / 2, axis=1)
        - np.log(2 * np.pi) / 2
        + normal(x[:, 1:])
    )


def says(diagnostics, words):
    return any(words in problem for problem in diagnostics.problems)


@pytest.mark.parametrize(
    ("engine", "size", "options", "words"),
    [
        (bm.SMC(), 51, {}, "beyond about 50"),
        (bm.SMC(), 1, {"log_copies": 0.7}, "every labelling"),
        (bm.Grid(), 1, {"log_copies": 0.7}, "symmetry"),
        (bm.Metropolis(), 51, {}, "mixes too slowly"),
        (bm.Laplace(), 1201, {}, "up to 1,200"),
        (bm.Exact(), 1, {}, "no closed form"),
        (bm.Gibbs(), 1, {}, "no Gibbs sampler"),
        (bm.Importance(), 1, {}, "no density in NumPy"),
    ],
)
def test_an_engine_refuses_what_it_cannot_do(engine, size, options, words):
    with pytest.raises(Refusal, match=words):
        engine.run(target_of(normal, size, [0], **options), SAMPLING)


def test_smc_needs_a_prior_that_it_can_draw_from():
    target = target_of(normal, starts=[0])
    target.density.prior_points = lambda count, rng: np.zeros((count // 2, 1))
    with pytest.raises(Refusal, match="cannot draw"):
        bm.SMC().run(target, SAMPLING)
    target.problem = stated(Density(), no_evidence="x is flat")
    with pytest.raises(Refusal, match="x is flat"):
        bm.SMC().run(target, SAMPLING)


def test_smc_refuses_a_run_that_does_not_arrive(monkeypatch):
    monkeypatch.setattr("bayesmodels.engines.smc.MOST_STAGES", 1)
    with pytest.raises(Refusal, match="could not bridge"):
        bm.SMC().run(target_of(lambda x: normal(100 * x), starts=[0]), SAMPLING)


def test_smc_doubts_particles_that_collapse(monkeypatch):
    def ten_points(self, target, count, rng):
        return rng.choice(rng.normal(size=(10, 1)), count), 0.0

    monkeypatch.setattr(bm.SMC, "_temper", ten_points)
    assert says(bm.SMC().run(target_of(normal, starts=[0]), SAMPLING).diagnostics, "collapsed")


@pytest.mark.parametrize(
    ("log_density", "peaks", "words"),
    [
        (normal, [(np.zeros(301), np.eye(301))], "301 unknowns"),
        (normal, [], "no mode"),
        (lambda x: np.full(len(x), np.nan), [(np.zeros(1), np.eye(1))], "not finite"),
    ],
)
def test_importance_sampling_refuses_before_it_adapts(log_density, peaks, words):
    target = SimpleNamespace(batched=Batched(log_density, peaks, dict, 1e3))
    with pytest.raises(Refusal, match=words):
        weighted_draws(target, 1000, np.random.default_rng(0))


def test_a_grid_doubts_an_improper_posterior_and_too_few_points():
    assert_evidence(bm.Grid().run(target_of(normal, starts=[0]), SAMPLING).evidence, 0.0)
    improper = target_of(lambda x: -0.25 * np.log1p(x[:, 0] ** 2), starts=[0])
    assert says(bm.Grid().run(improper, SAMPLING).diagnostics, "edge of the grid")
    coarse = bm.Grid(9).run(target_of(bumps([-2, 5]), starts=[5]), SAMPLING)
    assert says(coarse.diagnostics, "too coarse")
    assert not coarse.evidence.reliable


def approximated(log_density, mean, sd, sampling=SAMPLING):
    target, gaussian = target_of(log_density, starts=[0]), Gaussian(np.r_[mean], np.r_[sd])
    return target, approximate_posterior("laplace", gaussian, Diagnostics(), target, sampling)


@pytest.mark.parametrize(("mean", "sd"), [(0.8, 1.1), (0.0, 2.0)])
def test_an_approximation_with_even_weights_is_still_doubted_if_it_is_misplaced(mean, sd):
    assert approximated(normal, 0.0, 1.05)[1].diagnostics.ok
    assert says(approximated(normal, mean, sd)[1].diagnostics, "wrong centre or width")


def test_an_approximation_that_is_far_too_narrow_is_doubted_and_cannot_be_corrected():
    target, posterior = approximated(normal, 3.0, 0.3)
    assert not posterior.diagnostics.ok
    target, posterior = approximated(normal, 6.0, 1.0)
    assert says(posterior.diagnostics, "Pareto k")
    assert says(for_correction(posterior, target, SAMPLING).diagnostics, "Pareto k")


def test_wider_draws_excuse_a_large_k_from_a_tail_of_little_mass():
    def with_heavy_tail(x):  # the tail's weights grow fast, but only 1% of the mass is in it
        return np.logaddexp(normal(x), np.log(0.01) + stats.norm.logpdf(x[:, 0], 0, 3))

    # The estimate of k falls on either side of its limit, by chance.
    runs = [approximated(with_heavy_tail, 0.0, 1.0, Sampling(seed))[1] for seed in range(10)]
    excused = [run.diagnostics for run in runs if run.diagnostics.pareto_k > 0.7]
    assert excused
    assert all("wider draws confirm" in diagnostics.notes[0] for diagnostics in excused)
    assert all(run.diagnostics.ok for run in runs)


def test_optimisers_say_when_they_have_not_converged(monkeypatch):
    mode = Mode(Gaussian(np.zeros(1), np.eye(1)), 0.0, converged=False)
    assert "did not converge" in doubts_about(mode, np.array(["x"]))[0]
    assert bm.ADVI().run(target_of(normal, starts=[0]), SAMPLING).diagnostics.ok
    monkeypatch.setattr(advi, "ROUNDS", 1)  # one round has no other to agree with
    assert says(bm.ADVI().run(target_of(normal, starts=[0]), SAMPLING).diagnostics, "converge")


def test_a_peak_with_a_kink_is_measured_by_its_flanks():
    mode = find_modes(lambda x: (-abs(x[0]), -np.sign(x)), [np.array([0.7])])[0]
    assert mode.peaked
    assert mode.log_mass == pytest.approx(np.log(2), abs=0.5)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_model_with_no_density_is_named():
    with pytest.raises(bm.MethodError, match="no density at any starting point"):
        target_of(lambda x: np.full(len(x), -np.inf), starts=[0]).modes.search("map")


def test_a_search_that_is_cut_short_is_doubted_unless_blind_draws_find_the_mass(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROUNDS", 1)
    monkeypatch.setattr(search, "UNFINISHED_SHARE", -1.0)
    assert not target_of(bumps([-4, 4])).modes.doubts
    narrow = target_of(lambda x: bumps([-4000, 4000])(1000 * x), size=2)
    assert "still finding more" in narrow.modes.doubts[0]


def test_a_ridge_above_the_peaks_is_doubted():
    def with_plateau(x):
        return np.where(x[:, 0] > 6, 5.0, bumps([-5, 0])(x))

    assert "spike or a ridge" in target_of(with_plateau).modes.doubts[0]


def test_draws_and_estimates_that_cover_one_of_two_modes_are_doubted():
    target = target_of(bumps([-20, 20], [0.7, 0.3]), starts=[-20, 20])
    in_one = np.random.default_rng(0).normal(-20, 1, (4, 500, 1))
    assert "about 30%" in target.modes.missed_by(in_one)[0]
    assert estimators._misses_a_rival(target, in_one)
    assert not estimators._misses_a_rival(target, in_one * [[[1]], [[1]], [[1]], [[-1]]])
    evidence = estimators.importance(Fitted(target, Posterior("map", "point", {}), SAMPLING), 0.05)
    assert not evidence.reliable
    assert "2 modes" in evidence.note


def test_importance_weights_with_no_variance_give_no_reliable_evidence():
    target = target_of(lambda x: stats.cauchy.logpdf(x[:, 0]), starts=[0])
    evidence = estimators.importance(Fitted(target, Posterior("map", "point", {}), SAMPLING), 0.05)
    assert not evidence.reliable
    assert "Pareto k" in evidence.note


@pytest.mark.parametrize("count", [2, 7])
def test_nuts_weighs_modes_that_its_chains_cannot_cross_between(count):
    """Two modes are overlaid, and seven get jumps."""
    centres, shares = 30.0 * np.arange(count), special.softmax(-np.arange(count) / 2)
    target = target_of(bumps(centres, shares), starts=centres)
    posterior = bm.NUTS(tune=100).run(target, Sampling(0, 300, 2, progressbar=False))
    assert posterior.method == ("nuts" if count == 2 else "metropolis")
    assert f"weigh {count} separate modes" in posterior.diagnostics.notes[-1]
    error = 0.5 / np.sqrt(posterior.diagnostics.ess_bulk)
    assert np.mean(posterior.draws["x"] < 15) == pytest.approx(shares[0], abs=4 * error)


@pytest.mark.parametrize(("chains", "words"), [(1, "One chain cannot"), (2, "2 separate modes")])
def test_nuts_names_modes_that_it_cannot_weigh(chains, words):
    target = target_of(bumps([0, 30], [0.7, 0.3]), starts=[0, 30], log_copies=0.0)
    posterior = bm.NUTS(tune=100).run(target, Sampling(0, 500, chains, progressbar=False))
    assert says(posterior.diagnostics, words)


def test_a_gradient_that_is_never_defined_points_to_metropolis():
    def no_gradient(x):
        return 0.0, np.full(1, np.nan)

    rng = np.random.default_rng(0)
    with pytest.raises(bm.MethodError, match="method='metropolis'"):
        run_chains(no_gradient, np.zeros((1, 1)), rng, 1, lambda _: None, draws=10, tune=10)


class Sticky(Chain):
    """A standard normal autoregression, with one effective draw in about 40 steps."""

    def __init__(self, rng):
        self.rng, self.x = rng, rng.normal()

    def advance(self, draws, thin):
        rho, kept = 0.95**thin, []
        for noise in self.rng.normal(0, np.sqrt(1 - rho**2), draws):
            self.x = rho * self.x + noise
            kept.append(self.x)
        return {"x": np.array(kept)}


@pytest.mark.parametrize("seconds", [0, 1])
def test_slow_chains_run_longer_if_the_budget_allows(seconds):
    chains = [Sticky(rng) for rng in np.random.default_rng(0).spawn(4)]
    _, draws, diagnostics = run_until_mixed(chains, dict, SAMPLING, 1.0, Budget(seconds), "")
    assert draws["x"].shape == (4, 1000)
    assert diagnostics.ok == bool(seconds) == bool(diagnostics.notes)
