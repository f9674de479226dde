"""A seeded sample of `make trial`, and the trial's own judgements."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from benchmarks.trial import common
from benchmarks.trial.record import Record, cause_of
from benchmarks.trial.tables import checksum, swept_names

ROOT = Path(__file__).parents[2]


@pytest.fixture
def record(tmp_path):
    return Record(str(tmp_path / "record.json"), "a job", "linear")


def kinds(record):
    return [kind for kind, _ in record.faults]


def test_the_odd_half_of_the_tables_is_kept_back():
    names = swept_names()
    assert len(names) > 500
    assert all(checksum(name) % 2 == 0 for name in names)


def test_a_refusal_is_told_from_a_raw_error_and_a_foreign_warning(record):
    record.call("fit", lambda: bm.linear.fit("y ~ x", pd.DataFrame({"x": [1, 2]})))
    assert len(record.refusals) == 1 and not record.faults
    record.call("fit", lambda: 1 / 0)
    record.call("fit", lambda: warnings.warn("overflow", RuntimeWarning, stacklevel=1))
    assert kinds(record) == ["raw error", "foreign warning"]


def test_a_wild_mean_and_a_moved_estimate_are_faults(record):
    sound = pd.DataFrame({"mean": [30.0], "sd": 4.0, "lower": 22.0, "upper": 38.0})
    record.estimates("effects", lambda: sound)
    common.judge_twins(record, "effects", sound, sound + 0.1)
    assert not record.faults
    record.estimates("effects", lambda: sound.assign(mean=47_670.0))
    record.estimates("effects", lambda: sound.assign(lower=np.nan))
    common.judge_twins(record, "effects", sound, sound + 4)
    assert kinds(record) == ["outside its interval", "NaN", "not invariant"]


def test_refusals_of_one_cause_add_up():
    assert cause_of("Column 'a' has 3 gaps. Fill them.") == cause_of("Column 'b' has 1,200 gaps.")


@pytest.mark.slow
def test_the_first_job_of_each_kind_has_no_fault(tmp_path):
    options = ["--each", "1", "--workers", "2", "--folder", str(tmp_path)]
    command = [sys.executable, "-m", "benchmarks.trial", *options]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    records = [Record.read(path) for path in tmp_path.glob("*.json")]
    assert len({each.kind for each in records}) >= 20
    # Speed belongs in the benchmarks: a cold or busy machine may run out of time.
    faults = {each.label: each.faults for each in records if set(kinds(each)) - {"out of time"}}
    assert not faults
