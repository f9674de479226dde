"""A comparison's words name the true cause."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": (x := rng.normal(size=40)), "y": 2 * x + rng.normal(size=40)})


@pytest.fixture(scope="module")
def fits():
    return [bm.linear.fit(formula, FRAME, random_seed=1) for formula in ("y ~ x", "y ~ 1")]


def test_prior_odds_are_not_passed_off_as_the_data(fits):
    factor = np.exp(fits[0].evidence().log - fits[1].evidence().log)
    assert "the data favour 'y ~ x'" in bm.compare(fits, prior=[1, factor]).verdict
    assert "disagree" not in bm.compare(fits, prior=[1, 100 * factor]).verdict


def test_refusals_name_the_slip(fits):
    with pytest.raises(bm.ComparisonError, match="in one list"):
        bm.compare(*fits)
    with pytest.raises(bm.ComparisonError, match="another order"):
        bm.compare([fits[0], bm.linear.fit("y ~ 1", FRAME.sort_values("x", ignore_index=True))])
