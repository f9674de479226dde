"""The t-test, against R's BayesFactor 0.9.12 and against direct integration."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_mean
from scipy import integrate, stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels.families.conjugate.hypotheses import student

ttest = bm.hypotheses.ttest

SIDES = ("two-sided", "greater", "less")
rng = np.random.default_rng(0)
A, B = rng.normal(1, 2, 14), rng.normal(0, 2, 14)


def with_t(t, n, m=0):
    a, b = (stats.zscore(np.arange(size), ddof=1) if size else None for size in (n, m))
    return a + t * np.sqrt(1 / n + (1 / m if m else 0)), b


def test_sleep(reference):
    rows = reference("sleep")
    found = ttest(rows.extra[rows.group == 1], rows.extra[rows.group == 2], paired=True)
    assert found.bayes_factor == pytest.approx(17.2589, abs=1e-4)
    assert (found.strength, found.favours) == ("strong", "difference ≠ 0")


@pytest.mark.parametrize(
    ("t", "n", "m", "logs"),
    [
        (2, 10, 0, (0.248663164, 0.889713592, -2.038777611)),
        (-1.3, 12, 7, (-0.314672844, -1.518193707, 0.215875636)),
        (0, 50, 50, (-1.556815273,) * 3),
        (3.1, 2, 0, (0.278484565, 0.844061083, -1.150560422)),
        (3, 200_000, 300_000, (-1.227039416, -0.535243320, -7.141414390)),
        (4.5, 20, 25, (5.965353521, 6.658414296, -2.697928739)),
    ],
)
def test_it_equals_bayesfactor(t, n, m, logs):
    found = [ttest(*with_t(t, n, m), alternative=side, draws=1).log for side in SIDES]
    np.testing.assert_allclose(found, logs, atol=2e-6)


def by_brute_force(values, side):
    """The log Bayes factor and the effect's mean, on a grid of log |effect| and log sigma."""
    n, mean, variance = len(values), values.mean(), values.var()
    sigmas = np.exp(np.arange(np.log(variance) / 2 - 3, np.log(mean**2 + variance) / 2 + 6, 0.01))
    sizes = np.exp(np.arange(-22, 9, 0.01))

    def likelihood(effect):
        squares = (variance + (mean - effect * sigmas) ** 2) / sigmas**2
        return logsumexp(-n * np.log(sigmas) - n * squares / 2, axis=-1)

    logs = likelihood(side * sizes[:, None]) + stats.halfcauchy.logpdf(sizes, 0, 2**-0.5)
    logs += np.log(sizes * 0.01) - likelihood(0.0)
    return logsumexp(logs), side * sizes @ np.exp(logs - logsumexp(logs))


@pytest.mark.parametrize(("t", "n"), [(12, 30), (40, 1000), (60, 8), (70, 3000)])
def test_large_t_on_either_side(t, n):
    """BayesFactor approximates here, or its integral fails."""
    values, both = with_t(t, n)[0], []
    for name, side in (("greater", 1), ("less", -1)):
        found, (log, effect) = (
            ttest(values, alternative=name, random_seed=1),
            by_brute_force(values, side),
        )
        assert found.log == pytest.approx(log, abs=1e-4)
        assert_mean(found.draws["effect"], effect)
        assert np.all(side * found.draws["effect"] > 0)
        both.append(log)
    assert ttest(values).log == pytest.approx(logsumexp(both) - np.log(2), abs=1e-4)


def test_a_huge_t_has_a_finite_log():
    up, down = (ttest(with_t(1e9, 500)[0], alternative=side) for side in SIDES[1:])
    assert 7000 < up.log < np.inf == up.bayes_factor
    assert -10 < down.log < -5


@pytest.mark.parametrize(("x", "nu"), [(-31, 2), (-31, 5000), (-1e4, 300), (-80, 1e6)])
def test_the_far_tail_of_t(x, nu):
    unit = (nu + x**2) / (nu * -x)
    top = stats.t.logpdf(x, nu)
    area = integrate.quad(lambda s: np.exp(stats.t.logpdf(x - unit * s, nu) - top), 0, np.inf)[0]
    assert student.log_cdf(np.array([x], float), nu)[0] == pytest.approx(
        top + np.log(area * unit), abs=1e-6
    )


def test_units_order_and_containers_change_nothing():
    log = ttest(A, B, alternative="greater").log
    assert ttest(1e9 + B * 1e3, pl.Series(1e9 + A * 1e3), alternative="less").log == pytest.approx(
        log
    )
    assert ttest(list(A + 5), B[::-1], alternative="greater", mu=5).log == pytest.approx(log)
    assert ttest(A, B, paired=True).log == pytest.approx(ttest(A - B + 3, mu=3).log)


def test_pairs_are_matched_by_label_and_gaps_left_out():
    a, b = (pd.Series(values, list("abcdefghijklmn")) for values in (A, B))
    assert ttest(a, b[::-1], paired=True).log == pytest.approx(ttest(A - B).log)
    with pytest.warns(bm.DataWarning, match="2 rows"):
        found = ttest(a.mask(a.index == "a"), b[:-1], paired=True)
    assert found.log == pytest.approx(ttest((A - B)[1:-1]).log)
    with pytest.warns(bm.DataWarning):
        assert ttest([*A, None], B).log == pytest.approx(ttest(A, B).log)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1.0],), {}, "at least 2 values"),
        (([0.1] * 3,), {}, "constant"),
        (([1, 1], [2, 2]), {}, "constant within each"),
        ((A + 1000.1, A + 1000, True), {}, "constant"),
        ((A, B[1:], True), {}, "lengths must match"),
        ((A, None, True), {}, "needs both"),
        ((A, 3), {}, "mu=3"),
        ((A, ["x", "y"] * 7), {}, "holds text"),
        ((np.c_[A, B],), {}, "one column"),
        ((A,), {"alternative": "two.sided"}, "'two-sided'"),
        ((A,), {"scale": 0}, "scale must be"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(bm.DataError, match=message):
        ttest(*arguments, **options)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("b", [None, B])
def test_loo_and_updates_are_ratios_of_evidences(side, b):
    whole, rest = (ttest(a, b, alternative=side, mu=0.3) for a in (A, A[1:]))
    assert whole.loo().pointwise.iloc[0] == pytest.approx(
        whole.evidence().log - rest.evidence().log
    )
    if b is None:
        assert rest.log_predictive(A[:1]).iloc[0] == pytest.approx(whole.loo().pointwise.iloc[0])
        assert rest.update(A[:1]).log == pytest.approx(whole.log)


def test_two_samples_are_a_regression_on_the_group():
    """With equal groups, an effect of one sd is a standardised slope of a half."""
    rows = pd.DataFrame({"y": np.r_[A, B], "group": np.repeat(["a", "b"], 14)})
    prior = bm.priors.ZellnerSiow(2**-0.5 / 2)
    fits = {"test": ttest(A, B), "line": bm.linear.fit("y ~ group", rows, prior=prior)}
    assert bm.compare(fits).bayes_factor("test", "line").log == pytest.approx(0, abs=1e-5)
