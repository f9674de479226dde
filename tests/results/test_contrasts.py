"""Odds ratios, effects on the link's scale, held inputs and contrasts, against statsmodels and by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from checks import assert_mean
from scipy.special import expit, logit

import bayesmodels as bm

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"arm": np.resize(["a", "b"], 360), "week": np.arange(360) // 30 + 1, "x": rng.normal(size=360)}
)
ROWS["y"] = ROWS.x + 0.1 * ROWS.week * (ROWS.arm == "b") + rng.normal(size=360)
ROWS["won"], ROWS["grade"] = 1 * (ROWS.y > 0.5), np.digitize(ROWS.y, [-0.5, 1])
LOGISTIC = "won ~ arm * week + x"


def test_odds_ratios_and_link_effects_are_those_of_statsmodels_predictions():
    fit, peer = bm.glm.fit(LOGISTIC, ROWS, method="mle"), smf.logit(LOGISTIC, ROWS).fit(disp=False)
    a, b = (peer.predict(ROWS.assign(arm=arm, week=12)) for arm in "ab")
    effects = {
        kind: fit.effects("arm", kind=kind, at={"week": 12}) for kind in ("odds_ratio", "link")
    }
    assert effects["odds_ratio"]["mean"]["b / a"] == pytest.approx(
        np.exp(logit(b.mean()) - logit(a.mean())), rel=1e-5
    )
    assert effects["link"]["mean"]["b - a"] == pytest.approx(np.mean(logit(b) - logit(a)), rel=1e-5)
    assert effects["link"].attrs["caption"].endswith("at week = 12")
    low, high = (logit(peer.predict(ROWS.assign(x=ROWS.x + step)).mean()) for step in (-1e-4, 1e-4))
    assert fit.effects("x", kind="odds_ratio")["mean"].item() == pytest.approx(
        np.exp((high - low) / 2e-4), rel=1e-3
    )


def test_held_inputs_make_a_grid_and_twelve_weeks_stay_twelve():
    fit = bm.glm.fit(LOGISTIC, ROWS, method="mle")
    coef = dict(zip(fit.problem.terms, fit.point()["coef"], strict=True))
    table = fit.means("arm", at={"arm": ["a"], "x": [-1, 1], "week": [1, 5, 9]})["mean"]
    assert len(table) == 6
    assert table["a", 1, 5] == pytest.approx(
        expit(coef["Intercept"] + coef["x"] + 5 * coef["week"])
    )
    assert fit.effects("arm", by="week").index.get_level_values("week").tolist() == list(
        range(1, 13)
    )
    within = fit.means("x", by="arm", at={"x": 1, "week": [1, 5]})["mean"]
    assert within[1, "a", 5] == pytest.approx(table["a", 1, 5])


def test_a_difference_of_differences_is_statsmodels_t_test():
    formula = "y ~ arm * week + x"
    weights = {("b", 12): 1, ("a", 12): -1, ("b", 1): -1, ("a", 1): 1}
    found = bm.linear.fit(formula, ROWS, prior="reference").contrast(["arm", "week"], weights)
    peer = smf.ols(formula, ROWS).fit().t_test("11 * arm[T.b]:week")
    np.testing.assert_allclose(
        found[["mean", "lower", "upper"]], [*peer.effect, *peer.conf_int()[0]]
    )


def test_the_link_of_ordered_and_unordered_categories():
    ordinal = bm.glm.fit("grade ~ x", ROWS, family="ordinal", method="mle")
    assert ordinal.effects("x", kind="link")["mean"].tolist() == pytest.approx(
        ordinal.point()["coef"]
    )
    kinds = bm.glm.fit("grade ~ x", ROWS, family="categorical", method="mle")
    assert kinds.effects("x", kind="link")["mean"].tolist() == pytest.approx(
        [0, *kinds.point()["coef"][1::2]]
    )
    with pytest.raises(bm.DataError, match="for each category"):
        kinds.contrast("x", {0: -1, 1: 1})


def test_groups_of_outcomes_have_odds_ratios_too():
    fit = bm.beta_bernoulli.fit(ROWS.won, groups=ROWS.arm, random_seed=1)
    log_odds = np.diff(logit(fit.draws["p"]), axis=1)
    for kind, draws in {"link": log_odds, "odds_ratio": np.exp(log_odds)}.items():
        assert_mean(draws, fit.effects(kind=kind)["mean"].item(), len(draws) / 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: fit.effects("arm", kind="odds_ratio"), "needs a probability"),
        (lambda fit: fit.effects("arm", kind="link", scale="data"), "Leave out scale="),
        (lambda fit: fit.means("arm", at={"weak": 1}), "no input 'weak'"),
        (lambda fit: fit.contrast("arm", {"c": 1}), "'c'"),
        (lambda fit: fit.contrast("arm", [1, -1]), "must map a value"),
        (lambda fit: fit.contrast(["arm", "week"], {"a": 1}), "must map a tuple"),
    ],
)
def test_what_cannot_be_estimated_is_refused(call, cause):
    with pytest.raises(bm.DataError, match=cause):
        call(bm.linear.fit("y ~ arm * week", ROWS))
