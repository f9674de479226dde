"""A chance of success, from yes-or-no outcomes or from counts out of trials."""

from typing import TYPE_CHECKING, Any

from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.conjugate.beta_bernoulli import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.conjugate.beta_bernoulli.arguments import bernoulli_problem
from bayesmodels.families.conjugate.beta_bernoulli.result import BernoulliFit
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    y: Any,
    trials: Any = None,
    groups: Any = None,
    prior: Any = None,
    *,
    success: Any = None,
    hyper: Hyper = "integrate",
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> BernoulliFit:
    """Fit a chance of success, `p`, or one for each group.

    Parameters
    ----------
    y
        Outcomes as 0 and 1, booleans or two labels; or, with `trials`, counts of successes. Rows
        with missing values are left out, with a warning.
    trials
        What the counts are out of: one number, or one for each row.
    groups
        A label for each row. The groups' chances share a Beta prior that is learned from them
        all, with the variables `population_mean` and `concentration`.
    prior
        None for the default; `priors.Beta`; or "flat", "jeffreys" or "reference". With groups,
        these fix the Beta prior, so that nothing is pooled; its arguments may be Series or
        mappings by group. To learn it, give a mapping such as
        `{"population_mean": Beta(2, 38), "concentration": LogNormal(5, 1)}`; a number there is
        fixed.
    success
        The label that counts as a success. The summary names the one in use.
    hyper
        What to do with the learned Beta prior: "integrate" over it, or fix it where the evidence
        ("ml2") or its posterior ("map2") is highest.
    method
        "auto" is exact.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    BernoulliFit

    Examples
    --------
    >>> bm.beta_bernoulli.fit([1, 0, 1, 1]).distribution.args
    (4.0, 2.0)
    >>> fit = bm.beta_bernoulli.fit([120, 150], trials=[2400, 2350], groups=["A", "B"])
    >>> fit.point()["p"].round(2).tolist()
    [0.05, 0.06]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    problem = bernoulli_problem(y, trials, groups, prior, success, hyper)
    return fit_problem(BernoulliFit, problem, method, sampling)


@entry
def build(
    y: Any,
    trials: Any = None,
    groups: Any = None,
    prior: Any = None,
    *,
    success: Any = None,
    hyper: Hyper = "integrate",
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, trials, groups, prior, success, hyper
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.beta_bernoulli.build([3, 5], trials=10, groups=["A", "B"]).free_RVs
    [population_mean, concentration, p]
    """
    y, trials, groups = collected_together(y=y, trials=trials, groups=groups).values()
    return build_model(bernoulli_problem(y, trials, groups, prior, success, hyper))
