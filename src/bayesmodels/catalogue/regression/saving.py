"""Regressions in a file."""

from dataclasses import dataclass
from typing import Any

from bayesmodels import priors
from bayesmodels.catalogue.regression.defaults import Defaults
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.responses import NORMAL, read_family
from bayesmodels.files import data as stored
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.files.public import built, named


@dataclass(frozen=True, eq=False)
class SavedDefaults(Defaults):
    """A saved prior is complete, so nothing is taken from the data again."""

    saved: Any
    """What a `Ridge` left to the default."""

    @property
    def default(self) -> priors.Standardized:
        raise ValueError("its prior is not complete")

    @property
    def shrinkage(self) -> priors.Standardized:
        prior = built(self.saved)
        require(isinstance(prior, priors.Standardized), "its prior is complete")
        return prior

    def resolve(self, prior: Any) -> Any:
        """It is in the order of the terms already."""
        return self.default if prior is None else prior


class LinearOptions(Part):
    hyper: Any
    ridge_defaults: Any
    """The prior of whatever a `Ridge` is silent about."""


class GlmOptions(Part):
    family: str
    offset: str | None
    """The column that it came from, if that was named."""
    ridge_defaults: Any


def register_regression(kind: type[Regression], fit: type) -> None:
    """Let the fits of `linear` or `glm` be saved."""
    linear = kind.entry == "linear"

    def store(problem: Regression) -> tuple[Part, stored.Regression, Any]:
        anchor = named(problem.anchor)
        options: Part = GlmOptions(problem.family, problem.offset_name, anchor)
        options = LinearOptions(problem.hyper, anchor) if linear else options
        return options, stored.store_regression(problem.data), problem.prior

    def restore(options: Any, data: Any, prior: Any) -> Regression:
        options = read(options, LinearOptions if linear else GlmOptions)
        rows = stored.restore_regression(read(data, stored.Regression))
        defaults = SavedDefaults(rows, options.ridge_defaults)
        if linear:
            require(rows.offset is None, "a linear regression has no offset")
            return kind.checked(rows, NORMAL, prior, options.hyper, None, defaults)
        family = read_family(options.family)
        return kind.checked(rows, family, prior, "integrate", options.offset, defaults)

    register(Entry(kind.entry, (kind,), fit, store, restore))
