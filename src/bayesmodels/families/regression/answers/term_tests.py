"""Bayes factors for keeping the terms of a regression."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from bayesmodels.core.progress import progress
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.errors import DataError, listing, warn_of
from bayesmodels.families.regression.answers.terms import written_terms
from bayesmodels.families.regression.problem import Regression
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.estimates import captioned
from bayesmodels.results.fit import Fit
from bayesmodels.scores.ranking import BayesFactor


def bayes_factor(fit: Fit, smaller: Regression, term: str) -> BayesFactor:
    """Return the Bayes factor for the fit's model against the `smaller` one, which lacks `term`."""
    names = fit.name, f"the same without {term}"
    if not (remark := fit.problem.evidence_remark):
        other = fit_problem(Fit, smaller, "auto", fit.sampling.inner("without"))
        return Comparison(dict(zip(names, (fit, other), strict=True))).bayes_factor(*names)
    # A fit of the smaller model would be under the wide prior, and so of no use to its evidence.
    kept = fit.scores.sharpest_evidence()
    dropped = fit.scores.unfitted(smaller, "without").evidence()
    se, reliable = float(np.hypot(kept.se, dropped.se)), kept.reliable and dropped.reliable
    return BayesFactor(*names, kept.log - dropped.log, se, reliable, remark)


def table_of_terms(
    fit: Fit, data: RegressionData, test: Callable[[str], BayesFactor]
) -> pd.DataFrame:
    """Tabulate the Bayes factor that `test` gives for each term that can be left out alone."""
    terms, factors = written_terms(data), dict[str, BayesFactor]()
    with progress("Testing the terms", len(terms), fit.sampling.progressbar) as advance:
        for term in terms:
            with suppress(DataError):  # it is inside an interaction or a smooth, or is all there is
                factors[term] = test(term)
            advance(1)
    table = pd.DataFrame(
        [(f.log, f.se, f.log > 0, f.strength, f.reliable) for f in factors.values()],
        pd.Index(list(factors), name="term", dtype=str),
        ["log_bayes_factor", "se", "favoured", "strength", "reliable"],
    )
    if doubtful := [term for term, factor in factors.items() if not factor.reliable]:
        warn_of([f"The Bayes factor for {listing(doubtful)} is not reliable."])
    caption = "under TermScales" if fit.problem.evidence_remark else ""
    return captioned(table, caption, not doubtful)
