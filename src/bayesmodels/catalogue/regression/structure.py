"""Every prior that a regression takes, as one for the coefficients and one for each other parameter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.defaults import SHRINKAGE, WIDE, Defaults
from bayesmodels.catalogue.regression.priors import (
    Conjugate,
    Scale,
    Shrinkage,
    shrinkage,
    stated_g_prior,
)
from bayesmodels.catalogue.regression.responses import NORMAL, Response
from bayesmodels.core.arrays import Array
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.priors.base import by_variable, unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

_JOINT = (priors.Ridge, priors.Standardized)
"""The priors of `coef` that may cover `sigma` too."""


@dataclass(frozen=True, eq=False)
class Structure:
    coef: Shrinkage | Conjugate | priors.ScalarPrior
    own: dict[str, Scale]
    """The family's parameters, each as the power of a variable that has a prior or is fixed."""

    @property
    def spread(self) -> Scale | None:
        """The prior sd of the shrunk coefficients, if there is one."""
        if isinstance(self.coef, Shrinkage) and (self.coef.shrunk or self.coef.spread.shown):
            return self.coef.spread
        return None

    @property
    def noise(self) -> Scale:
        return self.own["sigma"]

    @property
    def scales(self) -> list[Scale]:
        """The spread, if there is one, and then the family's own."""
        return [*([self.spread] if self.spread else []), *self.own.values()]

    @property
    def learned(self) -> list[Scale]:
        return [scale for scale in self.scales if scale.fixed_sd is None]

    @property
    def free(self) -> dict[str, Scale]:
        """The family's parameters that are not fixed."""
        return {name: scale for name, scale in self.own.items() if scale.fixed_sd is None}

    @property
    def improper(self) -> list[str]:
        """The variables whose prior is improper."""
        named = {"coef": self.coef, **{scale.name: scale.prior for scale in self.scales}}
        return [n for n, p in named.items() if isinstance(p, priors.Prior) and not p.proper]

    def sds(self, logs: Array) -> tuple[Array, Array]:
        """For a normal response: (tau, sigma), from rows that hold the log of each learned one."""
        columns = iter(np.exp(logs).T)
        *tau, sigma = (
            next(columns) if scale.fixed_sd is None else np.full(len(logs), scale.fixed_sd)
            for scale in self.scales
        )
        if isinstance(self.coef, Conjugate):
            return sigma, sigma
        return tau[0] if tau else np.ones(len(logs)), sigma

    def named(self, own: Mapping[str, Array], tau: Array | None = None) -> dict[str, Array]:
        """The family's parameters and the spread, as posterior variables."""
        sds = [(self.spread, tau), *((scale, own[name]) for name, scale in self.own.items())]
        shown = {s.name: sd**s.power for s, sd in sds if s and s.shown and sd is not None}
        return {**own, **shown}


def has_closed_form(data: RegressionData, family: Response) -> bool:
    """Whether it is a plain linear regression."""
    return (
        family is NORMAL
        and data.offset is None
        and not data.parts
        and not isinstance(data, GroupedRows)
    )


def completed(prior: Any, family: Response, defaults: Defaults, model: str) -> Any:
    """The user's prior, with the default wherever it is silent.

    For `glm` it is a mapping by variable, in which a joint prior stands under "coef".
    """
    normal = has_closed_form(defaults.data, family)
    if g_prior := stated_g_prior(by_name(prior), normal, model):
        return g_prior
    if isinstance(prior, Mapping) and isinstance(prior.get("coef"), Mapping):
        prior = {**prior, "coef": defaults.resolve_coef(prior["coef"])}
    prior = defaults.resolve(prior)
    if normal and (isinstance(prior, (priors.NormalGamma, *_JOINT)) or is_objective(prior)):
        return prior
    if isinstance(prior, _JOINT) or (isinstance(prior, str) and prior == "flat"):
        prior = {"coef": priors.Flat() if isinstance(prior, str) else prior}
    if not isinstance(prior, Mapping):
        names = (WIDE, SHRINKAGE, *(OBJECTIVE if normal else ["flat"]))
        takes = "NormalGamma, GPrior, ZellnerSiow, " * normal
        takes += "Ridge, TermScales, a mapping such as {'coef': Normal(0, 10)}"
        raise unusable_prior(prior, model, f"{takes}, or one of {listing(names)}", names)
    coef = defaults.resolve(prior.get("coef"))
    joint = isinstance(coef, priors.Standardized) or (isinstance(coef, _JOINT) and not normal)
    variables = ["coef", *family.own_names]
    stated = by_variable({k: v for k, v in prior.items() if not (joint and k == "coef")}, variables)
    improper = [name for name, each in stated.items() if name != "coef" and not each.proper]
    if improper and not normal:
        raise DataError(
            f"An improper prior for {listing(improper)} can leave the posterior improper. Give a "
            "proper one, or leave it out for the default."
        )
    if isinstance(coef, priors.Standardized) and "sigma" in stated:
        coef = replace(coef, sigma=stated.pop("sigma"))
    elif family.has_sigma and not joint and "sigma" not in stated:
        stated["sigma"] = defaults.shrinkage.sigma
    return coef if normal and joint else {"coef": coef} | family.shapes | stated


def by_name(prior: Any) -> Mapping[str, Any]:
    """A completed prior as a mapping by variable."""
    return prior if isinstance(prior, Mapping) else {"coef": prior}


def structure_of(
    prior: Any, anchor: priors.Standardized | None, family: Response, terms: int
) -> Structure:
    """A completed prior's structure. `anchor` gives a `Ridge` whatever it is silent about."""
    parts = dict(by_name(prior))
    coef = parts.pop("coef")
    if isinstance(coef, priors.ScalarPrior):
        coef.require_shape((terms,), "coef")
    elif isinstance(coef, priors.NormalGamma):
        parts["sigma"] = priors.RootInverseGamma(coef.array("shape", ()), coef.array("rate", ()))
        coef = Conjugate(
            coef.array("mean", (terms,), "coef"), coef.matrix("precision", terms, "coef")
        )
    elif isinstance(coef, str):
        # Jeffreys' rule, applied to all the parameters at once, has one more 1 / sigma for each term.
        exponent = {"flat": 0, "reference": -1, "jeffreys": -1 - terms}[coef]
        coef, parts["sigma"] = (
            priors.Flat(),
            priors.PowerLaw(exponent) if exponent else priors.Flat(),
        )
    else:
        ridge, joint = (coef, anchor) if anchor else (None, coef)
        if ridge and ridge.noise_precision is not None:
            parts.setdefault("sigma", Scale.of_precision("noise_precision", ridge.noise_precision))
        parts.setdefault("sigma", joint.sigma)
        coef = shrinkage(joint, terms, ridge)
    return Structure(coef, {name: Scale.of(name, parts[name]) for name in family.own_names})
