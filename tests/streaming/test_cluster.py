import os
import sys
from functools import partial

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from streaming.lazily import assert_same

import bayesmodels as bm

PARTITIONS = 12


def partition(number, fuse=None):
    """The worker that first meets a late partition while the fuse exists dies, with its results."""
    if fuse is not None and number == PARTITIONS - 3 and fuse.exists():
        fuse.unlink()
        os._exit(1)
    rng = np.random.default_rng(number)
    x, shop = rng.normal(size=50), rng.choice(["a", "b", "c"], 50)
    columns = {"x": x, "shop": shop, "y": x + rng.normal(size=50), "n": rng.poisson(np.exp(x / 2))}
    return pd.DataFrame(columns, range(50 * number, 50 * number + 50))


@pytest.mark.slow
def test_fits_on_a_cluster_survive_a_lost_worker(tmp_path):
    fuse, rows = tmp_path / "fuse", pd.concat(map(partition, range(PARTITIONS)))
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    lazy = dd.from_map(partial(partition, fuse=fuse), range(PARTITIONS), meta=rows[:0])
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        fuse.touch()
        assert_same(*(bm.linear.fit("y ~ scale(x) + shop", each) for each in (lazy, rows)))
        assert not fuse.exists()
        assert_same(*(bm.normal.fit(each[["x", "y"]]) for each in (lazy, rows)))
        assert_same(
            *(bm.gamma_poisson.fit(each.n, exposure=np.full(600, 2.0)) for each in (lazy, rows))
        )
        counts = [bm.glm.fit("n ~ x", each, family="poisson").evidence() for each in (lazy, rows)]
        assert abs(counts[0].log - counts[1].log) < 4 * np.hypot(counts[0].se, counts[1].se)
