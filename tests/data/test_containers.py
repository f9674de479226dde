"""Every container gives the same result, and the caller's data are never shared or changed."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayesmodels as bm
from bayesmodels.data.tables.table import read_table

VALUES = np.random.default_rng(0).integers(-50, 50, (30, 3)).astype(float)
GAPPY = np.where(np.arange(90).reshape(30, 3) == 4, np.nan, VALUES)
NAMES = ["größe", "two words", "y"]

WITH_GAPS = {
    "list": lambda v: [[None if np.isnan(cell) else cell for cell in row] for row in v],
    "float32": lambda v: v.astype(np.float32),
    "masked": lambda v: np.ma.array(np.nan_to_num(v, nan=999).astype(int), mask=np.isnan(v)),
    "strided": lambda v: np.asfortranarray(v.repeat(2, axis=0))[::2],
    "pandas": lambda v: pd.DataFrame(v, [f"r{i}" for i in range(len(v))], NAMES),
    "nullable": lambda v: pd.DataFrame(v, columns=NAMES).astype("Int64"),
    "arrow": lambda v: pd.DataFrame(v, columns=NAMES).astype("int64[pyarrow]"),
    "objects": lambda v: pd.DataFrame(v, columns=NAMES).astype(object),
    "polars NaN": lambda v: pl.DataFrame(v, NAMES, orient="row"),
    "polars null": lambda v: pl.DataFrame(v, NAMES, orient="row").fill_nan(None).cast(pl.Int32),
    "mapping": lambda v: dict(zip(NAMES, v.T.tolist(), strict=True)),
    "DataArray": lambda v: xr.DataArray(v, {"column": NAMES}, ("row", "column")),
    "Dataset": lambda v: xr.Dataset(
        {name: ("row", column) for name, column in zip(NAMES, v.T, strict=True)}
    ),
}
NAMED = list(WITH_GAPS)[4:]


@pytest.mark.parametrize("kind", WITH_GAPS)
def test_tables(kind):
    table = read_table(WITH_GAPS[kind](GAPPY))
    np.testing.assert_array_equal(table.values, GAPPY)
    assert table.named == (kind in NAMED)


@pytest.mark.parametrize("kind", NAMED)
def test_formulas_and_prediction(kind):
    formula, expected = (
        "y ~ größe + `two words`",
        bm.linear.fit(np.delete(VALUES, 1, 0)[:, :2], np.delete(VALUES, 1, 0)[:, 2]),
    )
    with pytest.warns(bm.DataWarning, match="Left out 1 row") as caught:
        fit = bm.linear.fit(formula, WITH_GAPS[kind](GAPPY))
    assert len(caught) == 1
    assert "'two words'" in fit.notes[0]
    assert list(fit.summary().index[1:3]) == ["coef[größe]", "coef[two words]"]
    assert fit.evidence().log == pytest.approx(expected.evidence().log, abs=1e-9)
    np.testing.assert_allclose(
        fit.predict(WITH_GAPS[kind](VALUES)).mean, expected.predict(VALUES[:, :2]).mean
    )


@pytest.mark.parametrize(
    "fit",
    [
        lambda frame: bm.linear.fit("y ~ größe", frame),
        lambda frame: bm.linear.fit(frame[NAMES[:2]], frame.y),
        lambda frame: bm.linear.fit(frame.to_numpy()[:, :2], frame.to_numpy()[:, 2]),
        lambda frame: bm.curve.fit(frame["größe"], frame.y, size=2),
        lambda frame: bm.normal.fit(frame),
        lambda frame: bm.gmm.fit(frame, 1),
    ],
)
def test_the_callers_data_are_neither_changed_nor_kept(fit):
    values = VALUES.copy()
    found = fit(pd.DataFrame(values, columns=NAMES, copy=False))
    np.testing.assert_array_equal(values, VALUES)
    before = found.problem.log_likelihood(found.draws, slice(None))
    values[:] = 0
    np.testing.assert_array_equal(found.problem.log_likelihood(found.draws, slice(None)), before)


def test_names_and_indexes_reach_the_output():
    frame = WITH_GAPS["pandas"](VALUES)
    fit = bm.linear.fit("y ~ größe", frame)
    for output in (fit.predict(frame).to_frame(), fit.loo().pointwise, fit.log_predictive(frame)):
        assert output.index.equals(frame.index)
