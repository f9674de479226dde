"""Terms that a g-prior calls absent although the rows plainly show them.

All slopes share one g. A strong term makes it large, and every other column then pays for that, so a
real factor with many levels can lose decisively. `priors.TermScales` gives each term its own scale.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.linear.problem import LinearProblem
from bayesmodels.families.regression.linear.selection.submodels import Submodels
from bayesmodels.families.regression.linear.term_scales import under_term_scales
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.scores.scorecard import Scorecard

CLEAR_P = 0.01
"""For the F tests of all the terms together. About here `TermScales` starts to favour a term."""
SUSPECT_P = 0.05
"""`TermScales` gives no term with a larger p-value odds of 3 to 1, so it need not be asked."""
MODERATE = float(np.log(3))


def p_values(submodels: Submodels, best: Array) -> dict[str, float]:
    """The p-value of each term that an F test might add to the `best` model, and the g-prior not.

    `best` says which terms are in. Only the Bayes factor counts, not the prior over models.
    """
    from scipy.special import fdtrc

    space = submodels.space
    terms = space.free[(~best & space.eligible(best[None])[0])[space.free]]
    models = np.tile(best, (1 + len(terms), 1))
    models[1 + np.arange(len(terms)), terms] = True
    ranks, unexplained, log_factors = np.empty((3, len(models)))
    for solved in submodels.solve(models):
        ranks[solved.positions], unexplained[solved.positions] = solved.ranks, solved.unexplained
        log_factors[solved.positions] = submodels.bayes_factors.log_factors(
            solved.ranks, solved.unexplained
        )
    added, spare = ranks[1:] - ranks[0], submodels.data.rows - 1 - ranks[1:]
    with np.errstate(all="ignore"):  # a term that adds no column, or leaves no row, has no test
        by_f_test = fdtrc(added, spare, (unexplained[0] / unexplained[1:] - 1) * spare / added)
    is_missed = (by_f_test < SUSPECT_P) & (log_factors[1:] < log_factors[0])
    return {space.names[t]: p for t, p in zip(terms[is_missed], by_f_test[is_missed], strict=True)}


def term_scales_favour(scores: Scorecard, data: RegressionData, term: str) -> bool:
    """Whether `linear.fit(...).test(term)` gives the term odds of 3 to 1 or more."""
    whole = under_term_scales(LinearProblem.checked(data, NORMAL, None))
    kept, dropped = (
        scores.unfitted(problem, "term scales").evidence()
        for problem in (whole, whole.without(term))
    )
    return kept.log - dropped.log > MODERATE


def remark(term: str, p_value: float) -> str:
    """Write the note that tells the user of one such term."""
    return (
        f"The one scale that all terms share here counts against {term!r}, although its F test has "
        f"p = {p_value:.1g}. Trust linear.fit(...).test({term!r}), in which each term has its own."
    )
