"""Ways to hand over one table, and what it means for two fits to agree."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

import bayesmodels as bm


def cut(frame, *edges):
    """A Dask frame with partitions that end at these rows."""
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in pairwise([0, *sorted(edges), len(frame)])]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=frame.iloc[:0], verify_meta=False)


def awkward(frame):
    """With empty partitions, and some of one and two rows."""
    return cut(frame, 0, 1, 1, 3, 4, 17, len(frame) // 2, len(frame) - 1, len(frame))


def of_unknown_length(values):
    array = da.from_array(np.asarray(values), chunks=(37, 2)[: np.ndim(values)])
    return array[da.ones(len(array), dtype=bool, chunks=37)]


def polars(frame):
    return pl.from_pandas(pd.DataFrame(frame)).lazy()


WAYS = {"awkward": awkward, "even": lambda frame: dd.from_pandas(frame, 3), "polars": polars}


def assert_same(streamed, held, tolerance=1e-8):
    """For exact fits: the words, the posterior, the evidence and the best fit."""
    assert not streamed.problem.observed.held
    assert (streamed.name, streamed.notes) == (held.name, held.notes)
    assert streamed.problem.description.caption == held.problem.description.caption
    columns = ["mean", "sd"]
    ours, theirs = streamed.summary()[columns], held.summary()[columns]
    pd.testing.assert_frame_equal(ours, theirs, rtol=tolerance, atol=tolerance * theirs.sd.min())
    np.testing.assert_allclose(streamed.evidence().log, held.evidence().log, rtol=tolerance)
    np.testing.assert_allclose(
        streamed.scores.best_fit().bic, held.scores.best_fit().bic, tolerance
    )
    np.testing.assert_allclose(bm.compare([streamed, held]).probabilities, 0.5, atol=1e-4)
