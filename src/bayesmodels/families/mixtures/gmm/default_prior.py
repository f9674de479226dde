"""A user's prior for a mixture's components, checked, and the default one."""

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table, refuse_collinear_columns, refuse_constant_columns
from bayesmodels.errors import DataError, counted
from bayesmodels.families.mixtures.gmm.prior import MixturePrior
from bayesmodels.families.mixtures.ties import rounding_step
from bayesmodels.priors.base import unusable_prior

# A Gamma of this shape is nearly flat in the log: each factor of 1,000 costs under two nats.
VAGUE_SHAPE = 0.25
# Each column and component adds a half to kappa's shape, so this keeps kappa below k / 100. Left
# free it grows until, in many columns, a few odd rows can afford a component of their own.
SEPARATION = 50.0


def completed(prior: object, table: Table) -> MixturePrior:
    """Check a prior and put it in the order of the table's columns or, given None, make the default."""
    if prior is None:
        refuse_constant_columns(table, "gmm")
        refuse_collinear_columns(table, "gmm")
        prior = default_prior(table.values)
    if not isinstance(prior, priors.NormalInverseWishart | priors.LearnedNormalInverseWishart):
        raise unusable_prior(prior, "gmm", "NormalInverseWishart: an improper one has no posterior")
    prior = prior.matched(table.labels, table.named)
    d = len(table.columns)
    if not prior.array("nu", ()) > d - 1:
        raise DataError(
            f"The prior's nu must be above {d - 1} for {counted(d, 'column')}, not {prior.nu:g}."
        )
    return prior


def default_prior(values: Array) -> priors.PooledNormalInverseWishart:
    """Return a prior that is centred on the data, and learns how wide, alike and far apart clusters are.

    The least nu is d + 2, the smallest whole number at which a covariance has a mean.
    """
    nu, variances = values.shape[1] + 2.0, np.nanvar(values, axis=0)
    floors = np.array([_tie_floor(column) for column in values.T])
    floors = np.maximum(floors, 1e-18 * variances)
    return priors.PooledNormalInverseWishart(
        mean=np.nanmean(values, axis=0),
        nu=nu,
        kappa_shape=VAGUE_SHAPE,
        kappa_rate=SEPARATION * values.shape[1],
        scale_shape=VAGUE_SHAPE,
        scale_rate=1 / (nu * variances + floors),
        scale_floor=floors,
        nu_shape=VAGUE_SHAPE,
        nu_rate=0.1 / nu,
    )


def _tie_floor(column: Array) -> float:
    """Return the least scale that keeps a cluster of tied values half a rounding step wide.

    Any narrower, and a spike on each rounded value would beat the true clusters.
    """
    step, most_tied = rounding_step(column)
    return (most_tied - 1) * step**2 / 4
