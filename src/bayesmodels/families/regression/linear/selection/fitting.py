"""From the arguments of `linear.select` to its fit."""

from collections.abc import Iterable

from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.errors import DataError, Refusal
from bayesmodels.families.regression.linear.selection import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.regression.linear.selection.problem import SelectProblem
from bayesmodels.families.regression.linear.selection.result import SelectFit
from bayesmodels.families.regression.linear.selection.space import ModelPrior
from bayesmodels.families.regression.reading import read_rows
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.results.entry import fit_problem


def fit_selection(
    formula: object,
    frame: object,
    prior: object,
    model_prior: ModelPrior,
    keep: Iterable[str] | str | None,
    weights: object,
    method: Method,
    sampling: Sampling,
) -> SelectFit:
    """Check the arguments of `linear.select`, and fit the average over subsets of the terms."""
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
