"""Whether the order of a regression's rows may be an order in time."""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.rows import RegressionData

RARE_REVERSALS = 0.2
MOST_KEYS = 20


def sequence(data: RegressionData) -> Array | None:
    """The rows in order of time, as far as is known. None if they were arranged by the response."""
    if data.weights is not None:
        return None
    if isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex) and data.index.is_unique:
        return np.asarray(data.index.argsort())
    inputs = pd.DataFrame() if data.inputs is None else data.inputs.iloc[:, :MOST_KEYS]
    steps = [
        np.diff((each.cat.codes if each.dtype == "category" else each).to_numpy(dtype=float))
        for _, each in inputs.items()
    ]
    # Rows that are sorted by an input may well have a response that only ever grows.
    by_input = any(np.all(each > 0) or np.all(each < 0) for each in steps)
    return np.arange(len(data.y)) if by_input or not _is_sorted(data.y, steps) else None


def _is_sorted(y: Array, steps: list[Array]) -> bool:
    """Whether y is in order: throughout, in long runs, or wherever some inputs stay the same."""
    moves = np.sign(np.diff(y))
    rises, falls = np.sum(moves > 0), np.sum(moves < 0)
    in_one_run_each = rises + falls < len(pd.unique(y)) <= len(y) / 2
    if in_one_run_each or min(rises, falls) <= RARE_REVERSALS * (rises + falls):
        return True
    blocks = [each == 0 for each in steps if np.mean(each == 0) >= 0.5]
    return any(
        np.ptp(np.append(moves[within], 0)) < 2
        for within in (*blocks, np.all(blocks, axis=0))
        if blocks and within.mean() >= 0.5
    )
