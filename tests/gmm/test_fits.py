import numpy as np
import pandas as pd
import pytest
from cases.gmm import CASES
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import bayesmodels as bm
from bayesmodels import gmm
from bayesmodels.catalogue.gmm import choosing
from benchmarks.recovery.gmm import separated

pytestmark = pytest.mark.xdist_group("gmm")


@pytest.mark.parametrize(("k", "d"), [(1, 2), (2, 1), (3, 5), (6, 2)])
def test_it_finds_separated_clusters_in_any_units(k, d):
    x, labels = separated(k, d, 300, seed=1)
    fit = gmm.fit(x, random_seed=0)
    assert fit.k == k
    assert adjusted_rand_score(labels, fit.labels()) > 0.99
    assert fit.comparison.best == fit.name
    assert fit.comparison.probabilities.iloc[-1] < 0.02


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


def test_a_winner_at_the_cap_is_flagged(monkeypatch):
    monkeypatch.setattr(choosing, "CAP", 2)
    with pytest.warns(bm.ConvergenceWarning, match="cap of 2"):
        fit = gmm.fit(separated(3, 2, 200, seed=0)[0], random_seed=0)
    assert not fit.diagnostics.ok
    assert "cap of 2" in fit.comparison.verdict


def test_in_a_large_table_hopeless_candidates_are_only_screened(monkeypatch, tmp_path):
    monkeypatch.setattr(choosing, "MOST_CELLS_SAMPLED", 0)
    fit = gmm.fit(separated(3, 2, 600, seed=0)[0], range(1, 4), random_seed=0)
    table = bm.load(fit.save(tmp_path / "fit.nc")).comparison.table
    assert list(table.evidence_method) == ["bridge", "bic", "bic"]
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
        (["a", "b"], {}, "text"),
        ([1.0, 2, 4], {"k": 4}, "more than the 3 rows"),
        ([1.0, 2, 4], {"k": 0}, "at least 1"),
        ([1.0, 2, 4], {"k": range(1, 10**9)}, "limit is 100"),
        ([1.0, 2, 4], {"concentration": 0}, "concentration"),
        ([1.0, 2, 4], {"prior": "flat"}, "NormalInverseWishart"),
        ([[1.0, 2]], {}, "one row"),
        ({"a": [1.0, 2, 4], "b": [0, 0, 0]}, {}, "constant columns 'b'"),
        ({"a": np.arange(9) ** 2, "b": 3 * np.arange(9) ** 2}, {}, "'a', 'b' are duplicated"),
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
