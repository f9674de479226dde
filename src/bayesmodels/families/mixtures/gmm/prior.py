"""The prior of a mixture's components, in standard units, for every structure of covariance.

Each structure is an inverse Wishart on blocks: one for each component ("full"), one for them all
("tied"), or blocks of one cell with a diagonal entry's marginal ("diag" and "spherical").
"""

from typing import NamedTuple

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.values import ColumnUnits
from bayesmodels.numerics.factors import outer

type MixturePrior = (
    priors.NormalInverseWishart | priors.LearnedNormalInverseWishart | priors.Dirichlet
)
"""The prior of the measured columns or, in a table that has none, that of the levels."""

COVARIANCES = ("full", "tied", "diag", "spherical")
COMPONENTS = ("normal", "student_t")
KAPPA, NU, DF, SCALE = range(4)
"""Places in `shared`, the vector of the parameters that belong to no one component.

They are the precision of a mean relative to its rows, the inverse Wishart's degrees of freedom and
the Student t's. From `SCALE` on come the multiples of the scale's diagonal.
"""
MOST_CONCENTRATION = 1e12
"""Beyond this, rounding in the log-gammas of the Dirichlet's constant would show in the evidence."""
PSEUDOCOUNT = 1.0
"""Each component's probabilities of a column's levels are uniform beforehand."""
DF_PRIOR = 2.0, 0.1, 1.0
"""The shape, rate and floor of the t's degrees of freedom (Juárez and Steel 2010)."""


class Hyperprior(NamedTuple):
    """Any of the priors, in the one form that kernels take.

    An element of `shared` that is `learned` is Gamma(shape, rate) above its floor. Any other is
    fixed at its floor, as a normal component's df is at infinity.
    """

    centre: Array
    """The prior mean of each component's mean: (d,)."""
    scale: Array
    """The inverse Wishart's (d, d) scale, or the identity if the scale is learned."""
    learned: Array
    shapes: Array
    rates: Array
    floors: Array
    block: int
    """The side of a block of the covariance: d, or 1 if it is diagonal."""
    tied: bool
    spherical: bool
    level_starts: Array
    """Where each categorical column's levels start among all the levels, and where the last end."""
    pseudocount: float
    """The parameter of the symmetric Dirichlet prior of each such column's probabilities."""

    @classmethod
    def of(
        cls,
        prior: MixturePrior,
        units: ColumnUnits,
        covariance: str,
        components: str,
        level_starts: Array,
    ) -> "Hyperprior":
        """Put a user's prior into standard units, for this structure and kind of component."""
        if isinstance(prior, priors.Dirichlet):
            return cls(
                centre=np.zeros(0),
                scale=np.eye(0),
                learned=np.zeros(SCALE + 1, bool),
                shapes=np.zeros(SCALE + 1),
                rates=np.zeros(SCALE + 1),
                floors=np.array([1.0, 1.0, np.inf, 1.0]),
                block=1,
                tied=False,
                spherical=False,
                level_starts=level_starts,
                pseudocount=float(prior.array("a", ())),
            )
        d = len(units.unit)
        variances = units.unit**2
        spherical = covariance == "spherical"
        block = d if covariance in ("full", "tied") else 1
        # A row for each element of `shared`: its shape, rate and floor. A shape of zero fixes it.
        scale, gammas = np.eye(d), np.zeros((SCALE + d, 3))
        gammas[:, 2] = 1.0, prior.nu, np.inf, *np.ones(d)
        if isinstance(prior, priors.NormalInverseWishart):
            gammas[KAPPA, 2] = prior.kappa
            scale = prior.matrix("scale", d, "x") / outer(units.unit)
            scale = scale if block > 1 else np.diag(np.diag(scale))
            scale = np.eye(d) * np.trace(scale) / d if spherical else scale
        else:
            gammas[KAPPA] = prior.kappa_shape, prior.kappa_rate, 0.0
            gammas[SCALE:, 0] = prior.scale_shape
            gammas[SCALE:, 1] = prior.array("scale_rate", (d,), "x") * variances
            gammas[SCALE:, 2] = prior.array("scale_floor", (d,), "x") / variances
            if spherical:
                gammas[SCALE, 1:] = 1 / np.mean(1 / gammas[SCALE:, 1]), gammas[SCALE:, 2].mean()
        if isinstance(prior, priors.PooledNormalInverseWishart):
            gammas[NU, :2] = prior.nu_shape, prior.nu_rate
        if components == "student_t":
            gammas[DF] = DF_PRIOR
        shapes, rates, floors = gammas[: SCALE + (1 if spherical else d)].T.copy()
        centre = units.standard(prior.array("mean", (d,), "x"))
        structure = block, covariance == "tied", spherical
        return cls(
            centre, scale, shapes > 0, shapes, rates, floors, *structure, level_starts, PSEUDOCOUNT
        )

    @property
    def level_columns(self) -> Array:
        """The categorical column to which each level belongs, counted from zero: (levels,)."""
        return np.repeat(np.arange(len(self.level_starts) - 1), np.diff(self.level_starts))

    def log_shares(self, counts: Array) -> Array:
        """Turn (..., levels) counts into the log of each level's share of its column."""
        return np.log(counts / (counts @ (self.level_columns[:, None] == self.level_columns)))

    def copies(self, k: int) -> int:
        """Return how many times each free entry stands in the covariances of k components."""
        return k if self.tied else len(self.centre) if self.spherical else 1

    def n_parameters(self, k: int) -> int:
        """Count the free parameters of k components, without their weights."""
        d, of_levels = len(self.centre), int(np.sum(np.diff(self.level_starts) - 1))
        of_covariances = k * d * (self.block + 1) // 2 // self.copies(k)
        return k * (d + of_levels) + of_covariances + int(self.learned[DF])

    def first_guess(self, variance: float) -> Array:
        """Return values of `shared` from which to start, for round clusters with this variance."""
        excess = np.full(len(self.floors), variance)
        excess[:SCALE] = min(variance, 0.1), self.floors[NU] / 2, 8.0
        return self.floors + self.learned * excess
