"""Regressions on which importance sampling fails are sampled quickly, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.families.regression.linear.fitting import glm_family, regression_problem
from bayesmodels.families.regression.responses import RESPONSES


def by_level(levels: int, each: int, rate: float) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    names = np.repeat([f"g{level:03}" for level in range(levels)], each)
    x, y = rng.normal(size=len(names)), rng.poisson(rate, len(names))
    return pd.DataFrame({"g": names, "x": x, "y": y, "rank": np.minimum(y, 2), "yes": 1 * (y > 1)})


def test_many_skewed_levels_get_their_posterior_from_hamiltonian_steps():
    data = by_level(100, 1, 1.5)
    columns, prior = np.eye(100), {"coef": bm.priors.Normal(0, 2)}
    fit = bm.glm.fit(columns, data.y, False, family="poisson", prior=prior, random_seed=1)
    assert fit.diagnostics.ok
    assert "Hamiltonian" in repr(fit.diagnostics)
    grid = np.linspace(-12, 5, 2000)
    weights = special.softmax(np.outer(data.y, grid) - np.exp(grid) - grid**2 / 8, axis=1)
    mean = weights @ grid
    sd = np.sqrt(weights @ grid**2 - mean**2)
    draws = fit.posterior.draws["coef"]
    errors = (draws.mean(axis=0) - mean) / sd
    assert np.abs(errors).max() < 0.15  # three errors of the least effective size that passes
    assert abs(errors.mean()) < 0.015
    assert np.mean(draws.std(axis=0) / sd) == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("levels", [30, 90], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "negative_binomial"),
        ("yes", "bernoulli"),
        ("rank", "ordinal"),
        ("rank", "categorical"),
    ],
)
def test_the_gradient_is_that_of_the_density(response, family, levels):
    data, formula = by_level(levels, 4, 1.5), f"{response} ~ x + g"
    options = {"weights": 1 + np.arange(len(data)) % 3}
    problem = regression_problem(
        formula, data, True, glm_family(family, None, None), None, "integrate", **options
    )
    batched, rng = problem.density.batched(), np.random.default_rng(0)
    mode, root = batched.peaks[0]
    point, moves = (
        mode + root @ rng.normal(size=len(mode)),
        rng.normal(size=(3, len(mode))) @ root.T,
    )
    above, below = (problem.surface.values(point + step * moves) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(
        moves @ batched.gradient(point[None])[0], (above - below) / 2e-4, atol=1e-3
    )
    np.testing.assert_allclose(batched.values(point + 1e-4 * moves), above)


def test_an_evidence_that_would_take_minutes_is_refused(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.regression.problem.MOST_UNKNOWNS", 3)
    fit = bm.glm.fit("y ~ g", by_level(4, 10, 3.0), family="poisson", random_seed=1)
    with pytest.raises(bm.EvidenceError, match=r"4 coefficients takes minutes.*\(1 \| g\)"):
        fit.evidence()


@pytest.mark.parametrize("last", [[5.0], [5.0, 5.0]])
def test_a_level_without_spread_cannot_have_its_own_noise(last):
    data = {"arm": list("aaabbb") + ["c"] * len(last), "y": [1.0, 2, 4, 3, 7, 8, *last]}
    with pytest.raises(bm.DataError, match="a level is seen once"):
        bm.linear.fit("y ~ arm", data, noise="~ arm")


def test_groups_without_spread_cannot_have_their_own_noise_and_are_not_advised_it():
    data = by_level(12, 20, 1.0)
    level = pd.factorize(data.g)[0]
    data["y"] = data.x * np.where(level % 4, np.exp(level % 3), 0) + (level % 4 == 0)
    advice = bm.linear.fit("y ~ (1 | g)", data, random_seed=1).check().advice["unequal noise"]
    assert "only one value in 'g000', 'g004', 'g008'" in advice and "noise=" not in advice
    with pytest.raises(bm.DataError, match=r"only one value in 3 levels.*\(1 \| g\) in noise="):
        bm.linear.fit("y ~ (1 | g)", data, noise="~ (1 | g)")


def test_pooling_holds_up_the_noise_of_one_group_with_equal_values():
    data = by_level(12, 8, 1.0)
    data.loc[:7, "g"], data.loc[:1, ["g", "x"]] = "g001", ["g000", 0.5]
    fit = bm.linear.fit("x ~ 1", data, noise="~ (1 | g)", random_seed=1)
    assert fit.diagnostics.ok and fit.point()["sigma"] == pytest.approx(data.x.std(), rel=0.2)


@pytest.mark.parametrize("family", ["gamma", "student_t", "hurdle_lognormal"])
def test_a_response_without_noise_is_refused(family):
    data = by_level(4, 20, 1.5)
    amounts = (1 + pd.factorize(data.g)[0]) * (data.yes if "hurdle" in family else 1)
    with pytest.raises(bm.DataError, match="give 'y' exactly"):
        bm.glm.fit("y ~ g + x", data.assign(y=amounts), family=family)


def test_a_response_whose_log_was_saved_in_single_precision_is_refused():
    y = np.random.default_rng(0).lognormal(3, 1.5, 25)
    with pytest.raises(bm.DataError, match="give 'y' exactly"):
        bm.glm.fit("y ~ x", {"y": y, "x": np.log(y).astype("float32")}, family="gamma")


def test_a_far_origin_does_not_pass_for_an_exact_fit():
    rng = np.random.default_rng(0)
    x, noise = rng.random(60), 0.1 * rng.normal(size=60)
    near, far = (
        bm.glm.fit(x, origin + 30 * x + noise, family="student_t", random_seed=1).draws["sigma"]
        for origin in (0, 1.7e9)
    )
    assert far.mean() == pytest.approx(near.mean(), abs=4 * near.std() * np.sqrt(2 / 1600))


def test_a_time_that_follows_from_a_column_is_refused():
    age = np.random.default_rng(0).geometric(0.1, 300) - 1
    with pytest.raises(bm.DataError, match="give 'year' exactly"):
        bm.survival.fit("year ~ age", {"year": 2004 - age, "age": age}, event=1)


def test_a_students_t_that_collapses_on_a_floor_is_refused():
    y = 0.01 + 0.04 * np.append(np.zeros(70), np.random.default_rng(0).geometric(0.25, 70))
    with pytest.raises(bm.DataError, match=r"fit 50% of the values of 'y' exactly.*bounds="):
        bm.glm.fit("y ~ 1", {"y": y}, family="student_t")


@pytest.mark.parametrize(
    "family", ["poisson", pytest.param("negative_binomial", marks=pytest.mark.slow)]
)
def test_counts_whose_noise_is_lost_in_rounding_are_refused(family):
    x = np.linspace(-1, 1, 60)
    counts = np.random.default_rng(0).poisson(1e15 * np.exp(x / 10))
    with pytest.raises(bm.DataError, match="lost in rounding"):
        bm.glm.fit(x, counts, family=family)


def test_huge_counts_with_real_spread_are_a_gamma():
    y = np.round(np.random.default_rng(0).gamma(4, 1e15, 60))
    density = RESPONSES["negative_binomial"].log_density(y, np.log(4e15), {"alpha": np.array(4.0)})
    np.testing.assert_allclose(density, stats.gamma.logpdf(y, 4, scale=1e15), atol=1e-9)
    fit = bm.glm.fit("y ~ 1", {"y": y}, family="negative_binomial", random_seed=1)
    assert (fit.method, fit.notes) == ("importance", ())
    assert np.exp(fit.point()["coef"][0]) == pytest.approx(y.mean(), rel=0.01)


def test_a_posterior_with_a_plateau_for_each_level_is_left_to_nuts(reference):
    model = {"family": "zero_inflated_negative_binomial", "zeros": "~ spp + mined"}
    with pytest.raises(bm.MethodError, match="vanish from many levels"):
        bm.glm.fit(
            "count ~ spp + mined",
            reference("salamanders"),
            **model,
            method="importance",
            random_seed=1,
        )
