"""The test of independence, against R's BayesFactor 0.9.12, and tables as people have them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_mean
from scipy.special import digamma
from scipy.stats.contingency import association

import bayesmodels as bm

contingency = bm.hypotheses.contingency
WIDE = np.array([[12, 0, 5], [3, 9, 7], [8, 8, 1], [2, 4, 20]])
LARGE = [[500_000, 499_000], [250_000, 252_000]]
CASES = pd.DataFrame(
    [(f"site {i}", "xyz"[j]) for (i, j), count in np.ndenumerate(WIDE) for _ in range(count)],
    columns=["site", "kind"],
)
MARGINS = pd.crosstab(CASES.site, CASES.kind, margins=True)


def test_hair():
    found = contingency([[56, 143, 34, 46], [52, 143, 37, 81]])
    assert found.bayes_factor == pytest.approx(0.135773, abs=1e-6)
    assert (found.strength, found.favours) == ("moderate", "independence")


@pytest.mark.parametrize(
    ("table", "a", "logs"),
    [
        (WIDE, 1, (15.0686312589, 15.3613895261, 16.6661615423)),
        (WIDE, 2.5, (12.4042842356, 12.5066475274, 12.69302117)),
        (LARGE, 1, (-1.98236669609, -2.09849033141, -1.69302632962)),
    ],
)
def test_it_equals_bayesfactor(table, a, logs):
    found = [contingency(table, fixed=f, concentration=a).log for f in ("rows", "columns", "total")]
    np.testing.assert_allclose(found, logs, atol=1e-7)


@pytest.mark.parametrize("fixed", ["rows", "columns", "total"])
def test_the_effects(fixed):
    table = np.array([[12, 3], [5, 9]])
    odds = contingency(table, fixed=fixed, random_seed=1).draws["log_odds_ratio"]
    assert_mean(odds, digamma(table + 1).ravel() @ [1, -1, -1, 1])
    best = contingency(WIDE + 1, fixed=fixed, method="mle").point()
    assert best["cramers_v"] == pytest.approx(association(WIDE + 1))


FORMS = {
    "margins": MARGINS,
    "totals first": MARGINS.rename(index={"All": "Total"}).iloc[::-1, ::-1],
    "one margin": MARGINS[:-1],
    "from a file": pd.read_csv(io.StringIO(MARGINS.to_csv())),
    "polars": pl.from_pandas(MARGINS.reset_index()),
    "blank lines": MARGINS.reindex([*MARGINS.index, ""]).assign(spare=np.nan),
    "cases": CASES,
    "value_counts": CASES.value_counts(),
    "long": CASES.value_counts().reset_index(),
    "nested": MARGINS.to_dict("index"),
    "floats": WIDE.astype(float).tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_answer(form):
    assert contingency(FORMS[form]).log == pytest.approx(15.0686312589)


def test_a_column_named_n_may_be_an_outcome_or_the_counts():
    wide = pd.DataFrame({"arm": ["a", "b"], "y": [3, 9], "n": [8, 2]})
    long = pd.DataFrame({"arm": ["a", "a", "b", "b"], "won": [1, 0, 1, 0], "n": [3, 8, 9, 2]})
    for table in (wide, long):
        assert contingency(table).log == pytest.approx(contingency([[3, 8], [9, 2]]).log)


def test_incomplete_cases_are_left_out():
    with pytest.warns(bm.DataWarning, match="1 row"):
        found = contingency(pd.concat([CASES, pd.DataFrame({"site": ["site 9"]})]))
    assert found.log == pytest.approx(15.0686312589)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (MARGINS.to_numpy(), "looks like a total"),
        (MARGINS.rename(index={"All": "Total"}) + 1, "not the sum"),
        (CASES.value_counts().unstack(), "fillna"),
        (WIDE / WIDE.sum(), "must hold counts"),
        (-WIDE, "must hold counts"),
        ([3, 4], "two rows and two columns"),
        ([[0, 0], [0, 0]], "no cases"),
        (np.tile([[0, 1], [1, 1], [0, 0]], (20, 1)), "look like cases"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(bm.DataError, match=message):
        contingency(table)
