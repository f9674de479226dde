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
