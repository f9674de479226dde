"""Grouped chances against a plain, dense grid over the shared prior."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_same_posterior
from scipy import integrate, optimize, special, stats

import bayesmodels as bm
from bayesmodels import beta_bernoulli
from bayesmodels.priors import Beta, Gamma

WINS, TRIALS = np.array([2, 9, 0, 14, 5]), np.array([20, 25, 6, 30, 40])


def fitted(wins=WINS, trials=TRIALS, **options):
    return beta_bernoulli.fit(wins, trials, np.arange(len(wins)), random_seed=0, **options)


def dense(wins, trials):
    """The default model's log evidence, posterior weights, and each group's Beta at each node."""
    logits = special.logit(wins.sum() / trials.sum()) + 0.02 * np.sinh(np.linspace(-7.5, 7.5, 401))
    logs = np.linspace(-11, 19, 151)
    mean, concentration = special.expit(logits)[:, None, None], np.exp(logs)[:, None]
    alpha, beta = mean * concentration, special.expit(-logits)[:, None, None] * concentration
    joint = stats.betabinom.pmf(wins, trials, alpha, beta).prod(axis=-1)
    joint *= (stats.logistic.pdf(logits) * np.gradient(logits))[:, None]
    joint *= stats.norm.pdf(logs, 3, 2.5) * (logs[1] - logs[0])
    keep = joint > 1e-12 * joint.max()
    shapes = (alpha + wins)[keep], (beta + trials - wins)[keep]
    return np.log(joint.sum()), joint[keep] / joint[keep].sum(), stats.beta(*shapes)


@pytest.mark.filterwarnings("ignore:The optimum of 'p'")
@pytest.mark.parametrize(
    ("wins", "trials"),
    [
        (WINS, TRIALS),
        (np.array([50_000, 50_400]), np.array([1_000_000, 1_000_000])),
        (np.array([10, 9_000]), np.array([10_000, 10_000])),
    ],
    ids=["small", "large and alike", "far apart"],
)
def test_the_learned_prior_is_integrated_out(wins, trials):
    fit, (log, weights, chances) = fitted(wins, trials), dense(wins, trials)
    table = fit.summary().iloc[: len(wins)]
    assert fit.evidence().log == pytest.approx(log, abs=1e-3)
    np.testing.assert_allclose(table["mean"], weights @ chances.mean(), rtol=1e-5)
    np.testing.assert_allclose(weights @ chances.cdf(table["97.5%"].to_numpy()), 0.975, atol=1e-4)
    assert_mean(fit.draws["p"], weights @ chances.mean())
    rest = [dense(np.delete(wins, row), np.delete(trials, row))[0] for row in (0, 1)]
    np.testing.assert_allclose(fit.loo().pointwise[:2], log - np.array(rest), atol=1e-3)
    mode, step = fit.point("map")["p"], table["sd"].to_numpy() / 50
    inside = wins > 0
    heights = [weights @ chances.pdf(np.where(inside, mode + k * step, 0.5)) for k in (-1, 0, 1)]
    assert np.all(np.argmax(heights, axis=0)[inside] == 1)


def test_rows_of_outcomes_give_the_posterior_of_their_totals():
    y = np.concatenate([np.arange(n) < k for k, n in zip(WINS, TRIALS, strict=True)])
    rows, totals = (
        beta_bernoulli.fit(y, groups=np.repeat(range(5), TRIALS), random_seed=0),
        fitted(),
    )
    pd.testing.assert_frame_equal(rows.summary(), totals.summary())
    orders = np.log(special.comb(TRIALS, WINS)).sum()
    assert rows.evidence().log == pytest.approx(totals.evidence().log - orders)
    np.testing.assert_allclose(rows.predict().mean, rows.point()["p"])


def test_probability_best_equals_its_integral():
    fit = beta_bernoulli.fit([12, 18], 100, ["A", "B"], "jeffreys", random_seed=0)
    a, b = stats.beta(12.5, 88.5), stats.beta(18.5, 82.5)
    expected = integrate.quad(lambda p: b.pdf(p) * a.cdf(p), 0, 1)[0]
    assert fit.probability_best()["B"] == pytest.approx(expected, abs=SIGMAS * 0.001)
    assert fit.probability_best(lowest=True)["A"] == fit.probability_best()["B"]
    log = stats.betabinom.logpmf([12, 18], 100, 0.5, 0.5)
    assert fit.evidence().log == pytest.approx(log.sum())
    np.testing.assert_allclose(fit.loo().pointwise, log)
    np.testing.assert_allclose(fit.distribution.mean(), [a.mean(), b.mean()])
    np.testing.assert_allclose(fit.predict("B", trials=[10, 20]).mean, [10, 20] * b.mean()[None])


@pytest.mark.parametrize("hyper", ["ml2", "map2"])
def test_tuning_finds_the_best_prior_and_says_so(hyper):
    def loss(x):
        mean, concentration = special.expit(x[0]), np.exp(x[1])
        log = stats.betabinom.logpmf(WINS, TRIALS, mean * concentration, (1 - mean) * concentration)
        prior = stats.beta.logpdf(mean, 2, 5) + stats.gamma.logpdf(concentration, 2, scale=10)
        return -log.sum() - prior * (hyper == "map2")

    best = optimize.minimize(loss, [0, 0])
    fit = fitted(hyper=hyper, prior={"population_mean": Beta(2, 5), "concentration": Gamma(2, 0.1)})
    found = fit.hyperparameters
    np.testing.assert_allclose(found[:2], [special.expit(best.x[0]), np.exp(best.x[1])], rtol=1e-3)
    assert fit.effective_parameters == pytest.approx(np.sum(TRIALS / (TRIALS + found.iloc[1])))
    assert fit.evidence().tuned
    fixed = fitted(prior=Beta(found.alpha, found.beta))
    assert fit.evidence().log == pytest.approx(fixed.evidence().log)


def test_tuning_that_pools_completely_is_flagged():
    with pytest.warns(bm.ConvergenceWarning, match="concentration to a boundary"):
        fit = fitted([100, 101], 1000, hyper="ml2")
    np.testing.assert_allclose(fit.summary()["mean"], 0.1005, rtol=1e-4)


@pytest.mark.parametrize("name", ["population_mean", "concentration"])
def test_one_hyperparameter_may_be_fixed(name):
    def joint(x):
        mean, concentration = (0.3, np.exp(x)) if name == "population_mean" else (x, 0.3)
        shapes = mean * concentration, (1 - mean) * concentration
        prior = stats.norm.pdf(x, 3, 2.5) if name == "population_mean" else 1
        return stats.betabinom.pmf(WINS, TRIALS, *shapes).prod() * prior

    fit, limits = fitted(prior={name: 0.3}), (-9, 18) if name == "population_mean" else (0, 1)
    total = integrate.quad(joint, *limits, epsabs=0, epsrel=1e-6)[0]
    assert fit.evidence().log == pytest.approx(np.log(total), abs=1e-5)
    assert name not in fit.draws


@pytest.mark.parametrize(("wins", "trials"), [([0, 0, 0], 50), ([1], 1), ([0, 3], [0, 3])])
def test_scant_data_give_finite_answers(wins, trials):
    fit = fitted(wins, trials)
    chances = fit.summary().filter(like="p[", axis=0).to_numpy()
    assert np.all((chances >= 0) & (chances <= 1))
    assert np.isfinite([fit.evidence().log, fit.loo().elpd]).all()
    assert fit.probability_best().sum() == pytest.approx(1)


def test_an_unseen_group_is_a_named_error():
    fit = beta_bernoulli.fit([3, 5], 10, ["control", "variant"])
    with pytest.raises(bm.DataError, match="Did you mean 'variant'"):
        fit.predict("varient")


def test_a_billion_trials():
    table = fitted([5e7, 5.01e7], 1e9).summary()
    np.testing.assert_allclose(table["mean"][:2], [0.05, 0.0501], rtol=1e-4)
    assert np.isfinite(table).all().all()


@pytest.mark.slow
def test_the_highest_density_interval_has_level_ends():
    ends = fitted().interval("p", kind="hdi").to_numpy().T
    _, weights, chances = dense(WINS, TRIALS)
    np.testing.assert_allclose(
        weights @ (chances.cdf(ends[1]) - chances.cdf(ends[0])), 0.95, atol=2e-3
    )
    low, high = (weights @ chances.pdf(end)[:, WINS > 0] for end in ends)
    np.testing.assert_allclose(low, high, rtol=0.05)


@pytest.mark.slow
def test_smc_starts_from_the_shared_prior_and_finds_the_exact_answer():
    exact, tempered = fitted(), fitted(method="smc", draws=500)
    assert_same_posterior(tempered, exact)
    found = tempered.posterior.evidence
    assert abs(found.log - exact.evidence().log) < SIGMAS * max(found.se, 0.05)
