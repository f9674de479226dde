"""Terms that a g-prior calls absent although the rows plainly show them.

All slopes share one g. A strong term makes it large, and every other column then pays for that, so a
real factor with many levels can lose decisively. `priors.TermScales` gives each term its own scale.
"""

import numpy as np

from bayesmodels.catalogue.linear.selection.submodels import Submodels
from bayesmodels.core.arrays import Array

CLEAR_P = 0.01
"""For the F tests of all the terms together. About here `TermScales` starts to favour a term."""


def overlooked(submodels: Submodels, best: Array) -> dict[str, float]:
    """The p-value of each term that an F test would add to the `best` model, and the g-prior not.

    `best` says which terms are in. Only the Bayes factor counts, not the prior over models.
    """
    from scipy.special import fdtrc

    space = submodels.space
    terms = space.free[(~best & space.eligible(best[None])[0])[space.free]]
    models = np.tile(best, (1 + len(terms), 1))
    models[1 + np.arange(len(terms)), terms] = True
    ranks, left, log_factors = np.empty((3, len(models)))
    for solved in submodels.solve(models):
        ranks[solved.places], left[solved.places] = solved.ranks, solved.left
        log_factors[solved.places] = submodels.weighing.log_factors(solved.ranks, solved.left)
    added, spare = ranks[1:] - ranks[0], submodels.data.rows - 1 - ranks[1:]
    with np.errstate(all="ignore"):  # a term that adds no column, or leaves no row, has no test
        p_values = fdtrc(added, spare, (left[0] / left[1:] - 1) * spare / added)
    is_missed = (p_values * len(space.free) < CLEAR_P) & (log_factors[1:] < log_factors[0])
    return {space.names[t]: p for t, p in zip(terms[is_missed], p_values[is_missed], strict=True)}


def remark(term: str, p_value: float) -> str:
    """What to tell the user of one."""
    return (
        f"The one scale that all terms share here counts against {term!r}, although its F test has "
        f"p = {p_value:.1g}. Trust linear.fit(...).test({term!r}), in which each term has its own."
    )
