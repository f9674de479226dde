"""Each refusal of the readers, triggered by the smallest input that deserves it. Nothing is fitted."""

from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayesmodels.core import limits
from bayesmodels.core.unheld import RowsNotHeld, Unheld
from bayesmodels.data.formulas.response_transform import transform_of
from bayesmodels.data.regression.grouped_reading import read_grouped
from bayesmodels.data.regression.new_rows import new_observations, rows_to_predict
from bayesmodels.data.regression.reading import read_regression
from bayesmodels.data.streams import census
from bayesmodels.data.streams import table as streamed_table
from bayesmodels.data.streams.partitions import partitions_of
from bayesmodels.data.streams.regression import read_source
from bayesmodels.data.streams.rows import StreamedRows, statistics_of
from bayesmodels.data.tables.fold_groups import group_numbers
from bayesmodels.data.tables.frames import as_frame
from bayesmodels.data.tables.labels import as_labels, binary_coding
from bayesmodels.data.tables.numbers import as_numbers
from bayesmodels.data.tables.table import read_table
from bayesmodels.data.times.series import read_series
from bayesmodels.errors import DataError, DataWarning

FRAME = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7, 6, 9],
        "x": [0.5, 1.5, 1, 2, 3.5, 3, 4, 5],
        "n": [9, 9, 8, 9, 7, 9, 8, 9],
        "g": list("abababab"),
    }
)
X, Y = FRAME[["x"]], FRAME.y
DAILY = Y.set_axis(pd.date_range("2024-01-01", periods=len(Y)))


def rows(formula="y ~ x", frame=FRAME, outcome="number", **per_row):
    return read_regression(formula, frame, outcome=outcome, per_row=per_row)


def grouped(formula):
    return read_grouped(formula, FRAME, True, parts={})


def labels(*values):
    return pd.Series(values, name="answer")


def dated(*times):
    return pd.Series(np.arange(len(times)) % 3, index=list(times))


def with_regressor():
    return read_series(DAILY, DAILY.rename("x"))


REFUSALS = {
    # Tables and labels
    "To use a file, read it first": lambda: as_frame("data.csv", "x"),
    "rows, or rows by columns": lambda: as_frame(np.ones((2, 2, 2)), "x"),
    "have different lengths": lambda: as_frame([[1, 2], [3]], "x"),
    "complex numbers": lambda: as_numbers(pd.Series([1j])),
    "Every value is missing in 'z'": lambda: read_table(X.assign(z=np.nan)),
    "The fit has 2 columns": lambda: read_table(np.eye(2)).matching(np.eye(3)),
    "look like a row of data": lambda: read_table(X.set_axis(["2.5"], axis="columns")),
    "looks like a missing value": lambda: as_labels(labels("a", "n/a")),
    "must have two values": lambda: binary_coding(labels("a", "b", "c")),
    "Say which value counts as a success": lambda: binary_coding(labels("a")),
    "success='c' is not a value": lambda: binary_coding(labels("a", "b"), "c"),
    "has the outcome 'c'": lambda: binary_coding(labels("a", "b")).encode(labels("c")),
    "Pass the column itself": lambda: group_numbers("g", FRAME.index),
    "groups has 2 labels": lambda: group_numbers(["a", "b"], FRAME.index),
    "at least two groups": lambda: group_numbers(["a"] * len(FRAME), FRAME.index),
    "between 0 and 1": lambda: limits.probability("prob", 95),
    # Formulas
    "in backticks: `my x`": lambda: rows("y ~ my x", FRAME.rename(columns={"x": "my x"})),
    "in backticks: `a-b`": lambda: rows("y ~ a-b", FRAME.rename(columns={"x": "a-b"})),
    "identifier or free text": lambda: rows("y ~ g", FRAME.assign(g=list("abcdefgh"))),
    "with one response": lambda: rows("y + n ~ x"),
    "must be a whole term": lambda: rows("y ~ log(C(g))"),
    "cannot contain 'n'": lambda: rows("y ~ poly(x, n)"),
    "cannot contain 'scale": lambda: rows("y ~ scale(x, _state=1)"),
    "g is text, and numbers are needed": lambda: rows("y ~ log(g)"),
    "infinite or undefined in 2 rows": lambda: rows("y ~ log(x - 1)"),
    "must be one column of numbers": lambda: rows("poly(y, 2) ~ x"),
    "has no term 'z'": lambda: rows().without("z"),
    "no term is left": lambda: rows("y ~ 0 + x").without("x"),
    "A smooth is s": lambda: grouped("y ~ s(x, bs='cr')"),
    r"has no term '\(x \| g\)'": lambda: grouped("y ~ (1 | g)").without("(x | g)"),
    "need a formula for the mean": lambda: read_grouped(X, Y, True, parts={"noise": "~ s(x)"}),
    # The rows of a regression
    "Give a formula and a data frame": lambda: read_regression("y ~ x", None),
    "No row is complete": lambda: rows(frame=FRAME.assign(x=np.nan)),
    "Every weight is zero": lambda: rows(weights=0),
    "exposure must be above zero": lambda: rows(exposure=0),
    "trials must be whole numbers": lambda: rows(trials=2.5),
    "Weights are frequencies": lambda: rows(weights=0.5),
    "one is added for you": lambda: read_regression(X.assign(Intercept=1), Y),
    "is not all ones": lambda: read_regression(X.set_axis(["Intercept"], axis=1), Y, False),
    "only has the value 'a'": lambda: rows("g ~ x", FRAME.assign(g="a"), "unordered"),
    "must be a column of categories": lambda: rows("log(y) ~ x", outcome="ordered"),
    "nothing says what their order is": lambda: rows("g ~ x", outcome="ordered"),
    # New rows
    "need their trials=": lambda: new_observations(rows(trials=9), FRAME, None),
    "pass one frame": lambda: new_observations(rows(), X, Y),
    "both the predictors and y": lambda: new_observations(read_regression(X, Y), X, None),
    "not one-to-one over the old and new": lambda: new_observations(
        rows("I(y**2) ~ x"), FRAME.assign(y=-Y), None
    ),
    "This fit has no offset": lambda: rows_to_predict(rows(), X, offset=1),
    "with exposure=, or 1": lambda: rows_to_predict(rows(exposure=2), X),
    "with a missing trial": lambda: rows_to_predict(rows(trials="n"), X.assign(n=np.nan)),
    "with missing values in 'x'": lambda: rows_to_predict(rows(), X.assign(x=np.nan)),
    "both have an offset, or neither": lambda: rows().followed_by(rows(offset=1)),
    # Series
    "Every value is missing in 'y'": lambda: read_series(DAILY * np.nan),
    "No time has both": lambda: read_series([1.0, np.nan], [np.nan, 1.0]),
    "Keep one row for each": lambda: read_series(dated(1, 2, 2, 3, 4, 5)),
    "have no date or time": lambda: read_series(dated(DAILY.index[0], pd.NaT, DAILY.index[1])),
    "cannot all be read": lambda: read_series(dated("13/01/2024 10:00", "14/01/2024 25:61")),
    "fitted without regressors": lambda: read_series(DAILY).future_inputs([1.0], 1),
    "needs the values of 'x'": lambda: with_regressor().future_inputs(None, 1),
    "3 new times, but 2 rows": lambda: with_regressor().future_inputs([1.0, 2.0], 3),
    "must come after the last time, 2024": lambda: read_series(DAILY).later(DAILY),
    "must come after the last time, 7": lambda: read_series(Y).later(DAILY),
    # Lazy tables
    "Give all in one kind": lambda: partitions_of(x=dd.from_pandas(X, 1), y=pl.LazyFrame([1.0])),
    "known number of columns": lambda: partitions_of(x=da.ones((2, 2, 2))).layout,
    "it has no rows": lambda: partitions_of(x=pl.LazyFrame({"x": []})).reduce(len),
    "places its knots at quantiles": lambda: read_source(
        "y ~ bs(x, df=5)", dd.from_pandas(FRAME, 2)
    ),
}


