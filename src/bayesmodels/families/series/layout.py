"""What every state-space model comes down to: some unknowns, and their places in the matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.engines.declared.parameters import Coords, Derived, Formula, Parameter, Real

BREAKS = ("outlier_rate", "sigma_outlier", "shift_rate", "sigma_shift")
"""The parameters of a model with breaks, in the order in which its particle filter takes them."""
LINEAR = ("coef", "coef_score", "calendar_score")
"""The unknowns in which the coefficients are linear. A score is one in units of its prior sd."""

STATES, SERIES, REGRESSORS, LAGS = range(4)
"""The places of these counts in `SystemLayout.sizes`."""
COUNTS = 4
"""How many such counts come first in it."""
ROUNDING_SHARE = 1e-13
"""Both filters take a sum to be zero if it is below this share of its terms: some 500 roundings."""

type Index = int | slice | Array | tuple[int | slice | Array, ...]
"""Some cells of an array, as NumPy indexes them."""


class Matrices(NamedTuple):
    """A system as the kernels hold it, with states z, regressors x and standard normal e and e':

        z_t = transition z_(t-1) + drift + process_root e_t          z_1 = start + start_root e_1
        y_t = observation z_t + offset + x_t' coef + noise_sd * e'_t

    The first three are (states, states), `observation` is (series, states), and the rest are vectors.
    """

    transition: Array
    process_root: Array
    start_root: Array
    observation: Array
    drift: Array
    start: Array
    offset: Array
    noise_sd: Array
    coef: Array

    @classmethod
    def zeros(cls, states: int, series: int, regressors: int) -> "Matrices":
        m, p = states, series
        shapes = (m, m), (m, m), (m, m), (p, m), (m,), (m,), (p,), (p,), (regressors,)
        return cls._make(map(np.zeros, shapes))


@dataclass(frozen=True, eq=False)
class MatrixCells:
    """Some cells of one of the `Matrices`, and the unknown or the formula that fills them."""

    part: str
    cells: Index
    source: str | Formula

    def values(self, unknowns: Mapping[str, Any], xp: ModuleType) -> Any:
        """Evaluate the cells from the unknowns, which are arrays or graphs of the library `xp`."""
        return unknowns[self.source] if isinstance(self.source, str) else self.source(unknowns, xp)


type Learned = Parameter | Derived | MatrixCells


@dataclass(frozen=True, eq=False)
class SystemLayout:
    """A model's matrices, with the unknowns that fill some of their cells."""

    known: Matrices
    """The fixed entries. The learned cells may hold anything."""
    declared: Sequence[Learned]
    components: Mapping[str, Array]
    """The weights on the states of each component that users see. A "level" takes in the offset."""
    lags: int = 0
    """How many of the last states are an autoregression."""
    centre: Array = field(default_factory=lambda: np.empty(0))
    """What is taken from the regressors before the kernels see them."""
    local_seasons: Mapping[str, Callable[[float], Array]] = field(default_factory=dict)
    """For each season that follows the local clock, the weights of its effect so many steps back."""
    carries_noise: bool = False
    """Whether the last states, one for each series, are the observation noise."""
    notes: tuple[str, ...] = ()
    rotating: Sequence[int] = ()
    """The first of each pair of states that only rotates, with equal noise in every direction."""
    log: bool = False
    """Whether the system describes the log of the series."""
    breaks: bool = False

    @cached_property
    def unknowns(self) -> list[Parameter]:
        return [item for item in self.declared if isinstance(item, Parameter)]

    @cached_property
    def derived(self) -> list[Derived]:
        return [item for item in self.declared if isinstance(item, Derived)]

    @cached_property
    def entries(self) -> list[MatrixCells]:
        return [item for item in self.declared if isinstance(item, MatrixCells)]

    @cached_property
    def variables(self) -> list[Parameter | Derived]:
        """The unknowns and what is derived from them, in the order of a summary."""
        unknowns, derived = self.unknowns, self.derived
        return [*unknowns, *derived] if self.lags else [*derived, *unknowns]

    @property
    def coords(self) -> Coords:
        return {
            dim: labels for variable in self.variables for dim, labels in variable.coords.items()
        }

    @cached_property
    def constants(self) -> Array:
        """All the known matrices, flattened and laid end to end."""
        return np.concatenate([np.ravel(part) for part in self.known], dtype=float)

    @cached_property
    def sizes(self) -> Array:
        """The numbers of states, series, regressors and AR lags, and then the `learned_places`."""
        places, used = {}, 0
        for name, part in self.known._asdict().items():
            places[name] = np.arange(used, used + part.size).reshape(part.shape)
            used += part.size
        slots = [np.ravel(places[entry.part][entry.cells]) for entry in self.entries]
        counts = [len(self.known.start), len(self.known.offset), len(self.known.coef), self.lags]
        return np.concatenate([counts, *slots], dtype=np.int64)

    @property
    def learned_places(self) -> Array:
        """Where each learned entry goes among the `constants`: (entries,)."""
        return self.sizes[COUNTS:]

    def learned(self, draws: Draws) -> Array:
        """Evaluate the learned entries at each draw: (draws, entries)."""
        count = count_draws(draws)
        parts = [np.reshape(entry.values(draws, np), (count, -1)) for entry in self.entries]
        return np.hstack([np.empty((count, 0)), *parts])

    @cached_property
    def linear(self) -> list[Real]:
        """The unbounded unknowns of which each number moves one coefficient, if they cover them all."""
        found = [p for p in self.unknowns if p.name in LINEAR and isinstance(p, Real)]
        return found if sum(p.size for p in found) == len(self.centre) else []

    def coefficients(self, draws: Draws) -> Array:
        """Evaluate the coefficients at each draw: (draws, regressors)."""
        return np.hstack(
            [entry.values(draws, np) for entry in self.entries if entry.part == "coef"]
        )

    def parameters(self, learned: Array) -> Array:
        """Join one row of `learned` to the constants, which gives the vector that the kernels take."""
        return np.concatenate([learned, self.constants])

    def with_derived(self, draws: Draws) -> dict[str, Array]:
        return {**draws} | {variable.name: variable.formula(draws, np) for variable in self.derived}
