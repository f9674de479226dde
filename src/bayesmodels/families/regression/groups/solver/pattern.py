"""Where the nonzero cells are in the sparse rows of the effects' precision, and of its factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array


@dataclass(frozen=True, eq=False)
class StagePattern:
    """The rows of one stage, which are the same for each of a level's effects.

    A row has a cell for each effect of its own level, and then its *links* to later effects.
    """

    width: int
    """The number of effects in a level."""
    starts: Array
    """Where each level's row starts among the cells, and where the last ends. Shape (levels + 1,)."""
    columns: Array
    """The position of each cell's effect, rising within a row."""

    @cached_property
    def own_cells(self) -> Array:
        """The cells of each level's own effects. Shape (terms, levels)."""
        return self.starts[:-1] + np.arange(self.width)[:, None]

    @cached_property
    def link_cells(self) -> Array:
        """All the other cells."""
        return np.delete(np.arange(len(self.columns)), self.own_cells.ravel())

    @cached_property
    def link_starts(self) -> Array:
        """Where each level starts among the links, and where the last ends."""
        return self.starts - self.width * np.arange(len(self.starts))

    @cached_property
    def link_columns(self) -> Array:
        """The position of each link's later effect."""
        return self.columns[self.link_cells]

    @cached_property
    def link_levels(self) -> Array:
        """The level of each link."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.link_starts))