@pytest.mark.filterwarnings("ignore::bayesmodels.errors.DataWarning")
@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises(DataError, match=message):
        REFUSALS[message]()


@pytest.mark.parametrize("response", ["I(y % 4)", "I(y * y)", "minimum(y, 5)", "square(y - 4)"])
def test_a_response_that_is_not_one_to_one_cannot_be_undone(response):
    with pytest.raises(DataError, match="Cannot undo"):
        transform_of(rows(f"{response} ~ x").design)


def test_a_row_that_lacks_a_regressor_becomes_a_gap():
    with pytest.warns(DataWarning, match="Took 1 row"):
        series = read_series([1.0, 2.0, 4.0], [1.0, np.nan, 0.0])
    np.testing.assert_array_equal(series.table.values[:, 0], [1, np.nan, 4])


def test_a_grid_of_mostly_gaps_gets_a_warning():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 8, 19], "D")
    with pytest.warns(DataWarning, match="A step is '1D'"):
        read_series(dated(*days))


def test_the_labels_of_a_lazy_column_are_bounded(monkeypatch):
    monkeypatch.setattr(census, "MOST_LABELS", 2)
    with pytest.raises(DataError, match="more than 2 different labels"):
        census.Census.of(labels("a", "b")) + census.Census.of(labels("c"))


def test_the_patterns_of_gaps_in_a_lazy_table_are_bounded(monkeypatch):
    monkeypatch.setattr(streamed_table, "MOST_PATTERNS", 1)
    with pytest.raises(DataError, match="different sets of missing cells"):
        streamed_table.read_any_table(pl.LazyFrame({"a": [1.0, 2.0], "b": [0.5, None]}))


@pytest.mark.parametrize(
    "use",
    [np.asarray, np.median, lambda a: a[3], lambda a: a.T, lambda a: a.mean(axis=1)],
    ids=["array", "function", "row", "attribute", "axis"],
)
def test_statistics_do_not_pass_for_rows(use):
    with pytest.raises(RowsNotHeld):
        use(Unheld.zeros(5))


@pytest.mark.parametrize(
    "use",
    [
        lambda data: data.frequencies,
        lambda data: data.inputs,
        lambda data: data.take(slice(2)),
        lambda data: data.over(len),
        lambda data: data.without("x"),
        rows_to_predict,
    ],
    ids=["frequencies", "inputs", "take", "pass", "without", "predict"],
)
def test_loaded_statistics_of_a_regression_say_that_they_lack_the_rows(use):
    held = rows()
    with pytest.raises(RowsNotHeld):
        use(StreamedRows.of(held, statistics_of(held)))


def test_a_scaled_response_cannot_be_undone_without_the_rows():
    design = rows("scale(y) ~ x").design
    with pytest.raises(RowsNotHeld, match="Undoing"):
        transform_of(replace(design, training=design.training.iloc[:0]))
