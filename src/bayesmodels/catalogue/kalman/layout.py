"""What either kind of model comes down to: some unknowns, and their places in the matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, count_draws

PARTS = (
    "transition",
    "process_root",
    "start_root",
    "observation",
    "drift",
    "start",
    "offset",
    "noise_sd",
    "coef",
)
"""In the order of `matrices.Matrices`."""

type Formula = Callable[[Mapping[str, Any], Any], Any]
"""(the unknowns, NumPy or `pytensor.tensor`) -> an array. It must allow a leading axis of draws."""


@dataclass(frozen=True, eq=False)
class Unknown:
    """A free variable. `guess` and `scale` have its shape, and only guide the search for it."""

    name: str
    kind: Literal["real", "positive", "correlation"]
    prior: priors.ScalarPrior
    guess: Array
    scale: Array | None = None
    dims: tuple[str, ...] = ()
    folded: Array | None = None
    """The elements of a real variable that are kept above zero, to settle a sign."""

    def __post_init__(self) -> None:
        if self.kind == "real" and not self.prior.signed:  # the prior rules out negative values
            size = np.maximum(np.abs(self.guess), np.asarray(self.scale))
            bounded = isinstance(self.prior, priors.Beta)
            object.__setattr__(self, "kind", "positive")
            object.__setattr__(self, "guess", np.full_like(size, 0.5) if bounded else size)


@dataclass(frozen=True, eq=False)
class Entries:
    """The cells of one part that a formula fills, in row-major order."""

    part: str
    cells: Any
    formula: Formula


def variable(name: str) -> Formula:
    return lambda values, xp: values[name]


@dataclass(frozen=True, eq=False)
class Layout:
    known: Mapping[str, Array]
    """Every one of `PARTS`. Its learned cells may hold anything."""
    entries: Sequence[Entries]
    unknowns: Sequence[Unknown]
    components: Mapping[str, Array]
    """The combinations of states that users are shown."""
    derived: Mapping[str, tuple[tuple[str, ...], Formula]] = field(default_factory=dict)
    """Further posterior variables, with their dims."""
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    lags: int = 0
    centre: Array = field(default_factory=lambda: np.empty(0))
    """What is taken from the regressors before the kernels see them."""
    carries_noise: bool = False
    """Whether the last states, one for each series, are the observation noise."""
    notes: tuple[str, ...] = ()

    @cached_property
    def constants(self) -> Array:
        return np.concatenate([np.ravel(self.known[part]) for part in PARTS], dtype=float)

    @cached_property
    def sizes(self) -> Array:
        series, states = self.known["observation"].shape
        places, used = {}, 0
        for part in PARTS:
            size = self.known[part].size
            places[part] = np.arange(used, used + size).reshape(self.known[part].shape)
            used += size
        slots = [np.ravel(places[each.part][each.cells]) for each in self.entries]
        counts = [states, series, len(self.known["coef"]), self.lags]
        return np.concatenate([counts, *slots], dtype=np.int64)

    def learned(self, draws: Draws) -> Array:
        """The learned entries: (draws, entries)."""
        count = count_draws(draws)
        parts = [np.reshape(each.formula(draws, np), (count, -1)) for each in self.entries]
        return np.hstack([np.empty((count, 0)), *parts])

    def parameters(self, learned: Array) -> Array:
        """One row of `learned`, as the kernels take it."""
        return np.concatenate([learned, self.constants])

    def with_derived(self, draws: Draws) -> dict[str, Array]:
        return {**draws} | {name: formula(draws, np) for name, (_, formula) in self.derived.items()}
