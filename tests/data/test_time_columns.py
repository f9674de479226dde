"""Times that are written as numbers are found, and several series are never read as one."""

import re

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels.data.times.long_tables import separate_series
from bayesmodels.data.times.series import read_series

SALES = np.random.default_rng(0).normal(50, 5, 24)
MONTHS = pd.date_range("2023-01-01", periods=24, freq="MS")
LONG = pd.DataFrame(
    {"store": np.repeat(["a", "b"], 24), "month": [*MONTHS] * 2, "sales": np.r_[SALES, 2 * SALES]}
)


def separate(y, time=None, value=None, series=None):
    return [
        read_series(*pair) for pair in separate_series(y, None, time, value, series)[0].values()
    ]


def names(y):
    return [series.table.columns[0] for series in separate(y)]


def serial(dates):
    return (dates - pd.Timestamp("2023-01-01")) / pd.Timedelta(days=1) + 44927


@pytest.mark.parametrize(
    ("name", "step"), [("date", "MS"), ("Datum", "ME"), ("OrderDate", "D"), ("timestamp", "h")]
)
def test_serial_numbers_of_a_spreadsheet_are_dates(name, step):
    dates = pd.date_range("2023-01-01", periods=26, freq=step)
    frame = pd.DataFrame({name: serial(dates[:24]), "sales": SALES})
    assert names(frame) == ["sales"]
    for y in (frame, frame[::-1], frame.set_index(name).sales):
        series = read_series(y)
        np.testing.assert_array_equal(series.table.values[:, 0], SALES)
        assert list(series.following(2)) == list(dates[24:])


@pytest.mark.parametrize(
    ("times", "following"),
    [
        ({"Year": range(2000, 2024)}, 2024),
        ({"t": range(24)}, 24),
        ({"FY": range(2000, 2024)}, 2024),
        ({"ts": 1_700_000_000 + 3600 * np.arange(24)}, 1_700_086_400),
        ({"ts": 1_700_000_000_000 + 3_600_000 * np.arange(24)}, 1_700_086_400_000),
        ({"Datum": range(44927, 44951)}, 44951),
        ({"Woche": range(44927, 44927 + 24 * 7, 7)}, 44927 + 24 * 7),
        ({"month": MONTHS.strftime("%Y%m").astype(int)}, pd.Timestamp("2025-01-01")),
        ({"year": MONTHS.year, "month": MONTHS.month}, pd.Timestamp("2025-01-01")),
    ],
)
def test_a_column_that_counts_time_is_not_forecast(times, following):
    series = read_series(pd.DataFrame({**times, "sales": SALES}))
    assert series.table.columns == ("sales",)
    assert str(series.following(1)[0])[:7] == str(following)[:7]


@pytest.mark.parametrize("read", [read_series, separate])
def test_saved_row_numbers_are_not_forecast(read):
    frame = pd.DataFrame({"Unnamed: 0": range(24), "sales": SALES})
    for y in (frame, frame.assign(month=MONTHS)):
        with pytest.raises(bm.DataError, match="row numbers of a saved table"):
            read(y)
    assert names(frame.assign(**{"Unnamed: 0": range(2000, 2024)})) == ["sales"]


def test_measurements_are_not_taken_for_times():
    frame = pd.DataFrame({"time": SALES, "sales_per_day": np.sort(900 * SALES).round()})
    assert names(frame) == ["time", "sales_per_day"]
    assert read_series(SALES, {"t": range(24), "x": SALES}).regressors.columns == ("t", "x")


def test_row_numbers_that_a_filter_left_are_not_taken_for_gaps():
    y = pd.Series(SALES).drop([3, 4, 17])
    with pytest.raises(bm.DataError, match="row numbers left over"):
        read_series(y)
    with pytest.raises(bm.DataError, match="row numbers left over"):
        read_series(SALES[:10]).later(y.loc[10:])
    assert len(read_series(y.reset_index(drop=True))) == 21
    with pytest.warns(bm.DataWarning, match="skips 3 times"):
        assert len(read_series(y.rename_axis("time"))) == 24


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.sort_values("month"),
        LONG.assign(store=np.repeat([7, 9], 24)),
        LONG.assign(month=np.tile(range(1, 25), 2)),
        LONG.assign(month=LONG.month.dt.strftime("%Y-%m")),
    ],
)
@pytest.mark.parametrize("levels", [None, ["store", "month"], ["month", "store"]])
def test_a_long_table_is_refused_with_a_cure_that_works(table, levels):
    y = table.set_index(levels).sales if levels else table
    with pytest.raises(bm.DataError, match=r"kalman\.auto") as refusal:
        bm.kalman.fit(y)
    cure = re.search(r"kalman\.auto(\(.*\))", str(refusal.value))[1]
    stores = eval(f"separate{cure}", {"y": y, "table": table, "separate": separate})
    np.testing.assert_array_equal(
        [store.table.values[:, 0] for store in stores], [SALES, 2 * SALES]
    )


def test_an_index_with_one_store_is_one_series_and_repeated_times_are_not():
    y = LONG[:24].set_index(["store", "month"]).sales
    assert list(separate_series(y, None, None, None, None)[0]) == [()]
    one = read_series(y)
    assert list(one.table.index) == list(MONTHS)
    with pytest.raises(bm.DataError, match="several series") as refusal:
        read_series(LONG.set_index("month").sales)
    assert "reset_index" not in str(refusal.value)
