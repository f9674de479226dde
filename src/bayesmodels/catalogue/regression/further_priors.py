"""The priors of a regression's further variables: for its zeros, its noise and its cutpoints."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.defaults import Defaults, SlopeDefaults
from bayesmodels.catalogue.regression.default_priors.reference_rows import reference_rows
from bayesmodels.catalogue.regression.predictors import VARIABLES
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError


def further_parts(data: RegressionData, family: Response) -> list[str]:
    """Those but the mean that have coefficients."""
    varies = "noise" in data.parts and len(data.part("noise").terms) > 1
    return ["zeros"] * family.has_zeros + ["noise"] * varies


def split_prior(prior: Any, data: RegressionData, family: Response) -> tuple[Any, dict[str, Any]]:
    """What the user stated of the mean and the family's own; and the further priors, completed."""
    rest = dict(prior) if isinstance(prior, Mapping) else {}
    further = {}
    for part in further_parts(data, family):
        rows, name = replace(data.part(part), offset=None), VARIABLES[part]
        defaults: Defaults = (
            family.zeros_priors(rows) if part == "zeros" else SlopeDefaults(rows, 1.0)
        )
        further[name] = found = defaults.resolve_coef(rest.pop(name, None))
        if not (isinstance(found, priors.Standardized | priors.ScalarPrior) and found.proper):
            raise DataError(
                f"The prior for {name!r} must be a proper one, such as priors.Normal(0, 1), not {found!r}."
            )
    if family.outcome == "ordered":
        stated = rest.pop("cutpoints", priors.Dirichlet(1.0))
        if not isinstance(stated, priors.Dirichlet):
            raise DataError(
                "The prior for 'cutpoints' must be a priors.Dirichlet, of the levels' probabilities "
                f"at the centre of the data, not {stated!r}."
            )
        further["cutpoints"] = stated.matched(data.levels or ())
    return rest if isinstance(prior, Mapping) else prior, further


def centered_parts(data: RegressionData, family: Response) -> list[str]:
    """The parts without an intercept, in which cutpoints or a noise give the level."""
    has_noise = "noise" in further_parts(data, family)
    return ["mean"] * (family.outcome == "ordered") + ["noise"] * has_noise


def centers_of(data: RegressionData, family: Response) -> dict[str, Array]:
    """For each part without an intercept, the mean of its offset and then of its other columns.

    The prior of cutpoints holds among the bulk of the rows, where no level need be improbable.
    """
    centers = {}
    for part in centered_parts(data, family):
        weighted = reference_rows(data).weighted if part == "mean" else None
        means = weighted.mean if weighted else np.average(data.part(part).matrix, 0, data.weights)
        offset = np.average(data.offsets, weights=data.weights) * (part == "mean")
        centers[part] = np.append(offset, means[1:])
    return centers


def restricted(prior: Any, terms: tuple[str, ...], kept: tuple[str, ...]) -> Any:
    """What a user would state for `coef` of the smaller model: the same prior, or its own default."""
    if stated := getattr(prior, "stated", ()):
        return {term: prior.priors[term] for term in stated if term in kept}
    if isinstance(prior, priors.Standardized):
        return None if isinstance(prior, priors.Whitened) else "shrinkage"
    arrays = {
        name: np.asarray(value)
        for name, value in getattr(prior, "__dict__", {}).items()
        if isinstance(value, tuple)
    }
    if not arrays:
        return prior
    if not set(kept) <= set(terms):
        raise DataError(
            "The smaller model codes its terms anew, so this prior does not carry over."
        )
    places = [terms.index(term) for term in kept]
    return replace(
        prior, **{name: value[np.ix_(*[places] * value.ndim)] for name, value in arrays.items()}
    )
