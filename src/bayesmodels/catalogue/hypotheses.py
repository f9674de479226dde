"""Is there a difference? The standard default Bayes factors, with the posterior of the effect."""

from typing import Any

from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.conjugate.hypotheses import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.conjugate.hypotheses.contingency_problem import ContingencyProblem, Fixed
from bayesmodels.families.conjugate.hypotheses.counts import read_counts
from bayesmodels.families.conjugate.hypotheses.result import HypothesisFit
from bayesmodels.families.conjugate.hypotheses.samples import read_samples
from bayesmodels.families.conjugate.hypotheses.ttest_problem import Alternative, TTestProblem
from bayesmodels.results.entry import entry, fit_problem

__all__ = ["contingency", "ttest"]


@entry
def ttest(
    a: Any,
    b: Any = None,
    paired: bool = False,
    scale: float = 2**-0.5,
    alternative: Alternative = "two-sided",
    *,
    mu: float = 0.0,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> HypothesisFit:
    """The Jeffreys-Zellner-Siow t-test: is the mean of `a`, or of `a` less that of `b`, not `mu`?

    The posterior variables are `effect` (in sds), `difference`, `sigma` and, for
    two samples, `midpoint`.

    Parameters
    ----------
    a, b
        One column each. Missing values are left out, with a warning.
    paired
        Whether to test the differences. Series are paired by their labels, if they share any.
    scale
        Of the Cauchy prior on the effect.
    alternative
        "two-sided"; or "greater" or "less", if `a` can only be so.
    mu
        The mean, or the difference of the means, under the null hypothesis.
    method
        "auto" is exact.
    draws, chains, random_seed, progressbar
        As in PyMC.

    Returns
    -------
    HypothesisFit
        A `Fit` of the alternative. Its `.log` is the log Bayes factor against the null.

    Examples
    --------
    >>> test = bm.hypotheses.ttest([5.1, 4.9, 6.2, 5.8, 6.0], [4.1, 4.4, 3.9, 4.8, 4.2])
    >>> round(test.log, 1), test.strength
    (2.7, 'strong')
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    problem = TTestProblem.checked(read_samples(a, b, paired), scale, alternative, mu)
    return fit_problem(HypothesisFit, problem, method, sampling)


@entry
def contingency(
    table: Any,
    *,
    fixed: Fixed = "rows",
    concentration: float = 1.0,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> HypothesisFit:
    """Gunel and Dickey's test: do the rows and the columns of a table of counts go together?

    The posterior variables are `cramers_v`, the shares `p` and, for a 2 x 2 table, `log_odds_ratio`.

    Parameters
    ----------
    table
        Counts, such as `pandas.crosstab` gives, with or without its margins. Or two columns of
        labels, with a row for each case or with a third column of counts.
    fixed
        The totals that the design fixed: those of the "rows", of the "columns", or only the "total".
    concentration
        Of the Dirichlet prior, for each cell. It is at least 1.
    method
        "auto" is exact.
    draws, chains, random_seed, progressbar
        As in PyMC.

    Returns
    -------
    HypothesisFit
        A `Fit` of dependence. Its `.log` is the log Bayes factor against independence.

    Examples
    --------
    >>> test = bm.hypotheses.contingency([[1, 0], [0, 1]])  # (1/2 x 1/2) / (1/6)
    >>> round(test.bayes_factor, 3), test.favours
    (1.5, 'dependence')
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    problem = ContingencyProblem.checked(read_counts(table), fixed, concentration)
    return fit_problem(HypothesisFit, problem, method, sampling)
