"""Writing, predicting from and testing a model with groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import glm, linear, priors
from bayesmodels.numerics.fences import fenced
from bayesmodels.reports.canvas import png

pytestmark = pytest.mark.xdist_group("groups")

rng = np.random.default_rng(1)
school = np.repeat(np.arange(12), 10)
rows = pd.DataFrame(
    {"school": [f"s{n}" for n in school], "room": np.tile([1, 2], 60), "x": rng.normal(size=120)}
)
rows["arm"], rows["times"] = rng.choice(["p", "q", "r"], 120), rng.integers(1, 3, 120)
rows["y"] = (
    3 * rng.normal(size=12)[school]
    + rows.x * (2 + rng.normal(size=12)[school])
    + rng.normal(size=120)
)
rows["count"] = rng.poisson(np.exp(rng.normal(size=12)[school]))


def fit(formula, data=rows, **options):
    return linear.fit(formula, data, **{"random_seed": 1, **options})


def assert_same_evidence(first, second, shift=0.0):
    assert_evidence(first.evidence(), second.evidence().log + shift, second.evidence().se)


@pytest.fixture(scope="module")
def slopes():
    return fit("y ~ x + (x | school)")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("y ~ x + (x || school)", "y ~ (1|school) + x + (0 + x|school)"),
        ("y ~ (1 | school/room)", "y ~ 1 + (1 | school) + (1 | school:room)"),
        ("y ~ x + (x | school)", "y ~ (1 + x | C(school)) + . - room - arm - times - count"),
        ("y ~ arm + (arm | school)", "y ~ arm + (0 + arm | school)"),
    ],
)
def test_two_ways_to_write_one_model(first, second):
    assert_same_evidence(fit(first), fit(second, random_seed=2))


def test_what_is_arbitrary_changes_nothing(slopes):
    moved = rows.assign(
        x=2015 + rows.x / 100, y=1e6 + 1e-3 * rows.y, school=school[::-1] * 7
    ).sample(frac=1, random_state=0)
    assert_same_evidence(
        fit("y ~ x + (x | school)", pl.from_pandas(moved)), slopes, 120 * np.log(1e3)
    )
    assert_same_evidence(fit("y ~ s(x)", moved), fit("y ~ s(x)"), 120 * np.log(1e3))


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ s(x) + (x | school)", "normal"), ("count ~ (1 | school)", "poisson")],
)
def test_weights_equal_repeated_rows(formula, family):
    weighted = glm.fit(formula, rows, family=family, weights="times", random_seed=1)
    repeated = glm.fit(
        formula, rows.loc[rows.index.repeat(rows.times)], family=family, random_seed=2
    )
    assert_same_evidence(weighted, repeated)
    assert weighted.loo().elpd == pytest.approx(repeated.loo().elpd, abs=0.3)


def test_the_summary_has_the_population_and_the_table_the_groups(slopes):
    assert list(slopes.summary().index)[3:] == [
        "sd_school[Intercept]",
        "sd_school[x]",
        "corr_school[Intercept, x]",
    ]
    table = slopes.group_effects()
    np.testing.assert_allclose(table["mean"], slopes.draws["effect_school"].mean(axis=0).ravel())
    assert table.loc[("s3", "x"), "rows"] == 10
    assert png(slopes.plot_groups()).startswith(b"\x89PNG")
    assert slopes.check().ok.all()


def test_effects_over_the_population_leave_out_the_groups_unless_they_are_named(slopes):
    draws, found = slopes.draws, slopes.effects("x", over="population")
    np.testing.assert_allclose(
        found.iloc[0, :2], [draws["coef"][:, 1].mean(), draws["coef"][:, 1].std(ddof=1)]
    )
    assert "population of 'school'" in found.attrs["caption"]
    own = draws["coef"][:, 1:] + draws["effect_school"][..., 1]
    np.testing.assert_allclose(slopes.effects("x", by="school")["mean"], own.mean(axis=0))


def test_a_populations_mean_count_allows_for_the_spread_of_its_groups():
    fitted = glm.fit("count ~ arm + (1 | school)", rows, family="poisson", random_seed=1)
    draws = fitted.draws
    expected = np.exp(draws["coef"][:, 0] + draws["sd_school"][:, 0] ** 2 / 2)
    found = fitted.means("arm", over="population").loc["p", ["mean", "lower", "upper"]]
    wanted = [fenced(expected).mean(), *np.quantile(expected, [0.025, 0.975])]
    np.testing.assert_allclose(found, wanted, rtol=1e-3)


@pytest.mark.parametrize("formula", ["y ~ x + (1 | school)", "y ~ s(x)"])
def test_selection_refuses_what_it_would_leave_out(formula):
    with pytest.raises(bm.DataError, match="no group terms or smooths"):
        linear.select(formula, rows)


def test_a_known_group_has_its_effect_and_a_new_one_is_drawn(slopes):
    new, draws = {"x": [2.0] * 4, "school": ["s3", " s3", "far", "far"]}, slopes.draws
    place = slopes.problem.random[0].design.levels.index("s3")
    expected, line = slopes.expected(new), draws["coef"] @ [1, 2]
    np.testing.assert_allclose(
        expected.draws()[:, 0], line + draws["effect_school"][:, place] @ [1, 2]
    )
    (first, second), corr = draws["sd_school"].T, draws["corr_school"][:, 0]
    variance = first**2 + 4 * second**2 + 4 * corr * first * second
    assert_mean((expected.draws()[:, 2] - line) ** 2, variance.mean())
    np.testing.assert_array_equal(expected.draws()[:, 2], expected.draws()[:, 3])
    assert "averages over groups" in expected.note
    assert "averages over groups" in slopes.predict({"x": [2.0]}).note
    scored = slopes.log_predictive({"x": [2.0], "school": ["far"], "y": [1.0]})
    terms = stats.norm.logpdf(1, line, np.sqrt(variance + draws["sigma"] ** 2))
    assert scored.iloc[0] == pytest.approx(logsumexp(terms) - np.log(len(terms)))


def test_a_point_estimate_spreads_over_new_groups_too():
    best = fit("y ~ (1 | school)", method="mle")
    point = best.point()
    assert best.predict({"school": ["far"]}).sd[0] == pytest.approx(
        np.hypot(point["sigma"], *point["sd_school"]), rel=0.01
    )


def test_an_update_learns_new_groups(tmp_path):
    prior = {
        "coef": priors.Normal(0, 9),
        "sigma": priors.HalfNormal(3),
        "sd_school": priors.HalfNormal(3),
    }
    updated = fit("y ~ x + (1 | school)", rows[:75], prior=prior).update(rows[75:])
    assert_same_evidence(updated, fit("y ~ x + (1 | school)", prior=prior))
    loaded = bm.load(updated.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.group_effects(), updated.group_effects())
    assert len(loaded.group_effects()) == 12
    assert loaded.loo().elpd == pytest.approx(updated.loo().elpd)


def test_folds_of_whole_groups_score_new_groups():
    prior = {
        "coef": priors.Normal(0, 9),
        "sigma": priors.HalfNormal(3),
        "sd_school": priors.HalfNormal(3),
    }
    few = rows[:40]
    whole = fit("y ~ x + (1 | school)", few, prior=prior)
    found = whole.kfold(4, groups="school")
    rest = fit("y ~ x + (1 | school)", few[10:], prior=prior)
    np.testing.assert_allclose(found.pointwise[:10], rest.log_predictive(few[:10]), atol=0.1)
    assert "new group" in found.note
    assert "known group" in whole.loo().note
    assert found.elpd < whole.loo().elpd - 5
    assert fit("y ~ x", few).kfold(4, groups=few.school[::-1]).pointwise.index.equals(few.index)


@pytest.mark.parametrize(
    ("formula", "term", "smaller"),
    [
        ("y ~ x + (x | school)", "(x | school)", "y ~ x"),
        ("y ~ x + (x | school)", "(0 + x | school)", "y ~ x + (1 | school)"),
        ("y ~ x + (x | school)", "x", "y ~ (x | school)"),
        ("y ~ s(x) + (1 | school)", "s(x)", "y ~ (1 | school)"),
        ("y ~ x + (1 | school/room)", "(1 | school:room)", "y ~ x + (1 | school)"),
    ],
)
def test_a_term_is_weighed_against_the_model_without_it(formula, term, smaller):
    whole, other = fit(formula), fit(smaller).evidence()
    found = whole.test(term)
    assert found.log == pytest.approx(
        whole.evidence().log - other.log, abs=4 * np.hypot(found.se, other.se)
    )


def test_groups_compare_with_no_groups_and_with_dummies(slopes):
    table = bm.compare(
        {"slopes": slopes, "none": fit("y ~ x"), "dummies": fit("y ~ x + school")}
    ).table
    assert table.index[-1] == "none"
    # Under TermScales, dummies and varying intercepts are nearly one model.
    assert table.log_evidence["dummies"] == pytest.approx(
        fit("y ~ x + (1 | school)").evidence().log, abs=0.5
    )


def test_gaps_in_the_groups_are_left_out():
    with pytest.warns(bm.DataWarning, match="Left out 2 rows.*'school'"):
        gaps = fit("y ~ x + (1 | school)", rows.assign(school=[None, " ", *rows.school[2:]]))
    assert_same_evidence(gaps, fit("y ~ x + (1 | school)", rows[2:]))


def test_a_level_for_each_row_is_overdispersion_for_counts():
    fitted = glm.fit(
        "count ~ (1 | row)", rows.assign(row=range(120)), family="poisson", random_seed=1
    )
    assert fitted.interval("sd_row").lower.iloc[0] > 0.3


def test_a_variance_of_zero_is_flagged_in_a_maximum():
    even = rows.assign(y=rows.y - rows.groupby("school").y.transform("mean"))
    with pytest.warns(bm.ConvergenceWarning, match="'sd_school' lies on a boundary"):
        fit("y ~ (1 | school)", even, method="mle")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (1 | one)", {}, "only one level"),
        ("y ~ (1 | row)", {}, "a level for each of the 120 rows"),
        ("room ~ (1 | school:room)", {}, "constant within each level"),
        ("y ~ (1 | x)", {}, "looks like a measurement"),
        ("y ~ (1 | shcool)", {}, "Did you mean 'school'"),
        ("y ~ x | school", {}, "added on its own"),
        ("y ~ x * (1 | school)", {}, "added on its own"),
        ("y ~ (1 | school + room)", {}, "Cannot read the group term"),
        ("y ~ (one | school)", {}, "constant or collinear"),
        ("y ~ (0 | school)", {}, "nothing left of its bar"),
        ("y ~ s(arm)", {}, "one column of numbers"),
        ("y ~ s(x, knots=9)", {}, r"s\(x, k=40\)"),
        ("y ~ (1 | school)", {"prior": {"sd_shcool": priors.HalfNormal()}}, "'sd_school'"),
        ("y ~ (1 | school)", {"prior": {"sd_school": priors.Flat()}}, "proper"),
        ("y ~ (x | school)", {"prior": {"corr_school": priors.Beta()}}, "LKJ"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(bm.DataError, match=message):
        fit(formula, rows.assign(one=1, row=range(120)), **options)
