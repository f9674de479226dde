"""Advice on a column whose skew or tails fail the checks of a model of whole rows."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.results.checks import Advice

FEW_VALUES = 5
"""A column with no more values than this is a category or a rating, which no transform makes normal."""


class OtherShapes(NamedTuple):
    """The calls to suggest next. One is empty if the fit has it already, or has weighed and lost it."""

    more_clusters: str
    heavier_tails: str


class _ColumnAdvice(NamedTuple):
    """A text for each way in which a column's shape can fail. `{}` stands for the column's name."""

    left_skew: str
    right_skew: str
    light_tails: str
    heavy_tails: str


def shape_advice(values: Array, models: OtherShapes) -> dict[str, tuple[Advice, Advice]]:
    """Advise on each column of (rows, columns) `values`: by check, for too low and too high a result."""
    by_column = [_column_advice(column, models) for column in values.T]
    left_skew, right_skew, light_tails, heavy_tails = zip(*by_column, strict=True)
    return {"skew": (left_skew, right_skew), "tails": (light_tails, heavy_tails)}


def _column_advice(column: Array, models: OtherShapes) -> _ColumnAdvice:
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) <= FEW_VALUES:
        text = (
            f"{{}} has only {len(distinct)} values, and the model takes it for a measurement. Its "
            "intervals for that column will mislead; consider leaving it out."
        )
        return _ColumnAdvice(text, text, text, text)
    lowest = distinct[0]
    transform = "its log" if lowest > 0 else "its square root" if lowest == 0 else "a transform"
    or_clusters = f", or {models.more_clusters}" if models.more_clusters else ""
    or_tails = f", or try {models.heavier_tails}" if models.heavier_tails else ""
    for_light_tails = models.more_clusters or "a transform"
    return _ColumnAdvice(
        f"{{}} has more very low values than the model expects. Try a transform{or_clusters}.",
        f"{{}} has more very high values than the model expects. Try {transform}{or_clusters}.",
        f"{{}} has few extreme values, as when it is bounded or has clusters. Try {for_light_tails}.",
        f"{{}} has more outliers than the model expects. Look for errors in it{or_tails}.",
    )
