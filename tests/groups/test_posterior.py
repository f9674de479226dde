"""Group effects and smooths against lme4, dense algebra and brute-force quadrature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence, assert_mean, assert_same_posterior
from scipy import stats
from scipy.special import log_expit, logsumexp

import bayesmodels as bm
from bayesmodels import glm, linear, priors
from bayesmodels.core.arrays import thin
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.families.regression.groups.solver.search import corrected_marginal

pytestmark = pytest.mark.xdist_group("groups")

rng = np.random.default_rng(0)
SIZES = [1, 1, 2, 3, 5, 8, 10, 10]
rows = pd.DataFrame(
    {"g": np.repeat(list("abcdefgh"), SIZES), "h": np.arange(40) % 5, "x": rng.normal(size=40)}
)
by_group = np.repeat(rng.normal(size=(8, 2)), SIZES, axis=0)
rows["y"] = 1 + rows.x * (1 + by_group[:, 1] / 2) + by_group[:, 0] + rng.normal(0, 0.7, 40)
rows["won"] = 1 * (2 * by_group[:, 0] + rng.logistic(size=40) > 0)
rows["count"] = rng.poisson(np.exp(2 + by_group[:, 0]))
X, SAME_G, SAME_H = (
    np.c_[np.ones(40), rows.x],
    *(np.equal.outer(*[rows[n].to_numpy()] * 2) for n in "gh"),
)
STATED = {"coef": priors.Normal(0, 3), "sigma": priors.HalfNormal(1), "sd_g": priors.HalfNormal(1)}


def log_normal(y, covariances):
    quadratic = (
        np.linalg.solve(covariances, np.broadcast_to(y[:, None], (*covariances.shape[:-1], 1)))[
            ..., 0
        ]
        @ y
    )
    return -(quadratic + np.linalg.slogdet(covariances)[1] + len(y) * np.log(2 * np.pi)) / 2


def maximum(formula, data, **options):
    fit = glm.fit(formula, data, method="mle", **{"family": "normal", **options})
    return fit.summary()["estimate"].to_numpy(), fit.scores.best_fit().log_likelihood


def test_sleepstudy(reference):
    found, best = maximum("Reaction ~ Days + (Days | Subject)", reference("sleepstudy"))
    np.testing.assert_allclose(found, [251.405, 10.467, 25.592, 23.780, 5.717, 0.081], atol=1e-3)
    assert best == pytest.approx(-875.9697, abs=1e-4)


def test_penicillin(reference):
    found, best = maximum("diameter ~ 1 + (1 | plate) + (1 | sample)", reference("penicillin"))
    np.testing.assert_allclose(found[1:], [0.5499, 0.8456, 1.7706], atol=1e-4)
    assert best == pytest.approx(-166.0942, abs=1e-4)


def test_cbpp(reference):
    found, _ = maximum(
        "incidence ~ C(period) + (1 | herd)", reference("cbpp"), family="binomial", trials="size"
    )
    np.testing.assert_allclose(found, [-1.3992, -0.9914, -1.1278, -1.5795, 0.6475], atol=1e-4)


@pytest.mark.slow
def test_a_smooth_noise_suits_the_motorcycle(reference):
    crashes = reference("mcycle")
    even = linear.fit("accel ~ s(times)", crashes, random_seed=1)
    uneven = linear.fit("accel ~ s(times)", crashes, noise="~ s(times)", random_seed=1)
    low, high = uneven.predict({"times": [4, 8]}).interval()
    assert uneven.method == "importance"
    assert np.all(high - low < 10)
    assert uneven.evidence().log > even.evidence().log + 20


def test_crossed_factors_meet_dense_quadrature():
    prior = STATED | {"sd_h": priors.HalfNormal(1)}
    fit = linear.fit("y ~ x + (1 | g) + (1 | h)", rows, prior=prior, random_seed=1)
    nodes, weights = np.polynomial.legendre.leggauss(24)
    axes = [
        (low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2)
        for low, high in ((0.3, 1.8), (0, 4), (0, 3))
    ]
    sigma, g, h = (
        each.ravel()[:, None, None] for each in np.meshgrid(*(x for x, _ in axes), indexing="ij")
    )
    covariances = 9 * X @ X.T + sigma**2 * np.eye(40) + g**2 * SAME_G + h**2 * SAME_H
    logs = (
        log_normal(rows.y.to_numpy(), covariances)
        + stats.halfnorm.logpdf([sigma, g, h]).sum(axis=0).ravel()
    )
    logs += np.log(np.einsum("a,b,c->abc", *(w for _, w in axes))).ravel()
    assert_evidence(fit.evidence(), logsumexp(logs), 0.002)
    shares, pulled = (
        np.exp(logs - logsumexp(logs)),
        np.linalg.solve(covariances, rows[["y"]].to_numpy())[..., 0],
    )
    effective = fit.diagnostics.ess_bulk
    assert_mean(fit.draws["sd_h"][:, 0], shares @ h.ravel(), effective)
    assert_mean(fit.draws["coef"], 9 * shares @ pulled @ X, effective)
    members = pd.get_dummies(rows.g).to_numpy(float)
    means = g[:, 0] ** 2 * (pulled @ members)
    variances = g[:, 0] ** 2 - g[:, 0] ** 4 * np.einsum(
        "ra,pra->pa", members, np.linalg.solve(covariances, members)
    )
    assert_mean(fit.draws["effect_g"][..., 0], shares @ means, effective)
    assert_mean(fit.draws["effect_g"][..., 0] ** 2, shares @ (means**2 + variances), effective)


@pytest.mark.parametrize("stated", [False, True])
def test_correlated_slopes_meet_an_average_over_their_prior(stated):
    prior = (
        STATED | {"corr_g": priors.LKJ(2)} if stated else {n: STATED[n] for n in ("coef", "sigma")}
    )
    fit, count = linear.fit("y ~ x + (x | g)", rows, prior=prior, random_seed=1), 2**14
    uniform = stats.qmc.Sobol(6, rng=0).random(count)
    sigma = 0.3 + 1.2 * uniform[:, 0]
    if stated:
        sds, corr = stats.halfnorm.ppf(uniform[:, 1:3]), 2 * stats.beta.ppf(uniform[:, 3], 2, 2) - 1
        spreads = (
            sds[:, :, None] * sds[:, None] * (np.eye(2) + corr[:, None, None] * (1 - np.eye(2)))
        )
    else:
        square = stats.norm.ppf(uniform[:, 1:5]).reshape(-1, 2, 2)
        square *= (stats.halfnorm.ppf(uniform[:, 5]) / np.linalg.norm(square, axis=(1, 2)))[
            :, None, None
        ]
        roots = np.array(fit.prior["sd_g"].root) @ square
        spreads = roots @ roots.mT
    covariances = 9 * X @ X.T + sigma[:, None, None] ** 2 * np.eye(40) + X @ spreads @ X.T * SAME_G
    logs = log_normal(rows.y.to_numpy(), covariances) + stats.halfnorm.logpdf(sigma) + np.log(1.2)
    shares = np.exp(logs - logsumexp(logs))
    assert_evidence(fit.evidence(), logsumexp(logs) - np.log(count), np.sqrt(shares @ shares))
    corr = spreads[:, 0, 1] / np.sqrt(spreads[:, 0, 0] * spreads[:, 1, 1])
    assert_mean(
        fit.draws["corr_g"][:, 0],
        shares @ corr,
        min(fit.diagnostics.ess_bulk, 1 / (shares @ shares)) / 2,
    )


def on_a_grid(response, log_density, keep=slice(None)):
    """The log joint density of an intercept and an sd, with each group's effect summed on a grid."""
    level, sd, z = (
        np.linspace(-7, 7, 57)[:, None, None],
        (np.arange(50)[:, None] + 0.5) / 10,
        np.linspace(-6, 6, 301),
    )
    total = (
        stats.norm.logpdf(level, 0, 3)[..., 0]
        + stats.halfnorm.logpdf(sd[:, 0])
        + np.log(0.25 * 0.1)
    )
    for _, y in rows[keep].groupby("g")[response]:
        eta = level + sd * z
        total = (
            total
            + logsumexp(sum(log_density(each, eta) for each in y) + stats.norm.logpdf(z), axis=2)
            + np.log(0.04)
        )
    return total, sd[:, 0]


