"""Save and restore the problems of `linear` and `glm`. Field names are part of the file format.

A file holds a problem's options, data and prior. `named` turns a prior into its saved form, and
`built` turns that back. `require(condition, claim)` refuses a file of which the claim is not true.
A problem's `anchor` is the default prior that supplies whatever a `Ridge` leaves unstated.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.records import field_values
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.families.regression.default_priors.defaults import Defaults
from bayesmodels.families.regression.further_priors import centered_parts
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.groups.saving import (
    SavedGroupTerms,
    restore_random,
    store_random,
)
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL, Response, read_family
from bayesmodels.families.regression.responses.base import OTHER_RESPONSES
from bayesmodels.families.regression.streamed import restore_streamed, store_streamed
from bayesmodels.families.regression.structure import by_name, has_closed_form
from bayesmodels.files import data as stored
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import built, named
from bayesmodels.results.fit import Fit


@dataclass(frozen=True, eq=False)
class SavedDefaults(Defaults):
    """The defaults of a restored fit. A saved prior is complete, so none is derived from the data."""

    saved: Any
    """The saved form of the prior that supplied whatever a `Ridge` left unstated."""

    @property
    def default(self) -> priors.Standardized:
        raise ValueError("its prior is not complete")

    @property
    def shrinkage(self) -> priors.Standardized:
        prior = built(self.saved)
        require(isinstance(prior, priors.Standardized), "its prior is complete")
        return prior

    def resolve(self, prior: Any) -> Any:
        """Return a saved prior as it is, since it is already in the order of the terms."""
        return self.default if prior is None else prior


class LinearOptions(Part):
    """The saved options of a plain linear regression."""

    hyper: Any
    ridge_defaults: Any
    """The prior of whatever a `Ridge` is silent about."""
    term_scales_for_evidence: bool = False


class GlmOptions(Part):
    """The saved options of any other regression."""

    family: str
    offset: str | None
    """The name of the offset's column, for older files whose data do not record it."""
    ridge_defaults: Any
    link: str | None = None
    centers: dict[str, np.ndarray] = {}
    random: SavedGroupTerms | None = None
    term_scales_for_evidence: bool = False
    settings: dict[str, np.ndarray] = {}
    """What a family that is not one of `glm`'s took from the rows, such as its knots."""


def register_regression(
    kind: type[Regression],
    name: str,
    evidence_model: Callable[[Regression], Regression],
    fit_for: Callable[[Regression], type],
) -> None:
    """Register a problem class for saving, under the entry `name`. `fit_for` gives the class of its fit.

    `evidence_model` is given back to restored fits that used `priors.TermScales` for their evidence.
    """
    is_linear = kind.entry == "linear"

    def store(problem: Regression) -> tuple[Part, Part, Any]:
        anchor = named(problem.anchor)
        has_two_priors = problem.evidence_model is not None
        options: Part = GlmOptions(
            problem.family,
            None,
            anchor,
            problem.response.link_name,
            dict(problem.centers),
            store_random(problem.data) if isinstance(problem.data, GroupedRows) else None,
            has_two_priors,
            _settings(problem.response),
        )
        options = LinearOptions(problem.hyper, anchor, has_two_priors) if is_linear else options
        if isinstance(problem.data, StreamedRows):
            return options, store_streamed(problem.data, problem.separation), problem.prior
        return options, stored.store_regression(problem.data), problem.prior

    def restore(options: Any, data: Any, prior: Any) -> Regression:
        options = read(options, LinearOptions if is_linear else GlmOptions)
        problem = under_saved_prior(options, data, prior)
        if not options.term_scales_for_evidence:
            return problem
        is_default = isinstance(by_name(problem.prior)["coef"], priors.Standardized)
        require(is_default, "only the default prior has another for its evidence")
        return replace(problem, evidence_model=evidence_model)

    def under_saved_prior(options: Any, data: Any, prior: Any) -> Regression:
        family = NORMAL if is_linear else _restore_family(options)
        if "scatters" in data:
            require(family.is_in_glm, "the family can be streamed")
            rows: RegressionData = restore_streamed(data, family)
        else:
            rows = stored.restore_regression(read(data, stored.SavedRegression))
        random = None if is_linear else options.random
        require(
            (random is not None) == issubclass(kind, GroupedRegression),
            "only a grouped model has groups",
        )
        rows = restore_random(random, rows) if random else rows
        require(bool(random and random.serial) != kind.independent, "only a serial model has times")
        defaults = SavedDefaults(rows, options.ridge_defaults)
        if is_linear:
            require(has_closed_form(rows, NORMAL), "a linear regression has no offset")
            require_options(rows, NORMAL)
            return kind.checked(rows, NORMAL, prior, options.hyper, defaults=defaults)
        if rows.offset is not None and not rows.sources:
            rows = replace(rows, sources={"offset": options.offset})
        require_options(rows, family)
        shapes = {part: (len(rows.part(part).terms),) for part in centered_parts(rows, family)}
        require(shapes.keys() == options.centers.keys(), "each part has its centre")
        centers = {
            part: stored.numbers(options.centers[part], shapes[part], "a centre") for part in shapes
        }
        return kind.checked(rows, family, prior, defaults=defaults, centers=centers)

    register(Entry(name, (kind,), Fit, store, restore, fit_for))


def _settings(family: Response) -> dict[str, np.ndarray]:
    values = field_values(family)
    return {name: np.array(values[name], float, ndmin=1) for name in values if name != "link_name"}


def _restore_family(options: GlmOptions) -> Response:
    if options.family not in OTHER_RESPONSES:
        return read_family(options.family, options.link)
    kind = OTHER_RESPONSES[options.family]
    family = kind(kind.links[0])
    require(options.settings.keys() == _settings(family).keys(), "the family has its settings")
    settings: dict[str, Any] = {}
    for name, values in options.settings.items():
        is_tuple = isinstance(getattr(family, name), tuple)
        is_numbers = values.ndim == 1 and values.dtype == float
        require(is_numbers and (is_tuple or len(values) == 1), "the family's settings are numbers")
        settings[name] = tuple(values.tolist()) if is_tuple else values.item()
    family = replace(family, **settings)
    require(family.has_valid_settings, "the family's settings are possible")
    return family


def require_options(rows: RegressionData, family: Response) -> None:
    """Refuse restored rows whose further columns, levels or noise formula do not suit the family."""
    columns = rows.response_columns.keys() - set(family.optional_columns)
    require(columns == set(family.columns), "the response has the family's columns")
    require(
        family.is_in_glm or rows.response_columns.keys() <= rows.sources.keys(), "those are known"
    )
    require(
        (rows.levels is not None) == (family.outcome in ("ordered", "unordered")), "levels suit"
    )
    require("noise" not in rows.parts or family.parameter_names, "the family has a noise")
