"""Saving the rows of a plain linear regression, for the horseshoe and for `select`."""

from typing import Any

from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.families.regression.saving import require_options
from bayesmodels.families.regression.streamed import restore_streamed, store_streamed
from bayesmodels.families.regression.structure import has_closed_form
from bayesmodels.files import data as stored
from bayesmodels.files.document import Part, read, require


def store_rows(data: RegressionData) -> Part:
    """Return the part of a file that holds the rows or, if they were streamed, their statistics."""
    if isinstance(data, StreamedRows):
        return store_streamed(data, "")
    return stored.store_regression(data)


def restore_rows(saved: Any) -> RegressionData:
    """Read the rows back, refusing any that a plain linear regression could not have had."""
    if "scatters" in saved:
        rows: RegressionData = restore_streamed(saved, NORMAL)
    else:
        rows = stored.restore_regression(read(saved, stored.SavedRegression))
    require(has_closed_form(rows, NORMAL), "a linear regression has no offset")
    require_options(rows, NORMAL)
    return rows
