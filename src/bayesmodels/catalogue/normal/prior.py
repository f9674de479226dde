"""A user's prior for `normal`, checked and completed; and the default."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.normal.compressed import compress, moments
from bayesmodels.catalogue.normal.structure import structure_of
from bayesmodels.catalogue.normal.wishart import is_definite
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table, refuse_collinear_columns, refuse_constant_columns
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

KAPPA = 0.1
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
            return default_prior(table, mean)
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


def default_prior(table: Table, mean: Array | None) -> priors.NormalInverseWishart:
    """Centred on the data, and worth about one row.

    Each column's scale is twice its variance given the others. Its whole variance would swamp the
    small noise between columns that follow each other closely. The two makes the mean's interval
    in one column Student's, on n + 1 degrees of freedom.
    """
    if mean is None:
        refuse_constant_columns(table, "normal")
    refuse_collinear_columns(table, "normal")
    values, d = table.values, len(table.columns)
    centre = np.nanmean(values, axis=0) if mean is None else mean
    counts, used = (~np.isnan(values)).sum(axis=0), float(mean is None)
    scale = np.nansum((values - centre) ** 2, axis=0) / (counts - used)
    if not scale.all():
        raise DataError(
            f"The columns {listing(np.array(table.columns)[scale == 0])} never differ from the "
            "given mean, so they have no spread for the prior to follow. Leave them out."
        )
    complete = moments(values[~np.isnan(values).any(axis=1)])
    scatter = complete.scatter if mean is None else complete.about(mean)
    spare, gappy = complete.count - used - (d - 1), complete.count < len(values)
    if spare >= (d + 5 if gappy else 3) and is_definite(scatter):
        scale = _given_the_others(scatter) / spare
    elif gappy and counts.min() >= 2 * d + 5:
        data = compress(values)
        for _ in range(3):  # each round shrinks the prior's share by the number of rows
            trial = priors.NormalInverseWishart(centre, KAPPA, scale, d)
            cov = structure_of(trial, mean, None, d).mode(data, np.diag(scale))[1]
            scale = _given_the_others(cov) * (counts + 2 * d + 2) / (counts - d)
    return priors.NormalInverseWishart(centre, KAPPA, 2 * scale, d)


def _given_the_others(cov: Array) -> Array:
    return 1 / (np.linalg.inv(np.linalg.cholesky(cov)) ** 2).sum(axis=0)