@pytest.mark.parametrize(
    ("family", "response", "log_density"),
    [
        ("bernoulli", "won", lambda y, eta: log_expit((2 * y - 1) * eta)),
        (
            "poisson",
            "count",
            lambda y, eta: y * eta - np.exp(eta) - np.log(np.arange(1, y + 1)).sum(),
        ),
    ],
)
def test_other_families_meet_quadrature(family, response, log_density):
    prior = {name: STATED[name] for name in ("coef", "sd_g")}
    fit = glm.fit(f"{response} ~ (1 | g)", rows, family=family, prior=prior, random_seed=1)
    logs, sds = on_a_grid(response, log_density)
    assert_evidence(fit.evidence(), logsumexp(logs), 0.005)
    assert_mean(
        fit.draws["sd_g"][:, 0],
        np.exp(logs - logsumexp(logs)).sum(axis=0) @ sds,
        fit.diagnostics.ess_bulk,
    )
    for row in (0, 2, 39):  # alone in its group, one of two, and one of ten
        without = logsumexp(on_a_grid(response, log_density, rows.index != row)[0])
        assert fit.loo().pointwise[row] == pytest.approx(logsumexp(logs) - without, abs=0.05)


def test_leaving_a_row_out_is_dense_conditioning():
    fit = linear.fit("y ~ x + (x || g)", rows, random_seed=1)
    draws = thin(fit.draws, 3)
    found = fit.problem.left_out_log_likelihood(draws, np.arange(40))
    for coef, sigma, sds, terms, total in zip(
        draws["coef"],
        draws["sigma"],
        draws["sd_g"],
        found,
        fit.problem.joint_log_likelihood(draws),
        strict=True,
    ):
        covariance, gaps = (
            sigma**2 * np.eye(40) + X * sds**2 @ X.T * SAME_G,
            rows.y.to_numpy() - X @ coef,
        )
        precision = np.linalg.inv(covariance)
        sd = np.diag(precision) ** -0.5
        np.testing.assert_allclose(
            terms, stats.norm.logpdf(precision @ gaps * sd**2, 0, sd), atol=1e-6
        )
        assert total == pytest.approx(log_normal(gaps, covariance))


