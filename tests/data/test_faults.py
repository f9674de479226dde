"""The faults of real files, in every entry where they apply: handled, or named with their cure."""

import io

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels.core import limits

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": rng.normal(2000, 300, 30).round(1),
        "y": rng.normal(size=30),
        "kind": ["north", "south", "east"] * 10,
    }
)
TABLE_ENTRIES = [bm.gmm, bm.pca, bm.normal]

# Each takes one column that should hold numbers.
READERS = {
    "linear": lambda column: bm.linear.fit("y ~ x", FRAME.assign(x=column)),
    "linear response": lambda column: bm.linear.fit("x ~ y", FRAME.assign(x=column)),
    "linear arrays": lambda column: bm.linear.fit(column, FRAME.y),
    "glm": lambda column: bm.glm.fit("y ~ x", FRAME.assign(x=column, y=FRAME.y > 0)),
    "curve": lambda column: bm.curve.fit(column, FRAME.y),
    "gmm": lambda column: bm.gmm.fit(FRAME[["y"]].assign(x=column)),
    "pca": lambda column: bm.pca.fit(FRAME[["y"]].assign(x=column)),
    "normal": bm.normal.fit,
    "kalman": bm.kalman.fit,
    "gamma_poisson": bm.gamma_poisson.fit,
    "gamma_exponential": bm.gamma_exponential.fit,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("write", "value"),
    [
        (lambda v, i: f"{v:,}", r"\d,\d{3}"),
        (lambda v, i: str(v).replace(".", ","), r"\d,\d'"),
        (lambda v, i: f"{v}%", r"\d%"),
        (lambda v, i: "n/a" if i == 9 else str(v), "n/a"),
        (lambda v, i: np.inf if i == 9 else v, "infinite"),
    ],
)
def test_numbers_held_as_text_name_the_column_and_a_value(reader, write, value):
    with pytest.raises(bm.DataError, match=f"'x'.*{value}"):
        READERS[reader](pd.Series([write(v, i) for i, v in enumerate(FRAME.x)], name="x"))


@pytest.mark.parametrize(
    "reader",
    [name for name in READERS if name not in ("linear", "linear response", "glm", "gmm", "pca")],
)
def test_empty_input(reader):
    with pytest.raises(bm.DataError, match="empty"):
        READERS[reader](pd.Series([], dtype=float))


def test_spellings_of_one_label_are_merged_and_the_success_is_stated():
    answers = ["Yes", "yes ", "YES", "no", "no"]
    with pytest.warns(bm.DataWarning, match="differ only in case"):
        fit = bm.beta_bernoulli.fit(answers)
    assert fit.point()["p"] == bm.beta_bernoulli.fit([1, 1, 1, 0, 0]).point()["p"]
    assert "success = 'yes'" in str(fit.summary()).lower()
    with pytest.warns(bm.DataWarning, match="differ only in case"):
        assert bm.dirichlet_categorical.fit(answers).point()["p"].shape == (2,)
    with pytest.warns(bm.DataWarning, match="differ only in case"):
        messy = bm.linear.fit("y ~ kind", FRAME.assign(kind=["North ", *FRAME.kind[1:]]))
    assert messy.summary().equals(bm.linear.fit("y ~ kind", FRAME).summary())


@pytest.mark.parametrize("entry", TABLE_ENTRIES)
@pytest.mark.parametrize(
    ("name", "column", "cure"),
    [
        ("kind", FRAME.kind, "Leave it out"),
        ("day", pd.date_range("2020-01-01", periods=30), "dt.days"),
        ("day", pd.date_range("2020-01-01", periods=30).astype(str), "to_datetime"),
        ("customer_id", rng.permutation(900)[:30], "identifier"),
        ("Unnamed: 0", range(30), "row number"),
    ],
)
def test_columns_that_are_not_measurements_are_named(entry, name, column, cure):
    if (entry, name) == (bm.gmm, "kind"):  # it takes categories, but not free text
        column, cure = [f"remark number {row}" for row in range(30)], "Leave it out"
    with pytest.raises(bm.DataError, match=f"'{name}'.*{cure}"):
        entry.fit(FRAME[["x", "y"]].assign(**{name: column}))


@pytest.mark.parametrize(
    "fit",
    [
        lambda frame: bm.linear.fit("y ~ x", frame),
        lambda frame: bm.gmm.fit(frame, 1, random_seed=0),
        lambda frame: bm.pca.fit(frame, 0, method="mle"),
        lambda frame: bm.normal.fit(frame),
    ],
)
def test_wholly_empty_rows_change_nothing(fit):
    text = FRAME[["x", "y"]].to_csv(index=False)
    clean, padded = (pd.read_csv(io.StringIO(each)) for each in (text, text + ",\n,\n"))
    pd.testing.assert_frame_equal(fit(padded).summary(), fit(clean).summary())


def test_a_row_of_totals_is_refused():
    frame = FRAME[["x", "y"]].abs()
    for fit in (lambda f: bm.linear.fit("y ~ x", f), bm.gmm.fit):
        with pytest.raises(bm.DataError, match="a total"):
            fit(pd.concat([frame, frame.sum().to_frame().T], ignore_index=True))


def test_prediction_uses_the_stored_coding():
    fit = bm.linear.fit("y ~ scale(x) + kind", FRAME)
    one_level = FRAME[FRAME.kind == "south"]
    np.testing.assert_allclose(
        fit.predict(one_level[["kind", "x"]].assign(extra="a")).mean, fit.predict().mean[1::3]
    )
    with pytest.raises(bm.DataError, match=r"'soth'.*'south'"):
        fit.predict(one_level.assign(kind="soth"))


