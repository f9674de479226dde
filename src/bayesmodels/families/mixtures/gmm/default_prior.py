"""A user's prior for a mixture's components, checked, and the default one."""

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, counted
from bayesmodels.families.mixtures.gmm.coding import Coding, ColumnCoding
from bayesmodels.families.mixtures.gmm.prior import PSEUDOCOUNT, MixturePrior
from bayesmodels.families.mixtures.ties import rounding_step
from bayesmodels.priors.base import unusable_prior

VAGUE_SHAPE = 0.25
"""A Gamma of this shape is nearly flat in the log: each factor of 1,000 costs under two nats."""
SEPARATION = 50.0
"""Each column and component adds a half to kappa's shape, so this keeps kappa below k / 100. Left
free it grows until, in many columns, a few odd rows can afford a component of their own."""
FLATTEST = 1e-10
"""The least ratio of a cluster's variances, across and along it, even if its rows lie exactly on a
line. Below about 1e-15 its covariance could not be factorised."""


def checked_prior(prior: object, table: Table, coding: Coding) -> MixturePrior:
    """Check a user's prior, and put it in the order of the table's measured columns."""
    if not (d := len(coding.measured)):
        if not isinstance(prior, priors.Dirichlet):
            raise unusable_prior(prior, "gmm on categories alone", "Dirichlet, with one number")
        prior.array("a", (), "gmm")
        return prior
    if not isinstance(prior, priors.NormalInverseWishart | priors.LearnedNormalInverseWishart):
        raise unusable_prior(prior, "gmm", "NormalInverseWishart: an improper one has no posterior")
    prior = prior.matched([table.labels[j] for j in coding.measured], table.named)
    if not prior.array("nu", ()) > d - 1:
        raise DataError(
            f"The prior's nu must be above {d - 1} for {counted(d, 'column')}, not {prior.nu:g}."
        )
    return prior


def default_prior(table: Table, coding: Coding) -> MixturePrior:
    """Return a prior that is centred on the data, and learns how wide, alike and far apart clusters are.

    The least nu is d + 2, the smallest whole number at which a covariance has a mean.
    """
    if not (d := len(coding.measured)):
        return priors.Dirichlet(PSEUDOCOUNT)
    cells = coding.coded(table.values).cells
    nu, variances = d + 2.0, np.nanvar(cells, axis=0)
    floors = np.array(
        [_least_scale(table.values[:, j], coding.columns[j]) for j in coding.measured]
    )
    floors = np.maximum(floors, 1e-18 * variances)
    prior = priors.PooledNormalInverseWishart(
        mean=np.nanmean(cells, axis=0),
        nu=nu,
        kappa_shape=VAGUE_SHAPE,
        kappa_rate=SEPARATION * d,
        scale_shape=VAGUE_SHAPE,
        scale_rate=1 / (nu * variances + floors),
        scale_floor=floors,
        nu_shape=VAGUE_SHAPE,
        nu_rate=0.1 / nu,
    )
    return checked_prior(prior, table, coding)


def _least_scale(column: Array, coding: ColumnCoding) -> float:
    """Return the least scale that keeps a cluster of tied values half a rounding step wide.

    Any narrower, and a spike on each rounded value would beat the true clusters. Without ties it
    is the least that keeps a cluster from being too flat to compute with.
    """
    column = column[~(np.isnan(column) | np.isin(column, coding.atoms))]
    step, most_tied = rounding_step(column)
    distinct, counts = np.unique(column, return_counts=True)
    of_ties = (most_tied - 1) * step**2 / 4
    if coding.power:  # which stretches the steps of small values most
        of_ties = np.max((counts - 1) * np.exp(2 * coding.power.log_slope(distinct))) * step**2 / 4
    # Unlike the variance, the spacing of the values does not count the gaps between clusters.
    spacing = np.quantile(np.diff(coding.measurements(distinct)), 0.25, method="lower")
    return float(max(of_ties, FLATTEST * len(column) * (len(distinct) * spacing) ** 2))
