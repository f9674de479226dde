"""A response's further column needs only its declaration in `per_row`."""

import subprocess
import sys

# The schema of a file is fixed on import, so the declaration is added in a process of its own.
PROGRAM = """
from types import SimpleNamespace
import numpy as np, pandas as pd, polars as pl, pytest
from bayesmodels.data.regression import per_row

per_row.PER_ROW["se"] = per_row.PerRowArgument(
    0, lambda values: values < 0, "zero or more", of_response=True
)
per_row.RESPONSE_COLUMNS += ("se",)

from bayesmodels.data.regression.new_rows import new_observations, rows_to_predict
from bayesmodels.data.regression.reading import read_regression
from bayesmodels.data.streams.rows import StreamedRows, statistics_of
from bayesmodels.data.streams.regression import read_source
from bayesmodels.files import data as stored, document, values

def se(rows):
    return rows.response_columns["se"].tolist()

frame = pd.DataFrame({"y": [1.0, 3, 2, 5], "x": [0.0, 1, 2, 3], "s": [0.5, np.nan, 1, 3]})
with pytest.raises(ValueError, match="The se must be zero or more"):
    read_regression("y ~ x", frame, per_row={"se": -1})
with pytest.warns(match="missing values in 'the se'"):
    held = read_regression("y ~ .", frame, per_row={"se": "s"})
assert held.terms == ("Intercept", "x") and se(held) == [0.5, 1, 3]
assert se(held.take(np.array([2]))) == [3]
assert se(held.followed_by(new_observations(held, frame[:1], None))) == [0.5, 1, 3, 0.5]
assert se(rows_to_predict(held, {"x": [1.0]}, se=2)) == [2]

decoded = values.decode(values.encode(stored.store_regression(held)))
assert se(stored.restore_regression(document.read(decoded, stored.SavedRegression))) == se(held)

def summarise(rows):
    observed = SimpleNamespace(
        as_modelled=rows.y[:, None], index=rows.index, modelled=None, log_jacobian=None
    )
    return statistics_of(rows, observed)

source = read_source("y ~ .", pl.from_pandas(frame).lazy(), per_row={"se": "s"})
assert source.over(se) == se(held)
streamed = StreamedRows.of(source.template, source.over(summarise))
assert streamed.response_columns["se"].mean() == pytest.approx(1.5)
"""


def test_a_declared_column_is_checked_selected_predicted_saved_and_streamed():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
