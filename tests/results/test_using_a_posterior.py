import numpy as np
import pytest
from checks import SIGMAS, assert_mean
from scipy import optimize, stats

import bayesmodels as bm
from bayesmodels.results.intervals import _from_draws

POSTERIOR = stats.beta(3, 9)
# `decide` takes this many draws of an exact posterior.
DRAWS = 400_000


@pytest.fixture(scope="module")
def fit():
    return bm.beta_bernoulli.fit([1, 1] + [0] * 8, prior=bm.priors.Beta(1, 1), random_seed=0)


def test_points(fit):
    assert fit.point()["p"] == pytest.approx(POSTERIOR.mean())
    assert fit.point("median")["p"] == pytest.approx(POSTERIOR.median())
    assert fit.point("map")["p"] == pytest.approx(0.2)


def test_squared_absolute_and_narrow_losses_give_the_mean_median_and_mode(fit):
    error = SIGMAS * POSTERIOR.std() / np.sqrt(DRAWS)
    assert fit.decide(lambda a, d: (a - d["p"]) ** 2, (0, 1)) == pytest.approx(
        POSTERIOR.mean(), abs=error
    )
    assert fit.decide(lambda a, d: abs(a - d["p"]), (0, 1)) == pytest.approx(
        POSTERIOR.median(), abs=1.25 * error
    )
    # A mode found from a window of half-width w has Chernoff's error: 0.52 (2 f / (n w^2 f''^2))^(1/3).
    curvature = POSTERIOR.pdf(0.2) * (2 / 0.2**2 + 8 / 0.8**2)
    error = SIGMAS * 0.52 * (2 * POSTERIOR.pdf(0.2) / (DRAWS * 0.02**2 * curvature**2)) ** (1 / 3)
    assert fit.decide(lambda a, d: abs(a - d["p"]) > 0.02, (-50, 50)) == pytest.approx(
        0.2, abs=error
    )


def test_listed_actions_and_a_loss_that_takes_one_draw_at_a_time(fit):
    def loss(action, draw):
        return 0 if (draw["p"] > 0.3) == (action == "launch") else 1

    assert fit.decide(loss, ["launch", "wait"]) == "wait"
    table = fit.expected_loss(loss, ["launch", "wait"])
    assert table.expected_loss["wait"] == pytest.approx(
        POSTERIOR.sf(0.3), abs=SIGMAS * table.se["wait"]
    )
    with pytest.raises(bm.DataError, match="actions"):
        fit.decide(loss, [])


def test_exact_intervals(fit):
    np.testing.assert_allclose(fit.interval("p", 0.9).loc["p"], POSTERIOR.interval(0.9))
    below = optimize.minimize_scalar(
        lambda q: np.ptp(POSTERIOR.ppf([q, q + 0.9])), bounds=(0, 0.1)
    ).x
    np.testing.assert_allclose(
        fit.interval("p", 0.9, "hdi").loc["p"], POSTERIOR.ppf([below, below + 0.9]), atol=1e-3
    )
    with pytest.raises(bm.DataError, match="'p'"):
        fit.interval("pp")


def test_a_highest_density_region_has_a_piece_for_each_real_mode():
    rng = np.random.default_rng(0)
    pieces = _from_draws(
        rng.normal(size=4000) + 10 * rng.integers(2, size=4000), 0.95, discrete=False
    )
    np.testing.assert_allclose(pieces, [[-1.96, 1.96], [8.04, 11.96]], atol=SIGMAS * 0.06)
    for draws in (
        *rng.normal(size=(10, 4000)),
        *rng.standard_t(3, (10, 4000)),
        *rng.random((5, 4000)),
    ):
        assert len(_from_draws(draws, 0.95, discrete=False)) == 1
    assert _from_draws(np.repeat([0, 1, 2, 5], [45, 3, 2, 50]), 0.9, discrete=True) == [
        (0, 0),
        (5, 5),
    ]


def test_prior_predictive_draws(fit):
    draws = fit.prior_predictive(2000)
    assert draws["y"].shape == (2000, 10)
    assert_mean(draws["p"] ** 2, 1 / 3)
    assert_mean(draws["y"][:, 0] * draws["y"][:, 1], 1 / 3)


def test_a_fit_is_immutable(fit):
    before = fit.summary()
    fit.draws["p"][:] = 0
    fit.idata.posterior["p"].to_numpy()[:] = 0
    with pytest.raises(AttributeError):
        fit.posterior = None
    assert fit.draws["p"].any()
    assert fit.summary().equals(before)


def test_a_region_with_a_pole_at_each_end_has_two_pieces():
    pieces = bm.beta_bernoulli.fit([0], [0], prior="jeffreys").interval("p", 0.5, "hdi")
    quartile = stats.beta.ppf(0.25, 0.5, 0.5)
    np.testing.assert_allclose(pieces, [[0, quartile], [1 - quartile, 1]], atol=2e-3)
