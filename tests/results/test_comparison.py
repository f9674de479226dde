from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesmodels as bm
from bayesmodels import linear, priors
from bayesmodels.scores.ranking import BayesFactor
from bayesmodels.scores.scorecard import DEFAULT_EVIDENCE

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "c"])
FRAME["y"] = np.exp(1 + 0.3 * FRAME.a + 0.12 * FRAME.b + 0.3 * rng.normal(size=60))


def fit(formula, frame=FRAME, **options):
    return linear.fit(formula, frame, random_seed=0, **options)


@pytest.fixture(scope="module")
def fits():
    return {name: fit(f"y ~ {name}") for name in ("c", "a", "a + b", "a + b + c")}


def claiming(fit, log, se=0.0, reliable=True):
    return replace(
        fit, cache={DEFAULT_EVIDENCE: bm.Evidence(log, se, "bridge", reliable, "A note.")}
    )


def test_the_table_is_sorted_unrounded_and_consistent(fits):
    comparison = bm.compare(fits, prior={"c": 1, "a": 2, "a + b": 1, "a + b + c": 4})
    table = comparison.table
    logs = pd.Series({name: each.evidence().log for name, each in fits.items()})
    expected = pd.Series(special.softmax(logs + np.log([1, 2, 1, 4])), logs.index).sort_values(
        ascending=False
    )
    assert list(table.index) == list(expected.index)
    assert comparison.best == table.index[0]
    np.testing.assert_allclose(table.probability, expected, rtol=1e-12)
    assert comparison.bayes_factor("a", "c").log == logs["a"] - logs["c"]
    assert table.reliable.all()


@pytest.mark.filterwarnings("error:Estimated shape")
def test_loo_differences_equal_arvizs(fits):
    """On the scale where no row is an outlier, since ArviZ's importance sampling fails at one."""
    fits = {name: fit(f"log(y) ~ {name}") for name in fits}
    table = bm.compare(fits).table
    theirs = az.compare(
        {name: each.to_arviz() for name, each in fits.items()}, round_to="none"
    ).loc[table.index]
    np.testing.assert_allclose(table.elpd_diff.abs(), theirs.elpd_diff.abs(), atol=0.3)
    np.testing.assert_allclose(table.elpd_diff_se, theirs.dse, atol=0.15)


def test_stacking_weights_beat_every_other_mixture(fits):
    weights = bm.compare(fits).table.stacking_weight[list(fits)].to_numpy()
    densities = np.exp([each.loo().pointwise for each in fits.values()])
    others = np.random.default_rng(0).dirichlet(np.full(4, 0.3), 5000)
    assert weights.sum() == pytest.approx(1)
    assert np.log(weights @ densities).sum() >= np.log(others @ densities).sum(axis=1).max() - 1e-8


@pytest.mark.parametrize("by", ["loo", "waic", "bic", "aic", "mdl"])
def test_other_scores_rank_the_models(fits, by):
    scores = {
        "loo": lambda f: -f.loo().elpd,
        "waic": lambda f: -f.scores.waic().elpd,
        "mdl": lambda f: f.mdl().bits,
    }
    order = sorted(fits, key=lambda name: scores.get(by, getattr(bm.Fit, by))(fits[name]))
    comparison = bm.Comparison(fits, by)
    assert list(comparison.table.index) == order
    assert repr(order[0]) in comparison.verdict


def test_jeffreys_scale_and_huge_factors():
    strengths = [
        BayesFactor("a", "b", sign * np.log(odds), 0).strength
        for sign in (1, -1)
        for odds in (2.9, 3.1, 11, 101)
    ]
    assert strengths == ["weak", "moderate", "strong", "decisive"] * 2
    assert "over a million to 1" in repr(BayesFactor("a", "b", 5000, 0))


def test_the_verdict_says_what_cannot_be_separated_and_what_disagrees(fits):
    def verdict(first, second):
        return bm.Comparison(
            {"good": claiming(fits["a + b"], *first), "poor": claiming(fits["c"], *second)}
        ).verdict

    assert verdict((0, 0.3), (-0.5, 0.3)).startswith("Monte Carlo error cannot separate")
    assert verdict((0, 0.01), (-0.5, 0.01)).startswith("The data cannot separate")
    assert "decisive" in verdict((0, 0), (-9, 0))
    assert "Evidence and LOO disagree" in verdict((-9, 0), (0, 0))
    assert "'poor' is not reliable" in verdict((0, 0), (-3, 0.1, False))


def test_the_error_of_a_probability_matches_simulation(fits):
    logs, errors = np.array([0, -0.4, -1.5]), np.array([0.05, 0.1, 0.02])
    table = bm.compare(
        [claiming(fits["a"], *pair) for pair in zip(logs, errors, strict=True)]
    ).table
    simulated = special.softmax(np.random.default_rng(0).normal(logs, errors, (100_000, 3)), axis=1)
    np.testing.assert_allclose(table.probability_se, simulated.std(axis=0), rtol=0.02)
    assert list(table.index) == ["y ~ a", "y ~ a (2)", "y ~ a (3)"]


