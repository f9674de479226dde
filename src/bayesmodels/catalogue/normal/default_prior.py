"""The default prior of a normal: an inverse Wishart whose diagonal scale follows the data.

An inverse Wishart pushes eigenvalues apart, so with many columns and a small scale each column seems
better predicted by the others than it is. A large scale inflates the variances, and swamps any
small noise between columns. This one lies between those faults.
"""

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.normal.compressed import compress
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table, refuse_collinear_columns, refuse_constant_columns
from bayesmodels.errors import DataError, listing
from bayesmodels.numerics.factors import is_definite

KAPPA = 0.1
MOST_BIAS = 0.4
"""How far the prior may raise a variance, in its standard errors."""
MOST_SHORTFALL = 0.03
"""The share of a variance given the other columns that may be lost to that limit."""
EXTRA_ROWS = np.linspace(0, 0.3, 5)
"""What the prior may be worth, as a share of the rows. It is the least that meets both limits."""
STEPS = 50
PAIR_WORTH = 0.1
"""The degrees of freedom that the prior of a variance adds to the single one of two rows."""
PAIR_WIDTH = 100.0
"""Of the prior of a mean of two rows, in sds. Their sd is a hundredth of the truth once in 125 times."""


def default_prior(table: Table, mean: Array | None) -> priors.NormalInverseWishart:
    """Centred on the data. With one column it is worth one row, and gives Student's interval."""
    if mean is None:
        refuse_constant_columns(table, "normal")
    refuse_collinear_columns(table, "normal")
    values, d = table.values, len(table.columns)
    centre = np.nanmean(values, axis=0) if mean is None else mean
    freedoms = table.counts - float(mean is None)
    sds = np.sqrt(table.column_means(centre, power=2) * table.counts / freedoms)
    if not sds.all():
        raise DataError(
            f"The columns {listing(np.array(table.columns)[sds == 0])} never differ from the "
            "given mean, so they have no spread for the prior to follow. Leave them out."
        )
    data, rows = compress(table, centre, sds), len(values) - float(mean is None)
    middle, cov = np.zeros(d), np.eye(d)
    for _ in range(1 if data.present.all() else STEPS):  # EM fills in the missing cells
        seen = data.expected(middle, np.linalg.inv(cov))
        middle, before = seen.mean * (mean is None), cov
        scale, nu = _scale(seen.about(middle) * freedoms.mean() / rows, freedoms.mean())
        cov = (seen.about(middle) + np.diag(scale)) / (rows + nu + 1)
        if abs(np.linalg.slogdet(cov)[1] - np.linalg.slogdet(before)[1]) < 1e-3 * d:
            break
    return priors.NormalInverseWishart(centre, KAPPA, scale * sds**2, nu)


def pair_prior(table: Table) -> dict[str, priors.Prior]:
    """The default for two rows, in which the mean is independent of cov.

    A conjugate prior that is centred on the rows counts their mean as a further degree of freedom.
    That doubles the one that two rows have, and their interval would cover three times in four.
    """
    centre = np.asarray(default_prior(table, None).mean)
    variances = 2 * table.column_means(centre, power=2)
    scale, nu = PAIR_WORTH * variances, len(centre) - 1 + PAIR_WORTH
    return {
        "mean": priors.Normal(centre, PAIR_WIDTH * np.sqrt(variances)),
        "cov": priors.NormalInverseWishart(centre, KAPPA, scale, nu),
    }


def _scale(scatter: Array, rows: float) -> tuple[Array, float]:
    """The diagonal scale and nu, from the scatter of standardised columns."""
    d, noise = len(scatter), _noise(scatter, rows)
    for extra in EXTRA_ROWS * rows:
        nu = d + extra
        scale = most = np.full(d, extra + 2 + MOST_BIAS * np.sqrt(2 * rows))
        for _ in range(STEPS):  # towards the highest evidence, within the limits
            best = (nu + 1) / (nu + 1 + rows) / np.diag(np.linalg.inv(scatter + np.diag(scale)))
            best = np.minimum(best, (nu + d) * noise)
            scale, before = np.minimum(best, most), scale
            if np.allclose(scale, before, rtol=1e-12, atol=0):
                break
        if np.mean(1 - scale / best) * nu / (nu + rows) < MOST_SHORTFALL:
            break
    return scale, nu


def _noise(scatter: Array, rows: float) -> Array | float:
    """An upper bound on each column's variance given the others.

    Columns that determine each other share that noise, so it is divided among them.
    """
    from scipy.special import chdtri

    spare = rows - len(scatter) + 1
    if spare < 1 or not is_definite(scatter):
        return np.inf
    precision = np.linalg.inv(scatter)
    return 1 / (precision**2 / np.diag(precision)).sum(axis=1) / chdtri(spare, 0.9)
