"""The functions that a density is written in, for arrays or for a PyTensor graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.special import log_rising


@dataclass(frozen=True)
class Arithmetic:
    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]
    softplus: Callable[[Any], Any]
    log1mexp: Callable[[Any], Any]
    """log(1 - exp(x)), for x below zero."""
    log_ndtr: Callable[[Any], Any]
    gammaln: Callable[[Any], Any]
    log_rising: Callable[[Any, Any], Any]
    """log Gamma(start + steps) - log Gamma(start), accurate however large the start."""
    take: Callable[[Any, Any], Any]
    """From values along the last axis, those at whole-number positions, the nearest if beyond."""
    data: Callable[[Array], Any]
    """An array, as something to compute with."""


def _softplus(x: Array) -> Array:
    """Several times as fast as `logaddexp`, which has no vector instructions."""
    result = np.asarray(np.abs(x), dtype=float)
    np.log1p(np.exp(np.negative(result, out=result), out=result), out=result)
    result += np.maximum(x, 0.0)
    return result


def _log1mexp(x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def special(name: str) -> Callable[[Array], Array]:
    """A function of `scipy.special`, which is imported when it is first called."""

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
)
