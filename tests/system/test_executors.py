"""Work spread over an executor gives the serial result."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import bayesmodels as bm
from benchmarks.recovery.gmm import separated

pytestmark = pytest.mark.xdist_group("gmm")

X = separated(2, 2, 120, seed=0)[0]


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def serial():
    return bm.gmm.fit(X, random_seed=0)


def assert_same_sweep(fit, serial):
    pd.testing.assert_frame_equal(
        fit.comparison.scores("evidence").columns, serial.comparison.scores("evidence").columns
    )
    pd.testing.assert_frame_equal(fit.summary(), serial.summary())


def test_threads(serial):
    with ThreadPoolExecutor(2) as pool:
        assert_same_sweep(bm.gmm.fit(X, random_seed=0, executor=pool), serial)
    with pytest.raises(bm.DataError, match="executor"):
        bm.gmm.fit(X, executor=4)


@pytest.mark.slow
def test_refits_and_map_on_a_cluster(client):
    def scores(executor):
        x = np.r_[X[:30, 0] / X[:, 0].std(), 40.0]
        fits = [bm.gmm.fit(x, k, random_seed=0) for k in (1, 2)]
        loo = fits[0].scores.loo(executor=executor)
        assert "Refitted" in loo.note
        comparison = bm.compare(fits)
        return (
            loo.pointwise,
            fits[0].kfold(3, executor=executor).pointwise,
            comparison.sensitivity(executor=executor).log_evidence,
        )

    for spread, alone in zip(scores(client), scores(None), strict=True):
        pd.testing.assert_series_equal(spread, alone)
    fit = partial(bm.gmm.fit, k=2, random_seed=0)
    for remote, data in zip(client.gather(client.map(fit, [X, 2 * X])), [X, 2 * X], strict=True):
        pd.testing.assert_frame_equal(remote.summary(), fit(data).summary())


@pytest.mark.slow
def test_losing_a_worker_in_mid_sweep_loses_nothing(client, serial, tmp_path):
    marker = tmp_path / "died"

    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and not marker.exists():
                marker.touch()
                time.sleep(0.1)
                os._exit(1)

    client.register_plugin(DieOnce())
    assert_same_sweep(bm.gmm.fit(X, random_seed=0, executor=client), serial)
    assert marker.exists()
