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
"""A selection along an array's first axis."""

LOG_2PI = float(np.log(2 * np.pi))
BLOCK_CELLS = 2**21
"""The floats in one block of work: 16 MB, which is small beside memory but hides Python's overhead."""


def blocks(length: int, cost: int) -> Iterator[slice]:
    """Yield slices that cover `length` items of `cost` cells each, about `BLOCK_CELLS` at a time."""
    step = max(1, BLOCK_CELLS // max(1, cost))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def count_draws(draws: Draws) -> int:
    """Count the draws. A model with no unknowns has one."""
    return len(next(iter(draws.values()))) if draws else 1


def take(draws: Draws, which: Rows) -> dict[str, Array]:
    """Select the same draws of every variable."""
    return {name: values[which] for name, values in draws.items()}


def thin(draws: Draws, most: int) -> dict[str, Array]:
    """Select at most `most` draws, evenly spaced."""
    total = count_draws(draws)
    return take(draws, np.linspace(0, total - 1, min(most, total)).round().astype(int))


def as_draws(point: Point) -> dict[str, Array]:
    """Turn a point into a single draw, by giving each variable a first axis."""
    return {name: np.asarray(value)[None] for name, value in point.items()}


def merge_chains(chains: Draws) -> dict[str, Array]:
    """Reshape each variable from (chain, draw, ...) to (chain * draw, ...)."""
    return {
        name: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        for name, values in chains.items()
    }


def split_chains(draws: Draws, chains: int) -> dict[str, Array]:
    """Reshape each variable from (chain * draw, ...) to (chain, draw, ...)."""
    return {
        name: values.reshape(chains, len(values) // chains, *values.shape[1:])
        for name, values in draws.items()
    }


def log_sum_exp(values: Array, axis: int | None = None) -> Any:
    """Compute log(sum(exp(values))) without overflow.

    SciPy's `logsumexp` gives the same, but costs several times more in inner loops.
    """
    peak = np.max(values, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - peak).sum(axis=axis)) + np.squeeze(peak, axis=axis)


def log_mean_exp(values: Array) -> Any:
    """Compute log(mean(exp(values))) along the first axis, without overflow."""
    return log_sum_exp(values, axis=0) - np.log(len(values))


def normal_log_density(x: Array | float, mean: Array | float, sd: Array | float) -> Array:
    """Compute log N(x; mean, sd^2), broadcasting the arguments."""
    return np.asarray(-0.5 * (((x - mean) / sd) ** 2 + LOG_2PI) - np.log(sd))


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """Make a random generator for one purpose, so that no result depends on earlier calls."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])
