"""Linear regression with normal noise: y = X coef + noise."""

from typing import TYPE_CHECKING, Any, cast

from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.regression.linear.fitting import (
    fit_regression,
    linear_family,
    regression_problem,
)
from bayesmodels.families.regression.linear.result import LinearFit
from bayesmodels.families.regression.linear.selection.fitting import fit_selection
from bayesmodels.families.regression.linear.selection.result import SelectFit
from bayesmodels.families.regression.linear.selection.space import ModelPrior
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import build_model, entry

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit", "select"]


@entry
def fit(
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    *,
    weights: Any = None,
    noise: str | None = None,
    se: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    formula: str | None = None,
    data: Any = None,
    prior: Any = None,
    hyper: Hyper = "integrate",
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> LinearFit:
    """Fit a linear regression. The posterior variables are `coef` and `sigma`.

    Parameters
    ----------
    X, y
        A formula and a data frame, or the predictors and the response. Rows with missing values
        are left out, with a warning. A formula may have group terms such as `(1 | g)`, smooths
        such as `s(x)`, and serial errors, as in `ar1(week | id)`.
    intercept
        Whether to add an intercept.
    weights
        How many times each row occurred: numbers, or a column's name.
    noise
        A formula such as "~ arm", for the log of `sigma`. The fit is then by importance sampling.
    se
        Each row's known standard error, or a column's name, as for the studies of a meta-analysis.
        `sigma` is then the spread of the true effects. The fit also has `new_study`,
        `study_effects` and `heterogeneity`.
    bounds
        The values at which the response is censored, such as `(0, None)`, in its column's units.
    formula, data
        The formula and its frame, if you prefer to name them.
    prior
        None for the defaults, which follow the data's units and not their coding: a wide prior for
        estimates, and `priors.TermScales` for evidence. A stated prior serves for both: "wide";
        `priors.TermScales`; "shrinkage", which learns one scale for all columns;
        `priors.NormalGamma`, `Ridge`, `GPrior`, `ZellnerSiow` or `Horseshoe`; a mapping such as
        `{"coef": Normal(0, 10), "sigma": HalfNormal(5)}` or
        `{"coef": {"dose": Normal(0, 1)}}`; or "flat", "jeffreys" or "reference".
    hyper
        What to do with the learned scales of the default, "shrinkage" or a `Ridge`: "integrate"
        them out, or fix them where the evidence ("ml2") or their posterior ("map2") is highest.
    method
        "auto" is exact for any normal or flat prior on `coef`, and otherwise NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    LinearFit
        A `Fit` that also has `hyperparameters` and `band`.

    Examples
    --------
    >>> rows = {"dose": [1, 2, 3, 4, 5], "gain": [2.1, 3.9, 6.2, 7.8, 10.0]}
    >>> fit = bm.linear.fit("gain ~ dose", rows)
    >>> fit.summary().loc["coef[dose]", "mean"].round(1)
    2.0
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    rows = X if formula is None else formula, y if data is None else data
    problem = regression_problem(
        *rows,
        intercept,
        linear_family(se, bounds),
        prior,
        hyper,
        weights=weights,
        noise=noise,
        se=se,
    )
    return cast("LinearFit", fit_regression(problem, method, sampling))


@entry
def build(
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    *,
    weights: Any = None,
    noise: str | None = None,
    se: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    formula: str | None = None,
    data: Any = None,
    prior: Any = None,
    hyper: Hyper = "integrate",
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    X, y, intercept, weights, noise, se, bounds, formula, data, prior, hyper
        As for `fit`.

    Returns
    -------
    pymc.Model
        With the observed variable "y".

    Examples
    --------
    >>> bm.linear.build([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8]).free_RVs
    [sigma, coef]
    """
    rows = X if formula is None else formula, y if data is None else data
    return build_model(
        regression_problem(
            *rows,
            intercept,
            linear_family(se, bounds),
            prior,
            hyper,
            weights=weights,
            noise=noise,
            se=se,
            stream=False,
        )
    )


@entry
def select(
    formula: Any,
    frame: Any,
    prior: Any = None,
    model_prior: ModelPrior = "beta-binomial",
    keep: Any = (),
    *,
    weights: Any = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> SelectFit:
    """Average a linear regression over subsets of its terms.

    A factor is in or out whole, and an interaction is in only with its parts. The posterior
    variables are `coef`, which is zero where a term is out, `sigma`, `included` and `inverse_g`.

    Parameters
    ----------
    formula, frame
        Those of the largest model, or the predictors and the response.
    prior
        `priors.ZellnerSiow()`, which is the default, or `priors.GPrior(g)`.
    model_prior
        "beta-binomial" makes every number of terms equally likely, which corrects for trying many.
        "uniform" makes every model so.
    keep
        The names of terms that every model has.
    weights
        How many times each row occurred: numbers, or a column's name.
    method
        "auto" lists every model of up to 22 terms ("exact"), and samples them beyond ("gibbs").
    draws, chains, random_seed, progressbar
        As in PyMC.

    Returns
    -------
    SelectFit
        A `Fit` that also has `inclusion`, `inclusion_se` and `models`.

    Examples
    --------
    >>> rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)), columns=list("abcy"))
    >>> fit = bm.linear.select("y ~ a + b + c", rows.assign(y=rows.y + rows.b))
    >>> (fit.inclusion > 0.5).to_dict(), fit.comparison.best
    ({'a': False, 'b': True, 'c': False}, 'b')
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_selection(formula, frame, prior, model_prior, keep, weights, method, sampling)
