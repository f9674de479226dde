import datetime
import pickle
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesmodels as bm

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe x": rng.normal(size=40),
        "kind": rng.choice(["a", "b <i>"], 40),
        "y": rng.gamma(9, size=40),
    }
)
FORMULA = "log(y) ~ bs(`größe x`, df=4) + kind"


@pytest.fixture
def fit():
    return bm.linear.fit(FORMULA, FRAME, random_seed=0)


def test_a_new_process_gives_the_same_answers(fit, tmp_path):
    comparison = bm.compare(
        {"spline": fit, "flat": bm.linear.fit("y ~ 1", FRAME), "failed": ValueError("No.")}
    )
    fit.save(tmp_path / "fit.nc"), comparison.save(tmp_path / "both.nc")
    FRAME.to_csv(tmp_path / "new.csv")
    script = (
        "import bayesmodels as bm, pandas as pd, pickle, sys; fit = bm.load('fit.nc');"
        "new = pd.read_csv('new.csv')[3:9];"
        "answers = fit.summary(), fit.predict(new).to_frame(), bm.load('both.nc').table;"
        "sys.stdout.buffer.write(pickle.dumps(answers))"
    )
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    expected = fit.summary(), fit.predict(FRAME[3:9]).to_frame(), comparison.table
    for theirs, ours in zip(pickle.loads(output), expected, strict=True):
        pd.testing.assert_frame_equal(theirs, ours)


def test_arviz_and_xarray_open_the_file(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    xr.testing.assert_equal(xr.load_datatree(path).posterior.dataset, fit.idata.posterior.dataset)
    assert len(az.summary(az.from_netcdf(path))) == len(fit.summary())


DAYS = pd.date_range("2020-03-01", periods=40)


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        pd.Index(DAYS.date),
        pd.Index([f"r{i % 7}" for i in range(40)], name="who"),
        pd.Index([1, "a", 2.5, None] * 10),
        pd.CategoricalIndex(list("ab") * 20),
        pd.MultiIndex.from_product([list("ab"), range(20)], names=["g", None]),
        pd.interval_range(0, 40),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_survives(index, tmp_path):
    fit = bm.linear.fit("y ~ kind", FRAME.set_axis(index))
    loo = fit.loo().pointwise
    pd.testing.assert_series_equal(bm.load(fit.save(tmp_path / "fit.nc")).loo().pointwise, loo)


def test_a_failed_save_leaves_the_old_file_whole(fit, tmp_path, monkeypatch):
    path = fit.save(tmp_path / "fit.nc")
    path.chmod(0o600)
    bm.load(path).save(path)  # over a loaded file
    before = path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600

    def disk_full(_, temporary, **__):
        Path(temporary).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", disk_full)
    with pytest.raises(bm.StorageError, match="No space"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file_whole(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    before = path.read_bytes()
    script = (
        "import os, bayesmodels as bm; os.fsync = lambda _: os._exit(9);"
        "bm.beta_bernoulli.fit([0, 1]).save('fit.nc')"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert path.read_bytes() == before


def test_bad_files_get_clear_errors(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    content = path.read_bytes()
    draws = fit.draws["sigma"].tobytes()[:64]
    for damaged, message in [
        (content[: len(content) // 2], "truncated"),
        (b"", "not a netCDF"),
        (pickle.dumps(fit), "not a netCDF"),
        (content.replace(draws, bytes(64)), "checksum"),
    ]:
        (tmp_path / "bad.nc").write_bytes(damaged)
        with pytest.raises(bm.StorageError, match=message):
            bm.load(tmp_path / "bad.nc")
    fit.idata.to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    with pytest.raises(bm.StorageError, match="not saved by bayesmodels"):
        bm.load(tmp_path / "foreign.nc")
    with h5netcdf.File(path, "a") as file:
        file.attrs["bayesmodels_format"] = 3
    with pytest.raises(bm.StorageError, match="Upgrade"):
        bm.load(path)
    with pytest.raises(bm.StorageError, match="no file"):
        bm.load(tmp_path / "absent.nc")
    with pytest.raises(bm.StorageError, match="Cannot write"):
        fit.save(tmp_path / "absent" / "fit.nc")
