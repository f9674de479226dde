"""Deciding whether to find the clusters on the logs or roots of skewed columns.

One skewed cloud takes many normal components, and on its logs takes one. But a log can also hide
real classes, and the evidence alone nearly always prefers it. So columns are transformed only if
that explains components away: the evidence must rise, and the number of components must fall.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.gmm.coding import Coding
from bayesmodels.families.mixtures.gmm.powers import POWERS
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.screening import (
    ScreenedMixture,
    leader_of,
    screen,
    with_heavy_tails,
)

LEAST_SKEW_ERRORS = 2.0
"""A column leans to the right if its skewness is so many standard errors above a normal sample's."""
LEAST_GAIN = 2.0
"""The nats that a power must add to its column's normal log likelihood. That of years adds nothing."""
DECISIVE_NATS = 5.0
"""What transforms must add to the log evidence. It allows for their having been chosen to suit the data."""
EXTRA_COMPONENTS = 4
"""The raw columns may use so many more components to match the transformed ones' evidence."""
FEWEST_VALUES = 5
"""A column with fewer distinct values is a rating or a code, which no transform makes normal."""


def without_skew(
    raw: MixtureProblem, recoded: Callable[[Coding], MixtureProblem]
) -> MixtureProblem:
    """Return the `raw` kind of mixture or, if skew explains some of its components, a transformed one.

    `recoded` makes the same kind under another coding, with the default prior for that.
    """
    coding = _best_powers(raw.table, raw.coding)
    if coding == raw.coding:
        return raw
    if leader_of(screen(raw, 3)).problem.k == 1:
        return raw
    kind = recoded(coding)
    candidates = screen(kind)
    normals = screen(raw, leader_of(candidates).problem.k + EXTRA_COMPONENTS)
    if not _explains_away(candidates, leader_of(normals)):
        return raw
    # Heavy tails may explain the same components away, and leave the columns as they are.
    most = leader_of(candidates).problem.k + 1
    if raw.components == "normal" and (heavy := with_heavy_tails(normals, most)):
        if not _explains_away(candidates, leader_of(heavy)):
            return raw
    return kind


def _explains_away(transformed: list[ScreenedMixture], raw: ScreenedMixture) -> bool:
    """Say whether the best transformed mixture is more probable than the raw one, and smaller.

    To say that there are no clusters at all takes more: a second component must find no rows to keep.
    """
    leader = leader_of(transformed)
    if leader.merit < raw.merit + DECISIVE_NATS:
        return False
    if leader.problem.k == 1:
        return transformed[1].filled == 1
    return leader.problem.k < raw.problem.k


def _best_powers(table: Table, coding: Coding) -> Coding:
    """Give each skewed column of amounts the power under which it is most nearly normal."""
    columns = list(coding.columns)
    for j in coding.measured:
        column = table.values[:, j]
        amounts = column[(column > 0) & ~np.isin(column, columns[j].atoms)]
        if np.nanmin(column) >= 0 and _leans_right(amounts):
            gains = {name: _gain(name, amounts) for name in POWERS}
            if gains[best := max(gains, key=gains.__getitem__)] > LEAST_GAIN:
                columns[j] = columns[j].transformed(best, column)
    return replace(coding, columns=tuple(columns))


def _leans_right(amounts: Array) -> bool:
    """Say whether these values are plainly skewed to the right."""
    if len(np.unique(amounts)) < FEWEST_VALUES:
        return False
    skewness = np.mean(((amounts - amounts.mean()) / amounts.std()) ** 3)
    return bool(skewness > LEAST_SKEW_ERRORS * np.sqrt(6 / len(amounts)))


def _gain(name: str, amounts: Array) -> float:
    """Return what a power adds to the log likelihood of one normal distribution, with its Jacobian."""
    power = POWERS[name]
    narrowing = np.log(amounts.std() / power.forward(amounts).std())
    return float(power.log_slope(amounts).sum() + len(amounts) * narrowing)
