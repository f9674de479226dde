"""Tables of estimates, and of contrasts between them, from their draws."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.numerics.marginals import Empirical, Marginals, probability_greater
from bayesmodels.reports.printed_tables import ResultRow, ResultTable

type Kind = Literal["difference", "ratio", "odds_ratio", "link"]

NO_EFFECT = {"difference": 0.0, "ratio": 1.0, "odds_ratio": 1.0, "link": 0.0}
"""The value of each kind of effect when two means are equal."""
MOST_LEVELS = 100
"""Every pair of levels gets a row, so this many already give 4,950."""
STRAY_DRAWS = 0.001
"""The share of a ratio's denominators that may be negative, as so few hardly move its interval."""
LEAST_DENOMINATOR = 1e-150
"""A mean may underflow to zero. Raised to this, it gives a ratio whose square is usually finite."""


def estimates(
    quantities: Array | Marginals, index: pd.Index, prob: float, kind: Kind | None = None
) -> pd.DataFrame:
    """Tabulate some quantities, from their distributions or their (draws, quantities) array.

    A single draw is a point fit, which has no spread. Effects of a `kind` also get the probability
    that they are above no effect.
    """
    tail = (1 - limits.probability("prob", prob)) / 2
    marginals = Empirical(quantities) if isinstance(quantities, np.ndarray) else quantities
    spread = {
        "sd": marginals.sd,
        "lower": marginals.quantile(tail),
        "upper": marginals.quantile(1 - tail),
    }
    if kind:
        spread["probability_greater"] = probability_greater(marginals, NO_EFFECT[kind])
    if isinstance(marginals, Empirical) and len(marginals.draws) == 1:
        spread = {name: np.full(len(index), np.nan) for name in spread}
    return pd.DataFrame({"mean": marginals.mean, **spread}, index)


def captioned(table: pd.DataFrame, caption: str, reliable: bool) -> pd.DataFrame:
    """Return the table as one that prints whole, under its caption and any flag. Both are in `attrs`."""
    printed = ResultTable(table)
    printed.attrs = {"caption": caption, "reliable": reliable}
    return printed


def captioned_row(table: pd.DataFrame, caption: str, reliable: bool) -> pd.Series:
    """Return a table's only row, which prints under its caption and any flag as `captioned` does."""
    row = ResultRow(table.iloc[0])
    row.attrs = {"caption": caption, "reliable": reliable}
    return row


def require_kind(kind: str) -> None:
    """Refuse an unknown kind of effect."""
    if kind not in NO_EFFECT:
        raise MethodError(f"There is no kind of effect {kind!r}. {suggest(kind, NO_EFFECT)}")


def is_ratio(kind: Kind) -> bool:
    """Say whether effects of this kind divide one value by another, and do not subtract."""
    return NO_EFFECT[kind] == 1


def odds(chances: Array) -> Array:
    """Convert probabilities to odds, which stay finite if one has been rounded to certainty."""
    return chances / np.maximum(1 - chances, np.finfo(float).epsneg)


def require_pairs(name: str, levels: Sequence[object]) -> None:
    """Refuse an input with too few levels to contrast, or too many."""
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise DataError(
            f"Effects compare from 2 to {MOST_LEVELS} values, and {name!r} has {len(levels):,}. "
            "Choose some with at=."
        )


def contrast_labels(levels: Sequence[object], kind: Kind) -> list[str]:
    """Name each of the `contrasts` between these levels, such as "b - a"."""
    sign = "/" if is_ratio(kind) else "-"
    texts = [f"{level:.12g}" if isinstance(level, float) else str(level) for level in levels]
    return [f"{later} {sign} {earlier}" for earlier, later in combinations(texts, 2)]


def contrasts(means: Array, kind: Kind) -> Array:
    """Contrast each later level with each earlier one: from (draws, levels, ...) to (draws, pairs, ...).

    For the kind "link", the means must be on the link's scale already.
    """
    earlier, later = np.transpose(list(combinations(range(means.shape[1]), 2)))
    if not is_ratio(kind):
        return means[:, later] - means[:, earlier]
    means = odds(means) if kind == "odds_ratio" else means
    return ratio(means[:, later], means[:, earlier])


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide draws by draws, and refuse a denominator that is not surely above zero."""
    if np.any(np.mean(denominator < 0, axis=0) > STRAY_DRAWS):
        raise DataError(
            "A ratio needs means that are surely above zero, and here one may be below. Use "
            "kind='difference', or a family for positive values."
        )
    underflows = np.abs(denominator) < LEAST_DENOMINATOR
    return numerator / np.where(underflows, LEAST_DENOMINATOR, denominator)
