"""The registry of catalogue entries that can be saved, each with its own store and restore."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayesmodels.files import document
from bayesmodels.files.document import require
from bayesmodels.files.public import built, named
from bayesmodels.problem.outside import Model, Outside, as_problem

EXTEND = "extend"
"""The entry under which a user's own model, written with `bayesmodels.extend`, is saved."""


@dataclass(frozen=True)
class Entry:
    """How the problems of one catalogue entry are saved and restored."""

    name: str
    problems: tuple[type, ...]
    """The classes of the entry's problems. They are matched exactly, so a subclass must be listed."""
    fit: type
    """The class of a restored fit."""
    store: Callable[[Any], tuple[Any, Any, Any]]
    """Returns a problem's options, its data and the prior in force."""
    restore: Callable[[Any, Any, Any], Any]
    """Rebuilds the problem from those three, decoded. It raises an error at anything amiss."""
    fit_for: Callable[[Any], type] | None = None
    """If the class of a fit depends on its problem, the function that gives it, in place of `fit`."""


ENTRIES: dict[str, Entry] = {}
"""An entry adds itself when it is imported, so it is here before any of its fits exists."""


COLLECTIONS: dict[str, Callable[[list[Any], Any], Any]] = {}
"""For each result that is made of fits, the function that rebuilds it from them and its decoded data."""


def register(entry: Entry) -> None:
    ENTRIES[entry.name] = entry


def stored(problem: Any) -> document.SavedModel:
    """Describe a problem for saving. One that is no entry's is a user's record, with its own data."""
    for entry in ENTRIES.values():
        if type(problem) in entry.problems:
            options, data, prior = entry.store(problem)
            return document.SavedModel(entry.name, options, data, named(prior))
    record = problem.model if isinstance(problem, Outside) else problem
    return document.SavedModel(EXTEND, None, named(record), None)


def restored(model: document.SavedModel) -> Any:
    """Rebuild the problem that `stored` described."""
    if model.entry == EXTEND:
        record = built(model.data)
        require(isinstance(record, Model), "it holds a model")
        return as_problem(record)
    return ENTRIES[model.entry].restore(model.options, model.data, built(model.prior))