def test_a_known_sd_is_a_plain_regression_on_dummies():
    prior = {"coef": priors.Normal(0, 3), "sigma": priors.HalfNormal(1)}
    grouped = linear.fit(
        "y ~ x + (1 | g)", rows, prior=prior | {"effect_g": priors.Normal(0, 2)}, random_seed=1
    )
    wide = np.c_[rows.x, pd.get_dummies(rows.g)].astype(float)
    plain = linear.fit(wide, rows.y, prior=prior | {"coef": priors.Normal(0, [3, 3] + [2] * 8)})
    assert_evidence(grouped.evidence(), plain.evidence().log)


def test_unequal_noise_has_one_evidence_by_either_way():
    """The mean is integrated out exactly in one, and weighted in the other."""
    from bayesmodels.engines.weighted_draws import weighted_draws

    wave = rows.assign(y=rows.y + np.sin(2 * rows.x))
    fit = linear.fit("y ~ s(x, k=5) + (1 | g)", wave, noise="~ x", prior="wide", random_seed=1)
    exact = fit.problem.marginal
    base = MarginalPosterior(exact.coordinates, exact.design, exact.terms, exact.plain)
    general = type("Target", (), {"batched": corrected_marginal(base).batched()})
    other = weighted_draws(general, 3000, np.random.default_rng(0)).evidence
    assert_evidence(fit.evidence(), other.log, other.se)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmodels.ConvergenceWarning")
def test_a_smooth_noise_has_the_posterior_of_nuts_on_the_pymc_model():
    formula, options = "y ~ s(x, k=6) + (1 | g)", {"noise": "~ s(x, k=4)", "random_seed": 1}
    options["prior"] = "wide"
    methods = "importance", bm.NUTS(0.95, budget=1)
    ours, theirs = (linear.fit(formula, rows, method=each, **options) for each in methods)
    # Where the noise can shrink onto a few rows, NUTS diverges now and then at any step size.
    assert ours.diagnostics.ok and theirs.diagnostics.divergences < 0.05 * theirs.sampling.total
    assert_same_posterior(ours, theirs)
    bridged = replace(theirs.evidence("bridge"), reliable=True)
    assert_evidence(bridged, ours.evidence().log, ours.evidence().se)
