"""What `linear` and `glm` share: a plain normal response has a closed form, whichever was called."""

from dataclasses import replace
from typing import Any

from bayesmodels.catalogue.linear.horseshoe.problem import HorseshoeProblem, is_horseshoe
from bayesmodels.catalogue.linear.problem import LinearProblem
from bayesmodels.catalogue.linear.result import LinearFit
from bayesmodels.catalogue.linear.term_scales import (
    ScaledLinear,
    stated_term_scales,
    under_term_scales,
)
from bayesmodels.catalogue.regression.answers.fit import RegressionFit
from bayesmodels.catalogue.regression.answers.grouped_fit import GroupedFit
from bayesmodels.catalogue.regression.groups.identifiability import require_informative_groups
from bayesmodels.catalogue.regression.groups.problem import GroupedRegression
from bayesmodels.catalogue.regression.offsets import refuse_raw_exposure
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.reading import read_rows
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.saving import register_regression
from bayesmodels.catalogue.regression.structure import has_closed_form
from bayesmodels.catalogue.regression.term_scales.problem import ScaledGroups, ScaledRegression
from bayesmodels.catalogue.regression.term_scales.saving import register_scaled
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.regression import RegressionData
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import fit_problem

register_regression(LinearProblem, LinearFit, "linear", under_term_scales)
register_regression(Regression, RegressionFit, "glm", under_term_scales)
register_regression(GroupedRegression, GroupedFit, "glm.groups", under_term_scales)
register_scaled(ScaledLinear, "linear")
register_scaled(ScaledRegression, "glm")
register_scaled(ScaledGroups, "glm.groups")

MOST_EFFECT_DRAWS, FEWEST_DRAWS = 50_000_000, 250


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
    if stated := stated_term_scales(prior, hyper):
        return under_term_scales(_checked(data, family, None, hyper), stated)
    problem = _checked(data, family, prior, hyper)
    if prior is None and hyper == "integrate":  # tuning is of the wide prior's own evidence
        return replace(problem, evidence_model=under_term_scales)
    return problem


def _checked(data: RegressionData, family: Response, prior: Any, hyper: Hyper) -> Regression:
    if has_closed_form(data, family):
        if is_horseshoe(prior):
            return HorseshoeProblem.of(data, prior, hyper)
        return LinearProblem.checked(data, family, prior, hyper)
    if hyper != "integrate":
        raise DataError(
            f"This model cannot use hyper={hyper!r}: tuning needs the closed-form evidence of a plain "
            "linear regression. Use hyper='integrate', or fix the precision with priors.Ridge(1.0)."
        )
    if isinstance(data, GroupedRows):
        require_informative_groups(data, family)
    kind = GroupedRegression if isinstance(data, GroupedRows) else Regression
    problem = kind.checked(data, family, prior)
    refuse_raw_exposure(data, family)
    return problem


def fit_regression(problem: Regression, method: Method, sampling: Sampling) -> Any:
    if isinstance(problem, GroupedRegression):
        # Very many effects get fewer draws, unless the user has asked for a number.
        room = MOST_EFFECT_DRAWS // (sampling.chains * sum(term.size for term in problem.random))
        if sampling.fixed_draws is None and room < sampling.draws:
            sampling = replace(sampling, fixed_draws=max(room, FEWEST_DRAWS))
        return fit_problem(GroupedFit, problem, method, sampling)
    kind = LinearFit if isinstance(problem, LinearProblem) else RegressionFit
    return fit_problem(kind, problem, method, sampling)
