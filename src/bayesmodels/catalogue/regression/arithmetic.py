"""The functions that a density is written in, for arrays or for a PyTensor graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmodels.numerics.special import log_rising


@dataclass(frozen=True)
class Arithmetic:
    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]
    softplus: Callable[[Any], Any]
    gammaln: Callable[[Any], Any]
    log_rising: Callable[[Any, Any], Any]
    """log Gamma(start + steps) - log Gamma(start), accurate however large the start."""


def _gammaln(x: Any) -> Any:
    from scipy.special import gammaln

    return gammaln(x)


NUMPY = Arithmetic(np.exp, np.log, np.log1p, lambda x: np.logaddexp(0, x), _gammaln, log_rising)
