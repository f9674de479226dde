"""Formulas mean what they say: checked against columns and derivatives written out by hand."""

import string
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesmodels as bm
from bayesmodels import linear
from bayesmodels.core import limits
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.new_rows import rows_to_predict
from bayesmodels.data.regression.reading import read_regression

rng = np.random.default_rng(0)
N = 48
FRAME = pd.DataFrame(
    {
        "y": rng.uniform(1, 5, N),
        "x": rng.uniform(1, 3, N),
        "z": rng.normal(size=N),
        "g": ["a", "b", "c"] * (N // 3),
        "dose": rng.permutation([0.5, 1, 2] * (N // 3)),
    }
)
Y, X, Z, G, DOSE = (FRAME[name].to_numpy() for name in FRAME)
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def least_squares(formula, frame=FRAME):
    return linear.fit(formula, frame, method="mle")


@pytest.mark.parametrize(
    "template",
    [
        "center({}) ~ x",
        "scale(y, center={}) ~ .",
        "y ~ center({})",
        "y ~ x + {{{}}}",
        "y ~ C(g, Treatment({}))",
        "y ~ C(g, levels=[{}])",
        "y ~ x - bs(x, df={})",
        "Q({}) ~ x",
        "y ~ I(x + `x`)[{}]",
        "y ~ I(f'{{{}}}')",
    ],
)
def test_no_part_of_a_formula_is_run(template, tmp_path):
    marker = tmp_path / "ran"
    formula = template.format(f'open("{marker}", "w").close()')
    with pytest.raises(bm.DataError):
        linear.fit(formula, FRAME)
    with pytest.raises(bm.DataError):
        FormulaDesign(formula, tuple(FRAME), FRAME).matrix(FRAME)
    assert not marker.exists()


PIECES = [*"yxzg.~+-*/:^()01,{}`'|", "**", "I(", "C(", "log(", "poly(", "2", " ", "=", ">", "%in%"]


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=9))
def test_any_text_gives_a_design_or_a_data_error(pieces):
    try:
        data = read_regression("y ~ " + "".join(pieces), FRAME)
    except bm.DataError:
        return
    assert data.matrix.shape == (N, len(set(data.terms)))
    assert "y" not in data.design.input_names


AWKWARD = [
    *("Treatment", "Sum", "C", "I", "Q", "log", "np", "contr", "np.pi", "Intercept", "v0", "_0"),
    *(
        "yield",
        "lambda",
        "True",
        "area m²",
        "µg",
        "ﬁt",
        "a.b",
        "a:b",
        ".",
        "1",
        "2nd",
        "a`b",
        "वज़न",
    ),
]
NAMES = st.sampled_from(AWKWARD) | st.text(string.printable + "é²€", min_size=1, max_size=6)


@settings(seeded, max_examples=120)
@given(st.lists(NAMES.map(str.strip), min_size=3, max_size=3, unique=True))
@pytest.mark.slow
def test_any_column_name_works(names):
    frame = FRAME[["y", "x", "g"]].set_axis(names, axis="columns")
    y, x, g = (f"Q({name!r})" if "`" in name else f"`{name}`" for name in names)
    data = read_regression(f"log({y}) ~ {x} + sqrt({x}) + C({g}, Sum)", frame)
    last = 1.0 * (G == "c")
    expected = np.c_[np.ones(N), X, np.sqrt(X), (G == "a") - last, (G == "b") - last]
    np.testing.assert_allclose(data.matrix, expected)
    np.testing.assert_allclose(data.log_jacobian, -np.log(Y))
    dotted = read_regression(f"scale({y}) ~ .", frame)
    np.testing.assert_array_equal(dotted.matrix, np.c_[np.ones(N), X, G == "b", G == "c"])
    assert len(set(dotted.terms)) == 4


@pytest.mark.parametrize("name", ["Treatment", "yield", "m²", "µg", "Sepal.Length", "np", "वज़न"])
def test_plain_words_need_no_backticks(name):
    fit = least_squares(f"y ~ x + C({name})", FRAME.rename(columns={"g": name}))
    expected = np.linalg.lstsq(np.c_[np.ones(N), X, G == "b", G == "c"], Y)[0]
    np.testing.assert_allclose(fit.point()["coef"], expected)
    assert fit.problem.data.terms[-1] == f"C({name})[T.c]"


def _combined(parts):
    unary = {
        "center({})": lambda v: v - v.mean(),
        "scale({} + z)": lambda v: stats.zscore(v + Z, ddof=1),
        "tanh({})": np.tanh,
        "(-{})": np.negative,
        "({} > 0.3)": lambda v: 1.0 * (v > 0.3),
    }
    binary = {"({} + {})": np.add, "({} - {})": np.subtract, "({} * {})": np.multiply}
    return st.builds(
        lambda f, a: (f.format(a[0]), unary[f](a[1])), st.sampled_from(list(unary)), parts
    ) | st.builds(
        lambda f, a, b: (f.format(a[0], b[0]), binary[f](a[1], b[1])),
        st.sampled_from(list(binary)),
        parts,
        parts,
    )


LEAVES = [("x", X), ("dose", DOSE), ("(g == 'a')", 1.0 * (G == "a")), ("(z > 0)", 1.0 * (Z > 0))]
EXPRESSIONS = st.recursive(
    st.sampled_from([*LEAVES, ("center(x)", X - X.mean())]), _combined, max_leaves=5
)
ROWS = st.lists(st.integers(0, N - 1), min_size=1, max_size=4)


@seeded
@given(EXPRESSIONS, ROWS)
def test_the_matrix_is_the_one_built_by_hand_whatever_rows_come_together(expression, rows):
    text, values = expression
    data = read_regression(f"y ~ I({text}) * g", FRAME)
    dummies = np.c_[G == "b", G == "c"]
    expected = np.c_[np.ones(N), values, dummies, values[:, None] * dummies]
    np.testing.assert_allclose(data.matrix, expected, atol=1e-12)
    np.testing.assert_allclose(
        rows_to_predict(data, FRAME.iloc[rows]).matrix, expected[rows], atol=1e-12
    )


@pytest.mark.parametrize(
    "terms",
    [
        "I(center(x) * center(x))",
        "poly(center(x), 3):C(dose)",
        "bs(x, df=5) + cr(z, df=4, constraints='center')",
        "scale(poly(x, 2)) + cc(z, df=3) - 1",
        "C(x > 2) + C(floor(dose), Helmert) + standardize(z)",
    ],
)
def test_a_prediction_does_not_depend_on_the_other_rows(terms):
    fit = least_squares(f"y ~ {terms}")
    for rows in ([7], [30, 2]):
        np.testing.assert_allclose(fit.predict(FRAME.iloc[rows]).mean, fit.predict().mean[rows])


def test_a_column_can_be_a_number_in_one_term_and_labels_in_another():
    data = read_regression("y ~ dose + C(dose):z", FRAME)
    assert data.terms == ("Intercept", "dose", "C(dose)[0.5]:z", "C(dose)[1]:z", "C(dose)[2]:z")
    by_dose = Z[:, None] * (DOSE[:, None] == [0.5, 1, 2])
    np.testing.assert_array_equal(data.matrix, np.c_[np.ones(N), DOSE, by_dose])


def test_doses_as_levels_give_their_means():
    path = Path(__file__).parents[3] / "shared" / "reference" / "toothgrowth.csv"
    if not path.exists():
        pytest.skip("needs the reference data")
    teeth = pd.read_csv(path)
    fit = least_squares("len ~ C(dose)", teeth)
    means = teeth.groupby("dose")["len"].mean()
    np.testing.assert_allclose(fit.predict({"dose": means.index}).mean, means)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *(
            (f"y ~ x + {term}", r"I\(x\*\*2\)")
            for term in ("x**2", "x^2", "x*x", "x:z:x", "x*(x + z)")
        ),
        ("y ~ log(x)^3", r"I\(log\(x\)\*\*3\)"),
        ("y ~ x + y", "from itself"),
        ("log(y) ~ x:I(y > 2)", "from itself"),
        ("I(y - z) ~ y + z", "from itself"),
        ("y - z ~ x", "one response"),
        ("y**2 ~ x", "one response"),
        ("y ~ . - dos", "'dose'"),
        ("y ~ I(x > 0 & z > 0)", "brackets"),
        ("y ~ I(x & z)", "0 and 1"),
        ("y ~ I(x == 'a')", "text"),
    ],
)
def test_a_formula_that_would_mislead_is_refused(formula, message):
    with pytest.raises(bm.DataError, match=message):
        linear.fit(formula, FRAME)


