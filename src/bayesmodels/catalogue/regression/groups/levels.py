"""Groupings that cannot be learned from."""

import numpy as np

from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.errors import DataError, listing


def require_informative_groups(data: GroupedRows, family: Response) -> None:
    """Refuse a factor whose effects could not be told from the intercept, or from the noise."""
    single = data.trials is None or data.trials.max() <= 1
    has_noise = (
        not family.discrete
        or family.outcome in ("binary", "ordered")
        or (family.has_trials and single)
    )
    for design, rows in zip(data.random, data.random_rows, strict=True):
        if rows.codes is None:
            continue
        name, count = ":".join(design.written.keys), len(design.levels)
        if count < 2:
            raise DataError(
                f"The grouping {name!r} has only one level ({listing(design.levels)}), so its effect "
                f"cannot be told from the intercept. Leave {design.written.text} out."
            )
        if count == data.n_cases and has_noise:
            raise DataError(
                f"The grouping {name!r} has a level for each of the {count:,} rows, so its effects "
                f"cannot be told from the noise. Leave {design.written.text} out, or name a coarser group."
            )
        firsts = np.unique(rows.codes, return_index=True)[1]
        if not family.discrete and np.array_equal(data.y, data.y[firsts][rows.codes]):
            raise DataError(
                f"{data.response!r} is constant within each level of {name!r}, so there is no noise to "
                "learn. It is one measurement of each: keep one row for each, and leave the term out."
            )
