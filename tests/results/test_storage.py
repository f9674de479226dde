import dataclasses
import datetime
import pickle
import re
import subprocess
import sys
import uuid
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz
from results.saved_examples import OLD, Waits

import bayesmodels as bm
from bayesmodels import extend
from bayesmodels.files import container, document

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
        DAYS.tz_localize("dateutil/Europe/London"),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=1), "winter")),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(seconds=-12345))),
        DAYS.tz_localize(tz.tzoffset(None, -12600)),
        DAYS.tz_localize(tz.tzutc()),
        DAYS.tz_localize("UTC").as_unit("s"),
        pd.bdate_range("2020", periods=40, freq="C", holidays=["2020-01-07"]).insert(0, pd.NaT)[
            :40
        ],
        pd.Index(DAYS.tz_localize("Asia/Tokyo"), dtype="timestamp[us, tz=Asia/Tokyo][pyarrow]"),
        pd.Index(DAYS.date, dtype="date32[pyarrow]"),
        pd.Index([None, *range(39)], dtype="Int64"),
        pd.Index(["a", None] * 20, dtype="string"),
        pd.Index([np.nan, np.inf, *range(38)], name=("a", 1)),
        pd.Index([uuid.UUID(int=i) for i in range(40)]),
        pd.Index(np.arange(40, dtype="i2")),
        pd.MultiIndex.from_arrays([DAYS.tz_localize("dateutil/Asia/Tokyo"), [np.nan, 1] * 20]),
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


def test_the_draws_are_stored_once(tmp_path):
    fit = bm.linear.fit(FORMULA, FRAME, draws=5000, random_seed=0)
    size = sum(draws.nbytes for draws in fit.draws.values())
    assert size < fit.save(tmp_path / "fit.nc").stat().st_size < 1.2 * size


def test_a_file_names_no_internal_class(fit, tmp_path):
    fit.evidence(), fit.loo(), fit.bic()
    text = container.read(fit.comparison.save(tmp_path / "fit.nc"))[1][0].tobytes().decode()
    assert '"record"' not in text
    assert set(re.findall(r'"built_in":"(\w+)"', text)) <= set(bm.priors.__all__)


@pytest.mark.filterwarnings("ignore::bayesmodels.errors.ConvergenceWarning")
def test_every_kept_score_comes_back(tmp_path):
    fit = bm.gamma_poisson.fit(OLD.calls, random_seed=0)
    fit.evidence(), fit.evidence("exact", target_se=1e-5), fit.waic(), fit.occam()
    fit.loo(refits=2), fit.kfold(), fit.kfold(3, refits=1), fit.point("map")
    comparison = bm.compare({"['a'] 1": fit, "b": bm.gamma_poisson.fit(OLD.calls, random_seed=1)})
    table = comparison.sensitivity([4, 0.5])
    loaded = bm.load(comparison.save(tmp_path / "both.nc"))
    cached = loaded.fits["['a'] 1"].cache
    assert {key: repr(cached[key]) for key in cached} == {k: repr(v) for k, v in fit.cache.items()}
    assert loaded.cache.keys() == comparison.cache.keys()
    pd.testing.assert_frame_equal(loaded.sensitivity([4, 0.5]), table)


def test_the_file_has_a_place_for_every_field_of_a_score(fit):
    for score, part in [
        (fit.evidence(), document.SavedEvidence),
        (fit.loo(), document.SavedElpd),
        (fit.scores.optimum("map"), document.SavedOptimum),
        (fit.scores.best_fit(), document.SavedBestFit),
    ]:
        assert {field.name for field in dataclasses.fields(score)} == set(part.__struct_fields__)


@pytest.mark.filterwarnings("ignore::bayesmodels.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    "method", ["nuts", pytest.param("advi", marks=pytest.mark.slow), "laplace"]
)
def test_scores_that_need_the_sampler_s_coordinates_do_not_change(method, tmp_path):
    frame = OLD.assign(calls=[*OLD.calls[:-1], 40])  # one row far from the others
    fit = bm.glm.fit("calls ~ x", frame, family="poisson", method=method, random_seed=1)
    loaded = bm.load(fit.save(tmp_path / "fit.nc"))
    for name in ["auto", "importance", *["elbo"] * (method == "advi")]:
        assert loaded.evidence(name).log == pytest.approx(fit.evidence(name).log, abs=1e-6)
    assert method != "nuts" or "Moment matching" in fit.loo(refits=0).note
    np.testing.assert_allclose(loaded.loo(refits=0).pointwise, fit.loo(refits=0).pointwise, 1e-6)


def test_a_labelled_prior_keeps_its_labels(tmp_path):
    prior = bm.priors.Dirichlet(pd.Series({"c": 100, "a": 1, "b": 2}))
    fit = bm.dirichlet_categorical.fit(OLD.kind, prior=prior)
    assert repr(bm.load(fit.save(tmp_path / "fit.nc")).prior) == repr(fit.prior)
    assert "'c': 100" in repr(fit.prior)


def test_a_loaded_sweep_shares_its_scores_with_its_winner(tmp_path):
    fit = bm.load(bm.curve.fit(OLD.x, OLD.y, size=[1, 2]).save(tmp_path / "fit.nc"))
    assert fit.cache is fit.comparison.fits[fit.comparison.best].cache


@extend.record("linear")  # once the tag of a class of ours
class Holder(Waits):
    extra: object = None
    cache: object = dataclasses.field(default=None, metadata={"saved": False})


def holding(**fields):
    fit = bm.gamma_exponential.fit(OLD.y, draws=50)
    problem = Holder(extend.read_table(OLD.y), bm.priors.LogNormal(), **fields)
    return bm.Fit(problem, dataclasses.replace(fit.posterior, kind="sample"), fit.sampling)


def test_a_user_s_record_keeps_its_values(tmp_path):
    extra = {(1, "a"): [range(3), OLD, bm.NUTS(0.9), np.array(["é", "long"]), float("-inf")]}
    loaded = bm.load(holding(extra=extra, cache=print).save(tmp_path / "fit.nc")).problem.model
    assert type(loaded) is Holder and loaded.cache is None
    assert repr(loaded.extra) == repr(extra)


class Nameless(datetime.tzinfo):
    def utcoffset(self, _):
        return datetime.timedelta(hours=1)

    dst = utcoffset


@pytest.mark.parametrize(
    "extra",
    [
        print,
        b"bytes",
        1j,
        {1},
        np.zeros(2, "i4,i4"),
        range(10**12),
        DAYS[:0].tz_localize(Nameless()),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(extra, tmp_path):
    with pytest.raises(bm.StorageError):
        holding(extra=extra).save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["", ".", "a\0b", "x" * 300, None, 3])
def test_every_bad_path_is_a_storage_error(path, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (fit.save, bm.load):
        with pytest.raises(bm.StorageError):
            call(path)
    assert not list(tmp_path.iterdir())
