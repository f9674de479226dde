"""Where each of a model's observed variables lies among its rows."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record


@record(eq=True)
class Part:
    """One observed variable. Each of its log likelihood terms is a row."""

    name: str
    shape: tuple[int, ...]
    batch: int
    """How many leading axes count rows. The rest are one row's columns."""
    dims: tuple[str, ...]
    discrete: bool

    @property
    def rows(self) -> int:
        return prod(self.shape[: self.batch])

    @property
    def width(self) -> int:
        return prod(self.shape[self.batch :])


def spans(parts: Sequence[Part]) -> Iterator[tuple[Part, slice]]:
    """Each part, with its rows."""
    start = 0
    for part in parts:
        yield part, slice(start, start := start + part.rows)


def as_rows(parts: Sequence[Part], draws: Mapping[str, Array]) -> Array:
    """Draws of each observed variable, as (draws, rows, columns). A short row ends in zeros."""
    width = max(part.width for part in parts)
    tables = [draws[part.name].reshape(len(draws[part.name]), -1, part.width) for part in parts]
    return np.concatenate(
        [np.pad(t, ((0, 0), (0, 0), (0, width - t.shape[2]))) for t in tables], axis=1
    )
