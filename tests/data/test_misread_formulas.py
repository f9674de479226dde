"""Formulas are read as they are written, and refusals name the true cause."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels.data.regression.grouped_reading import read_grouped

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "y": rng.normal(size=60),
        "time": np.tile(np.arange(6.0), 10),
        "dose - 1": rng.normal(size=60),
        "arm": np.resize(["a", "b"], 60),
        "g": np.repeat(range(10), 6),
    }
)
ONES, TIME, DOSE = np.ones(60), ROWS.time, ROWS["dose - 1"]


def group_columns(rows):
    return np.hstack([term.columns for term in rows.random_rows]).T


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("(1 | g) + (0 + I(time - 1) | g)", [ONES, TIME - 1]),
        ("(1 | g) + ({time - 1} - 1 | g)", [ONES, TIME - 1]),
        ("(0 + I(time + 0.5) | g) + (0 + `dose - 1`:time | g)", [TIME + 0.5, DOSE * TIME]),
        ("(1 | g) + (0 + arm || g)", [ONES, ROWS.arm == "a", ROWS.arm == "b"]),
    ],
)
def test_group_terms_that_are_merged_keep_their_columns(terms, columns):
    rows = read_grouped(f"y ~ time + {terms}", ROWS, True, parts={})
    np.testing.assert_array_equal(group_columns(rows), columns)


def test_a_group_term_loses_only_the_slope_that_is_named():
    rows = read_grouped("y ~ ({time - 1} + `dose - 1`:time + time | g)", ROWS, True, parts={})
    smaller = rows.without("(0 + time | g)")
    np.testing.assert_array_equal(group_columns(smaller), [ONES, TIME - 1, DOSE * TIME])


@pytest.mark.parametrize("term", ["(1 | g)", "(0 + time | g)", "(time | g)", "(time || g)"])
def test_errors_quote_a_group_term_with_its_own_bar(term):
    with pytest.raises(bm.DataError, match="only one level") as refusal:
        bm.linear.fit(f"y ~ {term}", ROWS.assign(g=1))
    assert term in str(refusal.value)


@pytest.mark.parametrize("right", ["I(time - 1)", "(0 + I(time - 1))", "I(time - 1) - 1"])
def test_cutpoints_take_the_place_of_an_intercept_however_it_is_written(right):
    fit = bm.glm.fit(f"g ~ {right}", ROWS, family="ordinal", method="mle")
    assert list(fit.problem.data.terms) == ["Intercept", "I(time - 1)"]


@pytest.mark.parametrize("name", ["factor", "as.factor"])
def test_factor_is_r_for_categories(name, tmp_path):
    fit = bm.load(
        bm.linear.fit(f"y ~ 0 + {name}(time)", ROWS, method="mle").save(tmp_path / "f.nc")
    )
    np.testing.assert_allclose(fit.point()["coef"], ROWS.groupby("time").y.mean())
    assert read_grouped(f"y ~ (1 | {name}(g))", ROWS, True, parts={}).keys == ("g",)


@pytest.mark.parametrize(
    ("formula", "ours"),
    [
        ("g ~ arm + offset(log(time))", "exposure='column'"),
        ("cbind(g, 9 - g) ~ arm + (1 | time)", "trials="),
        ("g ~ sin(2 * pi * time)", "np.pi"),
        ("g ~ poly(time, 2, raw=TRUE)", "Write True"),
        ("g ~ factor(arm, levels=c('b', 'a'))", "square brackets"),
    ],
)
def test_other_spellings_of_r_are_answered_with_ours(formula, ours):
    with pytest.raises(bm.DataError, match=ours):
        bm.glm.fit(formula, ROWS, family="poisson")


@pytest.mark.parametrize("family", ["hurdle_lognormal", "hurdle_gamma"])
@pytest.mark.parametrize("amounts", [1, 3])
def test_a_hurdle_with_one_amount_says_so(family, amounts):
    spent = np.where(np.arange(60) < amounts, 2.5, 0)
    with pytest.raises(bm.DataError, match=f"only amount above zero in 'y' is 2.5, in {amounts}"):
        bm.glm.fit("y ~ time", ROWS.assign(y=spent), family=family)


@pytest.mark.parametrize(
    ("shares", "cause"),
    [
        (np.linspace(0.1, 1, 60), "exactly 0 or 1"),
        (np.linspace(0, 0.9, 60), "exactly 0 or 1"),
        (np.linspace(0.1, 1.01, 60), "check that row"),
        (np.linspace(0.5, 100, 60), "divide by 100"),
    ],
)
def test_shares_that_a_beta_cannot_take(shares, cause):
    with pytest.raises(bm.DataError, match=cause):
        bm.glm.fit("y ~ time", ROWS.assign(y=shares), family="beta")


@pytest.mark.parametrize("entry", ["factor", "normal", "gmm", "pca"])
def test_a_huge_row_is_told_from_collinear_columns(entry):
    x = np.random.default_rng(1).normal(size=(100, 6))
    x[17] *= 1e9
    with pytest.raises(bm.DataError, match="Row 17 lies"):
        getattr(bm, entry).fit(x)
    with pytest.raises(bm.DataError, match="Row 17 lies"):  # even beside a true relation
        getattr(bm, entry).fit(np.c_[x, x[:, 0] - 2 * x[:, 1] + 3])


@pytest.mark.parametrize("longest", [1, 30])
def test_an_exposure_is_refused_as_an_offset_in_any_unit(longest):
    rng = np.random.default_rng(2)
    x, years = rng.normal(size=400), rng.uniform(0.03, 1, 400)
    claims, exposure = rng.poisson(20 * years * np.exp(0.3 * x)), longest * years
    with pytest.raises(bm.DataError, match="pass it as exposure="):
        bm.glm.fit(x, claims, family="poisson", offset=exposure)
    for stated in ({"exposure": exposure}, {"offset": np.log(exposure)}):
        coef = bm.glm.fit(x, claims, family="poisson", method="mle", **stated).point()["coef"]
        np.testing.assert_allclose(coef, [np.log(20 / longest), 0.3], atol=0.06)  # 4 sd


def test_a_log_offset_between_zero_and_one_is_taken_as_it_is():
    rng = np.random.default_rng(3)
    x, offset = rng.normal(size=400), rng.uniform(0.01, 1, 400)
    counts = rng.poisson(np.exp(2 + 0.3 * x + offset))
    fit = bm.glm.fit(x, counts, family="poisson", offset=offset, method="mle")
    np.testing.assert_allclose(fit.point()["coef"], [2, 0.3], atol=0.06)  # 4 sd
