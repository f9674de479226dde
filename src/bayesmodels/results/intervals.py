"""Credible regions: equal-tailed, or of highest density and perhaps in several pieces."""

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.errors import MethodError, suggest
from bayesmodels.numerics.marginals import Empirical, Marginals
from bayesmodels.results.summary import labels, marginals
from bayesmodels.scores.fitted import Fitted

type Pieces = list[tuple[float, float]]

CELLS = 4096
# From draws, chance bumps make pieces too. Real modes make the region clearly shorter.
WORTHWHILE_SAVING = 0.93


def credible(fitted: Fitted, name: str, prob: float, kind: str) -> pd.DataFrame:
    """`lower` and `upper` for each piece of each element's region."""
    if kind not in ("eti", "hdi"):
        raise MethodError(f"There is no kind of interval {kind!r}. {suggest(kind, ['eti', 'hdi'])}")
    if fitted.posterior.kind == "point":
        raise MethodError(
            f"A {fitted.posterior.method!r} fit is one point, and has no intervals. Use method='auto'."
        )
    prob, each = limits.probability("prob", prob), marginals(fitted, name)
    if kind == "eti":
        ends = zip(each.quantile((1 - prob) / 2), each.quantile((1 + prob) / 2), strict=True)
        regions = [[pair] for pair in ends]
    elif isinstance(each, Empirical):
        regions = [_from_draws(column, prob, each.discrete) for column in each.draws.T]
    else:
        regions = _from_cdf(each, prob)
    index = np.repeat(labels(fitted, name), [len(region) for region in regions])
    rows = [piece for region in regions for piece in region]
    return pd.DataFrame(rows, index=index, columns=["lower", "upper"], dtype=float)


def _from_cdf(each: Marginals, prob: float) -> list[Pieces]:
    from scipy.special import ndtr

    knots = np.array([each.quantile(float(q)) for q in ndtr(np.linspace(-6, 6, 17))])
    regions = []
    for which, own in enumerate(knots.T):
        if own[0] == own[-1]:
            regions.append([(own[0], own[0])])
            continue
        edges = np.unique(np.interp(np.linspace(0, 16, CELLS + 1), np.arange(17), own))
        # Cells a few floating-point steps wide, as at a pole, have no density to speak of.
        edges = edges[np.r_[True, np.diff(edges) > 1e-11 * np.abs(edges[1:])]]
        edges[-1] = own[-1]
        mass = np.diff(each.cdf(edges, np.full(len(edges), which)))
        regions.append(_densest(edges, mass, mass / np.diff(edges), prob))
    return regions


def _from_draws(draws: Array, prob: float, discrete: bool) -> Pieces:
    from scipy.ndimage import gaussian_filter1d

    ordered = np.sort(draws.astype(float))
    if ordered[0] == ordered[-1]:
        return [(ordered[0], ordered[0])]
    if discrete:
        edges = np.arange(ordered[0], ordered[-1] + 2)
        mass = np.histogram(ordered, edges)[0] / len(ordered)
        return [(low, high - 1) for low, high in _densest(edges, mass, mass, prob)]
    span = min(int(np.ceil(prob * len(ordered))), len(ordered) - 1)
    first = int(np.argmin(ordered[span:] - ordered[:-span]))
    low, high = ordered[first], ordered[first + span]
    # The bandwidth follows the width of the modes, which gaps between them do not inflate.
    tenth = max(1, len(ordered) // 10)
    width = np.median(ordered[tenth:] - ordered[:-tenth]) * 2.5 * len(ordered) ** -0.2
    tail = (1 - prob) / 20
    edges = np.linspace(np.quantile(ordered, tail), np.quantile(ordered, 1 - tail), CELLS + 1)
    if not width > 0:
        return [(low, high)]
    mass = np.histogram(ordered, edges)[0] / len(ordered)
    pieces = _densest(
        edges, mass, gaussian_filter1d(mass, max(1, width / (edges[1] - edges[0]))), prob
    )
    shorter = sum(end - start for start, end in pieces) < WORTHWHILE_SAVING * (high - low)
    return pieces if shorter and len(pieces) > 1 else [(low, high)]


def _densest(edges: Array, mass: Array, density: Array, prob: float) -> Pieces:
    """The runs of cells that hold `prob` of the mass, taking the densest first."""
    # Rounded, or rounding noise would scatter the region of a flat density.
    order = np.argsort(-density.astype(np.float32), kind="stable")
    inside = np.zeros(len(mass) + 2, dtype=int)
    inside[1 + order[: np.searchsorted(np.cumsum(mass[order]), prob) + 1]] = 1
    starts, ends = (np.flatnonzero(np.diff(inside) == step) for step in (1, -1))
    return list(zip(edges[starts], edges[ends], strict=True))
