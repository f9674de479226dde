"""Saving a fit of a user's PyMC model: its description and observations, but never the model."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.families.custom.result import CustomFit
from bayesmodels.files.document import Count, Part, Texts, read, require, translated
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import built, named
from bayesmodels.problem import Description, Observed
from bayesmodels.results import layout


class SavedDescription(Part):
    """The fields of a `Description`, apart from its prior."""

    name: str
    equation: str
    variables: dict[str, Texts]
    n_parameters: Count
    coords: dict[str, tuple[Any, ...]]
    caption: str
    notes: Texts
    no_evidence: str
    unchecked_prior: str
    tuned: str
    evidence_note: str


class CustomOptions(Part):
    about: SavedDescription
    log_prior_correction: float
    initial_log_density: float
    """The problem's `digest`, by which the model is recognised when it is given again."""


class SavedVariable(Part):
    """An observed variable. The rows of these follow each other, in the order of their list."""

    name: str
    shape: tuple[Count, ...]
    row_axes: Count
    dims: Texts
    discrete: bool


class SavedObservations(Part):
    observed: Any
    variables: list[SavedVariable]
    rows: np.ndarray | None
    """The rows that the fit saw, if not all."""


def store(problem: CustomProblem) -> tuple[CustomOptions, SavedObservations, object]:
    about = translated(problem.description, SavedDescription, SavedDescription)
    variables = [SavedVariable(p.name, p.shape, p.batch, p.dims, p.discrete) for p in problem.parts]
    data = SavedObservations(named(problem.whole), variables, problem.rows)
    return (
        CustomOptions(about, problem.log_correction, problem.digest),
        data,
        problem.description.prior,
    )


def restore(options: object, data: object, prior: object) -> CustomProblem:
    settings, saved = read(options, CustomOptions), read(data, SavedObservations)
    description = replace(translated(settings.about, Description, SavedDescription), prior=prior)
    parts = tuple(
        layout.ObservedVariable(v.name, v.shape, v.row_axes, v.dims, v.discrete)
        for v in saved.variables
    )
    whole = built(saved.observed)
    require(
        isinstance(whole, Observed) and isinstance(whole.index, pd.Index), "it has observations"
    )
    require(whole.values.shape == (len(whole.index), len(whole.columns)), "they are a table")
    require(sum(prod(p.shape) for p in parts) <= whole.values.size, "it has all the observations")
    correction, digest = settings.log_prior_correction, settings.initial_log_density
    return CustomProblem(description, whole, parts, correction, digest, saved.rows)


register(Entry("pymc", (CustomProblem,), CustomFit, store, restore))
