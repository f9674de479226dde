"""Save a regression under `priors.TermScales`, as the one under its reference prior and a `Scaling`."""

from typing import Any, Literal

import numpy as np

from bayesmodels import priors
from bayesmodels.core.records import field_values
from bayesmodels.families.regression.term_scales.conditionals import shrinkage_of
from bayesmodels.families.regression.term_scales.problem import ScaledRegression
from bayesmodels.families.regression.term_scales.scaling import ScaledTerm, Scaling
from bayesmodels.files.document import Count, Part, read, require
from bayesmodels.files.entries import ENTRIES, Entry, register


class SavedTerm(Part):
    """A saved `ScaledTerm`."""

    name: str
    part: Literal["mean", "zeros", "noise"]
    width: Count


class TermScalesOptions(Part):
    """The saved `Scaling`. Its field names are part of the file format."""

    regression: Any
    """The options of the entry that this one extends."""
    scale: float
    terms: list[SavedTerm]
    group_units: dict[str, np.ndarray]
    mean_response: float


def register_scaled(kind: type[ScaledRegression], name: str) -> None:
    """Register a scaled problem class for saving, as an extension of the entry `name`."""
    plain = ENTRIES[name]

    def store(problem: ScaledRegression) -> tuple[Part, Part, Any]:
        options, data, prior = plain.store(problem)
        scaling = problem.scaling
        terms = [SavedTerm(term.name, term.part, term.width) for term in scaling.terms]  # type: ignore[arg-type]
        units = dict(scaling.group_units)
        return (
            TermScalesOptions(options, scaling.prior.scale, terms, units, scaling.mean_response),
            data,
            prior,
        )

    def restore(options: Any, data: Any, prior: Any) -> ScaledRegression:
        saved = read(options, TermScalesOptions)
        terms = tuple(ScaledTerm(term.name, term.part, term.width) for term in saved.terms)
        scaling = Scaling(
            priors.TermScales(saved.scale), terms, saved.group_units, saved.mean_response
        )
        problem = kind(
            **field_values(plain.restore(saved.regression, data, prior)), scaling=scaling
        )
        for predictor in problem.predictors:
            widths = [term.width for term in terms if term.part == predictor.part]
            shrunk = shrinkage_of(predictor.prior).shrunk
            require(all(widths) and sum(widths) == shrunk, "each coefficient has its term")
        groups = {term.design.name for term in problem.scaled_prior.groups}
        require(groups == saved.group_units.keys(), "each group term has its unit")
        return problem

    register(Entry(f"{name}.term_scales", (kind,), plain.fit, store, restore, plain.fit_for))
