"""Wrapping a user's own five-member model as a `Problem`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.errors import DataError, listing
from bayesmodels.problem.base import Problem
from bayesmodels.problem.values import Description, Observed, Predictive

if TYPE_CHECKING:
    import pymc as pm


_UNSUPPORTED_MEMBERS = ("joint_log_likelihood", "log_copies", "finish")
"""Members that would change what a model's scores mean, so that ignoring them would be wrong."""


@runtime_checkable
class Model(Protocol):
    """The five members that a model needs. Make it a `record` and its fits can be saved.

    With a sixth, `subset(rows)`, which gives the same model on some of its rows, it can be refitted.
    """

    @property
    def description(self) -> Description: ...

    @property
    def observed(self) -> Observed: ...

    def build(self) -> "pm.Model": ...

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array: ...

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive: ...


@dataclass(frozen=True, eq=False)
class Outside(Problem):
    """A user's model as a `Problem`. The model holds its own data and prior."""

    model: Model
    prior = None

    def __post_init__(self) -> None:
        if unsupported := [name for name in _UNSUPPORTED_MEMBERS if hasattr(self.model, name)]:
            raise DataError(
                f"The model has {listing(unsupported)}, which five members cannot express. Subclass "
                "bayesmodels.extend.BaseProblem, as docs/architecture.md shows."
            )

    @property
    def data(self) -> Model | None:
        """The model itself, if it can be cut into rows for refits."""
        return self.model if callable(getattr(self.model, "subset", None)) else None

    def with_data(self, data: Model) -> Self:
        return type(self)(data)

    @cached_property
    def description(self) -> Description:
        return self.model.description

    @cached_property
    def observed(self) -> Observed:
        return self.model.observed

    def build(self) -> "pm.Model":
        return self.model.build()

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.model.log_likelihood(draws, rows)

    @property
    def predictive(self) -> Callable[..., Predictive]:
        """The model's own method, unwrapped so that its signature shows which options it takes."""
        return self.model.predictive


def as_problem(model: Model) -> Problem:
    """Wrap a user's model, unless it is a `Problem` already."""
    return model if isinstance(model, Problem) else Outside(model)