@pytest.mark.parametrize("terms", ["(x + z)**2", "(x + z) * (x + z)", "x * ."])
def test_crossing_sums_gives_interactions(terms):
    data = read_regression(f"y ~ {terms}", FRAME[["y", "x", "z"]])
    np.testing.assert_array_equal(data.matrix, np.c_[np.ones(N), X, Z, X * Z])


SHARE = Y / 6
SLOPES = {
    "sqrt(y)": 0.5 / np.sqrt(Y),
    "log(y - 0.999999)": 1 / (Y - 0.999999),
    "I(y + 1e9)": np.ones(N),
    "log(y / (6 - y))": 6 / (Y * (6 - Y)),
    "I((y**-0.3 - 1) / -0.3)": Y**-1.3,
    "I(2**y)": np.log(2) * 2**Y,
    "I(y / z)": 1 / Z,
    "scale(log10(y))": 1 / (Y * np.log(10) * np.log10(Y).std(ddof=1)),
    "arcsin(sqrt(y / 6))": 1 / (12 * np.sqrt(SHARE * (1 - SHARE))),
    "I(arcsinh(y) + cbrt(y) + arctan(y))": (1 + Y**2) ** -0.5 + Y ** (-2 / 3) / 3 + 1 / (1 + Y**2),
    "I(log1p(y) + expm1(y) + tanh(y) + log2(y))": (
        1 / (1 + Y) + np.exp(Y) + 1 - np.tanh(Y) ** 2 + 1 / (Y * np.log(2))
    ),
    "I(sin(y / 6) - cos(y / 6) + tan(y / 6))": (np.cos(SHARE) + np.sin(SHARE) + np.cos(SHARE) ** -2)
    / 6,
    "I(sign(y) * square(abs(y)) + maximum(y, 3))": 2 * Y + (Y > 3),
}


