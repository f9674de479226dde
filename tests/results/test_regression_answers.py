"""The sentences and the advice of a regression claim only what its model can say."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels.families.regression.answers import advice
from bayesmodels.families.regression.answers.interactions import (
    clearly_interact,
    interaction_contrasts,
)

ROWS = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (200, 3)), columns=list("aby"))


@pytest.mark.parametrize("term", ["I(a + b)", "log(a * b)"])
def test_inputs_that_are_summed_are_not_said_to_interact(term):
    fit = bm.linear.fit(f"y ~ {term}", ROWS.assign(y=ROWS.y + ROWS.a + ROWS.b), random_seed=0)
    story = fit._finding().table.story
    assert "varies with" not in story and "interaction" not in story


def test_rare_levels_do_not_hide_an_interaction():
    rng = np.random.default_rng(0)
    level = np.r_[np.arange(3000) % 2, np.arange(2, 22).repeat(3)]
    x = rng.normal(size=len(level))
    rows = {"g": pd.Categorical(level), "x": x, "y": rng.normal(x * (level == 1))}
    fit = bm.linear.fit("y ~ g * x", rows, random_seed=0)
    assert clearly_interact(interaction_contrasts(fit.problem.data, "g", "x"), fit.posterior.draws)


def test_a_horseshoe_is_not_advised_a_smooth_that_it_would_refuse():
    from bayesmodels.families.regression.linear.fitting import glm_family, regression_problem

    family, prior = glm_family("normal", None, None), bm.priors.Horseshoe()
    problem = regression_problem("y ~ a + b", ROWS, True, family, prior, "integrate")
    assert "Try bs(a, df=5)" in advice.bend(problem, "a")


def test_only_a_stated_prior_is_advised_the_default():
    def is_advised(fit):
        return "default prior" in advice.for_family(fit.problem, 0.0)["level"][0]

    assert not is_advised(bm.linear.fit("y ~ a", ROWS))
    assert not is_advised(bm.curve.fit(ROWS.a, ROWS.y, size=2))
    assert not is_advised(bm.linear.select("y ~ a + b", ROWS))
    assert is_advised(bm.linear.fit("y ~ a", ROWS, prior={"coef": bm.priors.Normal(0, 1)}))


def panel(slope_sd):
    """Twelve subjects at eight times, whose slopes average to exactly zero."""
    rng = np.random.default_rng(0)
    subject, week = np.divmod(np.arange(96), 8)
    slopes = slope_sd * np.linspace(-1.6, 1.6, 12)
    return pd.DataFrame(
        {"id": [f"s{i}" for i in subject], "week": week, "y": rng.normal(slopes[subject] * week)}
    )


def test_a_group_term_is_advised_with_a_call_that_takes_it():
    rows, call = panel(1.0), " in linear.fit, with its default prior."
    fits = {
        "add (1 | group).": bm.linear.fit("y ~ week", rows),
        "try (week | id).": bm.linear.fit("y ~ week + id", rows),
    }
    for ending, fit in fits.items():
        assert fit.check().advice["serial correlation"].endswith(ending)
    for term, fit in (
        ("(1 | group)", bm.linear.select("y ~ week", rows)),
        ("(1 | group)", bm.curve.fit(rows.week, rows.y, size=2)),
        ("(week | id)", bm.linear.select("y ~ week + id", rows)),
    ):
        assert fit.check().advice["serial correlation"].endswith(term + call)


@pytest.mark.parametrize("power", [2, -2])
def test_a_log_is_advised_only_for_a_spread_that_rises_with_the_fitted_value(power):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(1, 3, (400, 2)), columns=["a", "b"])
    total = rows.a + rows.b
    fit = bm.linear.fit("y ~ a + b", rows.assign(y=rng.normal(10 * total, (total / 4) ** power)))
    text = fit.check().advice["unequal noise"]
    assert "its expected value" in text and ("the log" in text) == (power > 0)


def test_the_mean_of_varying_slopes_says_which_groups_it_is_for():
    fit = bm.linear.fit("y ~ week + (week | id)", panel(1.0), random_seed=0)
    fitted, population = fit.effects("week"), fit.effects("week", over="population")
    # The noise alone limits the fitted groups' mean slope: 1 / sqrt(12 sum((week - 3.5)^2)).
    assert fitted["sd"].item() == pytest.approx(1 / np.sqrt(12 * 42), rel=0.25)
    assert population["sd"].item() > 1 / np.sqrt(12)
    assert "in the fitted levels of 'id' only" in fitted.attrs["caption"]
    assert "only" not in population.attrs["caption"] + fit.effects("week", by="id").attrs["caption"]


def test_a_report_judges_a_varying_slope_in_the_population():
    """The fitted subjects' mean slope of 0.3 is seven of its sds from zero, and their population's one."""
    rows = panel(1.0)
    fit = bm.linear.fit(
        "y ~ week + (week | id)", rows.assign(y=rows.y + 0.3 * rows.week), random_seed=0
    )
    assert fit.effects("week").lower.item() > 0
    assert fit._finding().sentence.startswith("week has no clear link")
