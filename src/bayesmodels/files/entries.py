"""How each entry's problem becomes options, data and a prior, and comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayesmodels.files import document
from bayesmodels.files.document import require
from bayesmodels.files.public import built, named
from bayesmodels.problem.outside import Model, Outside, as_problem

EXTEND = "extend"


@dataclass(frozen=True)
class Entry:
    name: str
    problems: tuple[type, ...]
    fit: type
    store: Callable[[Any], tuple[Any, Any, Any]]
    """From a problem, its options, its data and the prior in force."""
    restore: Callable[[Any, Any, Any], Any]
    """The problem again, from those as plain values. It raises an error at anything amiss."""


ENTRIES: dict[str, Entry] = {}
"""An entry adds itself when it is imported, so it is here before any of its fits exists."""


def register(entry: Entry) -> None:
    ENTRIES[entry.name] = entry


def stored(problem: Any) -> document.Model:
    """Any problem that is not an entry's is a user's record, which holds its own data."""
    for entry in ENTRIES.values():
        if type(problem) in entry.problems:
            options, data, prior = entry.store(problem)
            return document.Model(entry.name, options, data, named(prior))
    own = problem.model if isinstance(problem, Outside) else problem
    return document.Model(EXTEND, None, named(own), None)


def restored(model: document.Model) -> Any:
    """The inverse of `stored`."""
    if model.entry == EXTEND:
        own = built(model.data)
        require(isinstance(own, Model), "it holds a model")
        return as_problem(own)
    return ENTRIES[model.entry].restore(model.options, model.data, built(model.prior))
