"""The rows that a grouped fit is asked to predict: which groups, and how many trials for each."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.data.tables.frames import as_column
from bayesmodels.data.tables.labels import with_levels
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.reading import read_columns, refuse_rows, rows_to_predict


def groups_to_predict(levels: Sequence[Hashable], groups: object, trials: object) -> Outcomes:
    """Make a row for each of `groups` or, by default, for each of the fitted `levels`.

    `trials` is one number, one for each row, or a Series or mapping labelled by group. A single
    group is repeated for each of several trials. A Series of groups gives the rows its index.
    """
    labels = _as_labels(list(levels) if groups is None else groups)
    codes = with_levels(labels, levels).cat.codes.to_numpy()
    refuse_rows(codes < 0, labels.index, "The group is missing", "Fill or drop them.")
    if isinstance(groups, pd.Series) and isinstance(trials, pd.Series) and len(groups) > 1:
        is_by_row = trials.index.equals(groups.index) or not set(trials.index) <= set(levels)
        if is_by_row:
            read_columns(groups=groups, trials=trials)  # refuses indexes that differ
            trials = trials.to_numpy()
    values, axes = split_labels(trials)
    if axes and not isinstance(axes[0], range):
        # Beside chosen groups, labels that name no group are those of the user's own rows.
        is_by_group = groups is None or set(axes[0]) & set(levels)
        trials = _trials_by_group(values, axes[0], levels, codes) if is_by_group else values
    rows = rows_to_predict(None if len(codes) == 1 else len(codes), trials, "trials")
    codes = np.broadcast_to(codes, len(rows.index))
    if isinstance(groups, pd.Series) and len(groups) == len(codes):
        index = groups.index.copy()
    else:
        index = pd.Index(levels, name="group")[codes]
    return replace(rows, index=index, groups=codes)


def _trials_by_group(
    trials: ArrayLike, labels: Sequence[Hashable], levels: Sequence[Hashable], codes: Array
) -> Array:
    """Look up each row's trials by its group. `codes` are the rows' positions in `levels`."""
    label_codes = with_levels(pd.Series(list(labels), name="trials"), levels).cat.codes.to_numpy()
    wanted = np.unique(codes)
    used = np.flatnonzero(np.isin(label_codes, wanted))
    order = positions([levels[i] for i in label_codes[used]], [levels[i] for i in wanted], "trials")
    return np.asarray(trials)[used[order]][np.searchsorted(wanted, codes)]


def _as_labels(groups: object) -> pd.Series:
    return as_column([groups] if isinstance(groups, str) else groups, "groups").frame.iloc[:, 0]
