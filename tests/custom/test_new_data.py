"""New data for a user's own model give the right rows, or a refusal."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from checks import held_out

import bayesmodels as bm
from bayesmodels.families.custom.problem import CustomProblem

rng = np.random.default_rng(0)
X, Y, GROUP = rng.normal(size=6), rng.normal(size=6), np.arange(6) % 3


def problem_with(mean, coords=None):
    with pm.Model(coords=coords) as model:
        x, y = pm.Data("x", X, dims="row"), pm.Data("y_data", Y, dims="row")
        pm.Normal("y", mean(x), 1e-9, observed=y, dims="row")
    return CustomProblem.of(model)


def grouped(x):
    return pm.Normal("a", shape=3)[pm.Data("group", GROUP, dims="row")] + x


@pytest.mark.parametrize("coords", [None, {"row": list("abcdef")}])
def test_a_frame_of_another_length_is_predicted_under_its_own_labels(coords):
    new = pd.DataFrame({"x": [10.0, 20.0], "group": [2, 0]}, index=["u", "v"])
    problem = problem_with(grouped, coords)
    found = problem.predictive({"a": np.array([[1.0, 2, 3]] * 2)}, new)
    np.testing.assert_allclose(found.marginals(slice(None)).mean, [13, 21])
    assert list(found.index) == ["u", "v"]
    assert list(held_out(problem, new.assign(y_data=0.0)).observed.index) == ["u", "v"]


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ({"x": [1.0], "group": [-1]}, "-1 is not a fitted one"),
        ({"x": [1.0], "group": [3]}, "only fitted groups"),
        ({"x": [1.0], "group": [0.5]}, "whole numbers"),
        ({"x": [1.0, 2.0]}, "Pass every pm.Data"),
    ],
)
def test_data_that_do_not_suit_the_model_are_refused(new, cause):
    problem = problem_with(grouped)
    with pytest.raises(bm.DataError, match=cause):
        problem.predictive({"a": np.zeros((2, 3))}, new)
    with pytest.raises(bm.DataError, match=cause):
        held_out(problem, new | {"y_data": new["x"]})


@pytest.mark.parametrize("coords", [None, {"row": range(6)}])
@pytest.mark.parametrize(
    "mean",
    [
        lambda x: pm.Normal("f", x),
        lambda x: pm.Normal("f", x, shape=6),
        lambda x: x + pm.Normal("f", dims="row"),
        lambda x: pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(1, 1)).prior("f", x[:, None]),
    ],
)
def test_unknowns_of_the_fitted_rows_are_not_lent_to_equally_many_new_ones(mean, coords):
    rng = np.random.default_rng(1)
    problem = problem_with(mean, coords)
    with pytest.raises(bm.MethodError, match="belong to the fitted rows"):
        problem.simulate({}, rng, {"x": X + 100})
    with pytest.raises(bm.MethodError, match="belong to the fitted rows"):
        held_out(problem, {"x": X + 100, "y_data": Y})


def test_a_prior_may_take_its_size_and_scale_from_the_data():
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        x = pm.Data("x", np.c_[X, Y], dims=("row", "term"))
        pm.Normal("y", x @ pm.Normal("b", 0, 1 / x.std(axis=0), dims="term"), 1e-9, observed=Y)
    found = CustomProblem.of(model).simulate({"b": np.array([[1.0, 2]])}, rng, {"x": [[3, 4]]})
    np.testing.assert_allclose(found["y"], [[11]])
