"""The functions that a density is written in, for arrays or for a PyTensor graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Arithmetic:
    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]
    softplus: Callable[[Any], Any]
    gammaln: Callable[[Any], Any]
    where: Callable[[Any, Any, Any], Any]

    def log_rising(self, start: Any, steps: Any) -> Any:
        """log Gamma(start + steps) - log Gamma(start). For a large start, by Stirling's series."""
        end = start + steps
        series = (start - 0.5) * self.log1p(steps / start) + steps * (self.log(end) - 1)
        direct = self.gammaln(end) - self.gammaln(start)
        return self.where(start > 1e5, series - steps / (12 * start * end), direct)


def _gammaln(x: Any) -> Any:
    from scipy.special import gammaln

    return gammaln(x)


NUMPY = Arithmetic(np.exp, np.log, np.log1p, lambda x: np.logaddexp(0, x), _gammaln, np.where)
