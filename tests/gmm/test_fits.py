from functools import partial

import numpy as np
import pandas as pd
import pytest
from cases.gmm import CASES
from checks import assert_mean
from scipy import optimize, stats
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import bayesmodels as bm
from bayesmodels import gmm
from bayesmodels.families.mixtures.gmm import choosing, screening
from benchmarks.recovery.gmm import separated

pytestmark = pytest.mark.xdist_group("gmm")


@pytest.mark.parametrize(("k", "d"), [(1, 2), (3, 5), (6, 2)])
def test_it_finds_separated_clusters_in_any_units(k, d):
    x, labels = separated(k, d, 300, seed=1)
    fit = gmm.fit(x, random_seed=0)
    assert fit.k == len(fit.humps) == k
    assert fit.name == f"gmm k={k}"
    assert adjusted_rand_score(labels, fit.labels()) > 0.99
    assert fit.comparison.best == fit.name
    assert fit.comparison.probabilities.iloc[-1] < 0.05


@pytest.mark.slow
def test_it_finds_the_cultivars_in_all_of_wines_columns():
    x, cultivars = load_wine(return_X_y=True)
    fit = gmm.fit(x, random_seed=0)
    assert (fit.k, fit.diagnostics.ok, fit.notes) == (3, True, ())
    assert adjusted_rand_score(cultivars, fit.labels()) > 0.9


def test_a_heavy_tailed_cluster_is_one_component():
    fit = gmm.fit(stats.multivariate_t([0, 5], [[1, 2], [2, 9]], 3, seed=0).rvs(400), random_seed=0)
    assert fit.name == "gmm k=1 student_t"
    assert fit.draws["df"].min() < 3 < fit.draws["df"].max()


def test_a_skewed_cluster_is_one_hump_and_says_so():
    rng = np.random.default_rng(0)
    fit = gmm.fit(
        np.r_[rng.gamma(2, size=400), rng.normal(30, 1, 100)], 3, transform=None, random_seed=0
    )
    assert fit.humps == ((0, 1), (2,))
    assert "one hump (0, 1)" in fit.notes[0]
    assert fit.labels(merged=True).tolist() == [0] * 400 + [1] * 100


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_each_structure_has_scikit_learns_maximum_likelihood(covariance):
    x = separated(2, 3, 150, seed=0)[0]
    x = x / x.std(axis=0) * [1, 2, 3]
    peer = GaussianMixture(2, covariance_type=covariance, tol=1e-12, reg_covar=0, random_state=0)
    fit = gmm.fit(x, 2, covariance=covariance, method="mle", random_seed=0)
    assert fit.bic() == pytest.approx(peer.fit(x).bic(x), abs=1e-4)
    assert fit.point()["covariances"].shape == (2, 3, 3)


def test_a_student_t_has_scipys_maximum_likelihood_and_density():
    x = stats.t(3, 5, 2).rvs(200, random_state=0)
    fit = gmm.fit(x, 1, components="student_t", method="mle", random_seed=0)
    df, mean, scale = stats.t.fit(x, 3, loc=5, scale=2, optimizer=partial(optimize.fmin, xtol=1e-8))
    found = [fit.point()[name].item() for name in ("df", "means", "covariances")]
    np.testing.assert_allclose(found, [df, mean, scale**2], rtol=1e-3)
    assert fit.bic() == pytest.approx(
        3 * np.log(200) - 2 * stats.t.logpdf(x, df, mean, scale).sum()
    )


def test_student_t_gaps_follow_the_joint_density():
    fit, grid = CASES[3].fit("map"), np.sinh(np.linspace(-12, 12, 20_001)) * 100
    point, row = fit.point(), pd.DataFrame({"a": [3.0], "b": np.nan})
    parts = [
        weight
        * stats.multivariate_t(mean, cov, point["df"]).pdf(np.c_[np.full_like(grid, 3), grid])
        for weight, mean, cov in zip(
            *map(point.get, ("weights", "means", "covariances")), strict=True
        )
    ]
    masses = np.array(parts) * np.gradient(grid)
    masses /= masses.sum()
    np.testing.assert_allclose(fit.responsibilities(row).iloc[0], masses.sum(axis=1), rtol=1e-5)
    mean = masses.sum(axis=0) @ grid
    variance = masses.sum(axis=0) @ (grid - mean) ** 2
    assert fit.impute(row).sd[0, 1] == pytest.approx(np.sqrt(variance), rel=1e-4)
    many = fit.problem.draw_gaps(fit.draws, np.tile(row, (40_000, 1)), np.random.default_rng(0))
    assert_mean((many[0, :, 1] - mean) ** 2, variance, 40_000)


def test_structures_are_weighed():
    x = np.random.default_rng(0).normal(size=(150, 4)) + np.resize([0, 6], 150)[:, None]
    fit = gmm.fit(x, 2, covariance=["spherical", "full"], random_seed=0)
    assert fit.comparison.ranked == ["gmm k=2 spherical", "gmm k=2"]


def test_old_faithful_by_maximum_likelihood(reference):
    fit = gmm.fit(reference("faithful")[["eruptions", "waiting"]], 2, method="mle", random_seed=0)
    assert fit.scores.best_fit().log_likelihood == pytest.approx(-1130.264, abs=1e-3)
    assert fit.bic() == pytest.approx(2322.192, abs=1e-3)


@pytest.mark.parametrize("gap", [500, 5e6])
def test_far_apart_clusters_keep_their_widths(gap):
    x = np.random.default_rng(0).normal(size=(2, 150)) + [[-gap], [gap]]
    fit = gmm.fit(x.ravel(), random_seed=0)
    assert fit.k == 2
    np.testing.assert_allclose(
        np.sqrt(fit.point()["covariances"].ravel()), x.std(axis=1), rtol=0.03
    )


