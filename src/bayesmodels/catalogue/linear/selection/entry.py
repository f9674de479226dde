"""Which terms matter?"""

from typing import Any

from bayesmodels.catalogue.linear.selection import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.linear.selection.problem import SelectProblem
from bayesmodels.catalogue.linear.selection.result import SelectFit
from bayesmodels.catalogue.linear.selection.space import ModelPrior
from bayesmodels.catalogue.regression.reading import read_rows
from bayesmodels.catalogue.regression.responses import NORMAL
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method, choose
from bayesmodels.errors import DataError, Refusal
from bayesmodels.results.entry import entry, fit_problem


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
    if (engine := choose(method)) and engine.name not in ("exact", "gibbs"):
        raise Refusal(
            f"method={engine.name!r} cannot move between models. Use method='auto', or for a "
            "continuous model of sparsity, linear.fit(..., prior=priors.Horseshoe())."
        )
    data = read_rows(formula, frame, True, NORMAL, weights=weights)
    if isinstance(data, GroupedRows):
        raise DataError(
            "select takes no group terms or smooths. Fit them with linear.fit, and weigh a term with "
            "its test(); or offer select a curve as bs(x, df=5), and a group as C(group)."
        )
    problem = SelectProblem.among(data, prior, model_prior, keep)
    return fit_problem(SelectFit, problem, method, sampling)
