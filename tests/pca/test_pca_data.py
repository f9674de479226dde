"""What PCA does with awkward tables. Nothing here compiles."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels import pca

rng = np.random.default_rng(0)
signal = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 4))
clean = pd.DataFrame(signal, [f"r{i}" for i in range(40)], ["a", "b", "größe", "d e"])
frame = clean + rng.normal(0, 0.2, clean.shape)
OWN_PRIOR = pca.LowRank(0, 1, 1, 1)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (frame.assign(kind="red"), {}, "'kind' holds text"),
        (frame.assign(day=pd.date_range("2020", periods=40)), {}, "'day' holds dates"),
        (frame.assign(id=np.arange(40)), {}, "'id' looks like an identifier"),
        (frame.assign(copy=frame.b), {"prior": OWN_PRIOR}, "'b', 'copy' are duplicated"),
        (frame.assign(one=0.1), {"prior": OWN_PRIOR}, "'one' are constant"),
        (
            frame.assign(one=0.1),
            {"k": 1, "standardize": True, "prior": OWN_PRIOR},
            "constant columns 'one'",
        ),
        (clean, {"k": 2}, "noise-free.*k=1 or fewer"),
        (clean + 1e9, {}, "noise-free"),
        (clean.mask(rng.random(clean.shape) < 0.05), {}, "noise-free"),
        (frame.mask(np.tile(np.eye(4, dtype=bool), (10, 1))), {"k": 3}, "Too many cells.*k=2"),
        (0 * frame, {}, "no spread"),
        (1e16 + 2 * (frame > 0), {}, "no more than rounding error"),
        (frame.iloc[[0, 1, 2] * 9], {"k": 2}, "at least 4 different rows"),
        (rng.normal(size=(60, 1000)), {"k": [1, 51]}, "number of loadings"),
        (frame[:1], {}, "only one row"),
        (frame[:3], {"k": 2}, "at least 4 different rows"),
        (frame[["a"]], {}, "at least two columns"),
        (frame, {"k": 4}, "k=3 or fewer"),
        (frame, {"k": -1}, "whole number"),
        (frame, {"k": 101}, "limit is 100"),
        (np.ones((2, 5001)), {}, "limit is 5,000"),
        (frame, {"standardize": "yes"}, "True or False"),
        (frame, {"prior": "flat"}, "LowRank"),
        (frame, {"prior": pca.LowRank([0, 0], 1, 1, 1)}, "shape"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(bm.DataError, match=message):
        pca.fit(x, **options)


@pytest.mark.parametrize("extra", [frame.b, 0.1])
def test_a_duplicated_or_constant_column_is_fitted_with_a_small_k(extra):
    x = frame.assign(extra=extra)
    variances = np.linalg.eigvalsh(np.cov(x.T, ddof=0))
    assert pca.fit(x, 2, method="mle").point()["sigma"] ** 2 == pytest.approx(variances[:3].mean())


def test_empty_rows_change_nothing_and_keep_their_place():
    padded = frame.reindex(["blank", *frame.index])
    plain, other = (pca.fit(x, 2, method="map") for x in (frame, padded))
    pd.testing.assert_frame_equal(plain.summary(), other.summary())
    assert other.transform().index.equals(padded.index)
    assert not other.transform().loc["blank"].any()


def test_new_rows_are_matched_by_name_and_keep_their_labels():
    fit = pca.fit(frame, 2, method="mle")
    new = frame[5:9].iloc[:, ::-1].assign(note="ignored")
    pd.testing.assert_frame_equal(fit.transform(new), fit.transform()[5:9])
    pd.testing.assert_frame_equal(fit.reconstruct(new), fit.reconstruct()[5:9])
    assert list(fit.reconstruct().columns) == list(frame.columns)
    assert list(fit.transform().columns) == ["PC1", "PC2"]
    with pytest.raises(bm.DataError, match="'a'"):
        fit.transform(frame.drop(columns="a"))


def test_no_components():
    fit = pca.fit(frame, 0, method="mle")
    assert fit.transform().shape == (40, 0)
    assert fit.explained_variance().empty
    np.testing.assert_allclose(fit.reconstruct(), np.tile(frame.mean(), (40, 1)))


def test_a_component_that_vanishes_at_the_mode_is_flagged():
    with pytest.warns(bm.ConvergenceWarning, match="'PC1' are zero"):
        pca.fit(
            np.vstack([np.eye(3), -np.eye(3)]), 1, prior=pca.LowRank(0, 1, 0.1, 1), method="map"
        )


def test_a_column_in_far_larger_units_is_standardised_or_pointed_out():
    grams = frame.assign(b=1000 * frame.b)
    assert pca.fit(grams, 1, method="mle").name == "pca k=1 standardized"
    assert pca.fit(frame, 1, method="mle").name == "pca k=1"
    assert "'b' has over 99% of the variance" in repr(pca.fit(grams, 1, False, method="mle"))


def test_printing_shows_the_standardised_loadings():
    fit = pca.fit(frame, 2, method="mle")
    np.testing.assert_allclose(fit._card().table.astype(float), fit.loadings(), atol=0.005)


def test_em_that_runs_out_of_steps_is_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.factors.gaussian.tied_noise.EM_STEP_LIMITS", (2, 2))
    with pytest.warns(bm.ConvergenceWarning, match="EM did not converge"):
        pca.fit(frame.mask(frame > 1), 2, method="mle")


def test_without_a_complete_row_the_prior_is_centred_in_the_rows_subspace():
    own = np.random.default_rng(1)
    direction = np.arange(1.0, 7)
    x = own.normal(size=(60, 1)) * direction + own.normal(0, 1e-3, (60, 6))
    x[np.arange(60), own.integers(6, size=60)] = np.nan

    def distance(row):
        return np.linalg.norm(row - direction * (row @ direction) / (direction @ direction))

    assert distance(np.array(pca.fit(x, 1, method="map").prior.mean)) < 0.01
    assert distance(np.nanmean(x, axis=0)) > 0.1


def test_an_axis_whose_largest_elements_tie_keeps_its_sign_when_columns_swap():
    x = pd.DataFrame({"a": [3.0, -1, -2, 1, -1], "b": [-3.0, 2, 1, -1, 1]})
    one, other = (
        pca.fit(table, 1, method="mle").point()["loadings"] for table in (x, x[["b", "a"]])
    )
    np.testing.assert_allclose(one, other[::-1])


def test_a_column_that_is_a_component_has_no_noise_to_check():
    from scipy.linalg import hadamard

    fit = pca.fit(hadamard(64)[:, 1:5] * [9, 1, 1, 1], 1, False, method="mle")
    assert fit.check().ok["unequal noise"]
