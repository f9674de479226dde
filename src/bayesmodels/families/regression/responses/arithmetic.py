"""The functions in which a density is written once, to run on arrays or build a PyTensor graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.special import log_rising

type Operand = Any
"""A NumPy array, a number or a PyTensor variable. The three share no static type."""


def sum_of_products(weights: Sequence[Operand], values: Sequence[Operand]) -> Operand:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))


@dataclass(frozen=True)
class Arithmetic:
    """The elementwise functions of one backend. Densities take it as their argument `xp`."""

    exp: Callable[[Operand], Operand]
    log: Callable[[Operand], Operand]
    log1p: Callable[[Operand], Operand]
    softplus: Callable[[Operand], Operand]
    """log(1 + exp(x)), without overflow."""
    log1mexp: Callable[[Operand], Operand]
    """log(1 - exp(x)), for x below zero."""
    log_ndtr: Callable[[Operand], Operand]
    """The log of the standard normal distribution function."""
    gammaln: Callable[[Operand], Operand]
    log_rising: Callable[[Operand, Operand], Operand]
    """log Gamma(start + steps) - log Gamma(start), accurate however large the start."""
    take: Callable[[Operand, Operand], Operand]
    """Pick values along the last axis by whole-number positions, which are clipped to its range."""
    data: Callable[[Array], Operand]
    """Convert a NumPy array to an operand of this backend."""
    combination: Callable[[Sequence[Operand], Sequence[Operand]], Operand] = sum_of_products
    """Sum the products of some weights and as many values. The values all have one shape."""


def _combination(weights: Sequence[Array], values: Sequence[Array]) -> Array:
    """Sum the products, as one matrix product where the weights vary by point and the values by row."""
    if np.ndim(values[0]) == 1 and all(np.shape(weight)[1:] == (1,) for weight in weights):
        return np.hstack(np.broadcast_arrays(*weights)) @ np.array(values)
    return sum_of_products(weights, values)


def _softplus(x: Array) -> Array:
    """Compute log(1 + exp(x)), several times as fast as `logaddexp`, which is not vectorised."""
    result = np.asarray(np.abs(x), dtype=float)
    np.log1p(np.exp(np.negative(result, out=result), out=result), out=result)
    result += np.maximum(x, 0.0)
    return result


def _log1mexp(x: Array) -> Array:
    """Compute log(1 - exp(x)) by the more accurate form on each side of -log 2 (Maechler 2012)."""
    with np.errstate(all="ignore"):
        return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def special(name: str) -> Callable[[Array], Array]:
    """Return a function of `scipy.special`, which is imported only when it is first called."""

    def function(x: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


NUMPY = Arithmetic(
    np.exp,
    np.log,
    np.log1p,
    _softplus,
    _log1mexp,
    special("log_ndtr"),
    special("gammaln"),
    log_rising,
    lambda values, places: values.take(places.astype(int), axis=-1, mode="clip"),
    np.asarray,
    _combination,
)


def single(values: Operand) -> Operand:
    """Convert an array of floats to single precision. Anything else is left as it is."""
    is_floats = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    return values.astype(np.float32, copy=False) if is_floats else values


def _log1p_by_log(x: Array) -> Array:
    """Compute log(1 + x) from the log, and put back what rounding 1 + x loses (Goldberg 1991)."""
    rounded = 1 + x
    return np.log(rounded) + (x - (rounded - 1)) / rounded


def _log1mexp_by_exp(x: Array) -> Array:
    """Compute log(1 - exp(x)), by a series near zero, where three terms give single precision."""
    return np.log(np.where(x > -0.02, -x * (1 + x * (1 / 2 + x / 6)), 1 - np.exp(x)))


SINGLE = replace(
    NUMPY,
    log1p=_log1p_by_log,
    softplus=lambda x: _log1p_by_log(np.exp(-(size := np.abs(x)))) + (x + size) / 2,
    log1mexp=_log1mexp_by_exp,
)
"""For single precision, in which NumPy vectorises exp and log on any processor, but no other function."""
