"""What `linear` and `glm` share: a plain normal response has a closed form, whichever was called."""

from typing import Any

from bayesmodels.catalogue.linear.horseshoe.problem import HorseshoeProblem, is_horseshoe
from bayesmodels.catalogue.linear.problem import LinearProblem
from bayesmodels.catalogue.linear.result import LinearFit
from bayesmodels.catalogue.regression.offsets import with_offset_checked
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.reading import read_rows
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.result import RegressionFit
from bayesmodels.catalogue.regression.saving import register_regression
from bayesmodels.catalogue.regression.structure import has_closed_form
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import fit_problem

register_regression(LinearProblem, LinearFit)
register_regression(Regression, RegressionFit)


def regression_problem(
    first: Any,
    second: Any,
    intercept: bool,
    family: Response,
    prior: Any,
    hyper: Hyper,
    **options: Any,
) -> Regression:
    data = read_rows(first, second, intercept, family, **options)
    if has_closed_form(data, family):
        if is_horseshoe(prior):
            return HorseshoeProblem.of(data, prior, hyper)
        return LinearProblem.checked(data, family, prior, hyper)
    if hyper != "integrate":
        raise DataError(
            f"This model cannot use hyper={hyper!r}: tuning needs the closed-form evidence of a plain "
            "linear regression. Use hyper='integrate', or fix the precision with priors.Ridge(1.0)."
        )
    problem = Regression.checked(data, family, prior)
    noted = with_offset_checked(data, family)
    return problem if noted is data else problem.with_data(noted)


def fit_regression(problem: Regression, method: Method, sampling: Sampling) -> Any:
    kind = LinearFit if isinstance(problem, LinearProblem) else RegressionFit
    return fit_problem(kind, problem, method, sampling)