def test_an_unreliable_contender_warns_and_is_flagged(fits):
    with pytest.warns(bm.ConvergenceWarning, match="'b' is not reliable"):
        table = bm.compare(
            {"a": claiming(fits["a"], 0), "b": claiming(fits["c"], -1, 0.1, False)}
        ).table
    assert list(table.reliable) == [True, False]
    assert "A note." in table.note["b"]


@pytest.mark.parametrize(
    ("weights", "column"), [("probability", "probability"), ("stacking", "stacking_weight")]
)
def test_averaged_predictions_are_the_mixture(fits, weights, column):
    comparison, new = bm.compare(fits), FRAME[:4]
    shares, parts = (
        comparison.table[column][list(fits)].to_numpy(),
        [each.predict(new) for each in fits.values()],
    )
    mean = shares @ [part.mean for part in parts]
    averaged = comparison.predict(new, weights=weights)
    np.testing.assert_allclose(averaged.mean, mean, rtol=1e-5)
    np.testing.assert_allclose(
        averaged.sd**2, shares @ [p.sd**2 + (p.mean - mean) ** 2 for p in parts], rtol=1e-4
    )
    below = (averaged.draws() < averaged.quantile(0.3)).mean(axis=0)
    np.testing.assert_allclose(below, 0.3, atol=5 * np.sqrt(0.21 / 4000))


def test_sensitivity_refits_under_rescaled_priors():
    def under(width):
        prior = {"coef": priors.Normal(0, width), "sigma": priors.HalfNormal(2)}
        return {name: fit(f"y ~ {name}", prior=prior) for name in ("a", "a + b")}

    table = bm.compare(under(2)).sensitivity([0.5, 100])
    for factor in (0.5, 1, 100):
        for name, each in under(2 * factor).items():
            assert table.log_evidence[factor, name] == pytest.approx(each.evidence().log, abs=1e-6)
    assert table["rank"][100, "a"] == 1  # Lindley's paradox


def test_a_transformed_response_gets_its_jacobian():
    logged, plain = fit("log(y) ~ a"), fit("y ~ a")
    by_hand = fit("z ~ a", FRAME.assign(z=np.log(FRAME.y)))
    table = bm.compare({"log": logged, "plain": plain}).table
    assert table.log_evidence["log"] == pytest.approx(
        by_hand.evidence().log - np.log(FRAME.y).sum(), abs=1e-6
    )
    assert table.elpd_loo["log"] == pytest.approx(
        by_hand.loo().elpd - np.log(FRAME.y).sum(), abs=1e-6
    )
    with pytest.raises(bm.ComparisonError, match="put the transform in the formula"):
        bm.compare([by_hand, plain])


def test_different_observations_are_refused_before_any_scoring():
    gappy = FRAME.assign(b=FRAME.b.mask(FRAME.index == 7))
    with pytest.warns(bm.DataWarning):
        short = fit("y ~ a + b", gappy)
    with pytest.raises(bm.ComparisonError, match=r"lacks 1 row \(7\).*dropna"):
        bm.compare([fit("y ~ a", gappy), short])
    assert not short.cache
    with pytest.raises(bm.ComparisonError, match="different observations"):
        bm.compare([fit("y ~ a", FRAME[:30]), fit("y ~ a", FRAME[30:])])
    outcomes = (FRAME.a > 0).astype(int)
    with pytest.raises(bm.ComparisonError, match="density"):
        bm.compare([bm.beta_bernoulli.fit(outcomes), linear.fit(FRAME.b, outcomes)])


def test_shuffled_rows_are_paired_by_label(fits):
    table = bm.compare(
        {"one": fits["a"], "other": fit("y ~ a", FRAME.sample(frac=1, random_state=0))}
    ).table
    assert table.elpd_diff_se.max() < 1e-6


def test_a_blank_or_failed_candidate_does_not_spoil_the_table(fits):
    candidates = {
        "failed": ValueError("It broke."),
        "flat": fit("y ~ a", prior="flat"),
        "point": fit("y ~ b", method="map"),
    }
    comparison = bm.compare(candidates | {"tuned": fit("y ~ a + b", hyper="ml2"), "a": fits["a"]})
    table = comparison.table
    assert comparison.best == "a"
    assert table.probability.sum() == pytest.approx(1)
    for name, column, why in [
        ("failed", "elpd_loo", "It broke."),
        ("flat", "log_evidence", "improper"),
        ("point", "elpd_loo", "one point"),
        ("tuned", "probability", "tuned"),
    ]:
        assert np.isnan(table[column][name])
        assert why in table.note[name]
    assert np.isfinite(table.elpd_loo["flat"])
    with pytest.raises(bm.ComparisonError, match="by='loo'"):
        bm.compare([candidates["flat"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "evidance"}, "'evidence'"),
        ({"prior": [1]}, "each of"),
        ({"prior": {"zz": 1}}, "'zz'"),
        ({"prior": [1, -1, 1, 1]}, "from zero up"),
    ],
)
def test_bad_options_are_named(fits, options, message):
    with pytest.raises(bm.ComparisonError, match=message):
        bm.compare(fits, **options)
