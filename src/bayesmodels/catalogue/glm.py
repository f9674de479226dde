"""Generalised linear models: logistic, Poisson, negative binomial and Student-t regression."""

from typing import TYPE_CHECKING, Any, Literal

from bayesmodels.catalogue.regression.offsets import read_rows
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.responses import read_family
from bayesmodels.catalogue.regression.result import RegressionFit
from bayesmodels.catalogue.regression.saving import register_regression
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]
register_regression(Regression, RegressionFit)


@entry
def fit(
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    *,
    family: str = "bernoulli",
    offset: Any = None,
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
        "bernoulli" (logit link), "poisson" (log link), "negative_binomial" (log link, with
        variance mu + mu^2 / `alpha`) or "student_t" (identity link, with `sigma` and `nu`).
    offset
        What is added to X coef, such as the log of an exposure: numbers, or a column's name.
        `predict`, `log_predictive` and `update` look for that column, or take `offset=` too.
    success
        For "bernoulli", the outcome that counts as 1. The summary says which was taken.
    formula, data
        The formula and its frame, if you prefer to name them.
    prior
        None for the default; "shrinkage", as in `linear`; `priors.Ridge`; a mapping such as
        `{"coef": Normal(0, 10), "alpha": Exponential(1)}`; or "flat", which applies to `coef` alone.
    hyper
        A learned prior scale is always integrated out.
    method
        "auto" is NUTS.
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
    problem = _problem(rows, intercept, family, offset, success, prior, hyper)
    return fit_problem(RegressionFit, problem, method, sampling)


@entry
def build(
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    *,
    family: str = "bernoulli",
    offset: Any = None,
    success: Any = None,
    formula: str | None = None,
    data: Any = None,
    prior: Any = None,
    hyper: Literal["integrate"] = "integrate",
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    X, y, intercept, family, offset, success, formula, data, prior, hyper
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
    return build_model(_problem(rows, intercept, family, offset, success, prior, hyper))


def _problem(
    rows: tuple[Any, Any],
    intercept: bool,
    name: str,
    offset: Any,
    success: Any,
    prior: Any,
    hyper: str,
) -> Regression:
    family = read_family(name)
    if hyper != "integrate":
        raise DataError(
            f"glm cannot use hyper={hyper!r}: tuning needs the closed-form evidence that linear "
            "and curve have. Use hyper='integrate', or fix the precision with priors.Ridge(1.0)."
        )
    data = read_rows(*rows, intercept, family, offset, success)
    return Regression.checked(
        data, family, prior, offset_name=offset if isinstance(offset, str) else None
    )