def test_labels_are_aligned_by_all_parameters():
    """These clusters share their mean, so sorting any column would scramble them."""
    x = np.random.default_rng(0).normal(size=(2, 300, 2)) * [[[5, 0.3]], [[0.3, 5]]]
    fit = gmm.fit(x.reshape(-1, 2), 2, random_seed=0)
    wide = fit.draws["covariances"][:, :, 0, 0] > 5
    assert np.all(wide == wide[0])


def test_rounded_and_tied_rows_make_no_false_clusters():
    rng = np.random.default_rng(0)
    assert gmm.fit(np.round(rng.normal(0, 1.3, 400)), random_seed=0).k == 1
    assert gmm.fit(np.repeat([0.0, 10.0], 40), random_seed=0).k == 2


def test_more_columns_than_rows():
    fit = gmm.fit(np.random.default_rng(0).normal(size=(6, 8)), 1, random_seed=0)
    assert np.isfinite(fit.summary()["mean"]).all()
    assert fit.evidence().reliable


def test_the_mode_is_that_of_the_named_parameters():
    """No small step in a weight, mean or variance is uphill."""
    fit = CASES[2].fit("map")
    x, prior, point = CASES[2].data[0], fit.prior, fit.point()

    def height(weight, means, variances):
        mixture = stats.norm.pdf(x[:, None], means, np.sqrt(variances)) @ [weight, 1 - weight]
        logs = stats.invgamma.logpdf(variances, prior.nu / 2, scale=prior.scale / 2)
        logs += stats.norm.logpdf(means, prior.mean, np.sqrt(variances / prior.kappa))
        return np.log(mixture).sum() + logs.sum() + stats.beta.logpdf(weight, 2, 2)

    best = np.r_[point["weights"][0], point["means"].ravel(), point["covariances"].ravel()]
    for step in 1e-4 * np.vstack([np.eye(5), -np.eye(5)]):
        assert height(*(moved := np.split(best + step, [1, 3]))[0], *moved[1:]) < height(
            best[0], best[1:3], best[3:]
        )


def test_a_winner_at_the_cap_says_so(monkeypatch):
    monkeypatch.setattr(screening, "CAP", 2)
    monkeypatch.setattr(screening, "CHEAP_SWEEP", 0)
    fit = gmm.fit(separated(3, 2, 200, seed=0)[0], random_seed=0)
    assert "No k above 2 was weighed" in repr(fit)


def test_distinct_clusters_are_followed_past_the_cap():
    grid = np.array([(i, j) for i in range(4) for j in range(4)])
    x = np.random.default_rng(0).normal(grid.repeat(25, axis=0), 0.05)
    assert gmm.fit(x, random_seed=0).k == 16


def test_in_a_large_table_hopeless_candidates_are_only_screened(monkeypatch, tmp_path):
    monkeypatch.setattr(choosing, "LARGE_CELLS", 0)
    fit = gmm.fit(separated(3, 2, 600, seed=0)[0], range(1, 4), random_seed=0)
    table = bm.load(fit.save(tmp_path / "fit.nc")).comparison.table
    assert list(table.evidence_method) == ["bridge", "variational", "variational"]
    assert list(table.reliable) == [True, False, False]


def test_new_rows_are_matched_by_name():
    fit, new = (
        CASES[0].fit(),
        pd.DataFrame({"b": [0, 1200, np.nan], "extra": "text", "a": [0, 7, 7]}, list("pqr")),
    )
    assert fit.labels(new).to_dict() == {"p": 0, "q": 1, "r": 1}
    np.testing.assert_allclose(fit.responsibilities(new).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "empty"),
        ([1, np.inf, 3], {}, "infinite"),
        ([f"customer {n}" for n in range(30)], {}, "identifier or free text"),
        ([1.0, 2, 4], {"transform": "ln"}, "no transform 'ln'"),
        ([1.0, 2, 4], {"transform": 3}, "transform must be"),
        ([-1.0, 2, 4], {"transform": "log"}, "runs from -1 to 4"),
        ({"a": [1.0, 2, 4]}, {"transform": {"A": "log"}}, "not a column of x.*'a'"),
        ({"a": [1.0, 2, 4], "b": list("uuv")}, {"transform": {"b": "log"}}, "as categories"),
        ({"a": list("uvu"), "b": list("uuv")}, {"prior": "flat"}, "Dirichlet"),
        ([1.0, 2, 4], {"k": 4}, "more than the 3 rows"),
        ([1.0, 2, 4], {"k": 0}, "at least 1"),
        ([1.0, 2, 4], {"k": range(1, 10**9)}, "limit is 100"),
        ([1.0, 2, 4], {"concentration": 0}, "concentration"),
        ([1.0, 2, 4], {"prior": "flat"}, "NormalInverseWishart"),
        ([1.0, 2, 4], {"covariance": "diagonal"}, "'diag'"),
        ([1.0, 2, 4], {"covariance": []}, "covariance cannot be"),
        ([1.0, 2, 4], {"components": 3}, "student_t"),
        ([[1.0, 2]], {}, "one row"),
        ({"a": [1.0, 1, 1], "b": [0, 0, 0]}, {}, "constant columns 'a', 'b'"),
        (np.zeros((3, 300)), {}, "limit is 200"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(bm.DataError, match=message):
        gmm.fit(x, **options)


def test_the_prior_of_k_is_poisson_with_mean_one():
    x = np.random.default_rng(0).normal(size=40)
    table = gmm.fit(x, [1, 2, 3], random_seed=1).comparison.table.sort_index()
    np.testing.assert_allclose(table.prior_probability, np.array([6, 3, 1]) / 10)
