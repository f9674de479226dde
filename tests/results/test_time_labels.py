"""A report writes times as a person would."""

import numpy as np
import pandas as pd
import pytest

from bayesmodels.reports.time_labels import time_labels


@pytest.mark.parametrize(
    ("times", "labels"),
    [
        ([2011.9166666666702, 2012.0000000000034], ["2011-12", "2012-01"]),
        ([1980.08, 1980.17], ["1980-02", "1980-03"]),
        ([1986.75, 1987.0], ["1986 Q4", "1987 Q1"]),
        ([1980.5, 1981.5], ["1980.5", "1981.5"]),
        (pd.date_range("2024-02-10", periods=2, tz="Asia/Tokyo"), ["2024-02-10", "2024-02-11"]),
        ([1923.0, 1924.0], ["1923", "1924"]),
        (2000 + np.arange(1, 3) / 52, ["2000.019", "2000.038"]),
        ([53.142857142857, 53.285714285714], ["53.14", "53.29"]),
        (
            pd.date_range("2020-03-01 23:00", periods=2, freq="h"),
            ["2020-03-01 23:00", "2020-03-02 00:00"],
        ),
        (pd.date_range("2020-03-01", periods=2, freq="MS"), ["2020-03", "2020-04"]),
    ],
)
def test_times_have_no_needless_digits(times, labels):
    assert time_labels(pd.Index(times)) == labels
