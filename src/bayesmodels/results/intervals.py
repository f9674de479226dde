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
"""The (lower, upper) ends of each interval in a region."""

CELLS = 4096
"""The cells in which a density is tabulated. An end of a region is placed to within one of them."""
WORTHWHILE_SAVING = 0.93
"""From draws, chance bumps make pieces too. Real modes make the region shorter than this share of
the best single interval."""


def credible(fitted: Fitted, name: str, prob: float, kind: str) -> pd.DataFrame:
    """Tabulate `lower` and `upper` for each piece of each element's region, which holds `prob`."""
    if kind not in ("eti", "hdi"):
        raise MethodError(f"There is no kind of interval {kind!r}. {suggest(kind, ['eti', 'hdi'])}")
    if fitted.posterior.kind == "point":
        raise MethodError(
            f"A {fitted.posterior.method!r} fit is one point, and has no intervals. Use method='auto'."
        )
    prob, distributions = limits.probability("prob", prob), marginals(fitted, name)
    if kind == "eti":
        ends = zip(
            distributions.quantile((1 - prob) / 2),
            distributions.quantile((1 + prob) / 2),
            strict=True,
        )
        regions = [[pair] for pair in ends]
    elif isinstance(distributions, Empirical):
        regions = [
            _from_draws(column, prob, distributions.discrete) for column in distributions.draws.T
        ]
    else:
        regions = _from_cdf(distributions, prob)
    index = np.repeat(labels(fitted, name), [len(region) for region in regions])
    rows = [piece for region in regions for piece in region]
    return pd.DataFrame(rows, index=index, columns=["lower", "upper"], dtype=float)


def _from_cdf(distributions: Marginals, prob: float) -> list[Pieces]:
    """Find each element's region of highest density, from its distribution function.

    The cells lie evenly between quantiles out to six normal scores, so that they follow any tails.
    """
    from scipy.special import ndtr

    knots = np.array([distributions.quantile(float(q)) for q in ndtr(np.linspace(-6, 6, 17))])
    regions = []
    for element, element_knots in enumerate(knots.T):
        if element_knots[0] == element_knots[-1]:
            regions.append([(element_knots[0], element_knots[0])])
            continue
        edges = np.unique(np.interp(np.linspace(0, 16, CELLS + 1), np.arange(17), element_knots))
        # Cells a few floating-point steps wide, as at a pole, have no density to speak of.
        edges = edges[np.r_[True, np.diff(edges) > 1e-11 * np.abs(edges[1:])]]
        edges[-1] = element_knots[-1]
        mass = np.diff(distributions.cdf(edges, np.full(len(edges), element)))
        regions.append(_densest(edges, mass, mass / np.diff(edges), prob))
    return regions


def _from_draws(draws: Array, prob: float, discrete: bool) -> Pieces:
    """Find the region of highest density of one quantity, from its (draws,) values.

    It is the shortest interval, unless a kernel estimate of the density gives clearly shorter pieces.
    """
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
    bandwidth = np.median(ordered[tenth:] - ordered[:-tenth]) * 2.5 * len(ordered) ** -0.2
    tail = (1 - prob) / 20
    edges = np.linspace(np.quantile(ordered, tail), np.quantile(ordered, 1 - tail), CELLS + 1)
    if not bandwidth > 0:
        return [(low, high)]
    mass = np.histogram(ordered, edges)[0] / len(ordered)
    pieces = _densest(
        edges, mass, gaussian_filter1d(mass, max(1, bandwidth / (edges[1] - edges[0]))), prob
    )
    shorter = sum(end - start for start, end in pieces) < WORTHWHILE_SAVING * (high - low)
    return pieces if shorter and len(pieces) > 1 else [(low, high)]


def _densest(edges: Array, mass: Array, density: Array, prob: float) -> Pieces:
    """Return the runs of cells that hold `prob` of the mass, taking the densest cells first."""
    # Rounded, or rounding noise would scatter the region of a flat density.
    order = np.argsort(-density.astype(np.float32), kind="stable")
    inside = np.zeros(len(mass) + 2, dtype=int)
    inside[1 + order[: np.searchsorted(np.cumsum(mass[order]), prob) + 1]] = 1
    starts, ends = (np.flatnonzero(np.diff(inside) == step) for step in (1, -1))
    return list(zip(edges[starts], edges[ends], strict=True))
