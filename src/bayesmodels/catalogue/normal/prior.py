"""A user's prior for `normal`, checked and completed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.normal.default_prior import default_prior, pair_prior
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table
from bayesmodels.errors import DataError, suggest
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

WIDTH = 10.0
"""Of an independent prior on the mean, in sds of a row."""
TAKES = "NormalInverseWishart, {'mean': Normal(...)}, 'flat', 'jeffreys' or 'reference'"


def completed(prior: Any, table: Table, mean: Array | None, cov: Array | None) -> Any:
    """The prior, with defaults for whatever it leaves out."""
    unknown = [name for name, value in (("mean", mean), ("cov", cov)) if value is None]
    if not unknown:
        if prior is not None:
            raise DataError("With both mean and cov given nothing is unknown. Leave out the prior.")
        return None
    if prior is None:
        if cov is None:
            is_pair = mean is None and len(table.values) == 2
            return pair_prior(table) if is_pair else default_prior(table, mean)
        prior = priors.Normal(np.nanmean(table.values, axis=0), WIDTH * np.sqrt(np.diag(cov)))
    if isinstance(prior, priors.NormalGamma) and len(table.columns) == 1:
        centre, kappa = (prior.array(name, (1, 1), "x").item() for name in ("mean", "precision"))
        return priors.NormalInverseWishart(centre, kappa, 2 * prior.rate, 2 * prior.shape)
    if isinstance(prior, priors.NormalInverseWishart) or is_objective(prior):
        return prior
    if isinstance(prior, priors.Normal | priors.Flat) and unknown == ["mean"]:
        return prior
    if not isinstance(prior, Mapping):
        raise unusable_prior(prior, "normal", TAKES, OBJECTIVE)
    for name, part in prior.items():
        if name not in unknown:
            raise DataError(
                f"The prior names {name!r}, not an unknown here. {suggest(name, unknown)}"
            )
        kinds = (priors.Normal, priors.Flat) if name == "mean" else priors.NormalInverseWishart
        if not (isinstance(part, kinds) or is_objective(part)):
            takes = "Normal or Flat" if name == "mean" else "NormalInverseWishart (scale and nu)"
            raise unusable_prior(part, f"normal's {name}", takes, OBJECTIVE)
    parts = dict(prior)
    if "cov" in unknown and "cov" not in parts:
        parts["cov"] = default_prior(table, mean)
    if "mean" in unknown and "mean" not in parts:
        variances = np.nanvar(table.values, axis=0) if cov is None else np.diag(cov)
        parts["mean"] = priors.Normal(np.nanmean(table.values, axis=0), WIDTH * np.sqrt(variances))
    return parts
