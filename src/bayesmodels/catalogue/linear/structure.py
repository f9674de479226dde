"""Every prior that `linear` takes, as a prior on the coefficients and one on the noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.linear.conditional import Conditional, FlatConditional, NormalConditional
from bayesmodels.catalogue.regression.compressed import Compressed
from bayesmodels.catalogue.regression.defaults import SHRINKAGE, Defaults
from bayesmodels.catalogue.regression.priors import (
    Scale,
    Shrinkage,
    noise_scale,
    shrinkage,
    sigma_scale,
)
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.errors import listing
from bayesmodels.priors.base import by_variable, unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective


@dataclass(frozen=True, eq=False)
class Conjugate:
    """coef ~ N(mean, sigma^2 precision^-1)."""

    mean: Array
    precision: Array


@dataclass(frozen=True, eq=False)
class Structure:
    coef: Shrinkage | Conjugate | priors.ScalarPrior
    noise: Scale

    @property
    def spread(self) -> Scale | None:
        """The prior sd of the shrunk coefficients, if there is one."""
        if isinstance(self.coef, Shrinkage) and (self.coef.shrunk or self.coef.spread.shown):
            return self.coef.spread
        return None

    @property
    def scales(self) -> list[Scale]:
        """The spread, if there is one, and then the noise."""
        return [self.spread, self.noise] if self.spread else [self.noise]

    @property
    def learned(self) -> list[Scale]:
        return [scale for scale in self.scales if scale.fixed_sd is None]

    @property
    def improper(self) -> list[str]:
        """The variables whose prior is improper."""
        named = {"coef": self.coef, **{scale.name: scale.prior for scale in self.scales}}
        return [name for name, prior in named.items() if not getattr(prior, "proper", True)]

    def sds(self, logs: Array) -> tuple[Array, Array]:
        """(tau, sigma), from rows that hold the log of each learned one."""
        columns = iter(np.exp(logs).T)
        *tau, sigma = (
            next(columns) if scale.fixed_sd is None else np.full(len(logs), scale.fixed_sd)
            for scale in self.scales
        )
        if isinstance(self.coef, Conjugate):
            return sigma, sigma
        return tau[0] if tau else np.ones(len(logs)), sigma

    def named(self, tau: Array, sigma: Array) -> dict[str, Array]:
        """The scales as posterior variables."""
        sds = [tau, sigma][-len(self.scales) :]
        shown = {s.name: sd**s.power for s, sd in zip(self.scales, sds, strict=True) if s.shown}
        return {"sigma": sigma} | shown

    def fixed_at(self, tau: float, sigma: float) -> "Structure":
        """The same prior, with its learned scales known."""
        coef = self.coef
        if isinstance(coef, Shrinkage):
            coef = replace(coef, spread=replace(coef.spread, prior=tau**coef.spread.power))
        return Structure(coef, replace(self.noise, prior=sigma**self.noise.power))

    def log_prior(self, coef: Array, sigma: float) -> float:
        """log p(coef | sigma), with any learned spread integrated out."""
        if isinstance(self.coef, Shrinkage):
            return self.coef.log_density(coef)
        if isinstance(self.coef, priors.ScalarPrior):
            return float(self.coef.log_density(coef).sum())
        gap, precision = (coef - self.coef.mean) / sigma, self.coef.precision
        constant = np.linalg.slogdet(precision)[1] / 2 - len(coef) * (np.log(sigma) + LOG_2PI / 2)
        return float(constant - gap @ precision @ gap / 2)

    def conditional(self, data: Compressed) -> Conditional | None:
        """The coefficients given the scales, unless their prior is neither normal nor flat."""
        coef, terms = self.coef, len(data.center)
        center, leading = np.zeros(terms), 0
        if isinstance(coef, Shrinkage):
            center, leading, pad = coef.center, coef.leading, (0, coef.shrunk)
            inverse = np.diag(coef.inverse) if coef.inverse.ndim == 1 else coef.inverse
            mean = inverse[:, :leading] @ coef.lead_mean
            root = inverse * np.pad(coef.lead_sd, pad, constant_values=1.0)
        elif isinstance(coef, Conjugate):
            mean, root = coef.mean.copy(), np.linalg.inv(np.linalg.cholesky(coef.precision)).T
        elif isinstance(coef, priors.Normal):
            mean, root = coef.array("mu", (terms,)), np.diag(coef.array("sigma", (terms,)))
        else:
            return FlatConditional(data) if isinstance(coef, priors.Flat) else None
        shift = data.center - center
        mean[0] += shift @ mean - data.level
        root[0] += shift @ root
        return NormalConditional(data, mean, root[:, :leading], root[:, leading:])


def completed(prior: Any, defaults: Defaults, model: str) -> Any:
    """The user's prior, with the default wherever it is silent."""
    if isinstance(prior := defaults.resolve(prior), Mapping):
        given = by_variable(prior, ("coef", "sigma"))
        if "coef" not in given:
            return replace(defaults.resolve(None), **given)
        return given if "sigma" in given else given | {"sigma": defaults.shrinkage.sigma}
    known = priors.Standardized | priors.NormalGamma | priors.Ridge
    if isinstance(prior, known) or is_objective(prior):
        return prior
    names = (SHRINKAGE, *OBJECTIVE)
    takes = f"NormalGamma, Ridge, {{'coef': ..., 'sigma': ...}}, or one of {listing(names)}"
    raise unusable_prior(prior, model, takes, names)


def structure_of(prior: Any, anchor: priors.Standardized | None, terms: int) -> Structure:
    """A completed prior's structure. `anchor` gives a `Ridge` the prior of its intercept."""
    if isinstance(prior, priors.Standardized):
        return Structure(shrinkage(prior, terms), sigma_scale(prior.sigma))
    if isinstance(prior, priors.Ridge) and anchor is not None:
        return Structure(shrinkage(anchor, terms, prior), noise_scale(anchor, prior))
    if isinstance(prior, priors.NormalGamma):
        coef = Conjugate(
            prior.array("mean", (terms,), "coef"), prior.matrix("precision", terms, "coef")
        )
        return Structure(
            coef,
            sigma_scale(priors.RootInverseGamma(prior.array("shape", ()), prior.array("rate", ()))),
        )
    if isinstance(prior, Mapping):
        prior["coef"].require_shape((terms,), "coef")
        return Structure(prior["coef"], sigma_scale(prior["sigma"]))
    # Jeffreys' rule, applied to all the parameters at once, has one more 1 / sigma for each term.
    exponent = {"flat": 0, "reference": -1, "jeffreys": -1 - terms}[prior]
    return Structure(
        priors.Flat(), sigma_scale(priors.PowerLaw(exponent) if exponent else priors.Flat())
    )
