"""Awkward units, degenerate columns, and new data that differ from the old."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels import linear, priors

rng = np.random.default_rng(0)
frame = pd.DataFrame({"a": rng.normal(size=40), "b": rng.normal(size=40)})
frame["kind"] = rng.choice(["red", "green", "blue"], 40)
frame["y"] = 1 + 2 * frame.a + (frame.kind == "red") + rng.normal(size=40)
X, y = frame[["a", "b"]], frame.y


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_offsets_change_nothing(unit, shift):
    plain, moved = linear.fit(X, y), linear.fit(X * [1 / unit, unit] + shift, y * unit + shift)
    np.testing.assert_allclose(
        moved.summary()[1:].div([unit**2, 1, unit], axis=0), plain.summary()[1:], rtol=1e-4
    )
    assert moved.evidence().log == pytest.approx(plain.evidence().log - 40 * np.log(unit), abs=1e-4)
    assert moved.loo().elpd == pytest.approx(plain.loo().elpd - 40 * np.log(unit), abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (frame.assign(b=0.1), "'b' are constant"),
        (frame.assign(y=0.0), "'y' is constant"),
        (frame[:1], "only one row"),
        (frame.assign(b=[f"1,{200 + row}" for row in range(40)]), "'b' holds numbers as text"),
    ],
)
def test_degenerate_columns_are_named(rows, message):
    with pytest.raises(bm.DataError, match=message):
        linear.fit("y ~ a + b", rows)


def test_one_row_updates_a_given_prior():
    fit = linear.fit([2.0], [3.0], intercept=False, prior=priors.Ridge(1.0, 4.0))
    assert fit.point()["coef"] == pytest.approx(4 * 2 * 3 / (1 + 4 * 2**2))


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + I(b)", "y ~ . - kind"])
def test_formulas_and_arrays_agree(formula):
    np.testing.assert_allclose(linear.fit(formula, frame).summary(), linear.fit(X, y).summary())


@pytest.mark.parametrize("data", [(X, y), ("y ~ b + a", frame), ("y ~ scale(a) * kind", frame)])
def test_new_columns_are_matched_by_name_under_the_stored_coding(data):
    fit, red = linear.fit(*data), frame.kind == "red"
    new = frame[red].assign(extra="x").iloc[:, ::-1]
    pd.testing.assert_frame_equal(fit.predict(new).to_frame(), fit.predict().to_frame()[red])


def test_an_unseen_level_is_named():
    with pytest.raises(bm.DataError, match="'pink'"):
        linear.fit("y ~ kind", frame).predict({"kind": ["pink"]})


def test_a_missing_cell_drops_its_row_and_blocks_an_unfair_comparison():
    gappy = frame.assign(b=frame.b.mask(frame.index == 5))
    with pytest.warns(bm.DataWarning, match=r"1 row \(5\)"):
        both = linear.fit("y ~ a + b", gappy)
    with pytest.raises(bm.ComparisonError, match="dropna"):
        bm.compare([linear.fit("y ~ a", gappy), both])


@pytest.mark.parametrize("term", ["len(a)", "I(a.sum())", "I([x for x in a])"])
def test_formulas_take_only_the_listed_functions(term):
    with pytest.raises(bm.DataError, match="Formulas cannot"):
        linear.fit(f"y ~ {term}", frame)


def test_a_last_row_of_totals_is_refused_in_arrays_too():
    rows = frame[["a", "b", "y"]].abs()
    rows.loc[40] = rows.sum()
    with pytest.raises(bm.DataError, match="total"):
        linear.fit(rows[["a", "b"]], rows.y)
