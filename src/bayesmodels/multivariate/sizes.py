"""The numbers of clusters or factors that remain plausible after a choice among them."""

from typing import Any

import numpy as np

from bayesmodels.results.comparison import Comparison

PLAUSIBLE_NATS = float(np.log(20))
"""A k is plausible if, allowing for its error, it could have a twentieth of the best one's probability."""


def likely_sizes(k: int, candidates: Comparison[Any] | None) -> range:
    """Return the range that holds the chosen k, and that of every plausible candidate."""
    sizes = [k]
    if candidates:
        ranking = candidates.scores("evidence")
        highest = ranking.merit + ranking.columns.log_evidence_se
        names = highest.index[highest >= ranking.merit.max() - PLAUSIBLE_NATS]
        sizes += [candidates.fits[name].k for name in names]
    return range(min(sizes), max(sizes) + 1)


def sizes_note(sizes: range, nouns: str) -> tuple[str, ...]:
    """Say what the plausible numbers of such things are, if there are several."""
    link = "or" if len(sizes) == 2 else "to"
    return (
        (f"The data leave room for {sizes[0]} {link} {sizes[-1]} {nouns}.",)
        if len(sizes) > 1
        else ()
    )
