"""A user's PyMC model in a file: its description and its observations, but never the model."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.custom.problem import CustomProblem
from bayesmodels.catalogue.custom.result import CustomFit
from bayesmodels.files.document import Count, Part, Texts, read, require, translated
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import built, named
from bayesmodels.problem import Description, Observed
from bayesmodels.results import layout


class About(Part):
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


class Options(Part):
    about: About
    log_prior_correction: float
    initial_log_density: float
    """By which the model is known when it is given again."""


class Variable(Part):
    """An observed variable. Their rows follow each other in this order."""

    name: str
    shape: tuple[Count, ...]
    row_axes: Count
    dims: Texts
    discrete: bool


class Data(Part):
    observed: Any
    variables: list[Variable]
    rows: np.ndarray | None
    """Those that the fit saw, if not all."""


def store(problem: CustomProblem) -> tuple[Options, Data, Any]:
    about = translated(problem.description, About, About)
    variables = [Variable(p.name, p.shape, p.batch, p.dims, p.discrete) for p in problem.parts]
    data = Data(named(problem.whole), variables, problem.rows)
    return Options(about, problem.log_correction, problem.digest), data, problem.description.prior


def restore(options: Any, data: Any, prior: Any) -> CustomProblem:
    options, data = read(options, Options), read(data, Data)
    description = replace(translated(options.about, Description, About), prior=prior)
    parts = tuple(
        layout.Part(v.name, v.shape, v.row_axes, v.dims, v.discrete) for v in data.variables
    )
    whole = built(data.observed)
    require(
        isinstance(whole, Observed) and isinstance(whole.index, pd.Index), "it has observations"
    )
    require(whole.values.shape == (len(whole.index), len(whole.columns)), "they are a table")
    require(sum(prod(p.shape) for p in parts) <= whole.values.size, "it has all the observations")
    correction, digest = options.log_prior_correction, options.initial_log_density
    return CustomProblem(description, whole, parts, correction, digest, data.rows)


register(Entry("pymc", (CustomProblem,), CustomFit, store, restore))
