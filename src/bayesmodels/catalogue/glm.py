"""Generalised linear models: of yes-or-no outcomes, counts, amounts, shares and categories."""

from typing import TYPE_CHECKING, Any, Literal

from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.regression.answers.fit import RegressionFit
from bayesmodels.families.regression.linear.fitting import (
    fit_regression,
    glm_family,
    regression_problem,
)
from bayesmodels.results.entry import build_model, entry

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    *,
    family: str = "bernoulli",
    link: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    noise: str | None = None,
    zeros: str | None = None,
    success: Any = None,
    formula: str | None = None,
    data: Any = None,
    prior: Any = None,
    hyper: Literal["integrate"] = "integrate",
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> RegressionFit:
    """Fit a generalised linear model. The posterior variables are `coef` and the family's own.

    Parameters
    ----------
    X, y
        A formula and a data frame, or the predictors and the response. Rows with missing values
        are left out, with a warning.
    intercept
        Whether to add one.
    family
        "bernoulli", "binomial", "poisson", "negative_binomial", "normal", "student_t", "gamma",
        "beta", "ordinal", "categorical", "zero_inflated_poisson", "zero_inflated_negative_binomial",
        "hurdle_poisson", "hurdle_negative_binomial", "hurdle_gamma" or "hurdle_lognormal".
    link
        For a probability: "logit", which is the default, "probit" or "cloglog".
    offset, exposure, trials, weights
        Numbers, or a column's name. The offset is added to X coef, and so is the log of the
        exposure. Trials are a binomial's totals. Weights say how many times each row occurred.
        `predict`, `log_predictive` and `update` look for the same columns, or take these too.
    noise
        A formula such as "~ arm", for the log of `sigma`, `alpha`, `shape` or `phi`.
    zeros
        A formula for the log odds of the zeros of a hurdle or inflation. By default, the mean's.
    success
        For "bernoulli", the outcome that counts as 1. The summary says which was taken.
    formula, data
        The formula and its frame, if you prefer to name them.
    prior
        None for the defaults: a wide prior for estimates, and `priors.TermScales` for evidence. A
        stated prior serves for both: "wide"; `priors.TermScales`;
        "shrinkage", as in `linear`; `priors.Ridge`; a mapping such as
        `{"coef": Normal(0, 10), "alpha": Exponential(1)}` or `{"coef": {"dose": Normal(0, 1)}}`; or
        "flat", which applies to `coef` alone.
    hyper
        A learned prior scale is always integrated out.
    method
        "auto" is importance sampling or, if that is in doubt, NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    RegressionFit
        A `Fit` that also has `band`.

    Examples
    --------
    >>> rows = {"shift": ["day", "day", "night", "night"], "faults": [3, 5, 11, 13]}
    >>> fit = bm.glm.fit("faults ~ shift", rows, family="poisson", method="mle")
    >>> np.exp(fit.point()["coef"]).round(2)  # the day's rate, and the night's ratio to it
    array([4., 3.])
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    rows = X if formula is None else formula, y if data is None else data
    options = {"offset": offset, "exposure": exposure, "trials": trials, "weights": weights}
    options |= {"success": success, "noise": noise, "zeros": zeros}
    problem = regression_problem(
        *rows, intercept, glm_family(family, link, trials), prior, hyper, **options
    )
    return fit_regression(problem, method, sampling)


@entry
def build(
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    *,
    family: str = "bernoulli",
    link: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    noise: str | None = None,
    zeros: str | None = None,
    success: Any = None,
    formula: str | None = None,
    data: Any = None,
    prior: Any = None,
    hyper: Literal["integrate"] = "integrate",
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    X, y, intercept, family, link, offset, exposure, trials, weights, noise, zeros
        As for `fit`.
    success, formula, data, prior, hyper
        As for `fit`.

    Returns
    -------
    pymc.Model
        With the observed variable "y".

    Examples
    --------
    >>> bm.glm.build([1, 2, 3, 4], [0, 2, 1, 7], family="negative_binomial").free_RVs
    [alpha, coef]
    """
    rows = X if formula is None else formula, y if data is None else data
    options = {"offset": offset, "exposure": exposure, "trials": trials, "weights": weights}
    options |= {"success": success, "noise": noise, "zeros": zeros, "stream": False}
    return build_model(
        regression_problem(
            *rows, intercept, glm_family(family, link, trials), prior, hyper, **options
        )
    )
