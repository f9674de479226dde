"""From the arguments of `linear`, `glm` or `survival` to a problem and its fit.

The data decide which problem it is, and not the entry that was called: a plain normal response has
a closed form in both. Importing this file also registers the regressions for saving.
"""

from dataclasses import replace
from typing import Any

from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.errors import DataError
from bayesmodels.families.regression.answers.fit import RegressionFit
from bayesmodels.families.regression.answers.grouped_fit import GroupedFit
from bayesmodels.families.regression.answers.meta_analysis import (
    GroupedMetaAnalysisFit,
    MetaAnalysisFit,
)
from bayesmodels.families.regression.groups.identifiability import require_informative_groups
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.linear.horseshoe.problem import HorseshoeProblem, is_horseshoe
from bayesmodels.families.regression.linear.problem import LinearProblem
from bayesmodels.families.regression.linear.result import LinearFit
from bayesmodels.families.regression.linear.term_scales import (
    ScaledLinear,
    stated_term_scales,
    under_term_scales,
)
from bayesmodels.families.regression.offsets import refuse_raw_exposure
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.reading import read_rows
from bayesmodels.families.regression.responses import NORMAL, Response, read_family
from bayesmodels.families.regression.responses.censored import CensoredNormal
from bayesmodels.families.regression.responses.known_errors import KnownErrors
from bayesmodels.families.regression.saving import register_regression
from bayesmodels.families.regression.serial.problem import SerialRegression, kind_for
from bayesmodels.families.regression.stalls import refuse_stalls
from bayesmodels.families.regression.structure import has_closed_form
from bayesmodels.families.regression.survival import families  # noqa: F401  (which `load` looks up)
from bayesmodels.families.regression.survival.response import SurvivalResponse
from bayesmodels.families.regression.survival.result import GroupedSurvivalFit, SurvivalFit
from bayesmodels.families.regression.term_scales.problem import (
    ScaledGroups,
    ScaledRegression,
    ScaledSerial,
)
from bayesmodels.families.regression.term_scales.saving import register_scaled
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import fit_problem

MOST_EFFECT_DRAWS = 50_000_000
"""The group effects times draws that a fit holds by default, which take 400 MB."""
FEWEST_DRAWS = 250
"""The draws for each chain that remain however many effects there are: 1,000 from four chains."""


def regression_problem(
    first: object,
    second: object,
    intercept: bool,
    family: Response,
    prior: object,
    hyper: Hyper,
    **options: Any,
) -> Regression:
    """Read the rows, and bind them to the family and the prior.

    `first` and `second` are a formula and its frame, or the predictors and the response. `options`
    are those of `read_rows`.
    """
    data = read_rows(first, second, intercept, family, **options)
    family = family.for_rows(data)
    if stated := stated_term_scales(prior, hyper):
        return under_term_scales(_checked(data, family, None, hyper), stated)
    problem = _checked(data, family, prior, hyper)
    if prior is None and hyper == "integrate":  # tuning is of the wide prior's own evidence
        return replace(problem, evidence_model=under_term_scales)
    return problem


def _checked(data: RegressionData, family: Response, prior: object, hyper: Hyper) -> Regression:
    """Return the kind of problem that suits these rows, having refused what it cannot fit."""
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
    problem = kind_for(data).checked(data, family, prior)
    refuse_raw_exposure(data, family)
    return problem


def fit_regression(problem: Regression, method: Method, sampling: Sampling) -> RegressionFit:
    """Fit a regression, and return the kind of `Fit` that belongs to its problem."""
    if choose(method) is None:
        refuse_stalls(problem)
    if isinstance(problem, GroupedRegression) and problem.random:
        # Very many effects get fewer draws, unless the user has asked for a number.
        affordable = MOST_EFFECT_DRAWS // (
            sampling.chains * sum(term.size for term in problem.random)
        )
        if sampling.fixed_draws is None and affordable < sampling.draws:
            sampling = replace(sampling, fixed_draws=max(affordable, FEWEST_DRAWS))
    return fit_problem(fit_class(problem), problem, method, sampling)


def glm_family(name: str, link: str | None, trials: object) -> Response:
    """Return the family that `glm` was asked for. As in R, a binomial without totals has one trial."""
    return read_family("bernoulli" if name == "binomial" and trials is None else name, link)


def linear_family(se: object, bounds: object) -> Response:
    """Return the family that the options of `linear` ask for."""
    if se is not None and bounds is not None:
        raise DataError("A model takes se= or bounds=, and not both.")
    if bounds is not None:
        return CensoredNormal.at(bounds)
    return NORMAL if se is None else KnownErrors("identity")


def fit_class(problem: Regression) -> type[RegressionFit]:
    """Return the kind of `Fit` that belongs to a problem."""
    is_grouped = isinstance(problem, GroupedRegression)
    if isinstance(problem.response, SurvivalResponse):
        return GroupedSurvivalFit if is_grouped else SurvivalFit
    if isinstance(problem.response, KnownErrors):
        return GroupedMetaAnalysisFit if is_grouped else MetaAnalysisFit
    if isinstance(problem, LinearProblem):
        return LinearFit
    return GroupedFit if is_grouped else RegressionFit


for name, wide, scaled in (
    ("linear", LinearProblem, ScaledLinear),
    ("glm", Regression, ScaledRegression),
    ("glm.groups", GroupedRegression, ScaledGroups),
    ("glm.serial", SerialRegression, ScaledSerial),
):
    register_regression(wide, name, under_term_scales, fit_class)
    register_scaled(scaled, name)
