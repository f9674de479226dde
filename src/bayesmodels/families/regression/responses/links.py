"""Links for a probability. Each gives both tails in logs, so that neither rounds to zero."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand, special


@dataclass(frozen=True)
class Link:
    """A link between a probability p and a linear predictor eta."""

    inverse_name: str
    from_tails: Callable[[Operand, Operand], Operand]
    """Gives eta from p and 1 - p."""
    log_p: Callable[[Operand, Arithmetic], Operand]
    """Gives log p from eta."""
    log_slope: Callable[[Operand, Arithmetic], Operand]
    """Gives log(dp / d eta) from eta."""
    unit: float
    """The change in eta that does about as much as a change of one in the log odds."""
    skewed_log_q: Callable[[Operand, Arithmetic], Operand] | None = None
    """Gives log(1 - p) for a link that is not symmetric."""
    direct_p: Callable[[Array], Array] | None = None
    """Gives p from eta in NumPy, if that is faster than by its log."""

    def of(self, p: Operand, q: Operand = None) -> Operand:
        """Return eta at the probability `p`. `q` is 1 - p, if that is known to more digits."""
        with np.errstate(all="ignore"):
            return self.from_tails(p, 1 - p if q is None else q)[()]

    def log_q(self, eta: Operand, xp: Arithmetic) -> Operand:
        """Return log(1 - p) at eta."""
        return self.skewed_log_q(eta, xp) if self.skewed_log_q else self.log_p(-eta, xp)

    def log_outcome(self, y: Operand, eta: Operand, xp: Arithmetic) -> Operand:
        """Return the log probability of an outcome `y` of 0 or 1."""
        if self.skewed_log_q:
            return y * self.log_p(eta, xp) + (1 - y) * self.log_q(eta, xp)
        return self.log_p((2 * y - 1) * eta, xp)

    def q(self, eta: Array) -> Array:
        """Return 1 - p at eta, for NumPy arrays."""
        with np.errstate(over="ignore"):
            return np.exp(self.log_q(eta, NUMPY)) if self.skewed_log_q else self.p(-eta)

    def p(self, eta: Array) -> Array:
        """Return the probability at eta, for NumPy arrays."""
        with np.errstate(over="ignore"):
            return self.direct_p(eta) if self.direct_p else np.exp(self.log_p(eta, NUMPY))


LINKS = {
    "logit": Link(
        "logistic",
        lambda p, q: np.log(p) - np.log(q),
        lambda eta, xp: -xp.softplus(-eta),
        lambda eta, xp: -eta - 2 * xp.softplus(-eta),
        1.0,
        direct_p=lambda eta: 1 / (1 + np.exp(-eta)),
    ),
    "probit": Link(
        "Phi",
        lambda p, q: np.sign(q - p) * special("ndtri")(np.minimum(p, q)),
        lambda eta, xp: xp.log_ndtr(eta),
        lambda eta, xp: -(eta**2 + np.log(2 * np.pi)) / 2,
        0.6,
        direct_p=special("ndtr"),
    ),
    "cloglog": Link(
        "inverse_cloglog",
        lambda p, q: np.log(-np.where(p < q, np.log1p(-p), np.log(q))),
        lambda eta, xp: xp.log1mexp(-xp.exp(eta)),
        lambda eta, xp: eta - xp.exp(eta),
        0.75,
        lambda eta, xp: -xp.exp(eta),
    ),
}
LOGIT = LINKS["logit"]
