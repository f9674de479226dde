"""Whether one density beats another only by a spike on values that are tied.

A tied value stands for the interval that was rounded to it. A density is a fair score if, times
that interval's width, it is about the interval's probability. A spike gives far more.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import BayesModelsError, ComparisonError, counted
from bayesmodels.problem import Observed
from bayesmodels.results.comparison_table import Pairing
from bayesmodels.scores.fitted import Fitted

FEWEST_TIED = 3
"""Pairs of equal values are common in any rounded data, and are not examined."""
MOST_VALUES = 300
"""Only the commonest tied values are examined, since each takes a pass over the replicates."""
MOST_REPLICATES = 1000
"""The simulated data sets from which a density near a tie is estimated."""
MOST_CELLS = 4_000_000
"""The most simulated numbers, or 32 MB. Large data have more rows in each tie to make up for it."""
FEWEST_NEIGHBOURS = 50
"""The simulated values nearest a tie that give its density, to about 14%."""
LEAST_EXCESS = 0.2
"""An excess of fewer nats in a row is the ordinary blur of rounding."""
LEAST_NATS = 3.0
"""So is a gain of fewer nats over all the rows."""
NOTABLE_SHARE = 0.25
"""Spikes that make this share of the gap between two models are named in a doubt."""
WINNING_SHARE = 0.75
"""Spikes that make this share of a model's lead are taken to decide it, and are refused."""


@dataclass(frozen=True, eq=False)
class Tie:
    """The rows that share a value, and a row with each of the next values down and up, if any."""

    column: int
    rows: Array
    neighbours: tuple[int | None, int | None]
    width: float
    """The width of the interval that was rounded to it: the distance to the nearer neighbour."""


def spike_doubts(fits: Mapping[str, Fitted], pairing: Pairing, nats: pd.Series) -> tuple[str, ...]:
    """Refuse a ranking by `nats` that spikes decide, and name those that only widen a lead."""
    first = next(iter(fits.values())).problem.observed
    names = [name for name in fits if pairing[name] is not None and np.isfinite(nats[name])]
    if first.discrete or first.discrete_cells or len(names) < 2:
        return ()
    ties = sorted(_ties(first.values), key=lambda tie: -len(tie.rows))[:MOST_VALUES]
    if not ties:
        return ()
    counts, doubts = np.array([len(tie.rows) for tie in ties]), {}
    excesses = {
        name: _excesses(fits[name], first, np.asarray(pairing[name]), ties) for name in names
    }
    for name, rival in permutations(names, 2):
        (excess, excess_se), (rival_excess, rival_se) = excesses[name], excesses[rival]
        clear = np.abs(excess - rival_excess) > LEAST_EXCESS + 3 * np.hypot(excess_se, rival_se)
        gains = (
            np.where(
                clear & (np.maximum(excess, rival_excess) > LEAST_EXCESS), excess - rival_excess, 0
            )
            * counts
        )
        gain, lead = gains.sum(), nats[name] - nats[rival]
        if gain < max(LEAST_NATS, NOTABLE_SHARE * abs(lead)):
            continue
        tie = ties[int(np.argmax(gains))]
        where = f" of {first.columns[tie.column]!r}" if len(first.columns) > 1 else ""
        cause = (
            f"{name!r} gains about {gain:,.0f} nats on {rival!r} from a spike of density on tied "
            f"values, such as {first.values[tie.rows[0], tie.column]:g} in "
            f"{counted(len(tie.rows), 'row')}{where}"
        )
        if not _same_scale(fits, pairing, name, rival) or 0 < WINNING_SHARE * lead < gain:
            raise ComparisonError(
                f"{cause}. A rounded value has only the probability of its interval, so these "
                "scores cannot be compared. For counts or ratings, use a model of whole numbers, "
                "as in glm, or a transform that is less steep at that value."
            )
        doubts[name] = f"{cause}, so that much of its score is not earned."
    return tuple(doubts.values())


def _same_scale(fits: Mapping[str, Fitted], pairing: Pairing, *names: str) -> bool:
    """Whether two models' transforms of the response differ by no more than a change of units."""
    one, other = (fits[name].problem.observed.jacobian()[pairing[name]] for name in names)
    return bool(np.allclose(one - one[0], other - other[0]))


