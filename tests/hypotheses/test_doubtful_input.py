"""Input to the tests that could be read in more than one way, and optima on a boundary."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm


def test_a_label_that_heads_several_rows_is_refused():
    table = pd.DataFrame({"arm": ["a", "a", "b"], "x": [1, 2, 3], "y": [4, 5, 7], "z": [2, 9, 1]})
    with pytest.raises(bm.DataError, match="heads several rows"):
        bm.hypotheses.contingency(table)


def test_a_missing_count_is_not_taken_for_zero():
    table = pd.DataFrame({"arm": list("aabb"), "end": list("xyxy"), "n": [1, 2, np.nan, 4]})
    with pytest.raises(bm.DataError, match="Some counts are missing"):
        bm.hypotheses.contingency(table)


def test_an_empty_cell_puts_the_optimum_in_doubt():
    with pytest.warns(bm.ConvergenceWarning, match="A cell is empty"):
        bm.hypotheses.contingency([[3, 0], [2, 5]], method="mle")


def test_the_prior_is_not_widened_until_the_null_has_none():
    assert bm.hypotheses.contingency([[3, 1], [2, 5]]).problem.widened(3.0) is None


def test_pairs_with_repeated_labels_are_refused():
    a, b = pd.Series([1.0, 2, 4], list("xxy")), pd.Series([2.0, 1, 7], list("xyy"))
    with pytest.raises(bm.DataError, match="cannot be paired by label"):
        bm.hypotheses.ttest(a, b, paired=True)


def test_an_option_that_is_not_a_number_is_refused():
    with pytest.raises(bm.DataError, match="scale must be one number"):
        bm.hypotheses.ttest([1.0, 2, 4], scale="wide")


def test_new_values_must_have_the_fitted_design():
    with pytest.raises(bm.DataError, match="give the new values in that form"):
        bm.hypotheses.ttest([1.0, 2, 4], [3.0, 5, 9]).update([2.0, 3.0])