@pytest.mark.parametrize("fit", [bm.linear.fit, bm.curve.fit])
def test_series_that_do_not_line_up_are_refused(fit):
    with pytest.raises(bm.DataError, match="different indexes"):
        fit(FRAME.x, FRAME.y.sort_values())
    with pytest.raises(bm.DataError, match="lengths must match"):
        fit(FRAME.x.to_numpy(), FRAME.y.to_numpy()[1:])


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda: bm.linear.fit("y ~ knd", FRAME), "'kind'"),
        (lambda: bm.linear.fit("y ~ lg(x)", FRAME), "'log'"),
        (lambda: bm.linear.fit("y ~ x", FRAME, prior="jefreys"), "'jeffreys'"),
        (lambda: bm.linear.fit("y ~ x", FRAME, prior={"coeff": bm.priors.Normal()}), "'coef'"),
        (lambda: bm.linear.fit("y ~ x", FRAME, hyper="ml"), "'ml2'"),
        (lambda: bm.glm.fit("y ~ x", FRAME, family="poison"), "'poisson'"),
        (lambda: bm.curve.fit(FRAME.x, FRAME.y, basis="splines"), "'spline'"),
        (lambda: bm.kalman.fit(FRAME.y, seasonl=4), "'seasonal'"),
    ],
)
def test_misspellings_get_the_nearest_names(call, nearest):
    with pytest.raises(bm.BayesModelsError, match=f"Did you mean {nearest}"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: bm.gmm.fit(FRAME.y, limits.COMPONENTS + 1),
        lambda: bm.pca.fit(np.broadcast_to(0.0, (10**6, limits.COLUMNS + 1))),
        lambda: bm.kalman.fit(FRAME.y, seasonal=10**7),
        lambda: bm.linear.fit("y ~ poly(x, 100000000)", FRAME),
        lambda: bm.linear.fit("y ~ " + "*".join(f"I(x + {i})" for i in range(40)), FRAME),
        lambda: bm.linear.fit("y ~ x" + " + x" * limits.FORMULA_LENGTH, FRAME),
        lambda: bm.linear.fit("y ~ x", FRAME, draws=10**12),
        lambda: bm.Grid(points=10**9),
    ],
)
def test_limits_are_refused_before_allocating(call):
    with pytest.raises(bm.DataError, match="limit"):
        call()


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os')",
        "x.__class__",
        "np.load('a')",
        "{[v for v in x]}",
        "I(lambda: 1)",
        "I(9**9**9)",
        "x.to_csv('a')",
    ],
)
def test_formulas_take_only_listed_functions(term):
    with pytest.raises(bm.DataError, match=r"[Ff]ormula|no column"):
        bm.linear.fit(f"y ~ {term}", FRAME)


@pytest.mark.parametrize("spelling", ["north.", "ｎｏｒｔｈ", "north\x00", "\ufeffnorth"])
@pytest.mark.filterwarnings("ignore::bayesmodels.DataWarning")
def test_a_stray_mark_makes_no_new_category(spelling):
    messy = bm.linear.fit("y ~ kind", FRAME.assign(kind=[spelling, *FRAME.kind[1:]]))
    assert messy.summary().equals(bm.linear.fit("y ~ kind", FRAME).summary())


def test_a_row_that_lacks_only_the_formulas_columns_is_reported():
    gappy = FRAME.copy()
    gappy.loc[4, ["x", "y"]] = np.nan
    with pytest.warns(bm.DataWarning, match=r"1 row \(4\)"):
        bm.linear.fit("y ~ x", gappy)


def test_imputation_keeps_empty_rows_and_new_data_options_are_checked():
    padded = FRAME[["x", "y"]].reindex(range(32))
    fit = bm.gmm.fit(padded, 1, random_seed=0)
    assert fit.impute().mean.shape == (32, 2)
    assert fit.labels().index.equals(padded.index)
    assert fit.summary().sd["weights[0]"] == 0
    with pytest.raises(bm.MethodError, match="'new'"):
        fit.predict(nw=3)


@pytest.mark.parametrize("fit", [lambda f: bm.linear.fit("y ~ x", f), bm.gmm.fit, bm.kalman.fit])
@pytest.mark.parametrize(
    ("above", "options", "cause"),
    [
        ("Survey of 2024,\n,\n", {}, "title row.*skiprows"),
        (",\n", {}, "title row.*skiprows"),
        ("Survey of 2024\n", {}, "title row.*skiprows"),
        ("sep=,\n", {}, "sep= line"),
        ("", {"sep": "\t"}, "wrong sep"),
        ("", {"sep": ";", "decimal": ","}, "wrong sep"),
    ],
)
def test_a_misread_file_is_refused_with_its_cause(fit, above, options, cause):
    text = above + FRAME[["x", "y"]].to_csv(index=False, **options)
    with pytest.raises(bm.DataError, match=cause):
        fit(pd.read_csv(io.StringIO(text)))


def test_remarks_beside_a_table_are_not_a_title():
    noted = FRAME.assign(**{"Unnamed: 3": np.nan, "Unnamed: 4": ["checked"] + [None] * 29})
    assert bm.linear.fit("y ~ .", noted).summary().equals(bm.linear.fit("y ~ .", FRAME).summary())


@pytest.mark.parametrize("call", [bm.normal.fit, bm.lda.fit, lambda d: bm.linear.fit("b ~ a", d)])
def test_a_repeated_column_name_is_refused_by_name(call):
    with pytest.raises(bm.DataError, match="'a'"):
        call(pd.DataFrame(np.arange(15.0).reshape(5, 3), columns=list("aab")))
