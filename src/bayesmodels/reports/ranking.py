"""The plot of a comparison."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.reports.canvas import BLUE, GREY, INK, RED, new_figure, plain_label

STYLES: dict[bool, dict[str, Any]] = {
    True: {"color": BLUE},
    False: {"color": RED, "mfc": "white", "label": "not reliable"},
}
"""How a LOO difference is drawn, by whether it is reliable."""


def ranking_figure(table: pd.DataFrame) -> Figure:
    """Draw probabilities and LOO differences from a comparison's table, with doubtful figures marked."""
    figure, (left, right) = new_figure(1, 2, height=1.3 + 0.32 * len(table), sharey=True)
    rows = np.arange(len(table))
    bars = left.barh(rows, table.probability.fillna(0), 0.6, color=BLUE)
    for bar, probability, reliable in zip(
        bars, table.probability, table.evidence_reliable, strict=True
    ):
        label = f"{probability:.1%}{'' if reliable else ' (not reliable)'}"
        if not reliable:
            bar.set(facecolor="white", edgecolor=RED, hatch="////")
        inside = probability > 0.6 and reliable
        left.annotate(
            "cannot be computed" if np.isnan(probability) else label,
            (bar.get_width() if inside or probability < 0.6 else 0, bar.get_y() + 0.3),
            xytext=(-8 if inside else 8, 0),
            textcoords="offset points",
            ha="right" if inside else "left",
            va="center",
            fontsize=9,
            color="white" if inside else INK,
        )
    left.errorbar(table.probability, rows, xerr=2 * table.probability_se, fmt="none", ecolor=INK)
    left.set(xlim=(0, 1), xlabel="probability of the model", ylim=(len(table) - 0.5, -0.5))
    left.set_yticks(rows, [plain_label(name, 30) for name in table.index])
    right.axvline(0, color=GREY, linewidth=0.8)
    for reliable, style in STYLES.items():
        which = ((table.loo_reliable == reliable) & table.elpd_diff.notna()).to_numpy()
        if which.any():
            differences, errors = table.elpd_diff[which], table.elpd_diff_se[which]
            right.errorbar(differences, rows[which], xerr=2 * errors, fmt="o", **style)
    if right.get_legend_handles_labels()[0]:
        right.legend(frameon=False, fontsize=9, loc="best")
    right.set_xlabel("LOO score against the best (± 2 se)")
    return figure
