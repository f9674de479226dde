"""What cannot fit in memory is refused at once, with its size."""

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.core import limits


@pytest.fixture(autouse=True)
def sixteen_gigabytes(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 16 * 10**9)


def test_exporting_many_rows():
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    with pytest.raises(bm.DataError, match=r"would take 2\d\.\d GB.*fit\.idata"):
        bm.linear.fit(x, y).to_arviz()


def test_choosing_k_on_many_columns():
    with pytest.raises(bm.DataError, match=r"200 columns would take \d+\.\d GB"):
        bm.gmm.fit(np.random.default_rng(0).normal(size=(1000, 200)), range(1, 13))
