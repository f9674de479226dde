"""Text that is a measurement, and text that is a label."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm


def fit(pattern):
    y = np.random.default_rng(0).normal(size=60)
    return bm.linear.fit(
        "y ~ x", pd.DataFrame({"y": y, "x": [pattern.format(i % 20) for i in range(60)]})
    )


@pytest.mark.parametrize("pattern", ["{}.5 hours", "{}°C", "{} km/h", "{} m2", "USD {}", "R$ {}"])
def test_numbers_with_units_do_not_become_categories(pattern):
    with pytest.raises(bm.DataError, match="numbers as text"):
        fit(pattern)


@pytest.mark.parametrize("pattern", ["Site {}", "LOT {}", "{}_north", "{} High Street"])
def test_numbered_labels_do(pattern):
    assert len(fit(pattern).summary()) == 21


def test_an_outcomes_spellings_are_warned_of_once():
    with pytest.warns(bm.DataWarning, match="only in case") as caught:
        bm.beta_bernoulli.fit(["Yes", "yes", "no"])
    assert len(caught) == 1


def test_a_single_value_in_a_mapping_holds_for_every_row():
    frame = pd.DataFrame({"y": [1, 2, 4, 3, 6, 5], "x": range(6), "g": list("ababab")})
    line = bm.linear.fit("y ~ x + g", frame)
    expected = line.predict({"x": [1, 2], "g": ["b", "b"]}).mean
    np.testing.assert_allclose(line.predict({"x": [1, 2], "g": "b"}).mean, expected)
    np.testing.assert_allclose(line.predict({"x": 1, "g": "b"}).mean, expected[:1])


def test_bands_are_labels_but_a_range_among_numbers_is_not():
    y = [1.0, 2, 3, 4, 1.1, 2.1, 3.1, 4.1]
    fit = bm.linear.fit(
        "y ~ age", {"y": y, "age": ["<25", "25-29", "30-35", ">35"] * 2}, method="mle"
    )
    assert fit.means("age")["mean"]["<25"] == pytest.approx(1.05)
    with pytest.raises(bm.DataError, match="numbers as text"):
        bm.linear.fit(
            "y ~ age", {"y": y, "age": ["<25", "25-29", "31", "40", "33", "52"] + ["61"] * 2}
        )


def test_counts_with_a_word_for_zero_and_an_open_top_are_labels():
    visits = pd.DataFrame({"visits": ["none", "1", "2", ">2"] * 2, "y": np.arange(8.0)})
    fit = bm.linear.fit("y ~ 0 + visits", visits, method="mle")
    np.testing.assert_allclose(fit.point()["coef"], visits.groupby("visits").y.mean())


def test_a_bound_is_named_before_a_cure_that_would_drop_it():
    with pytest.raises(bm.DataError, match=r"'<5'\. That is a bound"):
        bm.normal.fit(["7", "n/a", "<5", "12", "31", "8"])