def _ties(values: Array) -> Iterator[Tie]:
    """Yield each value that several rows share, in each column of a (rows, columns) table."""
    for column, cells in enumerate(values.T):
        order = np.argsort(cells)[: np.sum(~np.isnan(cells))]
        gaps = np.diff(cells[order])
        starts = np.flatnonzero(np.r_[True, gaps > 1e-9 * gaps.sum(), True])
        for place in np.flatnonzero((np.diff(starts) >= FEWEST_TIED) & (len(starts) > 2)):
            start, end = starts[place : place + 2]
            sides = (order[start - 1] if start else None, order[end] if end < len(order) else None)
            width = min(abs(cells[row] - cells[order[start]]) for row in sides if row is not None)
            yield Tie(column, order[start:end], sides, width)


def _excesses(fit: Fitted, first: Observed, rows: Array, ties: list[Tie]) -> Array:
    """Return each tie's log(density x width / probability), and its Monte Carlo error: (2, ties).

    Both the density and the interval's probability are estimated from replicates. `rows` are the
    fit's rows in the order of `first`.
    """
    observed, excesses = fit.problem.observed, np.zeros((2, len(ties)))
    if (replicates := _replicates(fit)) is None:
        return excesses
    by_name = set(observed.columns) == set(first.columns)
    columns = [
        observed.columns.index(name) if by_name else i for i, name in enumerate(first.columns)
    ]
    modelled = observed.as_modelled[rows]
    slopes = np.exp(observed.jacobian()[rows]) if len(columns) == 1 else np.ones(len(rows))
    for place, tie in enumerate(ties):
        column, row = modelled[:, columns[tie.column]], tie.rows[0]
        below, above = _interval_on_model_scale(tie, first.values[:, tie.column], column, slopes)
        offsets = replicates[:, rows[tie.rows], columns[tie.column]].ravel() - column[row]
        inside = np.abs(offsets[(-below <= offsets) & (offsets <= above)])
        neighbours = max(FEWEST_NEIGHBOURS, len(inside) // 10)
        if (
            len(inside) < 2 * neighbours
        ):  # too little mass for a spike, but for that of the transform
            excesses[0, place] = np.log(slopes[row] * tie.width / (below + above))
            continue
        radius = max(np.partition(inside, neighbours)[neighbours], 1e-12 * min(below, above))
        density = neighbours / (min(radius, below) + min(radius, above))
        excesses[:, place] = (
            np.log(density * slopes[row] * tie.width / len(inside)),
            neighbours**-0.5,
        )
    return excesses


def _replicates(fit: Fitted) -> Array | None:
    """Simulate data sets on the model's scale, if that helps. Those of a series cling to the data."""
    if not fit.problem.independent:
        return None
    count = int(np.clip(MOST_CELLS // fit.problem.observed.values.size, 2, MOST_REPLICATES))
    try:
        return fit.replicates(count, "ties")
    except (BayesModelsError, NotImplementedError):  # a density with no way to draw from it
        return None


def _interval_on_model_scale(
    tie: Tie, values: Array, modelled: Array, slopes: Array
) -> tuple[float, float]:
    """Return how far a tie's interval reaches down and up, on the model's scale.

    The transform is known only at the data. Between them it is taken to be Gregory and Delbourgo's
    (1982) rational quadratic, which keeps its direction however steep it is.
    """
    row, reaches, rising = tie.rows[0], [], True
    for other in tie.neighbours:
        if other is None:
            reaches.append(slopes[row] * tie.width / 2)
            continue
        run, rise = values[other] - values[row], modelled[other] - modelled[row]
        share, secant, rising = tie.width / 2 / abs(run), abs(rise / run), rise / run > 0
        cross_term = share * (1 - share)
        numerator = secant * share**2 + slopes[row] * cross_term
        reaches.append(
            abs(rise)
            * numerator
            / (secant + (slopes[row] + slopes[other] - 2 * secant) * cross_term)
        )
    return (reaches[0], reaches[1]) if rising else (reaches[1], reaches[0])
