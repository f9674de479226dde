"""What to try for a column whose shape a model of whole rows misses."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.results.checks import Advice

FEW_VALUES = 5
"""A column with no more values than this is a category or a rating, which no transform makes normal."""


class OtherShapes(NamedTuple):
    """The models to try next. One is empty if the fit has it already, or has weighed and lost it."""

    more_clusters: str
    heavier_tails: str


def shape_advice(values: Array, models: OtherShapes) -> dict[str, tuple[Advice, Advice]]:
    """For too little and too much skew and kurtosis, a text for each of the (rows, columns)."""
    left, right, light, heavy = zip(*(_for_column(each, models) for each in values.T), strict=True)
    return {"skew": (left, right), "tails": (light, heavy)}


def _for_column(column: Array, models: OtherShapes) -> tuple[str, str, str, str]:
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) <= FEW_VALUES:
        text = (
            f"{{}} has only {len(distinct)} values, and the model takes it for a measurement. Its "
            "intervals for that column will mislead; consider leaving it out."
        )
        return text, text, text, text
    lowest = distinct[0]
    transform = "its log" if lowest > 0 else "its square root" if lowest == 0 else "a transform"
    clusters = f", or {models.more_clusters}" if models.more_clusters else ""
    split = f"Try {models.more_clusters}." if models.more_clusters else "Try a transform."
    tails = f", or try {models.heavier_tails}" if models.heavier_tails else ""
    return (
        f"{{}} leans further to the left than the model does. Try a transform{clusters}.",
        f"{{}} leans further to the right than the model does. Try {transform}{clusters}.",
        f"{{}} has light tails, as when it is bounded or has clusters. {split}",
        f"{{}} has outliers or heavy tails. Look for errors in it{tails}.",
    )
