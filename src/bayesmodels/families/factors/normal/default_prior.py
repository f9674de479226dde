"""The default prior of a normal: an inverse Wishart whose diagonal scale follows the data.

An inverse Wishart pushes eigenvalues apart, so with many columns and a small scale each column seems
better predicted by the others than it is. A large scale inflates the variances, and swamps any
small noise between columns. This one lies between those faults: its scale is that of the highest
evidence, within a limit against each of the last two.
"""

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.redundancy import refuse_collinear_columns, refuse_constant_columns
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, listing
from bayesmodels.families.factors.normal.gaps import IncompleteSample
from bayesmodels.numerics.factors import is_definite

KAPPA = 0.1
"""The prior of the mean is worth this many rows: little, since it is centred on the data."""
MOST_BIAS = 0.4
"""How far the prior may raise a variance, in its standard errors. More would spoil its coverage."""
MOST_SHORTFALL = 0.03
"""The share of a variance given the other columns that may be lost to that limit."""
EXTRA_ROW_SHARES = np.linspace(0, 0.3, 5)
"""The values of nu - d to try, as shares of the rows. The least that meets both limits is taken."""
NOISE_CONFIDENCE = 0.9
"""The level of the upper confidence bound on a column's variance given the others."""
MOST_STEPS = 50
"""A bound on each fixed-point iteration. A default need not be exact, so reaching it is no fault."""
SETTLED_LOG_VARIANCE = 1e-3
"""EM stops when the log determinant moves by less than this for each column."""
PAIR_DF = 0.1
"""The degrees of freedom that the prior of a variance adds to the single one of two rows."""
PAIR_WIDTH = 100.0
"""The prior sd of the mean of two rows, in their sds. That is a hundredth of the truth once in 125."""


def default_prior(table: Table, known_mean: Array | None) -> priors.NormalInverseWishart:
    """Centre a conjugate prior on the data. With one column it is worth about one row."""
    if known_mean is None:
        refuse_constant_columns(table, "normal")
    refuse_collinear_columns(table, "normal")
    d, lost_df = len(table.columns), 1.0 if known_mean is None else 0.0
    centre = np.nanmean(table.values, axis=0) if known_mean is None else known_mean
    column_dfs = table.counts - lost_df
    sds = np.sqrt(table.column_means(centre, power=2) * table.counts / column_dfs)
    if not sds.all():
        raise DataError(
            f"The columns {listing(np.array(table.columns)[sds == 0])} never differ from the "
            "given mean, so they have no spread for the prior to follow. Leave them out."
        )
    sample, complete_df = IncompleteSample.of(table, centre, sds), len(table.values) - lost_df
    mean, cov, df = np.zeros(d), np.eye(d), column_dfs.mean()
    for _ in range(1 if sample.present.all() else MOST_STEPS):  # EM fills in the missing cells
        moments = sample.expected_moments(mean, np.linalg.inv(cov))
        if known_mean is None:
            mean = moments.mean
        scatter, last_log_det = moments.scatter_about(mean), np.linalg.slogdet(cov)[1]
        scale, nu = _scale_and_nu(scatter * df / complete_df, df)
        cov = (scatter + np.diag(scale)) / (complete_df + nu + 1)
        if abs(np.linalg.slogdet(cov)[1] - last_log_det) < SETTLED_LOG_VARIANCE * d:
            break
    return priors.NormalInverseWishart(centre, KAPPA, scale * sds**2, nu)


def pair_prior(table: Table) -> dict[str, priors.Prior]:
    """Make the default for two rows, in which the mean is independent of cov.

    A conjugate prior that is centred on the rows counts their mean as a further degree of freedom.
    That doubles the one that two rows have, and their interval would cover three times in four.
    """
    centre = np.asarray(default_prior(table, None).mean)
    variances = 2 * table.column_means(centre, power=2)
    scale, nu = PAIR_DF * variances, len(centre) - 1 + PAIR_DF
    return {
        "mean": priors.Normal(centre, PAIR_WIDTH * np.sqrt(variances)),
        "cov": priors.NormalInverseWishart(centre, KAPPA, scale, nu),
    }


def _scale_and_nu(scatter: Array, df: float) -> tuple[Array, float]:
    """Choose the (d,) diagonal scale and nu, from the scatter of standardised columns on `df` rows."""
    d, noise = len(scatter), _noise_bounds(scatter, df)
    for extra_rows in EXTRA_ROW_SHARES * df:
        nu = d + extra_rows
        # A variance's standard error is sqrt(2 / df), and the scale adds itself to the scatter.
        scale = bias_limit = np.full(d, extra_rows + 2 + MOST_BIAS * np.sqrt(2 * df))
        for _ in range(MOST_STEPS):  # towards the highest evidence, within the limits
            wanted = (nu + 1) / (nu + 1 + df) / np.diag(np.linalg.inv(scatter + np.diag(scale)))
            wanted = np.minimum(wanted, (nu + d) * noise)
            scale, last_scale = np.minimum(wanted, bias_limit), scale
            if np.allclose(scale, last_scale, rtol=1e-12, atol=0):
                break
        if np.mean(1 - scale / wanted) * nu / (nu + df) < MOST_SHORTFALL:
            break
    return scale, nu


def _noise_bounds(scatter: Array, df: float) -> Array | float:
    """Bound each column's variance given the others from above, or give infinity if nothing does.

    Columns that determine each other share that noise, so it is divided among them.
    """
    from scipy.special import chdtri

    residual_df = df - len(scatter) + 1
    if residual_df < 1 or not is_definite(scatter):
        return np.inf
    precision = np.linalg.inv(scatter)
    residual_squares = 1 / (precision**2 / np.diag(precision)).sum(axis=1)
    return residual_squares / chdtri(residual_df, NOISE_CONFIDENCE)
