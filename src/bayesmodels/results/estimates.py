"""Tables of estimates, and of contrasts between them, from their draws."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.numerics.marginals import Empirical, Marginals, probability_greater

type Kind = Literal["difference", "ratio"]

NO_EFFECT = {"difference": 0.0, "ratio": 1.0}
MOST_LEVELS = 100
STRAY_DRAWS = 0.001


def estimates(
    quantities: Array | Marginals, index: pd.Index, prob: float, kind: Kind | None = None
) -> pd.DataFrame:
    """A row for each quantity, from their distributions or their (draws, quantities) array.

    A single draw is a point fit, which has no spread. Effects of a `kind` also get the probability
    that they are above no effect.
    """
    tail = (1 - limits.probability("prob", prob)) / 2
    each = Empirical(quantities) if isinstance(quantities, np.ndarray) else quantities
    spread = {"sd": each.sd, "lower": each.quantile(tail), "upper": each.quantile(1 - tail)}
    if kind:
        spread["probability_greater"] = probability_greater(each, NO_EFFECT[kind])
    if isinstance(each, Empirical) and len(each.draws) == 1:
        spread = {name: np.full(len(index), np.nan) for name in spread}
    return pd.DataFrame({"mean": each.mean, **spread}, index)


def captioned(table: pd.DataFrame, caption: str, reliable: bool) -> pd.DataFrame:
    """The caption and any flag head the columns, as in a summary."""
    table.attrs["reliable"] = reliable
    captions = [caption, "" if reliable else "NOT RELIABLE"]
    return table.rename_axis(columns="; ".join(filter(None, captions)) or None)


def require_kind(kind: str) -> None:
    if kind not in NO_EFFECT:
        raise MethodError(f"There is no kind of effect {kind!r}. {suggest(kind, NO_EFFECT)}")


def require_pairs(name: str, levels: Sequence[Any]) -> None:
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise DataError(
            f"Effects compare from 2 to {MOST_LEVELS} values, and {name!r} has {len(levels):,}. "
            "Choose some with at=."
        )


def contrast_labels(levels: Sequence[Any], kind: Kind) -> list[str]:
    """The name of each of the `contrasts` between these levels, such as "b - a"."""
    sign = "-" if kind == "difference" else "/"
    texts = [f"{level:.12g}" if isinstance(level, float) else str(level) for level in levels]
    return [f"{later} {sign} {earlier}" for earlier, later in combinations(texts, 2)]


def contrasts(means: Array, kind: Kind) -> Array:
    """Each later level against each earlier one, along the second axis."""
    earlier, later = np.transpose(list(combinations(range(means.shape[1]), 2)))
    if kind == "difference":
        return means[:, later] - means[:, earlier]
    return ratio(means[:, later], means[:, earlier])


def ratio(top: Array, base: Array) -> Array:
    """Of draws, where the base is known to be above zero."""
    if np.any(np.mean(base < 0, axis=0) > STRAY_DRAWS):
        raise DataError(
            "A ratio needs means that are surely above zero, and here one may be below. Use "
            "kind='difference', or a family for positive values."
        )
    return top / np.where(np.abs(base) < 1e-150, 1e-150, base)  # which a draw may underflow
