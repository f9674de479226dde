"""The distribution of serial errors: their correlations, conditionals and simulation."""

from dataclasses import dataclass

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.serial_design import Links
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand

FARTHEST_GAP = 1e15
"""This stands for an infinite gap. It is so long that any correlation below one has vanished."""


@dataclass(frozen=True)
class CorrelationPrior:
    """A Beta prior for where rho lies between `least` and one. Its coordinate is the log odds of that."""

    beta: priors.Beta
    least: float

    def rho(self, log_odds: Array) -> Array:
        return self.least + (1 - self.least) / (1 + np.exp(-log_odds))

    def log_density(self, log_odds: Array) -> Array:
        from scipy.special import betaln

        a, b = self.beta.array("alpha", ()), self.beta.array("beta", ())
        return -a * np.logaddexp(0, -log_odds) - b * np.logaddexp(0, log_odds) - betaln(a, b)


def gap_terms(gaps: Array) -> tuple[Array, Array]:
    """Return what `correlations` needs of some gaps: each as a finite number, and cos(pi gap)."""
    finite = np.minimum(gaps, FARTHEST_GAP)
    return finite, np.cos(np.pi * (finite % 2))


def correlations(rho: Operand, gaps: Operand, cosines: Operand, xp: Arithmetic = NUMPY) -> Operand:
    """Return rho^gap, from arrays or graphs. For a negative rho it is the real part of that."""
    return xp.exp(gaps * xp.log(rho**2 + 1e-300) / 2) * (1 + (rho < 0) * (cosines - 1))


def at_gaps(rho: Array, gaps: Array) -> Array:
    """Return the correlation at each of (draws,) values of rho and (rows,) gaps. Shape (draws, rows)."""
    distinct, kinds = np.unique(gaps, return_inverse=True)
    return correlations(rho[:, None], *gap_terms(distinct))[:, kinds]


def between(before: Array, after: Array) -> tuple[Array, Array, Array]:
    """Describe an error given its two neighbours, from its correlations with them.

    It returns the weight of each neighbour in the error's mean, and the error's sd over sigma.
    """
    shared = 1 - (before * after) ** 2
    left, right = 1 - before**2, 1 - after**2
    return before * right / shared, after * left / shared, np.sqrt(left * right / shared)


def simulate(rho: Array, previous: Links, rng: np.random.Generator) -> Array:
    """Draw errors with an sd of one, for each of (draws,) values of rho. Shape (draws, rows).

    Each error is its own part plus a multiple of an earlier one. Every round folds that earlier one's
    equation into it, which doubles how far back it reaches.
    """
    carried, earlier = at_gaps(rho, previous.gaps), previous.rows
    errors = np.sqrt(1 - carried**2) * rng.standard_normal(carried.shape)
    is_open = np.isfinite(previous.gaps)
    while is_open.any():
        errors, carried = errors + carried * errors[:, earlier], carried * carried[:, earlier]
        is_open, earlier = is_open & is_open[earlier], earlier[earlier]
    return errors
