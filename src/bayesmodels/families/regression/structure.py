"""Reduce any prior that a regression accepts to one for `coef` and one for each family parameter.

`completed` fills in the defaults that the user left out. `structure_of` then turns the result into
the single form that the PyMC model and every solver read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression.default_priors.defaults import SHRINKAGE, WIDE, Defaults
from bayesmodels.families.regression.priors import (
    Conjugate,
    Scale,
    Shrinkage,
    shrinkage,
    stated_g_prior,
)
from bayesmodels.families.regression.responses import NORMAL, Response
from bayesmodels.priors.base import by_variable, unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

_JOINT = (priors.Ridge, priors.Standardized)
"""These priors of `coef` may cover `sigma` too."""


@dataclass(frozen=True, eq=False)
class Structure:
    """The prior of the mean's coefficients and of the response family's positive parameters."""

    coef: Shrinkage | Conjugate | priors.ScalarPrior
    parameters: dict[str, Scale]
    """The family's parameters, such as "sigma" or "nu", each with its prior or its fixed value."""

    @property
    def spread(self) -> Scale | None:
        """The prior sd that the shrunk coefficients share, or None if nothing is shrunk."""
        if isinstance(self.coef, Shrinkage) and (self.coef.shrunk or self.coef.spread.shown):
            return self.coef.spread
        return None

    @property
    def noise(self) -> Scale:
        """The residual sd, for a family that has one."""
        return self.parameters["sigma"]

    @property
    def scales(self) -> list[Scale]:
        """The spread, if there is one, followed by the family's parameters."""
        return [*([self.spread] if self.spread else []), *self.parameters.values()]

    @property
    def learned(self) -> list[Scale]:
        """The scales that have a prior, as opposed to a fixed value."""
        return [scale for scale in self.scales if scale.fixed_sd is None]

    @property
    def free(self) -> dict[str, Scale]:
        """The family's parameters that are not fixed."""
        return {name: scale for name, scale in self.parameters.items() if scale.fixed_sd is None}

    @property
    def improper(self) -> list[str]:
        """The names of the variables whose prior is improper."""
        named = {"coef": self.coef, **{scale.name: scale.prior for scale in self.scales}}
        return [n for n, p in named.items() if isinstance(p, priors.Prior) and not p.proper]

    def sds(self, logs: Array) -> tuple[Array, Array]:
        """Return the coefficients' prior sd and sigma, each of shape (points,), for a normal
        response.

        `logs` holds the log of each learned scale, and has shape (points, learned).
        """
        columns = iter(np.exp(logs).T)
        *tau, sigma = (
            next(columns) if scale.fixed_sd is None else np.full(len(logs), scale.fixed_sd)
            for scale in self.scales
        )
        if isinstance(self.coef, Conjugate):
            return sigma, sigma
        return tau[0] if tau else np.ones(len(logs)), sigma

    def named(self, params: Mapping[str, Array], tau: Array | None = None) -> dict[str, Array]:
        """Return the posterior variables, given the family's parameters and the spread `tau`.

        A scale that the user knows as a precision is converted to one.
        """
        sds = [
            (self.spread, tau),
            *((scale, params[name]) for name, scale in self.parameters.items()),
        ]
        shown = {s.name: sd**s.power for s, sd in sds if s and s.shown and sd is not None}
        return {**params, **shown}


def has_closed_form(data: RegressionData, family: Response) -> bool:
    """Tell whether this is a plain linear regression: normal, with no offset, noise or groups."""
    return (
        family is NORMAL
        and data.offset is None
        and not data.parts
        and not isinstance(data, GroupedRows)
    )


def completed(prior: Any, family: Response, defaults: Defaults, model: str) -> Any:
    """Return the user's prior, with the default wherever it is silent.

    For a plain linear regression a joint prior is returned as it is. Otherwise the result is a
    mapping by variable, with any joint prior under "coef". `model` names the entry in messages.
    """
    is_linear = has_closed_form(defaults.data, family)
    if g_prior := stated_g_prior(by_name(prior), is_linear, model):
        return g_prior
    if isinstance(prior, Mapping) and isinstance(prior.get("coef"), Mapping):
        prior = {**prior, "coef": defaults.resolve_coef(prior["coef"])}
    prior = defaults.resolve(prior)
    if is_linear and (isinstance(prior, (priors.NormalGamma, *_JOINT)) or is_objective(prior)):
        return prior
    if isinstance(prior, _JOINT) or (isinstance(prior, str) and prior == "flat"):
        prior = {"coef": priors.Flat() if isinstance(prior, str) else prior}
    if not isinstance(prior, Mapping):
        names = (WIDE, SHRINKAGE, *(OBJECTIVE if is_linear else ["flat"]))
        takes = "NormalGamma, GPrior, ZellnerSiow, " if is_linear else ""
        takes += "Ridge, TermScales, a mapping such as {'coef': Normal(0, 10)}"
        raise unusable_prior(prior, model, f"{takes}, or one of {listing(names)}", names)
    coef = defaults.resolve(prior.get("coef"))
    is_joint = isinstance(coef, priors.Standardized) or (isinstance(coef, _JOINT) and not is_linear)
    variables = ["coef", *family.parameter_names]
    stated = by_variable(
        {k: v for k, v in prior.items() if not (is_joint and k == "coef")}, variables
    )
    improper = [
        name for name, stated_prior in stated.items() if name != "coef" and not stated_prior.proper
    ]
    if improper and not is_linear:
        raise DataError(
            f"An improper prior for {listing(improper)} can leave the posterior improper. Give a "
            "proper one, or leave it out for the default."
        )
    if isinstance(coef, priors.Standardized) and "sigma" in stated:
        coef = replace(coef, sigma=stated.pop("sigma"))
    elif family.has_sigma and not is_joint and "sigma" not in stated:
        stated["sigma"] = defaults.shrinkage.sigma
    return coef if is_linear and is_joint else {"coef": coef} | family.shape_priors | stated


def by_name(prior: Any) -> Mapping[str, Any]:
    """Return a completed prior as a mapping by variable, with a joint prior under "coef"."""
    return prior if isinstance(prior, Mapping) else {"coef": prior}


def structure_of(
    prior: Any, anchor: priors.Standardized | None, family: Response, terms: int
) -> Structure:
    """Convert a completed prior for `terms` coefficients to a `Structure`.

    `anchor` is the default prior, which supplies whatever a `Ridge` leaves unstated.
    """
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
        coef = priors.Flat()
        parts["sigma"] = priors.PowerLaw(exponent) if exponent else priors.Flat()
    else:
        ridge, joint = (coef, anchor) if anchor else (None, coef)
        if ridge and ridge.noise_precision is not None:
            parts.setdefault("sigma", Scale.of_precision("noise_precision", ridge.noise_precision))
        parts.setdefault("sigma", joint.sigma)
        coef = shrinkage(joint, terms, ridge)
    return Structure(coef, {name: Scale.of(name, parts[name]) for name in family.parameter_names})
