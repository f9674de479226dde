"""A user's prior for `normal`: checked, and completed with defaults for whatever it leaves out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, suggest
from bayesmodels.families.factors.normal.canonical_prior import StatedPrior
from bayesmodels.families.factors.normal.default_prior import default_prior, pair_prior
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective

MEAN_PRIOR_SDS = 10.0
"""A default independent prior on the mean is so many sds of a row wide, and worth 1% of a row."""
ACCEPTED = "NormalInverseWishart, {'mean': Normal(...)}, 'flat', 'jeffreys' or 'reference'"


def completed_prior(
    prior: object, table: Table, mean: Array | None, cov: Array | None
) -> StatedPrior:
    """Check a prior for whichever of `mean` and `cov` is None, and fill in its missing parts."""
    unknowns = [name for name, known in (("mean", mean), ("cov", cov)) if known is None]
    if not unknowns:
        if prior is not None:
            raise DataError("With both mean and cov given nothing is unknown. Leave out the prior.")
        return None
    table = table.without_empty_rows()
    if prior is None:
        if cov is not None:
            return _default_for_mean(table, cov)
        is_pair = mean is None and len(table.values) == 2
        return pair_prior(table) if is_pair else default_prior(table, mean)
    if isinstance(prior, priors.NormalGamma) and len(table.columns) == 1:
        centre, kappa = (prior.array(name, (1, 1), "x").item() for name in ("mean", "precision"))
        return priors.NormalInverseWishart(centre, kappa, 2 * prior.rate, 2 * prior.shape)
    if isinstance(prior, priors.NormalInverseWishart):
        return prior
    if isinstance(prior, str) and is_objective(prior):
        return prior
    if isinstance(prior, priors.Normal | priors.Flat) and unknowns == ["mean"]:
        return prior
    if not isinstance(prior, Mapping):
        raise unusable_prior(prior, "normal", ACCEPTED, OBJECTIVE)

    for name, part in prior.items():
        _require_usable(name, part, unknowns)
    parts = dict(prior)
    if "cov" in unknowns and "cov" not in parts:
        parts["cov"] = default_prior(table, mean)
    if "mean" in unknowns and "mean" not in parts:
        parts["mean"] = _default_for_mean(table, cov)
    return parts


def widened_prior(prior: StatedPrior, name: str, factor: float) -> StatedPrior:
    """Widen the prior of the unknown called `name` by this factor. One given by name stays as it is."""

    def widened(part: priors.Prior | str) -> priors.Prior | str:
        if name == "cov" and isinstance(part, priors.NormalInverseWishart):
            return replace(part, scale=np.multiply(part.scale, factor**2))
        return part.widened(factor) if isinstance(part, priors.Prior) else part

    if isinstance(prior, Mapping):
        return {**prior, name: widened(prior[name])}
    return None if prior is None else widened(prior)


def _default_for_mean(table: Table, cov: Array | None) -> priors.Normal:
    variances = np.nanvar(table.values, axis=0) if cov is None else np.diag(cov)
    return priors.Normal(np.nanmean(table.values, axis=0), MEAN_PRIOR_SDS * np.sqrt(variances))


def _require_usable(name: str, part: object, unknowns: list[str]) -> None:
    """Refuse one entry of a mapping of priors if it names no unknown, or is of the wrong kind."""
    if name not in unknowns:
        raise DataError(f"The prior names {name!r}, not an unknown here. {suggest(name, unknowns)}")
    kinds = (priors.Normal, priors.Flat) if name == "mean" else priors.NormalInverseWishart
    if not (isinstance(part, kinds) or is_objective(part)):
        accepted = "Normal or Flat" if name == "mean" else "NormalInverseWishart (scale and nu)"
        raise unusable_prior(part, f"normal's {name}", accepted, OBJECTIVE)
