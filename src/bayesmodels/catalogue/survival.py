"""Survival: how the time to an event depends on the inputs, when some times are censored."""

from typing import TYPE_CHECKING, Any, cast

from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.regression.linear.fitting import fit_regression, regression_problem
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.survival.options import coded_events, survival_family
from bayesmodels.families.regression.survival.result import SurvivalFit
from bayesmodels.results import entry as entries

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entries.entry
def fit(
    formula: Any,
    data: Any,
    event: Any = None,
    entry: Any = None,
    *,
    family: str = "spline",
    success: Any = None,
    weights: Any = None,
    prior: Any = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> SurvivalFit:
    """Fit a survival regression. The posterior variables are `coef` and the family's own.

    Parameters
    ----------
    formula, data
        A formula whose response is the time, and its data frame; or the predictors and the times.
        `(1 | g)` gives each group a frailty. Rows with missing values are left out, with a warning.
    event
        Whether each time ended in the event, and was not censored: a column's name, or its values.
    entry
        When each row came under observation, if that was later than time zero.
    family
        "spline" is proportional hazards on a smooth baseline, and `coef` holds log hazard ratios.
        "weibull" and "lognormal" are accelerated-time models, and `coef` holds log time ratios.
    success
        The value that marks an event, unless the column has 0 and 1, booleans or plain words.
    weights
        How many times each row occurred: numbers, or a column's name.
    prior
        As in `glm.fit`.
    method
        "auto" is importance sampling or, if that is in doubt, NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    SurvivalFit
        A regression's `Fit` that also has `hazard_ratios` and `survival`. Its means and effects are
        in restricted mean survival time.

    Examples
    --------
    >>> rows = {"arm": list("aaaabbbb"), "days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
    >>> fit = bm.survival.fit("days ~ arm", rows, event="died", random_seed=1)
    >>> bool(fit.hazard_ratios()["mean"].item() < 1)
    True
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    problem = _problem(formula, data, event, entry, family, success, weights, prior)
    return cast("SurvivalFit", fit_regression(problem, method, sampling))


@entries.entry
def build(
    formula: Any,
    data: Any,
    event: Any = None,
    entry: Any = None,
    *,
    family: str = "spline",
    success: Any = None,
    weights: Any = None,
    prior: Any = None,
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    formula, data, event, entry, family, success, weights, prior
        As for `fit`.

    Returns
    -------
    pymc.Model
        With the observed variable "y", whose random draws are uncensored times.

    Examples
    --------
    >>> rows = {"days": [2, 3, 5, 9], "died": [1, 1, 0, 1]}
    >>> bm.survival.build("days ~ 1", rows, event="died", family="weibull").free_RVs
    [sigma, coef]
    """
    return entries.build_model(
        _problem(formula, data, event, entry, family, success, weights, prior)
    )


def _problem(
    formula: Any,
    data: Any,
    event: Any,
    entry: Any,
    family: str,
    success: Any,
    weights: Any,
    prior: Any,
) -> Regression:
    rows = collected_together(X=formula, y=data, event=event, entry=entry, weights=weights)
    first, second = rows.pop("X"), rows.pop("y")
    rows["event"] = coded_events(
        rows["event"], second if isinstance(first, str) else first, success
    )
    return regression_problem(
        first, second, True, survival_family(family), prior, "integrate", **rows
    )
