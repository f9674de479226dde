"""What either kind of model comes down to: some unknowns, and their places in the matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.engines.declared.parameters import Coords, Derived, Formula, Parameter

BREAKS = ("outlier_rate", "sigma_outlier", "shift_rate", "sigma_shift")
"""The unknowns of a model with breaks, as its filter takes them."""


class Matrices(NamedTuple):
    """A system, as the kernels hold it:

    z_t = transition z_(t-1) + drift + process_root e_t          z_1 = start + start_root e_1
    y_t = observation z_t + offset + x_t' coef + noise_sd * e'_t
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
        shapes: Any = (m, m), (m, m), (m, m), (p, m), m, m, p, p, regressors
        return cls._make(map(np.zeros, shapes))


@dataclass(frozen=True, eq=False)
class Entries:
    """Some cells of one of the `Matrices`, and the unknown or the formula that fills them."""

    part: str
    cells: Any
    source: str | Formula

    def values(self, unknowns: Mapping[str, Any], xp: ModuleType) -> Any:
        return unknowns[self.source] if isinstance(self.source, str) else self.source(unknowns, xp)


type Learned = Parameter | Derived | Entries


@dataclass(frozen=True, eq=False)
class Layout:
    known: Matrices
    """Its learned cells may hold anything."""
    declared: Sequence[Learned]
    components: Mapping[str, Array]
    """The combinations of states that users are shown. A "level" takes in the offset."""
    lags: int = 0
    """How many of the last states are an autoregression."""
    centre: Array = field(default_factory=lambda: np.empty(0))
    """What is taken from the regressors before the kernels see them."""
    local_seasons: Mapping[str, Callable[[float], Array]] = field(default_factory=dict)
    """The components that follow the local clock, each as its view of so many steps back."""
    carries_noise: bool = False
    """Whether the last states, one for each series, are the observation noise."""
    notes: tuple[str, ...] = ()
    turning: Sequence[int] = ()
    """The first of each pair of states that only rotates, with equal noise in every direction."""
    log: bool = False
    """Whether the system describes the log of the series."""
    breaks: bool = False

    @cached_property
    def unknowns(self) -> list[Parameter]:
        return [each for each in self.declared if isinstance(each, Parameter)]

    @cached_property
    def derived(self) -> list[Derived]:
        return [each for each in self.declared if isinstance(each, Derived)]

    @cached_property
    def entries(self) -> list[Entries]:
        return [each for each in self.declared if isinstance(each, Entries)]

    @cached_property
    def variables(self) -> list[Parameter | Derived]:
        """In the order of a summary."""
        unknowns, derived = self.unknowns, self.derived
        return [*unknowns, *derived] if self.lags else [*derived, *unknowns]

    @property
    def coords(self) -> Coords:
        return {dim: labels for each in self.variables for dim, labels in each.coords.items()}

    @cached_property
    def constants(self) -> Array:
        return np.concatenate([np.ravel(part) for part in self.known], dtype=float)

    @cached_property
    def sizes(self) -> Array:
        places, used = {}, 0
        for name, part in self.known._asdict().items():
            places[name] = np.arange(used, used + part.size).reshape(part.shape)
            used += part.size
        slots = [np.ravel(places[each.part][each.cells]) for each in self.entries]
        counts = [len(self.known.start), len(self.known.offset), len(self.known.coef), self.lags]
        return np.concatenate([counts, *slots], dtype=np.int64)

    def learned(self, draws: Draws) -> Array:
        """The learned entries: (draws, entries)."""
        count = count_draws(draws)
        parts = [np.reshape(each.values(draws, np), (count, -1)) for each in self.entries]
        return np.hstack([np.empty((count, 0)), *parts])

    def parameters(self, learned: Array) -> Array:
        """One row of `learned`, as the kernels take it."""
        return np.concatenate([learned, self.constants])

    def with_derived(self, draws: Draws) -> dict[str, Array]:
        return {**draws} | {each.name: each.formula(draws, np) for each in self.derived}
