"""Frozen values that can be saved without pickle.

A record's fields hold numbers, text, arrays, pandas objects, tuples, dictionaries and other
records. Its tag and field names are part of the file format: renaming one needs a migration.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, dataclass_transform

CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}


def field_values(value: Any) -> dict[str, Any]:
    """A record's fields by name, without anything that it has cached."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record[T](tag: str, *, eq: bool = False) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that is saved under `tag`.

    Records compare by identity, as most hold arrays; `eq=True` compares their fields.
    """

    def register(cls: type[T]) -> type[T]:
        inherits_repr = any("__repr__" in vars(base) for base in cls.__mro__[1:-1])
        made = dataclasses.dataclass(frozen=True, eq=eq, repr=not inherits_repr)(cls)
        # Cached properties may hold compiled code, which does not pickle.
        made.__getstate__ = field_values  # type: ignore[method-assign, assignment]
        CLASSES[tag], TAGS[made] = made, tag
        return made

    return register
