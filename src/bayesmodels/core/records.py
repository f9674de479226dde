"""Frozen dataclasses that can be saved without pickle: priors, methods and users' models."""

import dataclasses
from collections.abc import Callable
from typing import Any, dataclass_transform

TAGS: dict[type, str] = {}
"""The classes that a file may name, each with its tag."""


def field_values(value: Any) -> dict[str, Any]:
    """Return a record's fields by name, without anything that it has cached."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record[T](tag: str | None = None, *, eq: bool = False) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass and, given a `tag`, one that a file may name.

    Its fields may hold numbers, text, arrays, pandas objects, tuples, lists, dictionaries, priors,
    tables and other records. They are saved by name, unless their metadata say `"saved": False`.
    Records compare by identity, as most hold arrays; `eq=True` compares their fields.
    """

    def register(cls: type[T]) -> type[T]:
        inherits_repr = any("__repr__" in vars(base) for base in cls.__mro__[1:-1])
        made = dataclasses.dataclass(frozen=True, eq=eq, repr=not inherits_repr)(cls)
        # Cached properties may hold compiled code, which does not pickle.
        made.__getstate__ = field_values  # type: ignore[method-assign, assignment]
        if tag is not None:
            TAGS[made] = tag
        return made

    return register
