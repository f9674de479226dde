"""Tables that k components would fit exactly, and the errors that say why.

With nothing left over for the noise, its variance goes to zero and the likelihood is unbounded.
"""

import numpy as np

from bayesmodels.core.unheld import is_held
from bayesmodels.data.tables.redundancy import refuse_dominant_row
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.factors.gaussian.measurements import Measurements

ROWS_PER_DIRECTION = 50
"""The first so many rows for each direction mostly show enough distinct ones, and save a full sort."""
LEAST_SQUARED_SINE = 1e-10
"""A column whose axis leaves the rows' subspace by more than this rounding is in a dependence."""


def is_noise_free(data: Measurements) -> bool:
    """Say whether the rows vary in fewer directions than so many distinct rows of that length could."""
    (count, width), values = data.shape, data.nonempty.values
    if data.rank >= min(width, count - 1):
        return False
    if not is_held(values):
        return True
    # Any rank + 1 points lie in a subspace of that rank, however noisy they are.
    first_rows = np.nan_to_num(values[: ROWS_PER_DIRECTION * (data.rank + 2)])
    return any(len(np.unique(rows, axis=0)) > data.rank + 1 for rows in (first_rows, values))


def no_noise_error(data: Measurements, k: int) -> DataError:
    """Make the error for a k that leaves nothing over for the noise, naming its cause."""
    count, width = data.shape
    cure = f"Use k={min(k - 1, data.most_components)} or fewer"
    if k >= width:
        return DataError(
            f"k={k} needs more than {counted(k, 'column')}, since one direction must be left "
            f"for the noise, and there are {width}. {cure}."
        )
    if k <= data.most_components:
        return DataError(
            f"k={k} fits the cells that are present exactly, so there is no noise to measure: "
            f"the data are noise-free, or some columns are duplicated or collinear. {cure}."
        )
    if k < data.rank:
        return DataError(
            f"Too many cells are missing for k={k}: it could fit the others exactly, and leave "
            f"no noise to measure. {cure}, or give fuller rows."
        )
    if not is_noise_free(data):
        return DataError(
            f"k={k} fits these {count:,} rows exactly and leaves no noise to measure: it needs "
            f"at least {k + 2} different rows. {cure}, or give more rows."
        )
    refuse_dominant_row(data.nonempty, "pca")
    return DataError(
        f"{_degenerate_columns(data)} The rows vary in only {counted(data.rank, 'direction')} of "
        f"{width}, so k={data.rank} fits them without any noise, and its evidence is infinite. "
        f"Leave out such columns, or give k={data.rank - 1} or fewer."
    )


def _degenerate_columns(data: Measurements) -> str:
    """Name, in a sentence or two, the columns that are constant or follow from others."""
    names, (low, high) = np.array(data.table.columns), data.nonempty.ends
    constant = low == high
    squared_sines = 1 - np.sum(data.spectrum.axes[: data.rank] ** 2, axis=0)
    dependent = (squared_sines > LEAST_SQUARED_SINE) & ~constant
    sentences = []
    if constant.any():
        sentences.append(f"The columns {listing(names[constant])} are constant.")
    if dependent.any():
        units = "" if data.standardized else ", or in far smaller units (use standardize=True)"
        sentences.append(
            f"The columns {listing(names[dependent])} are duplicated, collinear or "
            f"noise-free{units}."
        )
    return " ".join(sentences)
