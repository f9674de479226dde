"""Every prior that `glm` takes, as one for the coefficients and one for each other parameter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayesmodels import priors
from bayesmodels.catalogue.glm.families import Family
from bayesmodels.catalogue.regression.defaults import SHRINKAGE, Defaults
from bayesmodels.catalogue.regression.priors import (
    Scale,
    Shrinkage,
    noise_scale,
    shrinkage,
    sigma_scale,
)
from bayesmodels.errors import DataError, listing
from bayesmodels.priors.base import by_variable, unusable_prior


@dataclass(frozen=True, eq=False)
class Structure:
    coef: Shrinkage | priors.ScalarPrior
    own: dict[str, Scale]
    """The family's parameters, each as the power of a variable that has a prior or is fixed."""

    @property
    def spread(self) -> Scale | None:
        """The prior sd of the coefficients, if it is a posterior variable."""
        shown = isinstance(self.coef, Shrinkage) and self.coef.spread.shown
        return self.coef.spread if shown else None  # type: ignore[union-attr]

    @property
    def learned(self) -> dict[str, Scale]:
        return {name: scale for name, scale in self.own.items() if scale.fixed_sd is None}

    @property
    def scales(self) -> list[Scale]:
        return [*([self.spread] if self.spread else []), *self.own.values()]


def completed(prior: Any, family: Family, defaults: Defaults) -> dict[str, Any]:
    """A prior for `coef` and for each of the family's parameters: the user's, or the default.

    A `Ridge` or a `Standardized` stands under "coef", and covers any `sigma` too.
    """
    if isinstance(prior, str) and prior == "flat":
        prior = {"coef": priors.Flat()}
    if isinstance(prior := defaults.resolve(prior), priors.Ridge | priors.Standardized):
        prior = {"coef": prior}
    if not isinstance(prior, Mapping):
        takes = "Ridge, a mapping such as {'coef': priors.Normal(0, 10)}, 'shrinkage' or 'flat'"
        raise unusable_prior(prior, "glm", takes, (SHRINKAGE, "flat"))
    coef = defaults.resolve(prior.get("coef"))
    joint = isinstance(coef, priors.Ridge | priors.Standardized)
    names = ["coef", *([] if family.discrete else ["sigma"]), *family.defaults]
    given = by_variable({k: v for k, v in prior.items() if not (joint and k == "coef")}, names)
    if improper := [name for name, each in given.items() if name != "coef" and not each.proper]:
        raise DataError(
            f"An improper prior for {listing(improper)} can leave the posterior improper. Give a "
            "proper one, or leave it out for the default."
        )
    if isinstance(coef, priors.Standardized) and "sigma" in given:
        coef = replace(coef, sigma=given.pop("sigma"))
    elif not (joint or family.discrete or "sigma" in given):
        given["sigma"] = defaults.shrinkage.sigma
    return {"coef": coef} | family.defaults | given


def structure_of(
    prior: Mapping[str, Any], anchor: priors.Standardized | None, family: Family, terms: int
) -> Structure:
    """A completed prior's structure. `anchor` gives a `Ridge` the prior of its intercept."""
    coef, own = prior["coef"], {}
    if "sigma" in prior:
        own["sigma"] = sigma_scale(prior["sigma"])
    elif not family.discrete:
        own["sigma"] = noise_scale(anchor, coef) if anchor else sigma_scale(coef.sigma)
    for name in family.defaults:
        prior[name].require_shape((), name)
        own[name] = Scale(name, 1, prior[name])
    if isinstance(coef, priors.ScalarPrior):
        coef.require_shape((terms,), "coef")
        return Structure(coef, own)
    return Structure(shrinkage(anchor, terms, coef) if anchor else shrinkage(coef, terms), own)
