"""Conversion between objects and their names, for the only classes that a file may name.

Those are the public values, such as priors and methods, and the records that users register.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from bayesmodels.core.records import TAGS
from bayesmodels.engines.choice import ENGINES
from bayesmodels.errors import StorageError
from bayesmodels.files.values import Named
from bayesmodels.priors import Prior

_OTHER_VALUES = ("System", "Table", "Description", "Observed", "Evidence")
"""The public classes, apart from priors and methods, that a saved model may hold."""


def named(value: Any) -> Any:
    """Replace each public value or user's record, at any depth, by its `Named` description."""
    if type(value) in TAGS and (not _is_ours(kind := type(value)) or _is_public(kind)):
        fields = {name: named(getattr(value, name)) for name in _saved_fields(kind)}
        return Named(kind.__name__ if _is_ours(kind) else TAGS[kind], fields, _is_ours(kind))
    return _mapped(named, value)


def built(value: Any) -> Any:
    """Build the objects that `named` described. Each class checks its arguments as usual."""
    if not isinstance(value, Named):
        return _mapped(built, value)
    if value.built_in:
        classes = {kind.__name__: kind for kind in TAGS if _is_ours(kind) and _is_public(kind)}
    else:
        classes = {tag: kind for kind, tag in TAGS.items() if not _is_ours(kind)}
    if value.name not in classes:
        cure = "If it is your own model, import the module that defines it before loading."
        raise StorageError(
            f"The file holds a {value.name!r:.100}, which is not defined here. "
            f"{'It may be from a later release.' if value.built_in else cure}"
        )
    if others := value.fields.keys() - _saved_fields(classes[value.name]):
        raise ValueError(f"a saved {value.name} has no {min(others)!r:.100}")
    return classes[value.name](**built(value.fields))


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the members of a mapping, list or tuple.

    A sequence in which nothing changes is returned itself, so that a `Labelled` keeps its labels.
    """
    if isinstance(value, Mapping):
        return {key: function(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = list(map(function, value))
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return items if isinstance(value, list) else tuple(items)
    return value


def _saved_fields(kind: type) -> list[str]:
    return [f.name for f in dataclasses.fields(kind) if f.init and f.metadata.get("saved", True)]


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("bayesmodels.")


def _is_public(kind: type) -> bool:
    return issubclass(kind, Prior) or kind in ENGINES.values() or kind.__name__ in _OTHER_VALUES
