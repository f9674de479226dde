"""Every prior that `normal` takes, in one form, with the conditionals that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.normal.beliefs import Belief, Certain, UnknownCov, UnknownMean
from bayesmodels.catalogue.normal.compressed import Compressed, Moments
from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.errors import DataError
from bayesmodels.numerics.factors import log_diagonal, outer, whitener

MOST_EM_STEPS = 5_000


@dataclass(frozen=True, eq=False)
class Structure:
    """`mean` and `cov` hold what is known.

    An unknown cov has the density |cov|^-(nu + d + 1)/2 exp(-trace(scale / cov) / 2). An unknown
    mean is N(centre, cov / kappa) if kappa is above zero, else N(centre, sd^2), or flat without one.
    """

    mean: Array | None
    cov: Array | None
    centre: Array
    kappa: float
    sd: Array | None
    scale: Array
    nu: float

    @property
    def unknown(self) -> list[str]:
        return list(self.named(None, None))

    @property
    def improper(self) -> list[str]:
        lacking = self.named(not self.kappa and self.sd is None, not self.scale.any())
        return [name for name, lacks in lacking.items() if lacks]

    def named[T](self, of_mean: T, of_cov: T) -> dict[str, T]:
        """These two by name, without any that belongs to something known."""
        both = ("mean", self.mean, of_mean), ("cov", self.cov, of_cov)
        return {name: value for name, known, value in both if known is None}

    @cached_property
    def belief(self) -> Belief | None:
        """The prior as a conjugate distribution, if it is one."""
        if self.cov is not None and self.mean is not None:
            return Certain(self.mean, self.cov)
        if self.cov is not None:
            root = np.linalg.cholesky(self.cov)
            own = self.kappa * np.eye(len(root)) + root.T @ self._precision @ root
            return UnknownMean(self.centre, own, self.cov)
        if self.mean is not None:
            return self._of_cov._replace(centre=self.mean)
        if self.sd is not None:
            return None
        # A flat mean lacks the |cov|^-1/2 that the conjugate one brings.
        return UnknownCov(self.centre, self.kappa, self.scale, self.nu - (not self.kappa))

    def mean_conditional(self, precision: Array, seen: Moments) -> tuple[Array, Array]:
        """The centre and variance of the mean, given the inverse of cov."""
        prior = self.kappa * precision + self._precision
        variance = np.linalg.inv(prior + seen.rows * precision)
        return seen.mean + variance @ prior @ (self.centre - seen.mean), variance

    def cov_conditional(self, mean: Array, seen: Moments) -> tuple[Array, float]:
        """The scale and degrees of freedom of cov, given the mean."""
        scale = self.scale + seen.about(mean) + self.kappa * outer(mean - self.centre)
        return scale, self.nu + seen.rows + (self.kappa > 0)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        if self.improper:
            raise ValueError("An improper prior cannot be drawn from.")
        if self.belief is not None:
            return self.belief.sample(size, rng)
        assert self.sd is not None
        covs = self._of_cov.sample(size, rng)["cov"]
        return {"mean": rng.normal(self.centre, self.sd, covs.shape[:2]), "cov": covs}

    def log_density(self, mean: Array, root: Array) -> Array:
        """The prior at (draws, d) means and roots of the precision."""
        d, half_log_det = len(self.scale), -log_diagonal(root)
        total, gap = np.zeros(len(mean)), mean - self.centre
        if self.cov is None:
            trace = (root @ self.scale * root).sum(axis=(1, 2))
            total -= (self.nu + d + 1) * half_log_det + trace / 2
            total -= 0.0 if "cov" in self.improper else self._of_cov.log_normaliser
        if self.kappa:
            squares = self.kappa * (np.einsum("sij,sj->si", root, gap) ** 2).sum(axis=1)
            total += (d * (np.log(self.kappa) - LOG_2PI) - squares) / 2 - half_log_det
        elif self.sd is not None:
            total -= (((gap / self.sd) ** 2 + LOG_2PI) / 2 + np.log(self.sd)).sum(axis=1)
        return total

    def mode(self, data: Compressed, cov: Array) -> tuple[Array, Array, bool]:
        """The posterior mode by EM, starting from `cov`, and whether it converged."""
        mean = data.origin if self.mean is None else self.mean
        cov, d = cov if self.cov is None else self.cov, len(cov)
        for _ in range(MOST_EM_STEPS):
            whiten, last = whitener(cov), (mean, cov)
            seen = data.expected(mean, precision := whiten.T @ whiten)
            if self.mean is None:
                mean = self.mean_conditional(precision, seen)[0]
            if self.cov is None:
                scale, nu = self.cov_conditional(mean, seen)
                cov = scale / (nu + d + 1)
            # Each change is measured in the normal's own units, and against its own rounding.
            size, sd = np.abs(whiten), np.sqrt(np.diag(cov))
            moved = np.abs(whiten @ (mean - last[0])) - 1e-15 * size @ (np.abs(mean) + sd)
            grown = np.abs(whiten @ (cov - last[1]) @ whiten.T) - 1e-15 * (size @ sd).max() ** 2
            if max(moved.max(), grown.max()) < 1e-9:
                return mean, cov, True
        return mean, cov, False

    @property
    def _of_cov(self) -> UnknownCov:
        return UnknownCov(self.centre, np.inf, self.scale, self.nu)

    @cached_property
    def _precision(self) -> Array:
        return np.zeros_like(self.scale) if self.sd is None else np.diag(self.sd**-2.0)


def structure_of(prior: Any, mean: Array | None, cov: Array | None, d: int) -> Structure:
    """A completed prior's structure. What is known has no prior."""
    parts = prior if isinstance(prior, Mapping) else {"mean": prior, "cov": prior}
    centre, kappa, sd, scale = np.zeros(d), 0.0, None, np.zeros((d, d))
    if mean is None and isinstance(part := parts["mean"], priors.NormalInverseWishart):
        centre, kappa = part.array("mean", (d,), "x"), float(part.array("kappa", ()))
    elif mean is None and isinstance(part := parts["mean"], priors.Normal):
        centre, sd = part.array("mu", (d,), "x"), part.array("sigma", (d,), "x")
    if cov is not None:
        nu = 0.0
    elif isinstance(part := parts["cov"], priors.NormalInverseWishart):
        scale, nu = part.matrix("scale", d, "x"), float(part.array("nu", ()))
        if nu <= d - 1:
            raise DataError(f"With {d} columns the prior's nu must be above {d - 1}, not {nu:g}.")
    else:
        # Jeffreys' rule, applied to the mean and cov at once, has one more |cov|^-1/2.
        nu = {"flat": -d - 1.0, "reference": 0.0, "jeffreys": float(mean is None)}[part]
    return Structure(mean, cov, centre, kappa, sd, scale, nu)
