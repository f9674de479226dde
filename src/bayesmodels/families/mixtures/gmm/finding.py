"""The headline of a mixture's report: its clusters, and how they differ."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Point
from bayesmodels.errors import counted
from bayesmodels.numerics.factors import diagonal
from bayesmodels.reports.findings import MOST_ROWS, Finding, joined, left_out, rounded_text
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COLUMNS = 5
"""The most columns in the table of clusters, so that it fits across a page."""
SURE = 0.9
"""A row counts as surely placed if one cluster has more than this probability."""


def separation(mixture: Point) -> Array:
    """Return, for each column, the variance between the clusters over that within them."""
    weights, means = mixture["weights"], mixture["means"]
    within = weights @ diagonal(mixture["covariances"])
    return weights @ (means - weights @ means) ** 2 / within


def finding(
    mixture: Point,
    memberships: Array,
    columns: Sequence[str],
    humps: int,
    chosen: bool,
    plot: Callable[[], "Figure"],
) -> Finding:
    """Describe the clusters of a typical `mixture`, whose density has so many `humps`.

    `memberships` are (rows, k) probabilities. `chosen` is whether k was found, rather than given.
    """
    weights, k = mixture["weights"], len(mixture["weights"])
    shown = np.argsort(-separation(mixture), kind="stable")[:MOST_COLUMNS]
    if k == 1:
        sentence = "The rows are best described as one group, with no separate clusters."
        sentence = sentence if chosen else "As asked, the rows are described as one group."
    elif humps == 1 and chosen:
        sentence = (
            "The rows form one hump, with no gap between groups. It is not bell-shaped, as when a "
            f"cluster is skewed or groups overlap, so it takes {k} components to describe."
        )
    else:
        opening = "The rows fall into" if chosen else "As asked, the rows are divided into"
        shares = joined((f"{weight:.0%}" for weight in weights), 12)
        differ = f" Their centres differ most in {columns[shown[0]]}." if len(columns) > 1 else ""
        sure = np.mean(memberships.max(axis=1) > SURE)
        sentence = (
            f"{opening} {k} clusters, which hold {shares} of them.{differ} "
            f"For {sure:.0%} of the rows, the cluster is over {SURE:.0%} certain."
        )
        if humps < k:
            sentence += f" Some overlap, so there may be only {counted(humps, 'distinct group')}."
    sds = np.sqrt(diagonal(mixture["covariances"]))

    def cells(c: int) -> list[Cell]:
        centres = [
            Cell(
                rounded_text(mixture["means"][c, j], sds[:, j].min()),
                f"± {rounded_text(sds[c, j], sds[:, j].min())}",
            )
            for j in shown
        ]
        return [Cell(f"{weights[c]:.0%}", bar=(0, weights[c]), strong=True), *centres]

    story = "Each cluster's centre ± the spread of its rows"
    if len(shown) < len(columns):
        story += f", in the {len(shown)} of {len(columns):,} columns that part them best"
    rows = [(f"cluster {c}", cells(c)) for c in range(min(k, MOST_ROWS))]
    names = ["Share of the rows", *(columns[j] for j in shown)]
    caption = "The rows by cluster. Each ellipse should hold 95% of its own."
    return Finding(
        "Clusters in the data",
        sentence,
        ReportTable("", names, rows, story=f"{story}. {left_out(k)}"),
        {caption if len(columns) > 1 else "The data under the fitted clusters.": plot},
    )
