"""Rows that are not observations: incomplete ones, and totals."""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn


def complete_rows(absent: pd.DataFrame, source: pd.DataFrame | None = None) -> tuple[Array, str]:
    """Which rows to keep, given which cells are absent, and a note on those left out.

    Warns once if any are left out, wholly empty rows aside. `source` is the user's whole table,
    if `absent` covers only some of its columns.
    """
    cells = absent.to_numpy()
    keep = ~cells.any(axis=1)
    if not keep.any():
        raise DataError(
            f"No row is complete: values are missing in {listing(absent.columns[cells.any(0)])}."
        )
    # In a single column a gap cannot be told from a blank line, so it is reported.
    partial = ~keep & ~(cells.all(axis=1) & (cells.shape[1] > 1))
    if source is not None and not keep.all():
        partial[~keep] |= source[~keep].notna().any(axis="columns").to_numpy()
    if not partial.any():
        return keep, ""
    note = (
        f"Left out {counted(int(partial.sum()), 'row')} ({listing(absent.index[partial])}) with "
        f"missing values in {listing(absent.columns[cells[partial].any(axis=0)])}."
    )
    warn(note, DataWarning)
    return keep, note


def refuse_totals_row(values: Array, index: pd.Index) -> None:
    """Refuse a last row that is the sum of the others in every column, as spreadsheets add."""
    if len(values) < 8 or np.isnan(values[-1]).all():
        return
    present = ~np.isnan(values[-1])
    last, above = values[-1, present], values[:-1]
    # Nearly always settled by the first column, which spares a pass over the table.
    if not np.isclose(last[0], np.nansum(above[:, np.argmax(present)]), rtol=1e-6, atol=0):
        return
    above = np.nan_to_num(above[:, present])
    stands_out = np.abs(last) > 3 * np.abs(above).max(axis=0)
    if stands_out.any() and np.allclose(last, above.sum(axis=0), rtol=1e-6, atol=0):
        raise DataError(
            f"The last row ({index[-1]}) is the sum of the rows above it: a total, not an "
            "observation. Leave it out with frame.iloc[:-1]. If it is real, move it up a row."
        )
