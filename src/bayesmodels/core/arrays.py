"""Array types and helpers shared by every layer."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Point = Mapping[str, Array]
"""One value of each variable."""
type Draws = Mapping[str, Array]
"""Many values of each variable, along the first axis."""
type Rows = slice | Array

LOG_2PI = float(np.log(2 * np.pi))
BLOCK_CELLS = 2**21


def blocks(length: int, cost: int) -> Iterator[slice]:
    """Slices that cover `length` items of `cost` cells each, a few megabytes at a time."""
    step = max(1, BLOCK_CELLS // max(1, cost))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def count_draws(draws: Draws) -> int:
    """How many draws there are. A model with no unknowns has one."""
    return len(next(iter(draws.values()))) if draws else 1


def take(draws: Draws, which: Rows) -> dict[str, Array]:
    """The chosen draws of every variable."""
    return {name: values[which] for name, values in draws.items()}


def thin(draws: Draws, most: int) -> dict[str, Array]:
    """At most `most` draws, evenly spread."""
    total = count_draws(draws)
    return take(draws, np.linspace(0, total - 1, min(most, total)).round().astype(int))


def as_draws(point: Point) -> dict[str, Array]:
    """A point as a single draw."""
    return {name: np.asarray(value)[None] for name, value in point.items()}


def merge_chains(chains: Draws) -> dict[str, Array]:
    """(chain, draw, ...) arrays as (chain * draw, ...) arrays."""
    return {
        name: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        for name, values in chains.items()
    }


def split_chains(draws: Draws, chains: int) -> dict[str, Array]:
    """The inverse of `merge_chains`."""
    return {
        name: values.reshape(chains, len(values) // chains, *values.shape[1:])
        for name, values in draws.items()
    }


def log_sum_exp(values: Array, axis: int | None = None) -> Any:
    """As SciPy's `logsumexp`, which costs several times more in our inner loops."""
    top = np.max(values, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + np.squeeze(top, axis=axis)


def log_mean_exp(values: Array) -> Any:
    """The log of the mean of exp(values) along the first axis."""
    return log_sum_exp(values, axis=0) - np.log(len(values))


def normal_log_density(x: Array | float, mean: Array | float, sd: Array | float) -> Array:
    """log N(x; mean, sd^2), broadcast."""
    return np.asarray(-0.5 * (((x - mean) / sd) ** 2 + LOG_2PI) - np.log(sd))


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """A generator for one purpose, so that no result depends on what was asked before it."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])
