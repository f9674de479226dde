"""Priors for how the effects of a group vary together."""

from bayesmodels.core.records import record
from bayesmodels.priors.base import Numbers, Prior


@record("LKJ", eq=True)
class LKJ(Prior):
    """The LKJ prior for a correlation matrix R, with a density in proportion to det(R)^(eta - 1).

    Parameters
    ----------
    eta
        At 1 every correlation matrix is as likely. Larger values favour weak correlations.

    Examples
    --------
    >>> bm.priors.LKJ(2)
    LKJ(eta=2)
    """

    eta: float = 1.0
    positive = ("eta",)


@record("Isotropic", eq=True)
class Isotropic(Prior):
    """The default for correlated group effects: their covariance is (root A)(root A)'.

    A is square. It points in any direction alike, so the prior is the same however the terms are
    coded, and its length is standard half-normal, so more terms do not mean more spread.

    Parameters
    ----------
    root
        A lower triangular matrix.

    Examples
    --------
    >>> bm.priors.Isotropic([[1, 0], [0, 2]]).widened(2)
    Isotropic(root=[[2, 0], [0, 4]])
    """

    root: Numbers
    widening = {"root": 1}
