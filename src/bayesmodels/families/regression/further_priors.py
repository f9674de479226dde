"""The priors of what a regression has beyond its mean: its zeros, its noise and its cutpoints.

A *part* is one linear predictor: "mean", "zeros" (the log odds of a zero) or "noise" (the log of
the family's first positive parameter).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.default_priors.defaults import Defaults, SlopeDefaults
from bayesmodels.families.regression.default_priors.reference_rows import reference_rows
from bayesmodels.families.regression.predictors import VARIABLES
from bayesmodels.families.regression.responses import Response


def further_parts(data: RegressionData, family: Response) -> list[str]:
    """List the parts other than the mean that have coefficients."""
    parts = ["zeros"] if family.has_zeros else []
    if "noise" in data.parts and len(data.part("noise").terms) > 1:
        parts.append("noise")
    return parts


def split_prior(prior: Any, data: RegressionData, family: Response) -> tuple[Any, dict[str, Any]]:
    """Split the user's prior in two.

    The first result is what it states of `coef` and the family's parameters. The second maps each
    further variable to its prior, with the default where none was stated.
    """
    rest = dict(prior) if isinstance(prior, Mapping) else {}
    further = {}
    for part in further_parts(data, family):
        rows = replace(data.part(part), offset=None)
        name = VARIABLES[part]
        defaults: Defaults = (
            family.zeros_priors(rows) if part == "zeros" else SlopeDefaults(rows, 1.0)
        )
        further[name] = resolved = defaults.resolve_coef(rest.pop(name, None))
        if not (isinstance(resolved, priors.Standardized | priors.ScalarPrior) and resolved.proper):
            raise DataError(
                f"The prior for {name!r} must be a proper one, such as priors.Normal(0, 1), not {resolved!r}."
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
    """List the parts that have no intercept, because cutpoints or the noise take its place."""
    parts = ["mean"] if family.outcome == "ordered" else []
    if "noise" in further_parts(data, family):
        parts.append("noise")
    return parts


def centers_of(data: RegressionData, family: Response) -> dict[str, Array]:
    """Return, for each part without an intercept, the means of its offset and its other columns.

    The prior of the cutpoints holds at that centre. Far rows count for less in it, so that it lies
    among the bulk of the rows, where no level need be improbable.
    """
    centers = {}
    for part in centered_parts(data, family):
        weighted = reference_rows(data).weighted if part == "mean" else None
        means = weighted.mean if weighted else np.average(data.part(part).matrix, 0, data.weights)
        offset = np.average(data.offsets, weights=data.weights) if part == "mean" else 0.0
        centers[part] = np.append(offset, means[1:])
    return centers


def restricted(prior: Any, terms: tuple[str, ...], kept: tuple[str, ...]) -> Any:
    """Return the prior that a user would state for the `kept` coefficients alone.

    A stated prior is cut down to them. A default is returned by name (None for the wide one), so
    that the smaller model derives it anew.
    """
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
