"""One right answer through each library. `make oldest` runs this on their lowest versions."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_evidence, assert_mean

import bayesmodels as bm
from bayesmodels.estimators import Regressor

ROOT = Path(__file__).resolve().parents[2]
rng = np.random.default_rng(0)
frame = pd.DataFrame({"x": rng.normal(size=40), "kind": rng.choice(["a", "b"], 40)})
frame["y"] = np.exp(frame.x + (frame.kind == "b") + rng.normal(0, 0.3, 40))


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {re.match(r"[\w-]+", line)[0] for each in lists for line in each}
    imported = {
        name.partition(".")[0]
        for path in ROOT.glob("src/**/*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (
            [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module]
        )
    }
    owners = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"bayesmodels"}:
        names = {name.lower().replace("_", "-") for name in owners.get(module, [module])}
        assert names & declared, module


def test_a_formula_on_an_arrow_table_is_saved_and_reported(tmp_path):
    fit = bm.linear.fit("log(y) ~ x * kind", pa.Table.from_pandas(frame), prior="reference")
    b = 1.0 * (frame.kind == "b")
    expected = np.linalg.lstsq(np.c_[np.ones(40), frame.x, b, frame.x * b], np.log(frame.y))[0]
    again = bm.load(fit.save(tmp_path / "fit.nc"))
    np.testing.assert_allclose(again.point()["coef"], expected)
    assert "coef[x]" in again.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")


def test_nuts_finds_a_gamma_posterior():
    options = {"prior": bm.priors.Gamma(2, 1), "random_seed": 1}
    fit = bm.gamma_poisson.fit([3, 1, 4], method="nuts", **options)
    assert_mean(fit.draws["rate"], 10 / 4, fit.diagnostics.ess_bulk)
    assert_evidence(
        fit.evidence("bridge"), bm.gamma_poisson.fit([3, 1, 4], **options).evidence().log
    )


def test_rows_with_gaps_reach_arviz():
    x = frame[["x", "y"]].assign(y=np.log(frame.y).mask(frame.index < 5))
    fit = bm.normal.fit(x, random_seed=1)
    assert_mean(fit.draws["mean"][:, 0], x.x.mean(), fit.diagnostics.ess_bulk)
    assert len(az.summary(fit.idata)) == 6


def test_monthly_dates_go_on_by_months():
    y = pd.Series(frame.x.cumsum().to_numpy(), pd.date_range("2020-01-01", periods=40, freq="MS"))
    fit = bm.kalman.fit(
        y.set_axis(y.index.strftime("%m/%Y"))[::-1], system=bm.kalman.System(1, 1, 1, 1e-9, 0, 10)
    )
    forecast = fit.forecast(1)
    assert str(forecast.index[0])[:7] == "2023-05"
    assert forecast.mean[0] == pytest.approx(y.iloc[-1], abs=1e-6)


@pytest.mark.parametrize(
    "lazily",
    [lambda rows: dd.from_pandas(rows, npartitions=3), lambda rows: pl.from_pandas(rows).lazy()],
    ids=["dask", "polars"],
)
def test_a_lazy_table_has_the_evidence_of_its_rows(lazily):
    streamed, held = (bm.linear.fit("log(y) ~ x + kind", rows) for rows in (lazily(frame), frame))
    assert streamed.evidence().log == pytest.approx(held.evidence().log)


def test_an_estimator_is_least_squares_under_the_reference_prior():
    fitted = Regressor(prior="reference").fit(frame[["x"]], frame.y)
    line = np.polyfit(frame.x, frame.y, 1)
    np.testing.assert_allclose(fitted.predict(frame[["x"]]), np.polyval(line, frame.x))
