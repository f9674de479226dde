"""Labels, heaps, skew and redundant columns, against enumeration and known truths."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from cases.gmm import CASES, mixed
from checks import assert_evidence, assert_mean
from gmm.oracles import log_marginal
from scipy import stats
from scipy.special import gammaln, logsumexp
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import bayesmodels as bm
from bayesmodels import gmm, priors

pytestmark = pytest.mark.xdist_group("gmm")

PRIOR = np.array([0.5]), 0.3, np.array([[1.5]]), 3.0
TEN = pd.DataFrame(
    {
        "colour": ["red", "red", "red", "blue", "red", "green", "blue", None, "blue", "green"],
        "large": [True, True, False, True, True, False, False, False, True, False],
        "spending": [0, 0.4, 0.7, 0, 1.1, 6.0, 0, 9.0, np.nan, 14.0],
    }
)
MIXED = next(case for case in CASES if case.label == "mixed")


def log_sequence(labels, levels):
    """The probability of these labels, in this order, under a uniform Dirichlet."""
    counts = pd.Series(labels).value_counts().to_numpy()
    return gammaln(levels) - gammaln(levels + counts.sum()) + gammaln(1 + counts).sum()


def enumerated(of_cluster):
    """Every labelling of the ten rows into two clusters, and its log joint density."""
    labellings = np.array(list(product([False, True], repeat=10)))
    by_members = np.array([of_cluster(TEN[members]) for members in labellings])
    return labellings, by_members + by_members[::-1] + [log_sequence(z, 2) for z in labellings]


def of_labels(rows):
    return log_sequence(rows.colour, 3) + log_sequence(rows.large, 2)


@pytest.mark.slow
def test_latent_classes_match_enumeration():
    fit = gmm.fit(TEN[["colour", "large"]], 2, random_seed=0)
    assert_evidence(fit.evidence(), logsumexp(enumerated(of_labels)[1]))


def test_labels_a_heap_and_a_log_together_match_enumeration():
    step = TEN.spending[TEN.spending > 0].min()  # a zero stands for any smaller amount

    def of_cluster(rows):
        present = rows.spending.dropna()
        logs = np.log(present[present > 0].to_numpy())
        hurdle = log_sequence(present > 0, 2) - np.sum(present == 0) * np.log(step)
        return of_labels(rows) + hurdle + log_marginal(logs[:, None], *PRIOR) - logs.sum()

    prior = priors.NormalInverseWishart(*PRIOR)
    fit = gmm.fit(TEN, 2, prior, transform={"spending": "log"}, random_seed=0)
    labellings, logs = enumerated(of_cluster)
    assert_evidence(fit.evidence(), logsumexp(logs))
    together = np.exp(logs - logsumexp(logs)) @ (labellings.sum(axis=1) % 10 == 0)
    assert_mean(fit.draws["occupied"] == 1, together, fit.summary().ess_bulk["occupied"])


def test_a_table_of_answers_gives_its_latent_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=450)
    chances = np.array([[0.9] * 8, [0.1] * 8, [0.9, 0.1] * 4])
    answers = rng.random((450, 8)) < chances[classes]
    as_booleans, as_numbers = (gmm.fit(x, random_seed=0) for x in (answers, 1 * answers))
    assert as_booleans.k == as_numbers.k == 3
    assert adjusted_rand_score(classes, as_booleans.labels()) > 0.85
    assert_evidence(as_numbers.evidence(), as_booleans.evidence().log, as_booleans.evidence().se)


def test_an_association_that_the_classes_miss_fails_the_check():
    rng = np.random.default_rng(0)
    first = rng.choice(list("uvw"), 200)
    second = np.where(rng.random(200) < 0.7, first, "u")
    checks = gmm.fit({"first": first, "second": second}, 1, random_seed=0).check()
    assert "'first' and 'second' go together" in checks.advice["association"]


@pytest.mark.parametrize("heap", [0.0, 40.0])
def test_a_heap_makes_no_cluster(heap):
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"])
    x["hours"] = np.where(rng.random(500) < 0.4, heap, rng.normal(45, 8, 500).round(1))
    fit = gmm.fit(x, random_seed=0)
    assert fit.k == 1
    assert f"'hours' at {heap:g}" in fit.notes[0]
    assert fit.profiles()[f"hours={heap:g}"].item() == pytest.approx(np.mean(x.hours == heap))


@pytest.mark.parametrize(
    ("amounts", "transform"), [(stats.lognorm(1), "log"), (stats.gamma(1.5), "cbrt")]
)
def test_one_skewed_cloud_is_one_cluster(amounts, transform):
    z = np.random.default_rng(0).multivariate_normal(np.zeros(3), (1 + np.eye(3)) / 2, 600)
    fit = gmm.fit(amounts.ppf(stats.norm.cdf(z)), random_seed=0)
    assert (fit.k, set(fit.transformed.values())) == (1, {transform})
    prediction, error = fit.predict(), amounts.std() / np.sqrt(600)
    assert np.all(np.abs(prediction.mean - amounts.mean()) < 5 * error)
    assert prediction.draws().min() >= 0


def test_skewed_clusters_are_kept_apart_whether_or_not_k_is_given():
    classes = np.repeat([0, 1], [400, 200])
    x = np.exp(np.random.default_rng(0).normal(3 * classes[:, None], 0.7, (600, 3)))
    chosen, given = gmm.fit(x, random_seed=0), gmm.fit(x, 2, random_seed=0)
    assert chosen.k == 2
    assert chosen.transformed == given.transformed != {}
    assert adjusted_rand_score(classes, chosen.labels()) > 0.98


def test_a_transform_that_would_hide_a_class_is_not_taken():
    fit = gmm.fit(load_iris().data, random_seed=0)
    assert (fit.k, fit.transformed) == (3, {})


def test_the_evidence_under_a_transform_has_its_jacobian():
    x = np.random.default_rng(0).lognormal(np.repeat([[0], [4]], 30, axis=0), 0.5, (60, 2))
    logged = gmm.fit(np.log(x), 2, transform=None, random_seed=0)
    fit = gmm.fit(x, 2, transform={0: "log", "x1": "log"}, random_seed=0)
    assert_evidence(fit.evidence(), logged.evidence().log - np.log(x).sum(), logged.evidence().se)


def test_profiles_are_in_the_datas_units_and_labels():
    fit = MIXED.fit()
    profiles, rows = fit.profiles(), mixed[:120].groupby(fit.labels())
    assert list(profiles) == ["share", "a", "region", "spending", "spending=0", "member"]
    np.testing.assert_allclose(profiles.share, rows.size() / 120, atol=0.02)
    np.testing.assert_allclose(profiles.a, rows.a.median(), atol=0.1)
    assert [text.split()[0] for text in profiles.region] == ["north", "south"]
    named = gmm.fit({"share": [1.0, 2, 3, 9]}, 1, method="mle").profiles()
    assert named.to_dict("list") == {"share": [1.0], "share (column)": [2.0]}


def test_a_missing_label_gets_each_levels_probability():
    fit, row = MIXED.fit("map"), mixed[:1].assign(region=None)
    densities = [
        fit.log_predictive(row.assign(region=level)).item() for level in ("north", "south")
    ]
    imputed = fit.impute(row).to_frame().droplevel(0)["mean"]
    np.testing.assert_allclose(
        imputed[["region=north", "region=south"]], np.exp(densities - logsumexp(densities))
    )


def test_unseen_levels_are_refused_by_name():
    with pytest.raises(bm.DataError, match="'region' has the level 'east'"):
        MIXED.fit().labels(mixed[:1].assign(region="east"))
    fit = gmm.fit({"a": [0.1, 0.5, 0.2, 0.9], "b": [0, 1, 1, 0]}, 1, method="mle")
    for call in (fit.labels, fit.impute, fit.log_predictive):
        with pytest.raises(bm.DataError, match="'b' has the value 2"):
            call({"a": [0.3], "b": [2]})


def test_columns_that_follow_from_others_are_left_out(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.lognormal(size=(80, 3)), columns=["a", "b", "c"])
    x["sex"] = rng.choice(["f", "m"], 80)
    whole = x.assign(total=x.a + x.b, one=1, log_c=np.log(x.c).round(7), male=x.sex == "m")
    plain, fit = (gmm.fit(table, 1, transform=None, random_seed=0) for table in (x, whole))
    assert fit.notes[0] == (
        "Left out of the model, as adding nothing: 'total' follows exactly from 'a', 'b'; 'one' is "
        "constant; 'log_c' follows exactly from 'c'; 'male' follows exactly from 'sex'."
    )
    assert_evidence(fit.evidence(), plain.evidence().log, plain.evidence().se)
    loaded = bm.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.notes == fit.notes
    np.testing.assert_allclose(loaded.log_predictive(whole.to_numpy()), fit.log_predictive(x))


@pytest.mark.parametrize("transform", ["auto", None])
def test_rows_on_two_exact_lines_are_two_clusters(transform):
    a, slopes = np.random.default_rng(0).lognormal(size=60), np.repeat([1, 200], 30)
    fit = gmm.fit(np.c_[a, slopes * a], transform=transform, random_seed=0)
    assert adjusted_rand_score(slopes, fit.labels()) == 1
    assert np.isfinite(fit.predict().sd).all()


def test_a_relation_among_the_complete_rows_alone_leaves_nothing_out():
    rng = np.random.default_rng(0)
    hourly, salary = rng.random(300) < 0.5, rng.normal(50, 10, 300)
    x = pd.DataFrame({"salary": salary, "total": salary + ~hourly * rng.normal(40, 5, 300)})
    x["overtime"] = np.where(hourly, rng.normal(10, 2, 300), np.nan)
    assert gmm.fit(x, 1, method="map").problem.table.left_out == ()


@pytest.mark.parametrize("order", [["cm", "inch", "w"], ["inch", "cm", "w"]])
def test_of_two_copies_the_one_with_gaps_is_left_out(order):
    x = pd.DataFrame(np.random.default_rng(0).normal(170, 10, (300, 2)), columns=["cm", "w"])
    x = x.assign(inch=x.cm / 2.54, cm=x.cm.where(x.index < 50))
    assert gmm.fit(x[order], 1, method="map").problem.table.columns == ("inch", "w")


def test_a_few_zeros_do_not_win_the_evidence_for_a_transform():
    x = np.r_[0, 0, 0, np.random.default_rng(1).normal(3, 1, 297).clip(0.3)]
    plain, root = (gmm.fit(x, 1, transform=t, random_seed=1).evidence() for t in (None, "sqrt"))
    assert plain.log > root.log


def test_new_values_that_a_transform_cannot_take_are_named():
    fit = gmm.fit(np.random.default_rng(0).lognormal(size=100), 1, transform="log", method="map")
    with pytest.raises(bm.DataError, match="value -5, and the clusters were found on its log"):
        fit.update([-5.0, 1.0])
    with pytest.warns(bm.DataWarning, match="half the least"):
        fit.labels([0.0])


def test_a_needle_far_from_a_wide_cluster_is_a_hump_of_its_own():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 0.001, 150), rng.normal(40, 5, 150)]
    assert gmm.fit(x, 2, random_seed=1).humps == ((0,), (1,))
