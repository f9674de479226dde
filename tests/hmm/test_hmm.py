"""Hidden Markov models against sums over every path of states, and against known truths."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_evidence
from scipy import stats
from scipy.special import gammaln, logsumexp

import bayesmodels as bm
from bayesmodels import hmm, priors
from bayesmodels.core.arrays import take
from bayesmodels.engines.annealing import anneal
from bayesmodels.engines.base import Budget
from bayesmodels.families.mixtures.hidden_markov.drift import drifts
from bayesmodels.families.mixtures.hidden_markov.options import problems
from bayesmodels.families.mixtures.hidden_markov.recursions import value_and_gradient
from bayesmodels.families.mixtures.labels import best_orders

pytestmark = pytest.mark.xdist_group("hmm")

COUNTS = np.array([0, 1, 0, 7, 9, np.nan, 6, 1, 0])
GAMMA = {"rates": priors.Gamma(2, 0.5)}


def regimes(rows, k=2, stay=0.93, seed=0):
    rng = np.random.default_rng(seed)
    return np.cumsum((rng.random(rows) > stay) * rng.integers(1, k, rows)) % k, rng


def log_dirichlet_multinomial(counts):
    """Of one sequence with these counts along the last axis, under a flat Dirichlet."""
    size = counts.shape[-1]
    return gammaln(size) - gammaln(size + counts.sum(axis=-1)) + gammaln(1 + counts).sum(axis=-1)


def evidence_of_counts(y, k, firsts=(0,)):
    """Given a path everything is conjugate, so the evidence is a finite sum of closed forms."""
    states = np.eye(k)[np.array(list(product(range(k), repeat=len(y))))]
    later = np.delete(np.arange(len(y)), firsts)
    moves = states[:, later - 1].mT @ states[:, later]
    logs = log_dirichlet_multinomial(moves).sum(axis=1)
    logs += log_dirichlet_multinomial(states[:, list(firsts)].sum(axis=1))
    events, rows = np.nan_to_num(y) @ states, ~np.isnan(y) @ states
    logs += (gammaln(2 + events) - (2 + events) * np.log(0.5 + rows) + 2 * np.log(0.5)).sum(axis=1)
    return logsumexp(logs) - gammaln(1 + np.nan_to_num(y)).sum()


@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_evidence_is_the_sum_over_all_paths(k):
    fit = hmm.fit(COUNTS, k, prior=GAMMA, random_seed=0)
    assert_evidence(fit.evidence(), evidence_of_counts(COUNTS, k))


def test_sequences_start_afresh_from_learned_probabilities():
    fit = hmm.fit(COUNTS, 2, [3, 4, 2], prior=GAMMA, random_seed=0)
    assert_evidence(fit.evidence(), evidence_of_counts(COUNTS, 2, (0, 3, 7)))


def test_annealing_gives_the_same_evidence_with_spare_states():
    (problem,) = problems(COUNTS[:8], 4, None, None, GAMMA)
    annealed = anneal(problem.batched(), 0.1, Budget(1.0), np.random.default_rng(0))
    # The error comes from eight runs, so it is itself known only roughly.
    assert_evidence(annealed.evidence, evidence_of_counts(COUNTS[:8], 4), annealed.evidence.se)


def test_normal_states_meet_an_average_over_the_prior():
    y, count, rng = (
        np.array([0.13, -0.42, 0.31, 3.17, 2.61, 3.52, 0.05]),
        400_000,
        np.random.default_rng(0),
    )
    fit = hmm.fit(
        y, 2, prior={"means": priors.Normal(1, 2), "sds": priors.HalfNormal(1)}, random_seed=0
    )
    rounding = fit.problem.component.steps[0] ** 2 / (2 * np.pi)
    means, sds = rng.normal(1, 2, (count, 2)), np.sqrt(rng.normal(size=(count, 2)) ** 2 + rounding)
    moves, forward = rng.dirichlet([1, 1], (count, 2)), np.full((count, 2), 0.5)
    for value in y:
        forward = np.einsum("si,sij->sj", forward * stats.norm.pdf(value, means, sds), moves)
    likelihoods = forward.sum(axis=1)
    error = likelihoods.std() / likelihoods.mean() / np.sqrt(count)
    assert_evidence(fit.evidence(), np.log(likelihoods.mean()), error)


PAIRS = np.array([[0.1, 1.2], [np.nan, 0.4], [3.3, 2.9], [np.nan, np.nan], [2.8, 4.4], [0.3, 0.1]])


def densities_by_scipy(point, name, values):
    def of(row, state):
        if not (seen := ~np.isnan(row)).any():
            return 1.0
        if name == "poisson":
            return stats.poisson.pmf(row[seen], point["rates"][state, seen]).prod()
        if name == "categorical":
            return point["probabilities"][state, int(row[0])]
        mean, cov = point["means"][state, seen], point["covariances"][state][np.ix_(seen, seen)]
        if name == "normal":
            return stats.multivariate_normal.pdf(row[seen], mean, cov)
        return stats.multivariate_t.pdf(row[seen], mean, cov, point["df"])

    return np.array([[of(row, state) for state in range(3)] for row in values])


@pytest.mark.parametrize("name", ["normal", "student_t", "poisson", "categorical"])
def test_every_conditional_is_that_of_the_enumerated_paths(name):
    y = {"poisson": PAIRS.round(), "categorical": ["a", "b", "c", None, "c", "a"]}.get(name, PAIRS)
    (problem,) = problems(y, 3, [4, 2], name, None)
    batched = problem.batched()
    draws = batched.draws(np.random.default_rng(0).normal(0, 0.5, (3, len(batched.peaks[0][0]))))
    point = {variable: values[1] for variable, values in draws.items()}
    densities = densities_by_scipy(point, name, problem.data.table.values)
    paths = np.array(list(product(range(3), repeat=6)))
    chances = point["initial"][paths[:, [0, 4]]].prod(axis=1)
    chances *= point["transitions"][paths[:, [0, 1, 2, 4]], paths[:, [1, 2, 3, 5]]].prod(axis=1)

    def joint(times):
        return chances * densities[times, paths[:, times]].prod(axis=1)

    def log_given(time, others):
        return np.log(joint([*others, time]).sum() / joint(list(others)).sum())

    everything, times = joint(list(range(6))), problem.times
    assert problem.joint_log_likelihood(draws)[1] == pytest.approx(np.log(everything.sum()))
    left_out = [log_given(t, set(range(6)) - {t}) for t in times]
    np.testing.assert_allclose(problem.log_likelihood(draws, slice(None))[1], left_out)
    for horizon in (1, 2):
        ahead = [log_given(t, range(t - horizon + 1)) for t in times]
        np.testing.assert_allclose(problem.ahead(draws, slice(None), horizon)[1], ahead)
    smoothed = np.tensordot(everything, np.eye(3)[paths], 1).T / everything.sum()
    np.testing.assert_allclose(problem.chain.smoothed(draws, slice(None))[1], smoothed, atol=1e-10)

    swapped = problem.symmetry.relabelled(draws, np.tile([2, 0, 1], (3, 1)))
    np.testing.assert_allclose(
        problem.joint_log_likelihood(swapped), problem.joint_log_likelihood(draws)
    )
    for variable, values in problem.symmetry.canonical(swapped).items():
        np.testing.assert_array_equal(values, problem.symmetry.canonical(draws)[variable])


@pytest.mark.slow
def test_the_gradient_is_that_of_the_value():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=7 * 3), rng.uniform(0.1, 1, 12)])
    rest = np.array([[1.0, 0, 0, 0, 1, 0, 0]]), np.array([3])
    values = [
        value_and_gradient(x + step, *rest)[0]
        for step in 1e-6 * np.vstack([np.eye(33), -np.eye(33)])
    ]
    slopes = np.subtract(*np.split(np.array(values), 2)) / 2e-6
    np.testing.assert_allclose(value_and_gradient(x, *rest)[1], slopes, atol=1e-4)


def test_contested_labels_get_the_best_assignment():
    costs = np.random.default_rng(0).random((50, 4, 4))
    orders = np.array([order for order in product(range(4), repeat=4) if len(set(order)) == 4])
    totals = costs[:, np.arange(4), orders].sum(axis=2)
    np.testing.assert_array_equal(best_orders(costs), orders[totals.argmin(axis=1)])


@pytest.mark.parametrize(
    ("means", "sds"), [([0], [1]), ([0, 0], [1, 4]), ([-5, 0, 1e4], [1, 1, 1e-2])], ids=str
)
def test_the_states_and_their_number_are_found(means, sds):
    states, rng = regimes(400, max(len(means), 2), stay=0.96)
    states %= len(means)
    fit = hmm.fit(rng.normal(np.take(means, states), np.take(sds, states)), random_seed=0)
    assert fit.k == len(means) and np.mean(fit.states() == states) > 0.9
    for name, truth in (("means", means), ("sds", sds)):
        draws = fit.draws[name][..., 0]
        assert np.all(np.abs(draws.mean(axis=0) - truth) < 4 * draws.std(axis=0))
    np.testing.assert_allclose(fit.transitions.sum(axis=1), 1)
    assert fit.check().ok.all()


def test_rounded_values_do_not_each_become_a_state():
    y = np.random.default_rng(0).normal(100, 1, 300).round()
    assert hmm.fit(y, random_seed=0).k == 1


def test_a_forecast_is_the_last_state_moved_on():
    states, rng = regimes(200)
    y = pd.Series(rng.poisson(1 + 9 * states), pd.period_range("2000-01", periods=200, freq="M"))
    fit = hmm.fit(y, 2, method="map", random_seed=0)
    point, forecast = fit.point(), fit.forecast(30)
    last = fit.probabilities().iloc[-1].to_numpy()
    chances = np.array(
        [last @ np.linalg.matrix_power(point["transitions"], h) for h in range(1, 31)]
    )
    np.testing.assert_allclose(forecast.mean, chances @ point["rates"][:, 0])
    assert forecast.to_frame().index[0] == y.index[-1] + 1 and forecast.interval()[0].min() >= 0


def test_later_rows_are_scored_as_the_ratio_of_evidences():
    states, rng = regimes(110)
    y = rng.normal(4 * states)
    fit = hmm.fit(y[:100], 2, random_seed=0)
    before, after = fit.evidence(), fit.update(y[100:]).evidence()
    likelihoods = np.exp(fit.update(y[100:]).problem.ahead(fit.draws, slice(100, None)).sum(axis=1))
    error = np.std(likelihoods) / np.mean(likelihoods) / np.sqrt(fit.diagnostics.ess_bulk)
    allowed = SIGMAS * np.linalg.norm([before.se, after.se, error])
    assert fit.log_predictive(y[100:]).sum() == pytest.approx(after.log - before.log, abs=allowed)
    assert len(fit.lfo(95).pointwise) == 5


@pytest.mark.slow
@pytest.mark.parametrize("truth", ["hmm", "gmm", "kalman"])
def test_it_is_preferred_to_a_mixture_and_a_random_walk_just_when_it_is_true(truth):
    states, rng = regimes(300)
    y = rng.normal(5 * states)
    y = {"hmm": y, "gmm": rng.permutation(y), "kalman": np.cumsum(rng.normal(size=300))}[truth]
    fits = {
        "hmm": hmm.fit(y, 2, random_seed=0),
        "gmm": bm.gmm.fit(y, 2, random_seed=0),
        "kalman": bm.kalman.fit(y, random_seed=0),
    }
    logs = {name: fit.evidence().log for name, fit in fits.items()}
    # With independent rows the models are nested, and differ by one parameter and their priors.
    assert logs[truth] > max(logs.values()) - (3 if truth == "gmm" else 1e-9)
    assert bm.compare(fits).probabilities.sum() == pytest.approx(1)


@pytest.mark.slow
def test_the_error_of_short_chains_allows_for_the_mass_that_they_all_miss():
    rng = np.random.default_rng(0)
    (problem,) = problems(rng.normal(size=150), 3, None, None, None)
    batched = problem.batched()
    long = anneal(batched, 0.0, Budget(5.0), rng).evidence
    short = [anneal(batched, np.inf, Budget(0.0), rng).evidence for _ in range(8)]
    shortfalls, errors = np.transpose([(long.log - each.log, each.se) for each in short])
    # Each error rests on one difference, so they are judged together. The spread alone is far too small.
    assert np.mean(shortfalls**2) / (np.mean(errors**2) + long.se**2) < 4


@pytest.mark.slow
def test_a_spare_state_is_annealed_and_passes_its_checks():
    states, rng = regimes(60)
    fit = hmm.fit(rng.normal(3 * states), 4, random_seed=0)
    assert "annealed" in str(fit.diagnostics) and fit.diagnostics.ok and fit.evidence().reliable


def test_a_season_stops_the_climb_with_its_cause_and_many_true_states_do_not():
    states, rng = regimes(300, k=6)
    with pytest.warns(bm.ConvergenceWarning, match="More states keep helping.*kalman.auto"):
        fit = hmm.fit(rng.normal(10 * np.sin(np.arange(300) / 4)), random_seed=0)
    assert [each.k for each in fit.comparison.fits.values()] == [1, 2, 3, 4]
    switching = hmm.fit(rng.normal(5 * states), 1, random_seed=0).problem
    assert not drifts(replace(switching, k=8))


def test_drift_within_states_fails_a_check():
    y = np.cumsum(np.random.default_rng(0).normal(size=300))
    assert "kalman.auto" in hmm.fit(y, 2, random_seed=0).check().advice["serial correlation"]


def test_labels_are_forecast_by_probability_and_dates_are_sorted():
    days = pd.date_range("2024-01-01", periods=40)
    table = pd.DataFrame({"day": days, "sky": ["sun", "rain"] * 20}).drop(11)
    fit = hmm.fit(table.sample(frac=1, random_state=0), 2, random_seed=0)
    assert fit.states().index.equals(days) and fit.states().iloc[11] == fit.states().iloc[13]
    chances = fit.forecast(1).to_frame()["mean"].droplevel(0)
    assert chances["sun"] > 0.85 and chances.sum() == pytest.approx(1)
    one = take(fit.draws, slice(1))
    assert np.isin(fit.problem.replicate(one, np.random.default_rng(0)), [0, 1]).all()


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (([1.5, 2, 3], 2, [2, 2]), {}, "add up to 4"),
        (([1.5, 2, 3], 2, 3), {}, "must list"),
        (([1.5, 2, 3], 2, pd.Series({"b": 1, "a": 2})), {}, "has labels"),
        (([1.5, 2, 3], 4), {}, "more than the 3 rows"),
        (([1.5, 2, 3], 2), {"components": "poisson"}, "whole numbers"),
        (([1.5, 2, 3], 2), {"components": "gaussian"}, "'normal'"),
        (([1, 2, 3], 2), {"components": ["normal", "poisson"]}, "weighed against"),
        ((list("aba"), 2), {"components": "normal"}, "holds labels"),
        ((list("aaa"), 2), {}, "1 label"),
        (({"id": list("aab"), "y": [1.5, 2, 3]}, 2, [2, 1]), {}, "only column"),
        (([2.5, 2.5, 2.5], 2), {}, "constant"),
        (([1.5, 2, 3], 2), {"prior": {"mean": priors.Normal()}}, "'means'"),
        (([1.5, 2, 3], 2), {"prior": {"means": priors.Flat()}}, "proper"),
        (([1.5, 2, 3], 2), {"prior": {"means": priors.Normal([0, 5], 1)}}, "shape"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, options, cause):
    with pytest.raises(bm.DataError, match=cause):
        hmm.fit(*arguments, **options)


def test_the_maximum_likelihood_of_plain_states_is_their_counts_and_means():
    states, rng = regimes(200)
    y = rng.poisson(np.where(states, 900, 2))
    point = hmm.fit(y, 2, components="poisson", method="mle").point()
    moves = pd.crosstab(states[:-1], states[1:], normalize="index")
    np.testing.assert_allclose(point["transitions"], moves, rtol=1e-4)
    np.testing.assert_allclose(point["rates"][:, 0], pd.Series(y).groupby(states).mean(), rtol=1e-4)


def test_a_move_that_is_never_made_puts_the_optimum_on_a_boundary():
    y = np.random.default_rng(0).normal(np.repeat([0, 9], 20))
    with pytest.warns(bm.ConvergenceWarning, match="'transitions' lies on a boundary"):
        hmm.fit(y, 2, method="mle")


@pytest.mark.slow
def test_a_state_of_one_stray_row_is_named_and_a_gap_cures_it():
    y = np.random.default_rng(0).normal(size=100)
    y[77] = 9999
    assert "State 1 holds only 1 row (77)" in hmm.fit(y, 2, random_seed=0).notes[0]
    y[77] = np.nan
    fit = hmm.fit(y, random_seed=0)
    assert fit.k == 1 and not fit.notes


def test_a_heap_of_zeros_is_noted():
    states, rng = regimes(100)
    fit = hmm.fit(states * rng.gamma(2, 3, 100), 2, random_seed=0)
    assert "Heavy ties in 'y'" in fit.notes[0] and np.all(fit.states() == states)


def test_zeros_and_ones_are_fitted_as_booleans_are(tmp_path):
    states, _ = regimes(80)
    numbers, booleans = (hmm.fit(y, 2, method="map") for y in (states, states == 1))
    np.testing.assert_allclose(numbers.forecast(2).mean, booleans.forecast(2).mean)
    loaded = bm.load(numbers.save(tmp_path / "fit.nc"))
    np.testing.assert_allclose(
        loaded.log_predictive([1, 0]), booleans.log_predictive([True, False])
    )
    with pytest.raises(bm.DataError, match="Column 'y' has the level"):
        numbers.log_predictive([2])


PANEL = pd.DataFrame(
    {
        "subject": np.repeat([103, 101, 102], 10),
        "time": np.tile(np.arange(10) ** 2, 3),
        "visit": np.tile(np.arange(10), 3),
        "y": np.random.default_rng(0).normal(size=30),
    }
)


@pytest.mark.parametrize(
    ("y", "lengths", "cause"),
    [
        (PANEL[["subject", "y"]], [10] * 3, "'subject' seems to number the sequences"),
        (PANEL[["subject", "y"]], None, "'subject' seems to number the sequences"),
        (PANEL[["time", "y"]], [10] * 3, "'time' seems to count the time"),
        (PANEL[["visit", "y"]], [10] * 3, "'visit' seems to count the time"),
        (PANEL.set_axis(["subject", "a", "day", "y"], axis=1), None, "each 'subject'.*lengths="),
        (PANEL.set_index(["subject", "time"]).y, None, "level 'subject'.*lengths="),
        (PANEL.set_index("time").y, None, "are repeated.*lengths="),
    ],
)
def test_a_long_table_is_refused_with_the_cure_for_sequences(y, lengths, cause):
    with pytest.raises(bm.DataError, match=cause):
        hmm.fit(y, 2, lengths)


def test_rare_events_and_unnamed_columns_are_not_taken_for_bookkeeping():
    rare = pd.DataFrame({"faults": [0] * 29 + [1], "calls": [0, 3, 1] * 10})
    for y in (rare, PANEL[["subject", "y"]].to_numpy()):
        assert len(problems(y, 2, None, None, None)[0].component.columns) == 2
