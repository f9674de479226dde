"""What a regression says of degenerate data, and how its default prior finds levels."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels import glm
from bayesmodels.families.regression.default_priors.sources import LevelTotals


@pytest.mark.parametrize("levels", ["abc", "cab"])
def test_a_declared_level_without_rows_is_not_called_separation(levels):
    rng = np.random.default_rng(0)
    y = pd.Categorical(rng.choice(["a", "b"], 60), categories=list(levels))
    rows = pd.DataFrame({"x": rng.normal(size=60), "y": y})
    cause = "no row of 'y' has the declared level 'c'"
    with pytest.warns(bm.ConvergenceWarning, match=cause):
        fit = glm.fit("y ~ x", rows, family="categorical", method="mle")
    notes = " ".join(fit.notes)
    assert cause in notes
    assert "separation" not in notes


def test_levels_are_told_apart_however_their_columns_are_scaled():
    codes = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 1.0]])
    levels = LevelTotals.of(list(codes.T), codes, np.ones(4))
    np.testing.assert_array_equal(levels.values, codes)
