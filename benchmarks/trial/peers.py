"""The maximum-likelihood answers of statsmodels, for the regressions that it has."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

from benchmarks.trial.jobs import Job

ROWS_PER_PARAMETER = 20
"""With fewer, the data are not strong: priors matter, and the likelihood ratio is not chi-squared."""
MOST_LOG_SE = 1.0
"""A larger standard error, for one sd of an input on the link's scale, points to separation."""


@dataclass(frozen=True)
class Classical:
    """About the first input of a job."""

    p_value: float
    """Of the likelihood-ratio test for dropping it."""
    slope: float | None
    """Its coefficient, if it is a number and has just one."""
    se: float | None


def classical(job: Job, rows: pd.DataFrame) -> Classical | None:
    """None if statsmodels lacks the model, does not converge, or the data are not strong."""
    rows = rows.dropna()
    blocks = [_columns(rows[name]) for name in job.columns]
    if job.interacts:
        blocks.append(np.einsum("ri,rj->rij", *blocks[-2:]).reshape(len(rows), -1))
    design, width = np.column_stack([np.ones(len(rows)), *blocks]), blocks[0].shape[1]
    is_strong = len(rows) >= ROWS_PER_PARAMETER * design.shape[1]
    if job.kind.smooth or not is_strong or np.linalg.matrix_rank(design) < design.shape[1]:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # its warnings are about convergence and separation
        try:
            whole = _fitted(job, rows, design)
            smaller = _fitted(job, rows, np.delete(design, np.s_[1 : 1 + width], axis=1))
            first = 0 if job.kind.family == "ordinal" else 1
            slopes, errors = (np.asarray(each)[first] for each in (whole.params, whole.bse))
        except (Warning, LookupError, ValueError, np.linalg.LinAlgError):
            return None
    if job.kind.family != "normal" and not np.all(errors < MOST_LOG_SE):
        return None
    p_value = stats.chi2.sf(2 * (whole.llf - smaller.llf), width * np.size(slopes))
    column = rows[job.columns[0]]
    if column.dtype.kind not in "iuf" or np.size(slopes) > 1:
        return Classical(p_value, None, None)
    return Classical(p_value, float(slopes / column.std()), float(errors / column.std()))


def _columns(column: pd.Series) -> np.ndarray:
    """A standardised number, or the dummies of a factor: (rows, columns)."""
    if column.dtype.kind in "iuf":
        return ((column - column.mean()) / column.std()).to_numpy()[:, None]
    return pd.get_dummies(column, drop_first=True).to_numpy(float)


def _fitted(
    job: Job, rows: pd.DataFrame, design: np.ndarray
) -> sm.regression.linear_model.RegressionResults:
    family, y = job.kind.family, rows[job.response].to_numpy()
    y = np.log(y) if job.kind.logged else y
    if family in ("bernoulli", "ordinal", "categorical"):
        y = np.unique(y, return_inverse=True)[1]
    if job.group:
        if family != "normal":
            raise LookupError(family)
        return sm.MixedLM(y, design, rows[job.group].to_numpy()).fit(reml=False)
    quietly = {"disp": False, "maxiter": 500}
    fits = {
        "normal": lambda: sm.OLS(y, design).fit(),
        "bernoulli": lambda: sm.Logit(y, design).fit(**quietly),
        "poisson": lambda: sm.Poisson(y, design).fit(**quietly),
        "negative_binomial": lambda: sm.NegativeBinomial(y, design).fit(**quietly),
        "gamma": lambda: sm.GLM(y, design, sm.families.Gamma(sm.families.links.Log())).fit(),
        "beta": lambda: BetaModel(y, design).fit(**quietly),
        "categorical": lambda: sm.MNLogit(y, design).fit(**quietly),
        "ordinal": lambda: OrderedModel(y, design[:, 1:], distr="logit").fit(
            method="bfgs", **quietly
        ),
    }
    return fits[family]()
