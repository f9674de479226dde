"""Choosing how a regression's group effects are integrated out.

`terms` are its group terms and smooths, and `largest` is the grouping factor, if any, whose effects are
integrated out level by level.
"""

from dataclasses import replace

import numpy as np

from bayesmodels import priors
from bayesmodels.core.records import field_values
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.families.regression.groups.solver.normal import NormalMarginal
from bayesmodels.families.regression.groups.solver.search import corrected_marginal
from bayesmodels.families.regression.groups.solver.unequal import UnequalNoiseMarginal
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.predictors import distinct_rows
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.problem import (
    Unavailable,
)


def solved(
    problem: Regression, terms: list[GroupTerm], largest: GroupTerm | None
) -> MarginalPosterior | Unavailable:
    """Return the posterior with the effects integrated out, or the reason that it cannot be had."""
    if reason := problem.surface.unsuited:
        return reason
    base = unsolved(problem, terms, largest)
    if integrates_exactly(problem, terms):
        return NormalMarginal(**field_values(base))
    try:
        corrected = corrected_marginal(base)
    except np.linalg.LinAlgError:
        return Unavailable("the search for the posterior's mode broke down")
    others = [term for term in terms if term is not largest]
    if _is_normal(problem) and any(term.design.part == "mean" for term in others):
        return UnequalNoiseMarginal.of(base, corrected.modes[0])
    return corrected


def unsolved(
    problem: Regression, terms: list[GroupTerm], largest: GroupTerm | None
) -> MarginalPosterior:
    """Return what every solver starts from. Equal rows are merged, and all are sorted by level."""
    data = problem.data
    assert isinstance(data, GroupedRows)
    if not integrates_exactly(problem, terms):  # which reads the rows only once
        of_terms = [array for rows in data.random_rows for array in (rows.codes, rows.columns)]
        first, kind = distinct_rows(data, *of_terms)
        data = replace(data.take(first), weights=np.bincount(kind, data.frequencies))
    if largest:
        data = data.take(
            np.argsort(np.asarray(data.random_rows[largest.place].codes), kind="stable")
        )
    design = EffectDesign.of(data, terms, largest)
    return MarginalPosterior(problem.coordinates, design, terms, problem.surface.peaks[0].point)


def integrates_exactly(problem: Regression, terms: list[GroupTerm]) -> bool:
    """Tell whether the model is normal with one sigma, so that every effect integrates out."""
    parts = {predictor.part for predictor in problem.predictors}
    parts |= {term.design.part for term in terms}
    return _is_normal(problem) and parts == {"mean"}


def _is_normal(problem: Regression) -> bool:
    """Tell whether the response is normal with a learned sigma, and `coef` is normal or flat."""
    prior = problem.structure.coef
    has_fixed_spread = isinstance(prior, Shrinkage) and prior.spread.fixed_sd
    return bool(
        problem.response is NORMAL
        and problem.structure.free
        and (has_fixed_spread or isinstance(prior, priors.Normal | priors.Flat))
    )