@pytest.mark.parametrize("response", SLOPES)
def test_jacobians_are_exact(response):
    data = read_regression(f"{response} ~ z", FRAME)
    np.testing.assert_allclose(data.log_jacobian, np.log(np.abs(SLOPES[response])), atol=1e-13)


@pytest.mark.parametrize("response", ["square(z)", "maximum(z, 0)", "I(z % 1)", "I(z > 0)"])
def test_a_response_that_is_not_one_to_one_is_its_own_data(response):
    with pytest.raises(bm.ComparisonError):
        bm.compare([linear.fit(f"{response} ~ x", FRAME), linear.fit("z ~ x", FRAME)])


@pytest.mark.parametrize("fitted_zero", [False, True])
def test_a_zero_under_a_root_leaves_the_other_rows_their_jacobians(fitted_zero):
    frame = FRAME.assign(y=np.r_[0.0 if fitted_zero else 1.0, Y[1:]])
    rooted = linear.fit("sqrt(y) ~ x", frame)
    by_hand = linear.fit("y ~ x", frame.assign(y=np.sqrt(frame.y)))
    new = pd.DataFrame({"x": 2.0, "y": [4.0, 0.0, 9.0]})
    expected = by_hand.log_predictive(new.assign(y=np.sqrt(new.y))) + [
        -np.log(4),
        np.inf,
        -np.log(6),
    ]
    np.testing.assert_allclose(rooted.log_predictive(new), expected)
    jacobian = -np.log(2 * np.sqrt(frame.y[frame.y > 0])).sum()
    assert rooted.evidence().log == pytest.approx(by_hand.evidence().log + jacobian, abs=1e-6)
    if fitted_zero:
        assert "1 row (0)" in rooted.notes[0]
        assert len(bm.compare([rooted, linear.fit("sqrt(y) ~ z", frame)]).table) == 2
        with pytest.raises(bm.ComparisonError, match="slope"):
            bm.compare([rooted, linear.fit("y ~ x", frame)])


def test_a_design_that_cannot_fit_in_memory_is_refused_with_its_size(monkeypatch):
    rng = np.random.default_rng(1)
    monkeypatch.setattr(limits, "memory", lambda: 16 * 10**9)
    frame = pd.DataFrame({"y": rng.normal(size=300_000), "site": np.arange(300_000) % 4000})
    size = r"300,000 rows by 4,000 columns would take 9\.6 GB"
    with pytest.raises(bm.DataError, match=size):
        linear.fit("y ~ C(site)", frame)
    with pytest.raises(bm.DataError, match=size):
        linear.fit(np.broadcast_to(0.0, (300_000, 3999)), frame.y)


@pytest.mark.parametrize("formula", ["cross ~ self + pot", "log(self) ~ cross * pot"])
def test_a_column_may_be_called_self(formula):
    rng = np.random.default_rng(0)
    plants = pd.DataFrame(rng.uniform(10, 20, (40, 2)), columns=["cross", "self"])
    plants["pot"] = rng.choice(["a", "b"], 40)
    renamed = plants.rename(columns={"self": "selfed"})
    fit = bm.linear.fit(formula, plants, random_seed=0)
    twin = bm.linear.fit(formula.replace("self", "selfed"), renamed, random_seed=0)
    name = "cross" if formula.startswith("log") else "self"
    for answer in ("means", "effects"):
        found = getattr(fit, answer)(name)
        expected = getattr(twin, answer)(name.replace("self", "selfed"))
        np.testing.assert_allclose(found["mean"], expected["mean"])
    assert fit.evidence().log == pytest.approx(twin.evidence().log)


@pytest.mark.parametrize("right", ["x", "x + (1 | g)"])
def test_a_term_is_tested_when_the_transformed_response_is_in_backticks(right):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"y": rng.lognormal(size=40), "x": rng.normal(size=40), "g": [*"abcd"] * 10}
    )
    dotted = bm.linear.fit(
        f"log(`y.1`) ~ {right}", rows.rename(columns={"y": "y.1"}), random_seed=0
    )
    plain = bm.linear.fit(f"log(y) ~ {right}", rows, random_seed=0)
    pd.testing.assert_frame_equal(dotted.test(), plain.test())
    assert dotted.test("x").log == pytest.approx(plain.test("x").log)


def test_a_dot_skips_saved_row_labels_unless_they_are_named():
    frame = pd.DataFrame({"rownames": range(5), "Unnamed: 0": range(5), "x": [3, 1, 4, 1, 5]})
    frame["y"] = [2.0, 7, 1, 8, 2]
    assert read_regression("y ~ .", frame).terms == ("Intercept", "x")
    assert read_regression("y ~ . + rownames", frame).terms == ("Intercept", "x", "rownames")
